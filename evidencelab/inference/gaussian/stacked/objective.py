"""The Gaussian log evidence and its gradient for a stack of positions."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple, override

import numpy as np
from scipy.linalg import blas, lapack

from evidencelab.arrays import Floats, split_rows
from evidencelab.inference.gaussian.objective import (
    MAX_GRAM_LOG_SIGNAL,
    GaussianEvaluation,
    GaussianEvidenceObjective,
)
from evidencelab.inference.gaussian.stacked.kernels import PairIndex, PairKernel, is_stackable
from evidencelab.inference.solvers.dispatch import Solver
from evidencelab.models.model import HyperparameterPoint

MAX_KERNEL_ONLY_ROWS = 200
"""Up to this many distinct rows, the kernel matrix is faster than any basis of features."""
MAX_EXPONENT_CELLS = 3e6
BLOCK_CELLS = 60_000
"""The matrices of one block of positions fit in the processor's cache."""


class StackedEvidence(NamedTuple):
    """One row for each position. A value is −∞ if the factorisation failed."""

    values: Floats
    gradients: Floats
    log_ratios: Floats
    quadratic_forms: Floats


def supports_stacking(solver: Solver) -> bool:
    model, design = solver.model, solver.design
    if design.revision < 2 or design.raw or model.has_fixed_sigma or not model.shapes:
        return False
    if len(model.free_indices) < len(model.shapes):
        return False
    if not all(is_stackable(bound.component) for bound in model.components):
        return False
    if design.row_count <= MAX_KERNEL_ONLY_ROWS:
        return True
    plan = solver.create_plan(model.get_prior_centre(), needs_gradient=True)
    if not plan.backend.is_dense:
        return False
    cell_count = len(solver.source.distinct) ** 2 / 2 * (len(model.shapes) + len(model.components))
    return cell_count <= MAX_EXPONENT_CELLS


