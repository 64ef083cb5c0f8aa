"""A stationary process on several inputs, represented by its values at inducing rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas, lapack

from evidencelab.arrays import Floats, split_rows
from evidencelab.models.terms.base import ALL_FEATURES, Component, ShapeValues
from evidencelab.models.terms.stationary import StationaryProcess

MIN_RELATIVE_JITTER = 1e-14
BASELINE_ROWS, BASELINE_QUANTILE = 1_000, 0.9


def compute_anchored_kernel(
    component: Component, a: Floats, b: Floats, anchor: Floats, values: ShapeValues
) -> Floats:
    """Compute the covariance of f(a) − f(anchor) with f(b) − f(anchor).

    A broad kernel omits a constant, which makes it indefinite. This one is always semidefinite,
    and the flat intercept makes it equivalent.
    """
    kernel = component.compute_kernel
    result = kernel(a, b, values)
    result -= kernel(a, anchor, values)
    result -= kernel(anchor, b, values) - kernel(anchor, anchor, values)
    return result


def compute_anchored_variances(
    component: Component, z: Floats, anchor: Floats, values: ShapeValues
) -> Floats:
    """Compute the variance of f(z) − f(anchor) for each row of `z`."""
    variances = component.compute_variance(z, values) + component.compute_variance(anchor, values)
    return np.maximum(variances - 2 * component.compute_kernel(anchor, z, values)[0], 0)


@dataclass(eq=False)
class Whitening:
    """At shape `values`, `inverse` is L⁻¹, where L Lᵀ is the points' anchored kernel."""

    values: tuple[float, ...]
    kernel: Floats
    inverse: Floats
    baseline_variance: float | None = None


