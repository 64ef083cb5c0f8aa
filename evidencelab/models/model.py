"""A spec bound to data, and its prior covariance at given hyperparameters."""

import math
from collections.abc import Iterator, Sequence
from copy import replace
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING

import msgspec
import numpy as np
from msgspec import UNSET, UnsetType

from evidencelab.arrays import Floats, Integers
from evidencelab.data.design import Design
from evidencelab.data.target_type import TargetType
from evidencelab.errors import InputError
from evidencelab.models.composition import multiply_terms
from evidencelab.models.likelihoods.registry import LIKELIHOODS
from evidencelab.models.logged_inputs import LoggingDesign, adapt_component, take_logs
from evidencelab.models.spec import Spec
from evidencelab.models.terms.base import Component, ShapeParameter, ShapeValues
from evidencelab.models.terms.family import Term, broadcast_fixed_values
from evidencelab.models.terms.group import GROUP
from evidencelab.models.terms.inducing import apply_inducing_rows
from evidencelab.models.terms.registry import FAMILIES

if TYPE_CHECKING:
    from evidencelab.models.likelihoods.base import Likelihood

MIN_DEGREES_OF_FREEDOM, MAX_DEGREES_OF_FREEDOM = 1, 1_000
MAX_HYPERPARAMETERS = 200


class HyperparameterPoint(msgspec.Struct, frozen=True):
    """The logs of all shape parameters, and of each component's σ_w² over a common σ_w²."""

    shapes: tuple[float, ...] = msgspec.field(name="shapes", default=())
    log_variance_ratios: tuple[float, ...] = msgspec.field(name="balance", default=())
    likelihood_values: tuple[float, ...] | UnsetType = msgspec.field(
        name="likelihood_values", default=UNSET
    )
    """The logs of the likelihood's parameters; unset where the evidence has a closed form."""


@dataclass(frozen=True)
class BoundComponent:
    """A component with its term, its columns of z, its slice of the shapes and any fixed σ_w."""

    component: Component
    term_index: int
    columns: Integers | slice
    shapes: slice
    sigma_w: float | None


class Model:
    """A `spec` bound to the inputs of `design` that it uses.

    With target=log, `design.y` is `unit` · log y, where `unit` is the geometric mean of y;
    otherwise `unit` is 1. `centres` holds each component's stored centre rows. Raises InputError if
    `spec` does not apply to `design`.
    """

    refinement = 0
    """The level of effort for an approximate evidence."""
    work_limit: float = math.inf
    """The nominal seconds of Newton iterations after which its fit is abandoned."""

    def __init__(self, spec: Spec, design: Design, centres: Sequence[Sequence[int]] = ()) -> None:
        self.spec, self.study_design = spec, design
        names = [_resolve_input_names(term, design) for term in spec.terms]
        used_inputs = {name for term_inputs in names for name in term_inputs}
        self.likelihood_family = spec.get_likelihood(design.target_type)
        self.has_closed_form = (
            self.likelihood_family is LIKELIHOODS["gaussian"] and design.censoring is None
        )
        if (
            any(spec.likelihood_options.values())
            or not self.has_closed_form
            or design.target_type is not TargetType.CONTINUOUS
        ):
            _validate_likelihood(spec, design)
        if self.likelihood_family.uses_inputs and not used_inputs:
            used_inputs = set(design.default_inputs)
        design = design.select_inputs([name for name in design.names if name in used_inputs])
        self.unit = _compute_geometric_mean(design) if spec.log_target else 1.0
        if spec.sigma_y is not None and design.noise_floor:
            design = replace(design, noise_floor=0.0)
        self.logged_design = take_logs(design, spec.log_offsets)
        """The inputs as the components see them: its z is that of `design`, but x is logged."""
        self.design = design
        if self.logged_design is not design:
            self.design = LoggingDesign.from_designs(design, self.logged_design)
        if spec.log_target:
            self.design = _transform_to_log_target(self.design, self.unit)
        self.components: list[BoundComponent] = []
        self.shapes: list[ShapeParameter] = []
        for index, term in enumerate(spec.terms):
            saved_rows = (
                centres[len(self.components)] if len(centres) > len(self.components) else ()
            )
            components = self._build_components(term, design, saved_rows)
            self._bind_components(
                index, [apply_inducing_rows(component, saved_rows) for component in components]
            )
        self.sigma_y = design.noise if spec.sigma_y is None else spec.sigma_y * self.unit
        self.free_indices = [
            index for index, shape in enumerate(self.shapes) if shape.fixed_value is None
        ]
        self.has_fixed_sigma = spec.sigma_y is not None or any(
            bound.sigma_w for bound in self.components
        )
        if len(self.components) + len(self.free_indices) > MAX_HYPERPARAMETERS:
            raise InputError(
                f"{spec} would have more than {MAX_HYPERPARAMETERS} hyperparameters; "
                "use fewer inputs or leave out ard."
            )

    @property
    def has_weights(self) -> bool:
        return all(bound.component.has_weights for bound in self.components)

    @property
    def is_linear(self) -> bool:
        """Whether every component is linear in its inputs or is a random effect."""
        components = (bound.component for bound in self.components)
        return all(item.is_linear or item.is_random_effect for item in components)

    @property
    def has_random_effects(self) -> bool:
        return any(bound.component.is_random_effect for bound in self.components)

    def build_likelihood(self, design: Design | None = None) -> Likelihood:
        """Bind the likelihood to the model's rows, or to those of `design`."""
        return self.likelihood_family.build_likelihood(
            design or self.design, sigma_y=self.sigma_y, **self.spec.likelihood_options
        )

    def create_point(
        self, free_values: ShapeValues, log_variance_ratios: ShapeValues = ()
    ) -> HyperparameterPoint:
        """Combine `free_values`, one per entry of `free_indices`, with the fixed shape values."""
        values = iter(free_values)
        shapes = (
            next(values) if shape.fixed_value is None else shape.fixed_value
            for shape in self.shapes
        )
        return HyperparameterPoint(
            tuple(map(float, shapes)), tuple(map(float, log_variance_ratios))
        )

    def get_prior_centre(self) -> HyperparameterPoint:
        return self.create_point([self.shapes[index].midpoint for index in self.free_indices])

    def _build_components(
        self, term: Term, design: Design, centre_rows: Sequence[int]
    ) -> list[Component]:
        names = _resolve_input_names(term, design)
        if term.factors:
            factors = [self._build_components(leaf, design, centre_rows) for leaf in term.factors]
            return [multiply_terms(self.logged_design.select_inputs(names), factors)]
        term_design = take_logs(design.select_inputs(names), term.log_offsets)
        components = FAMILIES[term.family].build_components(term, term_design, centre_rows)
        return [adapt_component(component, self.logged_design) for component in components]

    def _bind_components(self, term_index: int, components: list[Component]) -> None:
        fixed_values = self.spec.terms[term_index].sigma_w
        if fixed_values and not components:
            raise InputError("The constant model has no σ_w outside raw mode; leave it out.")
        for component, fixed_value in zip(
            components, broadcast_fixed_values(fixed_values, len(components), "σ_w"), strict=True
        ):
            uses_all_inputs = component.design.names == self.design.names
            columns = (
                slice(None)
                if uses_all_inputs
                else self.design.get_column_indices(component.design.names)
            )
            shapes = slice(len(self.shapes), len(self.shapes) + len(component.shapes))
            self.components.append(
                BoundComponent(
                    component, term_index, columns, shapes, fixed_value and fixed_value * self.unit
                )
            )
            self.shapes += component.shapes


