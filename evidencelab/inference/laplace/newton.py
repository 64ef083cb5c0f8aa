"""The posterior mode of the weights of a latent linear model, by Newton's method."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from evidencelab.arrays import Floats, split_rows
from evidencelab.inference.numerics.work_limit import charge_work
from evidencelab.models.likelihoods.base import Likelihood, ParameterValues

MAX_ITERATIONS = 200
MAX_HALVINGS = 30
MAX_AUXILIARY_STEP = 3.0
"""An auxiliary latent value is a log scale, in which a longer Newton step always overshoots."""
TOLERANCE = 1e-8
"""On the Newton decrement, which is twice the gain in log density that a step predicts."""
GRAM_BLOCK_CELLS = 100_000
MIN_WIDE_WEIGHTS, MIN_WIDE_FLOPS = 48, 3e6
STEP_SECONDS, SECONDS_PER_CELL = 1.6e-4, 1.2e-10
"""The nominal cost of a Newton step and the work that accompanies it."""
QUASI_NEWTON_STEPS = 25
MAX_SCORING_ITERATIONS = 3
MIN_SINGLE_FRACTION = 1e-9
"""Smaller entries are flushed to 0, since their products would be subnormal, which is slow."""


class LatentFeatures:
    """A linear map F from weights to latent values, with one matrix (features × rows) for each.

    With `allows_single`, a wide map computes its matrix products in single precision.
    """

    def __init__(self, matrices: Sequence[Floats], allows_single: bool = False) -> None:
        self.matrices = matrices
        edges = list(accumulate(map(len, matrices), initial=0))
        self.slices = [slice(*pair) for pair in pairwise(edges)]
        self.weight_count, self.row_count = edges[-1], matrices[0].shape[1]
        self.is_wide = (
            self.weight_count >= MIN_WIDE_WEIGHTS
            and self.row_count * self.weight_count**2 > MIN_WIDE_FLOPS
        )
        """Whether a Gram matrix costs many times more than a product with a vector."""
        self._is_single = allows_single and self.is_wide

    def to_latent(self, weights: Floats) -> Floats:
        """Map weights (..., weight_count) to latent values (latent_count, ..., rows)."""
        pairs = zip(self.slices, self.matrices, strict=True)
        return np.array([weights[..., columns] @ matrix for columns, matrix in pairs])

    def to_weights(self, latent: Floats) -> Floats:
        """Apply the transpose of `to_latent`."""
        pairs = zip(latent, self.matrices, strict=True)
        return np.concatenate([values @ matrix.T for values, matrix in pairs], axis=-1)

    def compute_gram(self, curvature: Floats) -> Floats:
        """Compute FᵀWF, where W is `curvature` (latent_count × latent_count × rows)."""
        cell_seconds = SECONDS_PER_CELL / (2 if self._is_single else 1)
        charge_work(STEP_SECONDS + cell_seconds * self.row_count * self.weight_count**2)
        gram = np.zeros((self.weight_count, self.weight_count))
        for j, (left, left_scale) in enumerate(self._operands):
            for k, (right, right_scale) in enumerate(self._operands[: j + 1]):
                weights, scale = self._to_operand(curvature[j, k])
                block = gram[self.slices[j], self.slices[k]]
                block += _compute_weighted_product(left, right, weights)
                if self._is_single:
                    block *= scale * left_scale * right_scale
                if j != k:
                    gram[self.slices[k], self.slices[j]] = block.T
        return gram

    def compute_covariances(self, inverse_factor: Floats) -> Floats:
        """Compute each row's latent covariance if the weights have precision LLᵀ."""
        latent_count = len(self.matrices)
        covariances = np.empty((latent_count, latent_count, self.row_count))
        cells = max(GRAM_BLOCK_CELLS, 1024 * self.weight_count)
        panels = [self._to_operand(inverse_factor[s.start :, s]) for s in self.slices]
        for rows in split_rows(self.row_count, self.weight_count, cells):
            whitened = [
                (_multiply_trapezoid(panel, matrix[:, rows]), panel_scale * scale)
                for (panel, panel_scale), (matrix, scale) in zip(
                    panels, self._operands, strict=True
                )
            ]
            for j, (left, left_scale) in enumerate(whitened):
                for k, (right, right_scale) in enumerate(whitened[: j + 1]):
                    products = np.einsum("ij,ij->j", left, right[len(right) - len(left) :])
                    covariances[j, k, rows] = products.astype(float) * (left_scale * right_scale)
                    covariances[k, j, rows] = covariances[j, k, rows]
        return covariances

    def multiply_matrix(self, left: Floats, latent_index: int) -> Floats:
        """Compute `left` times the matrix of one latent value."""
        (operand, scale), (matrix, matrix_scale) = (
            self._to_operand(left),
            self._operands[latent_index],
        )
        return np.multiply(operand @ matrix, scale * matrix_scale, dtype=float)

    @cached_property
    def _operands(self) -> list[tuple[Floats, float]]:
        distinct = {id(matrix): matrix for matrix in self.matrices}
        operands = {key: self._to_operand(matrix) for key, matrix in distinct.items()}
        return [operands[id(matrix)] for matrix in self.matrices]

    def _to_operand(self, values: Floats) -> tuple[Floats, float]:
        """Split `values` into an array in the working precision and a scale factor."""
        if not self._is_single:
            return values, 1.0
        scale = float(max(values.max(), -values.min())) or 1.0
        single = np.multiply(values, 1 / scale, out=np.empty_like(values, dtype=np.float32))
        single *= np.abs(single) > MIN_SINGLE_FRACTION
        return single, scale


