"""Exact enumeration of subsets, by a batched traversal of a binary tree of R factors.

A node holds R for the undecided terms and the target, with the included terms projected out.
Including the next term drops its rows and columns; excluding it drops its columns and absorbs its
rows into the remainder. All steps are orthogonal, so near-exact fits retain their precision.
Back-substitution is applied to each node's mean and covariance instead of to each subset. Most
nodes are near the leaves, where the matrices are small, so the amortised cost of a subset is
constant.

The batch is the last axis of every array.
"""

from typing import NamedTuple

import numpy as np

from evidencelab.arrays import Flags, Floats, Integers
from evidencelab.selection.subsets.design import RESOLUTION, SubsetDesign, compute_r_factor
from evidencelab.selection.subsets.posterior import (
    TOP_MODEL_COUNT,
    Marginals,
    Progress,
    SubsetPosterior,
)
from evidencelab.selection.subsets.priors import (
    LOG_ZERO,
    Scorer,
    SubsetPrior,
    compute_bic_log_bayes_factor,
    compute_log_sum,
    compute_unexplained_fraction,
    normalise_log_weights,
)

_BATCH_CELLS = 2**17
_DRAW_COUNT = 256


class _Moments(NamedTuple):
    """Posterior moments of (−slopes, 1) times the shrinkage, over the subsets below each node."""

    log_weight: Floats  # (2, batch): under the primary prior and under BIC
    noise: Floats
    mean: Floats
    covariance: Floats


class _TopSubsets:
    """The subsets with the largest keys seen so far."""

    def __init__(self, capacity: int) -> None:
        self.capacity, self.threshold = capacity, LOG_ZERO / 2
        self.keys: Floats = np.empty(0)
        self.log_weights: Floats = np.empty(0)
        self.codes: Integers = np.empty(0, np.int32)

    def add_candidates(self, keys: Floats, log_weights: Floats, codes: Integers) -> None:
        if not len(self.keys) and len(keys) > 16 * self.capacity:
            # A subsample's threshold is a lower bound on the true one, and avoids most sorting.
            sample = np.partition(keys[-8 * self.capacity :], -self.capacity - 1)
            self.threshold = max(self.threshold, np.nextafter(sample[-self.capacity - 1], -np.inf))
        candidates = np.flatnonzero(keys > self.threshold)
        keys = np.append(self.keys, keys[candidates])
        retained_indices = np.arange(len(keys))
        if len(keys) > self.capacity:
            order = np.argpartition(-keys, self.capacity)
            retained_indices, self.threshold = order[: self.capacity], keys[order[self.capacity]]
        self.keys = keys[retained_indices]
        self.log_weights = np.append(self.log_weights, log_weights[candidates])[retained_indices]
        self.codes = np.append(self.codes, codes[candidates])[retained_indices]

    def decode_subsets(self, free_count: int) -> Flags:
        return (self.codes[:, None] >> np.arange(free_count)) & 1 > 0


def estimate_enumeration_cost(slope_counts: Integers) -> float:
    """Estimate the matrix cells visited, from the free terms' descending `slope_counts`."""
    remaining = np.cumsum(slope_counts[::-1])[::-1] + 1
    return float(np.sum(2.0 ** np.arange(len(slope_counts)) * slope_counts * remaining**2))


def enumerate_subsets(
    design: SubsetDesign, scorer: Scorer, prior: SubsetPrior, progress: Progress
) -> SubsetPosterior:
    # Freeing one large block raises glibc's trim threshold, so the heap is kept between batches.
    # Otherwise page faults take a third of the time.
    np.empty(2**20)
    traversal = _TreeTraversal(design, scorer, prior, progress)
    root = traversal.compute_moments(0, design.r_factor[:, :, None], np.zeros((3, 1), np.int32))
    log_odds = traversal.log_mass[:, :, 1] - traversal.log_mass[:, :, 0]
    primary, bic = (Marginals(log_odds[:, i], float(root.log_weight[i, 0])) for i in range(2))
    # Priority sampling (Duffield, Lund and Thorup 2007): weights are floored at the threshold.
    draw_weights, _ = normalise_log_weights(
        np.maximum(traversal.draws.log_weights, traversal.draws.threshold)
    )
    return SubsetPosterior(
        primary,
        bic,
        size_probabilities=normalise_log_weights(traversal.log_sizes)[0],
        top_subsets=traversal.top.decode_subsets(design.free_count),
        draws=traversal.draws.decode_subsets(design.free_count),
        draw_weights=draw_weights,
        moments=(-root.mean[:-1, 0], root.covariance[:-1, :-1, 0]),
    )


