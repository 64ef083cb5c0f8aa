"""The posterior of f at any input, from the Kalman filter and smoother at the fitted rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evidencelab.arrays import Floats, Integers, split_rows
from evidencelab.inference.solvers.markov.kalman import Recurrence
from evidencelab.inference.solvers.markov.scan import (
    compute_roots,
    multiply_vectors,
    update_covariances,
)
from evidencelab.inference.solvers.markov.system import MarkovDecomposition, MarkovSolution
from evidencelab.inference.solvers.partial_dependence import Averaging, linearise_average
from evidencelab.inference.solvers.posterior import Posterior
from evidencelab.inference.solvers.spectrum import solve_at_nearest_ratio


@dataclass(frozen=True, eq=False)
class Interpolation:
    """The mean at each input is `state_weights`·m + `adjoint_weights`·r, each states × inputs.

    m is the filtered state at the row in `anchors`, and r the adjoint at the following row.
    """

    anchors: Integers
    state_weights: Floats
    adjoint_weights: Floats
    variances: Floats

    def compute_means(self, smoothed: tuple[Floats, Floats]) -> Floats:
        """Compute the means (columns × inputs) from the result of `Smoother.smooth_columns`."""
        states, adjoints = smoothed
        following = np.minimum(self.anchors + 1, states.shape[1] - 1)
        means = np.zeros((len(states), len(self.anchors)))
        for index, weights in enumerate(self.state_weights):
            means += states[:, self.anchors, index] * weights
            means += adjoints[:, following, index] * self.adjoint_weights[index]
        return means


class Smoother:
    """The posterior at one ρ. The processes are conditioned on the weights, then averaged."""

    def __init__(self, solution: MarkovSolution) -> None:
        self.solution, self.problem, self.kalman = solution, solution.problem, solution.kalman
        self.dynamics, self.inputs = self.problem.dynamics, self.problem.layout.inputs
        self.prior = self.kalman.noises[:, :, -1]
        self.ratios = self.prior.diagonal()[self.dynamics.observation > 0]

    @cached_property
    def smoothed_residual(self) -> tuple[Floats, Floats]:
        return self._filter_states(*self.solution.smooth_columns(self.solution.transform[-1:]))

    @cached_property
    def smoothed_columns(self) -> tuple[Floats, Floats]:
        return self._filter_states(*self.solution.smooth_columns(self.solution.transform))

    def build_interpolation(
        self, inputs: Floats, observation: Floats | None = None
    ) -> Interpolation:
        """Interpolate the sum of the processes, or the one that `observation` selects."""
        kalman, rows = self.kalman, self.inputs
        observation = self.dynamics.observation if observation is None else observation
        anchors = np.maximum(np.searchsorted(rows, inputs, side="right") - 1, 0)
        following = np.minimum(anchors + 1, len(rows) - 1)
        offsets = inputs - rows[anchors]
        transitions, noises = self._compute_steps(np.abs(offsets))
        state_weights = np.tensordot(observation, transitions, 1)
        noise_covariances = np.tensordot(observation, noises, 1)
        # Before the first row the process is extrapolated backwards, which avoids the prior's ρ.
        if (is_before := offsets < 0).any():
            lagged = np.einsum("ijn,j->in", transitions[..., is_before], self.prior @ observation)
            state_weights[:, is_before] = np.linalg.solve(self.prior, lagged)
        scales = np.sqrt(kalman.weights[anchors])
        filtered = update_covariances(
            kalman.covariances[..., anchors], np.outer(self.dynamics.observation, scales)[None]
        )
        state_covariances = multiply_vectors(filtered, state_weights)
        remaining = self.dynamics.compute_steps(np.maximum(rows[following] - inputs, 0))[0]
        adjoint_weights = multiply_vectors(kalman.transitions[..., anchors], state_covariances)
        adjoint_weights += multiply_vectors(remaining, noise_covariances) * ~is_before
        adjoint_weights *= following > anchors
        explained = multiply_vectors(kalman.adjoint_covariances[..., following], adjoint_weights)
        variances = (state_weights * state_covariances - adjoint_weights * explained).sum(axis=0)
        variances += observation @ noise_covariances
        return Interpolation(anchors, state_weights, adjoint_weights, np.maximum(variances, 0))

    def compute_moments(
        self, columns: Floats, inputs: Floats, return_variance: bool
    ) -> tuple[Floats, Floats]:
        """Compute the moments of the processes at `inputs` plus the weights times `columns`."""
        interpolation = self.build_interpolation(inputs)
        if not return_variance:
            means = interpolation.compute_means(self.smoothed_residual)[0]
            return means - self.solution.transform[-1] @ columns, np.zeros(len(inputs))
        errors = (
            interpolation.compute_means(self.smoothed_columns) - self.solution.transform @ columns
        )
        return errors[-1], interpolation.variances + np.square(errors[:-1]).sum(axis=0)

    def compute_averaged_moments(
        self, columns: Floats, inputs: Floats, weights: Floats
    ) -> tuple[Floats, Floats]:
        """The same for averages of the processes over `inputs`, one per row of `weights`."""
        interpolation = self.build_interpolation(inputs)
        errors = interpolation.compute_means(self.smoothed_columns) @ weights.T
        errors = errors - self.solution.transform @ columns
        variances = np.vecdot(weights @ self._compute_kernel(inputs, inputs), weights)
        for chunk in split_rows(len(weights), len(self.inputs), 4_000_000):
            blocks = split_rows(len(self.inputs), len(inputs))
            kernel = np.hstack(
                [weights[chunk] @ self._compute_kernel(inputs, self.inputs[b]) for b in blocks]
            )
            innovations = self.kalman.predict_states(kernel)[1]
            variances[chunk] -= np.square(innovations) @ self.kalman.precisions
        # The subtraction cancels if ρ is very large, and perfect correlation bounds its result.
        variances = np.clip(variances, 0, np.square(weights @ np.sqrt(interpolation.variances)))
        return errors[-1], variances + np.square(errors[:-1]).sum(axis=0)

    def sample_deviation(self, columns: Floats, inputs: Floats, rng: np.random.Generator) -> Floats:
        """Subtract from a prior draw its posterior mean given simulated data (Matheron's rule)."""
        all_inputs, kalman = np.concatenate((self.inputs, inputs)), self.kalman
        order = np.argsort(all_inputs, kind="stable")
        transitions, noises = self._compute_steps(np.append(np.diff(all_inputs[order]), np.inf))
        roots = compute_roots(np.roll(noises, 1, axis=2)).swapaxes(0, 1)
        sources = multiply_vectors(roots, rng.standard_normal(roots.shape[1:]))
        states = Recurrence(transitions).solve(np.ascontiguousarray(sources.T)[None])[0]
        values = np.empty(len(order))
        values[order] = self.dynamics.observe_states(states.T)
        data, draw = np.split(values, [len(self.inputs)])
        data += rng.standard_normal(len(data)) / np.sqrt(kalman.weights)
        predicted, innovations = kalman.predict_states(data[None])
        smoothed = self._filter_states(predicted, innovations, kalman.compute_adjoints(innovations))
        transform = np.append(rng.standard_normal(len(columns) - 1), 0.0) @ self.solution.transform
        shifted = self._filter_states(*self.solution.smooth_columns(transform[None]))
        interpolation = self.build_interpolation(inputs)
        draw += transform @ columns - interpolation.compute_means(shifted)[0]
        return np.asarray(draw - interpolation.compute_means(smoothed)[0])

    def compute_residuals(self) -> tuple[Floats, Floats]:
        """Compute each sorted row's residual and 1 − leverage."""
        kalman = self.kalman
        duals = kalman.compute_duals(*self.solution.smooth_columns(self.solution.transform)[1:])
        diagonal = kalman.compute_inverse_diagonal() - np.square(duals[:-1]).sum(axis=0)
        return duals[-1] / kalman.weights, diagonal / kalman.weights

    def _filter_states(
        self, predicted: Floats, innovations: Floats, adjoints: Floats
    ) -> tuple[Floats, Floats]:
        for index, gains in enumerate(self.kalman.filter_gains):
            predicted[:, :, index] += innovations * gains
        return predicted, adjoints

    def _compute_steps(self, gaps: Floats) -> tuple[Floats, Floats]:
        transitions, noises = self.dynamics.compute_steps(gaps[None])
        noises = self.dynamics.scale_noises(noises, self.ratios[:, None])
        return transitions[:, :, 0], noises[:, :, 0]

    def _compute_kernel(self, a: Floats, b: Floats) -> Floats:
        """Compute Σ ρK between inputs, with the constant that a broad kernel omits."""
        kernel = np.zeros((len(a), len(b)))
        processes = self.problem.layout.processes.items()
        for ratio, (index, process) in zip(self.ratios, processes, strict=True):
            values = self.problem.members[index][1]
            own_kernel = process.compute_kernel(a[:, None], b[:, None], values)
            kernel += ratio * (own_kernel + process.is_broad(values))
        return kernel


class MarkovPosterior(Posterior):
    def __init__(self, decomposition: MarkovDecomposition, log_ratios: Floats) -> None:
        self.problem, self.ratios = decomposition.problem, np.exp(log_ratios)
        self.covariance, self.layout = self.problem.covariance, self.problem.layout
        self.solutions = [
            solve_at_nearest_ratio(decomposition.solve_at_ratio, value) for value in log_ratios
        ]
        self.smoothers = list(map(Smoother, self.solutions))
        self.quadratic_form = np.array([solution.quadratic_form for solution in self.solutions])

    def predict_moments(self, z: Floats, return_variance: bool = True) -> tuple[Floats, Floats]:
        moments = np.empty((2, len(self.ratios), len(z)))
        for chunk in split_rows(len(z), len(self.problem.columns) + 20):
            columns, inputs = self._compute_columns(z[chunk]), z[chunk, self.layout.column]
            for index, smoother in enumerate(self.smoothers):
                moments[:, index, chunk] = smoother.compute_moments(
                    columns, inputs, return_variance
                )
        if return_variance:
            moments[1] += np.outer(self.ratios, self.covariance.compute_truncated_variance(z))
        return moments[0], moments[1]

    def predict_average_moments(
        self, averaging: Averaging, log_unit: float | None, return_variance: bool
    ) -> tuple[Floats, Floats]:
        return averaging.map_blocks(
            self.covariance, lambda block: self._average_block(block, log_unit)
        )

    def predict_component_means(self, z: Floats) -> Floats:
        problem, smoother = self.problem, self.smoothers[0]
        means, feature_count = np.zeros((len(problem.members), len(z))), problem.feature_count
        selection = problem.feature_components == np.arange(len(means))[:, None]
        weights = -smoother.solution.transform[-1, :feature_count]
        means += (selection * weights) @ self._compute_columns(z)[:feature_count]
        for index, block in zip(self.layout.process_indices, problem.dynamics.blocks, strict=True):
            observation = np.eye(problem.dynamics.size)[block.start]
            interpolation = smoother.build_interpolation(z[:, self.layout.column], observation)
            means[index] = interpolation.compute_means(smoother.smoothed_residual)[0]
        return means

    def sample_deviation(self, z: Floats, rng: np.random.Generator) -> Floats:
        columns = self._compute_columns(z)
        return self.smoothers[0].sample_deviation(columns, z[:, self.layout.column], rng)

    def compute_log_determinants(self) -> Floats:
        return np.array([solution.log_determinant for solution in self.solutions])

    def compute_weight_moments(self, component_index: int) -> tuple[Floats, Floats]:
        """Compute the means and variances (ratios × features) of a finite component's weights."""
        own = np.flatnonzero(self.problem.feature_components == component_index)
        transforms = np.array([solution.transform[:, own] for solution in self.solutions])
        return -transforms[:, -1], np.square(transforms[:, :-1]).sum(axis=1)

    def _compute_columns(self, z: Floats) -> Floats:
        return self._stack_columns(self.problem.compute_feature_blocks(z), len(z))

    def _stack_columns(self, feature_blocks: list[Floats], row_count: int) -> Floats:
        return self.problem.stack_columns(feature_blocks, row_count) - self.problem.means[:, None]

    def _average_block(self, averaging: Averaging, log_unit: float | None) -> tuple[Floats, Floats]:
        problem, layout, point_count = self.problem, self.layout, len(averaging.grid)
        is_varied = bool(averaging.varied[layout.column])
        inputs = (averaging.grid if is_varied else averaging.background)[:, layout.column]
        all_pairs = [averaging.evaluate_pairs(*problem.members[i]) for i in layout.finite_indices]

        def compute_means() -> Floats:
            means = np.zeros((point_count, len(averaging.background)))
            if not is_varied:  # otherwise it is constant over the background rows
                for item in self.smoothers:
                    means += item.build_interpolation(inputs).compute_means(item.smoothed_residual)
            residual_transforms = np.array([item.transform[-1] for item in self.solutions])
            weights = -residual_transforms[:, : problem.feature_count].sum(axis=0)
            for index, pairs in zip(layout.finite_indices, all_pairs, strict=True):
                means += pairs.combine_columns(weights[problem.feature_components == index])
            return means / len(self.solutions)

        weights, shift = linearise_average(averaging.weights, compute_means, log_unit)
        blocks = [pairs.average_rows(weights) for pairs in all_pairs]
        columns = self._stack_columns(blocks, point_count)
        moments = [
            smoother.compute_moments(columns, inputs, return_variance=True)
            if is_varied
            else smoother.compute_averaged_moments(columns, inputs, weights)
            for smoother in self.smoothers
        ]
        means, variances = np.stack(moments, axis=1)
        truncated_variance = self.covariance.compute_truncated_variance(averaging.grid)
        return means + shift, variances + np.outer(self.ratios, truncated_variance)
