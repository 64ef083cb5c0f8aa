"""Structures under any likelihood: sampled on a quadratic expansion, then reweighted."""

import math
from collections.abc import Callable
from copy import replace

import numpy as np
from scipy.special import expit, logit, logsumexp, softmax

from evidencelab.arrays import Floats, Integers, create_rng, split_rows
from evidencelab.errors import InputError
from evidencelab.inference.additive.bridge import BATCH_COUNT
from evidencelab.inference.additive.gibbs import GibbsSampler
from evidencelab.inference.additive.posterior import (
    StructurePosterior,
    find_most_frequent_state,
    sample_structures,
)
from evidencelab.inference.additive.prior import StructurePrior, create_point
from evidencelab.inference.additive.problem import GRAM_BLOCK_CELLS, BlockProblem
from evidencelab.inference.additive.schedule import MAX_DEFAULT_SWEEPS, build_schedule, count_sweeps
from evidencelab.inference.laplace.approximation import approximate_posterior
from evidencelab.inference.laplace.correction import integrate_weights
from evidencelab.inference.laplace.newton import LatentFeatures, PosteriorMode, multiply_rowwise
from evidencelab.inference.laplace.objective import LaplaceObjective
from evidencelab.inference.search.base_objective import compute_signal_log_prior
from evidencelab.models.likelihoods.base import ParameterValues
from evidencelab.models.terms.additive_basis import AdditiveBasis

MAX_EXPANSIONS, EXPANSION_SWEEPS = 8, 5
EXPANSION_TOLERANCE, TOLERANCE_PER_ROW = 1.5, 1e-3
"""On many rows, the evidence varies by more than a constant between typical structures."""
REFERENCE_PROBABILITY = 0.3
MAX_NEWTON_STEPS, DIFFERENCE_STEP, MAX_NEWTON_STEP = 12, 0.05, 1.5
MAX_PROPOSAL_SD, PROPOSAL_INFLATION = 2.0, 1.15
MIN_DRAWS, MAX_DRAWS, DRAW_SECONDS = 24, 300, 0.75
SUFFICIENT_DRAWS, TARGET_WEIGHT_ERROR = 90, 0.1
CORRECTION_DRAW_COUNT = 4


