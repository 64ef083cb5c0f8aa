"""The evidence and its gradient for Matérn processes plus finite terms, in linear time.

The Kalman filter whitens the features, the intercept and y; a small dense system does the rest.
"""

import math
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from evidencelab.arrays import Floats, split_rows
from evidencelab.inference.solvers.gradients import GradientSystem
from evidencelab.inference.solvers.markov.dynamics import (
    MAX_DISTANCE,
    Dynamics,
    compute_diffusion,
    compute_trace,
)
from evidencelab.inference.solvers.markov.kalman import KalmanFilter
from evidencelab.inference.solvers.markov.scan import multiply_matrices
from evidencelab.inference.solvers.row_compression import Rows
from evidencelab.models.model import Covariance, Model
from evidencelab.models.terms.stationary import MaternProcess

MAX_BATCH_CELLS = 200_000
MAX_SECOND_SIGNAL = 1e13
"""Two processes with ρw above this cannot be separated in double precision."""


class MarkovLayout:
    """`rows` sorted along the input of `processes`, which maps component indices to processes."""

    def __init__(self, model: Model, rows: Rows, processes: dict[int, MaternProcess]) -> None:
        self.processes, self.process_indices = processes, list(processes)
        self.finite_indices = [i for i in range(len(model.components)) if i not in processes]
        columns = model.components[self.process_indices[0]].columns
        self.column = int(np.arange(rows.z.shape[1])[columns][0])
        self.order = np.argsort(rows.z[:, self.column], kind="stable")
        weights = None if rows.weights is None else rows.weights[self.order]
        self.rows = Rows(
            rows.z[self.order], rows.y[self.order], weights, rows.centred, rows.residual_offset
        )
        self.inputs = np.ascontiguousarray(self.rows.z[:, self.column])
        self.gaps = np.append(np.diff(self.inputs), np.inf)
        self.state_sizes = [process.state_size for process in processes.values()]


class MarkovProblem:
    """The parts of the computation that depend on the shape parameters but not on any ρ.

    `columns` holds the centred features, then the intercept outside raw mode, then y.
    """

    def __init__(self, layout: MarkovLayout, covariance: Covariance) -> None:
        self.layout, self.covariance, self.rows = layout, covariance, layout.rows
        self.members = [(bound, values) for bound, values, _ in covariance]
        rates = [
            process.compute_decay_rate(self.members[index][1])
            for index, process in layout.processes.items()
        ]
        self.dynamics = Dynamics(layout.state_sizes, rates)
        self.transitions, self.noises = self.dynamics.compute_steps(layout.gaps[None])
        self.feature_blocks = self.compute_feature_blocks(self.rows.z)
        counts = [block.shape[1] for block in self.feature_blocks]
        self.feature_components = np.repeat(np.array(layout.finite_indices, int), counts)
        self.feature_count = sum(counts)
        self.columns = self.stack_columns(self.feature_blocks, len(self.rows))
        self.means = np.zeros(len(self.columns))
        if self.rows.centred:
            features = self.columns[: self.feature_count]
            self.means[: len(features)] = features @ self.rows.precisions / self.rows.total_weight
            features -= self.means[: len(features), None]
        self.columns[-1] = self.rows.y

    def compute_feature_blocks(self, z: Floats) -> list[Floats]:
        members = (self.members[index] for index in self.layout.finite_indices)
        return [bound.component.compute_features(z[:, bound.columns], v) for bound, v in members]

    def stack_columns(self, feature_blocks: list[Floats], row_count: int) -> Floats:
        """Lay out uncentred `feature_blocks` like `columns`, with zeros for y."""
        columns = np.zeros((self.feature_count + self.rows.centred + 1, row_count))
        if feature_blocks:
            np.concatenate([block.T for block in feature_blocks], out=columns[: self.feature_count])
        columns[self.feature_count : -1] = 1.0
        return columns

    @cached_property
    def process_traces(self) -> Floats:
        """Processes × (trace, its derivative by log ℓ)."""
        rows, gaps = self.rows, self.layout.gaps[:-1]
        pairs = zip(self.dynamics.rates, self.dynamics.state_sizes, strict=True)
        return np.array(
            [compute_trace(gaps * rate, rows.precisions, p, rows.centred) for rate, p in pairs]
        )

    @cached_property
    def traces(self) -> Floats:
        traces = np.zeros(len(self.members))
        squares = np.square(self.columns[: self.feature_count]) @ self.rows.precisions
        np.add.at(traces, self.feature_components, squares)
        traces[self.layout.process_indices] = self.process_traces[:, 0]
        return traces

    def solve_batch(self, ratios: Floats, use_gram: bool = False) -> list[MarkovSolution | None]:
        """Solve for each column of `ratios` (components × batch); None where rounding prevents it.

        Only a batch of one supports anything beyond the evidence.
        """
        process_ratios, batch_size = ratios[self.layout.process_indices], ratios.shape[1]
        noises = self.dynamics.scale_noises(self.noises, process_ratios)
        kalman = KalmanFilter(self.dynamics, self.transitions, noises, self.rows.precisions)
        columns = np.tile(self.columns, batch_size) if batch_size > 1 else self.columns
        states, innovations = kalman.predict_states(columns)
        whitened = (innovations * np.sqrt(kalman.precisions)).reshape(len(columns), batch_size, -1)
        second_ratios = np.sort(process_ratios, axis=0)[:-1].max(axis=0, initial=0)
        solutions: list[MarkovSolution | None] = []
        for index, log_determinant in enumerate(kalman.log_determinants.tolist()):
            amplitudes = np.sqrt(ratios[self.feature_components, index])
            triangle = None
            if math.isfinite(log_determinant) and (
                second_ratios[index] * self.rows.total_weight < MAX_SECOND_SIGNAL * len(self.rows)
            ):
                triangle = _triangulate_columns(whitened[:, index], amplitudes, use_gram)
            solutions.append(
                None
                if triangle is None
                else MarkovSolution(self, kalman, states, triangle, amplitudes, log_determinant)
            )
        return solutions


