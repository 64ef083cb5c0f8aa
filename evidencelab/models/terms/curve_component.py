"""A curve as a component of a model: standardised features, given its shape parameters."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import override

import numpy as np

from evidencelab.arrays import Flags, Floats, create_rng
from evidencelab.data.design import Design
from evidencelab.models.curves.mean_function import MeanFunction
from evidencelab.models.terms.base import ALL_FEATURES, Component, ShapeParameter, ShapeValues
from evidencelab.models.terms.curve import SHAPE_PREFIX
from evidencelab.models.terms.linear import unstandardise_inputs

COORDINATE_RADIUS = 5.0
CONSTANT_TOLERANCE = 1e-10
MAX_MAGNITUDE = 1e140
"""Squares of larger values overflow."""
PROBE_DRAWS, PROBE_ROWS = 24, 2_000
DIFFERENCE_STEP = 1e-6


@dataclass(frozen=True, eq=False)
class FeatureScaling:
    """Both arrays are (..., features). A constant feature has a factor of 0."""

    means: Floats
    factors: Floats

    def scale_features(self, features: Floats) -> Floats:
        """Standardise `features` (..., features, rows)."""
        return (features - self.means[..., None]) * self.factors[..., None]


class CurveComponent(Component):
    """The features of `mean`, which reads the unstandardised columns of `design`.

    A shape parameter's coordinate is the probit of its prior CDF, so every coordinate has a
    standard normal prior. With `has_intercept` the features are centred and scaled to variance 1;
    otherwise they are scaled to a mean square of 1, or not at all in raw mode.
    """

    def __init__(self, mean: MeanFunction, design: Design, is_summand: bool) -> None:
        super().__init__(design)
        self.mean, self.has_offset = mean, mean.has_offset
        self.shape_labels = mean.labels[mean.amplitude_count :]
        self.shapes = tuple(
            ShapeParameter(SHAPE_PREFIX + label, -COORDINATE_RADIUS, COORDINATE_RADIUS, 1.0)
            for label in self.shape_labels
        )
        spans_constant = self.constant_amplitudes is not None
        self.has_intercept = not design.raw and (is_summand or spans_constant)
        self._get_scaling = lru_cache(maxsize=512)(self._compute_training_scaling)

    def to_shapes(self, positions: Floats) -> Floats:
        """Convert coordinates (..., shapes) to the shape parameters' own units."""
        from scipy.special import ndtr

        return self.mean.compute_prior_quantiles(ndtr(positions))

    def to_shape(self, index: int, position: float) -> float:
        """Convert the coordinate of shape parameter `index` to its own units."""
        return float(self.to_shapes(np.full(len(self.shapes), position))[index])

    def to_positions(self, shapes: Floats) -> Floats:
        """Invert `to_shapes`, clipping to the coordinates' bounds."""
        positions = np.empty(np.shape(shapes))
        for index, prior in enumerate(self.mean.priors):
            positions[..., index] = to_coordinates(prior.compute_cdf(shapes[..., index]))
        return positions

    def to_inputs(self, z: Floats) -> Floats:
        return unstandardise_inputs(self.design, z)

    def to_amplitudes(self, weights: Floats, intercepts: Floats, scaling: FeatureScaling) -> Floats:
        """Convert weights (..., features) and intercepts (...) to the curve's amplitudes."""
        amplitudes = weights * scaling.factors
        if self.has_intercept and self.constant_amplitudes is not None:
            constants = intercepts - np.vecdot(amplitudes, scaling.means)
            amplitudes = amplitudes + constants[..., None] * self.constant_amplitudes
        return amplitudes[..., : self.mean.amplitude_count]

    def sort_positions(self, positions: Floats) -> Floats:
        """Relabel exchangeable terms, whose priors are equal, into their canonical order."""
        amplitudes = np.zeros((*positions.shape[:-1], self.mean.amplitude_count))
        values = self.mean.sort_terms(np.concatenate((amplitudes, positions), axis=-1))
        return values[..., self.mean.amplitude_count :]

    @cached_property
    def constant_amplitudes(self) -> Floats | None:
        """The amplitudes for which the features sum to 1; None if they do not span the constant."""
        x = self.design.x
        if len(x) > PROBE_ROWS:  # each column's extremes include a row of every level
            x = np.vstack((x[:: len(x) // PROBE_ROWS], x[x.argmax(axis=0)]))
        draw_count = PROBE_DRAWS if self.shapes else 1
        positions = 0.7 * create_rng().standard_normal((draw_count, len(self.shapes)))
        _, features, is_defined = self.compute_basis(x, positions)
        if not is_defined.any():
            return None
        # One solution for all the draws together excludes a constant that only a shape produces.
        features = features[is_defined]
        row_weights = 1 / np.maximum(np.abs(features).max(axis=(1, 2)), 1.0)
        matrix = np.concatenate(features.mT * row_weights[:, None, None])
        target = row_weights.repeat(len(x))
        norms = np.linalg.norm(matrix, axis=0) + 1e-300
        solution = np.linalg.lstsq(matrix / norms, target)[0] / norms
        return solution if np.abs(matrix @ solution - target).max() < 1e-7 * target.max() else None

    def compute_basis(self, x: Floats, positions: Floats) -> tuple[Floats, Floats, Flags]:
        """Compute offsets (draws × rows), features (draws × features × rows) and `is_defined`.

        A draw that is outside the curve's domain on any row has zeros.
        """
        offsets, features = self._evaluate_basis(x, positions)
        is_defined = np.abs(features).max(axis=(1, 2)) < MAX_MAGNITUDE
        is_defined &= np.abs(offsets).max(axis=1) < MAX_MAGNITUDE
        offsets[~is_defined], features[~is_defined] = 0.0, 0.0
        return offsets, features, is_defined

    def compute_scaling(self, features: Floats, row_fractions: Floats) -> FeatureScaling:
        """Compute the scaling of `features` (..., features, rows); `row_fractions` sum to 1."""
        means = features @ row_fractions * self.has_intercept
        if self.design.raw:
            return FeatureScaling(means, np.ones_like(means))
        deviations = np.sqrt(np.square(features - means[..., None]) @ row_fractions)
        is_varying = deviations > CONSTANT_TOLERANCE * np.abs(means) + 1 / MAX_MAGNITUDE
        return FeatureScaling(means, 1 / np.where(is_varying, deviations, np.inf))

    def get_scaling(self, values: ShapeValues) -> FeatureScaling | None:
        """Return the scaling on the fitted rows, or None if the curve is undefined on any."""
        return self._get_scaling(tuple(values))[0]

    def compute_offset(self, z: Floats, values: ShapeValues) -> Floats:
        """Compute the part of the mean that no amplitude multiplies."""
        scaling, shapes = self._get_scaling(tuple(values))
        if scaling is None or not self.has_offset:
            return np.zeros(len(z))
        return _replace_infinities(self.mean.compute_basis(self.to_inputs(z), shapes)[0])

    @override
    def count_features(self, values: ShapeValues) -> float:
        """A curve without amplitudes has one feature, which is 0."""
        return max(self.mean.amplitude_count, 1)

    @override
    def compute_features(
        self, z: Floats, values: ShapeValues, feature_slice: slice = ALL_FEATURES
    ) -> Floats:
        scaling, shapes = self._get_scaling(tuple(values))
        if scaling is None or not self.mean.amplitude_count:
            return np.zeros((len(z), int(self.count_features(values))))[:, feature_slice]
        features = _replace_infinities(self.mean.compute_basis(self.to_inputs(z), shapes)[1])
        return scaling.scale_features(features)[feature_slice].T

    @override
    def compute_feature_gradient(
        self,
        z: Floats,
        values: ShapeValues,
        features: Floats,
        adjoint: Floats,
        feature_slice: slice = ALL_FEATURES,
    ) -> Floats:
        """Use differences, which also cover the scaling and the prior's quantile function."""
        gradient = np.zeros(len(values))
        for index, step in enumerate(DIFFERENCE_STEP * np.eye(len(values))):
            forward, backward = (
                self.compute_features(z, np.add(values, shift).tolist(), feature_slice)
                for shift in (step, -step)
            )
            gradient[index] = np.vdot(adjoint, forward - backward) / (2 * DIFFERENCE_STEP)
        return gradient

    @override
    def generate_start_points(self, rng: np.random.Generator, start_count: int) -> list[Floats]:
        return list(
            0.8 * rng.standard_normal((start_count if self.shapes else 1, len(self.shapes)))
        )

    @override
    def get_step_sizes(self, values: ShapeValues) -> Floats:
        return np.full(len(values), 0.3)

    @override
    def get_feature_labels(self) -> list[str]:
        return list(self.mean.labels[: self.mean.amplitude_count]) or ["none"]

    def _evaluate_basis(self, x: Floats, positions: Floats) -> tuple[Floats, Floats]:
        offsets, features = self.mean.compute_basis(x, self.to_shapes(positions))
        return offsets, features if features.shape[1] else np.zeros((len(positions), 1, len(x)))

    def _compute_training_scaling(
        self, values: tuple[float, ...]
    ) -> tuple[FeatureScaling | None, Floats]:
        positions, row_count = np.array([values]), self.design.row_count
        _, features, is_defined = self.compute_basis(self.design.x, positions)
        scaling = self.compute_scaling(features[0], np.full(row_count, 1 / row_count))
        return scaling if is_defined[0] else None, self.to_shapes(positions[0])


def to_coordinates(levels: Floats) -> Floats:
    """Convert levels of a prior's CDF to shape coordinates, clipped to their bounds."""
    from scipy.special import ndtri

    return np.clip(ndtri(levels), -COORDINATE_RADIUS, COORDINATE_RADIUS)


def _replace_infinities(values: Floats) -> Floats:
    """Mark overflow at a new row by NaN, which propagates without warnings."""
    return np.where(np.abs(values) < MAX_MAGNITUDE, values, np.nan)
