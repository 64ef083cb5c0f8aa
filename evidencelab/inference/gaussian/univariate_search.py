"""Grid search and quadrature for a model with one σ_w and at most one free bandwidth."""

import math

import numpy as np

from evidencelab.arrays import Floats
from evidencelab.inference.gaussian.evidence import GaussianNoise
from evidencelab.inference.gaussian.ratio_profile import RatioProfile
from evidencelab.inference.gaussian.stacked.spectra import MAX_STACKED_LOG_SIGNAL, StackedSpectra
from evidencelab.inference.numerics.gauss_rules import compute_gauss_rule, compute_panel_rule
from evidencelab.inference.numerics.quadrature import (
    NEGLIGIBLE_LOG_DROP,
    Density,
    integrate_log_density,
)
from evidencelab.inference.results import (
    POSTERIOR_SAMPLE_COUNT,
    Integral,
    Node,
    Optimum,
    PosteriorSamples,
    compute_midpoints,
)
from evidencelab.inference.search.bandwidth_grid import (
    LOG_BANDWIDTH_OFFSETS,
    SLOW_EVALUATION_SECONDS,
    BandwidthGrid,
)
from evidencelab.inference.solvers.dispatch import Solver
from evidencelab.inference.solvers.spectrum import Decomposition, count_effective_weights
from evidencelab.models.model import HyperparameterPoint

MAX_FULL_QUADRATURE_ROWS = 20_000
MAX_SECONDARY_OPTIMA = 4


