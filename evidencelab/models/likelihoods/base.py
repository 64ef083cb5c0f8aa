"""The distribution of the target given the latent values η = b + f(x)."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from copy import replace
from dataclasses import dataclass

import numpy as np

from evidencelab.arrays import Floats
from evidencelab.data.design import Design

type ParameterValues = Sequence[float]
"""The logarithms of a likelihood's parameters, in the order of `Likelihood.parameters`."""


@dataclass(frozen=True)
class LikelihoodParameter:
    """A positive hyperparameter of a likelihood; `low`, `high` and `start` are logarithms.

    The prior of its logarithm is standard logistic, or has density 1 if `is_scale`.
    """

    name: str
    symbol: str
    low: float
    high: float
    start: float
    is_scale: bool = False
    pinned: float | None = None
    limit_note: str = ""
    """What it means when the maximum lies at a bound."""

    def pin_value(self, value: float | None) -> LikelihoodParameter:
        return self if value is None else replace(self, pinned=math.log(value))


class Likelihood(ABC):
    """A likelihood bound to the rows of `design`.

    Every `latent` has shape (latent_count, ..., rows). The first `mean_count` latent values are
    independent copies of b + f(x); any further one has the basis `compute_auxiliary_features`.
    """

    mean_count = 1
    latent_count = 1
    parameters: tuple[LikelihoodParameter, ...] = ()
    is_log_concave = True
    """If so, the mode is unique and the information equals the negative Hessian."""
    log_intercept_density = 0.0
    max_signal = math.inf
    """A cap on g below the general one."""

    def __init__(self, design: Design) -> None:
        self.design, self.y = design, design.y

    @abstractmethod
    def compute_log_density(self, latent: Floats, values: ParameterValues) -> Floats:
        """Compute each row's log probability, with shape (..., rows)."""

    @abstractmethod
    def compute_gradient(self, latent: Floats, values: ParameterValues) -> Floats:
        """Differentiate the log density by `latent`; the result has the shape of `latent`."""

    @abstractmethod
    def compute_negative_hessian(self, latent: Floats, values: ParameterValues) -> Floats:
        """Compute minus the second derivatives, with shape (latent_count, *latent.shape)."""

    def compute_information(self, latent: Floats, values: ParameterValues) -> Floats:
        """Compute a positive semi-definite approximation to the negative Hessian."""
        return self.compute_negative_hessian(latent, values)

    @abstractmethod
    def compute_cdf_bounds(self, latent: Floats, values: ParameterValues) -> tuple[Floats, Floats]:
        """Compute P(Y < y) and P(Y ≤ y), between which a quantile residual is uniform."""

    @abstractmethod
    def sample_target(
        self, latent: Floats, values: ParameterValues, rng: np.random.Generator
    ) -> Floats:
        """Draw a target for each row, with shape (..., rows)."""

    @abstractmethod
    def get_reference_variance(self, values: ParameterValues) -> float:
        """Return v, the latent variance against which the signal-to-noise ratio g is measured."""

    @abstractmethod
    def estimate_intercepts(self) -> Floats:
        """Estimate the constant model's latent values, with shape (latent_count,)."""

    def get_class_outcomes(self) -> tuple[Floats, Floats] | None:
        """For classes, return the logits' contrasts, and the counts (levels × rows)."""
        return None

    def to_response(self, latent: Floats) -> Floats:
        """Apply the inverse link, to the scale on which effects are averaged."""
        return latent

    def from_response(self, response: Floats) -> Floats:
        return response

    def estimate_latent(self) -> Floats:
        """Estimate each row's latent values, as the start of Newton's method."""
        return np.repeat(self.estimate_intercepts()[:, None], len(self.y), axis=1)

    def compute_auxiliary_features(self, z: Floats) -> Floats:
        """Compute the basis of the extra latent value (features × rows).

        The log of its weights' prior variance is the last of `parameters`.
        """
        raise TypeError(f"{type(self).__name__} has no auxiliary latent value")