class MarkovSolution:
    """`triangle` is the Cholesky factor of columnsᵀ C⁻¹ columns plus the weights' precision."""

    def __init__(
        self,
        problem: MarkovProblem,
        kalman: KalmanFilter,
        states: Floats,
        triangle: Floats,
        amplitudes: Floats,
        filter_log_determinant: float,
    ) -> None:
        self.problem, self.kalman, self.states = problem, kalman, states
        self.triangle, self.amplitudes, rows = triangle, amplitudes, problem.rows
        pivots = np.abs(triangle.diagonal())
        self.quadratic_form = rows.residual_offset + float(pivots[-1]) ** 2
        self.log_determinant = (
            filter_log_determinant
            + 2 * float(np.log(pivots[:-1]).sum() + np.log(amplitudes).sum())
            - rows.centred * math.log(rows.total_weight)
        )

    @cached_property
    def transform(self) -> Floats:
        """Maps `columns` to a root of the weights' covariance, and last to y − Φw − b."""
        triangle = self.triangle.copy()
        triangle[-1, -1] = 1.0
        return np.asarray(lapack.dtrtri(triangle)[0].T)

    def smooth_columns(self, transform: Floats) -> tuple[Floats, Floats, Floats]:
        """Compute the predicted states, innovations and adjoints of `transform` @ `columns`."""
        shape = self.states.shape
        states = (transform @ self.states.reshape(len(self.states), -1)).reshape(-1, *shape[1:])
        observed = self.kalman.dynamics.observe_states(np.moveaxis(self.states, 2, 0))
        innovations = transform @ (self.problem.columns - observed)
        return states, innovations, self.kalman.compute_adjoints(innovations)


class MarkovDecomposition:
    """A `Decomposition` that filters once per ρ."""

    scan_step = 3.0

    def __init__(self, problem: MarkovProblem) -> None:
        self.problem, self.variance_ratios = problem, problem.covariance.variance_ratios

    @property
    def trace(self) -> float:
        return float(self.problem.traces @ self.variance_ratios)

    def solve_at_ratio(self, log_ratio: float) -> MarkovSolution | None:
        return self.problem.solve_batch(self.variance_ratios[:, None] * math.exp(log_ratio))[0]

    def compute_terms(self, log_ratios: Floats) -> tuple[Floats, Floats]:
        problem, ratios = self.problem, np.outer(self.variance_ratios, np.exp(log_ratios))
        cell_count = problem.noises.size + problem.columns.size * problem.dynamics.size
        terms = [
            (solution.quadratic_form, solution.log_determinant) if solution else (1.0, math.inf)
            for batch in split_rows(len(log_ratios), cell_count, MAX_BATCH_CELLS)
            for solution in problem.solve_batch(ratios[:, batch])
        ]
        quadratic_form, log_determinant = np.reshape(terms, (-1, 2)).T
        return quadratic_form, log_determinant