class LatentSampler:
    """Samples structures for `objective`, whose model has `basis` as its only component."""

    def __init__(
        self,
        objective: LaplaceObjective,
        basis: AdditiveBasis,
        prior: StructurePrior,
        on_step: Callable[[], None],
    ) -> None:
        self.objective, self.basis, self.prior, self.on_step = objective, basis, prior, on_step
        self.likelihood, self.free = objective.likelihood, objective.free_likelihood_indices

    def sample_posterior(self) -> StructurePosterior:
        schedule, rng = build_schedule(self.objective.model), create_rng()
        state = np.zeros(len(schedule.order), dtype=int)
        values = np.array(
            [p.start if p.pinned is None else p.pinned for p in self.likelihood.parameters]
        )
        # From the constant model's mode, a flexible likelihood would take the signal for noise.
        problem = self._expand_likelihood(self.likelihood.estimate_latent(), tuple(values))
        previous = -math.inf
        tolerance = max(EXPANSION_TOLERANCE, TOLERANCE_PER_ROW * self.objective.design.row_count)
        for _ in range(MAX_EXPANSIONS):
            sampler = GibbsSampler(problem, self.prior, schedule, state)
            chain = sampler.sample_chain(EXPANSION_SWEEPS, rng)
            state = _compute_reference_state(chain.conditionals[-3:].mean(axis=0))
            values, sds = self._maximise_values(state, values)
            mode = self.require_mode(state, values)
            problem = self._expand_likelihood(mode.latent, mode.problem.values)
            if abs(mode.log_evidence - previous) < tolerance:
                break
            previous = mode.log_evidence
        # The reweighting's error would hide the precision that an extended chain gains.
        schedule = replace(schedule, max_sweep_count=0)
        working = sample_structures(problem, self.prior, schedule, self.on_step, state)
        return self._reweight_draws(working, state, mode, sds, rng)

    def find_mode(self, state: Integers, values: Floats) -> PosteriorMode | None:
        self.on_step()
        objective = self.objective
        return objective.find_mode(objective.builder.build_at_point(create_point(state, values), 0))

    def require_mode(self, state: Integers, values: Floats) -> PosteriorMode:
        if (mode := self.find_mode(state, values)) is None:
            raise InputError(
                "The posterior mode of additive did not converge with this likelihood; "
                "use fewer inputs or another likelihood."
            )
        return mode

    def _compute_log_joint(self, state: Integers, values: Floats) -> float:
        """Compute Laplace's log evidence plus the log prior of the free `values`."""
        parameters = [(self.likelihood.parameters[i], values[i]) for i in self.free]
        if any(not parameter.low <= value <= parameter.high for parameter, value in parameters):
            return -math.inf
        if (mode := self.find_mode(state, values)) is None:
            return -math.inf
        logistic = np.array([value for parameter, value in parameters if not parameter.is_scale])
        return mode.log_evidence + float(compute_signal_log_prior(logistic).sum())

    def _maximise_values(self, state: Integers, values: Floats) -> tuple[Floats, Floats]:
        """Return the mode of the log likelihood parameters at `state`, and their SDs."""
        values, sds = values.copy(), np.zeros(len(values))
        for _ in range(MAX_NEWTON_STEPS):
            start, anchor = values.copy(), self.find_mode(state, values) if self.free else None
            for index in self.free:
                parameter, offset = self.likelihood.parameters[index], np.eye(len(values))[index]
                bounds = parameter.low + 2 * DIFFERENCE_STEP, parameter.high - 2 * DIFFERENCE_STEP
                values[index] = np.clip(values[index], *bounds)
                with self.objective.relax_mode_search(anchor, self.objective.tolerance):
                    low, middle, high = [
                        self._compute_log_joint(state, values + sign * DIFFERENCE_STEP * offset)
                        for sign in (-1, 0, 1)
                    ]
                if not math.isfinite(low + middle + high):
                    sds[index] = sds[index] or MAX_PROPOSAL_SD
                    continue
                curvature = (2 * middle - low - high) / DIFFERENCE_STEP**2
                curvature = max(curvature, MAX_PROPOSAL_SD**-2)
                step = (high - low) / (2 * DIFFERENCE_STEP * curvature)
                step = np.clip(step, -MAX_NEWTON_STEP, MAX_NEWTON_STEP)
                values[index], sds[index] = np.clip(values[index] + step, *bounds), curvature**-0.5
            if (np.abs(values - start) <= 0.5 * sds).all():
                break
        return values, sds

    def _expand_likelihood(self, latent: Floats, values: ParameterValues) -> BlockProblem:
        """Expand the log likelihood to second order about `latent`, in every block's weights."""
        likelihood, basis = self.likelihood, self.basis
        mean_count, size, z = likelihood.mean_count, basis.feature_count + 1, basis.design.z
        information = likelihood.compute_information(latent, values)[:mean_count, :mean_count]
        working = likelihood.compute_gradient(latent, values)[:mean_count]
        working = working + multiply_rowwise(information, latent[:mean_count])
        gram, projections = (
            np.zeros((mean_count * size, mean_count * size)),
            np.zeros(mean_count * size),
        )
        for rows in split_rows(len(z), size, GRAM_BLOCK_CELLS):
            matrix = np.vstack((np.ones(len(z[rows])), basis.compute_unit_features(z[rows])))
            features = LatentFeatures([matrix] * mean_count)
            gram += features.compute_gram(information[..., rows])
            projections += features.to_weights(working[:, rows])
        indices = np.arange(mean_count * size).reshape(mean_count, size)
        intercepts, retained_indices = indices[:, 0], indices[:, 1:].T.ravel()
        cross = gram[np.ix_(intercepts, retained_indices)]
        solved = np.linalg.solve(gram[np.ix_(intercepts, intercepts)], cross)
        variance = likelihood.get_reference_variance(values)
        return BlockProblem(
            gram=variance * (gram[np.ix_(retained_indices, retained_indices)] - cross.T @ solved),
            projections=variance**0.5
            * (projections[retained_indices] - projections[intercepts] @ solved),
            squares=0.0,
            slices=[slice(mean_count * s.start, mean_count * s.stop) for s in basis.slices],
        )

    def _reweight_draws(
        self,
        working: StructurePosterior,
        reference: Integers,
        reference_mode: PosteriorMode,
        sds: Floats,
        rng: np.random.Generator,
    ) -> StructurePosterior:
        """Weight the chain's states, each with a draw of the likelihood's parameters."""
        centre = np.array(reference_mode.problem.values)
        seconds = self.objective.estimate_draw_seconds(create_point(reference, centre))
        effort = max(1, count_sweeps(self.objective.model) / MAX_DEFAULT_SWEEPS)
        draw_count = int(effort * np.clip(DRAW_SECONDS / seconds, MIN_DRAWS, MAX_DRAWS))
        sweeps = working.resample_draws(
            draw_count if self.free else min(draw_count, len(working.states))
        )
        states, values = working.states[sweeps], np.tile(centre, (len(sweeps), 1))
        # A logistic proposal, whose tails are as heavy as those of the parameters' priors.
        scales = PROPOSAL_INFLATION * sds[self.free] * math.sqrt(3) / math.pi
        deviations = rng.logistic(size=(len(sweeps), len(self.free)))
        values[:, self.free] += scales * deviations
        log_proposals = (compute_signal_log_prior(deviations) - np.log(scales)).sum(axis=1)
        log_joints = np.zeros(len(sweeps))
        log_proposals += working.chain.log_evidences[sweeps]
        stride = max(min(len(sweeps) // int(effort * SUFFICIENT_DRAWS), 3), 1)
        with self.objective.relax_mode_search(reference_mode):
            for offset in range(stride):  # each pass adds an evenly spaced part of the draws
                for index in range(offset, len(sweeps), stride):
                    log_joints[index] = self._compute_log_joint(states[index], values[index])
                is_used = np.arange(len(sweeps)) % stride <= offset
                log_weights = (log_joints - log_proposals)[is_used]
                shares = softmax(np.maximum(log_weights, -1e300))
                if shares.var() * len(shares) < TARGET_WEIGHT_ERROR**2 / effort**2:
                    break
        states, values, log_joints = states[is_used], values[is_used], log_joints[is_used]
        if not np.isfinite(log_weights).any():
            self.require_mode(states[0], centre)
        weights = softmax(log_weights)
        batch_totals = [
            batch.mean() * len(weights) for batch in np.array_split(weights, BATCH_COUNT)
        ]
        variance = max(np.var(batch_totals, ddof=1) / BATCH_COUNT, weights.var() * len(weights))
        # Shifting the log odds keeps the precision of the conditionals when the weights are even.
        plain, weighted = (
            (shares @ (states > 0) + working.probabilities / len(weights)) / (1 + 1 / len(weights))
            for shares in (np.full(len(weights), 1 / len(weights)), weights)
        )
        log_odds = logit(np.clip([working.probabilities, weighted, plain], 1e-12, 1 - 1e-12))
        best_state = working.best_state
        rival = find_most_frequent_state(states, weights, self.prior, log_joints)
        is_dominant = weights @ ((states > 0) == (rival > 0)).all(axis=1) > REFERENCE_PROBABILITY
        if is_dominant and ((rival > 0) != (best_state > 0)).any():
            best_state = rival
        best_values = self._maximise_values(best_state, centre)[0]
        posterior = replace(
            working,
            states=states,
            weights=weights,
            likelihood_values=values,
            probabilities=expit(log_odds[0] + log_odds[1] - log_odds[2]),
            best_state=best_state,
            best_values=tuple(best_values.tolist()),
        )
        correction, correction_variance = self._estimate_correction(posterior, rng)
        log_mean_weight = float(logsumexp(log_weights)) - math.log(len(weights))
        return replace(
            posterior,
            log_evidence=working.log_evidence + log_mean_weight + correction,
            standard_error=math.sqrt(working.standard_error**2 + variance + correction_variance),
        )

    def _estimate_correction(
        self, posterior: StructurePosterior, rng: np.random.Generator
    ) -> tuple[float, float]:
        """Estimate the mean error of Laplace's method over a few draws, and its variance."""
        corrections, variances = [], []
        for index in posterior.resample_draws(CORRECTION_DRAW_COUNT):
            mode = self.require_mode(posterior.states[index], posterior.likelihood_values[index])
            with np.errstate(over="ignore", invalid="ignore"):
                log_evidence, error = integrate_weights(approximate_posterior(mode), rng)
            corrections.append(log_evidence - mode.log_evidence)
            variances.append(error**2)
        variance = max(np.var(corrections, ddof=1), np.mean(variances)) / len(corrections)
        return float(np.mean(corrections)), float(variance)


def _compute_reference_state(marginals: Floats) -> Integers:
    """Include each plausible block at its mean grid index given that it is present."""
    probabilities = marginals[:, 1:].sum(axis=1)
    indices = marginals @ np.arange(marginals.shape[1]) / np.maximum(probabilities, 1e-300)
    return np.where(probabilities > REFERENCE_PROBABILITY, np.rint(indices), 0).astype(int)
