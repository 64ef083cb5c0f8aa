"""Rows of a design that agree to the precision in which they were recorded."""

from functools import cached_property

import numpy as np
from scipy.special import bdtrc

from evidencelab.arrays import Integers
from evidencelab.data.design import Design
from evidencelab.data.statistics.precision import estimate_tolerances, group_matching_rows

MAX_CONTINUOUS_TIE_PROBABILITY = 0.1


class RowMatches:
    """`agreement_count` counts the groups of two or more rows that match in every column."""

    def __init__(self, design: Design) -> None:
        columns = []
        for input_column, indices in zip(design.inputs, design.slices, strict=True):
            if input_column.levels and not input_column.is_group:
                columns.append(design.x[:, indices].argmax(axis=1).astype(float))
            else:
                values = design.x[:, indices.start]
                columns.append(np.exp(values) if input_column.logged else values)
        columns.append(design.y)
        self._cells = np.column_stack(columns)
        self._tolerances = np.column_stack([estimate_tolerances(column) for column in columns])
        self._groups = group_matching_rows(self._cells, self._tolerances)
        self.agreement_count = int((np.bincount(self._groups) > 1).sum())
        self.target_tolerance = float(self._tolerances[:, -1].max())

    @cached_property
    def representatives(self) -> Integers:
        """The sorted indices of each group's most precise row; the first among equals."""
        order = np.argsort(np.log(self._tolerances).sum(axis=1), kind="stable")
        return np.sort(order[np.unique(self._groups[order], return_index=True)[1]])

    @cached_property
    def conflict_count(self) -> int:
        """The number of groups that repeat another group's inputs with a different target."""
        input_groups = group_matching_rows(self._cells[:, :-1], self._tolerances[:, :-1])
        return max(int(self._groups.max() - input_groups.max()), 0)

    def compute_p_value(self, tie_probability: float) -> float:
        """Return the binomial tail probability of `agreement_count` at `tie_probability`.

        Each group is one trial regardless of its size, so replicating a design adds no
        significance.
        """
        trials = self.agreement_count + self.conflict_count
        return float(bdtrc(self.agreement_count - 1, trials, tie_probability))
