"""Integration over the hyperparameters with few evaluations, by a surrogate of the log evidence.

The surrogate is quadratic in u = (1 − exp(−κ t))/κ, where t is the distance from the posterior
mode along one coordinate. With κ = 0 it is Laplace's approximation. With κ = 2 it is a polynomial
in 1/ℓ², which has the steep fall and the plateau of an input that has little effect.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import exprel, logsumexp, softmax

from evidencelab.arrays import Floats, create_rng
from evidencelab.inference.numerics.bfgs import LocalMaximum, clip_eigenvalues
from evidencelab.inference.protocols import EvidenceObjective
from evidencelab.inference.results import resample_indices
from evidencelab.inference.search.importance_sampling import (
    PROPOSAL_DOF,
    ProposalComponent,
    compute_t_log_density,
)

MAX_PROBE_STEP = 0.7
WARP_RATES = np.linspace(0, 2, 41)
MAX_WARP_EXPONENT = 30.0
ROUND_SIZES = (1_000, 2_000, 6_000)


@dataclass(frozen=True, eq=False)
class Surrogate:
    """The log evidence near `centre`, with a warp rate κ per coordinate and −Hessian in u.

    `sensitivities` (coordinates × outputs) are the slopes of each component's log ρ and of log Q.
    """

    centre: LocalMaximum
    rates: Floats
    curvature: Floats
    sensitivities: Floats

    def predict_changes(self, positions: Floats, shapes: slice) -> Floats:
        """Predict the outputs of `sensitivities`, less their values at `centre`."""
        offsets = positions - self.centre.position
        offsets[:, shapes] = _warp_offsets(offsets[:, shapes], self.rates[shapes])
        return offsets @ self.sensitivities

    def compute_values(self, positions: Floats) -> Floats:
        warped = _warp_offsets(positions - self.centre.position, self.rates)
        slopes = self.centre.gradient - 0.5 * warped @ self.curvature
        return self.centre.value + np.vecdot(slopes, warped)

    def compute_value_and_gradient(self, position: Floats) -> tuple[float, Floats]:
        warped = _warp_offsets(position - self.centre.position, self.rates)
        gradient = (self.centre.gradient - self.curvature @ warped) * (1 - self.rates * warped)
        return float(self.compute_values(position)), gradient

    def compute_negative_hessian(self, position: Floats) -> Floats:
        derivatives = 1 - self.rates * _warp_offsets(position - self.centre.position, self.rates)
        gradient = self.compute_value_and_gradient(position)[1]
        return self.curvature * np.outer(derivatives, derivatives) + np.diag(self.rates * gradient)


@dataclass(frozen=True, eq=False)
class SurrogateSample:
    """Draws with their unnormalised log posteriors, and their log densities as proposed."""

    positions: Floats
    log_posteriors: Floats
    log_densities: Floats

    def resample_positions(self, count: int, power: float = 1.0) -> tuple[Floats, Floats]:
        """Draw from the posterior to `power`, with log weights whose mean gives its integral."""
        log_weights = power * self.log_posteriors - self.log_densities
        indices = resample_indices(softmax(log_weights), count)
        indices = indices[create_rng().permutation(count)]
        log_total = logsumexp(log_weights) - math.log(len(log_weights))
        return self.positions[indices], log_total + (1 - power) * self.log_posteriors[indices]


def fit_surrogate(
    objective: EvidenceObjective, centre: LocalMaximum, curvatures: Floats
) -> Surrogate:
    """Probe each coordinate once, at the standard deviation that `curvatures` gives it.

    `centre` holds the log evidence and its gradient, without the prior.
    """
    size = len(centre.position)
    rates, columns = np.zeros(size), np.zeros((size, size))
    outputs = _list_outputs(objective, centre.position)
    sensitivities = np.zeros((size, len(outputs)))
    steps = -np.minimum(np.maximum(curvatures, 1e-6) ** -0.5, MAX_PROBE_STEP)
    steps[centre.position + steps < objective.low] *= -1
    for index, step in enumerate(steps.tolist()):
        position = centre.position.copy()
        position[index] += step
        if (probe := objective.evaluate(position, with_gradient=True)) is None:
            columns[index, index] = curvatures[index]
            continue
        # The probe's value gives the curvature for each rate, and its slope selects the rate.
        is_shape = objective.shape_slice.start <= index < objective.shape_slice.stop
        trial_rates = WARP_RATES if is_shape else WARP_RATES - 1
        slope, warped = centre.gradient[index], _warp_offsets(step, trial_rates)
        diagonal = np.maximum(2 * (centre.value + slope * warped - probe.value) / warped**2, 0)
        slopes = (slope - diagonal * warped) * (1 - trial_rates * warped)
        best = np.abs(slopes - probe.gradient[index]).argmin()
        rates[index] = trial_rates[best]
        columns[:, index] = (centre.gradient - probe.gradient) / warped[best]
        columns[index, index] = diagonal[best]
        sensitivities[index] = _list_outputs(objective, position) - outputs
        sensitivities[index] /= warped[best] if is_shape else step
    return Surrogate(centre, rates, _make_semidefinite((columns + columns.T) / 2), sensitivities)


def sample_surrogate(
    objective: EvidenceObjective, surrogate: Surrogate, prior_scale: float
) -> SurrogateSample:
    """Sample the posterior that `surrogate` implies, by adaptive importance sampling."""
    centre, rng = surrogate.centre, create_rng()
    ranks, size = objective.compute_coordinate_ranks(), len(centre.position)
    prior_gradient = objective.compute_prior_gradient(centre.position, prior_scale)
    proposal = ProposalComponent.from_maximum(
        LocalMaximum(centre.position, centre.value, centre.gradient + prior_gradient),
        surrogate.compute_negative_hessian(centre.position) + np.eye(size) / (2 * prior_scale) ** 2,
        np.ones(size),
    )
    for draw_count in ROUND_SIZES:
        normals = rng.standard_normal((draw_count, size))[:, ranks]
        radial_factors = np.sqrt(PROPOSAL_DOF / rng.chisquare(PROPOSAL_DOF, draw_count))
        positions = proposal.draw_positions(normals, radial_factors)
        log_densities = compute_t_log_density(
            np.vecdot(normals, normals) * radial_factors**2,
            np.linalg.slogdet(proposal.scale)[1],
            size,
        )
        log_posteriors = surrogate.compute_values(positions)
        log_posteriors += objective.compute_log_prior(positions, prior_scale).sum(axis=1)
        is_outside = (positions < objective.low) | (positions > objective.high)
        log_posteriors[is_outside.any(axis=1)] = -np.inf
        proposal = proposal.refit_to_draws(positions, softmax(log_posteriors - log_densities))
    return SurrogateSample(positions, log_posteriors, log_densities)


def _list_outputs(objective: EvidenceObjective, position: Floats) -> Floats:
    samples = objective.build_samples(position[None], [objective.evaluate(position)])
    return np.append(samples.log_ratios, np.log(samples.quadratic_form))


def _warp_offsets(offsets: Floats | float, rates: Floats) -> Floats:
    return offsets * exprel(np.minimum(-rates * offsets, MAX_WARP_EXPONENT))


def _make_semidefinite(matrix: Floats) -> Floats:
    scales = np.sqrt(np.maximum(matrix.diagonal(), 0.01))
    scales = np.outer(scales, scales)
    return clip_eigenvalues(matrix / scales, 0.0) * scales
