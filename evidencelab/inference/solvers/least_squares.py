"""Rank-revealing least squares on a model's features."""

import math
from dataclasses import dataclass

import numpy as np

from evidencelab.arrays import Floats
from evidencelab.inference.solvers.backends.base import SolverPlan
from evidencelab.inference.solvers.dispatch import Solver
from evidencelab.inference.solvers.gram_factor import GramFactor
from evidencelab.models.model import Covariance, HyperparameterPoint, Model

MAX_CONDITION_NUMBER = 1e8
RANK_TOLERANCE = 1e-11


@dataclass(frozen=True, eq=False)
class LeastSquaresSolution:
    """Least squares on one set of features. `whitener` makes centred features orthonormal."""

    factor: GramFactor
    weights: Floats
    whitener: Floats
    residual_squares: float
    condition: float
    redundant: list[int]


def solve_least_squares(solver: Solver, point: HyperparameterPoint) -> LeastSquaresSolution:
    """Solve for the weights at `point` by a rank-revealing SVD of the features."""
    covariance = Covariance(solver.model, point)
    solver.start_step(SolverPlan(covariance, solver.features, solver.design.row_count))
    factor = solver.get_factor(covariance)
    is_used = np.ones(len(factor.means), dtype=bool)
    for member, feature_slice in zip(
        solver.model.components, covariance.feature_slices, strict=True
    ):
        is_used[feature_slice][member.component.find_redundant_features()] = False
    norms = np.linalg.norm(factor.features[:, is_used], axis=0)
    norms[norms == 0] = 1.0
    features = factor.features[:, is_used] / norms
    padded = np.vstack((features, np.zeros((max(0, len(norms) - len(features)), len(norms)))))
    left_vectors, singular_values, right_vectors = factor.get_decomposition(
        "least squares", is_used.tobytes(), lambda: np.linalg.svd(padded, full_matrices=False)
    )
    rank = int((singular_values > RANK_TOLERANCE * singular_values.max(initial=0)).sum())
    left_vectors = left_vectors[: len(features), :rank]
    whitener = np.zeros((len(is_used), rank))
    whitener[is_used] = (right_vectors[:rank] / singular_values[:rank, None] / norms).T
    projections = factor.target @ left_vectors
    orthogonal_residual = factor.target - left_vectors @ projections
    is_collinear = np.abs(right_vectors[rank:]).max(axis=0, initial=0) > 1e-6
    return LeastSquaresSolution(
        factor=factor,
        weights=whitener @ projections,
        whitener=whitener,
        residual_squares=factor.residual_offset
        - solver.design.noise_floor_squares
        + float(orthogonal_residual @ orthogonal_residual),
        condition=float(singular_values[0] / singular_values[-1])
        if rank == len(norms) > 0
        else math.inf,
        redundant=np.flatnonzero(is_used)[is_collinear].tolist(),
    )


def list_redundant_labels(model: Model, solution: LeastSquaresSolution) -> tuple[str, ...]:
    labels = [
        label
        for bound_component in model.components
        for label in bound_component.component.get_feature_labels()
    ]
    return tuple(labels[index] for index in solution.redundant)
