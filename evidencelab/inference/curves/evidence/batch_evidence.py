"""The Gaussian evidence of one curve at many shape values at once."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evidencelab.arrays import Floats, split_rows
from evidencelab.data.design import Design
from evidencelab.data.statistics.duplicates import group_equal_rows
from evidencelab.inference.gaussian.evidence import GaussianNoise
from evidencelab.inference.search.base_objective import (
    MAX_LOG_SIGNAL,
    MIN_LOG_SIGNAL,
    compute_signal_log_prior,
)
from evidencelab.models.terms.curve_component import CurveComponent, FeatureScaling

BATCH_CELLS = 60_000
RANK_TOLERANCE = 1e-14
NEWTON_STEPS = 4


@dataclass(frozen=True, eq=False)
class BatchSpectrum:
    """One `Spectrum` per draw (the first axis), with eigenvalues scaled so that ρλ = g·`signals`.

    `coefficients` are the least-squares weights along `axes`. `intercepts` and `feature_means` are
    the weighted means that were removed from the target and from the scaled features.
    """

    signals: Floats
    projections_squared: Floats
    remainders: Floats
    is_defined: Floats
    log_ratio_offsets: Floats
    axes: Floats
    coefficients: Floats
    intercepts: Floats
    feature_means: Floats
    scaling: FeatureScaling

    def compute_terms(self, log_g: Floats) -> tuple[Floats, Floats]:
        """Compute Q and D (draws × values) at `log_g`, which broadcasts to that shape."""
        inflation = 1 + np.exp(log_g) * self.signals.T[:, :, None]
        explained = (self.projections_squared.T[:, :, None] / inflation).sum(axis=0)
        return self.remainders[:, None] + explained, np.log(inflation).sum(axis=0)


class BatchEvidence:
    """The evidence of `component` alone on `design`, with equal input rows merged.

    Every `positions` is draws × shape coordinates. The evidence is −inf outside the curve's domain.
    """

    def __init__(self, component: CurveComponent, design: Design, sigma_y: float | None) -> None:
        self.component, self.design = component, design
        self.noise = GaussianNoise.from_design(design, sigma_y)
        self.on_step: Callable[[], None] = lambda: None
        first_indices, groups = group_equal_rows(design.z)
        weights = np.ones(design.row_count) if design.weights is None else design.weights
        self._x = component.to_inputs(design.z[first_indices])
        self._row_fractions = np.bincount(groups) / design.row_count
        self._weights = np.bincount(groups, weights)
        self._y = np.bincount(groups, weights * design.y) / self._weights
        self._residual_offset = design.noise_floor_squares + float(
            weights @ (design.y - self._y[groups]) ** 2
        )
        feature_count = int(component.count_features(()))
        self.cells_per_draw = len(self._x) * (feature_count + 1)
        # The peak in log g narrows as features are added; this spacing is accurate to 1e-3.
        low, step = -math.log(design.row_count) - 7, min(0.9, 1.7 / (feature_count / 2 + 1) ** 0.5)
        self._grid = np.linspace(low, MAX_LOG_SIGNAL, int((MAX_LOG_SIGNAL - low) / step) + 2)

    def compute_log_integrals(self, positions: Floats, prior_scale: float = 1.0) -> Floats:
        """Compute the log evidence with g and σ_y integrated out."""

        def integrate_block(spectrum: BatchSpectrum) -> Floats:
            log_masses = self._compute_log_masses(spectrum, prior_scale)
            peaks = log_masses.max(axis=1)
            masses = np.exp(np.maximum(log_masses - peaks[:, None], -60))
            return peaks + np.log(masses.sum(axis=1))

        return self._map_blocks(positions, integrate_block) + self.noise.integration_gain

    def compute_log_maxima(self, positions: Floats) -> Floats:
        """Compute the log evidence with g and σ_y maximised."""
        return self._map_blocks(positions, self._maximise_signal)

    def sample_conditionals(
        self, positions: Floats, rng: np.random.Generator, prior_scale: float = 1.0
    ) -> tuple[Floats, Floats, Floats, Floats]:
        """Draw log g, log ρ, Q and the amplitudes (draws × amplitudes) given each position."""
        blocks = [
            self._sample_block(positions[rows], rng, prior_scale)
            for rows in self._split_draws(len(positions))
        ]
        log_g, log_ratios, quadratic_forms, amplitudes = map(
            np.concatenate, zip(*blocks, strict=True)
        )
        return log_g, log_ratios, quadratic_forms, amplitudes

    def sample_amplitudes(self, positions: Floats, rng: np.random.Generator) -> Floats:
        return self.sample_conditionals(positions, rng)[3]

    def decompose_batch(self, positions: Floats) -> BatchSpectrum:
        self.on_step()
        offsets, features, is_defined = self.component.compute_basis(self._x, positions)
        scaling = self.component.compute_scaling(features, self._row_fractions)
        features, targets = scaling.scale_features(features), self._y - offsets
        centring = self._weights * (not self.design.raw) / self.design.total_weight
        intercepts, feature_means = targets @ centring, features @ centring
        features -= feature_means[..., None]
        features *= self._sqrt_weights
        targets = (targets - intercepts[:, None]) * self._sqrt_weights
        eigenvalues, axes = np.linalg.eigh(np.vecdot(features[:, None], features[:, :, None]))
        is_significant = eigenvalues > RANK_TOLERANCE * eigenvalues[:, -1:] + 1e-250
        eigenvalues *= is_significant
        products = np.vecmat(np.vecdot(features, targets[:, None]), axes)
        coefficients = products / np.where(is_significant, eigenvalues, np.inf)
        # Subtracting the explained sum of squares instead would lose the digits of a close fit.
        residuals = targets - np.einsum("bk,bkn->bn", np.matvec(axes, coefficients), features)
        traces = eigenvalues.sum(axis=1)
        ratios = self.design.row_count / np.where(traces > 0, traces, self.design.row_count)
        return BatchSpectrum(
            signals=eigenvalues * ratios[:, None],
            projections_squared=products * coefficients,
            remainders=np.vecdot(residuals, residuals) + self._min_remainder,
            is_defined=is_defined,
            log_ratio_offsets=np.log(ratios),
            axes=axes,
            coefficients=coefficients,
            intercepts=intercepts,
            feature_means=feature_means,
            scaling=scaling,
        )

    @cached_property
    def _sqrt_weights(self) -> Floats:
        return np.sqrt(self._weights)

    @cached_property
    def _min_remainder(self) -> float:
        """An exact fit without amplitudes has no cap on g, so rounding error bounds its Q."""
        return self._residual_offset + 1e-28 * float(self._weights @ self._y**2) + 1e-300

    def _split_draws(self, draw_count: int) -> list[slice]:
        return split_rows(draw_count, max(self.cells_per_draw, 150), BATCH_CELLS)

    def _map_blocks(self, positions: Floats, reduce: Callable[[BatchSpectrum], Floats]) -> Floats:
        values = np.empty(len(positions))
        with np.errstate(all="ignore"):
            for rows in self._split_draws(len(positions)):
                spectrum = self.decompose_batch(positions[rows])
                values[rows] = np.where(spectrum.is_defined, reduce(spectrum), -np.inf)
        return np.where(np.isfinite(values), values, -np.inf)

    def _evaluate_signals(self, spectrum: BatchSpectrum, log_g: Floats) -> Floats:
        return self.noise.compute_max_log_evidence(*spectrum.compute_terms(log_g))

    def _compute_log_masses(self, spectrum: BatchSpectrum, prior_scale: float) -> Floats:
        """Compute the trapezoid terms over log g. The first holds the prior's whole lower tail."""
        grid = self._grid
        masses = np.exp(compute_signal_log_prior(grid, prior_scale)) * (grid[1] - grid[0])
        masses[[0, -1]] /= 2
        masses[0] += 1 / (1 + math.exp(-grid[0] / prior_scale))
        return self._evaluate_signals(spectrum, grid) + np.log(masses)

    def _maximise_signal(self, spectrum: BatchSpectrum) -> Floats:
        grid = np.append(MIN_LOG_SIGNAL, self._grid[::-2])
        values = self._evaluate_signals(spectrum, grid)
        log_g, stencil = grid[values.argmax(axis=1), None], np.array([-0.02, 0.0, 0.02])
        for _ in range(NEWTON_STEPS):
            left, centre, right = self._evaluate_signals(spectrum, log_g + stencil).T
            steps = 0.01 * (right - left) / np.maximum(2 * centre - left - right, 1e-12)
            log_g = np.minimum(log_g + np.clip(steps, -1, 1)[:, None], MAX_LOG_SIGNAL)
        return np.maximum(self._evaluate_signals(spectrum, log_g)[:, 0], values.max(axis=1))

    def _sample_block(
        self, positions: Floats, rng: np.random.Generator, prior_scale: float
    ) -> tuple[Floats, Floats, Floats, Floats]:
        spectrum, noise, draw_count = self.decompose_batch(positions), self.noise, len(positions)
        log_masses = self._compute_log_masses(spectrum, prior_scale)
        indices = (log_masses + rng.gumbel(size=log_masses.shape)).argmax(axis=1)
        jitter = (self._grid[1] - self._grid[0]) * rng.uniform(-0.5, 0.5, draw_count)
        log_g = np.minimum(self._grid[indices] + jitter, MAX_LOG_SIGNAL)
        quadratic_forms = spectrum.compute_terms(log_g[:, None])[0][:, 0]
        variances = quadratic_forms / rng.chisquare(noise.degrees_of_freedom, draw_count)
        sigma_y = (
            np.sqrt(variances) if noise.sigma_y is None else np.full(draw_count, noise.sigma_y)
        )
        log_ratios, signals = log_g + spectrum.log_ratio_offsets, spectrum.signals
        signals = np.exp(log_g)[:, None] * signals
        deviations = np.sqrt(np.exp(log_ratios)[:, None] / (1 + signals)) * sigma_y[:, None]
        means = spectrum.coefficients * signals / (1 + signals)
        # An eigenvector's sign is arbitrary, so the noise is drawn in the features' coordinates.
        noise_draws = np.vecmat(rng.standard_normal(means.shape), spectrum.axes)
        weights = np.matvec(spectrum.axes, means + deviations * noise_draws)
        intercepts = spectrum.intercepts - np.vecdot(weights, spectrum.feature_means)
        intercepts += sigma_y * rng.standard_normal(draw_count) / self.design.total_weight**0.5
        amplitudes = self.component.to_amplitudes(weights, intercepts, spectrum.scaling)
        return log_g, log_ratios, quadratic_forms, amplitudes
