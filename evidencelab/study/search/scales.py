"""The choice of inputs to log."""

import math
from collections.abc import Mapping

import numpy as np

from evidencelab.arrays import Floats
from evidencelab.data.design import Design
from evidencelab.data.statistics.skew import needs_log_transform
from evidencelab.data.table import Kind
from evidencelab.data.target_type import TargetType

MIN_DISTINCT_VALUES = 5
MIN_RANGE_RATIO = 1.3
"""Over a narrower range the logarithm is too nearly linear to matter."""
MAX_LOGGABLE_INPUTS = 40
MAX_SCREENED_ROWS, MAX_SCREENED_COLUMNS = 4_000, 300
MAX_DILUTIONS, MIN_DILUTION_RANGE = 16, 20
MIN_GAIN = 0.5
RIDGE = 1e-6

type LogOffsets = tuple[tuple[str, float], ...]
"""The inputs to log, in the design's order, each with what is added to it first."""


def find_loggable_inputs(design: Design) -> dict[str, float]:
    """Map each input that may be logged to its offset, which is zero unless it contains zeros."""
    offsets = {}
    for item in design.select_inputs(design.default_inputs).inputs:
        if item.kind is not Kind.NUMERIC or item.logged or item.levels:
            continue
        values = design.get_input_values(item.name)
        distinct = np.unique(values)
        if len(distinct) < MIN_DISTINCT_VALUES or distinct[0] < 0:
            continue
        if distinct[0] > 0 and distinct[-1] >= MIN_RANGE_RATIO * distinct[0]:
            offsets[item.name] = 0.0
        elif distinct[0] == 0:
            # A low quantile, unlike the minimum, does not let one tiny value isolate the zeros.
            offset = float(f"{np.quantile(values[values > 0], 0.05, method='lower'):.1g}")
            if needs_log_transform(values + offset):
                offsets[item.name] = offset
    return offsets if len(offsets) <= MAX_LOGGABLE_INPUTS else {}


def select_skewed_inputs(design: Design, loggable: Mapping[str, float]) -> LogOffsets:
    return tuple(
        (name, offset)
        for name, offset in loggable.items()
        if needs_log_transform(design.get_input_values(name) + offset)
    )


def select_linearising_inputs(
    design: Design, loggable: Mapping[str, float], log_target: bool
) -> LogOffsets:
    """Select the logarithms that improve a linear least-squares fit, one input at a time."""
    sample = design.take_rows(design.sample_rows(MAX_SCREENED_ROWS))
    sample = sample.select_inputs(design.default_inputs)
    if not loggable or sample.x.shape[1] > MAX_SCREENED_COLUMNS:
        return ()
    logs = [np.log(sample.get_input_values(name) + offset) for name, offset in loggable.items()]
    targets = _build_working_targets(sample, log_target)
    columns = np.column_stack((sample.x, *logs, targets))
    columns = (columns - columns.mean(axis=0)) / np.where(
        np.ptp(columns, axis=0), columns.std(0), 1
    )
    gram = columns.T @ columns / sample.row_count
    plain_columns, width = sample.get_column_indices(list(loggable)), sample.x.shape[1]

    def compute_score(is_logged: Floats) -> float:
        indices = np.arange(width)
        indices[plain_columns[is_logged]] = width + np.flatnonzero(is_logged)
        cross = gram[indices, width + len(logs) :]
        weights = np.linalg.solve(gram[np.ix_(indices, indices)] + RIDGE * np.eye(width), cross)
        unexplained = np.maximum(1 - (cross * weights).sum(axis=0), RIDGE)
        return float(-design.row_count / 2 * np.log(unexplained).sum() - MIN_GAIN * is_logged.sum())

    def maximise_score(is_logged: Floats) -> Floats:
        while True:
            neighbours = [is_logged, *(is_logged ^ np.eye(len(logs), dtype=bool))]
            if (best := max(neighbours, key=compute_score)) is is_logged:
                return is_logged
            is_logged = best

    starts = (np.full(len(logs), value) for value in (False, True))
    is_selected = max(map(maximise_score, starts), key=compute_score)
    return tuple(item for item, flag in zip(loggable.items(), is_selected, strict=True) if flag)


def is_dilution_series(values: Floats) -> bool:
    """Whether the sorted, distinct `values` are few and roughly geometric, apart from a zero."""
    positive = values[values > 0]
    if values[0] < 0 or not 3 <= len(positive) <= MAX_DILUTIONS:
        return False
    steps = np.diff(np.log(positive))
    return bool(steps.sum() >= math.log(MIN_DILUTION_RANGE) and steps.max() < 2.5 * steps.min())


def compute_subset_prior(logged_count: int, loggable_count: int) -> float:
    """No logarithm has half the prior. Each other count has an equal share of the rest."""
    if not logged_count:
        return 0.5 if loggable_count else 1.0
    return 0.5 / loggable_count / math.comb(loggable_count, logged_count)


def _build_working_targets(design: Design, log_target: bool) -> Floats:
    """Return the target on roughly the scale on which the terms add, with a column per class."""
    if design.target_type is TargetType.CATEGORY:
        return design.y[:, None] == np.unique(design.y)
    sizes = 1.0 if design.sizes is None else design.sizes
    if design.target_type is TargetType.COUNT:
        return np.log((design.y + 0.5) / sizes)
    return np.log(design.y) if log_target else design.y / sizes
