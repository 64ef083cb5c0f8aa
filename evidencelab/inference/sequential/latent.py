"""The evidence of row prefixes under any likelihood, by Laplace's method on each prefix."""

import math
from collections.abc import Sequence
from copy import replace
from typing import cast, override

import numpy as np

from evidencelab.arrays import Floats, Integers
from evidencelab.data.design import Design
from evidencelab.inference.curves.evidence.curve_model import CurveModel
from evidencelab.inference.laplace.basis import build_basis
from evidencelab.inference.laplace.newton import LatentFeatures, PosteriorMode, find_mode
from evidencelab.inference.laplace.objective import LaplaceObjective
from evidencelab.inference.protocols import InferenceEngine
from evidencelab.inference.results import Node
from evidencelab.inference.sequential.prefix_evidence import PrefixEvidence
from evidencelab.models.model import HyperparameterPoint

NEWTON_TOLERANCE = 1e-3
TRUNCATION_TOLERANCE = 0.3
"""In log evidence; it is below the sampling error of the integral over the hyperparameters."""


class LatentPrefixEvidence(PrefixEvidence):
    def __init__(
        self, engine: InferenceEngine, design: Design, orders: Integers, sizes: Integers
    ) -> None:
        super().__init__(engine, design, orders, sizes)
        objective = cast("LaplaceObjective", self.objective)
        self.log_constant = objective.integration_gain
        self._builder, self._free_indices = objective.builder, objective.free_likelihood_indices
        self._builder.truncation_tolerance = TRUNCATION_TOLERANCE
        self._likelihoods = [
            [self.model.build_likelihood(design.take_rows(order[:size])) for size in order_sizes]
            for order, order_sizes in zip(orders, sizes, strict=True)
        ]

    @override
    def compute_log_traces(self, shapes: Sequence[float]) -> Floats:
        design = self.design
        bases = (
            build_basis(b.component, design.z[:, b.columns], shapes[b.shapes], not design.raw)
            for b in self.model.components
        )
        return np.log([basis.trace / design.row_count for basis in bases])

    @override
    def get_likelihood_coordinates(self, node: Node) -> Sequence[float]:
        return [(node.point.likelihood_values or ())[index] for index in self._free_indices]

    @override
    def estimate_seconds(self, node: Node) -> float:
        full_size_count = int(self.sizes.sum()) / self.design.row_count
        mode_seconds = self._builder.estimate_seconds(node.point)
        return float(4e-4 * self.sizes.size + full_size_count * mode_seconds)

    @override
    def compute_log_evidence(self, position: Floats, shapes: Sequence[float] | None) -> Floats:
        objective, builder = self.objective, self._builder
        log_evidence, point = np.full(self.sizes.shape, -math.inf), objective.to_point(position)
        if isinstance(self.model, CurveModel) and not self.model.is_defined(point):
            return log_evidence
        values = np.array([parameter.pinned or 0.0 for parameter in builder.likelihood.parameters])
        values[self._free_indices] = position[objective.shape_slice.stop :]
        if shapes:
            point = HyperparameterPoint(tuple(shapes), (), tuple(values.tolist()))
            problem = builder.build_at_point(point, 0.0).problem
        else:
            signals = position[objective.signal_slice]
            problem = builder.build_from_signals(point.shapes, signals, values.tolist()).problem
        for order_index, order in enumerate(self.orders):
            matrices = [matrix[:, order] for matrix in problem.features.matrices]
            mode: PosteriorMode | None = None
            for size_index, likelihood in enumerate(self._likelihoods[order_index]):
                features = LatentFeatures([matrix[:, : len(likelihood.y)] for matrix in matrices])
                start = features.to_latent(mode.weights) if mode else None
                prefix_problem = replace(problem, likelihood=likelihood, features=features)
                if mode := find_mode(prefix_problem, start, NEWTON_TOLERANCE):
                    log_evidence[order_index, size_index] = mode.log_evidence
        return log_evidence
