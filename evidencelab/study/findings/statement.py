"""The finding: one sentence on what a model says about the data, and the verdict that it opens."""

from collections.abc import Sequence
from contextlib import suppress

import msgspec
from numpy.linalg import LinAlgError

from evidencelab.data.target_type import TargetType
from evidencelab.errors import InputError
from evidencelab.formatting import format_list
from evidencelab.models.spec import parse_spec
from evidencelab.models.terms.additive_basis import TermKind
from evidencelab.models.terms.family import Term
from evidencelab.models.terms.group import GROUP
from evidencelab.selection.decisions import is_tie
from evidencelab.study.analyses.checks import run_model_checks
from evidencelab.study.analyses.curves.parameters import has_curve
from evidencelab.study.analyses.decisions import find_baseline
from evidencelab.study.exploration.noise import has_varying_noise, predict_noise
from evidencelab.study.findings.contrasts import CONTRAST_ROWS, LEVEL, ContrastModel
from evidencelab.study.findings.curves import describe_curve_effect
from evidencelab.study.findings.shapes import (
    InputEffect,
    list_trend_components,
    measure_cycles,
    measure_effects,
)
from evidencelab.study.findings.wording import (
    Wording,
    find_time_unit,
    format_approximately,
    format_target_name,
    join_clauses,
)
from evidencelab.study.ranking.refinement import compute_difference_error
from evidencelab.study.result import ModelResult, Result, StudySetup
from evidencelab.study.run import Run, register_model_analysis

MAX_EFFECTS, MAX_MEASURED_INPUTS, MAX_EFFECTS_WITH_NUMBERS = 3, 6, 2
MIN_RELATIVE_SIZE = 0.12
"""An effect is named if its standard deviation is at least this fraction of the whole fit's."""
PROBABLE_LEVEL, MAX_PROBABLE_EFFECTS = 0.7, 2
"""A central 70% interval that excludes zero gives the sign a probability of at least 85%."""
MIN_AGREEMENT = 0.8
"""The fraction of the rows in which an effect must have the sign of its average."""
MIN_INTERACTION_SHARE = 0.02
NUMERICAL_ERRORS = (InputError, ArithmeticError, LinAlgError, MemoryError)
INCOMPLETE_FIT = "None of the models describes the data fully."


class Finding(msgspec.Struct, frozen=True):
    sentence: str = msgspec.field(name="sentence")


def describe_verdict(run: Run) -> str:
    """Return the finding, the ranking's verdict, and `INCOMPLETE_FIT` if it applies.

    The finding and the best model's checks are computed unless they are cached.
    """
    with suppress(InputError):  # the callers report why the checks could not be made
        run_model_checks(run)
    return " ".join(filter(None, [describe_finding(run), str(run.result.verdict), get_caveat(run)]))


def describe_finding(run: Run) -> str:
    """Return what the best model found, computing it unless it is cached."""
    sentence = get_cached_finding(run)
    return compute_finding(run).sentence if sentence is None else sentence


def get_cached_finding(run: Run) -> str | None:
    """Return what the best model found, or None if `compute_finding` has yet to run."""
    if _is_constant_plausible(run.result):
        return _describe_no_effect(run.result.setup)
    finding = compute_finding.get_cached(run)
    return None if finding is None else finding.sentence


def get_caveat(run: Run) -> str:
    """Return `INCOMPLETE_FIT` if the best model is known to fail a check, and otherwise ""."""
    checks = run_model_checks.get_cached(run)
    return INCOMPLETE_FIT if checks and checks.failed else ""


@register_model_analysis(key="finding")
def compute_finding(run: Run, spec: str | None = None) -> Finding:
    """Describe the strongest effects that the posterior of model `spec` supports."""
    fit, setup = run.result.get_model(spec), run.result.setup
    try:
        return Finding(_build_sentence(run, fit) if fit.inputs else _describe_no_effect(setup))
    except NUMERICAL_ERRORS:  # the ranking stands without a finding
        return Finding("")


def _is_constant_plausible(result: Result) -> bool:
    baseline, best = find_baseline(result), result.best
    if not baseline or baseline.log_evidence is None or best.log_evidence is None:
        return False
    gap = max(best.log_evidence - baseline.log_evidence, 0)
    return len(result.models) > 1 and is_tie(gap, compute_difference_error(best, baseline))


def _describe_no_effect(setup: StudySetup) -> str:
    return f"No input clearly predicts {setup.target}." if setup.inputs else ""


def _build_sentence(run: Run, fit: ModelResult) -> str:
    setup = run.result.setup
    subject, groups = format_target_name(setup, run.study.design.y), _list_group_effects(run, fit)
    if has_curve(fit):
        if not (predicate := describe_curve_effect(run, fit.spec)):
            return ""
        return f"{subject} {predicate}{_describe_groups(groups)}."
    model = ContrastModel(run, fit.spec)
    wording = Wording(setup, model.model.spec.log_target)
    predicate, mixed_effects = _describe_effects(model, wording)
    if cycles := _describe_cycles(model, wording):
        predicate = f"{predicate}, with {cycles}" if predicate else f"has {cycles}"
    interaction = _describe_interaction(model) or mixed_effects
    remarks = list(filter(None, [interaction, _describe_noise(model)]))
    if predicate:
        return "; ".join([f"{subject} {predicate}{_describe_groups(groups)}", *remarks]) + "."
    if interaction:
        opening = f"{subject} varies with the inputs jointly"
    elif groups:
        opening = f"{subject} differs between the levels of {format_list(list(groups))}"
    elif len(fit.inputs) > 1 and list_trend_components(model):
        opening = f"The inputs predict {setup.target} jointly, but no one effect is clear"
    else:
        opening = f"{subject} does not vary clearly with {format_list(fit.inputs, 4)}"
    return "; ".join([opening, *remarks]) + "."