class MarkovSystem(GradientSystem):
    """Up to constants, d log p = d(−½ log|C| − ½ Σ xᵀC⁻¹x) over the transformed columns x."""

    def __init__(self, problem: MarkovProblem, use_gram: bool) -> None:
        self.problem, self.use_gram, self.traces = problem, use_gram, problem.traces

    def compute_terms(self, ratios: Floats) -> tuple[float, float] | None:
        if (solution := self.problem.solve_batch(ratios[:, None], self.use_gram)[0]) is None:
            return None
        self.solution, self.ratios = solution, ratios
        return solution.quadratic_form, solution.log_determinant

    def compute_ratio_gradient(self, variance: float) -> Floats:
        problem, solution, kalman = self.problem, self.solution, self.solution.kalman
        self.transform = solution.transform.copy()
        self.transform[-1] /= math.sqrt(variance)
        self.states, self.innovations, self.adjoints = solution.smooth_columns(self.transform)
        self.covariance_gradient = _sum_outer_products(self.adjoints, self.adjoints)
        self.covariance_gradient -= kalman.adjoint_covariances
        gradient = np.zeros(len(self.ratios))
        weights = self.transform[:, : problem.feature_count] / solution.amplitudes
        np.add.at(gradient, problem.feature_components, np.square(weights).sum(axis=0) - 1)
        products = (self.covariance_gradient * np.roll(kalman.noises, 1, axis=2)).sum(axis=(1, 2))
        gradient[problem.layout.process_indices] = [
            products[block].sum() for block in problem.dynamics.blocks
        ]
        return 0.5 * gradient

    def compute_shape_gradient(self, variance: float, trace_costs: Floats) -> Floats:
        problem, layout = self.problem, self.problem.layout
        gradient = np.zeros(len(problem.covariance.point.shapes))
        # A longer gap s moves a predicted mean m by F m, and its covariance P by F P + P Fᵀ + q.
        by_drift = _sum_outer_products(self.adjoints, self.states)
        by_drift += multiply_matrices(self.covariance_gradient, self.solution.kalman.covariances)
        for position, index in enumerate(layout.process_indices):
            block, rate = problem.dynamics.blocks[position], problem.dynamics.rates[position]
            last, diffusion = block.stop - 1, compute_diffusion(block.stop - block.start)
            by_distance = np.trace(by_drift[block, block], 1) - np.trace(by_drift[block, block])
            by_distance += self.ratios[index] * diffusion / 2 * self.covariance_gradient[last, last]
            distances = layout.gaps[:-1] * rate
            gradient[problem.members[index][0].shapes] = (
                -(distances * (distances < MAX_DISTANCE)) @ by_distance[1:]
                - trace_costs[index] * problem.process_traces[position, 1]
            )
        if len(gradient) > len(layout.processes):
            self._add_feature_gradients(gradient, trace_costs)
        return gradient

    def _add_feature_gradients(self, gradient: Floats, trace_costs: Floats) -> None:
        problem, rows = self.problem, self.problem.rows
        duals = self.solution.kalman.compute_duals(self.innovations, self.adjoints)
        for index, features in zip(
            problem.layout.finite_indices, problem.feature_blocks, strict=True
        ):
            bound, values = problem.members[index]
            if len(values):
                own = np.flatnonzero(problem.feature_components == index)
                adjoint = -self.transform[:, own].T @ duals
                adjoint -= problem.columns[own] * (2 * trace_costs[index] * rows.precisions)
                gradient[bound.shapes] = bound.component.compute_feature_gradient(
                    rows.z[:, bound.columns], values, features, adjoint.T
                )


def compute_process_terms(
    rows: Rows, state_size: int, rates: Floats, ratios: Floats
) -> tuple[Floats, Floats]:
    """Compute Q and D of one process on sorted `rows`, for each pair of `rates` and `ratios`."""
    gaps, columns = (
        np.append(np.diff(rows.z[:, 0]), np.inf),
        np.vstack((np.ones(len(rows)), rows.y)),
    )
    terms = np.empty((2, len(rates)))
    for batch in split_rows(len(rates), len(rows) * state_size**2, MAX_BATCH_CELLS):
        dynamics = Dynamics([state_size], [rates[batch, None]])
        transitions, noises = dynamics.compute_steps(gaps)
        kalman = KalmanFilter(dynamics, transitions, noises * ratios[batch, None], rows.precisions)
        innovations = kalman.predict_states(np.tile(columns, kalman.batch_size))[1]
        ones, y = (innovations * np.sqrt(kalman.precisions)).reshape(2, kalman.batch_size, -1)
        terms[1, batch] = kalman.log_determinants
        if rows.centred:
            precisions = np.vecdot(ones, ones)
            y -= ones * (np.vecdot(ones, y) / precisions)[:, None]
            terms[1, batch] += np.log(precisions / rows.total_weight)
        terms[0, batch] = rows.residual_offset + np.vecdot(y, y)
    return terms[0], np.where(np.isfinite(terms[1]), terms[1], np.inf)


def _sum_outer_products(left: Floats, right: Floats) -> Floats:
    """Sum over the columns of two arrays of states, giving states × states × rows."""
    size = left.shape[2]
    return np.array(
        [
            [np.einsum("cn,cn->n", left[:, :, i], right[:, :, j]) for j in range(size)]
            for i in range(size)
        ]
    )


def _triangulate_columns(whitened: Floats, amplitudes: Floats, use_gram: bool) -> Floats | None:
    """Factorise the Gram matrix of `whitened` plus 1/`amplitudes`² on its leading diagonal."""
    size, indices = len(whitened), np.arange(len(amplitudes))
    if use_gram and len(amplitudes):
        gram = whitened @ whitened.T
        gram[indices, indices] += amplitudes**-2
        triangle, info = lapack.dpotrf(gram.T, overwrite_a=True)
        return None if info else triangle
    prior = np.zeros((size, size), order="F")
    prior[indices, indices] = 1 / amplitudes
    triangle = lapack.dtpqrt(0, min(16, size), prior, whitened.T, True, True)[0]
    return triangle if np.isfinite(triangle).all() and triangle.diagonal()[:-1].all() else None
