"""Expansion of a model's features into monomials in the original inputs."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.polynomial import Legendre
from numpy.polynomial import Polynomial as Powers

from evidencelab.arrays import Floats
from evidencelab.data.design import Design
from evidencelab.data.table import Kind
from evidencelab.formatting import format_number
from evidencelab.models.composition import ComponentProduct, ComponentSum
from evidencelab.models.logged_inputs import Unlogged
from evidencelab.models.model import HyperparameterPoint, Model
from evidencelab.models.terms.base import Component, ShapeValues
from evidencelab.models.terms.linear import Linear, RawConstant
from evidencelab.models.terms.polynomial import Polynomial
from evidencelab.models.terms.rbf import RadialBases
from evidencelab.models.terms.smooth import Spline

DAYS_PER_YEAR = 365.25
MAX_DECIMAL_EXPONENT = 300
_SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")


@dataclass(frozen=True)
class Variable:
    """(x − origin)/step for a column of the model's design. A basis has no column."""

    label: str
    column: int = -1
    origin: float = 0.0
    step: float = 1.0
    is_level: bool = False
    feature: int = 0
    """Distinguishes the bases of two terms of a sum."""
    is_logged: bool = False


type Product = tuple[tuple[Variable, int], ...]
"""Variables with their powers; the empty product is the intercept."""
type Expansion = dict[Product, float]


def expand_features(
    model: Model, point: HyperparameterPoint, component_indices: Sequence[int] | None = None
) -> tuple[list[Product], Floats]:
    """Return the terms, and the matrix (terms × features) from weights to their coefficients.

    The features are those of the components in `component_indices`, by default of all.
    Raises `FloatingPointError` if a term is outside the range of a float.
    """
    column_offsets = {
        name: column_slice.start
        for name, column_slice in zip(model.design.names, model.design.slices, strict=True)
    }
    features: list[Expansion] = []
    for component_index, bound_component in enumerate(model.components):
        if component_indices is not None and component_index not in component_indices:
            continue
        if (
            bound_component.component.is_random_effect
        ):  # a level's effect is no part of any coefficient
            features += [{}] * int(
                bound_component.component.count_features(point.shapes[bound_component.shapes])
            )
            continue
        columns = _expand_columns(bound_component.component.design, column_offsets)
        expander = _EXPANDERS[type(bound_component.component)]
        with np.errstate(over="raise"):
            features += expander(
                bound_component.component,
                columns,
                point.shapes[bound_component.shapes],
                len(features),
            )
    terms = dict.fromkeys(
        [()] * (not model.design.raw) + [term for feature in features for term in feature]
    )
    ordered = sorted(
        terms,
        key=lambda term: (
            _compute_degree(term),
            [(variable.column, -power) for variable, power in term],
        ),
    )
    index = {term: row_index for row_index, term in enumerate(ordered)}
    matrix = np.zeros((len(ordered), len(features)))
    for column, feature in enumerate(features):
        matrix[[index[term] for term in feature], column] = list(feature.values())
    if not np.isfinite(matrix).all():
        raise FloatingPointError("overflow in the expansion of the features into terms")
    return ordered, matrix


def format_term(term: Product) -> str:
    factors = (
        variable.label + (str(power).translate(_SUPERSCRIPTS) if power > 1 else "")
        for variable, power in term
    )
    return " × ".join(factors) or "Intercept"


def compute_term_scale(term: Product, x: Floats, logged_x: Floats) -> float:
    """Compute the standard deviation of `term` over the rows `x`; 1 for a level or a basis.

    `logged_x` has the same rows of `Model.logged_design`.
    """
    if not term or any(variable.is_level or variable.column < 0 for variable, _ in term):
        return 1.0
    values = np.prod(
        [
            (((logged_x if v.is_logged else x)[:, v.column] - v.origin) / v.step) ** power
            for v, power in term
        ],
        0,
    )
    unit = np.abs(values).max() or 1.0
    return float((values / unit).std() * unit)


def _compute_degree(term: Product) -> int:
    return sum(power for _, power in term)


