"""The candidate terms of `additive`, as one component whose shape values select among them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from itertools import accumulate, combinations, pairwise

import numpy as np

from evidencelab.arrays import Flags, Floats, Integers, split_rows
from evidencelab.data.design import Design
from evidencelab.data.target_type import TargetType
from evidencelab.errors import InputError
from evidencelab.models.terms.base import ALL_FEATURES, Component, ShapeParameter, ShapeValues
from evidencelab.models.terms.smooth import SplineBasis

ABSENT = -1000.0
"""The log g of a block that is left out. It is finite so that it can be stored as JSON."""
MAX_WEIGHTS = 2_400
MAX_PAIRS = 200
MAX_BLOCK_WEIGHTS, MAX_PAIR_WEIGHTS = 400, 150
PAIR_CURVE_SCALES = (0.5, 0.25)
"""The standard deviations of an input's first spline features in a pair; its line has 1."""
SCREENING_ROWS = 5_000
MIN_VARIANCE = 1e-12


class TermKind(StrEnum):
    LINEAR = "linear"
    CURVE = "curve"
    FACTOR = "factor"
    GROUP = "group"
    INTERACTION = "interaction"


@dataclass(frozen=True)
class Block:
    """One candidate term. `inputs` are indices into the design's inputs."""

    kind: TermKind
    inputs: tuple[int, ...]