class _TreeTraversal:
    """One pass over the tree, with its accumulated totals."""

    def __init__(
        self, design: SubsetDesign, scorer: Scorer, prior: SubsetPrior, progress: Progress
    ) -> None:
        self.design, self.scorer, self.prior, self.progress = design, scorer, prior, progress
        self.log_mass = np.full((design.free_count, 2, 2), LOG_ZERO)  # term, prior, is included
        self.log_sizes = np.full(design.free_count + 1, LOG_ZERO)
        self.top, self.draws = _TopSubsets(TOP_MODEL_COUNT), _TopSubsets(_DRAW_COUNT)
        self.rng = np.random.default_rng(0)
        self.scored_count = 0

    def compute_moments(self, depth: int, r_factors: Floats, paths: Integers) -> _Moments:
        """`paths`, (3, batch), has each node's rank, free slope count and subset bit mask."""
        batch_size = r_factors.shape[-1]
        if depth == len(self.design.terms):
            return self._score_leaves(r_factors[0, 0], paths)
        if r_factors.size > _BATCH_CELLS and batch_size > 1:
            halves = (slice(batch_size // 2), slice(batch_size // 2, None))
            half_moments = [
                self.compute_moments(depth, r_factors[..., half], paths[:, half]) for half in halves
            ]
            return _Moments(
                *(np.concatenate(pair, axis=-1) for pair in zip(*half_moments, strict=True))
            )

        slope_count, free_index = (
            int(self.design.slope_counts[depth]),
            depth - self.design.forced_count,
        )
        included, steps = _eliminate_columns(r_factors, slope_count)
        included_paths = paths.copy()
        for inverse_pivot, _ in steps:
            included_paths[0] += inverse_pivot != 0
        if free_index < 0:
            return _back_substitute(
                self.compute_moments(depth + 1, included, included_paths), steps
            )

        included_paths[1] += slope_count
        included_paths[2] += 1 << free_index
        children = np.concatenate([r_factors[slope_count:, slope_count:], included], axis=-1)
        _absorb_rows(children[..., :batch_size], r_factors[:slope_count, slope_count:])
        child_moments = self.compute_moments(
            depth + 1, children, np.concatenate([paths, included_paths], axis=1)
        )
        log_weights = child_moments.log_weight.reshape(2, 2, batch_size)
        probabilities, log_weight = normalise_log_weights(log_weights, axis=1)
        self.log_mass[free_index] = np.logaddexp(
            self.log_mass[free_index], compute_log_sum(log_weights)
        )
        excluded = _Moments(*(moment[..., :batch_size] for moment in child_moments))
        included_moments = _back_substitute(
            _Moments(*(moment[..., batch_size:] for moment in child_moments)), steps
        )
        return _merge_moments(excluded, included_moments, probabilities, log_weight)

    def _score_leaves(self, residual_norms: Floats, paths: Integers) -> _Moments:
        ranks, slope_counts, codes = paths
        effective_ranks = np.minimum(ranks, self.design.max_slopes)  # higher ranks have prior 0
        unexplained = compute_unexplained_fraction(residual_norms)
        scores = self.scorer(effective_ranks, unexplained)
        bic = compute_bic_log_bayes_factor(self.design.row_count, effective_ranks, unexplained)
        sizes = np.bitwise_count(codes).astype(np.intp)
        log_weights = np.array([scores.log_bayes_factor, bic])
        log_weights += self.prior.compute_log_weight(sizes, slope_counts)

        primary = log_weights[0]
        probabilities, log_total = normalise_log_weights(primary)
        size_probabilities = np.bincount(sizes, probabilities, self.design.free_count + 1)
        self.log_sizes = np.logaddexp(
            self.log_sizes, np.log(size_probabilities + 1e-300) + log_total
        )
        self.top.add_candidates(primary, primary, codes)
        self.draws.add_candidates(primary - np.log(1 - self.rng.random(len(codes))), primary, codes)
        self.scored_count += len(codes)
        self.progress(self.scored_count / 2**self.design.free_count)
        return _Moments(
            log_weights, scores.noise, scores.shrinkage[None], scores.shrinkage_variance[None, None]
        )


def _eliminate_columns(
    r_factors: Floats, slope_count: int
) -> tuple[Floats, list[tuple[Floats, Floats]]]:
    """Project out `slope_count` columns. A step is (1/pivot, row/pivot), or 0 if redundant."""
    steps = []
    for _ in range(slope_count):
        pivot, row, r_factors = r_factors[0, 0], r_factors[0, 1:], r_factors[1:, 1:]
        redundant = np.abs(pivot) < RESOLUTION
        if redundant.any():
            r_factors = r_factors.copy()
            _absorb_rows(r_factors, (row * redundant)[None])
            pivot = np.where(redundant, np.inf, pivot)
        steps.append((1 / pivot, row / pivot))
    return r_factors, steps


def _absorb_rows(r_factors: Floats, rows: Floats) -> None:
    """Update `r_factors` in place with extra `rows`, by one Householder reflection per column."""
    if r_factors.shape[-1] <= 8 * len(r_factors):  # LAPACK is faster for small batches
        stacked = np.concatenate([r_factors, rows]).transpose(2, 0, 1)
        r_factors[:] = compute_r_factor(stacked).transpose(1, 2, 0)
        return
    rows = rows.copy()
    for i in range(len(r_factors)):
        column, trailing_columns, pivot_row = rows[:, i], rows[:, i + 1 :], r_factors[i, i + 1 :]
        # The offset defines the reflection for an all-zero column.
        diagonal = r_factors[i, i] + np.copysign(1e-100, r_factors[i, i])
        norm = np.copysign(np.sqrt(diagonal**2 + _compute_batch_dot(column, column)), diagonal)
        r_factors[i, i] = -norm
        if len(pivot_row):
            reflector_head = diagonal + norm
            projection = (
                reflector_head * pivot_row + _compute_batch_dot(column, trailing_columns)
            ) / (reflector_head * norm)
            pivot_row -= reflector_head * projection
            trailing_columns -= column[:, None] * projection


def _back_substitute(child_moments: _Moments, steps: list[tuple[Floats, Floats]]) -> _Moments:
    """Extend `child_moments` to the slopes of the term that `steps` eliminated."""
    slope_count, size = len(steps), len(steps) + len(child_moments.mean)
    mean = np.empty((size, len(child_moments.noise)))
    covariance = np.empty((size, *mean.shape))
    mean[slope_count:], covariance[slope_count:, slope_count:] = (
        child_moments.mean,
        child_moments.covariance,
    )
    for i, (inverse_pivot, row) in reversed(list(enumerate(steps))):
        trailing = slice(i + 1, None)
        mean[i] = -_compute_batch_dot(row, mean[trailing])
        covariance[i, trailing] = covariance[trailing, i] = -_compute_batch_dot(
            row, covariance[trailing, trailing]
        )
        covariance[i, i] = child_moments.noise * inverse_pivot**2 - _compute_batch_dot(
            row, covariance[i, trailing]
        )
    return _Moments(child_moments.log_weight, child_moments.noise, mean, covariance)


def _merge_moments(
    excluded: _Moments, included: _Moments, probabilities: Floats, log_weight: Floats
) -> _Moments:
    """Combine two branches by central moments, which stay accurate at small variances."""
    excluded_weight, included_weight = probabilities[0]
    shared = slice(len(included.mean) - len(excluded.mean), None)
    mean_difference = included.mean.copy()
    mean_difference[shared] -= excluded.mean
    mean = included.mean * included_weight
    mean[shared] += excluded.mean * excluded_weight
    covariance = included.covariance
    covariance += mean_difference[:, None] * (mean_difference * excluded_weight)
    covariance *= included_weight
    covariance[shared, shared] += excluded.covariance * excluded_weight
    return _Moments(
        log_weight,
        excluded.noise * excluded_weight + included.noise * included_weight,
        mean,
        covariance,
    )


def _compute_batch_dot(vectors: Floats, operands: Floats) -> Floats:
    if len(vectors) == 1:  # the commonest case, where einsum's set-up would dominate
        return vectors[0] * operands[0]
    return np.einsum("ib,i...b->...b", vectors, operands)
