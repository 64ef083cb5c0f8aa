"""Target leakage: input columns that determine the target to its recorded precision.

A relation counts only if unrelated columns would satisfy it with probability below 1e-9 (1e-6
for a lookup), after allowing for the number of candidates, so that none arises by chance.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from evidencelab.arrays import Floats, Integers, create_rng
from evidencelab.data.group_detection import is_group_column
from evidencelab.data.statistics.rounding import estimate_rounding_error, is_regular_grid
from evidencelab.data.table import Table

LOG_SIGNIFICANCE = math.log(1e-9)
LOG_LOOKUP_SIGNIFICANCE = math.log(1e-6)  # This probability is exact, not estimated.
MAX_TERMS, MAX_FORWARD_STEPS = 12, 40
MIN_DEGREES_OF_FREEDOM = 3
MIN_T_SQUARED = 25
SEARCH_CELLS, MIN_SEARCH_ROWS, MAX_SEARCH_ROWS = 1_000_000, 100, 500
MAX_VERIFIED_ROWS = 50_000
# These four are fractions of a column's standard deviation.
FLOAT_TOLERANCE = 3e-6
FINE_ROUNDING, COARSE_ROUNDING = 0.005, 0.15
MAX_RESIDUAL = 0.1

type Detector = Callable[[Floats, Floats, int], list[int]]
"""Maps x (n, d), y (n,) and the candidate count to the indices of the columns that determine y."""


def find_determining_columns(
    table: Table, target: str, inputs: Sequence[str], rows: Integers, is_class: bool = False
) -> tuple[str, ...]:
    """Return the `inputs` that determine `target` in `rows`, which must have no blanks.

    The result is every column that does so alone, or else one minimal linear or log-linear set. The
    search uses a sample of `rows`, and its result is verified on a larger sample. If the target
    `is_class`, only a recoding of it counts, because good inputs often separate the classes.
    """
    if not inputs or len(rows) < MIN_DEGREES_OF_FREEDOM + 2:
        return ()
    row_count = min(max(SEARCH_CELLS // len(inputs), MIN_SEARCH_ROWS), MAX_SEARCH_ROWS)
    sample = _sample_rows(rows, row_count)
    values = _read_columns(table, [*inputs, target], sample)
    is_category = np.array(
        [
            table.frame[name].dtype.kind == "O" or is_group_column(table, table.get_column(name))
            for name in inputs
        ]
    )
    is_varying = values.min(axis=0) < values.max(axis=0)
    if not is_varying[-1]:
        return ()
    if not is_class:  # Copied rows are no further evidence of a relation.
        values = values[_find_distinct_rows(values)]

    def run_detector(detector: Detector, columns: Integers) -> set[str]:
        indices = detector(values[:, columns], values[:, -1], len(inputs)) if len(columns) else []
        names = [inputs[columns[index]] for index in indices]
        if names and len(sample) < len(rows):
            verified_rows = _sample_rows(rows, MAX_VERIFIED_ROWS)
            matrix = _read_columns(table, [*names, target], verified_rows)
            names = [names[index] for index in detector(matrix[:, :-1], matrix[:, -1], len(inputs))]
        return set(names)

    if is_class:
        recodings = run_detector(_detect_recoding, np.flatnonzero(is_varying[:-1]))
        return tuple(name for name in inputs if name in recodings)
    numeric = np.flatnonzero(is_varying[:-1] & ~is_category)
    with np.errstate(all="ignore"):
        determining_names = (
            run_detector(_detect_monotone, numeric)
            | run_detector(_detect_lookup, np.flatnonzero(is_category))
            or run_detector(_detect_linear, numeric)
            or run_detector(_detect_log_linear, numeric)
        )
    return tuple(name for name in inputs if name in determining_names)


def _sample_rows(rows: Integers, row_count: int) -> Integers:
    if len(rows) <= row_count:
        return rows
    return rows[np.sort(create_rng().choice(len(rows), row_count, replace=False))]


def _read_columns(table: Table, names: Sequence[str], rows: Integers) -> Floats:
    """Return a float matrix, with dates as ticks and categories as codes."""
    values = np.empty((len(rows), len(names)), order="F")
    for index, name in enumerate(names):
        column = table.frame[name]
        cells = column.array.codes if column.dtype.kind == "O" else column.to_numpy()
        values[:, index] = cells[rows].astype(float)
    return values


def _find_distinct_rows(values: Floats) -> Integers:
    first_indices = {row.tobytes(): index for index, row in reversed(list(enumerate(values)))}
    return np.sort(list(first_indices.values()))


def _detect_lookup(x: Floats, y: Floats, candidate_count: int) -> list[int]:
    """Return the categorical columns for which y is constant within each level."""
    frequencies = np.unique(y, return_counts=True)[1] / len(y)
    log_collision = math.log(frequencies @ frequencies)
    indices = []
    for index, codes in enumerate(x.T):
        _, first_indices, level = np.unique(codes, return_index=True, return_inverse=True)
        log_probability = (len(y) - len(first_indices)) * log_collision + math.log(candidate_count)
        if log_probability < LOG_LOOKUP_SIGNIFICANCE and (y[first_indices][level] == y).all():
            indices.append(index)
    return indices


def _detect_recoding(x: Floats, y: Floats, candidate_count: int) -> list[int]:
    """Return the columns whose values correspond one to one with the classes of y."""
    class_count = len(np.unique(y))
    return [
        index
        for index in _detect_lookup(x, y, candidate_count)
        if len(np.unique(x[:, index])) == class_count
    ]


def _detect_monotone(x: Floats, y: Floats, candidate_count: int) -> list[int]:
    """Return the columns of which y is a monotone function."""
    order = np.argsort(y, kind="stable")
    starts = np.unique(y[order], return_index=True)[1]
    low, high = np.minimum.reduceat(x[order], starts), np.maximum.reduceat(x[order], starts)
    concordant = (high[:-1] <= low[1:]).all(axis=0) | (low[:-1] >= high[1:]).all(axis=0)
    return [
        index
        for index in np.flatnonzero(concordant).tolist()
        if _is_smooth_function(x[:, index], y, candidate_count)
        or _is_order_function(x[:, index], y, candidate_count)
        or _is_recoding(x[:, index], y, candidate_count)
    ]


def _is_recoding(x: Floats, y: Floats, candidate_count: int) -> bool:
    """Whether repeated values of x and y correspond one to one, as a dose and its log do."""
    is_one_to_one = len(np.unique(x)) == len(np.unique(y)) > 2
    return is_one_to_one and bool(_detect_lookup(x[:, None], y, candidate_count))


def _is_smooth_function(x: Floats, y: Floats, candidate_count: int) -> bool:
    """Test for an exact fit, since a trend with little noise is also concordant."""
    column = x[:, None]
    return any(
        _is_exact_fit(column, y, candidate_count, log_x=log_x, log_y=log_y)
        for log_x in (False, True)[: 1 + (x.min() > 0)]
        for log_y in (False, True)[: 1 + (y.min() > 0)]
    ) or _is_exactly_interpolated(x, y)


def _is_exactly_interpolated(x: Floats, y: Floats) -> bool:
    """Whether the cubic through its four neighbours gives most values of y to float tolerance."""
    x, first_indices = np.unique(x, return_index=True)
    y = y[first_indices]
    if len(x) < 12 or len(np.unique(y)) < 0.9 * len(x):
        return False
    xs, ys = (np.lib.stride_tricks.sliding_window_view(values, 5) for values in (x, y))
    residuals, neighbours = ys[:, 2].copy(), (0, 1, 3, 4)
    for i in neighbours:
        factors = [(xs[:, 2] - xs[:, j]) / (xs[:, i] - xs[:, j]) for j in neighbours if j != i]
        residuals -= ys[:, i] * np.prod(factors, axis=0)
    # The local range is the scale, so that a skewed y does not pass by its outliers' variance.
    return bool(np.median(np.abs(residuals / (ys[:, 4] - ys[:, 0]))) < 1e-4)


def _is_order_function(x: Floats, y: Floats, candidate_count: int) -> bool:
    """Whether concordant columns agree too closely for noise, as a rank or a threshold does."""
    row_steps = np.diff(y)
    if (row_steps >= 0).all() or (row_steps <= 0).all():
        return False  # Any two cumulative series in time order are concordant.
    pairs = np.unique(np.column_stack((x, y)), axis=0)
    x_count = len(np.unique(x))
    counts = np.unique(pairs[:, 1], return_counts=True)[1]
    log_probability = -_count_log_permutations(counts)
    if x_count < 20 or log_probability + math.log(2 * candidate_count) > LOG_SIGNIFICANCE:
        return False
    if len(pairs) > 1.1 * x_count:
        return False  # x is a coarsening of y, so it does not determine y.
    if len(counts) <= x_count / 2:
        return True
    # With irregular gaps, noise would have reversed the order of some closely spaced pair.
    for values in (x, y):
        gaps = np.diff(np.unique(values))
        ratios = gaps[1:] / gaps[:-1]
        if np.count_nonzero((ratios < 0.2) | (ratios > 5)) >= max(15, len(ratios) / 10):
            return True
    return False


def _detect_linear(x: Floats, y: Floats, candidate_count: int) -> list[int]:
    for columns in _propose_subsets(x, y):
        if _is_exact_fit(x[:, columns], y, candidate_count):
            return columns
    return []


def _detect_log_linear(x: Floats, y: Floats, candidate_count: int) -> list[int]:
    """Detect products, ratios and their logarithms. Where y is 0, a factor must be 0."""
    for log_y, rows in ((True, y != 0), (False, np.ones(len(y), dtype=bool))):
        positive = np.flatnonzero(x[rows].min(axis=0) > 0)
        if not len(positive) or (log_y and y.min() < 0):
            continue
        factors, target = x[rows][:, positive], y[rows]
        for subset in _propose_subsets(np.log(factors), np.log(target) if log_y else target):
            columns: list[int] = positive[subset].tolist()
            if (x[~rows][:, columns] == 0).any(axis=1).all() and _is_exact_fit(
                factors[:, subset], target, candidate_count, log_x=True, log_y=log_y
            ):
                return columns
    return []


def _standardise_columns(values: Floats) -> Floats:
    centred = values - values.mean(axis=0)
    centred /= np.abs(centred).max(axis=0)  # Squares of the raw values could overflow.
    return np.nan_to_num(centred / centred.std(axis=0))


def _propose_subsets(x: Floats, y: Floats) -> list[list[int]]:
    """Nested subsets with a small residual, smallest first, by forward then backward selection."""
    z, target = _standardise_columns(x), _standardise_columns(y)
    row_count = len(y)
    residual, norms = target.copy(), np.full(z.shape[1], float(row_count))
    basis = np.empty((row_count, 0))
    selected: list[int] = []
    for _ in range(min(MAX_FORWARD_STEPS, z.shape[1], row_count - 1 - MIN_DEGREES_OF_FREEDOM)):
        gains = np.where(norms > 1e-11 * row_count, (residual @ z) ** 2 / norms, 0.0)
        if gains.max() <= 1e-20:
            break
        selected.append(int(gains.argmax()))
        direction = z[:, selected[-1]]
        for _ in range(2):  # Gram-Schmidt needs a second pass to stay orthogonal.
            direction = direction - basis @ (direction @ basis)
        direction /= np.linalg.norm(direction)
        basis = np.column_stack((basis, direction))
        residual -= direction * (direction @ residual)
        norms -= (direction @ z) ** 2
    subsets = []
    limit, error = MAX_RESIDUAL**2 * row_count, residual @ residual
    factor, projection = basis.T @ z[:, selected], target @ basis
    while selected and error <= limit:
        q, r = np.linalg.qr(factor)
        inverse = np.linalg.inv(r)
        costs = (inverse @ (projection @ q)) ** 2 / (inverse**2).sum(axis=1)
        weakest_index = int(costs.argmin())
        # Every term of a formula is significant; the others only absorb noise.
        if len(selected) <= MAX_TERMS and costs[weakest_index] * row_count >= MIN_T_SQUARED * error:
            subsets.append(list(selected))
        error += costs[weakest_index]
        del selected[weakest_index]
        factor = np.delete(factor, weakest_index, axis=1)
    return subsets[::-1]


def _count_log_permutations(counts: Integers) -> float:
    """The log of the number of distinct orders of values that occur `counts` times."""
    return math.lgamma(counts.sum() + 1) - sum(math.lgamma(n + 1) for n in counts[counts > 1])


def _estimate_log_probability(
    counts: Integers, term_count: int, bound: float, rounding: float
) -> float:
    """The log probability that an unrelated target fits `term_count` columns to within `bound`.

    `counts` are the frequencies of the target's values. `bound` and the target's `rounding` error
    are in standard deviations.
    """
    # Rows at the mode of a sparse target fit trivially, and a coarse target often fits exactly.
    degrees_of_freedom = int(counts.sum() - counts.max()) - term_count
    if degrees_of_freedom < MIN_DEGREES_OF_FREEDOM:
        return 0.0
    log_probability = degrees_of_freedom * math.log(
        2 * max(bound, rounding) / math.sqrt(2 * math.pi)
    )
    if bound < rounding:
        log_choice_count = (term_count + 1) * math.log(len(counts))
        return min(log_probability, log_choice_count - _count_log_permutations(counts))
    return log_probability


def _is_exact_fit(
    x: Floats, y: Floats, candidate_count: int, *, log_x: bool = False, log_y: bool = False
) -> bool:
    """Whether y is linear in the columns of x, with residuals that rounding accounts for."""
    columns = np.column_stack((x, y))
    term_count = x.shape[1]
    counts = np.unique(y, return_counts=True)[1]
    errors = np.column_stack([estimate_rounding_error(column) for column in columns.T])
    errors[:, [*(is_regular_grid(column) for column in x.T), False]] = 0.0
    logged = np.array([log_x] * term_count + [log_y])
    errors[:, logged] /= columns[:, logged]
    columns[:, logged] = np.log(columns[:, logged])
    z = _standardise_columns(columns)
    errors *= np.ptp(z, axis=0) / np.ptp(columns, axis=0)
    if not np.isfinite(errors).all():
        return False
    median_errors = np.median(errors, axis=0)
    design, target = np.column_stack((z[:, :-1], np.ones(len(z)))), z[:, -1]
    slopes = np.abs(np.linalg.lstsq(design, target)[0][:-1])
    is_target = np.arange(term_count + 1) == term_count
    # A coarse column may be an exact count, so the residuals must show its rounding error.
    for is_rounded, min_ratio in (
        (np.zeros_like(is_target), 0.0),
        (median_errors <= np.where(is_target, MAX_RESIDUAL, FINE_ROUNDING), 0.0),
        (median_errors <= COARSE_ROUNDING, 0.7),
    ):
        terms = errors * is_rounded * np.append(slopes, 1.0)
        bounds = terms.sum(axis=1) + FLOAT_TOLERANCE
        deviations = np.sqrt((terms**2).sum(axis=1) / 3) + FLOAT_TOLERANCE
        weights = np.linalg.lstsq(design / deviations[:, None], target / deviations)[0]
        residuals = np.abs(target - design @ weights)
        ratio = math.sqrt(np.mean((residuals / deviations) ** 2))
        margin = 1.02 + 2 * math.sqrt((term_count + 1) / len(y))
        log_probability = _estimate_log_probability(
            counts, term_count, np.median(bounds), median_errors[-1]
        )
        if (
            log_probability + term_count * math.log(candidate_count) < LOG_SIGNIFICANCE
            and min_ratio <= ratio <= 1.1 + 1 / math.sqrt(len(y))
            and (residuals <= margin * bounds).all()
        ):
            return True
    return False
