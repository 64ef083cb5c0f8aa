"""Random effects: independent weights for each level of a grouping column."""

import itertools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from evidencelab.arrays import Floats, Integers
from evidencelab.data.design import Design
from evidencelab.data.input_encoding import POPULATION_CODE
from evidencelab.data.statistics.duplicates import group_equal_rows
from evidencelab.errors import InputError
from evidencelab.models.terms.base import ALL_FEATURES, Component, ShapeValues
from evidencelab.models.terms.family import Family, Term

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MAX_BASE_FEATURES = 64


class Group(Component):
    """One copy per level of the product of the features of `bases`, which is 1 if there are none.

    A level is a combination of values of the inputs in `group_names` that occurs in `design`.
    The features are not centred, so the intercept is the population's and a new level has the
    prior. Feature `level · base_count + j` is base feature j within that level.
    """

    is_random_effect = True

    def __init__(
        self, design: Design, group_names: Sequence[str], bases: Sequence[Component] = ()
    ) -> None:
        super().__init__(design)
        self.group_names, self.bases = tuple(group_names), tuple(bases)
        self.base_count = int(math.prod(base.count_features(()) for base in bases))
        self._base_columns = [design.get_column_indices(base.design.names) for base in bases]
        self._key_columns = design.get_column_indices(self.group_names)
        inputs = design.select_inputs(self.group_names).inputs
        self._code_columns = design.get_column_indices([i.name for i in inputs if i.is_group])
        self._is_coded = len(inputs) == 1 and bool(inputs[0].is_group)
        if self._is_coded:
            self._keys = np.arange(len(inputs[0].levels), dtype=float)[:, None]
        else:
            keys = design.z[:, self._key_columns]
            self._keys = keys[group_equal_rows(keys)[0]]
        self.level_count = len(self._keys)

    def compute_codes(self, z: Floats) -> Integers:
        """Return each row's level index, or `POPULATION_CODE`; new levels follow the known ones."""
        keys = z[:, self._key_columns]
        if self._is_coded:
            return np.rint(keys[:, 0]).astype(np.intp)
        first_indices, key_indices = group_equal_rows(np.vstack((self._keys, keys)))
        key_codes = self.level_count + np.arange(len(first_indices))
        key_codes[key_indices[: self.level_count]] = np.arange(self.level_count)
        codes = key_codes[key_indices[self.level_count :]]
        codes[(z[:, self._code_columns] == POPULATION_CODE).any(axis=1)] = POPULATION_CODE
        return codes

    def compute_base_features(self, z: Floats) -> Floats:
        """Return the features within a level, as rows × `base_count`."""
        product = np.ones((len(z), 1))
        for base, columns in zip(self.bases, self._base_columns, strict=True):
            features = base.compute_features(z[:, columns], ())
            product = (product[:, :, None] * features[:, None]).reshape(
                len(z), product.shape[1] * features.shape[1]
            )
        return product

    def compute_sparse_features(self, z: Floats) -> csr_array:
        """Return `compute_features` as a sparse array."""
        from scipy.sparse import csr_array

        codes = self.compute_codes(z)
        is_known = (codes >= 0) & (codes < self.level_count)
        columns = codes[is_known, None] * self.base_count + np.arange(self.base_count)
        row_starts = np.append(0, np.cumsum(is_known)) * self.base_count
        return csr_array(
            (self.compute_base_features(z)[is_known].ravel(), columns.ravel(), row_starts),
            shape=(len(z), self.level_count * self.base_count),
        )

    def count_features(self, values: ShapeValues) -> float:
        return self.level_count * self.base_count

    def compute_features(
        self, z: Floats, values: ShapeValues, feature_slice: slice = ALL_FEATURES
    ) -> Floats:
        features: Floats = self.compute_sparse_features(z)[:, feature_slice].toarray()
        return features

    def compute_kernel(self, a: Floats, b: Floats, values: ShapeValues) -> Floats:
        left, right = np.split(self.compute_codes(np.vstack((a, b))), [len(a)])
        kernel = self.compute_base_features(a) @ self.compute_base_features(b).T
        kernel *= (left[:, None] == right) & (right != POPULATION_CODE)
        return kernel

    def compute_variance(self, z: Floats, values: ShapeValues) -> Floats:
        return self._compute_base_variance(z) * (self.compute_codes(z) != POPULATION_CODE)

    def compute_truncated_variance(self, z: Floats, values: ShapeValues) -> Floats:
        return self._compute_base_variance(z) * (self.compute_codes(z) >= self.level_count)

    def build_product(self, design: Design, factors: Sequence[Component]) -> Component | None:
        """Return the product as a sparse `Group`, if the other factors have few, fixed features."""
        groups = [factor for factor in factors if isinstance(factor, Group)]
        bases = [factor for factor in factors if not isinstance(factor, Group)]
        if any(base.shapes or not base.has_weights for base in bases):
            return None
        if math.prod(base.count_features(()) for base in bases) > MAX_BASE_FEATURES:
            return None
        names = dict.fromkeys(name for group in groups for name in group.group_names)
        return Group(design, tuple(names), bases)

    def get_level_labels(self) -> tuple[str, ...]:
        design, columns = self.design.select_inputs(self.group_names), []
        x = self._keys * design.scale + design.centre
        for item, column_slice in zip(design.inputs, design.slices, strict=True):
            values = x[:, column_slice]
            if item.levels:
                codes = values[:, 0].astype(np.intp) if item.is_group else values.argmax(axis=1)
                columns.append([item.levels[code] for code in codes])
            else:  # rounding removes the error of undoing the standardisation
                numbers = np.exp(values[:, 0]) if item.logged else values[:, 0].round(9) + 0.0
                columns.append([f"{number:.12g}" for number in numbers])
        return tuple(map(" × ".join, zip(*columns, strict=True)))

    def get_feature_labels(self) -> list[str]:
        labels = [self.get_level_labels(), *(base.get_feature_labels() for base in self.bases)]
        return list(map(" × ".join, itertools.product(*labels)))

    def _compute_base_variance(self, z: Floats) -> Floats:
        return np.square(self.compute_base_features(z)).sum(axis=1)


def _build_group(term: Term, design: Design, centre_rows: Sequence[int]) -> list[Component]:
    if term.inputs is None:
        raise InputError("group needs the column that labels the groups, as in group(Subject).")
    if term.log_offsets:
        raise InputError("The column in group(…) holds labels, so it cannot take log(…).")
    return [Group(design, design.names)]


GROUP = Family(
    name="group",
    label="Group",
    summary="A random effect for each level of a column, such as each subject or batch.",
    format_title=lambda term: "Groups",
    build_components=_build_group,
)