def _expand_columns(design: Design, column_offsets: dict[str, int]) -> list[Expansion]:
    """Expand each column of x. A category's first level is the baseline, except in raw mode."""
    columns: list[Expansion] = []
    for model_input, column_slice in zip(design.inputs, design.slices, strict=True):
        column_index = column_offsets[model_input.name]
        if model_input.levels:
            baseline_suffix = "" if design.raw else f" (vs {model_input.levels[0]})"
            levels: list[Expansion] = [
                {
                    (
                        (
                            Variable(
                                f"{model_input.name}: {level}{baseline_suffix}",
                                column_index + i,
                                is_level=True,
                            ),
                            1,
                        ),
                    ): 1.0
                }
                for i, level in enumerate(model_input.levels)
            ]
            if not design.raw:
                levels[0] = {(): 1.0} | {term: -1.0 for level in levels[1:] for term in level}
            columns += levels
            continue
        variable = Variable(
            f"({model_input.label})" if model_input.logged else model_input.label,
            column_index,
            is_logged=model_input.logged,
        )
        if model_input.kind is Kind.DATE:
            days = design.x[:, column_slice.start]
            origin = 0.0 if design.raw else float(np.floor(days.min()))
            in_years = not design.raw and np.ptp(days) > 2 * DAYS_PER_YEAR
            unit, step = ("years", DAYS_PER_YEAR) if in_years else ("days", 1.0)
            variable = Variable(
                f"{model_input.name} ({unit} since {_format_date(origin)})",
                column_index,
                origin,
                step,
            )
        offset: Expansion = {(): variable.origin} if variable.origin else {}
        columns.append({((variable, 1),): variable.step} | offset)
    return columns


def _format_date(days: float) -> str:
    return str(np.datetime64(int(np.floor(days)), "D"))


def _rescale_expansion(expansion: Expansion, centre: float, scale: float) -> Expansion:
    shifted = expansion | ({(): expansion.get((), 0.0) - centre} if centre else {})
    return {term: value / scale for term, value in shifted.items()}


def _multiply_expansions(first: Expansion, second: Expansion) -> Expansion:
    product = defaultdict[Product, float](float)
    for term, value in first.items():
        for other_term, other_value in second.items():
            powers = Counter(dict(term)) + Counter(dict(other_term))
            factors = sorted(powers.items(), key=lambda factor: (factor[0].column, factor[0].label))
            product[tuple(factors)] += value * other_value
    return dict(product)


def _standardise_columns(design: Design, columns: list[Expansion]) -> list[Expansion]:
    if design.raw:
        return columns
    return list(
        map(_rescale_expansion, columns, design.centre.tolist(), design.scale.tolist(), strict=True)
    )


def _expand_ones(
    component: RawConstant, columns: list[Expansion], values: ShapeValues, feature_offset: int
) -> list[Expansion]:
    return [{(): 1.0}]


def _expand_linear(
    component: Linear, columns: list[Expansion], values: ShapeValues, feature_offset: int
) -> list[Expansion]:
    return _standardise_columns(component.design, columns)


def _expand_polynomial(
    component: Polynomial, columns: list[Expansion], values: ShapeValues, feature_offset: int
) -> list[Expansion]:
    design, z = component.design, _standardise_columns(component.design, columns)
    low, high = design.extent
    # Checked up front, because NumPy's polynomials silently drop a coefficient that underflows.
    exponents = np.abs(np.log10([design.scale, design.scale + np.abs(design.centre)])).max(axis=0)
    for product in component.products:
        if sum(exponents[column] * degree for column, degree in product) > MAX_DECIMAL_EXPONENT:
            raise FloatingPointError(f"a term exceeds 1e±{MAX_DECIMAL_EXPONENT}")

    def expand_factor(column: int, degree: int) -> Expansion:
        if column in component.indicators:
            return z[column]
        ((variable, _),) = next(iter(z[column]))
        if design.raw:
            return {((variable, degree),): 1.0}
        mapped = _rescale_expansion(z[column], (high + low)[column] / 2, (high - low)[column] / 2)
        powers = Legendre.basis(degree)(Powers([mapped.get((), 0.0), mapped[((variable, 1),)]]))
        return {
            ((variable, power),) if power else (): coefficient
            for power, coefficient in enumerate(np.asarray(powers.coef, float))
        }

    features = []
    for product, mean, sd in zip(component.products, component.mean, component.sd, strict=True):
        expansion: Expansion = {(): 1.0}
        for column, degree in product:
            expansion = _multiply_expansions(expansion, expand_factor(column, degree))
        features.append(_rescale_expansion(expansion, mean, sd))
    return features


