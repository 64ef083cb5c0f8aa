"""Checks that apply to counts and classes."""

import math

import numpy as np
from scipy.special import chdtrc, ndtr

from evidencelab.arrays import Floats
from evidencelab.data.target_type import TargetType
from evidencelab.formatting import format_fixed, format_number, format_percent
from evidencelab.inference.laplace.maximum_likelihood import fit_at_point
from evidencelab.inference.search.likelihood_search import NoMaximumLikelihoodError
from evidencelab.inference.solvers.dispatch import Solver
from evidencelab.models.likelihoods.registry import LIKELIHOODS
from evidencelab.selection.checks.quantile_residuals import QuantileResiduals, compute_probability
from evidencelab.selection.checks.residuals import MAX_STANDARDISED_RESIDUAL, CheckOutcome
from evidencelab.selection.classification import HeldOutClasses

DISPERSION_FALSE_POSITIVE_RATE = 0.01
ZERO_FALSE_POSITIVE_RATE = 0.01
CALIBRATION_FALSE_POSITIVE_RATE = 0.02
MIN_VARIANCE_RATIO = 1.25
MIN_ZERO_FRACTION = 0.02
MIN_CALIBRATION_ERROR = 0.1
"""The mean gap between probability and frequency, over the mean of p(1 − p)."""
LOG_ODDS_KNOTS = np.linspace(-6, 6, 13)


def check_dispersion(residuals: QuantileResiduals) -> CheckOutcome:
    # Winsorised, so that an outlier is left to the outlier check.
    squares = np.minimum(residuals.scores**2, MAX_STANDARDISED_RESIDUAL**2)
    upper_tail, ratio = float(chdtrc(len(squares), squares.sum())), float(squares.mean())
    p_value = 2 * min(upper_tail, 1 - upper_tail)
    if p_value > DISPERSION_FALSE_POSITIVE_RATE or max(ratio, 1 / ratio) < MIN_VARIANCE_RATIO:
        return CheckOutcome(False, "The counts vary about as much as the model expects.", p_value)
    if ratio < 1:
        return CheckOutcome(
            True,
            "The counts are underdispersed: their residuals have "
            f"{format_number(ratio, 2)} times the expected variance, so the intervals are too "
            "wide; give a bounded count its trials, or set the target type to continuous.",
            p_value,
        )
    is_poisson = residuals.model.likelihood_family is LIKELIHOODS["poisson"]
    remedy = "use likelihood=negbin" if is_poisson else "look for an input that explains the rest"
    return CheckOutcome(
        True,
        f"The counts are overdispersed: their residuals have at least {format_number(ratio, 2)} "
        f"times the expected variance, so the intervals are too narrow; {remedy}.",
        p_value,
    )


def check_zeros(residuals: QuantileResiduals) -> CheckOutcome:
    y = residuals.design.y
    probabilities = residuals.average_held_out(compute_probability, np.zeros(len(y)))
    observed, expected = int((y == 0).sum()), float(probabilities.sum())
    # The added 1 allows for the skew of a small count.
    sd, gap = math.sqrt(1 + probabilities @ (1 - probabilities)), abs(observed - expected)
    p_value = float(2 * ndtr(-gap / sd))
    finding = f"{observed:,} against {format_fixed(expected, 1)} expected"
    if p_value > ZERO_FALSE_POSITIVE_RATE or gap < MIN_ZERO_FRACTION * len(y):
        return CheckOutcome(False, f"The number of zeros suits the model: {finding}.", p_value)
    if observed < expected:
        remedy = "if rows with a zero were never recorded, subtract 1 from the counts"
        return CheckOutcome(True, f"There are too few zeros: {finding}; {remedy}.", p_value)
    is_poisson = residuals.model.likelihood_family is LIKELIHOODS["poisson"]
    remedy = "try likelihood=negbin, or " * is_poisson
    remedy += "model whether the count is zero as a binary target"
    return CheckOutcome(True, f"There are too many zeros: {finding}; {remedy}.", p_value)


