"""The outlier check, from leave-one-out residuals."""

import numpy as np
from scipy.special import stdtr

from evidencelab.arrays import Floats, Integers
from evidencelab.data.design import MIN_ROWS
from evidencelab.data.target_type import TargetType
from evidencelab.formatting import format_count, format_list, format_number
from evidencelab.inference.engines import select_engine
from evidencelab.models.model import Model
from evidencelab.selection.checks.gaussian_residuals import GaussianResiduals
from evidencelab.selection.checks.quantile_residuals import QuantileResiduals, to_gaussian_scores
from evidencelab.selection.checks.residuals import CheckOutcome, Residuals

FALSE_ALARM_RATE = 0.015
MAX_DEGREES_OF_FREEDOM = 40
"""Student-t tails this light are accepted as Gaussian; otherwise large tables always fail."""
MAX_REPORTED_ROWS = 1_000
MAX_DELETIONS = 60
MAX_ENTRY_ERRORS = 2
MAX_REFIT_ROWS = 200
PASS_MESSAGE = "No row lies far from what the others predict."


def check_quantile_outliers(residuals: QuantileResiduals) -> CheckOutcome:
    if residuals.skip_reason:
        return CheckOutcome(None, residuals.skip_reason)
    scores = to_gaussian_scores(residuals.tail_probabilities)
    # Light tails are tolerated as for Gaussian noise, and the scores saturate at about 8.
    p_values = np.minimum(2 * stdtr(MAX_DEGREES_OF_FREEDOM, scores) * len(scores), 1)
    p_value, rows = float(p_values.min()), np.flatnonzero(p_values <= FALSE_ALARM_RATE)
    if not len(rows):
        return CheckOutcome(False, PASS_MESSAGE, p_value)
    if residuals.is_robust:
        return CheckOutcome(False, f"Robust noise discounts {format_count(len(rows), 'outlier')}.")
    rows = rows[np.argsort(p_values[rows], kind="stable")[:MAX_REPORTED_ROWS]]
    return _build_failure(residuals, rows, p_value, dominates_fit=False)


def check_outliers(residuals: GaussianResiduals) -> CheckOutcome:
    if len(extreme_rows := _find_extreme_rows(residuals)):
        return _build_failure(residuals, extreme_rows, None, dominates_fit=True)
    if residuals.skip_reason:
        return CheckOutcome(None, residuals.skip_reason)
    row_count = residuals.design.row_count
    rows, squares, total = (
        _delete_sequentially if residuals.covers_all_rows else _find_largest_residuals
    )(residuals)
    # Each row is tested with the worse ones deleted, and all rows up to the last rejection are
    # reported, so that outliers cannot mask each other.
    deletion_indices = np.arange(len(rows))
    degrees_of_freedom = row_count - residuals.rows.centred - 1 - deletion_indices
    remaining_squares = np.maximum(total - np.cumsum(squares), 1e-14 * total)
    tail_probabilities = 2 * stdtr(
        np.minimum(degrees_of_freedom, MAX_DEGREES_OF_FREEDOM),
        -np.sqrt(squares * degrees_of_freedom / remaining_squares),
    )
    p_values = np.minimum(tail_probabilities * row_count * np.where(deletion_indices, 10, 1), 1)
    p_value = float(p_values.min(initial=1))
    if p_value > FALSE_ALARM_RATE:
        return CheckOutcome(False, PASS_MESSAGE, p_value)
    last_index = np.flatnonzero(p_values <= FALSE_ALARM_RATE)[-1]
    return _build_failure(
        residuals,
        rows[: last_index + 1],
        p_value,
        dominates_fit=bool(remaining_squares[last_index] < 0.25 * total),
    )


def _build_failure(
    residuals: Residuals, rows: Integers, p_value: float | None, dominates_fit: bool
) -> CheckOutcome:
    rows, design = np.sort(rows), residuals.design
    row_numbers = format_list([f"{row + 1}" for row in residuals.table_rows[rows]], max_items=5)
    alternative = ", or else use likelihood=student" * (design.target_type is TargetType.CONTINUOUS)
    if len(rows) == 1:
        value = format_number(design.y[rows[0]], 4)
        if design.target_levels and design.sizes is None:
            value = f"“{design.target_levels[int(design.y[rows[0]])]}”"
        message = (
            f"Row {row_numbers} is an outlier: its {design.target} of {value} "
            "is far from what the other rows predict; correct or exclude it if it is a mistake"
            f"{alternative}."
        )
    else:
        count_text = "At least " * (len(rows) in (MAX_REPORTED_ROWS, MAX_DELETIONS)) + format_count(
            len(rows), "row"
        )
        message = (
            f"{count_text} are outliers ({row_numbers}), far from what the other rows "
            f"predict; correct or exclude any that are mistakes{alternative}."
        )
    # Many distinct extreme values indicate a heavy tail rather than data-entry errors.
    are_entry_errors = len(np.unique(design.y[rows])) <= MAX_ENTRY_ERRORS
    return CheckOutcome(
        True, message, p_value, tuple(rows.tolist()), dominates_fit and are_entry_errors
    )


