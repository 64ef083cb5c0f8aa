"""A model's estimates: its equation, parameters with intervals, R² and Bayes factor."""

import math
from collections.abc import Iterator
from copy import replace
from typing import Any

import msgspec
import numpy as np
from msgspec import UNSET, UnsetType

from evidencelab.data.target_type import TargetType
from evidencelab.errors import InputError
from evidencelab.formatting import format_exponents, format_fixed
from evidencelab.models.spec import parse_spec
from evidencelab.models.terms.group import Group
from evidencelab.selection.coefficients import Coefficient
from evidencelab.selection.decisions import format_bayes_factor
from evidencelab.selection.latent_coefficients import add_ratios
from evidencelab.selection.r_squared import (
    RSquared,
    compute_gaussian_r_squared,
    compute_latent_r_squared,
)
from evidencelab.study.analyses.checks import get_latent_predictor
from evidencelab.study.analyses.coefficients import (
    RATIO_NAMES,
    compute_model_coefficients,
    describe_response,
)
from evidencelab.study.analyses.curves.parameters import has_curve, summarise_curve
from evidencelab.study.analyses.decisions import BayesFactor, compute_bayes_factor
from evidencelab.study.exploration.curves import select_axis_inputs
from evidencelab.study.exploration.noise import has_varying_noise
from evidencelab.study.figure_style import get_model_name
from evidencelab.study.findings.contrasts import ContrastModel, Estimate
from evidencelab.study.findings.equations import format_equations
from evidencelab.study.findings.shapes import InputEffect, measure_cycles, measure_effects
from evidencelab.study.findings.wording import choose_step, format_position
from evidencelab.study.result import ModelResult, Result
from evidencelab.study.run import Run, register_model_analysis

MAX_INPUTS = 15
SCALE_LABELS = {"sigma_y": "Noise σ_y", "theta": "Dispersion θ", "period": "Period"}


class Estimates(msgspec.Struct, frozen=True):
    """`rows` has the coefficients, the effects without one, then the noise and other scales.

    If `ratio_name` is set, the coefficients and effects have ratios. The R² are None if they cannot
    be computed.
    """

    equations: tuple[str, ...] = msgspec.field(name="equations")
    rows: tuple[Coefficient, ...] = msgspec.field(name="rows")
    r_squared: float | None = msgspec.field(name="r_squared")
    loo_r_squared: float | None = msgspec.field(name="loo_r_squared")
    notes: tuple[str, ...] = msgspec.field(name="notes")
    ratio_name: str | UnsetType = msgspec.field(name="ratio_name", default=UNSET)


@register_model_analysis(key="estimates")
def compute_estimates(run: Run, spec: str | None = None) -> Estimates:
    """Estimate the parameters of model `spec`, with 95% credible intervals."""
    fit, model = run.result.get_model(spec), run.get_engine(spec).model
    rows: list[Coefficient] = []
    notes: list[str] = []
    if not (fit.structure or (model.shapes and model.has_weights)) or has_curve(fit):
        # The weight of one of several overlapping bases cannot be interpreted.
        coefficients = compute_model_coefficients(run, spec)
        rows += coefficients.rows
        notes += coefficients.notes if rows or model.has_weights else ()
    ratio_name = RATIO_NAMES.get(model.design.target_type, UNSET)
    if has_curve(fit):
        equations, ratio_name = list(summarise_curve(run, spec).equations), UNSET
    else:
        equations = format_equations(run, fit, rows)
        if not (rows and model.is_linear) and (effects := _estimate_effects(run, fit, rows)):
            rows += map(add_ratios, effects) if ratio_name else effects
            quantity = f"{'ratio of' if ratio_name else 'change in'} {describe_response(model)}"
            if model.design.target_type is TargetType.CATEGORY:
                quantity = "odds ratio of the two classes that it names"
            averaging = ", averaged over the other inputs" * (
                len(select_axis_inputs(model.design.inputs, ())) > 1
            )
            notes.append(f"A row with “to”, “against” or “per” gives the {quantity}{averaging}.")
    if not model.has_weights and any(row.term_scale for row in rows):
        notes.append("A process can carry part of a trend, which its input's coefficient omits.")
    if fit.structure:
        notes.append("The equation is the most probable structure; the estimates average over all.")
    if has_varying_noise(fit):
        notes.append("The noise varies with the inputs, and σ_y is its typical value.")
    rows += _list_scales(run, fit)
    r_squared = _compute_r_squared(run, fit)
    return Estimates(tuple(equations), tuple(rows), *r_squared, tuple(notes), ratio_name)


