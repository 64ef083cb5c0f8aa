"""MCMC over subsets, for designs that are too large to enumerate."""

import heapq
from dataclasses import dataclass

import numpy as np
from scipy.special import binom, expit, log_expit

from evidencelab.arrays import Flags, Floats, Integers
from evidencelab.selection.subsets.design import SubsetDesign
from evidencelab.selection.subsets.evaluators import SubsetEvaluator
from evidencelab.selection.subsets.posterior import (
    TOP_MODEL_COUNT,
    Marginals,
    Progress,
    SubsetPosterior,
)
from evidencelab.selection.subsets.priors import LOG_ZERO, SubsetPrior, compute_log_sum
from evidencelab.selection.subsets.result import Convergence

TARGET_ERROR = 0.005
MAX_R_HAT = 1.05
_CHAIN_COUNT = 48
# Chains share states only within a group, so that groups in different modes disagree.
_GROUPS = np.arange(_CHAIN_COUNT).reshape(-1, 4).T
_DRAW_COUNT = 2000
_MIN_SWEEPS, _DEFAULT_SWEEPS = 8, 80
_MAX_COST = 4e11  # in operations, not seconds, so that the seed determines the result
_BIC_COST_FRACTION = 0.3  # of `_MAX_COST` and of the reported progress


@dataclass(frozen=True)
class _SamplingResult:
    marginals: Marginals
    subsets: Flags  # the distinct ones visited after the warm-up
    visit_frequencies: Floats
    log_weights: Floats


def sample_subsets(
    evaluator: SubsetEvaluator, prior: SubsetPrior, seed: int, progress: Progress
) -> SubsetPosterior:
    design, cost_fraction = evaluator.design, 1 - _BIC_COST_FRACTION
    chains = _Chains(evaluator, prior, seed)
    result = bic = _run_chains(
        chains, cost_fraction, lambda fraction: progress(cost_fraction * fraction)
    )
    if (bic_evaluator := evaluator.with_bic()) is not evaluator:
        # BIC has separate chains, since reweighting fails if it favours very different subsets.
        bic_chains = _Chains(bic_evaluator, prior, seed)
        bic = _run_chains(
            bic_chains,
            _BIC_COST_FRACTION,
            lambda fraction: progress(cost_fraction + _BIC_COST_FRACTION * fraction),
        )
    sizes = np.bincount(
        result.subsets.sum(axis=1), result.visit_frequencies, design.free_count + 1
    ).astype(float)
    sample_indices = np.searchsorted(
        np.cumsum(result.visit_frequencies), (np.arange(_DRAW_COUNT) + 0.5) / _DRAW_COUNT
    )
    drawn_indices, draw_counts = np.unique(sample_indices, return_counts=True)
    top_subsets = _refine_top_subsets(chains, result.subsets, result.log_weights)
    return SubsetPosterior(
        result.marginals,
        bic.marginals,
        sizes,
        top_subsets,
        result.subsets[drawn_indices],
        draw_counts / _DRAW_COUNT,
    )


