"""Importance-sampling proposals over positions and, for an additive model, structures."""

from dataclasses import dataclass

import numpy as np

from evidencelab.arrays import Floats, Integers
from evidencelab.inference.additive.prior import LOG_SIGNAL_GRID, STATE_LOG_SIGNALS, StructurePrior
from evidencelab.inference.curves.evidence.proposal import StudentMixture, count_effective_draws
from evidencelab.inference.protocols import EvidenceObjective

COVARIANCE_INFLATION = 1.3
SIGNAL_SMOOTHING_SD = 0.7


@dataclass(frozen=True, eq=False)
class Proposal:
    """Positions come from `mixture`, or from the prior of `objective` if that is None.

    `state_probabilities` (blocks × states) has no rows unless the model is additive.
    """

    objective: EvidenceObjective
    mixture: StudentMixture | None
    state_probabilities: Floats

    @staticmethod
    def from_prior(objective: EvidenceObjective, prior: StructurePrior | None) -> Proposal:
        if prior is None:
            return Proposal(objective, None, np.empty((0, len(STATE_LOG_SIGNALS))))
        rates = 1 / (1 + prior.exclusion_shapes[prior.classes, None])
        present = rates * np.exp(prior.log_state_weights[1:])
        return Proposal(objective, None, np.hstack((1 - rates, present)))

    def sample_draws(self, draw_count: int, rng: np.random.Generator) -> tuple[Floats, Integers]:
        """Return positions (draws × coordinates) and states (draws × blocks)."""
        size, totals = len(self.objective.low), self.state_probabilities.cumsum(axis=1)
        strata = np.tile(np.arange(draw_count)[:, None], size + len(totals))
        levels = (rng.permuted(strata, axis=0) + rng.random(strata.shape)) / draw_count
        states = (levels[:, size:, None] > totals[:, :-1]).sum(axis=2)
        if self.mixture is None:
            return self.objective.compute_prior_quantiles(levels[:, :size]), states
        return self.mixture.sample_positions(draw_count, rng), states

    def compute_log_density(self, positions: Floats, states: Integers) -> Floats:
        probabilities = self.state_probabilities[np.arange(states.shape[1]), states]
        return np.log(probabilities).sum(axis=1) + (
            self.objective.compute_log_prior(positions).sum(axis=1)
            if self.mixture is None
            else self.mixture.compute_log_density(positions)
        )

    def fit_draws(self, positions: Floats, states: Integers, weights: Floats) -> Proposal:
        """Fit a proposal to weighted draws, with the states shrunk towards this one's."""
        weights = weights / weights.sum()
        size, effective_count = positions.shape[1], count_effective_draws(weights)
        centre = weights @ positions
        covariance = (positions - centre).T * weights @ (positions - centre)
        variances = covariance.diagonal()
        variances = np.where(
            variances > 1e-20, variances, self.objective.compute_step_sizes(centre)
        )
        shrinkage = (size / (size + effective_count)) ** 2
        covariance = (1 - shrinkage) * covariance + shrinkage * np.diag(variances)
        frame = np.linalg.cholesky(COVARIANCE_INFLATION * covariance)

        distances = (LOG_SIGNAL_GRID[:, None] - LOG_SIGNAL_GRID) / SIGNAL_SMOOTHING_SD
        smoother = np.eye(len(STATE_LOG_SIGNALS))
        smoother[1:, 1:] = np.exp(-0.5 * distances**2)
        smoother /= smoother.sum(axis=1, keepdims=True)
        prior_share = 1 / (2 + 2 * effective_count)
        probabilities = (1 - prior_share) * np.tensordot(weights, smoother[states], 1)
        return Proposal(
            self.objective,
            StudentMixture(np.ones(1), centre[None], frame[None]),
            probabilities + prior_share * self.state_probabilities,
        )