def _multiply_trapezoid(panel: Floats, matrix: Floats) -> Floats:
    """Compute `panel` @ `matrix`, where the top square of `panel` is lower triangular."""
    if (size := len(matrix)) < MIN_WIDE_WEIGHTS:
        return panel @ matrix
    multiply_triangle = blas.get_blas_funcs("trmm", (panel,))
    top = multiply_triangle(1.0, panel[:size], matrix.T, side=1, lower=True, trans_a=True).T
    return top if len(panel) == size else np.vstack((top, panel[size:] @ matrix))


def _compute_weighted_product(left: Floats, right: Floats, weights: Floats) -> Floats:
    if not weights.any():
        return np.zeros((len(left), len(right)))
    product = None
    # A matrix times its own transpose takes half the time.
    is_symmetric = left is right and weights.min() >= 0
    factors = np.sqrt(weights) if is_symmetric else weights
    for rows in split_rows(len(weights), len(left), max(GRAM_BLOCK_CELLS, 1024 * len(left))):
        scaled = left[:, rows] * factors[rows]
        block = scaled @ (scaled if is_symmetric else right[:, rows]).T
        product = block if product is None else np.add(product, block, dtype=float)
    return product


def factorise_precision(gram: Floats, precisions: Floats) -> Floats | None:
    """Compute the lower Cholesky factor of `gram` + diag(`precisions`), if it exists."""
    matrix = gram.T.copy(order="F")  # `gram` is symmetric, and this avoids a transposing copy
    matrix.flat[:: len(matrix) + 1] += precisions
    factor, status = lapack.dpotrf(matrix, lower=True, overwrite_a=True)
    return factor if status == 0 and math.isfinite(factor[-1, -1]) else None


def solve_precision(factor: Floats, vector: Floats) -> Floats:
    return blas.dtrsv(factor, blas.dtrsv(factor, vector, lower=True), lower=True, trans=1)


def invert_factor(factor: Floats) -> Floats:
    return lapack.dtrtri(factor, lower=True)[0]


def multiply_rowwise(matrices: Floats, vectors: Floats) -> Floats:
    """Multiply each row's matrix (latent_count × latent_count × rows) by its vector."""
    return np.einsum("jkn,kn->jn", matrices, vectors)


