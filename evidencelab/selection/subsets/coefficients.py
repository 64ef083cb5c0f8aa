"""Model-averaged slopes. Each is a spike at zero, for the subsets without it, plus a slab."""

import numpy as np
from scipy.special import stdtr

from evidencelab.arrays import Flags, Floats
from evidencelab.selection.subsets.design import RESOLUTION, Inputs
from evidencelab.selection.subsets.evaluators import SubsetEvaluator
from evidencelab.selection.subsets.fits import fit_subsets
from evidencelab.selection.subsets.posterior import SubsetPosterior
from evidencelab.selection.subsets.result import Coefficient

_LEVELS = np.array([[0.025], [0.975]])
_BATCH_CELLS = 2**21
_EPSILON = 1e-60
_NEGLIGIBLE_PROBABILITY = 1e-6
_MAX_UNBOUNDED_PROBABILITY = 0.01


def average_coefficients(
    evaluator: SubsetEvaluator,
    inputs: Inputs,
    posterior: SubsetPosterior,
    inclusion: Floats,
) -> tuple[tuple[Coefficient, ...], list[str]]:
    """Return one coefficient per column, and the names of the confounded inputs.

    `inclusion` has one probability per item of `design.terms`.
    """
    design = evaluator.design
    term_indices = np.repeat(
        np.arange(len(design.terms)), [len(term.to_units) for term in design.terms]
    )
    contrasts = np.zeros((len(term_indices), len(design.r_factor) - 1))
    for i, (term, end) in enumerate(zip(design.terms, np.cumsum(design.slope_counts), strict=True)):
        contrasts[term_indices == i, end - term.slope_count : end] = term.to_units
    # Units are restored last, so that squaring cannot overflow.
    units = np.abs(contrasts).max(axis=1, initial=0)
    contrasts /= np.where(units > 0, units, 1)[:, None]

    means, variances, confounded = _fit_draws(evaluator, posterior.draws, contrasts)
    confounded = posterior.draw_weights @ confounded > _NEGLIGIBLE_PROBABILITY
    weights = (
        posterior.draw_weights[:, None] * design.prepend_forced(posterior.draws)[:, term_indices]
    )
    is_unbounded = np.isinf(variances)
    has_estimate = posterior.draw_weights @ is_unbounded <= _MAX_UNBOUNDED_PROBABILITY
    weights[is_unbounded] = variances[is_unbounded] = 0.0
    weights /= np.maximum(weights.sum(axis=0), _EPSILON)
    slab_weight = inclusion[term_indices]
    sample_mean = np.sum(weights * means, axis=0)
    sample_variance = np.sum(weights * (variances + (means - sample_mean) ** 2), axis=0)
    if posterior.moments is None:
        mean = slab_weight * sample_mean
        variance = slab_weight * (sample_variance + (1 - slab_weight) * sample_mean**2)
    else:
        mean = contrasts @ posterior.moments[0]
        variance = np.maximum(np.sum(contrasts @ posterior.moments[1] * contrasts, axis=1), 0)
        # The draws determine the slab's shape, and the exact moments its location and scale.
        slab_mean = mean / np.maximum(slab_weight, _EPSILON)
        slab_variance = (
            variance / np.maximum(slab_weight, _EPSILON) - (1 - slab_weight) * slab_mean**2
        )
        variance_ratio = np.maximum(slab_variance, _EPSILON) / np.maximum(sample_variance, _EPSILON)
        means, variances = (
            slab_mean + np.sqrt(variance_ratio) * (means - sample_mean),
            variance_ratio * variances,
        )
    low, high = _SlabMixtures(weights, means, variances, design.row_count - 1).compute_intervals(
        slab_weight
    )

    table = (np.array([mean, np.sqrt(variance), low, high]) * units).T.tolist()
    estimates = {}
    for i, term in enumerate(design.terms):
        for label_index, column in enumerate(np.flatnonzero(term_indices == i)):
            if units[column] > 0 and has_estimate[column] and not confounded[column]:
                estimates[term.input_index, label_index] = table[column]
    coefficients = tuple(
        Coefficient(name, label, *estimates.get((input_index, i), [None] * 4))
        for input_index, (name, labels) in enumerate(inputs)
        for i, label in enumerate(labels)
    )
    input_indices = sorted({design.terms[i].input_index for i in term_indices[confounded]})
    return coefficients, [inputs[input_index][0] for input_index in input_indices]


