"""A model with its curves bound as components, and the baseline of one without an intercept."""

from collections.abc import Callable, Mapping
from copy import copy, replace

import numpy as np

from evidencelab.arrays import Floats
from evidencelab.errors import InputError
from evidencelab.inference.protocols import Search
from evidencelab.inference.results import Integral, Optimum
from evidencelab.models.model import BoundComponent, HyperparameterPoint, Model
from evidencelab.models.terms.curve import build_mean_function, is_curve_term
from evidencelab.models.terms.curve_component import CurveComponent
from evidencelab.models.terms.linear import RawConstant

MAX_SHAPES = 40


class CurveModel(Model):
    """`model`, with a component for each curve after those of its other terms.

    A lone curve whose features do not span the constant has no intercept. Then `omits_intercept`
    is set, and `design` is in raw mode. Raises InputError if a curve does not apply to the data.
    """

    def __init__(self, model: Model) -> None:
        vars(self).update(vars(model), components=[*model.components], shapes=[*model.shapes])
        design = self.logged_design.replace_target(self.design.y)
        log_unit = self.unit if self.spec.log_target else None
        self.curves: list[tuple[CurveComponent, BoundComponent]] = []
        for index, term in enumerate(self.spec.terms):
            if is_curve_term(term):
                mean = build_mean_function(term, design, log_unit)
                curve = CurveComponent(mean, design, is_summand=len(self.spec.terms) > 1)
                self._bind_components(index, [curve])
                self.curves.append((curve, self.components[-1]))
        self.free_indices = [*model.free_indices, *range(len(model.shapes), len(self.shapes))]
        if len(self.free_indices) > MAX_SHAPES:
            raise InputError(
                f"{self.spec} has {len(self.free_indices)} parameters that enter nonlinearly, and "
                f"the limit is {MAX_SHAPES}; share some with shared=, or use fewer levels."
            )
        self.has_offset = any(curve.has_offset for curve, _ in self.curves)
        self.omits_intercept = not (design.raw or self.curves[0][0].has_intercept)
        if self.omits_intercept:
            self.design = replace(self.design, raw=True)

    def compute_offset(self, z: Floats, point: HyperparameterPoint) -> Floats:
        """Compute the part of the mean that no weight multiplies, at the rows `z`."""
        offsets = (
            curve.compute_offset(z, point.shapes[bound.shapes]) for curve, bound in self.curves
        )
        return sum(offsets, np.zeros(len(z)))

    def is_defined(self, point: HyperparameterPoint) -> bool:
        """Return whether every curve is finite on every fitted row."""
        return all(curve.get_scaling(point.shapes[bound.shapes]) for curve, bound in self.curves)

    def fix_values(self, shapes: Mapping[int, float], sigma_w: Mapping[int, float]) -> CurveModel:
        """Copy the model with coordinates fixed by index in `shapes`, and σ_w by component."""
        model = copy(self)
        model.shapes, model.components = [*self.shapes], [*self.components]
        for index, value in shapes.items():
            model.shapes[index] = replace(self.shapes[index], fixed_value=value)
        for index, value in sigma_w.items():
            model.components[index] = replace(self.components[index], sigma_w=value * self.unit)
        model.free_indices = [i for i in self.free_indices if model.shapes[i].fixed_value is None]
        model.has_fixed_sigma = self.has_fixed_sigma or bool(sigma_w)
        return model

    def create_constant(self, raw: bool) -> Model:
        """Create the constant model with this target and likelihood, in `raw` mode or not."""
        constant = copy(self)
        constant.design = replace(self.design, raw=raw)
        constant.components, constant.shapes, constant.free_indices, constant.curves = (
            [],
            [],
            [],
            [],
        )
        if raw:
            component = RawConstant(constant.design)
            constant.components = [BoundComponent(component, 0, slice(None), slice(0, 0), None)]
        return constant


def bind_curves(model: Model) -> CurveModel:
    return model if isinstance(model, CurveModel) else CurveModel(model)


class RebasedSearch:
    """Adds the ordinary evidence of `constant`, less its raw one, to the evidence of `search`.

    That makes a model without an intercept comparable with the others, in any units.
    """

    def __init__(
        self, search: Search, model: CurveModel, create_search: Callable[[Model], Search]
    ) -> None:
        self.inner, self.search_ranges = search, search.search_ranges
        self._ordinary, self._raw = (
            create_search(model.create_constant(raw)) for raw in (False, True)
        )
        self._shift = self._ordinary.optimum.value - self._raw.optimum.value

    @property
    def optimum(self) -> Optimum:
        return self._shift_optimum(self.inner.optimum)

    def is_strict(self) -> bool:
        return self.inner.is_strict()

    def find_secondary_optima(self) -> list[Optimum]:
        return list(map(self._shift_optimum, self.inner.find_secondary_optima()))

    def integrate_evidence(self, prior_scale: float = 1.0) -> Integral:
        integral, ordinary, raw = (
            search.integrate_evidence(prior_scale)
            for search in (self.inner, self._ordinary, self._raw)
        )
        errors = [item.standard_error for item in (integral, ordinary, raw)]
        return replace(
            integral,
            log_evidence=integral.log_evidence + ordinary.log_evidence - raw.log_evidence,
            standard_error=float(np.linalg.norm(errors)),
        )

    def _shift_optimum(self, optimum: Optimum) -> Optimum:
        return replace(optimum, value=optimum.value + self._shift)