class _Chains:
    """Chains updated in lockstep, so that their subsets are fitted as one batch."""

    def __init__(self, evaluator: SubsetEvaluator, prior: SubsetPrior, seed: int) -> None:
        self.design = design = evaluator.design
        self.evaluator, self.prior, self.seed = evaluator, prior, seed
        self.rng = np.random.default_rng(seed)
        self.cost = 0.0
        self.visited: list[Flags] = []
        self.partners = _compute_partner_probabilities(design).cumsum(axis=1)
        # Initial subsets range from empty to `max_slopes`, so that poor mixing is detectable.
        self.subsets = np.zeros((_CHAIN_COUNT, design.free_count), bool)
        max_slopes = min(prior.max_slopes, int(prior.slope_counts.sum()))
        slope_limits = np.linspace(0, max_slopes, _GROUPS.shape[1]).repeat(len(_GROUPS))
        for subset, slope_limit in zip(self.subsets, slope_limits, strict=True):
            order = self.rng.permutation(design.free_count)
            subset[order[np.cumsum(prior.slope_counts[order]) <= slope_limit]] = True
        self.log_weights = self.score_subsets(self.subsets)

    def run_sweep(self) -> Floats:
        """Update every term, and return the conditional log odds of each, (chains, free)."""
        log_odds = np.empty(self.subsets.shape)
        for term in range(self.design.free_count):
            flips = np.zeros_like(self.subsets)
            flips[:, term] = True
            signs = np.where(self.subsets[:, term], -1, 1)
            log_odds[:, term] = signs * self._propose_flips(flips)
            # A double flip swaps collinear terms, and finds pairs that are only jointly relevant.
            partners = np.searchsorted(self.partners[term, :-1], self.rng.random(_CHAIN_COUNT))
            flips[np.arange(_CHAIN_COUNT), partners] = True
            self._propose_flips(flips)
        # Flipping the XOR of two past states moves between modes that the group has visited.
        for _ in range(self.design.free_count // 4 + 2 if self.visited else 0):
            self._propose_flips(self._sample_past_states() ^ self._sample_past_states())
        if len(self.visited) < _MIN_SWEEPS // 4:  # these sweeps are always warm-up
            self._restart_stuck_chains()
        self.visited.append(self.subsets.copy())
        return log_odds

    def _restart_stuck_chains(self) -> None:
        """Restart chains whose weight, times the number of subsets of their size, is negligible."""
        upper_bounds = self.log_weights + np.log(
            binom(self.design.free_count, self.subsets.sum(axis=1))
        )
        for group in _GROUPS:
            is_stuck = upper_bounds[group] < self.log_weights[group].max() - 15
            donors = self.rng.choice(group[~is_stuck], is_stuck.sum())
            self.subsets[group[is_stuck]] = self.subsets[donors]
            self.log_weights[group[is_stuck]] = self.log_weights[donors]

    def _sample_past_states(self) -> Flags:
        """For each chain, an earlier state of a random chain in its group."""
        chain_indices = self.rng.permuted(_GROUPS, axis=1).T.ravel()
        return self.visited[self.rng.integers(len(self.visited))][chain_indices]

    def _propose_flips(self, flips: Flags) -> Floats:
        """Accept by Barker's rule, which for one flip is a Gibbs step. Returns the log ratios."""
        proposed = self.subsets ^ flips
        log_weights = self.score_subsets(proposed)
        log_ratios = log_weights - self.log_weights
        accepted = self.rng.random(_CHAIN_COUNT) < expit(log_ratios)
        self.subsets[accepted] = proposed[accepted]
        self.log_weights[accepted] = log_weights[accepted]
        return log_ratios

    def score_subsets(self, subsets: Flags) -> Floats:
        log_weights = self.prior.compute_log_weight(
            subsets.sum(axis=1), subsets @ self.prior.slope_counts
        )
        allowed = log_weights > LOG_ZERO
        if allowed.any():
            log_factors, cost = self.evaluator.score_subsets(subsets[allowed])
            log_weights[allowed] += log_factors
            self.cost += cost
        return log_weights


def _compute_partner_probabilities(design: SubsetDesign) -> Floats:
    """Return the probability of flipping each pair of free terms, higher if correlated."""
    columns = design.r_factor[:, :-1]
    membership = np.repeat(np.eye(len(design.terms)), design.slope_counts, axis=1)[
        design.forced_count :
    ]
    overlap = membership @ (columns.T @ columns) ** 2 @ membership.T
    affinity = overlap**2 + 0.05 / max(design.free_count, 1)
    np.fill_diagonal(affinity, 1e-12)  # avoids 0/0 with a single term
    return affinity / affinity.sum(axis=1, keepdims=True)


def _run_chains(chains: _Chains, cost_fraction: float, progress: Progress) -> _SamplingResult:
    """Sweep until convergence or `cost_fraction` of `_MAX_COST`. The first quarter is warm-up."""
    log_weights, log_odds = [], []
    next_check, fraction = _DEFAULT_SWEEPS, 0.0
    while True:
        log_odds.append(chains.run_sweep())
        log_weights.append(chains.log_weights.copy())
        sweep_count = len(log_odds)
        budget_used = min(chains.cost / (cost_fraction * _MAX_COST), sweep_count / _MIN_SWEEPS)
        if sweep_count == next_check or budget_used >= 1:
            post_warm_up = slice(sweep_count // 4, None)
            convergence = _assess_convergence(np.array(log_odds[post_warm_up]), chains.seed)
            if convergence.converged or budget_used >= 1:
                break
            next_check += sweep_count // 4
        progress(
            fraction := max(
                fraction, budget_used, sweep_count / (sweep_count + 2 * _DEFAULT_SWEEPS)
            )
        )

    # Rao-Blackwellisation resolves probabilities far below 1 / the number of draws.
    kept_log_odds = np.concatenate(log_odds[post_warm_up])
    mean_log_odds = compute_log_sum(log_expit(kept_log_odds), axis=0) - compute_log_sum(
        log_expit(-kept_log_odds), axis=0
    )
    states = np.concatenate(chains.visited[post_warm_up])
    _, first_indices, subset_ids = np.unique(
        np.packbits(states, axis=1), axis=0, return_index=True, return_inverse=True
    )
    distinct, weights = (
        states[first_indices],
        np.concatenate(log_weights[post_warm_up])[first_indices],
    )
    log_total = _estimate_log_total(subset_ids.reshape(-1, _CHAIN_COUNT), weights)
    visit_frequencies = np.bincount(subset_ids.ravel()) / len(states)
    return _SamplingResult(
        Marginals(mean_log_odds, log_total, convergence), distinct, visit_frequencies, weights
    )


def _refine_top_subsets(chains: _Chains, subsets: Flags, log_weights: Floats) -> Flags:
    """Improve the best visited subsets by single flips, since a diffuse chain can miss modes."""
    scored = dict(zip(map(np.ndarray.tobytes, subsets), log_weights, strict=True))
    explored: set[bytes] = set()
    while True:
        top_keys = heapq.nlargest(TOP_MODEL_COUNT, scored, key=scored.__getitem__)
        start = next((key for key in top_keys if key not in explored), None)
        if start is None or len(explored) == 2 * TOP_MODEL_COUNT:
            return np.array([np.frombuffer(key, bool) for key in top_keys])
        explored.add(start)
        neighbours = np.frombuffer(start, bool) ^ np.eye(len(start), dtype=bool)
        scored = {key: scored[key] for key in top_keys}
        for neighbour, log_weight in zip(neighbours, chains.score_subsets(neighbours), strict=True):
            if log_weight > LOG_ZERO:
                scored[neighbour.tobytes()] = log_weight


def _assess_convergence(log_odds: Floats, seed: int) -> Convergence:
    """Compute diagnostics from the conditional `log_odds`, (sweeps, chains, free terms)."""
    probabilities = expit(log_odds)
    half = len(probabilities) // 2
    between_variance = probabilities.mean(axis=0).var(axis=0, ddof=1)
    error = float(np.sqrt(between_variance.max(initial=0) / _CHAIN_COUNT))
    # Split R-hat of the indicators. The floor stops one rare visit from looking like disagreement.
    halves = np.vstack([probabilities[:half].mean(axis=0), probabilities[half:].mean(axis=0)])
    within_variance = np.mean(halves * (1 - halves), axis=0) + 1e-3
    r_hat = float(np.sqrt(1 + np.max(halves.var(axis=0, ddof=1) / within_variance, initial=0)))
    converged = error <= TARGET_ERROR and r_hat <= MAX_R_HAT
    return Convergence(converged, _CHAIN_COUNT, len(probabilities), error, r_hat, seed)


def _estimate_log_total(subset_ids: Integers, log_weights: Floats) -> float | None:
    """Estimate the log normalising constant by capture-recapture; None with few recaptures.

    It is the weight of the subsets visited by half of the chains, divided by the fraction of the
    other half's visits to those subsets.
    """
    captured_ids = np.unique(subset_ids[:, ::2])
    recaptured = np.isin(subset_ids[:, 1::2], captured_ids)
    if recaptured.sum() < 50:
        return None
    estimate = compute_log_sum(log_weights[captured_ids]) - np.log(recaptured.mean())
    return float(max(estimate, compute_log_sum(log_weights)))
