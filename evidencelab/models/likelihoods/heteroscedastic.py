"""Gaussian noise whose standard deviation is σ_y exp h(x)."""

import math

import numpy as np

from evidencelab.arrays import Floats
from evidencelab.data.design import Design
from evidencelab.errors import InputError
from evidencelab.models.likelihoods.base import LikelihoodParameter, ParameterValues
from evidencelab.models.likelihoods.gaussian import Gaussian

CURVE_FREQUENCIES = np.arange(2, 15)
NOISE_VARIATION = LikelihoodParameter(
    "noise_variation",
    "Var h",
    low=-14.0,
    high=5.0,
    start=-2.0,
    limit_note="Var h → 0: the noise shows no sign of varying.",
)


class Heteroscedastic(Gaussian):
    """h is centred over the rows: a line plus a smooth curve on one input, linear on several."""

    latent_count = 2
    is_log_concave = False

    def __init__(
        self, design: Design, sigma_y: float | None = None, noise_variation: float | None = None
    ) -> None:
        super().__init__(design, sigma_y)
        names = [item.name for item in design.inputs if not item.is_group]
        if not names:
            raise InputError("Heteroscedastic noise needs an input other than a group; choose one.")
        self._columns = design.get_column_indices(names)
        self._noise_design = design.select_inputs(names)
        self.parameters = (*self.parameters, NOISE_VARIATION.pin_value(noise_variation))
        features = self._compute_basis(design.z)
        self._feature_means = features.mean(axis=1, keepdims=True)
        variances = features.var(axis=1, keepdims=True)
        self._feature_scales = np.full_like(variances, math.sqrt(variances.sum()))
        if self._noise_design.is_curve:  # the line and the curve have half the prior variance each
            self._feature_scales[0] = math.sqrt(2 * variances[0, 0])
            self._feature_scales[1:] = math.sqrt(2 * variances[1:].sum())

    def compute_auxiliary_features(self, z: Floats) -> Floats:
        return (self._compute_basis(z) - self._feature_means) / self._feature_scales

    def compute_gradient(self, latent: Floats, values: ParameterValues) -> Floats:
        u, log_scale = self._standardise(latent, values)
        first_derivative = self._differentiate(u)[0]
        by_log_scale = (
            self._compute_floor_ratio(log_scale) - first_derivative * u - self._is_observed
        )
        return np.array([-first_derivative * np.exp(-log_scale), by_log_scale])

    def compute_negative_hessian(self, latent: Floats, values: ParameterValues) -> Floats:
        u, log_scale = self._standardise(latent, values)
        first_derivative, second_derivative = self._differentiate(u)
        mixed, inverse_scale = second_derivative * u - first_derivative, np.exp(-log_scale)
        by_log_scale = mixed * u + 2 * self._compute_floor_ratio(log_scale)
        cross = mixed * inverse_scale
        return np.array([[second_derivative * inverse_scale**2, cross], [cross, by_log_scale]])

    def compute_information(self, latent: Floats, values: ParameterValues) -> Floats:
        u, log_scale = self._standardise(latent, values)
        second_derivative, zeros = self._differentiate(u)[1], np.zeros_like(u)
        by_log_scale = np.where(self._is_observed, 2.0, second_derivative * u * u)
        return np.array(
            [[second_derivative * np.exp(-2 * log_scale), zeros], [zeros, by_log_scale]]
        )

    def _compute_basis(self, z: Floats) -> Floats:
        """h is constant beyond the data, where a trend in it would make the band explode."""
        low, high = (bounds[self._columns] for bounds in self.design.extent)
        inside = np.clip(z[:, self._columns], low, high).T
        if not self._noise_design.is_curve:
            return inside
        phase = math.pi * (inside - low) / (high - low)
        frequencies = CURVE_FREQUENCIES[:, None]
        return np.vstack((inside, np.cos(frequencies * phase) / frequencies**1.5))