class InducingProcess(Component):
    """The Nyström features L⁻¹ k(points, z) of `process`, with the kernel anchored.

    The first of `centre_rows` is the anchor, and each of the others gives one feature. L is
    triangular, so a prefix of the rows gives the same prefix of the features.
    """

    has_weights = False

    def __init__(self, process: StationaryProcess, centre_rows: Sequence[int]) -> None:
        super().__init__(process.design)
        self.process, self.shapes, self.centre_rows = process, process.shapes, tuple(centre_rows)
        self.points = process.design.z[list(centre_rows)]
        self._whitening: Whitening | None = None

    def count_features(self, values: ShapeValues) -> float:
        return len(self.points) - 1

    def compute_features(
        self, z: Floats, values: ShapeValues, feature_slice: slice = ALL_FEATURES
    ) -> Floats:
        kernel = self.process.compute_kernel(self.points, z, values)
        return self.whiten_kernel(kernel.T, values)[:, feature_slice]

    def whiten_kernel(self, kernel: Floats, values: ShapeValues) -> Floats:
        """Map `kernel` (rows × `points`), which is overwritten, to features. The map is affine."""
        whitening = self._get_whitening(values)
        kernel -= whitening.kernel[0]
        kernel[:, 1:] -= kernel[:, :1]
        return blas.dtrmm(
            1.0, whitening.inverse, kernel[:, 1:], side=1, lower=1, trans_a=1, overwrite_b=1
        )

    def to_kernel_weights(self, weights: Floats, values: ShapeValues) -> Floats:
        """Convert `weights` on the features (first axis) to weights on the kernel's columns."""
        inverse = self._get_whitening(values).inverse
        point_weights = inverse.T @ weights
        return np.concatenate((-point_weights.sum(axis=0, keepdims=True), point_weights))

    def compute_feature_gradient(
        self,
        z: Floats,
        values: ShapeValues,
        features: Floats,
        adjoint: Floats,
        feature_slice: slice = ALL_FEATURES,
    ) -> Floats:
        """Requires an objective that is invariant to rotations of the features."""
        process, points, whitening = self.process, self.points, self._get_whitening(values)
        if feature_slice != ALL_FEATURES:
            sliced_adjoint, features = adjoint, self.compute_features(z, values)
            adjoint = np.zeros_like(features)
            adjoint[:, feature_slice] = sliced_adjoint
        cross_adjoint = np.empty((len(z), len(points)), order="F")
        cross_adjoint[:, 1:] = adjoint
        blas.dtrmm(1.0, whitening.inverse, cross_adjoint[:, 1:], side=1, lower=1, overwrite_b=1)
        cross_adjoint[:, 0] = -cross_adjoint[:, 1:].sum(axis=1)
        point_adjoint = -0.5 * self.to_kernel_weights(features.T @ cross_adjoint, values)
        point_adjoint[0] -= cross_adjoint.sum(axis=0)
        kernel = process.compute_kernel(points, z, values)
        gradient = process.compute_cross_gradient(points, z, values, kernel, cross_adjoint.T)
        return gradient + process.compute_kernel_gradient(
            points, values, whitening.kernel, point_adjoint
        )

    def compute_omitted_variances(self, z: Floats, values: ShapeValues) -> Floats:
        """Compute the prior variance at each row of `z` that the features leave out."""
        variances = compute_anchored_variances(self.process, z, self.points[:1], values)
        for rows in split_rows(len(z), len(self.points)):
            features = self.compute_features(z[rows], values)
            variances[rows] -= np.einsum("ij,ij->i", features, features)
        return np.maximum(variances, 0)

    def compute_truncated_variance(self, z: Floats, values: ShapeValues) -> Floats:
        # The fitted noise already includes what the features omit at a typical training row.
        whitening = self._get_whitening(values)
        if whitening.baseline_variance is None:
            sample = self.design.z[self.design.sample_rows(BASELINE_ROWS)]
            variances = self.compute_omitted_variances(sample, values)
            whitening.baseline_variance = float(np.quantile(variances, BASELINE_QUANTILE))
        return np.maximum(
            self.compute_omitted_variances(z, values) - whitening.baseline_variance, 0
        )

    def compute_min_bandwidth(self) -> float | None:
        return self.process.compute_min_bandwidth()

    def generate_start_points(self, rng: np.random.Generator, start_count: int) -> list[Floats]:
        return self.process.generate_start_points(rng, start_count)

    def compute_bandwidths(self, values: ShapeValues) -> dict[str, tuple[int, float]]:
        return self.process.compute_bandwidths(values)

    def _get_whitening(self, values: ShapeValues) -> Whitening:
        whitening, values = self._whitening, tuple(values)
        if whitening is None or whitening.values != values:
            kernel = self.process.compute_kernel(self.points, self.points, values)
            anchored = kernel[1:, 1:] - kernel[1:, :1] - (kernel[:1, 1:] - kernel[0, 0])
            whitening = self._whitening = Whitening(values, kernel, _invert_cholesky(anchored))
        return whitening


def _invert_cholesky(matrix: Floats) -> Floats:
    """Compute L⁻¹ for `matrix` plus the least jitter that makes it positive definite."""
    jitter = MIN_RELATIVE_JITTER * max(float(matrix.trace()), 1e-200)
    while True:
        factor, info = lapack.dpotrf(matrix + jitter * np.eye(len(matrix)), lower=True)
        if not info:
            return lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]
        jitter *= 100


def supports_inducing_rows(component: Component) -> bool:
    """Return whether `component` is a stationary process on more than one column."""
    return isinstance(component, StationaryProcess) and component.design.x.shape[1] > 1


def remove_inducing_rows(component: Component) -> Component:
    """Return the exact process of an `InducingProcess`, or else `component`."""
    return component.process if isinstance(component, InducingProcess) else component


def apply_inducing_rows(component: Component, centre_rows: Sequence[int]) -> Component:
    """Return `component` as an `InducingProcess`, if it can be one and has `centre_rows`."""
    if centre_rows and supports_inducing_rows(component):
        assert isinstance(component, StationaryProcess)
        return InducingProcess(component, centre_rows)
    return component
