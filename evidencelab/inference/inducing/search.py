"""The `Search` of the large-table engine: the maximum, the integral and their errors."""

import math
from copy import replace
from functools import cached_property

import numpy as np
from scipy.special import logsumexp, softmax

from evidencelab.arrays import Floats
from evidencelab.inference.gaussian.objective import GaussianEvaluation
from evidencelab.inference.inducing.effort import LARGE_TRUNCATION_ERROR, Effort
from evidencelab.inference.inducing.mode_search import ModeSearch
from evidencelab.inference.inducing.row_selection import RowSelection
from evidencelab.inference.inducing.stage import StageBuilder
from evidencelab.inference.inducing.surrogate import (
    Surrogate,
    SurrogateSample,
    fit_surrogate,
    sample_surrogate,
)
from evidencelab.inference.inducing.white_noise import estimate_log_plateau_mass
from evidencelab.inference.numerics.bfgs import (
    LocalMaximum,
    SearchBounds,
    clip_eigenvalues,
    maximise_bfgs,
)
from evidencelab.inference.results import (
    POSTERIOR_SAMPLE_COUNT,
    Integral,
    Node,
    Optimum,
    PosteriorSamples,
    resample_indices,
)
from evidencelab.inference.search.multistart import create_bounds, create_function

MIN_DRAWS, MAX_DRAWS, TARGET_STANDARD_ERROR = 8, 2_000, 0.03
SURROGATE_ERROR, TRANSFER_ERROR = 0.025, 0.5
"""Per coordinate, the error of a surrogate's integral; the second if it is from a subsample."""
TEMPERING_POWER = 0.85
MAX_NODES, PREDICTION_SECONDS = 12, 1.5
RANK_GROWTH, MAX_DECAY = 1.5, 0.85
MAX_SURROGATE_STEP = 2.5
MIN_SIGNAL_GAIN, NO_SIGNAL_ERROR = 7.0, 0.4
MAX_SNAP_LOSS = 2e-3


