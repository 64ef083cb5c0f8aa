"""Coefficient estimates for one model of a run."""

from contextlib import suppress
from typing import Any, cast

import msgspec
from msgspec import UNSET, UnsetType

from evidencelab.data.target_type import TargetType
from evidencelab.inference.gaussian.mixture import Mixture
from evidencelab.inference.laplace.maximum_likelihood import fit_at_point
from evidencelab.inference.search.likelihood_search import NoMaximumLikelihoodError
from evidencelab.inference.solvers.dispatch import Solver
from evidencelab.models.model import Covariance, Model
from evidencelab.models.terms.group import Group
from evidencelab.selection.coefficients import Coefficient, estimate_coefficients
from evidencelab.selection.group_effects import estimate_population_coefficients
from evidencelab.selection.latent_coefficients import (
    add_ratios,
    estimate_latent_coefficients,
)
from evidencelab.selection.partial_coefficients import (
    estimate_partial_coefficients,
    list_fixed_components,
)
from evidencelab.study.analyses.checks import get_latent_predictor
from evidencelab.study.analyses.curves.parameters import has_curve, summarise_curve
from evidencelab.study.run import Run, register_model_analysis

MAX_WEIGHTS = 2_000
RATIO_NAMES = {
    TargetType.BINARY: "Odds ratio",
    TargetType.CATEGORY: "Odds ratio",
    TargetType.COUNT: "Rate ratio",
}


class Coefficients(msgspec.Struct, frozen=True):
    """Coefficient table. If `rows` is empty, `notes` holds the reason.

    `ratio_name` is set if the rows have ratios.
    """

    rows: tuple[Coefficient, ...] = msgspec.field(name="rows")
    notes: tuple[str, ...] = msgspec.field(name="notes")
    ratio_name: str | UnsetType = msgspec.field(name="ratio_name", default=UNSET)


@register_model_analysis(key="model_coefficients")
def compute_model_coefficients(
    run: Run, spec: str | None = None, level: float = 0.95
) -> Coefficients:
    """Estimate the coefficients of model `spec`, with credible intervals of probability `level`.

    The result has no rows if the model has too many weights or the values overflow.
    """
    fit, model = run.result.get_model(spec), run.get_engine(spec).model
    if has_curve(fit):
        summary = summarise_curve(run, spec, level)
        return Coefficients(summary.rows, tuple(filter(None, (summary.warning, *summary.notes))))
    if fit.structure:
        return _create_empty_result(
            "An average over structures has no single set of coefficients; "
            f"those of its most probable one come from fitting {fit.structure.spec}."
        )
    if not model.has_weights:
        return _compute_beside_process(run, spec, level)
    feature_count = sum(
        bound.component.count_features(values)
        for bound, values, _ in Covariance(model, fit.optimum.point)
        if not isinstance(bound.component, Group)
    )
    if feature_count > MAX_WEIGHTS:
        return _create_empty_result(
            f"This model has {feature_count:,} weights; at most {MAX_WEIGHTS:,} can be listed."
        )
    ratio_name = UNSET if model.shapes else RATIO_NAMES.get(model.design.target_type, UNSET)
    # Basis functions depend on the bandwidth, so weights cannot be averaged over bandwidths.
    at_optimum = bool(model.free_indices)
    try:
        if isinstance(mixture := run.get_predictor(spec, at_optimum), Mixture):
            has_groups = any(isinstance(bound.component, Group) for bound in model.components)
            estimate = estimate_population_coefficients if has_groups else estimate_coefficients
            rows = estimate(mixture, level)
        else:
            predictor = get_latent_predictor(run, spec, at_optimum)
            if any(m.kernel_rows is not None for m in predictor.posteriors[0].feature_maps):
                return _create_empty_result(
                    "This model's weights outnumber the rows, "
                    "so it is fitted through its kernel and they cannot be listed."
                )
            maximum = None
            with suppress(NoMaximumLikelihoodError):
                if not model.has_random_effects:
                    maximum = fit_at_point(Solver(model), fit.optimum.point)
            rows = estimate_latent_coefficients(predictor, maximum, level, bool(ratio_name))
    except FloatingPointError:
        return _create_empty_result(
            "In these units the coefficients overflow or underflow a 64-bit float. "
            "Rescale the columns to magnitudes nearer 1."
        )
    return Coefficients(rows, _build_notes(model, rows), ratio_name)


def _compute_beside_process(run: Run, spec: str | None, level: float) -> Coefficients:
    """Estimate the coefficients of the fixed features of a sum that has a Gaussian process."""
    model, rows = run.get_engine(spec).model, cast("tuple[Coefficient, ...]", ())
    if 0 < sum(list_fixed_components(model).values()) <= MAX_WEIGHTS:
        with suppress(FloatingPointError):
            rows = estimate_partial_coefficients(cast("Any", run.get_predictor(spec)), level)
    if not rows:
        return _create_empty_result(
            "A Gaussian process has infinitely many weights, and so no coefficients."
        )
    ratio_name = RATIO_NAMES.get(model.design.target_type, UNSET)
    rows = tuple(map(add_ratios, rows)) if ratio_name else rows
    return Coefficients(rows, _build_notes(model, rows), ratio_name)


def describe_response(model: Model) -> str:
    """Name the target's mean, odds or rate, without any logarithm."""
    design = model.design
    match design.target_type, design.target_levels:
        case TargetType.CATEGORY, (reference, *_):
            return f"the odds of each level of {design.target} against “{reference}”"
        case TargetType.BINARY, (_, positive) if design.sizes is None:
            return f"the odds that {design.target} is “{positive}”"
        case TargetType.BINARY, _:
            return f"the odds of {design.target} in one trial"
        case TargetType.COUNT, _:
            return f"the rate of {design.target}"
        case _:
            return f"log {design.target}" if model.spec.log_target else design.target


def _build_notes(model: Model, rows: tuple[Coefficient, ...]) -> tuple[str, ...]:
    response = describe_response(model)
    if model.shapes and model.has_weights:
        note = (
            "A basis's coefficient is its height, at the best bandwidth; "
            "bases overlap, so one alone means little."
        )
    elif model.design.target_type in RATIO_NAMES:
        note = (
            f"One unit of a term multiplies {response} by its ratio, with the others held; "
            "the coefficient is the ratio's natural logarithm. The intercept is the baseline."
        )
    else:
        note = f"Each is the change in {response} for one unit of its term, with the others held."
    if any(bound.component.role for bound in model.components):
        note += " For a smooth term it is the slope of the best line through its curve."
    if not model.has_weights:
        return note, "The intervals allow for the Gaussian process, which has no coefficients."
    if model.has_random_effects:
        population_note = "These are the population's values; the intervals allow for the groups."
        if model.has_closed_form:
            population_note += (
                " Linear and polynomial terms that the data determine are not shrunk, so they can "
                "exceed the plotted population curve's."
            )
        return note, population_note
    if all(row.least_squares is not None for row in rows):
        return (note,)
    if model.has_closed_form:
        return note, "Least squares has no unique value for terms that the data cannot tell apart."
    return (
        note,
        (
            "Maximum likelihood has no value for redundant terms, or if rows are separated; "
            "the prior alone then sets the size of a coefficient."
        ),
    )


def _create_empty_result(reason: str) -> Coefficients:
    return Coefficients((), (reason,))
