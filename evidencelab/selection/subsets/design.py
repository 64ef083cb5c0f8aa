"""Reduction of the rows to one triangular factor, from which every subset can be fitted."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from evidencelab.arrays import Flags, Floats, Integers
from evidencelab.errors import InputError

type Inputs = Sequence[tuple[str, Sequence[str]]]

# A column that others reproduce to six digits adds no slope, and a fit to six digits is exact.
RESOLUTION = 1e-6
MIN_ROWS = 4
_BLOCK_CELLS = 2**16


@dataclass(frozen=True)
class SubsetTerm:
    """A non-constant input, as one orthonormal direction per slope."""

    input_index: int  # into `inputs`
    forced: bool
    directions: Floats  # (rows of the centred factor, slopes)
    to_units: Floats  # (the input's columns of x, slopes)

    @property
    def slope_count(self) -> int:
        return int(self.directions.shape[1])


@dataclass(frozen=True)
class SubsetDesign:
    """Centred terms and a target of unit length. Forced terms come first."""

    row_count: int
    terms: tuple[SubsetTerm, ...]
    r_factor: Floats  # R of the QR factorisation of [terms, target]
    slope_counts: Integers
    forced_count: int

    @property
    def free_count(self) -> int:
        return len(self.terms) - self.forced_count

    @property
    def max_slopes(self) -> int:
        """Keeps the number of parameters, with intercept and noise, below the number of rows."""
        return self.row_count - 3

    def prepend_forced(self, subsets: Flags) -> Flags:
        """Extend the flags `subsets`, (subsets, free terms), to (subsets, all terms)."""
        return np.hstack([np.ones((len(subsets), self.forced_count), bool), subsets])


def reduce_rows(
    x: Floats, y: Floats, inputs: Inputs, weights: Floats | None, forced: Sequence[str]
) -> SubsetDesign:
    """Factorise the weighted, centred [`x`, `y`]. Constant inputs get no term."""
    ranges = np.append(_compute_ranges(x), _compute_ranges(y[:, None]))
    if ranges[-1] == 0:
        raise InputError("The target is the same in every row, so choose a target that varies.")
    factor = _factorise_centred(x, y, weights, np.where(ranges > 0, ranges, np.inf))
    norm = np.linalg.norm(factor[:, -1])
    target = factor[:, -1] / norm

    terms, end = [], 0
    for input_index, (name, labels) in enumerate(inputs):
        block = slice(end, end := end + len(labels))
        if ranges[block].any():
            directions, singular_values, rotation = _compute_svd(factor[:, block])
            is_nonzero = singular_values > RESOLUTION * singular_values[0]
            units = ranges[-1] / np.where(ranges[block] > 0, ranges[block], np.inf)
            to_units = (
                units[:, None] * rotation[is_nonzero].T * (norm / singular_values[is_nonzero])
            )
            terms.append(
                SubsetTerm(input_index, name in forced, directions[:, is_nonzero], to_units)
            )

    # Sorting by the data makes sampled results invariant to the order of the columns.
    # Terms with many slopes come first, since enumeration visits early terms least often.
    terms.sort(
        key=lambda term: (
            not term.forced,
            -term.slope_count,
            -np.sum((target @ term.directions) ** 2),
        )
    )
    columns = np.column_stack([*(term.directions for term in terms), target])
    r_factor = np.zeros((columns.shape[1],) * 2)
    r_factor[: len(columns)] = compute_r_factor(columns)
    slope_counts = np.array([term.slope_count for term in terms], int)
    return SubsetDesign(
        len(y), tuple(terms), r_factor, slope_counts, sum(term.forced for term in terms)
    )


def compute_r_factor(matrices: Floats) -> Floats:
    """Return R of each matrix's QR factorisation. Caching the mask is faster than mode="r"."""
    packed = np.linalg.qr(matrices, mode="raw")[0].swapaxes(-1, -2)
    row_count, column_count = min(packed.shape[-2:]), packed.shape[-1]
    return packed[..., :row_count, :] * _get_upper_mask(row_count, column_count)


@lru_cache(maxsize=64)
def _get_upper_mask(row_count: int, column_count: int) -> Flags:
    return np.triu(np.ones((row_count, column_count), bool))


def _compute_svd(columns: Floats) -> tuple[Floats, Floats, Floats]:
    if columns.shape[1] > 1:
        u, singular_values, vt = np.linalg.svd(columns, full_matrices=False)
        return u, singular_values, vt
    norm = np.sqrt(columns[:, 0] @ columns)
    return columns / norm, norm, np.ones((1, 1))


def _compute_ranges(columns: Floats) -> Floats:
    """Each column's range, or 0 where it varies only by rounding."""
    low, high = columns.min(axis=0).astype(float), columns.max(axis=0).astype(float)
    if not (np.isfinite(low).all() and np.isfinite(high).all()):
        raise InputError("The data hold blank or infinite values, so leave out those rows.")
    rounding = 4 * np.finfo(float).eps * np.maximum(-low, high)
    return np.where(high - low > rounding, high - low, 0.0)


def _factorise_centred(x: Floats, y: Floats, weights: Floats | None, scales: Floats) -> Floats:
    """R of the weighted, centred and scaled [x, y], built from blocks of rows."""
    column_count = x.shape[1] + 2
    block_size = max(_BLOCK_CELLS // column_count, 8 * column_count)
    origin = np.append(x[0], y[0]).astype(float)  # preserves precision under a large offset
    max_weight = 1.0 if weights is None else weights.max()
    factor: Floats = np.empty((0, column_count))
    for start in range(0, len(y), block_size):
        rows = slice(start, start + block_size)
        block = np.ones((len(y[rows]), column_count))
        block[:, 1:] = (np.column_stack([x[rows], y[rows]]) - origin) / scales
        if weights is not None:
            block *= np.sqrt(weights[rows] / max_weight)[:, None]
        factor = compute_r_factor(np.vstack([factor, block]))
    return factor[1:, 1:]
