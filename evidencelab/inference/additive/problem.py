"""A Gaussian linear model on blocks of features, reduced to its Gram matrix."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import blas, lapack

from evidencelab.arrays import Flags, Floats, Integers, split_rows
from evidencelab.data.design import Design
from evidencelab.errors import InputError
from evidencelab.inference.additive.prior import STATE_LOG_SIGNALS
from evidencelab.inference.gaussian.evidence import GaussianNoise
from evidencelab.models.terms.additive_basis import AdditiveBasis

STATE_PRECISIONS = np.append(np.inf, np.exp(-STATE_LOG_SIGNALS[1:]))
MIN_RESIDUAL_FRACTION = 1e-13
GRAM_BLOCK_CELLS = 2_000_000


@dataclass(frozen=True, eq=False)
class BlockProblem:
    """`gram` is ΦᵀWΦ, `projections` ΦᵀWy and `squares` yᵀWy, with the intercept integrated out.

    The weights in `slices[b]` have prior variance g times the noise variance. That is integrated
    out with `degrees_of_freedom`, or is 1 if that is None. `constant` completes the log evidence.
    """

    gram: Floats
    projections: Floats
    squares: float
    slices: Sequence[slice]
    degrees_of_freedom: int | None = None
    constant: float = 0.0

    @cached_property
    def sizes(self) -> Integers:
        return np.array([columns.stop - columns.start for columns in self.slices])

    def get_columns(self, state: Integers) -> Integers:
        """Return the indices of the features of the blocks present in `state`."""
        return np.flatnonzero((state > 0).repeat(self.sizes))

    def compute_data_term(self, quadratic_form: Floats) -> Floats:
        """Compute the part of the log evidence that depends on Q."""
        if self.degrees_of_freedom is None:
            return -0.5 * quadratic_form
        bounded = np.maximum(quadratic_form, MIN_RESIDUAL_FRACTION * self.squares)
        return -0.5 * self.degrees_of_freedom * np.log(bounded)

    def solve_state(self, state: Integers) -> Solution:
        """Factorise the posterior precision. Raises InputError if it is numerically singular."""
        columns = self.get_columns(state)
        if not len(columns):
            log_evidence = self.constant + float(self.compute_data_term(np.array(self.squares)))
            return Solution(columns, np.empty((0, 0)), np.empty(0), self.squares, log_evidence)
        precisions = STATE_PRECISIONS[state].repeat(self.sizes)[columns]
        matrix = self.gram[columns].take(columns, axis=1)
        matrix.flat[:: len(columns) + 1] += precisions
        factor, status = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
        if status:
            raise InputError(
                "additive cannot separate collinear terms of a nearly exact fit; "
                "remove duplicated inputs, or write the sum of terms yourself."
            )
        whitened = blas.dtrsv(factor, self.projections[columns], lower=True)
        quadratic_form = self.squares - float(whitened @ whitened)
        log_volume = 0.5 * np.log(precisions).sum() - np.log(factor.diagonal()).sum()
        log_evidence = self.constant + log_volume + self.compute_data_term(np.array(quadratic_form))
        return Solution(columns, factor, whitened, quadratic_form, float(log_evidence))


@dataclass(frozen=True, eq=False)
class Solution:
    """The posterior of the weights in `columns`: its precision is LLᵀ, where L is `factor`."""

    columns: Integers
    factor: Floats
    whitened_mean: Floats
    quadratic_form: float
    log_evidence: float

    @property
    def mean(self) -> Floats:
        if not len(self.columns):
            return np.empty(0)
        return blas.dtrsv(self.factor, self.whitened_mean, lower=True, trans=1)

    def compute_covariance(self) -> Floats:
        if not len(self.columns):
            return np.empty((0, 0))
        inverse = lapack.dtrtri(self.factor, lower=True)[0]
        return inverse.T @ inverse


def compute_centred_gram(
    basis: AdditiveBasis, design: Design, present: Flags
) -> tuple[Floats, Floats]:
    """Compute the weighted, centred Gram matrix of [Φ y], and Φ's means, for `present` blocks."""
    size = int(basis.sizes[present].sum()) + 2
    gram = np.zeros((size, size))
    for rows in split_rows(design.row_count, size, GRAM_BLOCK_CELLS):
        features = basis.compute_unit_features(basis.design.z[rows], present)
        block = np.vstack((np.ones(features.shape[1]), features, design.y[rows] - design.offset))
        if design.weights is not None:
            block *= np.sqrt(design.weights[rows])
        gram += block @ block.T
    means = gram[0, 1:] / gram[0, 0]
    return gram[1:, 1:] - np.outer(gram[0, 1:], means), means[:-1]


def build_gaussian_problem(
    basis: AdditiveBasis, gram: Floats, noise: GaussianNoise, floor_squares: float
) -> BlockProblem:
    """Build the exact problem from `compute_centred_gram`; `floor_squares` is added to Q."""
    dof, scale = noise.degrees_of_freedom, noise.sigma_y or 1.0
    if noise.sigma_y is None:
        constant = math.lgamma(dof / 2) - math.log(2) - dof / 2 * math.log(math.pi)
    else:
        constant = -dof / 2 * math.log(math.tau * scale**2)
    return BlockProblem(
        gram=np.ascontiguousarray(gram[:-1, :-1]),
        projections=gram[-1, :-1] / scale,
        squares=float(gram[-1, -1] + floor_squares) / scale**2,
        slices=basis.slices,
        degrees_of_freedom=dof if noise.sigma_y is None else None,
        constant=constant - noise.intercept_term / 2,
    )
