"""Integrating over several hyperparameters by seeded importance sampling."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp, softmax

from evidencelab.arrays import Floats, create_rng
from evidencelab.inference.numerics.bfgs import LocalMaximum
from evidencelab.inference.protocols import EvidenceObjective
from evidencelab.inference.results import (
    POSTERIOR_SAMPLE_COUNT,
    Evaluation,
    Integral,
    Node,
    compute_midpoints,
    resample_indices,
)

PROPOSAL_DOF = 5
PRIOR_FRACTION = 0.2
SWAP_PROBABILITY = 0.3
SCALE_INFLATION = 1.5
MIN_CURVATURE, MAX_CURVATURE = 0.15, 1e10
"""Bounds on the Hessian's eigenvalues, which keep the scale matrix numerically non-singular."""
MIN_DRAWS, MAX_DRAWS = 300, 9_600
TARGET_STANDARD_ERROR = 0.08
BUDGET_SECONDS = 8.0
"""Estimated seconds that the last round may take."""
FIRST_ROUND_DRAWS, COSTLY_FIRST_ROUND_DRAWS, DRAWS_PER_COORDINATE = 200, 100, 8
ERROR_TARGETS = ((0.0, 0.1), (0.3, 0.2), (1.0, 0.3), (4.0, math.inf))
"""The standard error that is accepted if the next round would take over these seconds."""
MAX_COST_RATIO, MIN_EXPENSIVE_SECONDS = 10, 5e-3
"""A draw is expensive above both this multiple of the time at the mode and these seconds."""


@dataclass(frozen=True, eq=False)
class ProposalComponent:
    """A Student-t over positions. Its scale matrix is in units of `steps`."""

    centre: Floats
    scale: Floats
    steps: Floats
    log_mass: float

    @staticmethod
    def from_maximum(maximum: LocalMaximum, curvature: Floats, steps: Floats) -> ProposalComponent:
        # At a bound the posterior's width is set by its gradient, not by its curvature.
        eigenvalues, eigenvectors = np.linalg.eigh(
            curvature + np.diag((maximum.gradient * steps) ** 2)
        )
        eigenvalues = np.clip(eigenvalues, MIN_CURVATURE, MAX_CURVATURE)
        log_mass = maximum.value - 0.5 * np.log(eigenvalues).sum() + np.log(steps).sum()
        return ProposalComponent(
            maximum.position,
            SCALE_INFLATION * (eigenvectors / eigenvalues) @ eigenvectors.T,
            steps,
            float(log_mass),
        )

    def draw_positions(self, normals: Floats, radial_factors: Floats) -> Floats:
        eigenvalues, eigenvectors = np.linalg.eigh(self.scale)
        # The symmetric square root commutes with a permutation of the coordinates.
        root = (eigenvectors * np.sqrt(eigenvalues)) @ eigenvectors.T
        return self.centre + (normals @ root) * radial_factors[:, None] * self.steps

    def compute_log_density(self, positions: Floats, log_priors: Floats) -> Floats:
        """Compute the log proposal density at each row of `positions`.

        With probability `SWAP_PROBABILITY` one coordinate is drawn from its prior instead, which
        covers the long tails where a single input becomes active or inactive.
        """
        dimension = len(self.centre)
        precision = np.linalg.inv(self.scale)
        deviations = (positions - self.centre) / self.steps
        precision_deviations = deviations @ precision
        squared_distance = np.einsum("ij,ij->i", deviations, precision_deviations)
        log_determinant = np.linalg.slogdet(self.scale)[1] + 2 * np.log(self.steps).sum()
        log_marginals = compute_t_log_density(
            np.maximum(
                squared_distance[:, None] - precision_deviations**2 / precision.diagonal(), 0
            ),
            log_determinant + np.log(precision.diagonal() / self.steps**2),
            dimension - 1,
        )
        swapped = logsumexp(log_marginals + log_priors, axis=1) + math.log(
            SWAP_PROBABILITY / dimension
        )
        return np.logaddexp(
            compute_t_log_density(squared_distance, log_determinant, dimension)
            + math.log(1 - SWAP_PROBABILITY),
            swapped,
        )

    def refit_to_draws(self, positions: Floats, weights: Floats) -> ProposalComponent:
        """Shift towards the moments of the weighted draws, according to their effective size."""
        mass = weights.sum()
        if mass < 1e-6:
            return ProposalComponent(self.centre, self.scale, self.steps, math.log(1e-6))
        weights = weights / mass
        effective_size = 1 / (weights @ weights)
        mean = weights @ positions
        deviations = (positions - mean) / self.steps
        update_weight = effective_size / (effective_size + len(mean))
        scale = (
            update_weight * (deviations.T * weights) @ deviations + (1 - update_weight) * self.scale
        )
        centre = self.centre + effective_size / (effective_size + 2) * (mean - self.centre)
        return ProposalComponent(centre, scale, self.steps, math.log(mass))