def _delete_sequentially(residuals: GaussianResiduals) -> tuple[Integers, Floats, float]:
    """Delete the worst row repeatedly; return the rows, their squared residuals, and Q."""
    smoother, row_count = residuals.smoother, len(residuals.sample_indices)
    errors, residual_variances = (
        smoother.compute_residuals(residuals.target),
        smoother.residual_variances.copy(),
    )
    total = float(errors @ residuals.target)
    rows, squares = [], []
    updates = np.zeros((min(max(1, row_count // 5), MAX_DELETIONS), row_count))
    for deletion_index in range(len(updates)):
        scores = errors**2 / residual_variances
        row = int(scores.argmax())
        rows.append(row)
        squares.append(scores[row])
        if sum(squares) > (1 - 1e-10) * total:
            break
        updates[deletion_index] = (
            smoother.compute_column(row) - updates[:, row] @ updates
        ) / np.sqrt(residual_variances[row])
        errors = errors - updates[deletion_index] * errors[row] / np.sqrt(residual_variances[row])
        residual_variances = np.maximum(residual_variances - updates[deletion_index] ** 2, 1e-14)
        residual_variances[row] = np.inf
    return residuals.sample_indices[rows], np.array(squares), total


def _find_largest_residuals(residuals: Residuals) -> tuple[Integers, Floats, float]:
    """Approximate `_delete_sequentially` where one deletion barely affects the other rows."""
    squares = np.square(residuals.scores)
    max_count = min(MAX_REPORTED_ROWS, len(squares) // 20)
    rows = np.argpartition(-squares, max_count)[:max_count]
    rows = rows[np.argsort(-squares[rows])]
    return rows, squares[rows], float(squares.sum())


def _find_extreme_rows(residuals: Residuals) -> Integers:
    """Find targets far outside the others' range that a refit without them fails to predict.

    Such a value distorts the hyperparameters, and so can have a small residual in the original fit.
    """
    design, model = residuals.design, residuals.model
    suspects = _find_separated_values(model.design.y)
    remaining_rows = residuals.sample_indices[~np.isin(residuals.sample_indices, suspects)][
        :MAX_REFIT_ROWS
    ]
    if not len(suspects) or len(remaining_rows) < MIN_ROWS:
        return suspects[:0]
    refit_design = design.take_rows(remaining_rows)
    z, suspect_z = refit_design.z, design.z[suspects]
    varies = np.ptp(z, axis=0) > 0
    # An input that varies among the suspects alone, such as a rare level, may explain them.
    is_explained = ((suspect_z != z[0]) & ~varies).any(axis=1)
    suspects = suspects[~is_explained] if is_explained.sum() > 1 else suspects
    has_constant_input = any(not varies[columns].any() for columns in design.slices)
    if has_constant_input or not np.ptp(refit_design.y) > 0:
        return suspects[:0]
    predictor = select_engine(Model(model.spec, refit_design)).fit_model().predictor
    prediction = predictor.predict(model.design.x[suspects])
    low, high = prediction.interval(1 - FALSE_ALARM_RATE / design.row_count / 10)
    noise_factors = (
        1.0 if design.weights is None else np.maximum(design.weights[suspects] ** -0.5, 1)
    )
    centre = prediction.mean
    errors = (design.y[suspects] - centre) / noise_factors
    return suspects[(errors < low - centre) | (errors > high - centre)]


def _find_separated_values(y: Floats) -> Integers:
    """Find the few values in either tail beyond a gap wider than the range of the others."""
    max_count, sorted_y = min(max(1, len(y) // 5), MAX_REPORTED_ROWS), np.sort(y)
    is_separated = np.zeros(len(y), dtype=bool)
    for sign, values in ((1, sorted_y), (-1, -sorted_y[::-1])) if len(y) > MIN_ROWS else ():
        tail_values = values[-max_count - 1 :]
        if len(
            gaps := np.flatnonzero(np.diff(tail_values) > tail_values[:-1] - values[max_count - 1])
        ):
            is_separated |= sign * y > tail_values[gaps[0]]
    return np.flatnonzero(is_separated)
