"""Components made of other components: the product of terms, and the sum within a factor."""

import itertools
import math
from collections.abc import Iterator, Sequence
from copy import replace

import numpy as np

from evidencelab.arrays import Floats, Integers
from evidencelab.data.design import Design
from evidencelab.errors import InputError
from evidencelab.models.terms.base import ALL_FEATURES, Component, ShapeValues
from evidencelab.models.terms.polynomial import MAX_FEATURES


class ComponentSum(Component):
    """The shape-free `parts` of one term with equal σ_w, which makes the term a single factor."""

    def __init__(self, design: Design, parts: Sequence[Component]) -> None:
        super().__init__(design)
        self.parts = tuple(parts)
        self.columns = [design.get_column_indices(component.design.names) for component in parts]

    def count_features(self, values: ShapeValues) -> float:
        return sum(component.count_features(()) for component in self.parts)

    def compute_features(
        self, z: Floats, values: ShapeValues, feature_slice: slice = ALL_FEATURES
    ) -> Floats:
        pairs = zip(self.parts, self.columns, strict=True)
        blocks = [component.compute_features(z[:, columns], ()) for component, columns in pairs]
        return np.hstack(blocks)[:, feature_slice]

    def get_feature_labels(self) -> list[str]:
        return [label for component in self.parts for label in component.get_feature_labels()]

    def find_redundant_features(self) -> list[int]:
        starts = itertools.accumulate(
            (component.count_features(()) for component in self.parts), initial=0
        )
        return [
            int(start) + index
            for component, start in zip(self.parts, starts, strict=False)
            for index in component.find_redundant_features()
        ]