def find_runner_up(result: Result, spec: str | None = None) -> ModelResult | None:
    """Return the best variant of the first candidate other than that of model `spec`."""
    fit = result.get_model(spec)
    rivals = (item.best for item in result.candidates if fit not in item.models)
    return next(
        (
            rival
            for rival in rivals
            if rival.log_evidence is not None
            and not rival.equivalent_to
            and rival.spec != fit.equivalent_to
        ),
        None,
    )


def compute_rival_factor(result: Result, spec: str | None = None) -> BayesFactor | None:
    """Compute the Bayes factor of model `spec` against `find_runner_up`, if both have evidence.

    Between rows of a searched ranking it is that of the whole candidates, like their probabilities.
    """
    fit, rival = result.get_model(spec), find_runner_up(result, spec)
    if rival is None or fit.log_evidence is None:
        return None
    if _represents_variants(result, fit):
        fit, rival = (_average_variants(result, model) for model in (fit, rival))
    return compute_bayes_factor(fit, rival)


def _represents_variants(result: Result, fit: ModelResult) -> bool:
    return bool(result.settings.variants) and fit in result.best_variants


def _average_variants(result: Result, fit: ModelResult) -> ModelResult:
    """Return `fit` with the evidence of its candidate: the variants' sum, weighted by prior."""
    variants = result.settings.get_variants()
    log_terms = [
        model.log_evidence + math.log(variants[model.spec].prior if model.spec in variants else 1)
        for model in next(item.models for item in result.candidates if item.best is fit)
        if model.log_evidence is not None and (model is fit or not model.equivalent_to)
    ]
    return replace(fit, log_evidence=float(np.logaddexp.reduce(log_terms)))


def describe_fit_quality(run: Run, spec: str | None = None) -> list[str]:
    """Return a sentence each for the R² and the Bayes factor of model `spec`."""
    estimates, sentences = compute_estimates(run, spec), []
    if estimates.r_squared is not None:
        decimals = 3 if estimates.r_squared < 0.9995 else 6
        in_sample, held_out = (
            format_fixed(value, decimals)
            for value in (estimates.r_squared, estimates.loo_r_squared)
        )
        qualifier = _qualify_r_squared(run, spec)
        sentences.append(f"R² = {in_sample} in sample and {held_out} leave-one-out{qualifier}.")
    if factor := compute_rival_factor(run.result, spec):
        fit = run.result.get_model(spec)
        rival = f"“{get_model_name(run, factor.against)}”"
        rival = f"the runner-up {rival}" if fit is run.result.best else rival
        winner, loser = ("this model", rival) if factor.log_factor >= 0 else (rival, "this model")
        value = format_exponents(format_bayes_factor(abs(factor.log_factor)))
        scope = ", each averaged over its variants," * _represents_variants(run.result, fit)
        sentences.append(
            f"The Bayes factor for {winner} against {loser}{scope} is {value} ({factor.strength})."
        )
    return sentences


def summarise_estimates(run: Run, spec: str | None = None) -> dict[str, Any]:
    """Return the estimates of model `spec` as JSON-serialisable data."""
    return {
        "model": run.result.get_model(spec).spec,
        **msgspec.to_builtins(compute_estimates(run, spec)),
        "bayes_factor": msgspec.to_builtins(compute_rival_factor(run.result, spec)),
    }


