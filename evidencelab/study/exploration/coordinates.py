"""Hyperparameter values in the user's units: their ranges, pins and engine coordinates."""

import math
from collections.abc import Collection, Sequence
from copy import replace
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from msgspec import UNSET

from evidencelab.errors import InputError
from evidencelab.inference.engines import select_engine
from evidencelab.inference.gaussian.evidence import GaussianNoise
from evidencelab.inference.protocols import Progress
from evidencelab.inference.results import INFINITY, ZERO, Hyperparameter
from evidencelab.models.curves.priors import Prior
from evidencelab.models.model import HyperparameterPoint, Model
from evidencelab.models.spec import FIXED_VALUE_SYMBOLS, Spec, parse_spec
from evidencelab.models.terms.curve import (
    CURVE_ENGINE,
    SHAPE_PREFIX,
    is_curve_term,
    pin_curve_parameter,
)
from evidencelab.models.terms.curve_component import CurveComponent, to_coordinates
from evidencelab.study.exploration.scales import Scale, is_curve_shape
from evidencelab.study.result import ModelResult
from evidencelab.study.run import Run

if TYPE_CHECKING:
    from evidencelab.inference.curves.evidence.curve_model import CurveModel

type Values = tuple[float, ...]
"""A number for each of a model's `hyperparameters`, in their order and their units."""

RANGE_FACTORS = {
    "sigma_w": 300.0,
    "sigma_y": 30.0,
    "theta": 100.0,
    "noise_variation": 300.0,
    "bandwidth": 100.0,
    "period": 4.0,
}
"""A slider extends this factor either side of the optimum."""


@dataclass(frozen=True)
class Position:
    """Hyperparameters in the engine's parametrisation; the fields are those of `Optimum`."""

    point: HyperparameterPoint
    log_ratio: float
    variance: float


@dataclass(frozen=True)
class Coordinates:
    """Converts `Values` to a `Position`. It references no data, so it is cheap to pickle."""

    component_count: int
    unit: float
    factors: tuple[float, ...]
    likelihood_units: tuple[float, ...]
    """The engine's value of each likelihood parameter over the user's."""
    reference_variance: float | None = None
    """The likelihood's v; None if that is σ_y², its first parameter."""
    has_closed_form: bool = True
    curve_priors: tuple[tuple[str, Prior], ...] = ()
    """The label and prior of each shape parameter of a curve; those are the last values."""

    @staticmethod
    def from_model(model: Model) -> Coordinates:
        curves = [b.component for b in model.components if isinstance(b.component, CurveComponent)]
        priors = tuple(
            pair
            for curve in curves
            for pair in zip(curve.shape_labels, curve.mean.priors, strict=True)
        )
        factors = tuple(shape.factor for shape in model.shapes[: len(model.shapes) - len(priors)])
        if model.has_closed_form:
            return Coordinates(
                len(model.components), model.unit, factors, (model.unit,), curve_priors=priors
            )
        likelihood = model.build_likelihood()
        parameters = likelihood.parameters
        units = tuple(model.unit if parameter.is_scale else 1.0 for parameter in parameters)
        variance = likelihood.get_reference_variance([parameter.start for parameter in parameters])
        has_scale = any(parameter.is_scale for parameter in parameters)
        return Coordinates(
            len(model.components),
            model.unit,
            factors,
            units,
            None if has_scale else variance,
            False,
            priors,
        )

    def to_position(self, values: Sequence[float]) -> Position:
        shape_start = self.component_count + len(self.likelihood_units)
        parameter_count = shape_start + len(self.factors)
        scales, value_count = values[:parameter_count], parameter_count + len(self.curve_priors)
        if len(values) != value_count or not all(0 < value < math.inf for value in scales):
            raise InputError(
                f"values must be {value_count} positive finite numbers, one for each "
                f"hyperparameter, but is {list(map(float, values))}."
            )
        signals, likelihood_values, shapes = np.split(
            np.log(scales), [self.component_count, shape_start]
        )
        curve_shapes = map(
            _to_curve_coordinate, self.curve_priors, values[parameter_count:], strict=True
        )
        if variance := self.reference_variance:
            noise = math.log(variance) / 2
        else:
            noise, variance = likelihood_values[0], (values[self.component_count] * self.unit) ** 2
        max_log_sigma = signals.max() if self.component_count else noise
        # Rounded, so that scaling every σ_w together leaves the point as it is.
        log_variance_ratios = (
            np.round(2 * (signals - max_log_sigma), 11).tolist() if self.component_count > 1 else []
        )
        log_parameters = tuple((likelihood_values + np.log(self.likelihood_units)).tolist())
        point = HyperparameterPoint(
            (*(shapes - np.log(self.factors)).tolist(), *curve_shapes),
            tuple(log_variance_ratios),
            UNSET if self.has_closed_form else log_parameters or UNSET,
        )
        return Position(point, float(2 * (max_log_sigma - noise)), variance)


def _to_curve_coordinate(labelled_prior: tuple[str, Prior], value: float) -> float:
    label, prior = labelled_prior
    if not (prior.low <= value <= prior.high or math.isclose(value, prior.high)) and not (
        math.isclose(value, prior.low)
    ):
        raise InputError(
            f"{label} = {value:g} is outside its prior, from {prior.low:.4g} to {prior.high:.4g}; "
            "choose a value in that range, or pin it in the spec."
        )
    return float(to_coordinates(prior.compute_cdf(np.array([value])))[0])


@dataclass(frozen=True)
class Score:
    """The log evidence is `fit` minus `penalty`, which is ½ Σ log(1 + ρλ)."""

    fit: float
    penalty: float

    @staticmethod
    def from_terms(
        noise: GaussianNoise, quadratic_form: float, log_determinant: float, variance: float
    ) -> Score:
        return Score(
            float(noise.compute_log_evidence(*np.array([quadratic_form, 0, variance]))),
            log_determinant / 2,
        )

    @property
    def log_evidence(self) -> float:
        return self.fit - self.penalty