class StackedObjective(GaussianEvidenceObjective):
    """For a model that `supports_stacking`. The rows' distances are computed once.

    A nearly exact fit needs the base class's treatment of the intercept, and is left to it.
    """

    has_constant_cost = True

    def __init__(self, solver: Solver) -> None:
        super().__init__(solver)
        self.rows = solver.source.distinct
        self.max_log_signal = MAX_GRAM_LOG_SIGNAL - math.log(self.design.row_count)

    @cached_property
    def _pairs(self) -> PairIndex:
        return PairIndex(len(self.rows))

    @cached_property
    def _kernels(self) -> list[PairKernel]:
        components = self.model.components
        return [PairKernel.from_component(bound, self.rows.z, self._pairs) for bound in components]

    @cached_property
    def _pair_weights(self) -> tuple[Floats, Floats, Floats]:
        """Each pair's weight in half a symmetric sum, the centred trace and the intercept."""
        pairs, weights = self._pairs, self.rows.precisions
        is_diagonal = pairs.rows == pairs.columns
        halves = np.where(is_diagonal, 0.5, 1.0)
        intercept = weights[pairs.rows] * weights[pairs.columns] / self.rows.total_weight
        return halves, is_diagonal * weights[pairs.rows] - 2 * halves * intercept, intercept

    @override
    def evaluate_unrestricted(
        self, position: Floats, with_gradient: bool = False
    ) -> GaussianEvaluation | None:
        return next(self._iterate_evaluations(position[None], with_gradient))

    @override
    def evaluate_positions(self, positions: Floats) -> list[GaussianEvaluation | None]:
        return list(self._iterate_evaluations(positions, with_gradient=False))

    @override
    def estimate_draw_seconds(self, point: HyperparameterPoint) -> float:
        row_count = len(self.rows)
        return 2e-5 + row_count**2 * (5e-9 + 2e-9 * len(self.model.components) + 8e-12 * row_count)

    def evaluate_stack(self, positions: Floats, with_gradient: bool) -> StackedEvidence:
        blocks = split_rows(len(positions), len(self.rows) ** 2, BLOCK_CELLS)
        results = [self._evaluate_block(positions[block], with_gradient) for block in blocks]
        if len(results) == 1:
            return results[0]
        return StackedEvidence(*map(np.concatenate, zip(*results, strict=True)))

    def _iterate_evaluations(
        self, positions: Floats, with_gradient: bool
    ) -> Iterator[GaussianEvaluation | None]:
        if not len(positions):
            return
        stack = self.evaluate_stack(positions, with_gradient)
        highest = stack.log_ratios.max(axis=1)
        offsets = (stack.log_ratios - highest[:, None]).tolist()
        variances = self.noise.estimate_variance(stack.quadratic_forms).tolist()
        is_imprecise = (positions[:, self.signal_slice].max(axis=1) > self.max_log_signal).tolist()
        for index, shapes in enumerate(positions[:, self.shape_slice].tolist()):
            if is_imprecise[index] or stack.values[index] == -math.inf:
                yield super().evaluate_unrestricted(positions[index], with_gradient)
                continue
            ratios = tuple(offsets[index]) if len(self._kernels) > 1 else ()
            yield GaussianEvaluation(
                value=float(stack.values[index]),
                gradient=stack.gradients[index],
                point=HyperparameterPoint(tuple(shapes), ratios),
                log_ratio=float(highest[index]),
                variance=variances[index],
                quadratic_form=float(stack.quadratic_forms[index]),
            )

    def _evaluate_block(self, positions: Floats, with_gradient: bool) -> StackedEvidence:
        """Factorise C = centred Σ ρK + W⁻¹, so that D is log det C + log det W."""
        self.solver.on_step()
        rows, pairs, noise, count = self.rows, self._pairs, self.noise, len(positions)
        halves, trace_weights, intercept = self._pair_weights
        precisions = np.exp(-2 * positions[:, self.shape_slice])
        kernels = [kernel.compute_values(precisions) for kernel in self._kernels]
        traces = np.empty((count, len(kernels)))
        for index, kernel in enumerate(kernels):
            traces[:, index] = kernel @ trace_weights
        np.maximum(traces, 1e-100, out=traces)
        ratios = np.exp(positions[:, self.signal_slice]) * noise.row_count / traces
        packed = ratios[:, :1] * kernels[0]
        for index, kernel in enumerate(kernels[1:], 1):
            packed += ratios[:, index, None] * kernel
        matrices = packed.take(pairs.by_cell, axis=1)
        shares = rows.precisions / rows.total_weight
        means = matrices @ shares
        means -= 0.5 * (means @ shares)[:, None]
        matrices -= means[:, None] + means[:, :, None]
        diagonals = matrices.reshape(count, -1)[:, :: len(rows) + 1]
        diagonals += 1 / rows.precisions
        whitened, is_failed = np.empty((count, len(rows))), np.zeros(count, dtype=bool)
        for index, matrix in enumerate(matrices.mT):
            if lapack.dpotrf(matrix, True, False, True)[1]:  # lower, not cleaned, in place
                is_failed[index], matrix[:] = True, np.eye(len(rows))
            whitened[index] = blas.dtrsv(matrix, rows.y, lower=True)
        quadratic_forms = rows.residual_offset + np.vecdot(whitened, whitened)
        log_determinants = 2 * np.log(diagonals * rows.sqrt_weights).sum(axis=1)
        values = noise.compute_max_log_evidence(quadratic_forms, log_determinants)
        values[is_failed] = -np.inf
        gradients = np.zeros(positions.shape)
        if with_gradient:
            duals = whitened / np.sqrt(noise.estimate_variance(quadratic_forms))[:, None]
            for dual, matrix in zip(duals, matrices.mT, strict=True):
                dual = blas.dtrsv(matrix, dual, lower=True, trans=1)
                lapack.dpotri(matrix, True, True)
                blas.dsyr(-1.0, dual, lower=True, a=matrix, overwrite_a=True)
            # d log p = Σ adjoint · d(ρK), with the intercept projected out of C⁻¹.
            adjoint = intercept - matrices.reshape(count, -1).take(pairs.flat_indices, axis=1)
            adjoint *= halves
            shape_gradients = gradients[:, self.shape_slice]
            for index, (kernel, pair_kernel) in enumerate(zip(kernels, self._kernels, strict=True)):
                by_ratio = np.vecdot(adjoint, kernel)
                gradients[:, index] = by_ratio * ratios[:, index]
                if pair_kernel.exponents is not None:  # at fixed g, ρ varies with the trace
                    total = adjoint - (by_ratio / traces[:, index])[:, None] * trace_weights
                    derivatives = pair_kernel.contract_derivatives(kernel, total, precisions)
                    shape_gradients[:, pair_kernel.shapes] = derivatives * ratios[:, index, None]
        return StackedEvidence(values, gradients, np.log(ratios), quadratic_forms)


def create_gaussian_objective(solver: Solver) -> GaussianEvidenceObjective:
    return (StackedObjective if supports_stacking(solver) else GaussianEvidenceObjective)(solver)
