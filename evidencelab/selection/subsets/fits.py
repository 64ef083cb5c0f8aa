"""Least squares for a batch of arbitrary subsets."""

from dataclasses import dataclass

import numpy as np

from evidencelab.arrays import Flags, Floats, Integers
from evidencelab.selection.subsets.design import RESOLUTION, SubsetDesign, compute_r_factor
from evidencelab.selection.subsets.priors import compute_unexplained_fraction


@dataclass(frozen=True)
class SubsetFits:
    """Each subset's R factor covers its independent columns, then the target, then padding."""

    columns: Integers  # (subsets, size): the design column of each column of the R factor
    r_factors: Floats
    slope_counts: Integers
    redundant: Flags  # (subsets, design columns): included but linearly dependent

    @property
    def unexplained(self) -> Floats:
        subset_indices = np.arange(len(self.slope_counts))
        return compute_unexplained_fraction(
            self.r_factors[subset_indices, self.slope_counts, self.slope_counts]
        )

    def compute_inverse_factors(self) -> Floats:
        """F with FFᵀ = (XᵀX)⁻¹, shaped (subsets, design columns, size); 0 for absent columns."""
        max_column_count = self.columns.shape[1]
        used = np.arange(max_column_count) < self.slope_counts[:, None]
        # Back-substitution across the batch is several times faster than `inv` on each factor.
        r_factors = self.r_factors.transpose(1, 2, 0).copy()
        inverses = np.zeros_like(r_factors)
        for i in reversed(range(max_column_count)):
            trailing = slice(i + 1, None)
            inverses[i, i] = used[:, i] / np.where(used[:, i], r_factors[i, i], 1)
            partial_sums = np.einsum(
                "jb,jkb->kb", r_factors[i, trailing], inverses[trailing, trailing]
            )
            inverses[i, trailing] = -inverses[i, i] * partial_sums
        factors = np.zeros((*self.redundant.shape, max_column_count))
        factors[np.nonzero(used)[0], self.columns[used]] = inverses.transpose(2, 0, 1)[used]
        return factors

    def get_projections(self) -> Floats:
        """Return Qᵀy; its product with `compute_inverse_factors()` gives the slopes."""
        return self.r_factors[np.arange(len(self.slope_counts)), :, self.slope_counts]


def fit_subsets(design: SubsetDesign, subsets: Flags) -> SubsetFits:
    """Fit each row of the flags `subsets`, (subsets, free terms), by least squares."""
    requested = np.ones((len(subsets), len(design.r_factor)), bool)
    requested[:, :-1] = np.repeat(design.prepend_forced(subsets), design.slope_counts, axis=1)
    active_columns = requested.copy()
    max_column_count = int(active_columns.sum(axis=1).max())
    columns = np.empty((len(subsets), max_column_count), int)
    r_factors = np.empty((len(subsets), max_column_count, max_column_count))
    vectors = design.r_factor[: design.row_count].T  # any later rows are zero
    pending = np.arange(len(subsets))
    while len(pending):
        columns[pending] = np.argsort(~active_columns[pending], axis=1, kind="stable")[
            :, :max_column_count
        ]
        factors = compute_r_factor(vectors[columns[pending]].transpose(0, 2, 1))
        r_factors[pending] = factors
        redundant = np.abs(factors.diagonal(axis1=1, axis2=2)) < RESOLUTION
        redundant &= np.arange(max_column_count) < active_columns[pending, :-1].sum(
            axis=1, keepdims=True
        )
        # Pivots after a redundant column are invalid, so drop the first and factorise again.
        needs_refit = redundant.any(axis=1)
        pending = pending[needs_refit]
        active_columns[pending, columns[pending, redundant[needs_refit].argmax(axis=1)]] = False
    return SubsetFits(
        columns,
        r_factors,
        active_columns[:, :-1].sum(axis=1),
        (requested & ~active_columns)[:, :-1],
    )