class UnivariateSearch:
    """A `Search` over x, the log bandwidth, with a `RatioProfile` over log g at each x."""

    def __init__(self, solver: Solver) -> None:
        self.solver, self.model, self.noise = (
            solver,
            solver.model,
            GaussianNoise.from_solver(solver),
        )
        self._profiles: dict[float, RatioProfile] = {}
        self.grid: BandwidthGrid | None = None
        self.search_ranges: dict[int, tuple[float, float]] = {}
        self._stack = StackedSpectra(solver) if StackedSpectra.is_applicable(solver) else None
        if self.model.free_indices:
            self._add_stacked_profiles(
                self.model.shapes[0].midpoint + np.array(LOG_BANDWIDTH_OFFSETS)
            )
            self.grid = BandwidthGrid(
                solver,
                lambda x: self.get_profile(x).value,
                1e-5,
                self._has_residual_autocorrelation,
                lambda x: self.get_profile(x).approximate_value,
            )
            shape = self.grid.shape
            lower_bound = self.grid.grid[0] if self.grid.stopped_early else shape.low
            self.search_ranges = {self.model.free_indices[0]: (lower_bound, shape.high)}

    def get_profile(self, x: float) -> RatioProfile:
        if x not in self._profiles:
            self._add_stacked_profiles(np.array([x]))
        if x not in self._profiles:
            sigma_w = self.model.components[0].sigma_w if self.model.components else None
            spectrum = self.solver.decompose_covariance(self._to_point(x))
            self._profiles[x] = RatioProfile(spectrum, self.noise, sigma_w)
        return self._profiles[x]

    def get_spectrum(self, point: HyperparameterPoint) -> Decomposition:
        return self.get_profile(
            point.shapes[self.model.free_indices[0]] if self.model.free_indices else 0.0
        ).spectrum

    @property
    def optimum(self) -> Optimum:
        return self._build_optimum(self.grid.best[0] if self.grid else 0.0)

    def is_strict(self) -> bool:
        return True  # every peak is bracketed by lower values, or else reported as a limit

    def find_secondary_optima(self) -> list[Optimum]:
        if self.grid is None:
            return []
        peak_positions = [
            self.grid.refine_peak(index, 1e-3)[0]
            for index in self.grid.peaks[: MAX_SECONDARY_OPTIMA + 1]
        ]
        best = self.grid.best[0]
        optima = [
            self._build_optimum(x)
            for x in peak_positions
            if abs(x - best) > 0.2 and self._is_separate_peak(x, best)
        ]
        return sorted(
            (optimum for optimum in optima if not optimum.inactive_components),
            key=lambda optimum: -optimum.value,
        )

    def integrate_evidence(self, prior_scale: float = 1.0) -> Integral:
        if self.grid is None:
            density = self.get_profile(0.0).compute_posterior(prior_scale)
            return self._build_integral(
                density.log_total, Density(np.zeros(1), np.ones(1), 0.0), prior_scale
            )
        density = self._compute_bandwidth_posterior(self.grid, prior_scale)
        return self._build_integral(density.log_total, density, prior_scale)

    def _add_stacked_profiles(self, xs: Floats) -> None:
        """Add the profile at each of `xs` for which a stacked decomposition is precise enough."""
        if self._stack is None:
            return
        for x, spectrum in zip(xs.tolist(), self._stack.compute_spectra(xs), strict=True):
            profile = RatioProfile(spectrum, self.noise)
            is_contending = profile.values > profile.values.max() - 1e-3
            if profile.grid[is_contending].max() < MAX_STACKED_LOG_SIGNAL:
                self._profiles[x] = profile

    def _to_point(self, x: float) -> HyperparameterPoint:
        return self.model.create_point([x])

    def _build_optimum(self, x: float) -> Optimum:
        profile = self.get_profile(x)
        limit = self.grid.find_limit(x) if self.grid else None
        return Optimum(
            value=profile.value,
            point=self._to_point(x),
            log_ratio=profile.log_ratio,
            variance=profile.variance,
            limits={self.model.free_indices[0]: limit} if limit else {},
            inactive_components=(0,) if profile.at_zero and self.model.components else (),
            at_cap=profile.at_cap,
            is_cap_binding=profile.at_cap and float(profile.values[-1] - profile.values[-2]) > 0.05,
        )

    def _is_separate_peak(self, x: float, best: float) -> bool:
        """Return whether a local minimum deeper than rounding error lies between `x` and `best`."""
        assert self.grid is not None
        low, high = sorted((x, best))
        min_value = min(
            value for other_x, value in self.grid.evaluations.items() if low <= other_x <= high
        )
        return min_value < self.grid.evaluations[x] - 0.05

    def _has_residual_autocorrelation(self, x: float) -> bool:
        """Test the residuals, and their sums in blocks of 2, 4, 8 …, for lag-1 correlation."""
        rows = self.solver.source.distinct
        posterior = self.solver.build_posterior(
            self._to_point(x), np.array([self.get_profile(x).log_ratio])
        )
        residuals = rows.sqrt_weights * (
            rows.y - posterior.predict_moments(rows.z, return_variance=False)[0][0]
        )
        repeat_count = self.noise.row_count - len(rows)
        if repeat_count:  # a lack-of-fit test against the variance within repeated inputs
            max_ratio = 1 + 3 * math.sqrt(2 / len(rows) + 2 / repeat_count)
            mean_square = (residuals @ residuals) / len(rows)
            if mean_square > rows.residual_offset / repeat_count * max_ratio:
                return True
        residuals /= np.abs(residuals).max() or 1.0  # fourth powers of extreme units would overflow
        while len(residuals) >= 16:
            products = residuals[1:] * residuals[:-1]
            if abs(products.sum()) > 3 * math.sqrt(products @ products) and (
                products.sum() > 0 or len(residuals) > 50 * self._compute_effective_weights(x)
            ):
                return True
            residuals = residuals[: len(residuals) // 2 * 2].reshape(-1, 2).sum(axis=1)
        return False

    def _compute_effective_weights(self, x: float) -> float:
        profile = self.get_profile(x)
        return count_effective_weights(profile.spectrum, profile.log_ratio)

    def _compute_bandwidth_posterior(self, grid: BandwidthGrid, prior_scale: float) -> Density:
        shape = grid.shape
        for index in grid.peaks:
            if grid.values[index] > grid.best[1] - NEGLIGIBLE_LOG_DROP - 40:
                grid.refine_peak(index, 1e-2)

        def compute_log_marginal(x: float) -> float:
            # The maximum over g bounds the integral, so skip the quadrature where it is tiny.
            max_value = self.get_profile(x).approximate_value
            if max_value < grid.best[1] - NEGLIGIBLE_LOG_DROP - 60:
                return max_value + self.noise.integration_gain - 3
            grid(x)  # record the exact value, since x may be a new maximum
            return self.get_profile(x).compute_posterior(prior_scale).log_total

        def compute_log_posterior(xs: Floats) -> Floats:
            return np.array(
                [compute_log_marginal(x) for x in xs.tolist()]
            ) + shape.compute_log_prior(xs, prior_scale)

        xs = _drop_close_points(np.array(sorted(grid.evaluations)), grid.best[0])
        values = compute_log_posterior(xs)
        if not grid.stopped_early and xs[0] > shape.low + 0.01:
            # The evidence is constant below the narrowest evaluated bandwidth.
            tail = np.linspace(shape.low, xs[0], 6)[:-1]
            plateau_value = values[0] - shape.compute_log_prior(xs[:1], prior_scale)
            xs, values = (
                np.append(tail, xs),
                np.append(plateau_value + shape.compute_log_prior(tail, prior_scale), values),
            )
        return integrate_log_density(
            compute_log_posterior,
            xs,
            values,
            0.1 if grid.evaluation_seconds > SLOW_EVALUATION_SECONDS else 0.02,
        )

    def _build_integral(
        self, log_evidence: float, bandwidths: Density, prior_scale: float
    ) -> Integral:
        """Approximate the posterior by Gauss rules: one in log ℓ, and one in log g at each node."""
        plan = self.solver.create_plan(self.optimum.point)
        is_expensive = (
            plan.seconds > SLOW_EVALUATION_SECONDS
            or self.noise.row_count > MAX_FULL_QUADRATURE_ROWS
        )
        is_narrow = bandwidths.sd < 0.1
        if bandwidths.sd > 0.4 and not is_expensive:
            xs, node_weights = compute_panel_rule(bandwidths.points, bandwidths.weights)
        else:
            node_count = (1 if is_narrow else 3) if is_expensive else (3 if is_narrow else 5)
            xs, node_weights = compute_gauss_rule(bandwidths.points, bandwidths.weights, node_count)
        nodes, log_signals, log_ratios, quadratic_forms = [], [], [], []
        draw_counts = np.diff(
            np.rint(np.append(0, np.cumsum(node_weights)) * POSTERIOR_SAMPLE_COUNT)
        ).astype(int)
        for x, node_weight, draw_count in zip(xs.tolist(), node_weights, draw_counts, strict=True):
            profile = self.get_profile(x)
            signal = profile.compute_posterior(prior_scale)
            use_two_nodes = is_expensive or (
                plan.backend.factorises_per_ratio and plan.row_count > 200
            )
            log_g, weights = compute_gauss_rule(
                signal.points, signal.weights, 2 if use_two_nodes else 3 if len(xs) > 5 else 5
            )
            ratios = log_g + profile.offset
            nodes.append(
                Node(
                    self._to_point(x),
                    tuple(ratios.tolist()),
                    tuple((node_weight * weights).tolist()),
                )
            )
            log_g_draws = signal.compute_quantiles(compute_midpoints(draw_count))
            knots = signal.compute_quantiles(np.array([0.001, 0.03, 0.2, 0.5, 0.8, 0.97, 0.999]))
            log_quadratic_form = np.log(profile.spectrum.compute_terms(knots + profile.offset)[0])
            quadratic_forms.append(np.exp(np.interp(log_g_draws, knots, log_quadratic_form)))
            log_signals.append(log_g_draws)
            log_ratios.append(log_g_draws + profile.offset)
        shapes = np.tile(self.optimum.point.shapes, (POSTERIOR_SAMPLE_COUNT, 1))
        shapes[:, self.model.free_indices] = bandwidths.compute_quantiles(
            compute_midpoints(POSTERIOR_SAMPLE_COUNT)
        )[:, None]
        component_slice = slice(len(self.model.components))
        columns = (
            np.concatenate(pieces)[:, None][:, component_slice]
            for pieces in (log_ratios, log_signals)
        )
        samples = PosteriorSamples(
            shapes, next(columns), next(columns), np.concatenate(quadratic_forms)
        )
        return Integral(log_evidence, 0.0, tuple(nodes), samples)


def _drop_close_points(xs: Floats, best: float) -> Floats:
    """Drop points so close together that rounding error would dominate the curvature."""
    retained = [best]
    for x in xs.tolist():
        if min(abs(x - other_x) for other_x in retained) > 4e-3:
            retained.append(x)
    return np.array(sorted(retained))