def get_exploration_refusal(fit: ModelResult) -> str:
    """Return why `fit` has no sliders or evidence maps, or an empty string if it has them."""
    if not fit.structure:
        return ""
    return (
        f"{fit.title} averages over many structures, so it has no sliders or evidence maps; "
        "add its most probable structure as a model, and explore that."
    )


def require_explorable_model(run: Run, model: str | None) -> ModelResult:
    """Return the result of `model`, or raise InputError with `get_exploration_refusal`."""
    fit = run.result.get_model(model)
    if reason := get_exploration_refusal(fit):
        raise InputError(reason)
    return fit


def get_settings(hyperparameters: Sequence[Hyperparameter]) -> Values:
    return tuple(parameter.setting for parameter in hyperparameters)


def is_likelihood_parameter(parameter: Hyperparameter) -> bool:
    """Return whether `parameter` is σ_y, θ or Var h, which belong to no term."""
    return parameter.name not in FIXED_VALUE_SYMBOLS and not is_curve_shape(parameter)


def get_slider_range(fit: ModelResult, index: int) -> tuple[float, float]:
    """Return the slider range of hyperparameter `index`. A limit is at or beyond one end."""
    parameter, noise = fit.hyperparameters[index], math.sqrt(fit.optimum.variance)
    for sigma_y in fit.get_hyperparameters("sigma_y"):
        noise = sigma_y.setting
    if parameter.name == "sigma_w" and parameter.limit:
        return (
            (noise * 1e-4, noise * 100)
            if parameter.limit == ZERO
            else (noise / 100, parameter.setting)
        )
    if is_likelihood_parameter(parameter) and parameter.limit == INFINITY:
        return parameter.setting / 1e7, parameter.setting
    if is_likelihood_parameter(parameter) and parameter.limit:
        return parameter.setting, parameter.setting * 1e7
    if Scale.from_parameter(parameter).is_linear:
        size, width = abs(parameter.setting), float(np.ptp(parameter.interval or (0, 0)))
        radius = max(size, min(3 * width, 10 * size)) or 1.0
        return parameter.searched or (parameter.setting - radius, parameter.setting + radius)
    range_factor = RANGE_FACTORS["bandwidth" if is_curve_shape(parameter) else parameter.name]
    low, high = parameter.searched or (0, math.inf)
    if parameter.limit in (ZERO, INFINITY) and parameter.searched:
        return low, high
    low, high = (
        max(low, parameter.setting / range_factor),
        min(high, parameter.setting * range_factor),
    )
    return min(low, parameter.setting), max(high, parameter.setting)


def build_pinned_spec(fit: ModelResult, values: Values, pinned: Collection[int]) -> Spec:
    """Build the spec with only the indices in `pinned` fixed at `values`; omit known noise.

    A spec cannot fix a curve's σ_w, nor a parameter of one level, so those stay free.
    """
    spec = parse_spec(fit.spec)
    fixed_values: dict[tuple[int, str], list[float | None]] = {}
    for index, (parameter, value) in enumerate(zip(fit.hyperparameters, values, strict=True)):
        fixed_value = value if index in pinned else None
        if not is_likelihood_parameter(parameter) and is_curve_term(spec.terms[parameter.term]):
            if fixed_value is not None and is_curve_shape(parameter):
                name = parameter.name.removeprefix(SHAPE_PREFIX)
                term = pin_curve_parameter(spec.terms[parameter.term], name, fixed_value)
                spec = spec.replace_term(parameter.term, options=term.options)
        elif not is_likelihood_parameter(parameter):
            fixed_values.setdefault((parameter.term, parameter.name), []).append(fixed_value)
        elif not (is_known_noise(fit, index) and value == parameter.setting):
            option: dict[str, Any] = {parameter.name: fixed_value}
            spec = replace(spec, **option)
    for (index, name), option_values in fixed_values.items():
        spec = spec.replace_term(
            index, **{name: tuple(option_values) if any(option_values) else ()}
        )
    return spec


def is_known_noise(fit: ModelResult, index: int) -> bool:
    """Return whether hyperparameter `index` is a σ_y that the study fixes for every model."""
    parameter = fit.hyperparameters[index]
    return parameter.name == "sigma_y" and parameter.pinned and parse_spec(fit.spec).sigma_y is None


def optimise_free_parameters(
    run: Run,
    model: str | None,
    values: Values,
    pinned: Collection[int],
    progress: Progress | None = None,
) -> tuple[Hyperparameter, ...]:
    """Maximise the evidence globally, with the indices in `pinned` fixed at `values`."""
    fit = require_explorable_model(run, model)
    # A curve's parameters are fixed in the model, since a spec would remove them from the list.
    shape_indices = {index for index in pinned if is_curve_shape(fit.hyperparameters[index])}
    spec = build_pinned_spec(fit, values, set(pinned) - shape_indices)
    engine = select_engine(Model(spec, run.study.design, fit.centres))
    if spec.engine == CURVE_ENGINE:
        shapes = Coordinates.from_model(engine.model).to_position(values).point.shapes
        fixed_shapes = {index - len(values): shapes[index - len(values)] for index in shape_indices}
        sigma_w = {i: values[i] for i in pinned if fit.hyperparameters[i].name == "sigma_w"}
        engine = select_engine(cast("CurveModel", engine.model).fix_values(fixed_shapes, sigma_w))
    refit = engine.fit_model(progress)
    return refit.summarise_optimum(refit.optimum).list_hyperparameters({})
