"""Curves in sums or under other likelihoods, which the general multistart search fits."""

import itertools
from copy import replace
from typing import override

import numpy as np

from evidencelab.arrays import Floats
from evidencelab.data.design import Design
from evidencelab.inference.curves.evidence.batch_evidence import BatchEvidence
from evidencelab.inference.curves.evidence.batch_search import find_curve_modes
from evidencelab.inference.curves.evidence.curve_model import CurveModel
from evidencelab.inference.curves.evidence.mode_search import Mode
from evidencelab.inference.curves.evidence.nodes import select_nodes
from evidencelab.inference.curves.evidence.offset_solver import OffsetSolver
from evidencelab.inference.gaussian.objective import GaussianEvaluation, GaussianEvidenceObjective
from evidencelab.inference.results import Integral
from evidencelab.inference.search.multistart import MultistartSearch
from evidencelab.models.terms.curve_component import DIFFERENCE_STEP

MAX_MODES_PER_CURVE = 3
MAX_SEEDED_STARTS = 12
NODE_SECONDS = 0.05


class CurveObjective(GaussianEvidenceObjective):
    """Excludes shapes outside a curve's domain, and differentiates through the offsets."""

    def __init__(self, model: CurveModel, design: Design) -> None:
        super().__init__(OffsetSolver(model, design))
        self._curve_model = model

    @override
    def evaluate_unrestricted(
        self, position: Floats, with_gradient: bool = False
    ) -> GaussianEvaluation | None:
        if not self._curve_model.is_defined(self.to_point(position)):
            return None
        evaluation = super().evaluate_unrestricted(position, with_gradient)
        if evaluation and with_gradient and self._curve_model.has_offset:
            first_shape = self._curve_model.curves[0][1].shapes.start
            for index, shape_index in enumerate(self.model.free_indices, self.shape_slice.start):
                if shape_index >= first_shape:
                    evaluation.gradient[index] = self._differentiate(position, index)
        return evaluation

    def _differentiate(self, position: Floats, index: int) -> float:
        step = DIFFERENCE_STEP * np.eye(len(position))[index]
        forward, backward = map(self.evaluate_unrestricted, (position + step, position - step))
        return (
            (forward.value - backward.value) / (2 * DIFFERENCE_STEP) if forward and backward else 0
        )


class JointSearch(MultistartSearch):
    """Also starts each curve at the shapes that fit best when it is the only term."""

    model: CurveModel
    _curve_modes: list[list[Mode]] | None = None

    @override
    def integrate_evidence(self, prior_scale: float = 1.0) -> Integral:
        return self._replace_nodes(super().integrate_evidence(prior_scale))

    def _replace_nodes(self, integral: Integral) -> Integral:
        """A band depends far more on a curve's shapes than on a bandwidth, so use more nodes."""
        if not any(curve.shapes for curve, _ in self.model.curves):
            return integral
        seconds = self.objective.estimate_draw_seconds(integral.nodes[0].point)
        return replace(integral, nodes=select_nodes(integral.samples, NODE_SECONDS / seconds))

    @override
    def _generate_starts(self, start_count: int) -> list[Floats]:
        starts = super()._generate_starts(start_count)
        design, curves = (
            self._create_working_design(),
            [c for c in self.model.curves if c[0].shapes],
        )
        if self._curve_modes is None:
            self._curve_modes = [
                find_curve_modes(BatchEvidence(curve, design, None))[0][:MAX_MODES_PER_CURVE]
                for curve, _ in curves
            ]
        seeded = {}
        for modes, start in itertools.product(itertools.product(*self._curve_modes), starts[::3]):
            start = start.copy()
            for (_, bound), mode in zip(curves, modes, strict=True):
                start[bound.shapes] = mode.position
            seeded[start.tobytes()] = start
        return [*list(seeded.values())[:MAX_SEEDED_STARTS], *starts[:: max(len(starts) // 5, 1)]]

    def _create_working_design(self) -> Design:
        """Create a design whose weighted least-squares fit approximates the model's likelihood."""
        model, design = self.model, self.model.design
        if model.has_closed_form:
            return design
        likelihood = model.build_likelihood()
        values = [parameter.start for parameter in likelihood.parameters]
        latent = likelihood.estimate_latent()
        information = likelihood.compute_information(latent, values)[0, 0]
        y = latent[0] + likelihood.compute_gradient(latent, values)[0] / information
        weights = information / np.exp(np.log(information).mean())
        return replace(design.replace_target(y), weights=weights, noise_floor=0.0)