def check_separation(residuals: QuantileResiduals) -> CheckOutcome:
    model = residuals.model
    if model.shapes or not model.has_weights:
        return CheckOutcome(None, "Bases and kernels can separate any rows, and rely on the prior.")
    try:
        maximum = fit_at_point(Solver(model), residuals.optimum.point).maximum
    except NoMaximumLikelihoodError:
        return CheckOutcome(None, "With more weights than rows, the model relies on the prior.")
    if not maximum.diverges:
        return CheckOutcome(False, "The data put a finite bound on every coefficient.")
    is_count = residuals.design.target_type is TargetType.COUNT
    finding = "rows whose counts are all zero" if is_count else "some rows' classes perfectly"
    return CheckOutcome(
        True,
        f"The inputs separate {finding}, so only the prior bounds some coefficients and there is "
        "no BIC; the evidence and predictions hold, but check that no input gives the answer away.",
    )


def check_calibration(residuals: QuantileResiduals) -> CheckOutcome:
    held_out = HeldOutClasses.from_predictor(residuals.predictor)
    tests = {
        index: _test_calibration(
            held_out.probabilities[index], held_out.counts[index], held_out.trials
        )
        for index in held_out.reported_levels
    }
    index = min(tests, key=lambda index: tests[index][0])
    p_value, error, probability, frequency = tests[index]
    p_value = min(p_value * len(tests), 1.0)
    if p_value > CALIBRATION_FALSE_POSITIVE_RATE or error < MIN_CALIBRATION_ERROR:
        return CheckOutcome(False, "Outcomes occur about as often as predicted.", p_value)
    return CheckOutcome(
        True,
        f"The probabilities are miscalibrated: where “{held_out.levels[index]}” is given about "
        f"{format_percent(probability)}, it occurs in {format_percent(frequency)}; try another "
        "model, or the log of a skewed input.",
        p_value,
    )


def _test_calibration(
    probabilities: Floats, counts: Floats, trials: Floats
) -> tuple[float, float, float, float]:
    """Return the p-value, the relative error, and the worst bin's probability and frequency.

    The bins overlap and are fixed. Bins of equal counts would sort near-equal leave-one-out
    probabilities by their own outcomes.
    """
    probabilities = np.clip(probabilities, 1e-12, 1 - 1e-12)
    knot_count = len(LOG_ODDS_KNOTS)
    log_odds = np.log(probabilities / (1 - probabilities))
    positions = np.interp(log_odds, LOG_ODDS_KNOTS, np.arange(knot_count))
    left = np.minimum(positions.astype(int), knot_count - 2)
    fractions = positions - left

    def sum_by_bin(values: Floats, power: int = 1) -> Floats:
        lower = np.bincount(left, values * (1 - fractions) ** power, knot_count)
        return lower + np.bincount(left + 1, values * fractions**power, knot_count)

    row_variances = trials * probabilities * (1 - probabilities)
    gaps, variances = sum_by_bin(counts - trials * probabilities), sum_by_bin(row_variances, 2)
    overlaps = np.bincount(left, row_variances * fractions * (1 - fractions), knot_count - 1)
    # The added 1 stops a single event in a sparse bin from dominating.
    scales = variances + 1
    squares, mean = gaps**2 / scales, (variances / scales).sum()
    half_variance = np.square(variances / scales).sum()
    half_variance += 2 * (overlaps**2 / (scales[1:] * scales[:-1])).sum()
    # Satterthwaite's scaled χ², on at least 1 degree of freedom.
    scale = max(half_variance / mean, 0.5)
    p_value = float(chdtrc(max(mean / scale, 1), squares.sum() / scale))
    worst = squares.argmax()
    total, observed = max(sum_by_bin(trials)[worst], 1e-300), sum_by_bin(counts)[worst]
    error = float(np.abs(gaps).sum() / row_variances.sum())
    return p_value, error, float((observed - gaps[worst]) / total), float(observed / total)
