"""The periodic Gaussian process, and starting values for its period."""

import math
from functools import lru_cache

import numpy as np

from evidencelab.arrays import Floats
from evidencelab.data.design import Design
from evidencelab.errors import InputError
from evidencelab.models.grids.sampling_grid import find_grid_step
from evidencelab.models.terms.base import (
    ALL_FEATURES,
    LOG_BANDWIDTH_RADIUS,
    Component,
    ShapeParameter,
    ShapeValues,
)
from evidencelab.models.terms.family import Term, broadcast_fixed_values
from evidencelab.models.terms.radial import to_log_bandwidth

# With fewer cycles, a long period and a narrow bandwidth only mimic a process with no period.
# It is below 2 so that an estimate from exactly two cycles is an interior maximum.
MIN_CYCLES = 1.75
MAX_CYCLES = 100_000
MAX_HARMONICS = 2_000


class Periodic(Component):
    """k = exp(−2 sin²(π(a − b)/p)/ℓ²): the squared-exponential kernel on a circle of radius 1.

    The values are log ℓ and log p. Its Fourier series gives the features.
    """

    has_weights = False
    is_stationary = True

    def __init__(self, design: Design, term: Term) -> None:
        super().__init__(design)
        if not design.is_curve:
            raise InputError(
                "A periodic process takes one numeric or date input; "
                f"name it, as in gp({design.names[0]}):periodic."
            )
        distinct_values = np.unique(design.z[:, 0])
        if len(distinct_values) < 8:
            raise InputError("A periodic process needs an input with at least 8 distinct values.")
        self.span = float(distinct_values[-1] - distinct_values[0])
        self.grid_step = find_grid_step(distinct_values)
        spacing = max(float(np.quantile(np.diff(distinct_values), 0.1)), self.grid_step or 0.0)
        min_period = max(2 * spacing, self.span / MAX_CYCLES)
        (bandwidth,) = broadcast_fixed_values(term.bandwidth, 1, "bandwidth")
        (period,) = broadcast_fixed_values(term.period, 1, "period")
        scale = float(design.scale[0])
        self.shapes = (
            ShapeParameter(
                "bandwidth",
                -LOG_BANDWIDTH_RADIUS,
                LOG_BANDWIDTH_RADIUS,
                fixed_value=None if bandwidth is None else to_log_bandwidth(bandwidth),
                unit="rad",
            ),
            ShapeParameter(
                "period",
                math.log(min_period),
                math.log((self.span + spacing) / MIN_CYCLES),
                prior_sd=None,
                fixed_value=None if period is None else math.log(period / scale),
                factor=scale,
                unit=design.inputs[0].distance_unit,
            ),
        )

    def count_features(self, values: ShapeValues) -> float:
        harmonic_count = _count_harmonics(values[0])
        return 2 * harmonic_count + self.design.raw if harmonic_count <= MAX_HARMONICS else math.inf

    def compute_features(
        self, z: Floats, values: ShapeValues, feature_slice: slice = ALL_FEATURES
    ) -> Floats:
        amplitudes, _ = _compute_fourier_series(float(values[0]))
        count = len(amplitudes) - 1
        waves = _compute_harmonics(self._compute_angle(z, values), count)
        features = np.empty((2 * count + self.design.raw, len(z)))
        np.multiply(waves.real, amplitudes[1:, None], out=features[:count])
        np.multiply(waves.imag, amplitudes[1:, None], out=features[count : 2 * count])
        features[2 * count :] = amplitudes[0]
        return features[feature_slice].T

    def compute_feature_gradient(
        self,
        z: Floats,
        values: ShapeValues,
        features: Floats,
        adjoint: Floats,
        feature_slice: slice = ALL_FEATURES,
    ) -> Floats:
        _, log_derivatives = _compute_fourier_series(float(values[0]))
        harmonic_count = len(log_derivatives) - 1
        rates = np.concatenate(
            (log_derivatives[1:], log_derivatives[1:], log_derivatives[: int(self.design.raw)])
        )
        cosine_slice, sine_slice = slice(harmonic_count), slice(harmonic_count, 2 * harmonic_count)
        phase_adjoint = (
            adjoint[:, cosine_slice] * features[:, sine_slice]
            - adjoint[:, sine_slice] * features[:, cosine_slice]
        )
        period_gradient = (
            self._compute_angle(z, values) @ phase_adjoint @ np.arange(1, harmonic_count + 1)
        )
        return np.array([np.einsum("ij,ij->j", adjoint, features) @ rates, period_gradient])

    def compute_kernel(self, a: Floats, b: Floats, values: ShapeValues) -> Floats:
        exponent = self._compute_exponent(a, b, values)
        return np.exp(exponent) if self.design.raw else np.expm1(exponent)

    def compute_variance(self, z: Floats, values: ShapeValues) -> Floats:
        return np.full(len(z), float(self.design.raw))

    def compute_kernel_gradient(
        self, z: Floats, values: ShapeValues, kernel: Floats, adjoint: Floats
    ) -> Floats:
        adjoint = adjoint * (kernel if self.design.raw else kernel + 1)
        angle = self._compute_angle(z, values)
        sine, cosine = np.sin(angle), np.cos(angle)
        phase_adjoint = adjoint * (np.outer(sine, cosine) - np.outer(cosine, sine))
        period_gradient = (
            angle
            @ (phase_adjoint.sum(axis=1) - phase_adjoint.sum(axis=0))
            * math.exp(-2 * values[0])
        )
        return np.array(
            [-2 * np.vdot(adjoint, self._compute_exponent(z, z, values)), period_gradient]
        )

    def compute_resolution(self, values: ShapeValues) -> float:
        return math.exp(values[1] + min(values[0], 0.0)) / math.tau

    def generate_start_points(self, rng: np.random.Generator, start_count: int) -> list[Floats]:
        period = self.shapes[1]
        periods = (
            self._find_candidate_periods()
            if period.fixed_value is None
            else [math.exp(period.fixed_value)]
        )
        return [np.array([0.0, math.log(start_period)]) for start_period in periods]

    def get_step_sizes(self, values: ShapeValues) -> Floats:
        return np.array([1.0, 0.05 * math.exp(values[1]) / self.span])

    def compute_bandwidths(self, values: ShapeValues) -> dict[str, tuple[int, float]]:
        length = math.exp(values[0] + values[1]) / math.tau * float(self.design.scale[0])
        return {self.design.names[0]: (0, length)}

    def compute_harmonic_variances(self, values: ShapeValues) -> Floats:
        """The prior variance over σ_w² of harmonics 1, 2 …, up to `MAX_HARMONICS`."""
        return _compute_fourier_series(float(values[0]))[0][1 : MAX_HARMONICS + 1] ** 2

    def score_sinusoid(self, period: float) -> float:
        """Twice the F statistic for adding a sinusoid of this `period` to a quadratic trend."""
        z, y = self.design.z[:, 0], self.design.y
        angle = math.tau * z / period
        basis = np.column_stack((np.vander(z, 3), np.cos(angle), np.sin(angle)))
        trend_rss, sinusoid_rss = (
            float(np.sum((y - columns @ np.linalg.lstsq(columns, y)[0]) ** 2))
            for columns in (basis[:, :3], basis)
        )
        return (len(y) - 5) * (trend_rss - sinusoid_rss) / max(sinusoid_rss, 1e-12 * y.var())

    def _compute_angle(self, z: Floats, values: ShapeValues) -> Floats:
        return z[:, 0] * (math.tau * math.exp(-values[1]))

    def _compute_exponent(self, a: Floats, b: Floats, values: ShapeValues) -> Floats:
        left, right = self._compute_angle(a, values) / 2, self._compute_angle(b, values) / 2
        sine = np.outer(np.sin(left), np.cos(right)) - np.outer(np.cos(left), np.sin(right))
        return np.maximum(sine * sine * (-2 * math.exp(-2 * values[0])), -60.0)

    def _find_candidate_periods(self) -> list[float]:
        """Return the highest periodogram peak in each octave, and multiples of the two highest.

        One peak per octave keeps a trend's power from masking a seasonal peak. The multiples cover
        a cycle whose second or third harmonic is the strongest.
        """
        min_period, max_period = math.exp(self.shapes[1].low), math.exp(self.shapes[1].high)
        frequency, power = self._compute_periodogram(min_period)
        in_bounds = (frequency >= 1 / max_period) & (frequency <= 1 / min_period)
        frequency, power = frequency[in_bounds], power[in_bounds]
        octave = np.floor(np.log2(frequency * max_period) + 1e-6)
        bands = [np.flatnonzero(octave == band) for band in np.unique(octave)]
        peaks = sorted((band[power[band].argmax()] for band in bands), key=lambda i: -power[i])
        periods = [1 / float(frequency[peak]) for peak in peaks]
        multiples = [
            k * period for period in periods[:2] for k in (2, 3) if k * period < max_period
        ]
        return periods + multiples or [max_period]

    def _compute_periodogram(self, min_period: float) -> tuple[Floats, Floats]:
        """Schuster's periodogram, by an FFT of the detrended target summed on a fine grid."""
        z = self.design.z[:, 0]
        position = (z - z.min()) / self.span
        trend = np.polynomial.legendre.legvander(2 * position - 1, 2)
        residuals = self.design.y - self.design.y.mean()
        residuals = residuals - trend @ np.linalg.lstsq(trend, residuals)[0]
        bin_count = 2 ** math.ceil(math.log2(8.01 * self.span / min_period))
        bin_sums = np.bincount(np.rint(position * bin_count).astype(int), residuals)
        power = np.abs(np.fft.rfft(bin_sums, 8 * bin_count)) ** 2
        return np.arange(len(power)) / (8 * self.span), power