def _qualify_r_squared(run: Run, spec: str | None) -> str:
    setup, fit = run.result.setup, run.result.get_model(spec)
    scale = {TargetType.CONTINUOUS: "", TargetType.COUNT: "for the expected counts"}.get(
        setup.target_type, "for the probabilities"
    )
    if parse_spec(fit.spec).log_target:
        scale = f"for log {setup.target}"
    has_groups = any(item.is_group and item.name in fit.inputs for item in setup.inputs)
    return "".join(f", {text}" for text in (scale, "with the groups' effects" * has_groups) if text)


def _compute_r_squared(run: Run, fit: ModelResult) -> RSquared:
    engine = run.get_engine(fit.spec)
    try:
        if engine.model.has_closed_form:
            return compute_gaussian_r_squared(engine.solver, fit.optimum)
        return compute_latent_r_squared(get_latent_predictor(run, fit.spec, at_optimum=True))
    except InputError:  # not enough memory
        return None, None


def _estimate_effects(
    run: Run, fit: ModelResult, coefficients: list[Coefficient]
) -> list[Coefficient]:
    """Estimate the changes along the inputs whose effects `coefficients` do not fully describe."""
    subject, rows = ContrastModel(run, fit.spec), list[Coefficient]()
    nonlinear_names = {
        name
        for bound in subject.model.components
        if not (bound.component.is_linear or bound.component.is_random_effect)
        for name in bound.component.design.names
    }
    for effect in measure_effects(subject, MAX_INPUTS):
        if coefficients and effect.input.levels and subject.model.has_weights:
            continue  # The coefficients already compare the levels.
        if not coefficients or (effect.input.name in nonlinear_names and not effect.slope):
            rows += _list_effect_rows(effect)
    for cycle in measure_cycles(subject):
        rows.append(_create_row(f"{cycle.input.name}: cycle, mid-level to peak", cycle.amplitude))
    return rows


def _list_effect_rows(effect: InputEffect) -> Iterator[Coefficient]:
    item = effect.input
    prefix = "{1} against {0} · ".format(*effect.classes) if effect.classes else ""
    if effect.slope:
        step, length = ("unit", 1.0) if item.logged else choose_step(effect)
        label = f"{prefix}{item.label}: per {step.removesuffix(f' of {item.name}')}"
        yield _create_row(label, effect.slope.multiply_by(length))
        return
    span = effect.overall.end - effect.overall.start
    for change in effect.segments or [effect.extreme if item.levels else effect.overall]:
        start, end = (format_position(item, value, span) for value in (change.start, change.end))
        label = f"{end} against {start}" if item.levels else f"{start} to {end}"
        yield _create_row(f"{prefix}{item.name}: {label}", change.difference)


def _list_scales(run: Run, fit: ModelResult) -> Iterator[Coefficient]:
    """List the noise, the dispersion, any period, and the standard deviations between levels."""
    groups = {
        bound.term_index: bound.component
        for bound in run.get_engine(fit.spec).model.components
        if isinstance(bound.component, Group)
    }
    for item in fit.hyperparameters:
        if item.interval is None or item.value is None:
            continue
        estimate = Estimate(item.value, *item.interval)
        if not (math.isfinite(estimate.high) and estimate.low <= item.value <= estimate.high):
            continue
        if label := SCALE_LABELS.get(item.name):
            yield _create_row(f"{label} ({item.unit})" if item.unit else label, estimate)
        elif item.name == "sigma_w" and (group := groups.get(item.term)):
            label = f"SD between levels of {' × '.join(group.group_names)}"
            match group.bases:
                case []:
                    yield _create_row(label, estimate)
                case [base] if base.is_linear and base.design.is_curve and not base.design.raw:
                    slopes = estimate.multiply_by(1 / float(base.design.scale[0]))
                    yield _create_row(f"{label}: slope in {base.design.inputs[0].label}", slopes)


def _create_row(label: str, estimate: Estimate) -> Coefficient:
    return Coefficient(label, estimate.mean, estimate.low, estimate.high, None, None, None)
