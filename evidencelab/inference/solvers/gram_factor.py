"""A square root of the Gram matrix: a sufficient statistic for a linear model."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.linalg import lapack

from evidencelab.arrays import Floats, split_rows
from evidencelab.data.design import Design
from evidencelab.inference.solvers.row_compression import Rows

# A Gram matrix squares the condition number. Pivots above this keep ten significant digits.
MIN_SAFE_PIVOT = 1e-6
MAX_DIRECT_QR_FLOPS = 1_500_000
MAX_UNCACHED_FEATURES = 400
"""A solver keeps many factors up to this size, and their decompositions are quick to repeat."""

type FeatureMap = Callable[[Floats], Floats]


@dataclass(frozen=True, eq=False)
class GramFactor:
    """rootᵀ root is the weighted Gram matrix of [Φ y], centred (by `means`) outside raw mode."""

    root: Floats
    means: Floats
    residual_offset: float
    _decompositions: dict[str, tuple[Hashable, Any]] = field(default_factory=dict, init=False)

    def get_decomposition[T](self, name: str, key: Hashable, compute: Callable[[], T]) -> T:
        """Return the result of `compute`, reusing the last one of this `name` if `key` is equal."""
        if len(self.means) <= MAX_UNCACHED_FEATURES:
            return compute()
        if name not in self._decompositions or self._decompositions[name][0] != key:
            self._decompositions[name] = key, compute()
        decomposition: T = self._decompositions[name][1]
        return decomposition

    @property
    def features(self) -> Floats:
        return self.root[:, :-1]

    @property
    def target(self) -> Floats:
        return self.root[:, -1]


def split_gram_rows(row_count: int, feature_count: int) -> list[slice]:
    return split_rows(row_count, feature_count + 2, max(100_000, 4 * feature_count * feature_count))


def factorise_features(
    rows: Rows, features: FeatureMap, feature_count: int, *, approximate: bool = False
) -> GramFactor:
    """Factorise via the Gram matrix if it is well conditioned or `approximate`; else by QR."""
    if (
        len(rows) * feature_count * feature_count > MAX_DIRECT_QR_FLOPS
        and len(rows) > 2 * feature_count
    ):
        gram = np.zeros((feature_count + 2, feature_count + 2))
        for block in _iterate_weighted_blocks(rows, features, feature_count):
            gram += block.T @ block
        means = gram[0, 1:] / gram[0, 0] * rows.centred
        root = compute_gram_root(
            gram[1:, 1:] - np.outer(gram[0, 1:], means), gram.diagonal()[1:], approximate
        )
        if root is not None:
            return GramFactor(root, means[:-1], rows.residual_offset)
    return factorise_by_qr(rows, features, feature_count)


def factorise_by_qr(rows: Rows, features: FeatureMap, feature_count: int) -> GramFactor:
    """Factorise by QR, with the intercept as the first column so that the others are centred."""
    triangle = None
    for block in _iterate_weighted_blocks(rows, features, feature_count):
        if not rows.centred:
            block = block[:, 1:]
        panel_size = min(16, *block.shape)
        if triangle is None:
            packed = lapack.dgeqrt(panel_size, block, overwrite_a=True)[0]
            triangle = np.asfortranarray(np.triu(packed[: block.shape[1]]))
        else:
            triangle = lapack.dtpqrt(0, panel_size, triangle, block, True, True)[0]
    assert triangle is not None
    if not rows.centred:
        return GramFactor(triangle, np.zeros(feature_count), rows.residual_offset)
    root = triangle[1:, 1:] if len(triangle) > 1 else np.zeros((1, feature_count + 1))
    return GramFactor(root, triangle[0, 1:-1] / triangle[0, 0], rows.residual_offset)


def factorise_design(design: Design) -> GramFactor | None:
    """Factorise z from the design's scatter matrix; None if inapplicable or ill conditioned."""
    if design.scatter is None or design.weights is not None or design.raw:
        return None
    root = compute_gram_root(design.scatter, design.scatter.diagonal(), approximate=False)
    if root is None:
        return None
    root[:, :-1] /= design.scale
    return GramFactor(root, np.zeros(len(design.scale)), design.noise_floor_squares)


def compute_gram_root(gram: Floats, sums_of_squares: Floats, approximate: bool) -> Floats | None:
    """Compute a square root of `gram` by pivoted Cholesky; `sums_of_squares` are uncentred.

    Returns None if a pivot is below MIN_SAFE_PIVOT, unless `approximate` is set.
    """
    norms = np.sqrt(np.maximum(sums_of_squares, 1e-280))
    packed, order, rank, _ = lapack.dpstrf(
        gram / norms / norms[:, None], tol=1e-15 if approximate else MIN_SAFE_PIVOT
    )
    if rank < len(gram) and not approximate:
        return None
    root = np.empty((rank, len(gram)))
    root[:, order - 1] = np.triu(packed[:rank])
    return root * norms


def _iterate_weighted_blocks(
    rows: Rows, features: FeatureMap, feature_count: int
) -> Iterator[Floats]:
    """Yield √w · [1 Φ y] in blocks of rows."""
    for row_slice in split_gram_rows(len(rows), feature_count):
        block = np.empty((row_slice.stop - row_slice.start, feature_count + 2), order="F")
        block[:, 0] = 1.0
        block[:, 1:-1] = features(rows.z[row_slice])
        block[:, -1] = rows.y[row_slice]
        if rows.weights is not None:
            block *= rows.sqrt_weights[row_slice, None]
        yield block