@dataclass(frozen=True, eq=False)
class LatentProblem:
    """A likelihood and independent Gaussian priors on the weights; a precision of 0 is flat."""

    likelihood: Likelihood
    values: ParameterValues
    features: LatentFeatures
    precisions: Floats

    def compute_log_joint(self, weights: Floats, latent: Floats) -> Floats:
        """Compute the log likelihood plus the log prior, without `log_prior_constant`."""
        log_likelihood = self.likelihood.compute_log_density(latent, self.values).sum(axis=-1)
        return log_likelihood - 0.5 * (weights * weights) @ self.precisions

    def compute_gradient(self, weights: Floats, latent: Floats) -> Floats:
        gradient = self.features.to_weights(self.likelihood.compute_gradient(latent, self.values))
        return gradient - self.precisions * weights

    def factorise_curvature(self, curvature: Floats) -> Floats | None:
        return factorise_precision(self.features.compute_gram(curvature), self.precisions)

    def compute_log_volume(self, factor: Floats) -> float:
        """Compute the prior's normaliser times the volume of a Gaussian with this `factor`."""
        proper = self.precisions[self.precisions > 0]
        log_volume = 0.5 * np.log(proper).sum() - np.log(factor.diagonal()).sum()
        log_volume += 0.5 * (len(self.precisions) - len(proper)) * math.log(math.tau)
        return float(log_volume + self.likelihood.log_intercept_density)


@dataclass(frozen=True, eq=False)
class PosteriorMode:
    """`factor` is that of the posterior precision: the information's `gram` plus the prior's."""

    problem: LatentProblem
    weights: Floats
    latent: Floats
    log_joint: float
    factor: Floats
    gram: Floats

    @cached_property
    def hessian_factor(self) -> Floats:
        """The factor from the negative Hessian, or `factor` if that is not positive definite."""
        problem = self.problem
        if problem.likelihood.is_log_concave:
            return self.factor
        hessian = problem.likelihood.compute_negative_hessian(self.latent, problem.values)
        factor = problem.factorise_curvature(hessian)
        return self.factor if factor is None else factor

    @cached_property
    def inverse_factor(self) -> Floats:
        return invert_factor(self.factor)

    @property
    def effective_shares(self) -> Floats:
        """Each weight's contribution to γ: 1 minus its posterior over its prior variance."""
        variances = np.einsum("ij,ij->j", self.inverse_factor, self.inverse_factor)
        return 1 - variances * self.problem.precisions

    @property
    def log_evidence(self) -> float:
        """Laplace's approximation to the integral over the weights."""
        return self.log_joint + self.problem.compute_log_volume(self.factor)


class _Iterate(NamedTuple):
    weights: Floats
    latent: Floats
    log_joint: float


def find_mode(
    problem: LatentProblem,
    start: PosteriorMode | Floats | None = None,
    tolerance: float = TOLERANCE,
    max_iterations: int = MAX_ITERATIONS,
) -> PosteriorMode | None:
    """Maximise the posterior from a nearby mode, from latent values, or from the likelihood's own.

    Returns None if the curvature is singular or the iteration does not converge, as happens
    with flat priors on separated classes.
    """
    likelihood, values, features = problem.likelihood, problem.values, problem.features
    gram = factor = None
    if isinstance(start, PosteriorMode) and start.problem.features is features:
        log_joint = float(problem.compute_log_joint(start.weights, start.latent))
        current = _Iterate(start.weights, start.latent, log_joint)
        if features.is_wide:
            factor = factorise_precision(start.gram, problem.precisions)
        elif start.problem.values == values and likelihood.is_log_concave:
            gram = start.gram
    else:
        latent_start = start.latent if isinstance(start, PosteriorMode) else start
        current, factor = _choose_start(problem, latent_start)
    decrement = math.inf
    for iteration in range(max_iterations):
        if features.is_wide and factor is not None:
            current = _ascend_quasi_newton(problem, current, factor, tolerance)
        # The evidence needs the information's factor, so a wide problem tries that alone first.
        uses_information = likelihood.is_log_concave or (
            features.is_wide and iteration < MAX_SCORING_ITERATIONS
        )
        if not uses_information:
            hessian = likelihood.compute_negative_hessian(current.latent, values)
            factor = problem.factorise_curvature(hessian)
        if uses_information := uses_information or factor is None:
            if iteration or gram is None:
                gram = features.compute_gram(likelihood.compute_information(current.latent, values))
            factor = factorise_precision(gram, problem.precisions)
        if factor is None:
            return None
        gradient = problem.compute_gradient(current.weights, current.latent)
        step = solve_precision(factor, gradient)
        previous, decrement = decrement, gradient @ step
        if decrement < tolerance or previous <= decrement < 1e-6:
            break
        if (trial := _search_line(problem, current, step, decrement)) is None:
            if decrement > 1e-2:
                return None
            break  # rounding hides what is left to gain
        current = trial
    else:
        return None
    if not uses_information:
        gram = features.compute_gram(likelihood.compute_information(current.latent, values))
        if (factor := factorise_precision(gram, problem.precisions)) is None:
            return None
    return PosteriorMode(problem, *current, factor, gram)


