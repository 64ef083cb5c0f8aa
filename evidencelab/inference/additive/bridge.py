"""The evidence of the average over structures, by bridge sampling from a Gibbs chain."""

import math

import numpy as np
from scipy.special import expit, logsumexp

from evidencelab.arrays import Floats, Integers
from evidencelab.inference.additive.gibbs import Chain, GibbsSampler

MAX_ITERATIONS = 200
TOLERANCE = 1e-6
BATCH_COUNT = 6


def estimate_log_evidence(
    sampler: GibbsSampler, chain: Chain, draw_count: int, rng: np.random.Generator
) -> tuple[float, float]:
    """Return the log evidence and its standard error, with `draw_count` independent draws.

    Each half of `chain` is bridged to the product of the other half's marginals, because a
    proposal fitted to the same sweeps would bias the estimate downwards.
    """
    middle, prior = len(chain.states) // 2, sampler.prior
    halves = slice(middle), slice(middle, None)
    estimates, variances = [], []
    for fitted, held_out in (halves, halves[::-1]):
        marginals = chain.conditionals[fitted].mean(axis=0)
        log_marginals, blocks = np.log(np.maximum(marginals, 1e-300)), np.arange(len(marginals))
        draws = _sample_states(marginals, np.array(sampler.order), draw_count // 2, rng)
        log_evidences = np.array([sampler.problem.solve_state(d).log_evidence for d in draws])
        sampler.on_step()
        posterior_ratios, proposal_ratios = (
            values + prior.compute_log_prior(states) - log_marginals[blocks, states].sum(axis=1)
            for states, values in (
                (chain.states[held_out], chain.log_evidences[held_out]),
                (draws, log_evidences),
            )
        )
        estimate, variance = solve_bridge(posterior_ratios, proposal_ratios)
        estimates.append(estimate)
        variances.append(variance)
    # The halves disagree by more than their own errors if the chain moves slowly between modes.
    variance = max(sum(variances) / 4, float(np.var(estimates)))
    return float(np.mean(estimates)), math.sqrt(variance)


def solve_bridge(posterior_ratios: Floats, proposal_ratios: Floats) -> tuple[float, float]:
    """Estimate a log normaliser and its variance from log(unnormalised density / proposal).

    `posterior_ratios` come from a Markov chain, and `proposal_ratios` from independent draws.
    """
    log_odds = math.log(len(posterior_ratios) / len(proposal_ratios))
    estimate = (float(np.median(posterior_ratios)) + float(proposal_ratios.max())) / 2
    for _ in range(MAX_ITERATIONS):
        forward = -np.logaddexp(0, estimate - log_odds - proposal_ratios)
        backward = -np.logaddexp(0, posterior_ratios - estimate + log_odds)
        step = float(logsumexp(forward) - logsumexp(backward)) / 2
        estimate += step
        if abs(step) < TOLERANCE:
            break
    forward = expit(proposal_ratios - estimate + log_odds) + 1e-150
    backward = expit(estimate - log_odds - posterior_ratios) + 1e-150
    batch_means = [batch.mean() for batch in np.array_split(backward, BATCH_COUNT)]
    variance = forward.var(ddof=1) / forward.mean() ** 2 / len(forward)
    variance += np.var(batch_means, ddof=1) / backward.mean() ** 2 / BATCH_COUNT
    return estimate, float(variance)


def _sample_states(
    marginals: Floats, order: Integers, draw_count: int, rng: np.random.Generator
) -> Integers:
    """Draw each block's state independently, consuming random numbers in `order`."""
    levels = np.empty((draw_count, len(order)))
    levels[:, order] = rng.random(levels.shape)
    return (marginals.cumsum(axis=1)[:, :-1] < levels[..., None]).sum(axis=2)