class StagedSearch:
    """The evidence is evaluated on all the rows. If that is slow, `is_transferred` is set: the
    bandwidths and the shape of the posterior are then those of a subsample.
    """

    def __init__(self, builder: StageBuilder, effort: Effort) -> None:
        self.builder, self.effort = builder, effort
        modes = ModeSearch(builder, effort)
        self.mode, self.stage = modes.mode, modes.stage
        self.objective = objective = self.stage.objective
        self.is_transferred = self.mode.stage is not self.stage
        self.search_ranges = {
            index: (shape.low, shape.high)
            for index, shape in zip(
                objective.model.free_indices, objective.free_shapes, strict=True
            )
        }
        self.centre = self.mode.position
        if self.is_transferred:
            self.centre = self.stage.profile_signal(self.centre)
        gain = self._evaluate_position(self.centre).value - self._null_value
        self.has_no_signal = gain < MIN_SIGNAL_GAIN

    @cached_property
    def optimum(self) -> Optimum:
        return self.objective.build_optimum(self._maximum)

    def is_strict(self) -> bool:
        position, objective = self._maximum.position, self.objective
        is_interior = (position > objective.low) & (position < objective.high)
        if self.optimum.inactive_components or not is_interior.any():
            return True
        curvature = self._surrogate.compute_negative_hessian(position)
        return bool(np.abs(curvature.diagonal()[is_interior]).min() > 1e-7)

    def find_secondary_optima(self) -> list[Optimum]:
        return []  # only the best mode of the subsamples is refined on all the rows

    def integrate_evidence(self, prior_scale: float = 1.0) -> Integral:
        sample, size = (
            sample_surrogate(self.objective, self._surrogate, prior_scale),
            len(self.centre),
        )
        positions, log_weights = sample.resample_positions(POSTERIOR_SAMPLE_COUNT)
        if self._has_large_error:
            error = TRANSFER_ERROR * size
            nodes = self._build_nodes([self._evaluate_position(self.centre)], np.ones(1))
        else:
            evaluations, log_weights = self._evaluate_draws(sample)
            error = math.hypot(_compute_standard_error(log_weights), SURROGATE_ERROR * (size - 1))
            nodes = self._build_nodes(evaluations, softmax(log_weights))
        log_evidence = float(logsumexp(log_weights)) - math.log(len(log_weights))
        if self.has_no_signal and len(self.objective.model.components) == 1:
            log_mass = estimate_log_plateau_mass(self.builder, self.objective, prior_scale)
            log_evidence = float(np.logaddexp(log_evidence, self._null_value + log_mass))
        if self.has_no_signal:
            error = max(error, NO_SIGNAL_ERROR)
        log_evidence += self.objective.integration_gain
        return Integral(log_evidence, error, nodes, self._build_samples(positions))

    @property
    def _has_large_error(self) -> bool:
        return self.is_transferred or self.stage.expected_error > LARGE_TRUNCATION_ERROR

    @cached_property
    def truncation_error(self) -> float:
        """Estimate the distance in log evidence to the exact process.

        The omitted kernel gives the error expected if the model is true. The gains from the last
        two increases of the rank, continued as a geometric series, add any finer structure.
        """
        if (selection := self.stage.selection) is None:
            return 0.0
        if self.has_no_signal:  # the omitted kernel's size then follows from the prior alone
            return min(selection.error, NO_SIGNAL_ERROR)
        low, middle = (selection.truncate_to_rank(selection.rank / RANK_GROWTH**k) for k in (2, 1))
        values = [
            *map(self._evaluate_selection, (low, middle)),
            self._evaluate_position(self.centre).value,
        ]
        previous_gain, gain = np.abs(np.diff(values)).tolist()
        # Small gains are noisy, so the omitted kernel's own decay limits theirs.
        max_decay = min(math.sqrt(selection.error / max(middle.error, 1e-9)), MAX_DECAY)
        decay = min(gain / max(previous_gain, 1e-9), max_decay)
        steps = np.arange(1, math.log(self.stage.row_count / selection.rank, RANK_GROWTH))
        return math.hypot(selection.error, gain * float((decay**steps).sum()))

    @cached_property
    def _null_value(self) -> float:
        """The log evidence at `centre` without the process; −inf if a σ is pinned."""
        if self.objective.model.has_fixed_sigma:
            return -math.inf
        position, index = self.centre.copy(), self.builder.index
        position[index] = self.objective.low[index]
        return self._evaluate_position(position).value

    @cached_property
    def _surrogate(self) -> Surrogate:
        objective, position = self.mode.stage.objective, self.mode.position
        evaluation = objective.evaluate(position, with_gradient=True)
        assert evaluation is not None
        centre = LocalMaximum(position, evaluation.value, evaluation.gradient)
        surrogate = fit_surrogate(objective, centre, self.mode.curvature.diagonal())
        if self.is_transferred:
            centre = replace(
                centre, position=self.centre, value=self._evaluate_position(self.centre).value
            )
        return replace(surrogate, centre=centre)

    @cached_property
    def _maximum(self) -> LocalMaximum:
        objective, centre, surrogate = self.objective, self.centre, self._surrogate
        if self._has_large_error and not self.effort.is_per_input:
            return surrogate.centre
        bounds = create_bounds(objective, centre)
        near_bounds = SearchBounds(
            np.maximum(bounds.low, centre - MAX_SURROGATE_STEP),
            np.minimum(bounds.high, centre + MAX_SURROGATE_STEP),
            bounds.steps,
        )
        predicted = maximise_bfgs(surrogate.compute_value_and_gradient, centre, near_bounds, 1e-4)
        assert predicted is not None
        maximum = surrogate.centre
        evaluation = objective.evaluate(predicted.position, with_gradient=not self._has_large_error)
        if evaluation and evaluation.value > maximum.value:
            maximum = replace(predicted, value=evaluation.value)
        if self._has_large_error:
            return self._snap_to_bounds(maximum)
        curvature = surrogate.compute_negative_hessian(maximum.position)
        refined = maximise_bfgs(
            create_function(objective, None),
            maximum.position,
            bounds,
            3e-3,
            30,
            clip_eigenvalues(curvature, 0.01),
            min_gain=2e-3,
        )
        return self._snap_to_bounds(refined or maximum)

    def _snap_to_bounds(self, maximum: LocalMaximum) -> LocalMaximum:
        """Move the coordinates that are on a plateau to their bounds, all in one evaluation."""
        objective, position, gradient = self.objective, maximum.position.copy(), maximum.gradient
        signals, shapes = objective.signal_slice, objective.shape_slice
        is_inactive = (position < -math.log(self.stage.row_count)) & (gradient < MAX_SNAP_LOSS / 2)
        position[signals] = np.where(is_inactive, objective.low, position)[signals]
        is_broad = (position > (objective.low + objective.high) / 2 + 3) & (gradient > -1e-4)
        position[shapes] = np.where(is_broad & (gradient < 0.05), objective.high, position)[shapes]
        evaluation = objective.evaluate(position)
        if evaluation and evaluation.value > maximum.value - MAX_SNAP_LOSS:
            return LocalMaximum(position, evaluation.value, gradient)
        return maximum

    def _evaluate_position(self, position: Floats) -> GaussianEvaluation:
        evaluation = self.objective.evaluate(position)
        assert evaluation is not None
        return evaluation

    def _evaluate_selection(self, selection: RowSelection) -> float:
        objective = self.builder.build_stage(self.stage.row_count, selection).objective
        return (objective.evaluate(self.centre) or self._evaluate_position(self.centre)).value

    def _evaluate_draws(
        self, sample: SurrogateSample
    ) -> tuple[list[GaussianEvaluation | None], Floats]:
        """Evaluate draws from a flattened surrogate, and return their log importance weights."""
        positions, surrogate_weights = sample.resample_positions(MAX_DRAWS, TEMPERING_POWER)
        seconds = self.stage.estimate_seconds(self.centre) / 3
        max_count = int(np.clip(self.effort.sampling_seconds / seconds, MIN_DRAWS, MAX_DRAWS))
        evaluations: list[GaussianEvaluation | None] = []
        while True:
            count = min(max(2 * len(evaluations), MIN_DRAWS, 3 * len(self.centre)), max_count)
            evaluations += map(self.objective.evaluate, positions[len(evaluations) : count])
            log_weights = np.array([item.value if item else -np.inf for item in evaluations])
            log_weights -= self._surrogate.compute_values(positions[:count])
            log_weights += surrogate_weights[:count]
            if count == max_count or _compute_standard_error(log_weights) < TARGET_STANDARD_ERROR:
                return evaluations, log_weights

    def _build_nodes(
        self, evaluations: list[GaussianEvaluation | None], weights: Floats
    ) -> tuple[Node, ...]:
        """Resample the nodes that `PREDICTION_SECONDS` allows; a single one is at the mode."""
        seconds = self.stage.estimate_seconds(self.centre) / 3
        node_count = min(int(PREDICTION_SECONDS / seconds), MAX_NODES)
        if node_count < 4:
            evaluations, weights, node_count = [self._evaluate_position(self.centre)], np.ones(1), 1
        indices = resample_indices(weights, node_count)
        return tuple(
            Node(evaluation.point, (evaluation.log_ratio,), (count / node_count,))
            for evaluation, count in zip(evaluations, np.bincount(indices).tolist(), strict=False)
            if count and evaluation
        )

    def _build_samples(self, positions: Floats) -> PosteriorSamples:
        """Convert `positions`, with each log ρ and log Q from its linear prediction."""
        objective, surrogate = self.objective, self._surrogate
        centre = objective.build_samples(self.centre[None], [self._evaluate_position(self.centre)])
        changes = surrogate.predict_changes(positions, objective.shape_slice)
        shapes = np.tile(centre.shapes, (len(positions), 1))
        shapes[:, objective.model.free_indices] = positions[:, objective.shape_slice]
        return PosteriorSamples(
            shapes=shapes,
            log_ratios=centre.log_ratios + changes[:, :-1],
            log_signals=positions[:, objective.signal_slice],
            quadratic_form=centre.quadratic_form * np.exp(changes[:, -1]),
            likelihood_values=positions[:, objective.likelihood_slice],
        )


def _compute_standard_error(log_weights: Floats) -> float:
    return float(softmax(log_weights).std(ddof=1) * math.sqrt(len(log_weights)))
