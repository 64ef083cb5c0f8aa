"""Maximising and integrating over the signal-to-noise ratio, at fixed bandwidths."""

import math
from functools import cached_property

import numpy as np

from evidencelab.arrays import Floats
from evidencelab.inference.gaussian.evidence import GaussianNoise
from evidencelab.inference.numerics.quadrature import Density, integrate_log_density
from evidencelab.inference.numerics.scalar_maximisation import (
    can_exceed_best,
    find_peak_indices,
    refine_maximum,
)
from evidencelab.inference.search.base_objective import (
    MAX_LOG_SIGNAL,
    MIN_LOG_SIGNAL,
    compute_signal_log_prior,
)
from evidencelab.inference.solvers.spectrum import Decomposition

EVIDENCE_TOLERANCE = 1e-6


class RatioProfile:
    """The log evidence over log g, where g = ρ Σλ / n, with σ_y maximised unless a σ is pinned."""

    def __init__(
        self, spectrum: Decomposition, noise: GaussianNoise, sigma_w: float | None = None
    ) -> None:
        self.spectrum, self.noise, self.sigma_w = spectrum, noise, sigma_w
        self.has_signal = spectrum.trace > 1e-250
        self.offset = math.log(noise.row_count / spectrum.trace) if self.has_signal else 0.0
        """log ρ − log g."""
        self.grid = self._build_grid()
        self.values = self.evaluate_at(self.grid)

    @property
    def approximate_value(self) -> float:
        """The maximum to within about 0.2, by parabolic interpolation where the grid allows."""
        index = int(self.values.argmax())
        if 1 < index < len(self.values) - 1:
            left_value, peak_value, right_value = self.values[index - 1 : index + 2].tolist()
            if 0 < (curvature := 2 * peak_value - left_value - right_value) < 8:
                return float(peak_value + (right_value - left_value) ** 2 / (8 * curvature))
        return self.value

    @property
    def value(self) -> float:
        return self.maxima[0][1]

    @property
    def at_zero(self) -> bool:
        return self.sigma_w is None and self.value <= float(self.values[0]) + EVIDENCE_TOLERANCE

    @property
    def at_cap(self) -> bool:
        is_plateau = float(self.values[-1]) >= self.value - EVIDENCE_TOLERANCE
        return is_plateau and len(self.grid) > 1 and not self.at_zero

    @property
    def log_g(self) -> float:
        if self.at_zero or self.at_cap:
            return float(self.grid[0 if self.at_zero else -1])
        return self.maxima[0][0]

    @property
    def log_ratio(self) -> float:
        return self.log_g + self.offset

    @cached_property
    def variance(self) -> float:
        log_ratios = np.array([self.log_ratio])
        return float(
            self._compute_variance(log_ratios, self.spectrum.compute_terms(log_ratios)[0])[0]
        )

    def evaluate_at(self, log_g: Floats) -> Floats:
        log_ratios = log_g + self.offset
        quadratic_form, log_determinant = self.spectrum.compute_terms(log_ratios)
        if self.sigma_w is None:
            return self.noise.compute_max_log_evidence(quadratic_form, log_determinant)
        return self.noise.compute_log_evidence(
            quadratic_form, log_determinant, self._compute_variance(log_ratios, quadratic_form)
        )

    def compute_posterior(self, prior_scale: float = 1.0) -> Density:
        """Compute the posterior of log g; its total is the evidence integrated over g and σ_y."""
        gain = self.noise.integration_gain
        if not self.has_signal:
            return Density(self.grid[:1], np.ones(1), self.value + gain)
        evaluations = dict(zip(self.grid.tolist(), self.values.tolist(), strict=True))
        evaluations |= {x: value for x, value in self.maxima if np.abs(self.grid - x).min() > 1e-5}
        xs = np.array(sorted(evaluations))
        values = (
            np.array([evaluations[x] for x in xs.tolist()])
            + gain
            + compute_signal_log_prior(xs, prior_scale)
        )
        return integrate_log_density(
            lambda log_g: (
                self.evaluate_at(log_g) + gain + compute_signal_log_prior(log_g, prior_scale)
            ),
            xs,
            values,
            3e-3,
        )

    def _compute_variance(self, log_ratios: Floats, quadratic_form: Floats) -> Floats:
        if self.sigma_w is None:
            return self.noise.estimate_variance(quadratic_form)
        return self.sigma_w**2 * np.exp(-log_ratios)

    def _build_grid(self) -> Floats:
        step = self.spectrum.scan_step
        if self.sigma_w is None:
            if not self.has_signal:
                return np.array([MIN_LOG_SIGNAL])
            grid = np.arange(MAX_LOG_SIGNAL, -math.log(self.noise.row_count) - 7 - step, -step)
            return np.concatenate(([MIN_LOG_SIGNAL], grid[::-1]))
        if self.noise.sigma_y is not None:
            return np.array([2 * math.log(self.sigma_w / self.noise.sigma_y) - self.offset])
        # With σ_w pinned, g determines σ_y, whose optimum is at most its value at g = 0.
        max_variance = self.noise.estimate_variance(
            self.spectrum.compute_terms(np.array([MIN_LOG_SIGNAL + self.offset]))[0]
        )[0]
        min_log_g = math.log(self.sigma_w**2 / max_variance) - self.offset - 2
        return np.arange(max(MAX_LOG_SIGNAL, min_log_g + 6), min_log_g - step, -step)[::-1]

    @cached_property
    def maxima(self) -> list[tuple[float, float]]:
        """The (log g, value) of each peak that could be the global maximum, highest first."""
        xs, values = self.grid.tolist(), self.values.tolist()
        tolerance = 1e-8 + 1e-14 * abs(max(values))
        maxima: list[tuple[float, float]] = []
        for index in find_peak_indices(values):
            if not maxima or can_exceed_best(values, index, maxima[0][1]):
                maxima.append(refine_maximum(self._evaluate_scalar, xs, values, index, tolerance))
        return sorted(maxima, key=lambda maximum: -maximum[1])

    def _evaluate_scalar(self, log_g: float) -> float:
        if self.sigma_w is not None:
            return float(self.evaluate_at(np.array([log_g]))[0])
        # This dominates the time of a small fit, and scalar arithmetic is three times faster.
        quadratic_form, log_determinant = self.spectrum.compute_terms(
            np.array([log_g + self.offset])
        )
        return float(self.noise.compute_max_log_evidence(quadratic_form[0], log_determinant[0]))