class Covariance:
    """The prior covariance of f over a common σ_w², at `point`.

    Every `z`, `a` and `b` is rows × columns of `model.design.z`.
    """

    def __init__(self, model: Model, point: HyperparameterPoint) -> None:
        self.model, self.point = model, point
        self.feature_counts = [
            bound.component.count_features(point.shapes[bound.shapes]) for bound in model.components
        ]
        self.feature_count = sum(self.feature_counts)
        self.variance_ratios = (
            np.exp(point.log_variance_ratios)
            if point.log_variance_ratios
            else np.ones(len(self.feature_counts))
        )

    def __iter__(self) -> Iterator[tuple[BoundComponent, ShapeValues, float]]:
        for bound, variance_ratio in zip(self.model.components, self.variance_ratios, strict=True):
            yield bound, self.point.shapes[bound.shapes], variance_ratio

    @property
    def feature_slices(self) -> list[slice]:
        return [
            slice(*pair) for pair in pairwise(accumulate(map(int, self.feature_counts), initial=0))
        ]

    @property
    def amplitudes(self) -> Floats:
        """The factor for each feature that gives all weights the common σ_w."""
        return np.repeat(np.sqrt(self.variance_ratios), np.array(self.feature_counts, dtype=int))

    @property
    def resolution(self) -> float:
        return min(
            (bound.component.compute_resolution(values) for bound, values, _ in self),
            default=math.inf,
        )

    def compute_features(self, z: Floats) -> Floats:
        """Concatenate the components' features, without `amplitudes`: len(z) × `feature_count`."""
        arrays = [
            bound.component.compute_features(z[:, bound.columns], values)
            for bound, values, _ in self
        ]
        return arrays[0] if len(arrays) == 1 else np.hstack([np.empty((len(z), 0)), *arrays])

    def compute_component_kernels(self, a: Floats, b: Floats) -> Iterator[Floats]:
        """Yield each component's kernel, len(a) × len(b), without its variance ratio."""
        for bound, values, _ in self:
            left = a[:, bound.columns]
            yield bound.component.compute_kernel(
                left, left if a is b else b[:, bound.columns], values
            )

    def compute_kernel(self, a: Floats, b: Floats) -> Floats:
        if len(self.variance_ratios) == 1 and not self.point.log_variance_ratios:
            return next(self.compute_component_kernels(a, b))
        total = np.zeros((len(a), len(b)))
        for kernel, variance_ratio in zip(
            self.compute_component_kernels(a, b), self.variance_ratios, strict=True
        ):
            total += variance_ratio * kernel
        return total

    def compute_variance(self, z: Floats) -> Floats:
        arrays = (
            variance_ratio * bound.component.compute_variance(z[:, bound.columns], values)
            for bound, values, variance_ratio in self
        )
        return sum(arrays, np.zeros(len(z)))

    def compute_truncated_variance(self, z: Floats) -> Floats:
        arrays = (
            ratio * bound.component.compute_truncated_variance(z[:, bound.columns], values)
            for bound, values, ratio in self
        )
        return sum(arrays, np.zeros(len(z)))