class ComponentProduct(Component):
    """The product of the uncentred kernels of `factors`.

    Its features are the Kronecker product of theirs, with the last factor's index varying fastest.
    """

    def __init__(self, design: Design, factors: Sequence[Component]) -> None:
        super().__init__(design)
        self.factors = tuple(factors)
        self.columns = [design.get_column_indices(factor.design.names) for factor in factors]
        edges = itertools.accumulate((len(factor.shapes) for factor in factors), initial=0)
        self.shape_slices = [slice(*pair) for pair in itertools.pairwise(edges)]
        is_ambiguous = sum(bool(factor.shapes) for factor in factors) > 1
        self.shapes = tuple(
            replace(shape, role=f"factor {index}") if is_ambiguous else shape
            for index, factor in enumerate(factors, 1)
            for shape in factor.shapes
        )
        self.has_weights = all(factor.has_weights for factor in factors)
        self.is_random_effect = any(factor.is_random_effect for factor in factors)
        # Only one list of centres is stored; those of several factors are selected again.
        centre_rows = [factor.centre_rows for factor in factors if factor.centre_rows]
        self.centre_rows = centre_rows[0] if len(centre_rows) == 1 else ()

    def count_features(self, values: ShapeValues) -> float:
        return math.prod(self._count_factor_features(values))

    def compute_features(
        self, z: Floats, values: ShapeValues, feature_slice: slice = ALL_FEATURES
    ) -> Floats:
        blocks = self._compute_factor_features(z, values)
        indices = self._unravel_features(values, feature_slice)
        return _multiply_arrays([block[:, i] for block, i in zip(blocks, indices, strict=True)])

    def compute_feature_gradient(
        self,
        z: Floats,
        values: ShapeValues,
        features: Floats,
        adjoint: Floats,
        feature_slice: slice = ALL_FEATURES,
    ) -> Floats:
        blocks = self._compute_factor_features(z, values)
        indices = self._unravel_features(values, feature_slice)
        gathered = [block[:, i] for block, i in zip(blocks, indices, strict=True)]
        gradient = np.zeros(len(values))
        for index, (factor, columns, factor_values) in enumerate(self._iterate_factors(values)):
            if factor.shapes:
                weighted = _multiply_arrays([adjoint, *gathered[:index], *gathered[index + 1 :]])
                selection = indices[index][:, None] == np.arange(blocks[index].shape[1])
                gradient[self.shape_slices[index]] = factor.compute_feature_gradient(
                    z[:, columns], factor_values, blocks[index], weighted @ selection.astype(float)
                )
        return gradient

    def compute_kernel(self, a: Floats, b: Floats, values: ShapeValues) -> Floats:
        return _multiply_arrays(self._compute_factor_kernels(a, b, values))

    def compute_variance(self, z: Floats, values: ShapeValues) -> Floats:
        factors = self._iterate_factors(values)
        return _multiply_arrays([f.compute_variance(z[:, columns], v) for f, columns, v in factors])

    def compute_kernel_gradient(
        self, z: Floats, values: ShapeValues, kernel: Floats, adjoint: Floats
    ) -> Floats:
        kernels, gradient = self._compute_factor_kernels(z, z, values), np.zeros(len(values))
        for index, (factor, columns, factor_values) in enumerate(self._iterate_factors(values)):
            if factor.shapes:
                weighted = _multiply_arrays([adjoint, *kernels[:index], *kernels[index + 1 :]])
                gradient[self.shape_slices[index]] = factor.compute_kernel_gradient(
                    z[:, columns], factor_values, kernels[index], weighted
                )
        return gradient

    def compute_truncated_variance(self, z: Floats, values: ShapeValues) -> Floats:
        represented, truncated = np.ones(len(z)), np.zeros(len(z))
        for factor, columns, factor_values in self._iterate_factors(values):
            variance = factor.compute_variance(z[:, columns], factor_values)
            omitted = factor.compute_truncated_variance(z[:, columns], factor_values)
            truncated = truncated * variance + represented * omitted
            represented *= np.maximum(variance - omitted, 0)
        return truncated

    def compute_resolution(self, values: ShapeValues) -> float:
        resolutions = [f.compute_resolution(v) for f, _, v in self._iterate_factors(values)]
        return min(resolutions) / len(resolutions)

    def generate_start_points(self, rng: np.random.Generator, start_count: int) -> list[Floats]:
        factors = [factor for factor in self.factors if factor.shapes]
        factor_count = start_count if len(factors) == 1 else min(start_count, 3)
        starts = [factor.generate_start_points(rng, factor_count) for factor in factors]
        return [np.concatenate([np.empty(0), *values]) for values in itertools.product(*starts)]

    def get_step_sizes(self, values: ShapeValues) -> Floats:
        return np.concatenate([f.get_step_sizes(v) for f, _, v in self._iterate_factors(values)])

    def compute_bandwidths(self, values: ShapeValues) -> dict[str, tuple[int, float]]:
        bandwidths: dict[str, tuple[int, float]] = {}
        for factor, shapes in zip(self.factors, self.shape_slices, strict=True):
            for name, (index, length) in factor.compute_bandwidths(values[shapes]).items():
                if name not in bandwidths or length < bandwidths[name][1]:
                    bandwidths[name] = shapes.start + index, length
        return bandwidths

    def get_feature_labels(self) -> list[str]:
        labels = (factor.get_feature_labels() for factor in self.factors)
        return list(map(" × ".join, itertools.product(*labels)))

    def find_redundant_features(self) -> list[int]:
        """A factor's redundant feature is a combination of its others, and so are its products."""
        is_redundant = np.zeros([int(factor.count_features(())) for factor in self.factors], bool)
        for axis, factor in enumerate(self.factors):
            np.moveaxis(is_redundant, axis, 0)[factor.find_redundant_features()] = True
        return list(map(int, np.flatnonzero(is_redundant)))

    def _iterate_factors(
        self, values: ShapeValues
    ) -> Iterator[tuple[Component, Integers, ShapeValues]]:
        factor_values = (values[shapes] for shapes in self.shape_slices)
        return zip(self.factors, self.columns, factor_values, strict=True)

    def _count_factor_features(self, values: ShapeValues) -> list[float]:
        return [factor.count_features(v) for factor, _, v in self._iterate_factors(values)]

    def _compute_factor_features(self, z: Floats, values: ShapeValues) -> list[Floats]:
        return [
            f.compute_features(z[:, columns], v) for f, columns, v in self._iterate_factors(values)
        ]

    def _compute_factor_kernels(self, a: Floats, b: Floats, values: ShapeValues) -> list[Floats]:
        factors = self._iterate_factors(values)
        return [f.compute_kernel(a[:, columns], b[:, columns], v) for f, columns, v in factors]

    def _unravel_features(self, values: ShapeValues, feature_slice: slice) -> tuple[Integers, ...]:
        """Return each factor's feature index for each feature in `feature_slice`."""
        counts = list(map(int, self._count_factor_features(values)))
        indices = np.arange(*feature_slice.indices(math.prod(counts)))
        return tuple(np.unravel_index(indices, counts))


def multiply_terms(design: Design, terms: Sequence[Sequence[Component]]) -> Component:
    """Multiply the components of each of `terms`; `design` has the inputs of them all.

    Raises InputError if the product has more than `MAX_FEATURES` weights.
    """
    factors = []
    for parts in terms:
        names = dict.fromkeys(name for component in parts for name in component.design.names)
        is_single = len(parts) == 1
        factors.append(
            parts[0] if is_single else ComponentSum(design.select_inputs([*names]), parts)
        )
        factors[-1].restore_constant()
    for factor in factors:
        if specialised := factor.build_product(design, factors):
            return specialised
    product = ComponentProduct(design, factors)
    if product.has_weights and (feature_count := product.count_features(())) > MAX_FEATURES:
        raise InputError(
            f"This product has {feature_count:,} features, over the limit of {MAX_FEATURES:,}; "
            "name fewer inputs in each factor."
        )
    return product


def _multiply_arrays(arrays: Sequence[Floats]) -> Floats:
    product = arrays[0] * arrays[1]
    for array in arrays[2:]:
        product *= array
    return product
