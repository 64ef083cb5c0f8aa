"""The exact evidence of every row prefix under Gaussian noise, from Cholesky factors.

Row t of the factor of the target's covariance gives the variance and the error of the prediction
of y_t from the rows before it. Their cumulative sums are D and Q of each prefix.
"""

import math
from collections.abc import Sequence
from typing import override

import numpy as np
from scipy.special import gammaln

from evidencelab.arrays import Floats
from evidencelab.inference.curves.evidence.curve_model import CurveModel
from evidencelab.inference.results import Node
from evidencelab.inference.sequential.prefix_evidence import PrefixEvidence
from evidencelab.models.model import Covariance, HyperparameterPoint

MIN_BLOCK_ROWS = 24
ROWS_PER_FEATURE = 6
"""With fewer rows per feature, one n × n factor is faster than a factor for each block."""


class GaussianPrefixEvidence(PrefixEvidence):
    _cached_terms: tuple[tuple[float, ...], bool, list[Floats], Floats] | None = None

    @property
    def weights(self) -> Floats:
        design = self.design
        return np.ones(design.row_count) if design.weights is None else design.weights

    @override
    def compute_log_traces(self, shapes: Sequence[float]) -> Floats:
        return np.log(self._get_terms(tuple(shapes))[2])

    @override
    def estimate_seconds(self, node: Node) -> float:
        order_count, row_count = len(self.orders), self.design.row_count
        feature_count = Covariance(self.model, node.point).feature_count
        if feature_count * ROWS_PER_FEATURE < row_count:
            width = max(feature_count, MIN_BLOCK_ROWS)
            return 5e-4 + order_count * row_count * width * (3e-8 + 4e-10 * width)
        kernel_seconds = 1e-8 * len(self.model.components)
        return 5e-4 + row_count**2 * (kernel_seconds + order_count * (1e-8 + 1e-11 * row_count))

    @override
    def compute_log_evidence(self, position: Floats, shapes: Sequence[float] | None) -> Floats:
        model, design = self.model, self.design
        point = HyperparameterPoint(tuple(shapes or self.objective.to_point(position).shapes))
        y = design.y - design.offset
        if isinstance(model, CurveModel):
            if not model.is_defined(point):
                return np.full(self.sizes.shape, -np.inf)
            y = y - model.compute_offset(design.z, point)
        has_features, terms, traces = self._get_terms(point.shapes)
        ratios = [1.0] if shapes else np.exp(position[self.objective.signal_slice]) / traces
        pairs = list(zip(ratios, terms, strict=True))
        try:
            if has_features:
                features = [math.sqrt(ratio) * term for ratio, term in pairs]
                variances, errors = self._predict_from_features(features, y)
            else:
                kernel = sum((ratio * term for ratio, term in pairs), np.diag(1 / self.weights))
                variances, errors = self._predict_from_kernel(kernel, y)
        except np.linalg.LinAlgError:
            return np.full(self.sizes.shape, -np.inf)
        return self._sum_terms(variances, errors)

    def _get_terms(self, shapes: tuple[float, ...]) -> tuple[bool, list[Floats], Floats]:
        """Return whether the terms are features or kernels, the terms, and their traces over n."""
        if self._cached_terms is None or self._cached_terms[0] != shapes:
            design, weights = self.design, self.weights
            covariance, z = Covariance(self.model, HyperparameterPoint(shapes)), design.z
            centring = weights / weights.sum() * (not design.raw)
            has_features = covariance.feature_count * ROWS_PER_FEATURE < design.row_count
            if has_features:
                terms = [
                    bound.component.compute_features(z[:, bound.columns], values)
                    for bound, values, _ in covariance
                ]
                terms = [term - centring @ term for term in terms]
                traces = [weights @ np.vecdot(term, term) for term in terms]
            else:
                terms = list(covariance.compute_component_kernels(z, z))
                traces = [weights @ (term.diagonal() - term @ centring) for term in terms]
            self._cached_terms = shapes, has_features, terms, np.maximum(traces, 1e-100) / len(z)
        return self._cached_terms[1:]

    def _predict_from_kernel(self, covariance: Floats, y: Floats) -> tuple[Floats, Floats]:
        """The differences from the first row do not depend on the intercept."""
        results = []
        for order in self.orders:
            matrix, target = covariance[order].take(order, axis=1), y[order]
            if not self.design.raw:
                matrix = matrix[1:] - matrix[0]
                matrix, target = matrix[:, 1:] - matrix[:, :1], target[1:] - target[0]
            results.append(_compute_innovations(matrix, target))
        variances, errors = np.stack(results, axis=1)
        return variances, errors

    def _predict_from_features(self, features: list[Floats], y: Floats) -> tuple[Floats, Floats]:
        """Predict each block of rows from the Gram matrix of the rows before it."""
        start = int(not self.design.raw)  # the first row makes the intercept's posterior proper
        columns = np.column_stack((np.ones((len(y), start)), *features, y))
        rows = (columns * np.sqrt(self.weights)[:, None])[self.orders]
        width, row_count = columns.shape[1], len(y) - start
        block_size = max(width, MIN_BLOCK_ROWS)
        padding = (0, 0), (block_size - start, -row_count % block_size), (0, 0)
        blocks = np.pad(rows, padding).reshape(len(rows), -1, block_size, width)
        grams = np.cumsum(blocks[:, :-1].mT @ blocks[:, :-1], axis=1)
        factors = np.linalg.cholesky(grams[..., :-1, :-1] + np.diag(np.arange(width - 1) >= start))
        right_sides = np.concatenate((blocks[:, 1:, :, :-1].mT, grams[..., :-1, -1:]), axis=-1)
        whitened = np.linalg.solve(factors, right_sides)
        products = whitened[..., :-1].mT @ whitened
        innovations = _compute_innovations(
            products[..., :-1] + np.eye(block_size), blocks[:, 1:, :, -1] - products[..., -1]
        )
        variances, errors = (array.reshape(len(rows), -1)[:, :row_count] for array in innovations)
        return variances / self.weights[self.orders[:, start:]], errors

    def _sum_terms(self, variances: Floats, errors: Floats) -> Floats:
        """Integrate σ_y out, unless it is known."""
        design, sigma_y = self.design, self.model.sigma_y
        degrees_of_freedom = self.sizes - (not design.raw)
        quadratic_form, log_determinant = (
            np.take_along_axis(np.pad(terms, ((0, 0), (1, 0))).cumsum(1), degrees_of_freedom, 1)
            for terms in (errors**2, np.log(variances))
        )
        quadratic_form += design.noise_floor_squares * (self.sizes - 1) / (design.row_count - 1)
        if sigma_y is not None:
            constant = degrees_of_freedom * math.log(math.tau * sigma_y**2)
            return -0.5 * (constant + quadratic_form / sigma_y**2 + log_determinant)
        half = degrees_of_freedom / 2
        log_integral = gammaln(half) - math.log(2) - half * np.log(math.pi * quadratic_form)
        return log_integral - log_determinant / 2


def _compute_innovations(covariance: Floats, residuals: Floats) -> tuple[Floats, Floats]:
    """Return each row's conditional variance and standardised error, given the rows before it."""
    size = residuals.shape[-1]
    # The last row of the factor of the bordered matrix solves the triangular system.
    bordered = np.full((*residuals.shape[:-1], size + 1, size + 1), 1e300)
    bordered[..., :size, :size], bordered[..., size, :size] = covariance, residuals
    factor = np.linalg.cholesky(bordered)
    return np.square(factor.diagonal(axis1=-2, axis2=-1)[..., :size]), factor[..., size, :size]