def _fit_draws(
    evaluator: SubsetEvaluator, draws: Flags, contrasts: Floats
) -> tuple[Floats, Floats, Flags]:
    """Each contrast's posterior mean and variance in each draw, and whether it is confounded."""
    design = evaluator.design
    means, variances = np.empty((2, len(draws), len(contrasts)))
    confounded = np.zeros(means.shape, bool)
    batch_size = max(_BATCH_CELLS // (len(contrasts) + 1) ** 2, 1)
    columns = design.r_factor[:, :-1]
    for start in range(0, len(draws), batch_size):
        batch = slice(start, start + batch_size)
        fits = fit_subsets(design, draws[batch])
        inverses = fits.compute_inverse_factors()
        factors = contrasts @ inverses
        means[batch], variances[batch] = evaluator.estimate_contrasts(
            draws[batch], fits, contrasts, factors
        )
        for draw in np.flatnonzero(fits.redundant.any(axis=1)):
            # A contrast is confounded if it changes along the null space of the design.
            redundant, basis = fits.redundant[draw], columns @ inverses[draw]
            change = factors[draw] @ (basis.T @ columns[:, redundant]) - contrasts[:, redundant]
            confounded[start + draw] = np.abs(change).max(axis=1) > 100 * RESOLUTION
    return means, variances, confounded


class _SlabMixtures:
    """For each coefficient, a mixture of Student-t distributions with given means and variances."""

    _KNOT_COUNT = 512

    def __init__(
        self, weights: Floats, means: Floats, variances: Floats, degrees_of_freedom: int
    ) -> None:
        self.coefficient_count = weights.shape[1]
        present = weights > 0
        self.coefficient_indices = np.nonzero(present)[1]
        self.weights, self.means = weights[present], means[present]
        self.scales = np.sqrt(
            np.maximum(variances[present], _EPSILON) * (degrees_of_freedom - 2) / degrees_of_freedom
        )
        # The distribution function is tabulated against z/(1 + |z|): calling it would take longer
        # than scoring the subsets.
        knots = np.linspace(-1, 1, self._KNOT_COUNT + 1)[1:-1]
        self.cdf_table = np.concatenate(
            [[0], stdtr(degrees_of_freedom, knots / (1 - np.abs(knots))), [1, 1]]
        )
        self.increments = np.diff(self.cdf_table)

    def compute_intervals(self, slab_weight: Floats) -> Floats:
        """Return the 95% limits, (2, coefficients), with mass 1 − `slab_weight` at zero."""
        slab_weight = np.maximum(slab_weight, _EPSILON)
        negative = slab_weight * self._evaluate_distribution(np.zeros(self.coefficient_count))[0]
        below, above = negative > _LEVELS, negative + 1 - slab_weight < _LEVELS
        levels = np.where(below, _LEVELS, _LEVELS - (1 - slab_weight)) / slab_weight
        endpoints = zip(levels, below | above, strict=True)
        return np.array([self._solve_quantiles(level, required) for level, required in endpoints])

    def _solve_quantiles(self, levels: Floats, required: Flags) -> Floats:
        """Run Newton's method with bisection as a safeguard; 0 where `required` is False."""
        point = self._sum_components(self.means)
        sd_bound = np.sqrt(
            self._sum_components(
                (self.means - point[self.coefficient_indices]) ** 2 + 3 * self.scales**2
            )
        )
        low, high = point - 7 * sd_bound, point + 7 * sd_bound  # Cantelli's inequality
        point = point + 1.2 * np.where(levels < 0.5, -sd_bound, sd_bound)
        for _ in range(80):
            probability, density = self._evaluate_distribution(point)
            residual = probability - levels
            unconverged = required & (np.abs(residual) > 1e-7)
            if not unconverged.any():
                break
            low, high = np.where(residual < 0, point, low), np.where(residual < 0, high, point)
            newton = point - residual / np.maximum(density, _EPSILON)
            step = np.where((low < newton) & (newton < high), newton, (low + high) / 2)
            point = np.where(unconverged, step, point)
        return np.where(required, point, 0.0)

    def _evaluate_distribution(self, points: Floats) -> tuple[Floats, Floats]:
        """Return each slab's distribution function and density at its entry of `points`."""
        z = (points[self.coefficient_indices] - self.means) / self.scales
        compression = 1 / (1 + np.abs(z))
        position = (z * compression + 1) * (self._KNOT_COUNT / 2)
        knot = position.astype(int)
        increment = self.increments[knot]
        density = self._sum_components(increment * compression**2 / self.scales) * (
            self._KNOT_COUNT / 2
        )
        return self._sum_components(self.cdf_table[knot] + increment * (position - knot)), density

    def _sum_components(self, values: Floats) -> Floats:
        return np.bincount(
            self.coefficient_indices, self.weights * values, self.coefficient_count
        ).astype(float)
