"""The check for underfitting: structure that remains in the residuals."""

from copy import replace

import numpy as np

from evidencelab.arrays import BLOCK_CELLS, Floats, Integers, split_rows
from evidencelab.data.statistics.duplicates import group_equal_rows
from evidencelab.formatting import format_number
from evidencelab.models.terms.radial import compute_exponents
from evidencelab.selection.checks.directions import build_directions, build_interactions
from evidencelab.selection.checks.residuals import (
    CheckOutcome,
    Residuals,
    compute_p_value,
    compute_z_scores,
)

FALSE_POSITIVE_RATE = 0.0225
MIN_VARIANCE_FRACTION = 0.02
"""A fraction of the residual variance; a smaller pattern changes the error by under 1%."""
MIN_CORRELATION = 0.1


def check_correlation(residuals: Residuals) -> CheckOutcome:
    """Test for trends along inputs and interactions, and for correlation between neighbours."""
    sqrt_weights, determined_axes = residuals.sqrt_weights, residuals.determined_axes
    min_fraction = MIN_VARIANCE_FRACTION * residuals.informative_fraction
    residual_sets = residuals.normalised_sets * residuals.damping
    tested_directions, columns, is_large = [], [], []
    for direction in (*build_directions(residuals), *build_interactions(residuals)):
        # The fitted-value direction depends on y, so the axes that define it are projected out.
        explained = direction.compute_explained_squares(
            residual_sets,
            sqrt_weights,
            determined_axes if direction.is_fit else determined_axes[:, :0],
        )
        tested_directions += [direction] * explained.shape[1]
        columns.append(np.cbrt(explained))
        is_large += list(explained[0] - explained.mean(axis=0) > min_fraction)
    if not tested_directions:
        return CheckOutcome(None, "There is no input along which to look for a pattern.")
    neighbour_correlation = _compute_neighbour_correlation(
        residuals.z, residuals.standardised * residuals.damping
    )
    scores = compute_z_scores(np.column_stack((*columns, neighbour_correlation)))
    is_large.append(neighbour_correlation[0] - neighbour_correlation.mean() > MIN_CORRELATION)
    p_value = compute_p_value(scores.max(axis=1))
    threshold = np.quantile(scores.max(axis=1), 1 - FALSE_POSITIVE_RATE, method="lower")
    significant = np.flatnonzero((scores[0] > threshold + 1e-9) & is_large)
    directional = significant[significant < len(tested_directions)]
    if len(directional):
        worst_direction = tested_directions[directional[scores[0, directional].argmax()]]
        failure = _report_failure(
            residuals, f"follow a pattern in {worst_direction.label}", p_value
        )
        return replace(failure, input=worst_direction.input)
    if len(significant):
        return _report_failure(residuals, "of neighbouring rows are alike", p_value)
    if (serial_correlation := _compute_serial_correlation(residuals)) > MIN_CORRELATION:
        return _report_failure(
            residuals,
            f"of neighbouring rows are correlated ({format_number(serial_correlation, 2)})",
            None,
        )
    return CheckOutcome(
        False, "The residuals show no pattern that matters along any input.", p_value
    )


def _report_failure(residuals: Residuals, finding: str, p_value: float | None) -> CheckOutcome:
    remedy = (
        "try a more flexible model, such as a Gaussian process"
        if residuals.model.has_weights
        else "try another kernel, a sum of models or a further input"
    )
    return CheckOutcome(
        True, f"The model is too simple: the residuals {finding}; {remedy}.", p_value
    )


def _compute_neighbour_correlation(z: Floats, residual_sets: Floats) -> Floats:
    """Compute each set's correlation between rows with equal or neighbouring inputs."""
    first_indices, groups = group_equal_rows(z)
    group_sizes, points = np.bincount(groups), z[first_indices]
    order = np.argsort(groups, kind="stable")
    sums = np.add.reduceat(residual_sets.T[order], np.cumsum(group_sizes) - group_sizes)
    means = sums / np.sqrt(group_sizes)[:, None]
    products = np.square(means).sum(axis=0) - (1 / group_sizes[groups]) @ np.square(residual_sets.T)
    total_weight = float(len(z) - len(group_sizes))
    neighbour_count = min(2 if z.shape[1] == 1 else 5, len(points) - 2)
    cell_count = max(BLOCK_CELLS, points.size // 2)  # each block makes a copy of `points`
    for row_slice in (
        split_rows(len(points), len(points), cell_count) if neighbour_count > 0 else ()
    ):
        nearest, distances = _find_neighbours(points, row_slice, neighbour_count + 1)
        # The weight is 0 at the first excluded neighbour, so the order of ties has no effect.
        weights = np.clip(
            1 - distances[:, :neighbour_count] / np.maximum(distances[:, neighbour_count:], 1e-12),
            0,
            1,
        )
        products += np.einsum(
            "ik,is,iks->s", weights, means[row_slice], means[nearest[:, :neighbour_count]]
        )
        total_weight += weights.sum()
    return products * len(z) / max(total_weight, 1.0)


def _find_neighbours(
    points: Floats, row_slice: slice, neighbour_count: int
) -> tuple[Integers, Floats]:
    """Return the neighbours' indices and half squared distances, with the farthest last."""
    row_indices = np.arange(row_slice.start, row_slice.stop)
    window_size = (
        neighbour_count if points.shape[1] == 1 else len(points)
    )  # a single input is sorted
    window_start = max(0, row_slice.start - window_size)
    distances = -compute_exponents(
        points[row_slice], points[window_start : row_slice.stop + window_size]
    )
    distances[row_indices - row_slice.start, row_indices - window_start] = np.inf
    nearest = np.argpartition(distances, neighbour_count - 1, axis=1)[:, :neighbour_count]
    return nearest + window_start, np.take_along_axis(distances, nearest, axis=1)


def _compute_serial_correlation(residuals: Residuals) -> float:
    """Compute the lag-1 correlation over all rows, which a sample misses; 0 if its z ≤ 4."""
    design = residuals.design
    if residuals.covers_all_rows or not design.is_curve:
        return 0.0
    order = np.argsort(design.x[:, 0])
    starts = np.flatnonzero(np.diff(design.x[order, 0], prepend=-np.inf))
    group_sizes = np.diff(starts, append=design.row_count)
    means = np.add.reduceat(residuals.scores[order], starts) / np.sqrt(group_sizes)
    correlation = float(means[1:] @ means[:-1] / (means @ means + 1e-300))
    return correlation if correlation * len(means) ** 0.5 > 4 else 0.0