def compute_t_log_density(
    squared_distance: Floats, log_determinant: Floats, dimension: int
) -> Floats:
    """A Student-t's log density, from the squared distance and its scale's log determinant."""
    constant = math.lgamma((PROPOSAL_DOF + dimension) / 2) - math.lgamma(PROPOSAL_DOF / 2)
    constant -= dimension / 2 * math.log(PROPOSAL_DOF * math.pi)
    return (
        constant
        - log_determinant / 2
        - (PROPOSAL_DOF + dimension) / 2 * np.log1p(squared_distance / PROPOSAL_DOF)
    )


@dataclass(frozen=True, eq=False)
class Draws:
    positions: Floats
    evaluations: list[Evaluation | None]
    log_weights: Floats
    memberships: Floats

    @property
    def truncated_log_weights(self) -> Floats:
        """Log weights capped at √N times their mean, so that no single draw dominates."""
        cap = logsumexp(self.log_weights) - 0.5 * math.log(len(self.log_weights))
        return np.minimum(self.log_weights, cap)

    @property
    def standard_error(self) -> float:
        """The standard error of the log evidence; conservative, as it uses uncapped weights."""
        return float(softmax(self.log_weights).std(ddof=1) * math.sqrt(len(self.log_weights)))


def integrate_by_sampling(
    objective: EvidenceObjective,
    proposals: list[ProposalComponent],
    prior_scale: float,
    evaluation_seconds: float,
) -> tuple[Integral, Floats]:
    """Integrate `objective` over its prior, starting from the mixture of `proposals`.

    Rounds of doubling size refit the proposals until the error is small; only the last round's
    draws are used. `evaluation_seconds` limits their number. Also returns the position of the
    highest draw, which may be near a maximum that the search missed.
    """
    rng, budgeted_draw_count = create_rng(), BUDGET_SECONDS / evaluation_seconds
    node_count = 48 if budgeted_draw_count > 2_000 else 24 if budgeted_draw_count > 500 else 12
    is_original = objective.design.revision == 1
    draw_count = MIN_DRAWS if is_original else _count_first_draws(objective, evaluation_seconds)
    is_last = False
    while True:
        draws = _draw_samples(objective, proposals, prior_scale, draw_count, rng)
        if is_original:  # one more round follows the first that meets the target
            if is_last or draw_count >= min(MAX_DRAWS, budgeted_draw_count / 2):
                break
            is_last = draws.standard_error < TARGET_STANDARD_ERROR
        else:
            seconds = 2 * draw_count * evaluation_seconds
            target = max(error for threshold, error in ERROR_TARGETS if seconds > threshold)
            if draws.standard_error < target or 2 * draw_count > MAX_DRAWS:
                break
        weights = softmax(draws.truncated_log_weights)
        proposals = [
            proposal.refit_to_draws(draws.positions, weights * membership)
            for proposal, membership in zip(proposals, draws.memberships, strict=True)
        ]
        draw_count *= 2
    weights = softmax(draws.truncated_log_weights)
    log_evidence = (
        logsumexp(draws.truncated_log_weights) - math.log(draw_count) + objective.integration_gain
    )

    evaluations_by_index = {
        index: evaluation for index, evaluation in enumerate(draws.evaluations) if evaluation
    }
    node_indices, repeat_counts = np.unique(
        resample_indices(weights, node_count), return_counts=True
    )
    nodes = tuple(
        Node(
            evaluations_by_index[index].point,
            (evaluations_by_index[index].log_ratio,),
            (repeat_count / node_count,),
        )
        for index, repeat_count in zip(node_indices.tolist(), repeat_counts.tolist(), strict=True)
    )
    indices = resample_indices(weights, POSTERIOR_SAMPLE_COUNT).tolist()
    resampled = [evaluations_by_index[index] for index in indices]
    samples = objective.build_samples(draws.positions[indices], resampled)
    best_position = draws.positions[
        max(evaluations_by_index, key=lambda index: evaluations_by_index[index].value)
    ]
    return Integral(float(log_evidence), draws.standard_error, nodes, samples), best_position


