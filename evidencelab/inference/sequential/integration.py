"""Integration of the prefix evidence over the hyperparameters, with one set of draws for all."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import logsumexp, softmax

from evidencelab.arrays import Floats, Integers, create_rng
from evidencelab.inference.additive.prior import STATE_LOG_SIGNALS, StructurePrior
from evidencelab.inference.curves.evidence.curve_model import CurveModel
from evidencelab.inference.curves.evidence.proposal import count_effective_draws
from evidencelab.inference.gaussian.engine import GaussianEngine
from evidencelab.inference.laplace.engine import LaplaceEngine
from evidencelab.inference.results import Node
from evidencelab.inference.sequential.prefix_evidence import PrefixEvidence
from evidencelab.inference.sequential.proposal import Proposal
from evidencelab.models.model import Model
from evidencelab.models.terms.additive_basis import get_basis

BUDGET_SECONDS = 1.5
MIN_DRAWS, MAX_DRAWS = 60, 900
MIN_GRID_LOG_SIGNAL, MIN_GRID_STEP = -20.0, 0.2
PRIOR_SHARE = 0.25
STAGE_COUNT = 5
LOG_ZERO = -1e30


def integrate_prefix_evidence(evidence: PrefixEvidence, nodes: Sequence[Node]) -> Floats:
    """Return the integrated log evidence of each prefix (orders × sizes).

    `nodes` approximate the posterior on all the rows. A lone g is integrated by quadrature.
    """
    objective, model = evidence.objective, evidence.model
    budgeted_count = BUDGET_SECONDS / evidence.estimate_seconds(nodes[0])
    draw_count = int(np.clip(budgeted_count, MIN_DRAWS, MAX_DRAWS))
    with np.errstate(all="ignore"):
        if not len(objective.low):
            return evidence.compute_log_evidence(np.empty(0), None)
        if len(objective.low) > 1 or not model.components or _create_structure_prior(model):
            return _sample_integral(evidence, nodes, draw_count) + evidence.log_constant
        span = objective.high[0] - MIN_GRID_LOG_SIGNAL
        point_count = min(draw_count, int(span / MIN_GRID_STEP))
        grid = MIN_GRID_LOG_SIGNAL + span * (np.arange(point_count)[:, None] + 0.5) / point_count
        values = _evaluate_draws(evidence, grid, np.empty((point_count, 0), dtype=int))
        return _average_draws(values, objective.compute_log_prior(grid)[:, 0])


def compute_baseline_shift(model: Model) -> float:
    """Compute the constant that `RebasedSearch` adds to the evidence of `model`, if any."""
    if not (isinstance(model, CurveModel) and model.omits_intercept):
        return 0.0
    create_engine = GaussianEngine if model.has_closed_form else LaplaceEngine
    ordinary, raw = (
        create_engine(model.create_constant(raw)).fit_model().integral for raw in (False, True)
    )
    assert ordinary is not None and raw is not None
    return ordinary.log_evidence - raw.log_evidence


def _sample_integral(evidence: PrefixEvidence, nodes: Sequence[Node], draw_count: int) -> Floats:
    """Sample the prior, then the posteriors of ever fewer rows, and weight by their mixture."""
    objective, rng = evidence.objective, create_rng()
    structure_prior = _create_structure_prior(evidence.model)
    prior = Proposal.from_prior(objective, structure_prior)
    stage_draw_count = int(draw_count * (1 - PRIOR_SHARE) / (STAGE_COUNT + 1))
    proposals = [prior, prior.fit_draws(*_convert_nodes(evidence, nodes, bool(structure_prior)))]
    counts = [int(draw_count * PRIOR_SHARE), *[stage_draw_count] * (STAGE_COUNT + 1)]
    sizes = evidence.sizes.max(axis=0)
    stage_sizes = np.geomspace(sizes[-1], min(sizes[0] + 8, sizes[-1]), STAGE_COUNT).round()
    stage_indices = np.searchsorted(sizes, stage_sizes).tolist()
    batches = []
    for index, count in enumerate(counts):
        positions, states = proposals[index].sample_draws(count, rng)
        is_inside = ((positions >= objective.low) & (positions <= objective.high)).all(axis=1)
        positions, states = positions[is_inside], states[is_inside]
        batches.append((positions, states, _evaluate_draws(evidence, positions, states)))
        positions, states, values = map(np.concatenate, zip(*batches, strict=True))
        log_densities = [
            math.log(size) + proposal.compute_log_density(positions, states)
            for size, proposal in zip(counts, proposals[: index + 1], strict=False)
        ]
        log_weights = objective.compute_log_prior(positions).sum(axis=1)
        log_weights -= logsumexp(log_densities, axis=0)
        if structure_prior:
            log_weights += structure_prior.compute_log_prior(states)
        if index and stage_indices:
            log_posteriors = log_weights[:, None] + values[..., stage_indices.pop(0)]
            weights = _temper_weights(log_posteriors, positions.shape[1] + 3)
            proposals.append(prior.fit_draws(positions, states, weights))
    return _average_draws(values, log_weights)


def _evaluate_draws(evidence: PrefixEvidence, positions: Floats, states: Integers) -> Floats:
    values = [
        evidence.compute_log_evidence(position, STATE_LOG_SIGNALS[state].tolist() or None)
        for position, state in zip(positions, states, strict=True)
    ]
    return np.where(np.isfinite(values), values, LOG_ZERO).reshape(-1, *evidence.sizes.shape)


def _average_draws(values: Floats, log_weights: Floats) -> Floats:
    return logsumexp(values + log_weights[:, None, None], axis=0) - logsumexp(log_weights)


def _temper_weights(log_weights: Floats, min_effective_count: int) -> Floats:
    """Pool the weights (draws × orders), flattened until a covariance can be estimated."""
    for power in 0.6 ** np.arange(30):
        weights = softmax(power * log_weights, axis=0).mean(axis=1)
        if count_effective_draws(weights) >= min_effective_count:
            break
    return weights


def _convert_nodes(
    evidence: PrefixEvidence, nodes: Sequence[Node], is_additive: bool
) -> tuple[Floats, Integers, Floats]:
    weights = np.concatenate([node.weights for node in nodes])
    if not is_additive:
        positions = np.vstack([evidence.to_positions(node) for node in nodes])
        return positions, np.empty((len(weights), 0), dtype=int), weights
    # The structure sets every g, so the coordinate of the common g has no effect.
    positions = np.array([(0.0, *evidence.get_likelihood_coordinates(node)) for node in nodes])
    shapes = np.array([node.point.shapes for node in nodes])
    return positions, np.abs(shapes[..., None] - STATE_LOG_SIGNALS).argmin(axis=-1), weights


def _create_structure_prior(model: Model) -> StructurePrior | None:
    if model.spec.engine != "additive":
        return None
    basis = get_basis(model.components[0].component)
    return StructurePrior([block.kind for block in basis.blocks], basis.omitted_pair_count)
