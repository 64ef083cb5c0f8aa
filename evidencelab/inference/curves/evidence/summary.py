"""The hyperparameters of a curve model, with each shape parameter in the data's units."""

import math
from copy import replace
from functools import partial
from typing import override

from evidencelab.inference.curves.evidence.curve_model import CurveModel
from evidencelab.inference.hyperparameters import HyperparameterSummary
from evidencelab.inference.protocols import SearchRanges
from evidencelab.inference.results import INFINITY, ZERO, Hyperparameter, PosteriorSamples
from evidencelab.models.curves.priors import Prior
from evidencelab.models.model import BoundComponent
from evidencelab.models.terms.curve_component import CurveComponent

NEGLIGIBLE_SIGNAL = 1e-8


class CurveSummary(HyperparameterSummary):
    """A mixin, which precedes an engine's own summary among the base classes."""

    model: CurveModel

    @override
    def list_hyperparameters(
        self, search_ranges: SearchRanges, samples: PosteriorSamples | None = None
    ) -> tuple[Hyperparameter, ...]:
        parameters = list(super().list_hyperparameters(search_ranges, samples))
        first_shape = len(parameters) - len(self.shapes)
        for curve, bound in self.model.curves:
            for column, index in enumerate(range(bound.shapes.start, bound.shapes.stop)):
                parameter = parameters[first_shape + index]
                to_shape = partial(curve.to_shape, column)
                # The base class takes each coordinate for a logarithm.
                interval, searched = (
                    bounds and (to_shape(math.log(bounds[0])), to_shape(math.log(bounds[1])))
                    for bounds in (parameter.interval, parameter.searched)
                )
                is_bounded = math.isfinite(curve.mean.priors[column].high)
                parameters[first_shape + index] = replace(
                    parameter, interval=interval, searched=searched if is_bounded else None
                )
        for index, bound in enumerate(self.model.components):
            if self._has_no_signal(bound):
                parameters[index] = replace(parameters[index], interval=None)
        return tuple(parameters)

    @override
    def build_notes(self, samples: PosteriorSamples | None = None) -> list[str]:
        """An offset is an effect of the inputs even where its curve's σ_w is 0."""
        offsets = [getattr(bound.component, "has_offset", False) for bound in self.model.components]
        sigma_w, pairs = self.sigma_w, list(zip(self.sigma_w, offsets, strict=True))
        self.sigma_w = [replace(item, limit=None) if offset else item for item, offset in pairs]
        notes = super().build_notes(samples)
        self.sigma_w = sigma_w
        if any(offset and item.limit == ZERO for item, offset in pairs):
            notes.append("σ_w → 0: the curve's shape parameters alone set its variation.")
        return notes

    def _has_no_signal(self, member: BoundComponent) -> bool:
        """Test whether `member` is a curve with no amplitude other than an intercept."""
        if not isinstance(curve := member.component, CurveComponent):
            return False
        scaling = curve.get_scaling(self.optimum.point.shapes[member.shapes])
        return not curve.mean.amplitude_count or not (scaling and scaling.factors.any())

    @override
    def _summarise_sigma_w(self, component_index: int, member: BoundComponent) -> Hyperparameter:
        parameter = super()._summarise_sigma_w(component_index, member)
        if member.sigma_w or not self._has_no_signal(member):
            return parameter
        setting = NEGLIGIBLE_SIGNAL * math.sqrt(self.optimum.variance) / self.model.unit
        return replace(parameter, setting=setting, limit=ZERO)

    @override
    def _summarise_shape(
        self, component_index: int, member: BoundComponent, index: int
    ) -> Hyperparameter:
        if not isinstance(curve := member.component, CurveComponent):
            return super()._summarise_shape(component_index, member, index)
        column, shape = index - member.shapes.start, self.model.shapes[index]
        limit = {"low": ZERO, "high": INFINITY}.get(self.optimum.limits.get(index, ""))
        is_unbounded = _is_unbounded_scale(curve.mean.priors[column])
        return Hyperparameter(
            name=shape.name,
            label=self._format_label(curve.shape_labels[column], member.term_index, None, ""),
            setting=curve.to_shape(column, self.optimum.point.shapes[index]),
            term=member.term_index,
            pinned=shape.fixed_value is not None,
            limit=limit if is_unbounded else None,
        )

    @override
    def _build_shape_notes(self) -> list[str]:
        first_shape = self.model.curves[0][1].shapes.start
        shapes, self.shapes = self.shapes, self.shapes[:first_shape]
        notes = super()._build_shape_notes()
        self.shapes = shapes
        return notes + [
            f"{shapes[index].label} is at the {'lowest' if side == 'low' else 'highest'} value "
            "that its prior allows, so its maximum is no estimate."
            for index, side in self.optimum.limits.items()
            if first_shape <= index < len(shapes)
        ]


def _is_unbounded_scale(prior: Prior) -> bool:
    """Test whether the bounds of `prior` stand for 0 and ∞, as a log-normal's do."""
    return prior.is_logarithmic and bool(getattr(prior, "sd", None))
