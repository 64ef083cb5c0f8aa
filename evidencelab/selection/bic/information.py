"""A, the mean Hessian of a row's negative log likelihood, and B, its score covariance.

For a correctly specified model A = B, so the eigenvalues of A⁻¹B are all near 1.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evidencelab.arrays import Floats
from evidencelab.inference.solvers.evaluation_points import tabulate_functions
from evidencelab.selection.bic.linearisation import MIN_INFORMATION, Linearisation

SINGULAR_TOLERANCE = 1e-13


@dataclass(frozen=True, eq=False)
class MatrixPair:
    """n·A and n·B, in any coordinates. `leverage` is the maximum over the rows."""

    a: Floats
    b: Floats
    leverage: float
    is_positive_definite: bool

    @cached_property
    def ratios(self) -> Floats | None:
        """The eigenvalues of A⁻¹B, ascending; None unless A is positive definite."""
        from scipy.linalg import eigh

        if not self.is_positive_definite:
            return None
        return eigh(self.b, self.a, eigvals_only=True) if len(self.a) else np.empty(0)

    @property
    def trace(self) -> float | None:
        return None if self.ratios is None else float(self.ratios.sum())

    @property
    def log_determinant(self) -> float | None:
        """log det(A⁻¹B); None if A is not positive definite or B is singular."""
        ratios = self.ratios
        if ratios is None or (ratios <= SINGULAR_TOLERANCE * ratios.max(initial=1)).any():
            return None
        return float(np.log(ratios).sum())


@dataclass(frozen=True, eq=False)
class InformationMatrices(MatrixPair):
    """In the linearisation's coordinates over s, then √(2n) log σ if it is estimated."""

    linearisation: Linearisation

    def compute_eigenvalues(self, reference: Linearisation) -> tuple[Floats, Floats]:
        """Compute the ascending eigenvalues of A and of B, standardised on `reference`.

        The coordinates are the weights of unit-variance features over s, log ℓ and log σ.
        """
        transform = self._compute_transform(reference)
        a, b = (compute_transformed_eigenvalues(matrix, transform) for matrix in (self.a, self.b))
        missing_eigenvalues = np.zeros(
            max(reference.parameter_count - self.linearisation.parameter_count, 0)
        )
        a, b = np.append(missing_eigenvalues, a), np.append(missing_eigenvalues, b)
        return np.sort(a), np.sort(b)

    def _compute_transform(self, reference: Linearisation) -> Floats:
        """Compute the map from standardised coordinates to those of `a` and `b`, over √n."""
        from scipy.linalg import block_diag

        linearisation, features = self.linearisation, self.linearisation.solution.factor.features
        feature_scales = np.linalg.norm(reference.solution.factor.features, axis=0)
        feature_scales = np.where(feature_scales > 0, feature_scales, np.inf) / math.sqrt(
            reference.design.row_count
        )
        intercept_precision = (
            linearisation.design.total_weight
            * reference.design.row_count
            / reference.design.total_weight
        )
        linear = block_diag(
            math.sqrt(intercept_precision) * np.eye(linearisation.intercept_count),
            (features @ linearisation.whitener).T @ features / feature_scales,
        )
        free_count = len(linearisation.model.free_indices)
        transform = block_diag(linear * math.sqrt(reference.variance), np.eye(free_count))
        if free_count:
            overlap = linearisation.shape_derivatives[0]
            transform[: linearisation.linear_count, -free_count:] = overlap
        transform /= math.sqrt(linearisation.variance * linearisation.design.row_count)
        return block_diag(
            transform, math.sqrt(2) * np.eye(len(self.a) - linearisation.parameter_count)
        )


def compute_information(linearisation: Linearisation) -> InformationMatrices:
    """Compute A, B and the maximum leverage at the least-squares fit."""
    design, parameter_count = linearisation.design, linearisation.parameter_count
    weights, sd = design.weights, math.sqrt(linearisation.variance)

    def evaluate_smooth_functions(z: Floats) -> Floats:
        """Return the mean and, on a trial grid, the log leverage, to test the grid's spacing."""
        if z is design.z:
            return linearisation.predict_mean(z)[None]
        block_leverages = [
            _compute_leverages(linearisation, linearisation.compute_jacobian(z[row_slice]))
            for row_slice in linearisation.split_rows(len(z))
        ]
        return np.array(
            [
                linearisation.predict_mean(z),
                np.log(np.concatenate(block_leverages) + 1 / design.row_count),
            ]
        )

    max_weight = 1.0 if weights is None else weights.max()
    points, values = tabulate_functions(
        design, evaluate_smooth_functions, np.array([2e-5 * sd / max_weight**0.5, 5e-3])
    )
    errors = (linearisation.solver.source.all.y - points.interpolate_to_rows(values[0])) / sd
    weighted_errors = errors if weights is None else errors * weights
    excess = weighted_errors * errors - 1
    squares = points.accumulate_to_points(weighted_errors * weighted_errors)
    cubes = points.accumulate_to_points(weighted_errors * excess)
    a, b = np.eye(parameter_count + 1), np.zeros((parameter_count + 1, parameter_count + 1))
    a[:parameter_count, :parameter_count] = linearisation.hessian
    leverages = np.empty(len(points.z))
    for row_slice in linearisation.split_rows(len(points.z)):
        jacobian = linearisation.compute_jacobian(points.z[row_slice])
        leverages[row_slice] = _compute_leverages(linearisation, jacobian)
        b[parameter_count, :parameter_count] += (
            cubes[row_slice] @ jacobian / math.sqrt(2 * design.row_count)
        )
        jacobian *= np.sqrt(np.maximum(squares[row_slice], 0))[:, None]
        b[:parameter_count, :parameter_count] += jacobian.T @ jacobian
    b[:-1, -1], b[-1, -1] = b[-1, :-1], excess @ excess / (2 * design.row_count)
    leverages = points.interpolate_to_rows(leverages)
    max_leverage = (leverages if weights is None else leverages * weights).max()
    parameter_slice = slice(parameter_count + (design.noise is None))
    return InformationMatrices(
        a[parameter_slice, parameter_slice],
        b[parameter_slice, parameter_slice],
        min(float(max_leverage), 1.0),
        linearisation.min_information > MIN_INFORMATION,
        linearisation,
    )


def _compute_leverages(linearisation: Linearisation, jacobian: Floats) -> Floats:
    linear = jacobian[:, : linearisation.linear_count]
    return np.einsum("ij,ij->i", linear, linear)


def compute_transformed_eigenvalues(matrix: Floats, transform: Floats) -> Floats:
    """Compute the eigenvalues of TᵀMT from a square root, which keeps small ones accurate."""
    scales = np.sqrt(np.abs(matrix.diagonal()))
    scales[scales == 0] = 1.0
    eigenvalues, eigenvectors = np.linalg.eigh(matrix / scales / scales[:, None])
    is_positive = eigenvalues > SINGULAR_TOLERANCE
    root = (eigenvectors[:, is_positive] * np.sqrt(eigenvalues[is_positive])).T * scales
    return np.append(np.zeros((~is_positive).sum()), np.linalg.svdvals(root @ transform) ** 2)