def _describe_effects(model: ContrastModel, wording: Wording) -> tuple[str, str]:
    """Return the predicate, and a remark on strong effects whose sign varies between rows."""
    measured = measure_effects(model, MAX_MEASURED_INPUTS)
    has_classes, fitted_sd = model.design.target_type is TargetType.CATEGORY, 0.0
    if len(measured) > 1 and not has_classes:
        fitted_sd = model.compute_fitted_sd(list_trend_components(model))
    effects = _select_effects(model, wording, measured, fitted_sd, LEVEL)
    mixed_names = [
        effect.input.name
        for effect in measured
        if effect.extreme.difference.agreement < MIN_AGREEMENT
        and effect.extreme.difference.mean_magnitude > fitted_sd > 0
    ]
    adverb, with_numbers = "", len(effects) <= MAX_EFFECTS_WITH_NUMBERS
    max_count = MAX_EFFECTS - has_classes
    if not (effects or mixed_names) and len(measured) > 1:
        # Correlated inputs can share an effect so that none has it with 95% probability.
        measured = measure_effects(model, MAX_MEASURED_INPUTS, PROBABLE_LEVEL)
        effects = _select_effects(model, wording, measured, fitted_sd, PROBABLE_LEVEL)
        adverb, with_numbers, max_count = "probably " * bool(effects), False, MAX_PROBABLE_EFFECTS
    clauses = (wording.describe_effect(effect, with_numbers) for effect in effects[:max_count])
    remark = f"the direction with {format_list(mixed_names, 3)} depends on the other inputs"
    return adverb + join_clauses(list(filter(None, clauses))), remark * bool(mixed_names)


def _select_effects(
    model: ContrastModel,
    wording: Wording,
    effects: Sequence[InputEffect],
    fitted_sd: float,
    level: float,
) -> list[InputEffect]:
    """Select the sizeable, consistent `effects` whose intervals of `level` exclude zero."""
    summaries = model.fit.structure.inputs if model.fit.structure else ()
    absent_names = {item.name for item in summaries if item.no_effect > 1 - level}
    # Repeated measures are about these inputs, however much more the groups differ.
    random_slope_names = {
        name
        for term in _list_fitted_terms(model.fit)
        if any(leaf.family == GROUP.name for leaf in term.leaves)
        for leaf in term.leaves
        for name in leaf.inputs or ()
    }
    return [
        effect
        for effect in effects
        if (effect.size >= MIN_RELATIVE_SIZE * fitted_sd or effect.input.name in random_slope_names)
        and effect.extreme.difference.agreement >= MIN_AGREEMENT
        and effect.input.name not in absent_names
        and wording.describe_effect(effect, False)
    ]


def _describe_cycles(model: ContrastModel, wording: Wording) -> str:
    texts = []
    for cycle in measure_cycles(model):
        values = model.design.get_input_values(cycle.input.name)
        time_unit = find_time_unit(cycle.input, values.min(), values.max())
        if cycle.amplitude.sign > 0:
            texts.append(wording.describe_cycle(cycle, time_unit and time_unit[0]))
    return format_list(texts)


def _list_fitted_terms(fit: ModelResult) -> tuple[Term, ...]:
    return parse_spec(fit.structure.spec if fit.structure else fit.spec).terms


def _list_group_effects(run: Run, fit: ModelResult) -> dict[str, str]:
    """Map each group in the model, or its most probable structure, to "slope", "curve" or ""."""
    groups: dict[str, str] = {}
    for term in _list_fitted_terms(fit):
        families = {leaf.family for leaf in term.leaves} - {GROUP.name}
        effect = "" if not families else "slope" if families == {"linear"} else "curve"
        for leaf in (leaf for leaf in term.leaves if leaf.family == GROUP.name):
            for name in leaf.inputs or run.study.design.groups:
                groups[name] = (
                    "curve" if groups.get(name) == "curve" else effect or groups.get(name, "")
                )
    return groups


def _describe_groups(groups: dict[str, str]) -> str:
    for name, effect in groups.items():
        if effect:
            return f", allowing each {name} its own {effect}"
    return f", allowing for {format_list(list(groups))}" if groups else ""


def _describe_interaction(model: ContrastModel) -> str:
    """Name the strongest probable interaction, other than a random slope.

    A joint function such as `gp` has no interaction terms, so the run's additive model supplies
    them, for the inputs that share one nonlinear component of `model`.
    """
    fits = (model.fit, *model.run.result.best_variants)
    terms = next((fit.structure.terms for fit in fits if fit.structure), ())
    components = [bound.component for bound in model.model.components]
    joint_inputs = [set(item.design.names) for item in components if not item.is_linear]
    groups = {term.inputs[0] for term in terms if term.kind is TermKind.GROUP}
    for term in terms:
        is_strong = term.probability >= LEVEL and term.variance_share >= MIN_INTERACTION_SHARE
        is_modelled = model.fit.structure or any(map(set(term.inputs).issubset, joint_inputs))
        is_interaction = term.kind is TermKind.INTERACTION and groups.isdisjoint(term.inputs)
        if is_interaction and is_strong and is_modelled:
            return f"{format_list(term.inputs)} interact"
    return ""


def _describe_noise(model: ContrastModel) -> str:
    if not has_varying_noise(model.fit) or model.model.spec.log_target:
        return ""
    x = model.design.x[model.design.sample_rows(CONTRAST_ROWS)]
    noise = predict_noise(model.design, [model.predictor], [1.0], x)
    if noise.function[0].max() <= noise.function[1].min():
        return ""
    ratio = format_approximately(noise.mean.max() / noise.mean.min()).removesuffix(".0")
    return f"its scatter varies about {ratio}-fold"