class AdditiveBasis(Component):
    """Each of `values` is the log g of one of `blocks`, or `ABSENT`, with σ_w² equal to v.

    Block i is the main effect of input i; the curves and pairs follow. Every feature is a product
    of two rows of the primitives: a row of ones, then each input's own features. `centre_rows`
    stores which of the pairs of inputs have a block. Raises InputError if the main effects alone
    have too many weights.
    """

    def __init__(self, design: Design, pair_indices: Sequence[int] = ()) -> None:
        super().__init__(design)
        splines = {
            index: SplineBasis(design.z[:, design.slices[index].start])
            for index, source in enumerate(design.inputs)
            if not source.levels
        }
        self.curves = {index: basis for index, basis in splines.items() if basis.feature_count}
        sizes = [
            len(source.levels) or 1 + splines[index].feature_count
            for index, source in enumerate(design.inputs)
        ]
        self._latent_count = max(len(design.target_levels) - 1, 1)
        self._validate_sizes(sizes)
        self._edges = list(accumulate(sizes, initial=1))
        self._owners = np.repeat(np.arange(-1, len(sizes)), [1, *sizes])
        pairs = list(combinations(range(len(sizes)), 2))
        self.centre_rows = tuple(pair_indices) or self._select_pairs(pairs)
        self.omitted_pair_count = len(pairs) - len(self.centre_rows)
        self.blocks = [
            *(Block(self._get_main_kind(index), (index,)) for index in range(len(sizes))),
            *(Block(TermKind.CURVE, (index,)) for index in self.curves),
            *(Block(TermKind.INTERACTION, pairs[index]) for index in self.centre_rows),
        ]
        factor_rows = [self._list_factor_rows(block) for block in self.blocks]
        self._left, self._right = np.concatenate(factor_rows, axis=1)
        self.sizes = np.array([rows.shape[1] for rows in factor_rows])
        self.slices = [
            slice(*ends) for ends in pairwise(accumulate(self.sizes.tolist(), initial=0))
        ]
        self.feature_count = len(self._left)
        self.shapes = (ShapeParameter("signal", ABSENT, -ABSENT, fixed_value=0.0),) * len(
            self.blocks
        )

    @cached_property
    def is_straight(self) -> Flags:
        """For each feature, whether it has no spline factor."""
        is_spline = np.isin(self._owners, list(self.curves))
        is_spline[self._edges[:-1]] = False
        return ~(is_spline[self._left] | is_spline[self._right])

    def count_features(self, values: ShapeValues) -> float:
        return max(int(self.sizes[find_present_blocks(values)].sum()), 1)

    def compute_features(
        self, z: Floats, values: ShapeValues, feature_slice: slice = ALL_FEATURES
    ) -> Floats:
        return self.multiply_factors(z, values)[:, feature_slice]

    def compute_unit_features(self, z: Floats, present: Flags | None = None) -> Floats:
        """Compute features × rows of the `present` blocks, each of total variance 1."""
        retained_indices = ALL_FEATURES if present is None else present.repeat(self.sizes)
        features = self._multiply_primitives(z, retained_indices)
        features *= self._scales[retained_indices, None]
        return features

    def compute_amplitudes(self, values: ShapeValues) -> Floats:
        """Compute √g for each of the features at `values`."""
        present = find_present_blocks(values)
        amplitudes = np.exp(np.compress(present, values) / 2).repeat(self.sizes[present])
        return amplitudes if present.any() else np.zeros(1)

    def multiply_factors(
        self, z: Floats, values: ShapeValues, columns: Flags | None = None, is_scaled: bool = True
    ) -> Floats:
        """Compute rows × features, from only the factors in the flagged `columns` of `z`."""
        retained_indices = find_present_blocks(values).repeat(self.sizes)
        if not retained_indices.any():
            return np.zeros((len(z), 1))
        features = self._multiply_primitives(z, retained_indices, columns).T
        if is_scaled:
            features *= self._scales[retained_indices] * self.compute_amplitudes(values)
        return features

    def compute_truncated_variance(self, z: Floats, values: ShapeValues) -> Floats:
        """Compute the prior variance of the random effects of levels that were not fitted."""
        total, present = np.zeros(len(z)), find_present_blocks(values)
        for index, (source, column) in enumerate(
            zip(self.design.inputs, self.design.slices, strict=True)
        ):
            if (
                not source.is_group
                or not (is_new := z[:, column.start] >= len(source.levels)).any()
            ):
                continue
            known_rows = z[is_new]
            known_rows[:, column] = 0.0  # every level has the same prior variance
            uses_group = present & [index in block.inputs for block in self.blocks]
            total[is_new] += self.compute_variance(known_rows, np.where(uses_group, values, ABSENT))
        return total

    def _get_main_kind(self, index: int) -> TermKind:
        source = self.design.inputs[index]
        if source.is_group:
            return TermKind.GROUP
        return TermKind.FACTOR if source.levels else TermKind.LINEAR

    def _validate_sizes(self, sizes: Sequence[int]) -> None:
        for source, size in zip(self.design.inputs, sizes, strict=True):
            if size * self._latent_count > MAX_BLOCK_WEIGHTS:
                raise InputError(
                    f"additive allows {MAX_BLOCK_WEIGHTS} weights per term, and “{source.name}” "
                    f"needs {size * self._latent_count:,}; list the other inputs, as in "
                    "additive(a,b), or write a sum with group(…)."
                )
        if (weight_count := sum(sizes) * self._latent_count) > MAX_WEIGHTS:
            raise InputError(
                f"additive needs {weight_count:,} weights for these inputs, over the limit of "
                f"{MAX_WEIGHTS:,}; list fewer inputs, as in additive(a,b)."
            )

    def _list_factor_rows(self, block: Block) -> Integers:
        """Return the two rows of the primitives (2 × features) that each feature multiplies."""
        inputs, factors = self.design.inputs, []
        has_group = any(inputs[index].is_group for index in block.inputs)
        for index in block.inputs:
            rows = np.arange(self._edges[index], self._edges[index + 1])
            if block.kind is TermKind.CURVE:
                rows = rows[1:]
            elif block.kind is TermKind.INTERACTION and not has_group and index in self.curves:
                rows = rows[: 1 + len(PAIR_CURVE_SCALES)]
            elif not inputs[index].levels:
                rows = rows[:1]
            factors.append(rows)
        left, right = (*factors, np.zeros(1, dtype=int))[:2]
        return np.array([left.repeat(len(right)), np.tile(right, len(left))])

    def _compute_primitives(self, z: Floats, input_indices: Sequence[int]) -> Floats:
        """Compute primitives × rows. The rows of the inputs not in `input_indices` are 1."""
        primitives = np.ones((self._edges[-1], len(z)))
        for index in input_indices:
            block_features = primitives[self._edges[index] : self._edges[index + 1]]
            columns = z[:, self.design.slices[index]].T
            if self.design.inputs[index].is_group:
                block_features[:] = np.rint(columns) == np.arange(len(block_features))[:, None]
                continue
            block_features[: len(columns)] = columns
            if index in self.curves:
                block_features[1:] = self.curves[index].compute_features(columns[0]).T
        return primitives

    def _multiply_primitives(
        self, z: Floats, retained_indices: Flags | slice, columns: Flags | None = None
    ) -> Floats:
        left, right = self._left[retained_indices], self._right[retained_indices]
        used = np.unique(self._owners[np.concatenate((left, right))]).tolist()
        slices = self.design.slices
        primitives = self._compute_primitives(
            z, [i for i in used if i >= 0 and (columns is None or columns[slices[i].start])]
        )
        features = primitives[left]
        features *= primitives[right]
        return features

    @cached_property
    def _scales(self) -> Floats:
        """The factor for each feature that gives its block a total variance of 1."""
        z = self.design.z
        moments = np.zeros((2, self.feature_count))
        for block in split_rows(len(z), self.feature_count):
            features = self._multiply_primitives(z[block], ALL_FEATURES)
            moments += features.sum(axis=1), np.vecdot(features, features)
        variances = moments[1] / len(z) - (moments[0] / len(z)) ** 2
        in_pair = np.ones(self._edges[-1])
        for block_index, index in enumerate(self.curves, len(self.design.inputs)):
            sds = np.sqrt(variances[self.slices[block_index]][: len(PAIR_CURVE_SCALES)])
            in_pair[self._edges[index] + 1 :][: len(sds)] = PAIR_CURVE_SCALES[: len(sds)] / sds
        scales = np.where(self._right > 0, in_pair[self._left] * in_pair[self._right], 1.0)
        totals = np.add.reduceat(
            variances * scales**2, [block_slice.start for block_slice in self.slices]
        )
        # A product can be constant, as that of two copies of a balanced indicator is.
        factors = np.where(totals > MIN_VARIANCE, np.maximum(totals, MIN_VARIANCE) ** -0.5, 0.0)
        return scales * factors.repeat(self.sizes)

    def _select_pairs(self, pairs: Sequence[tuple[int, int]]) -> tuple[int, ...]:
        """Return the indices of the eligible `pairs`, or of the most promising that fit."""
        factor_rows = {
            index: self._list_factor_rows(Block(TermKind.INTERACTION, pair))
            for index, pair in enumerate(pairs)
            if self._is_eligible_pair(*pair)
        }
        budget = MAX_WEIGHTS // self._latent_count - (self._edges[-1] - 1)
        sizes = {index: rows.shape[1] for index, rows in factor_rows.items()}
        if sum(sizes.values()) <= budget and len(sizes) <= MAX_PAIRS:
            return tuple(sizes)
        squares = self._compute_score_statistics()
        scores = {
            index: (squares[*rows] - 1).sum() / math.sqrt(sizes[index])
            for index, rows in factor_rows.items()
        }
        selected = []
        for index in sorted(scores, key=scores.__getitem__, reverse=True)[:MAX_PAIRS]:
            if sizes[index] <= budget:
                selected.append(index)
                budget -= sizes[index]
        return tuple(sorted(selected))

    def _is_eligible_pair(self, first: int, second: int) -> bool:
        """Whether the pair is small enough, and distinct from a group's effect and the noise."""
        design = self.design
        group, other = (second, first) if design.inputs[second].is_group else (first, second)
        size = math.prod(len(design.inputs[index].levels) or 1 for index in (group, other))
        if not design.inputs[group].is_group:
            return size * self._latent_count <= MAX_PAIR_WEIGHTS
        if design.inputs[other].is_group or size * self._latent_count > MAX_BLOCK_WEIGHTS:
            return False
        codes = np.rint(design.z[:, design.slices[group].start]).astype(int)
        columns, by_level = design.z[:, design.slices[other]], np.zeros(codes.max() + 1, dtype=int)
        by_level[codes] = np.arange(len(codes))
        return size < design.row_count and bool((columns != columns[by_level[codes]]).any())

    def _compute_score_statistics(self) -> Floats:
        """Compute the squared z-score of each product of primitives, after a main-effects fit."""
        design = self.design
        rows = design.sample_rows(SCREENING_ROWS)
        primitives = self._compute_primitives(design.z[rows], range(len(design.inputs)))
        targets = design.y[rows][None]
        if design.target_type is TargetType.CATEGORY:
            targets = targets == np.arange(len(design.target_levels))[:, None]
        targets = targets - targets.mean(axis=1, keepdims=True)
        gram = primitives @ primitives.T + len(design.inputs) * np.eye(len(primitives))
        residuals = targets - np.linalg.solve(gram, primitives @ targets.T).T @ primitives
        scores = sum(np.square((primitives * row) @ primitives.T) for row in residuals)
        squares = primitives * primitives
        return scores / ((squares * np.square(residuals).sum(axis=0)) @ squares.T + 1e-300)


def find_present_blocks(values: ShapeValues) -> Flags:
    return np.asarray(values) > ABSENT


def get_basis(component: Component) -> AdditiveBasis:
    """Narrow the type of an additive model's only component."""
    assert isinstance(component, AdditiveBasis)
    return component
