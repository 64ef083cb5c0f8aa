"""The least-squares fit, and its derivatives with respect to the parameters."""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from evidencelab.arrays import Floats, split_rows
from evidencelab.inference.solvers.dispatch import Solver
from evidencelab.inference.solvers.least_squares import solve_least_squares
from evidencelab.models.model import Covariance, HyperparameterPoint, Model
from evidencelab.models.terms.radial import compute_exponents
from evidencelab.models.terms.rbf import RadialBases

MIN_INFORMATION = 1e-4
"""Below this information (a standard error above 100), log ℓ is treated as unidentified."""
CACHE_CELLS = 100_000


def require_shape_derivatives(model: Model) -> None:
    for bound_component in model.components:
        shapes = model.shapes[bound_component.shapes]
        free_names = [shape.name for shape in shapes if shape.fixed_value is None]
        if free_names and not isinstance(bound_component.component, RadialBases):
            raise NotImplementedError(
                f"{type(bound_component.component).__name__} has no feature derivative "
                "with respect to "
                f"{', '.join(free_names)}; fix the value or add the derivative to Linearisation."
            )


class Linearisation:
    """The fit at `point`, in coordinates that are well conditioned for collinear features.

    The coordinates are the intercept, the weights of orthonormal features, and each free log ℓ
    combined with the change of weights that best compensates for it. `variance` is s², or the known
    σ_y².

    Raises NotImplementedError if a component with a free shape parameter has no derivative here.
    """

    def __init__(self, solver: Solver, point: HyperparameterPoint) -> None:
        self.solver, self.design, self.model = solver, solver.design, solver.model
        require_shape_derivatives(self.model)
        self.covariance = Covariance(self.model, point)
        self.solution = solve_least_squares(solver, point)
        noise = self.design.noise
        residual_squares = self.solution.residual_squares
        self.variance = residual_squares / self.design.row_count if noise is None else noise**2
        self.whitener = self.solution.whitener
        self.intercept_count = int(not self.design.raw)
        self.linear_count = self.intercept_count + self.whitener.shape[1]
        self.parameter_count = self.linear_count + len(self.model.free_indices)

    def split_rows(self, row_count: int) -> list[slice]:
        feature_count = len(self.whitener)
        return split_rows(
            row_count,
            (feature_count + 2) * (1 + len(self.model.free_indices)),
            max(CACHE_CELLS, feature_count**2),
        )

    def predict_mean(self, z: Floats) -> Floats:
        """Predict the mean at the rows `z`, excluding the design's offset."""
        weights = self.solution.weights
        block_means = [
            self.covariance.compute_features(z[row_slice]) @ weights
            for row_slice in self.split_rows(len(z))
        ]
        return np.concatenate(block_means) - self.solution.factor.means @ weights

    def compute_jacobian(self, z: Floats) -> Floats:
        """Compute ∂mean/∂coordinate (rows × `parameter_count`) at the rows `z`.

        The first `linear_count` columns are orthonormal on the weighted training rows.
        """
        features = self.covariance.compute_features(z)
        jacobian = np.empty((len(z), self.parameter_count))
        jacobian[:, self.intercept_count : self.linear_count] = (
            features - self.solution.factor.means
        ) @ self.whitener
        jacobian[:, : self.intercept_count] = self.design.total_weight**-0.5
        if self.model.free_indices:
            compensation = jacobian[:, : self.linear_count] @ self.shape_derivatives[0]
            jacobian[:, self.linear_count :] = (
                self._compute_shape_jacobian(z, features) - compensation
            )
        return jacobian

    @cached_property
    def hessian(self) -> Floats:
        """The exact Hessian of half the residual sum of squares."""
        hessian = np.eye(self.parameter_count)
        if self.model.free_indices:
            overlap, mixed_derivatives, second_derivatives = self.shape_derivatives
            rows = self.solver.get_rows(self.covariance)
            shape_slice = slice(self.linear_count, None)
            hessian[shape_slice, shape_slice] = (
                overlap.T @ mixed_derivatives + mixed_derivatives.T @ overlap - second_derivatives
            )
            hessian[: self.linear_count, shape_slice] = -mixed_derivatives
            hessian[shape_slice, : self.linear_count] = -mixed_derivatives.T
            weight_compensation = self.whitener @ overlap[self.intercept_count :]
            intercept_overlap = (
                overlap[: self.intercept_count].sum(axis=0) * self.design.total_weight**-0.5
            )
            for row_slice in self.split_rows(len(rows)):
                features = self.covariance.compute_features(rows.z[row_slice])
                orthogonal_gradients = (
                    self._compute_shape_jacobian(rows.z[row_slice], features) - intercept_overlap
                )
                orthogonal_gradients -= (
                    features - self.solution.factor.means
                ) @ weight_compensation
                hessian[shape_slice, shape_slice] += (
                    orthogonal_gradients.T * rows.precisions[row_slice]
                ) @ orthogonal_gradients
        return hessian

    @cached_property
    def min_information(self) -> float:
        """The smallest eigenvalue of the profile information of the free log ℓ."""
        cross_block, shape_block = np.split(
            self.hessian[:, self.linear_count :], [self.linear_count]
        )
        curvatures = np.linalg.eigvalsh(shape_block - cross_block.T @ cross_block) / self.variance
        return float(curvatures.min(initial=math.inf))

    @cached_property
    def shape_derivatives(self) -> tuple[Floats, Floats, Floats]:
        """With U orthonormal, μ the mean and e the residuals: Uᵀ∂μ, ∂Uᵀe and eᵀ∂²μ, by log ℓ."""
        rows, weights = self.solver.get_rows(self.covariance), self.solution.weights
        shape_count, free = len(self.model.shapes), self.model.free_indices
        overlap, intercept_overlap = np.zeros((len(weights), len(free))), np.zeros(len(free))
        mixed_derivatives = np.zeros((len(weights), shape_count))
        second_derivatives = np.zeros((shape_count, shape_count))
        for row_slice in self.split_rows(len(rows)):
            z, precisions = rows.z[row_slice], rows.precisions[row_slice]
            features = self.covariance.compute_features(z)
            centred = features - self.solution.factor.means
            weighted_residuals = precisions * (rows.y[row_slice] - centred @ weights)
            gradients = self._compute_shape_jacobian(z, features) * precisions[:, None]
            overlap += centred.T @ gradients
            intercept_overlap += gradients.sum(axis=0)
            for feature_slice, shapes, basis_values, distances in iterate_radial_components(
                self.covariance, z, features
            ):
                # ∂φ = φd and ∂d = −2d, where d is the squared distance in bandwidths.
                derivatives = distances * (basis_values * weighted_residuals[:, None])
                mixed_derivatives[feature_slice, shapes] += derivatives.sum(axis=1).T
                derivatives = (derivatives * weights[feature_slice]).reshape(len(derivatives), -1)
                second_derivatives[shapes, shapes] += (
                    derivatives @ distances.reshape(len(derivatives), -1).T
                )
                second_derivatives[shapes, shapes] -= 2 * np.diag(derivatives.sum(axis=1))
        intercept_row = (
            intercept_overlap[None][: self.intercept_count] * self.design.total_weight**-0.5
        )
        return (
            np.vstack((intercept_row, self.whitener.T @ overlap)),
            np.vstack((0 * intercept_row, self.whitener.T @ mixed_derivatives[:, free])),
            second_derivatives[np.ix_(free, free)],
        )

    def _compute_shape_jacobian(self, z: Floats, features: Floats) -> Floats:
        """Compute ∂mean/∂log ℓ at fixed weights."""
        gradients = np.zeros((len(self.model.shapes), len(z)))
        for feature_slice, shapes, basis_values, distances in iterate_radial_components(
            self.covariance, z, features
        ):
            gradients[shapes] = (distances * basis_values) @ self.solution.weights[feature_slice]
        return gradients[self.model.free_indices].T


def iterate_radial_components(
    covariance: Covariance, z: Floats, features: Floats
) -> Iterator[tuple[slice, slice, Floats, Floats]]:
    """Yield each radial component's feature slice, shape slice, φ, and d for each shape."""
    components = zip(covariance, covariance.feature_slices, strict=True)
    for (bound_component, values, _), feature_slice in components:
        if isinstance(component := bound_component.component, RadialBases):
            rows = component.scale_inputs(z[:, bound_component.columns], values)
            centres = component.scale_inputs(component.centres, values)
            masks = (component.shape_index_by_column == index for index in range(len(values)))
            exponents = [compute_exponents(rows[:, mask], centres[:, mask]) for mask in masks]
            basis_values = features[:, feature_slice] + component.is_broad(values)
            yield feature_slice, bound_component.shapes, basis_values, -2 * np.array(exponents)