def _expand_radial_bases(
    component: RadialBases, columns: list[Expansion], values: ShapeValues, feature_offset: int
) -> list[Expansion]:
    design, labels = (
        component.design,
        [label.capitalize() for label in component.get_feature_labels()],
    )
    if design.is_curve:
        model_input, centres = (
            design.inputs[0],
            component.centres[:, 0] * design.scale[0] + design.centre[0],
        )
        digits = 3 + int(np.log10(max(np.abs(centres).max() / (np.ptp(centres) or 1), 1)))
        centre_labels = [
            _format_date(centre) if model_input.kind is Kind.DATE else format_number(centre, digits)
            for centre in centres
        ]
        labels = [
            f"{label} at {model_input.label} = {centre_label}"
            for label, centre_label in zip(labels, centre_labels, strict=True)
        ]
    offset: Expansion = {(): -1.0} if component.is_broad(values) else {}
    return [
        {((Variable(label, feature=feature_offset + i), 1),): 1.0} | offset
        for i, label in enumerate(labels)
    ]


def _expand_spline(
    component: Spline, columns: list[Expansion], values: ShapeValues, feature_offset: int
) -> list[Expansion]:
    """A spline's weights mean nothing singly, and it adds no constant or slope over the rows."""
    return [{}] * component.basis.feature_count


def _expand_member(
    component: Component,
    parent: Component,
    columns: list[Expansion],
    values: ShapeValues,
    feature_offset: int,
) -> list[Expansion]:
    """Expand `member`, whose inputs are among the `columns` of `parent`."""
    offsets = {
        name: next(term for term in columns[column_slice.stop - 1] if term)[0][0].column
        - (column_slice.stop - column_slice.start - 1)
        for name, column_slice in zip(parent.design.names, parent.design.slices, strict=True)
    }
    member_columns = _expand_columns(component.design, offsets)
    return _EXPANDERS[type(component)](component, member_columns, values, feature_offset)


def _expand_unlogged(
    component: Unlogged, columns: list[Expansion], values: ShapeValues, feature_offset: int
) -> list[Expansion]:
    return _expand_member(component.inner, component, columns, values, feature_offset)


def _expand_sum(
    component: ComponentSum, columns: list[Expansion], values: ShapeValues, feature_offset: int
) -> list[Expansion]:
    members = (_expand_member(p, component, columns, (), feature_offset) for p in component.parts)
    return [feature for features in members for feature in features]


def _expand_product(
    component: ComponentProduct, columns: list[Expansion], values: ShapeValues, feature_offset: int
) -> list[Expansion]:
    features: list[Expansion] = [{(): 1.0}]
    for factor, shapes in zip(component.factors, component.shape_slices, strict=True):
        offset = feature_offset + len(features) - 1
        expansions = _expand_member(factor, component, columns, values[shapes], offset)
        features = [_multiply_expansions(left, right) for left in features for right in expansions]
    return features


_EXPANDERS: dict[
    type[Component], Callable[[Any, list[Expansion], ShapeValues, int], list[Expansion]]
] = {
    RawConstant: _expand_ones,
    Linear: _expand_linear,
    Polynomial: _expand_polynomial,
    RadialBases: _expand_radial_bases,
    Spline: _expand_spline,
    Unlogged: _expand_unlogged,
    ComponentSum: _expand_sum,
    ComponentProduct: _expand_product,
}