def _validate_likelihood(spec: Spec, design: Design) -> None:
    family, target_type = spec.get_likelihood(design.target_type), design.target_type
    if family.target_type is not target_type:
        names = [name for name, other in LIKELIHOODS.items() if other.target_type is target_type]
        raise InputError(
            f"{spec} is for a {family.target_type} target, but “{design.target}” is read as "
            f"{target_type}, and the evidence of different target types cannot be compared; set "
            f"the target type to {family.target_type}, or use likelihood={' or '.join(names)}."
        )
    for option, value in (
        ("sigma_y", spec.sigma_y or design.noise),
        *spec.likelihood_options.items(),
    ):
        if value and option not in family.options:
            raise InputError(f"{spec} has no {option} with this likelihood; leave it out.")
    if spec.df and not MIN_DEGREES_OF_FREEDOM <= spec.df <= MAX_DEGREES_OF_FREEDOM:
        raise InputError(
            f"df must be from {MIN_DEGREES_OF_FREEDOM} to {MAX_DEGREES_OF_FREEDOM:,}, "
            f"not {spec.df:g}."
        )
    if target_type is not TargetType.CONTINUOUS and (spec.log_target or design.weights is not None):
        setting = "target=log" if spec.log_target else "row weights"
        raise InputError(
            f"A {target_type} target cannot have {setting}; leave that out, "
            "or set the target type to continuous."
        )
    if design.raw:
        raise InputError(
            f"Raw mode needs uncensored Gaussian noise, so it cannot fit {spec}; turn raw mode off."
        )
    if family.uses_inputs and not (design.default_inputs or spec.named_inputs):
        raise InputError(f"{spec} needs an input for the noise to vary with; choose one.")


def _resolve_input_names(term: Term, design: Design) -> tuple[str, ...]:
    """Return the varying inputs of `term`, followed by the columns that its options name."""
    if term.factors:
        factor_inputs = (_resolve_input_names(factor, design) for factor in term.factors)
        return tuple(dict.fromkeys(name for names in factor_inputs for name in names))
    family = FAMILIES[term.family]
    columns = family.get_columns(term, (*design.names, *design.constant_inputs))
    if not family.uses_inputs and not columns:
        return ()
    defaults = design.default_inputs if family.uses_inputs else ()
    defaults += design.groups if family.uses_groups else ()
    inputs = term.inputs or [name for name in defaults if name not in columns]
    requested = dict.fromkeys((*inputs, *columns))
    names = tuple(name for name in requested if name not in design.constant_inputs)
    if unknown := set(names).difference(design.names):
        raise InputError(
            f"There is no input “{min(unknown)}”; choose from {', '.join(design.names)}."
        )
    named = term.inputs or ()
    groups = [item.name for item in design.inputs if item.is_group and item.name in named]
    if groups and family is not GROUP and not family.engine:
        raise InputError(
            f"“{groups[0]}” is a group, so {term.family} cannot take it as an input; "
            "use it in group(…), or remove its group role."
        )
    if not names:
        raise InputError(f"The {term.family} model needs an input that varies; choose one.")
    return names


def _transform_to_log_target(design: Design, unit: float) -> Design:
    """The design of `unit` · log y, which scales each row's rounding error by `unit` / y."""
    floor = design.noise_floor
    if floor:
        floor *= math.sqrt(np.average((unit / design.y) ** 2, weights=design.weights))
    return replace(design.replace_target(unit * np.log(design.y)), noise_floor=floor)


def _compute_geometric_mean(design: Design) -> float:
    if design.y.min() <= 0:
        raise InputError(
            f"“{design.target}” has values of zero or below, which have no logarithm; "
            "leave out target=log."
        )
    if design.noise is not None:
        raise InputError("Known noise is in the target's units, so it cannot go with target=log.")
    # A censored row has a probability, not a density, so it adds nothing to the Jacobian.
    observed = design.y if design.censoring is None else design.y[design.censoring == 0]
    return float(np.exp(np.log(observed).mean()))