def _search_line(
    problem: LatentProblem, current: _Iterate, step: Floats, decrement: float
) -> _Iterate | None:
    """Halve `step` until the density increases; None if it never does."""
    latent_step = problem.features.to_latent(step)
    if len(auxiliary := latent_step[problem.likelihood.mean_count :]):
        fraction = MAX_AUXILIARY_STEP / max(np.abs(auxiliary).max(), MAX_AUXILIARY_STEP)
        step, latent_step = fraction * step, fraction * latent_step
    for _ in range(MAX_HALVINGS):
        weights, latent = current.weights + step, current.latent + latent_step
        log_joint = float(problem.compute_log_joint(weights, latent))
        if log_joint > current.log_joint or decrement < 1e-6:  # rounding can hide so small a gain
            return _Iterate(weights, latent, log_joint)
        step, latent_step = step / 2, latent_step / 2
    return None


def _ascend_quasi_newton(
    problem: LatentProblem, current: _Iterate, factor: Floats, tolerance: float
) -> _Iterate:
    """Run L-BFGS preconditioned by an outdated `factor`, which needs no new Gram matrix."""
    gradient = problem.compute_gradient(current.weights, current.latent)
    history: list[tuple[Floats, Floats, float]] = []
    for _ in range(QUASI_NEWTON_STEPS):
        residual, coefficients = gradient.copy(), []
        for displacement, change, curvature in reversed(history):
            coefficients.append(displacement @ residual / curvature)
            residual -= coefficients[-1] * change
        step = solve_precision(factor, residual)
        for displacement, change, curvature in history:
            step += (coefficients.pop() - change @ step / curvature) * displacement
        if not (decrement := gradient @ step) > 0.1 * tolerance:
            break
        if (trial := _search_line(problem, current, step, decrement)) is None:
            break
        trial_gradient = problem.compute_gradient(trial.weights, trial.latent)
        displacement, change = trial.weights - current.weights, gradient - trial_gradient
        if (curvature := displacement @ change) > 0:
            history.append((displacement, change, curvature))
        current, gradient = trial, trial_gradient
    return current


def _choose_start(problem: LatentProblem, start: Floats | None) -> tuple[_Iterate, Floats | None]:
    """Take a scoring step from `start`, unless the intercepts alone have a higher density.

    Also returns the factor of that step.
    """
    likelihood, values, features = problem.likelihood, problem.values, problem.features
    latent = likelihood.estimate_latent() if start is None else start
    candidates = [np.zeros(features.weight_count)]
    intercepts = [columns.start for columns in features.slices[: likelihood.mean_count]]
    candidates[0][intercepts] = likelihood.estimate_intercepts()[: likelihood.mean_count]
    information = likelihood.compute_information(latent, values)
    if (factor := problem.factorise_curvature(information)) is not None:
        working = multiply_rowwise(information, latent) + likelihood.compute_gradient(
            latent, values
        )
        if start is None:  # residuals of zero say nothing about an auxiliary latent value
            working[likelihood.mean_count :] = 0.0
        candidates.append(solve_precision(factor, features.to_weights(working)))
    weights = np.array(candidates)
    latents = features.to_latent(weights)
    log_joints = np.nan_to_num(problem.compute_log_joint(weights, latents), nan=-np.inf)
    best = int(log_joints.argmax())
    return _Iterate(weights[best], latents[:, best], float(log_joints[best])), factor
