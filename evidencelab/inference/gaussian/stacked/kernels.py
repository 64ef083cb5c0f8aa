"""Kernels of the form mask · exp(−Σ distance²/2ℓ²), stored for each unordered pair of rows."""

import math
from dataclasses import dataclass

import numpy as np

from evidencelab.arrays import Floats, Integers
from evidencelab.data.statistics.duplicates import group_equal_rows
from evidencelab.models.composition import ComponentProduct
from evidencelab.models.model import BoundComponent
from evidencelab.models.terms.base import Component
from evidencelab.models.terms.stationary import MIN_EXPONENT, SquaredExponential

BROAD_EXPONENT = -0.01


class PairIndex:
    """The pairs (`rows[p]`, `columns[p]`) of the upper triangle, diagonal included."""

    def __init__(self, size: int) -> None:
        self.rows, self.columns = np.triu_indices(size)
        self.flat_indices = self.rows * size + self.columns
        self.by_cell: Integers = np.empty((size, size), dtype=np.intp)
        self.by_cell[self.rows, self.columns] = np.arange(len(self.rows))
        self.by_cell[self.columns, self.rows] = np.arange(len(self.rows))


def list_factors(component: Component) -> list[tuple[Component, Integers | slice]]:
    """List the factors of `component`, each with its columns."""
    if isinstance(component, ComponentProduct):
        return list(zip(component.factors, component.columns, strict=True))
    return [(component, slice(None))]


def is_stackable(component: Component) -> bool:
    """Whether `component` is a product of fixed kernels and at most one squared exponential."""
    shaped = [factor for factor, _ in list_factors(component) if factor.shapes]
    return len(shaped) <= 1 and all(isinstance(factor, SquaredExponential) for factor in shaped)


@dataclass(frozen=True, eq=False)
class PairKernel:
    """`exponents` (bandwidths × pairs) holds −distance²/2, and `mask` the fixed factors' product.

    If the inputs repeat, `distinct_exponents[:, pair_codes]` equals `exponents`.
    """

    shapes: slice
    mask: Floats | None
    exponents: Floats | None = None
    distinct_exponents: Floats | None = None
    pair_codes: Integers | None = None

    @staticmethod
    def from_component(bound: BoundComponent, z: Floats, pairs: PairIndex) -> PairKernel:
        mask = exponents = distinct_exponents = pair_codes = None
        for factor, columns in list_factors(bound.component):
            inputs = z[:, bound.columns][:, columns]
            if not isinstance(factor, SquaredExponential):
                kernel = factor.compute_kernel(inputs, inputs, ()).take(pairs.flat_indices)
                mask = kernel if mask is None else mask * kernel
                continue
            exponents = distinct_exponents = _compute_exponents(factor, inputs, pairs)
            if 1.5 * len(np.unique(inputs[:, 0])) < len(z):
                first_indices, codes = group_equal_rows(inputs)
                if 1.5 * len(first_indices) < len(z):
                    distinct = PairIndex(len(first_indices))
                    distinct_exponents = _compute_exponents(factor, inputs[first_indices], distinct)
                    pair_codes = distinct.by_cell[codes[pairs.rows], codes[pairs.columns]]
        return PairKernel(bound.shapes, mask, exponents, distinct_exponents, pair_codes)

    def compute_values(self, precisions: Floats) -> Floats:
        """Compute the kernel (stack × pairs) from 1/ℓ² (stack × the model's bandwidths).

        An unmasked kernel is returned less 1, which the intercept absorbs.
        """
        if self.distinct_exponents is None:
            assert self.mask is not None
            return self.mask[None]
        values = precisions[:, self.shapes] @ self.distinct_exponents
        np.maximum(values, MIN_EXPONENT, out=values)
        first_row = values[:, : math.isqrt(values.shape[1]) + 1]
        if self.mask is None and first_row.min(axis=1).max() > BROAD_EXPONENT:
            np.expm1(values, out=values)  # slower, but a broad kernel keeps its digits
        else:
            np.exp(values, out=values)
            if self.mask is None:
                values -= 1
        if self.pair_codes is not None:
            values = values.take(self.pair_codes, axis=1)
        if self.mask is not None:
            values *= self.mask
        return values

    def contract_derivatives(self, values: Floats, adjoint: Floats, precisions: Floats) -> Floats:
        """Compute Σ `adjoint` · ∂`values`/∂log ℓ (stack × this kernel's bandwidths)."""
        assert self.exponents is not None
        weighted = adjoint * (values + 1 if self.mask is None else values)
        return -2 * precisions[:, self.shapes] * (weighted @ self.exponents.T)


def _compute_exponents(process: SquaredExponential, z: Floats, pairs: PairIndex) -> Floats:
    exponents = np.zeros((len(process.shapes), len(pairs.rows)))
    for column, shape_index in zip(z.T, process.shape_index_by_column, strict=True):
        exponents[shape_index] -= 0.5 * np.square(column[pairs.rows] - column[pairs.columns])
    return exponents
