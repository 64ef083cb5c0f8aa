"""Student's t noise, which lets outliers lie far from the fit without pulling it."""

import math

import numpy as np
from scipy.special import softmax, stdtr

from evidencelab.arrays import Floats
from evidencelab.data.design import Design
from evidencelab.data.statistics.rounding import estimate_rounding_error
from evidencelab.models.likelihoods.base import ParameterValues
from evidencelab.models.likelihoods.gaussian import Gaussian

DEFAULT_DEGREES_OF_FREEDOM = 4.0
MIXTURE_SIZE = 12
MAX_PRECISION_ROWS = 10_000


class StudentT(Gaussian):
    is_log_concave = False

    def __init__(
        self, design: Design, sigma_y: float | None = None, df: float | None = None
    ) -> None:
        super().__init__(design, sigma_y)
        self.df = df = df or DEFAULT_DEGREES_OF_FREEDOM
        self._log_height = math.lgamma((df + 1) / 2) - math.lgamma(df / 2)
        self._log_height -= 0.5 * math.log(math.pi * df)

    def get_min_scale(self) -> float:
        """The evidence is unbounded as σ_y → 0 if most rows fit exactly, so rounding bounds it."""
        half_step = float(np.median(estimate_rounding_error(self.y[:MAX_PRECISION_ROWS])))
        return max(self.design.noise_floor, half_step / math.sqrt(3))

    def compute_standard_log_density(self, u: Floats) -> Floats:
        return self._log_height - (self.df + 1) / 2 * np.log1p(u * u / self.df)

    def compute_standard_derivatives(self, u: Floats) -> tuple[Floats, Floats]:
        weight = (self.df + 1) / (self.df + u * u)
        return -weight * u, weight * (self.df - u * u) / (self.df + u * u)

    def compute_standard_log_cdf(self, u: Floats) -> Floats:
        return np.log(np.maximum(stdtr(self.df, u), 1e-300))

    def compute_standard_cdf(self, u: Floats) -> Floats:
        return stdtr(self.df, u)

    def sample_standard_noise(self, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
        return rng.standard_t(self.df, shape)

    def get_variance_mixture(self) -> tuple[Floats, Floats]:
        """The precision is Gamma(df/2, df/2); this is the trapezoid rule in its logarithm."""
        shape = self.df / 2
        reach = 3 / math.sqrt(shape)
        log_precisions = np.linspace(-reach - 5 / shape, math.log1p(1.5 * reach), MIXTURE_SIZE)
        return softmax(shape * (log_precisions - np.exp(log_precisions))), np.exp(-log_precisions)

    def compute_information(self, latent: Floats, values: ParameterValues) -> Floats:
        """The Hessian changes sign, which puts spikes in the evidence.

        This smooth positive function matches it near u = 0, and has nearly the same expectation.
        """
        u, log_scale = self._standardise(latent, values)
        information = (self.df + 1) / self.df / (1 + u * u / self.df) ** 3
        if len(censored := self._censored):
            information[..., censored] = np.maximum(self._differentiate(u)[1][..., censored], 0)
        return (information * np.exp(-2 * log_scale))[None, None]
