"""Checks that the noise is homoscedastic, Gaussian, and of the specified level."""

import math

import numpy as np
from scipy.special import chdtr

from evidencelab.arrays import Floats
from evidencelab.formatting import format_number
from evidencelab.selection.checks.directions import Direction, build_directions
from evidencelab.selection.checks.residuals import (
    CheckOutcome,
    Residuals,
    compute_p_value,
    compute_z_scores,
)

HETEROSCEDASTICITY_FALSE_POSITIVE_RATE = 0.0175
TAIL_FALSE_POSITIVE_RATE = 0.0125
LEVEL_FALSE_POSITIVE_RATE = 0.005
MIN_NOISE_RATIO = 1.25
"""A smaller ratio of noise levels has no practical effect."""
MIN_TAIL_WEIGHT = 1.3
"""RMS over mean absolute value: 1.25 for a Gaussian, 1.3 for Student's t with ν = 9."""


def check_heteroscedasticity(residuals: Residuals) -> CheckOutcome:
    if not (directions := build_directions(residuals)):
        return CheckOutcome(None, "There is no input along which the noise could vary.")
    row_count = len(residuals.sample_indices)
    magnitudes = np.abs(residuals.standardised) * residuals.damping * math.sqrt(row_count)
    centred = compute_z_scores(magnitudes.T).T / math.sqrt(row_count)
    explained = [
        direction.compute_explained_squares(centred, np.ones(row_count), np.empty((row_count, 0)))[
            :, :4
        ]
        for direction in directions
    ]
    scores = np.column_stack(
        [
            compute_z_scores(np.cbrt(explained_squares)).max(axis=1)
            for explained_squares in explained
        ]
    )
    p_value, worst_direction = compute_p_value(scores.max(axis=1)), directions[scores[0].argmax()]
    noise_levels = _compute_group_rms(worst_direction, magnitudes[0])
    ratio = noise_levels.max() / max(noise_levels.min(), 1e-3)
    if p_value > HETEROSCEDASTICITY_FALSE_POSITIVE_RATE or ratio < MIN_NOISE_RATIO:
        is_modelled = residuals.model.likelihood_family.uses_inputs
        size = "the size that the model expects" if is_modelled else "the same size"
        return CheckOutcome(False, f"The noise is about {size} everywhere.", p_value)
    verb = "varies"
    if worst_direction.ordered and {noise_levels.argmin(), noise_levels.argmax()} == {
        0,
        len(noise_levels) - 1,
    }:
        verb = "grows" if noise_levels[-1] > noise_levels[0] else "shrinks"
    model = residuals.model
    can_take_log = not model.spec.log_target and bool(model.design.y.min() > 0)
    remedies = ["likelihood=heteroscedastic"] * (not model.likelihood_family.uses_inputs)
    remedies += ["a model of the log target"] * can_take_log
    remedy = f"try {' or '.join(remedies)}, or weight the rows" if remedies else "weight the rows"
    return CheckOutcome(
        True,
        f"The noise is uneven: it {verb} with {worst_direction.label}, by a factor of about "
        f"{format_number(ratio, 2)}; {remedy}.",
        p_value,
        input=worst_direction.input,
    )


def check_tails(residuals: Residuals) -> CheckOutcome:
    # The outlier check handles a single outlier, so drop the maximum and centre on the median.
    residual_sets = residuals.standardised
    magnitudes = np.abs(residual_sets - np.median(residual_sets, axis=1, keepdims=True))
    magnitudes[np.arange(len(magnitudes)), magnitudes.argmax(axis=1)] = 0
    sum_of_squares = np.einsum("ij,ij->i", magnitudes, magnitudes) * (magnitudes.shape[1] - 1)
    tail_weights = np.sqrt(sum_of_squares) / np.maximum(magnitudes.sum(axis=1), 1e-300)
    p_value = compute_p_value(tail_weights)
    if p_value > TAIL_FALSE_POSITIVE_RATE or tail_weights[0] < MIN_TAIL_WEIGHT:
        return CheckOutcome(
            False, "Large residuals are about as rare as the model expects.", p_value
        )
    remedy = "lower df" if residuals.is_robust else "try likelihood=student"
    return CheckOutcome(
        True,
        "The noise has heavy tails: large residuals are more common than the model expects; "
        f"{remedy}, transform the target, or distrust intervals above about 95%.",
        p_value,
    )


def check_noise_level(residuals: Residuals) -> CheckOutcome:
    if residuals.model.sigma_y is None:
        return CheckOutcome(None, "The noise level is estimated from the data, not given.")
    sum_of_squares, degrees_of_freedom = residuals.compute_chi_square()
    lower_tail = float(chdtr(degrees_of_freedom, sum_of_squares))
    p_value, ratio = (
        2 * min(lower_tail, 1 - lower_tail),
        math.sqrt(sum_of_squares / degrees_of_freedom),
    )
    if p_value > LEVEL_FALSE_POSITIVE_RATE or 1 / MIN_NOISE_RATIO < ratio < MIN_NOISE_RATIO:
        return CheckOutcome(False, "The residuals are about as large as the given noise.", p_value)
    return CheckOutcome(
        True,
        f"The residuals are {format_number(ratio, 2)} times the size of the given noise; "
        "check that value, or let σ_y be estimated.",
        p_value,
    )


def _compute_group_rms(direction: Direction, magnitudes: Floats) -> Floats:
    """Compute the root mean square in each group of rows, omitting very small groups."""
    group_sizes = np.bincount(direction.groups)
    is_large_enough = group_sizes >= min(3, np.sort(group_sizes)[-2:][0] or 1)
    return np.sqrt(
        np.bincount(direction.groups, magnitudes**2)[is_large_enough] / group_sizes[is_large_enough]
    )
