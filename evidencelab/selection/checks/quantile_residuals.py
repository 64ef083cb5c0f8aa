"""Randomised quantile residuals, which are standard Gaussian under any likelihood."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import logsumexp, ndtri

from evidencelab.arrays import SEED, Floats, create_rng, split_rows
from evidencelab.data.design import Design
from evidencelab.data.target_type import TargetType
from evidencelab.inference.discrete_prediction import LatentMixture
from evidencelab.inference.laplace.predictor import LaplacePredictor
from evidencelab.models.likelihoods.base import Likelihood, ParameterValues
from evidencelab.models.likelihoods.softmax import Softmax
from evidencelab.models.model import Model
from evidencelab.selection.checks.residuals import SIMULATION_COUNT, Residuals, normalise_rows

MIN_TAIL_PROBABILITY = 1e-15
FINE_CUBATURE_ORDER, COARSE_CUBATURE_ORDER = 24, 6
MAX_FINE_CUBATURE_ROWS = 5_000
MIN_FIT_VARIANCE_RATIO = 10
"""The fit counts as determined if it varies this many times more than its posterior variance."""

type RowFunction = Callable[[Likelihood, Floats, ParameterValues], Floats]
"""Maps latent points (latent values × points × rows) to an array (..., points, rows)."""


def average_over_latent(
    model: Model, design: Design, mixture: LatentMixture, function: RowFunction
) -> Floats:
    """Compute the expectation of `function` under `mixture`, for the targets in `design`."""
    is_fine = design.row_count <= MAX_FINE_CUBATURE_ROWS
    order, blocks = FINE_CUBATURE_ORDER if is_fine else COARSE_CUBATURE_ORDER, []
    for rows in split_rows(design.row_count, 10 * order * mixture.means.shape[1]):
        block_design = design.take_rows(np.arange(rows.start, rows.stop))
        with np.errstate(divide="ignore", invalid="ignore"):  # an input may be constant in a block
            likelihood = model.build_likelihood(block_design)
        terms = (
            weights @ function(likelihood, latent, tuple(values))
            for weights, latent, values in mixture.iterate_points(order, rows)
        )
        blocks.append(sum(terms, np.zeros(1)))
    return np.concatenate(blocks, axis=-1) / mixture.weights.sum()


def compute_probability(likelihood: Likelihood, latent: Floats, values: ParameterValues) -> Floats:
    return np.exp(likelihood.compute_log_density(latent, values))


def to_gaussian_scores(levels: Floats) -> Floats:
    return ndtri(np.clip(levels, MIN_TAIL_PROBABILITY, 1 - MIN_TAIL_PROBABILITY))


@dataclass(frozen=True, eq=False)
class QuantileResiduals(Residuals):
    """`predictor` is the plug-in at `optimum`.

    The simulated sets are independent. Leave-one-out residuals are slightly anticorrelated along
    the fitted directions, so the tests are conservative there.
    """

    predictor: LaplacePredictor

    label = "Quantile residual"
    definition = (
        "Each residual is a row's quantile in its prediction from the other rows, on the Gaussian "
        "scale. A class, a count or a censored value spans a range of quantiles, from which one is "
        "drawn with a fixed seed."
    )

    def average_held_out(self, function: RowFunction, y: Floats | None = None) -> Floats:
        """Average `function` over each row's leave-one-out posterior, for the targets `y`."""
        design = self.model.design if y is None else self.model.design.replace_target(y)
        return average_over_latent(self.model, design, self.predictor.leave_one_out, function)

    @cached_property
    def cdf_bounds(self) -> Floats:
        """P(Y < y) and P(Y ≤ y), given the other rows."""
        return self.average_held_out(
            lambda likelihood, *arguments: np.array(likelihood.compute_cdf_bounds(*arguments))
        )

    @cached_property
    def scores(self) -> Floats:
        lower, upper = self.cdf_bounds
        fractions = np.empty(len(lower))
        # With one seed for all tables, a chance pattern in the draws would recur in every table.
        # This statistic is invariant to units and to the order of rows.
        design = self.design
        statistic = design.signatures.sum() / (design.row_count * design.y.var())
        rng = np.random.default_rng([SEED, round(1_000 * statistic)])
        fractions[design.canonical_order] = rng.random(len(lower))
        return to_gaussian_scores(lower + fractions * (upper - lower))

    @property
    def tail_probabilities(self) -> Floats:
        """The probability of a target at least as extreme on the same side, not randomised."""
        lower, upper = self.cdf_bounds
        is_unordered = self.design.target_type is TargetType.CATEGORY
        return upper - lower if is_unordered else np.minimum(upper, 1 - lower)

    @cached_property
    def informative_fraction(self) -> float:
        lower, upper = self.cdf_bounds[:, self.sample_indices]
        densities = np.exp(-0.5 * to_gaussian_scores(np.array([lower, upper])) ** 2)
        means = (densities[0] - densities[1]) / math.sqrt(math.tau)
        means = np.where(upper - lower > 1e-6, means / np.maximum(upper - lower, 1e-6), 1.0)
        return min(float(np.mean(means**2)), 1.0)

    @property
    def is_interpolating(self) -> bool:
        return self.optimum.at_cap and self.design.target_type is TargetType.CONTINUOUS

    @property
    def fitted_values(self) -> Floats:
        likelihood = self.predictor.likelihood
        latent = self.predictor.predict_latent(self.model.design.x).means[0]
        if isinstance(likelihood, Softmax):
            logits = np.sort(likelihood.contrasts @ latent, axis=0)
            return logits[-1] - logsumexp(logits[:-1], axis=0)
        if self.design.target_type is TargetType.BINARY:
            return latent[0]
        fit = likelihood.to_response(latent)[0]
        if self.design.target_type is TargetType.COUNT and self.design.sizes is not None:
            return fit * self.design.sizes
        return np.exp(fit / self.model.unit) if self.model.spec.log_target else fit

    @cached_property
    def normalised_sets(self) -> Floats:
        observed = self.scores[self.sample_indices]
        simulated = create_rng().standard_normal((SIMULATION_COUNT, len(observed)))
        return normalise_rows(np.vstack((observed, simulated)))

    @property
    def standardised(self) -> Floats:
        return self.normalised_sets

    @property
    def sqrt_weights(self) -> Floats:
        return np.ones(len(self.sample_indices))

    @cached_property
    def determined_fit(self) -> Floats | None:
        if self.predictor.likelihood.mean_count > 1:
            return None
        latent = self.predictor.predict_latent(self.model.design.x[self.sample_indices])
        fit, variances = latent.means[0, 0], latent.covariances[0, 0, 0]
        return fit if fit.var() > MIN_FIT_VARIANCE_RATIO * variances.mean() else None

    @property
    def determined_axes(self) -> Floats:
        if (fit := self.determined_fit) is None:
            return np.empty((len(self.sample_indices), 0))
        return normalise_rows(np.array([np.ones(len(fit)), fit - fit.mean()])).T

    def compute_chi_square(self) -> tuple[float, int]:
        return float(self.scores @ self.scores), len(self.scores)
