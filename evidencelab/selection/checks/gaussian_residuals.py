"""Exact residuals of a model with Gaussian noise."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evidencelab.arrays import Floats, Integers, create_rng
from evidencelab.inference.numerics.blas_threads import limit_blas_threads
from evidencelab.inference.solvers.dispatch import Solver
from evidencelab.inference.solvers.gram_factor import factorise_by_qr
from evidencelab.inference.solvers.kernel_posterior import KernelPosterior
from evidencelab.inference.solvers.posterior import FeaturePosterior, SpectralPosterior
from evidencelab.inference.solvers.row_compression import Rows
from evidencelab.models.model import Covariance
from evidencelab.selection.checks.residuals import (
    MAX_ROWS,
    SIMULATION_COUNT,
    Residuals,
    normalise_rows,
)
from evidencelab.selection.checks.smoother import Smoother
from evidencelab.selection.leave_one_out import HeldOutRows, compute_held_out_rows

MAX_KERNEL_ROWS = 1_200
MAX_LOW_RANK_FEATURES = 400


@dataclass(frozen=True, eq=False)
class GaussianResiduals(Residuals):
    """On large tables the model is refitted to the sample, so that the simulations remain exact."""

    solver: Solver

    label = "Standardised residual"
    definition = (
        "Each residual is a row's error when it is predicted from the others, in standard "
        "deviations, with the hyperparameters at their optimum."
    )

    @property
    def scores(self) -> Floats:
        return self.held_out.standardised

    @property
    def fitted_values(self) -> Floats:
        fit = self.model.design.y - self.held_out.residuals
        return np.exp(fit / self.model.unit) if self.model.spec.log_target else fit

    @property
    def sqrt_weights(self) -> Floats:
        return self.rows.sqrt_weights

    @property
    def determined_axes(self) -> Floats:
        return self.smoother.determined_axes

    @property
    def determined_fit(self) -> Floats | None:
        # The rest of the fit is correlated with the residuals even when the model is right.
        axes = self.determined_axes
        fit = axes @ (self.target @ axes) / self.sqrt_weights
        return fit if fit.std() > 1e-6 * self.rows.y.std() else None

    def compute_chi_square(self) -> tuple[float, int]:
        squares = abs(float(self.target @ self.smoother.compute_residuals(self.target)))
        return squares / self.optimum.variance, len(self.sample_indices) - self.rows.centred

    @cached_property
    def covariance(self) -> Covariance:
        return Covariance(self.model, self.optimum.point)

    @cached_property
    def sample_indices(self) -> Integers:
        is_low_rank = self.covariance.feature_count <= MAX_LOW_RANK_FEATURES
        return self.design.sample_rows(MAX_ROWS if is_low_rank else MAX_KERNEL_ROWS)

    @cached_property
    def rows(self) -> Rows:
        """The sampled rows, in the model's inputs."""
        design = self.solver.design
        subsample = design.take_rows(self.sample_indices)
        return Rows(subsample.z, subsample.y - design.offset, subsample.weights, not design.raw)

    @cached_property
    def posterior(self) -> SpectralPosterior | None:
        """The posterior that `smoother` and `held_out` share, if they use the same exact rows."""
        if not self.covers_all_rows:
            return None
        with limit_blas_threads():
            return self.solver.build_spectral_posterior(self.optimum.point, self.optimum.log_ratio)

    @cached_property
    def smoother(self) -> Smoother:
        posterior = self.posterior or _build_sample_posterior(
            self.covariance, self.rows, self.optimum.log_ratio
        )
        return Smoother.from_posterior(posterior, self.rows)

    @cached_property
    def target(self) -> Floats:
        return self.rows.sqrt_weights * self.rows.y

    @cached_property
    def normalised_sets(self) -> Floats:
        """The observed residuals, then the simulated ones, each set scaled to length 1."""
        observed = self.smoother.compute_residuals(self.target)
        return normalise_rows(
            np.vstack((observed, self.smoother.simulate_residuals(SIMULATION_COUNT, create_rng())))
        )

    @cached_property
    def standardised(self) -> Floats:
        """`normalised_sets`, rescaled to equal variance in every row."""
        return normalise_rows(self.normalised_sets / np.sqrt(self.smoother.residual_variances))

    @cached_property
    def held_out(self) -> HeldOutRows:
        """The leave-one-out terms of every row, not only of the sample."""
        return compute_held_out_rows(self.solver, self.optimum, self.posterior)


def _build_sample_posterior(
    covariance: Covariance, rows: Rows, log_ratio: float
) -> SpectralPosterior:
    """Fit exactly `rows`, without merging or compressing them."""
    log_ratios = np.array([log_ratio])
    if covariance.feature_count > len(rows) / 2:
        return KernelPosterior(covariance, rows, log_ratios, spectral=True)
    factor = factorise_by_qr(rows, covariance.compute_features, int(covariance.feature_count))
    return FeaturePosterior(covariance, factor, log_ratios, rows.centred / rows.total_weight)
