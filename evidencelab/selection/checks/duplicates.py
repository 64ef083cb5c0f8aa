"""The check for more duplicate rows than rounding and repeated inputs explain."""

import numpy as np
from scipy.special import ndtr, pdtr, pdtrc

from evidencelab.arrays import Floats, Integers
from evidencelab.data.statistics.duplicates import group_equal_rows
from evidencelab.data.statistics.near_duplicates import MAX_CONTINUOUS_TIE_PROBABILITY, RowMatches
from evidencelab.data.statistics.precision import estimate_tolerances
from evidencelab.formatting import format_count, format_list
from evidencelab.selection.checks.outliers import MAX_REPORTED_ROWS
from evidencelab.selection.checks.quantile_residuals import QuantileResiduals
from evidencelab.selection.checks.residuals import CheckOutcome, Residuals

FALSE_POSITIVE_RATE = 0.005
MIN_DUPLICATE_FRACTION = 0.005
EXPECTED_COUNT_MARGIN = 1.5
"""A factor on the expected duplicate count, to allow for error in the estimated resolution."""
MIN_REPLICATE_COUNT = 5
MAX_MATCHED_CELLS = 100_000
MAX_CONFLICT_FRACTION = 0.05
MAX_MEAN_GROUP_SIZE = 5
"""Larger groups of equal inputs are cells of a design, in which agreement may be real."""
PASS_MESSAGE = "No rows, or too few to matter, are copies of others."


def check_discrete_duplicates(residuals: QuantileResiduals) -> CheckOutcome:
    """Fail if rows with equal inputs nearly always share a target that is expected to vary."""
    design = residuals.design
    first_indices, groups = group_equal_rows(design.z)
    repeats = np.delete(np.arange(design.row_count), first_indices)
    copies = repeats[design.y[repeats] == design.y[first_indices[groups[repeats]]]]
    if len(copies) <= MIN_DUPLICATE_FRACTION * design.row_count:
        return CheckOutcome(False, PASS_MESSAGE)
    lower, upper = residuals.cdf_bounds[:, repeats]
    conflict_count = len(repeats) - len(copies)
    p_value = float(pdtr(conflict_count, np.sum(1 - (upper - lower)) / EXPECTED_COUNT_MARGIN))
    if (
        p_value > FALSE_POSITIVE_RATE
        or conflict_count > MAX_CONFLICT_FRACTION * len(repeats)
        or design.row_count > MAX_MEAN_GROUP_SIZE * len(first_indices)
    ):
        return CheckOutcome(False, "Rows repeat no more often than repeated inputs explain.")
    return _report_duplicates(residuals, copies, p_value)


def check_duplicates(residuals: Residuals) -> CheckOutcome:
    exact_outcome = _check_exact_duplicates(residuals)
    return (
        exact_outcome
        if exact_outcome.failed
        else _check_rounded_duplicates(residuals) or exact_outcome
    )


def _check_rounded_duplicates(residuals: Residuals) -> CheckOutcome | None:
    """Return a failure if too many rows agree only to their recorded precision; else None."""
    design = residuals.design
    if not design.inputs or design.x.size > MAX_MATCHED_CELLS:
        return None
    matches = RowMatches(design)
    duplicate_rows = np.delete(np.arange(design.row_count), matches.representatives)
    exact_count = design.row_count - len(group_equal_rows(np.column_stack((design.z, design.y)))[0])
    if len(duplicate_rows) - exact_count <= max(
        MIN_DUPLICATE_FRACTION * design.row_count, exact_count
    ):
        return None
    # The fraction of tied targets needs no σ_y, which an interpolating fit would underestimate.
    y = np.sort(design.y[matches.representatives])
    tie_counts = y.searchsorted(y + matches.target_tolerance, "right") - np.arange(1, len(y) + 1)
    tie_probability = 2 * tie_counts.mean() / len(y)
    if (
        tie_probability > MAX_CONTINUOUS_TIE_PROBABILITY
        or matches.conflict_count >= matches.agreement_count
    ):
        return None
    p_value = matches.compute_p_value(MAX_CONTINUOUS_TIE_PROBABILITY)
    return (
        _report_duplicates(residuals, duplicate_rows, p_value)
        if p_value < FALSE_POSITIVE_RATE
        else None
    )


