"""The posterior over structures: weighted states, inclusion probabilities and the evidence."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from evidencelab.arrays import Floats, Integers, create_rng
from evidencelab.inference.additive.bridge import estimate_log_evidence
from evidencelab.inference.additive.gibbs import Chain, GibbsSampler
from evidencelab.inference.additive.prior import StructurePrior
from evidencelab.inference.additive.problem import BlockProblem
from evidencelab.inference.additive.schedule import UpdateSchedule
from evidencelab.inference.results import resample_indices

BURN_IN_SWEEPS = 8
MIN_PROPOSAL_DRAWS = 120
TARGET_PROBABILITY_ERROR = 0.007
POOL_FACTOR = 6


@dataclass(frozen=True, eq=False)
class StructurePosterior:
    """`states` (draws × blocks) have normalised `weights`, and `best_state` is the mode.

    `probabilities` are the blocks' inclusion probabilities, from the conditionals of `chain`.
    `likelihood_values` are the log parameters of each draw, and `best_values` those at
    `best_state`; both are empty if the evidence has a closed form.
    """

    log_evidence: float
    standard_error: float
    states: Integers
    weights: Floats
    likelihood_values: Floats
    probabilities: Floats
    best_state: Integers
    best_values: tuple[float, ...]
    chain: Chain

    def estimate_probability_error(self) -> float:
        """Estimate the largest Monte Carlo standard error among `probabilities`."""
        deviations = (self.states > 0) - self.weights @ (self.states > 0)
        excess = np.square(self.weights - self.weights.mean()) @ np.square(deviations)
        return float(np.sqrt((self.chain.estimate_probability_variances() + excess).max()))

    def resample_draws(self, draw_count: int) -> Integers:
        """Return `draw_count` equally weighted indices into `states`, by systematic resampling."""
        return resample_indices(self.weights, draw_count)

    def select_balanced_draws(self, draw_count: int) -> list[int]:
        """Return `draw_count` indices into `states` whose blocks occur at `probabilities`.

        In a plain sample of 48, two draws without a nearly certain block would stretch a 95% band
        to zero. Each draw is instead the one of a larger sample that best restores the balance.
        """
        pool = create_rng().permutation(self.resample_draws(POOL_FACTOR * draw_count))
        variances = self.probabilities * (1 - self.probabilities) + 1 / draw_count
        deviations = ((self.states[pool] > 0) - self.probabilities) / np.sqrt(variances)
        costs, selected = np.square(deviations).sum(axis=1), []
        for _ in range(draw_count):
            selected.append(index := int(costs.argmin()))
            costs += 2 * deviations @ deviations[index]
            costs[index] = np.inf
        return [int(pool[index]) for index in selected]


def sample_structures(
    problem: BlockProblem,
    prior: StructurePrior,
    schedule: UpdateSchedule,
    on_step: Callable[[], None],
    start: Integers | None = None,
) -> StructurePosterior:
    """Sample the posterior of `problem`, starting from the state `start`."""
    sampler, rng = GibbsSampler(problem, prior, schedule, start), create_rng()
    sampler.on_step = on_step
    sampler.sample_chain(BURN_IN_SWEEPS // 2, rng)
    pilot = sampler.sample_chain(BURN_IN_SWEEPS // 2, rng)
    chain = sampler.sample_chain(schedule.sweep_count, rng, pilot)
    while len(chain.states) + schedule.sweep_count <= schedule.max_sweep_count and (
        chain.estimate_probability_variances().max() > TARGET_PROBABILITY_ERROR**2
    ):
        chain = chain.append_chain(sampler.sample_chain(schedule.sweep_count, rng, pilot))
    sweep_count = len(chain.states)
    draw_count = max(MIN_PROPOSAL_DRAWS, schedule.sweep_count // 2)
    log_evidence, standard_error = estimate_log_evidence(sampler, chain, draw_count, rng)
    weights = np.full(sweep_count, 1 / sweep_count)
    mode_start = find_most_frequent_state(chain.states, weights, prior, chain.log_evidences)
    return StructurePosterior(
        log_evidence=log_evidence,
        standard_error=standard_error,
        states=chain.states,
        weights=weights,
        likelihood_values=np.empty((sweep_count, 0)),
        probabilities=chain.conditionals[..., 1:].sum(axis=2).mean(axis=0).clip(0, 1),
        best_state=GibbsSampler(problem, prior, schedule, mode_start).maximise_state(),
        best_values=(),
        chain=chain,
    )


def find_most_frequent_state(
    states: Integers, weights: Floats, prior: StructurePrior, log_evidences: Floats
) -> Integers:
    """Return the most probable of the `states` whose set of blocks has the largest total weight."""
    keys = [presence.tobytes() for presence in states > 0]
    totals: Counter[bytes] = Counter()
    for key, weight in zip(keys, np.rint(weights * 1e9).astype(int).tolist(), strict=True):
        totals[key] += weight
    log_densities = log_evidences + prior.compute_log_prior(states)
    return states[np.lexsort((log_densities, [totals[key] for key in keys]))[-1]]
