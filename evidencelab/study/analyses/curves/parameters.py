"""The parameters of a model's curves, their correlations and the fitted equations."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import msgspec
import numpy as np

from evidencelab.arrays import Floats
from evidencelab.data.formulas.expression import format_expression
from evidencelab.errors import InputError
from evidencelab.formatting import capitalise_first, format_list
from evidencelab.models.curves.mean_function import MeanFunction, Quantity
from evidencelab.models.spec import parse_spec
from evidencelab.models.terms.curve import CURVE_ENGINE
from evidencelab.selection.coefficients import Coefficient
from evidencelab.study.analyses.curves.draws import get_curve_draws
from evidencelab.study.analyses.curves.response import format_response
from evidencelab.study.result import ModelResult
from evidencelab.study.run import Run, register_model_analysis

if TYPE_CHECKING:
    from evidencelab.inference.curves.estimates import CurveEstimates

EQUATION_DIGITS = 5
MAX_MEAN_OFFSET = 0.34
"""A mean is replaced by the median if more than this fraction of the draws lies between them."""

type Matrix = tuple[tuple[float | None, ...], ...]


class CurveSummary(msgspec.Struct, frozen=True):
    """`rows` has the parameters, then the derived quantities; if it is empty, `notes` says why.

    `names` has each row's name without its level. The matrices are indexed by `parameters`, and
    have None where a correlation is undefined. `warning` is set if a best fit is irregular.
    """

    rows: tuple[Coefficient, ...] = msgspec.field(name="rows", default=())
    names: tuple[str, ...] = msgspec.field(name="names", default=())
    parameters: tuple[str, ...] = msgspec.field(name="parameters", default=())
    correlations: Matrix = msgspec.field(name="correlations", default=())
    least_squares_correlations: Matrix = msgspec.field(
        name="least_squares_correlations", default=()
    )
    equations: tuple[str, ...] = msgspec.field(name="equations", default=())
    warning: str = msgspec.field(name="warning", default="")
    notes: tuple[str, ...] = msgspec.field(name="notes", default=())


def has_curve(fit: ModelResult) -> bool:
    return parse_spec(fit.spec).engine == CURVE_ENGINE


def has_curve_model(run: Run) -> bool:
    return any(map(has_curve, run.result.models))


def select_curve_model(run: Run, spec: str | None = None) -> ModelResult:
    """Return the model `spec`, or else the best with a curve. Raises InputError if it has none."""
    fits = [run.result.get_model(spec)] if spec else run.result.models
    if fit := next(filter(has_curve, fits), None):
        return fit
    raise InputError(
        f"{spec or 'This run'} has no curve or formula; use a model such as curve:logistic4."
    )


@register_model_analysis(key="curve_summary")
def summarise_curve(run: Run, spec: str | None = None, level: float = 0.95) -> CurveSummary:
    """Summarise the curves of `spec`, with credible intervals of probability `level`."""
    if not 0 < level < 1:
        raise InputError(f"level must be between 0 and 1, such as 0.95, not {level}.")
    fit = select_curve_model(run, spec)
    if not (curves := get_curve_draws(run, fit.spec)):
        return CurveSummary(notes=("With σ_y pinned, a curve's parameters have no posterior.",))
    model = run.get_engine(fit.spec).model
    from evidencelab.inference.curves.estimates import estimate_curve

    estimates = estimate_curve(model, fit.least_squares) if fit.least_squares else None
    quantities: list[Quantity] = []
    equations: list[str] = []
    labels, names, blocks = [], [], []
    for index, curve in enumerate(curves):
        prefix = f"curve {index + 1}: " if len(curves) > 1 else ""
        quantities += curve.mean.quantities
        labels += [prefix + quantity.label for quantity in curve.mean.quantities]
        names += [prefix + quantity.name for quantity in curve.mean.quantities]
        with np.errstate(all="ignore"):
            blocks.append(np.nan_to_num(curve.mean.compute_quantities(curve.values), nan=0.0))
        values = estimates.values if estimates else np.median(blocks[-1], axis=0)
        equations += _format_equations(run, fit, curve.mean, values, prefix)
    if not quantities:
        return CurveSummary(equations=tuple(equations), notes=("Every parameter is pinned.",))
    draws = np.hstack(blocks)
    free = np.flatnonzero([not quantity.is_derived for quantity in quantities])
    undefined = np.full((len(labels), len(labels)), np.nan)

    return CurveSummary(
        tuple(_create_rows(labels, draws, level, estimates)),
        tuple(names),
        tuple(labels[index] for index in free),
        _to_matrix(_compute_correlations(draws[:, free])),
        _to_matrix((estimates.correlations if estimates else undefined)[np.ix_(free, free)]),
        tuple(equations),
        _describe_degeneracy(fit),
        tuple(_build_notes(run, fit, [q.name for q in quantities if q.is_derived], estimates)),
    )


def _describe_degeneracy(fit: ModelResult) -> str:
    curve = fit.least_squares.curve if fit.least_squares else None
    if not (curve and (curve.unidentified or curve.bounded)):
        return ""
    return f"{capitalise_first(curve.irregularity)}."


def _create_rows(
    labels: list[str], draws: Floats, level: float, estimates: CurveEstimates | None
) -> Iterator[Coefficient]:
    low, median, high = np.quantile(draws, [(1 - level) / 2, 0.5, (1 + level) / 2], axis=0)
    with np.errstate(all="ignore"):
        means = draws.mean(axis=0)
    is_typical = np.abs((draws < means).mean(axis=0) - 0.5) <= MAX_MEAN_OFFSET
    posterior = np.column_stack((np.where(is_typical, means, median), low, high)).tolist()
    for index, (label, (mean, lower, upper)) in enumerate(zip(labels, posterior, strict=True)):
        value = error = None
        if estimates and label not in estimates.unidentified:
            value = _to_optional(estimates.values[index])
            error = _to_optional(estimates.standard_errors[index])
        yield Coefficient(label, mean, lower, upper, value, error, None)


def _compute_correlations(draws: Floats) -> Floats:
    with np.errstate(all="ignore"):
        scaled = draws / np.abs(draws).max(axis=0)  # squares of the raw values may overflow
        scaled -= scaled.mean(axis=0)
        scaled /= np.linalg.norm(scaled, axis=0)
    return np.clip(scaled.T @ scaled, -1, 1)


def _format_equations(
    run: Run, fit: ModelResult, mean: MeanFunction, values: Floats, prefix: str
) -> Iterator[str]:
    spec, setup = parse_spec(fit.spec), run.result.setup
    response = format_response(setup, spec.log_target and not mean.options.curve)
    remainder = " + the other terms" if len(spec.terms) > 1 else ""
    for index, label in enumerate(mean.levels or [""]):
        text = format_expression(mean.build_equation(values, index), EQUATION_DIGITS)
        condition = f"{mean.options.by} {label}: " if mean.levels else ""
        yield f"{prefix}{condition}{response} = {text}{remainder}"


def _build_notes(
    run: Run, fit: ModelResult, derived_names: list[str], estimates: CurveEstimates | None
) -> Iterator[str]:
    has_closed_form = run.get_engine(fit.spec).model.has_closed_form
    estimator = "least-squares" if has_closed_form else "maximum-likelihood"
    if estimates:
        yield f"The equation has the {estimator} values."
    else:
        yield f"This model has no {estimator} fit, so the equation has the posterior medians."
    options = (curve.mean.options for curve in get_curve_draws(run, fit.spec))
    if any(item.curve and "bottom" in item.names for item in options):
        yield "Bottom is the response at a dose of 0, so it exceeds top if the curve falls."
    if derived_names:
        yield f"Derived from the parameters: {format_list(list(dict.fromkeys(derived_names)))}."
    if len(parse_spec(fit.spec).terms) > 1:
        yield "Only the curve's parameters are listed; their intervals allow for the other terms."


def _to_optional(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def _to_matrix(values: Floats) -> Matrix:
    return tuple(tuple(map(_to_optional, row)) for row in values.tolist())