def _count_first_draws(objective: EvidenceObjective, evaluation_seconds: float) -> int:
    is_costly = evaluation_seconds > MIN_EXPENSIVE_SECONDS
    base_count = COSTLY_FIRST_ROUND_DRAWS if is_costly else FIRST_ROUND_DRAWS
    return base_count + DRAWS_PER_COORDINATE * len(objective.low)


def _draw_samples(
    objective: EvidenceObjective,
    proposals: list[ProposalComponent],
    prior_scale: float,
    draw_count: int,
    rng: np.random.Generator,
) -> Draws:
    ranks = objective.compute_coordinate_ranks()
    prior_draw_count = round(PRIOR_FRACTION * draw_count)
    fractions = np.maximum(softmax([proposal.log_mass for proposal in proposals]), 0.05)
    edges = np.rint(
        np.append(0, np.cumsum(fractions / fractions.sum())) * (draw_count - prior_draw_count)
    ).astype(int)
    normals = rng.standard_normal((draw_count - prior_draw_count, len(ranks)))[:, ranks]
    radial_factors = np.sqrt(PROPOSAL_DOF / rng.chisquare(PROPOSAL_DOF, len(normals)))
    spans = [slice(start, stop) for start, stop in itertools.pairwise(edges)]
    positions = objective.compute_prior_quantiles(
        rng.random((draw_count, len(ranks)))[:, ranks], prior_scale
    )
    swaps = rng.integers(len(ranks), size=len(normals))[:, None] == np.array(ranks)
    swaps &= rng.random((len(normals), 1)) < SWAP_PROBABILITY
    for proposal, span in zip(proposals, spans, strict=True):
        mode_draws = proposal.draw_positions(normals[span], radial_factors[span])
        positions[span] = np.where(swaps[span], positions[span], mode_draws)
    log_priors = objective.compute_log_prior(positions, prior_scale)
    log_prior = log_priors.sum(axis=1)
    mode_log_densities = np.array(
        [proposal.compute_log_density(positions, log_priors) for proposal in proposals]
    )
    mode_log_densities += np.log(np.diff(edges) / draw_count)[:, None]
    log_proposal = np.logaddexp(
        logsumexp(mode_log_densities, axis=0), math.log(prior_draw_count / draw_count) + log_prior
    )
    is_in_bounds = ((positions >= objective.low) & (positions <= objective.high)).all(axis=1)
    survival_probabilities = np.zeros(draw_count)
    survival_probabilities[is_in_bounds] = _compute_survival_probabilities(
        objective, proposals, positions[is_in_bounds]
    )
    uniforms = compute_midpoints(draw_count)[create_rng().permutation(draw_count)]
    is_evaluated = uniforms < survival_probabilities
    results = iter(objective.evaluate_positions(positions[is_evaluated]))
    evaluations = [next(results) if flag else None for flag in is_evaluated]
    outcomes = zip(evaluations, survival_probabilities, strict=True)
    values = np.array(
        [
            evaluation.value - math.log(probability) if evaluation else -np.inf
            for evaluation, probability in outcomes
        ]
    )
    return Draws(
        positions,
        evaluations,
        values + log_prior - log_proposal,
        softmax(mode_log_densities, axis=0),
    )


def _compute_survival_probabilities(
    objective: EvidenceObjective, proposals: list[ProposalComponent], positions: Floats
) -> Floats:
    """Compute the Russian-roulette probability of evaluating each of `positions`.

    On one input, a bandwidth from the prior's narrow tail can cost a million times the mode's.
    """
    if not objective.model.free_indices or objective.has_constant_cost:
        return np.ones(len(positions))

    def estimate_seconds(position: Floats) -> float:
        return objective.estimate_seconds(objective.to_point(position))

    mode_seconds = max(estimate_seconds(proposal.centre) for proposal in proposals)
    max_seconds = max(MIN_EXPENSIVE_SECONDS, MAX_COST_RATIO * mode_seconds)
    costs = np.array([estimate_seconds(position) for position in positions])
    return np.minimum(max_seconds / costs, 1) * (costs < max(max_seconds, BUDGET_SECONDS))