def _compute_harmonics(angles: Floats, harmonic_count: int) -> Floats:
    """Compute exp(i k `angles`) for k = 1 … `harmonic_count` by products, which cost less."""
    waves, known_count = np.empty((harmonic_count, len(angles)), complex), 1
    waves[0].real, waves[0].imag = np.cos(angles), np.sin(angles)
    while new_count := min(known_count, harmonic_count - known_count):
        new_waves = waves[known_count : known_count + new_count]
        np.multiply(waves[:new_count], waves[known_count - 1], out=new_waves)
        known_count += new_count
    return waves


def _count_harmonics(log_bandwidth: float) -> int:
    """Return the number of harmonics that omits less than 1e-14 of the variance."""
    return math.ceil(8 * math.exp(-log_bandwidth) + 7)


@lru_cache(maxsize=8)
def _compute_fourier_series(log_bandwidth: float) -> tuple[Floats, Floats]:
    """Amplitudes of harmonics 0, 1, 2 …, and the derivatives of their logs by log ℓ."""
    from scipy.special import ive

    concentration = math.exp(-2 * log_bandwidth)
    order = np.arange(_count_harmonics(log_bandwidth) + 2)
    bessel = np.maximum(ive(order, concentration), 1e-200)
    log_derivatives = concentration * (1 - bessel[1:] / bessel[:-1]) - order[:-1]
    return np.sqrt(np.where(order > 0, 2, 1) * bessel)[:-1], log_derivatives