def _check_exact_duplicates(residuals: Residuals) -> CheckOutcome:
    design = residuals.design
    values = np.unique(design.y)
    duplicate_rows = np.empty(0, dtype=int)
    if len(values) < (1 - MIN_DUPLICATE_FRACTION) * design.row_count and design.inputs:
        groups = group_equal_rows(design.z)[1]
        first_indices = group_equal_rows(
            (groups * len(values) + values.searchsorted(design.y))[:, None]
        )[0]
        duplicate_rows = np.delete(np.arange(design.row_count), first_indices)
    if len(duplicate_rows) <= MIN_DUPLICATE_FRACTION * design.row_count or len(values) < 2:
        return CheckOutcome(False, PASS_MESSAGE)
    gaps = np.diff(values)
    # If most values recur, the median gap estimates the resolution; otherwise the minimum does.
    resolution = np.median(gaps) if 2 * len(values) < len(first_indices) else gaps.min()
    # The duplicates may be recorded more coarsely than the other rows.
    resolution = max(resolution, np.median(estimate_tolerances(design.y)[duplicate_rows]))
    noise = _estimate_noise(residuals, groups, first_indices)
    expected_count = estimate_duplicate_count(np.bincount(groups), noise / resolution)
    p_value = float(pdtrc(len(duplicate_rows) - 1, EXPECTED_COUNT_MARGIN * expected_count))
    if p_value > FALSE_POSITIVE_RATE:
        return CheckOutcome(False, "Rows repeat no more often than rounding explains.", p_value)
    return _report_duplicates(residuals, duplicate_rows, p_value)


def _report_duplicates(
    residuals: Residuals, duplicate_rows: Integers, p_value: float
) -> CheckOutcome:
    row_numbers = [f"{row + 1}" for row in residuals.table_rows[duplicate_rows[:5]]]
    row_list = format_list(row_numbers + [""] * (len(duplicate_rows) - 5), max_items=5)
    predicate = (
        "is a copy of another row" if len(duplicate_rows) == 1 else "are copies of other rows"
    )
    return CheckOutcome(
        True,
        f"{format_count(len(duplicate_rows), 'row')} {predicate} ({row_list}), "
        "which overstates the evidence; exclude copies unless they are separate measurements.",
        p_value,
        tuple(duplicate_rows[:MAX_REPORTED_ROWS].tolist()),
    )


def estimate_duplicate_count(group_sizes: Integers, noise: float) -> float:
    """Compute the expected duplicates in groups of Gaussian values rounded to integers.

    `noise` is their standard deviation, in units of the rounding step.
    """
    noise = max(noise, 1e-3)
    grid, grid_step = np.linspace(-6 * noise - 0.5, 0, 200, retstep=True)
    cell_probabilities = np.minimum(
        ndtr((grid + 0.5) / noise) - ndtr((grid - 0.5) / noise), 1 - 1e-12
    )
    distinct_sizes, group_counts = np.unique(group_sizes[group_sizes > 1], return_counts=True)
    duplicate_counts = np.outer(distinct_sizes, cell_probabilities) + np.expm1(
        np.outer(distinct_sizes, np.log1p(-cell_probabilities))
    )
    return max(
        float(
            group_counts
            @ (2 * grid_step * (duplicate_counts.sum(axis=1) - duplicate_counts[:, -1] / 2))
        ),
        0.0,
    )


def _estimate_noise(residuals: Residuals, groups: Integers, first_indices: Integers) -> float:
    """Return the smaller of the model's σ_y and the standard deviation within replicates."""
    model, y = residuals.model, residuals.design.y
    noise = float(np.sqrt(residuals.optimum.variance))
    if model.spec.log_target:
        noise *= float(np.quantile(y, 0.25)) / model.unit
    if len(first_indices) - groups.max() <= MIN_REPLICATE_COUNT:
        return noise
    means: Floats = np.bincount(groups, y) / np.bincount(groups)
    scatter = np.square(y - means[groups]).sum() / (len(y) - len(means))
    return min(noise, float(np.sqrt(scatter)))
