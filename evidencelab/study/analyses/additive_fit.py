"""The run's `additive` model, fitted on demand, and its conclusion in words."""

from collections import defaultdict
from copy import replace

import msgspec

from evidencelab.data.input_encoding import format_log_label
from evidencelab.data.target_type import TargetType
from evidencelab.formatting import format_list
from evidencelab.inference.additive.records import StructureSummary, TermSummary
from evidencelab.models.spec import parse_spec
from evidencelab.study.fitting import build_model, fit_model
from evidencelab.study.progress import report_progress
from evidencelab.study.result import ModelResult
from evidencelab.study.run import Run, register_analysis

SUPPORT_THRESHOLD = 0.75
"""The probability at which a claim is stated without reservation: odds of 3 to 1."""
SCALE_PREFIXES = {
    TargetType.BINARY: "In log odds, ",
    TargetType.CATEGORY: "In log odds, ",
    TargetType.COUNT: "On a log scale, ",
}


class AdditiveFit(msgspec.Struct, frozen=True):
    model: ModelResult = msgspec.field(name="model")


@register_analysis(key="additive_fit")
def fit_additive_model(run: Run, spec: str) -> AdditiveFit:
    """Fit `spec` to the run's rows without adding it to the ranking."""
    return AdditiveFit(fit_model(build_model(run.study, spec)[0], spec, report_progress))


def get_cached_additive_model(run: Run) -> ModelResult | None:
    """Return the best additive model in the ranking, or else the one fitted on demand, if any."""
    if ranked_model := next((model for model in run.result.models if model.structure), None):
        return ranked_model
    cached_fit = fit_additive_model.get_cached(run, _choose_spec(run))
    return cached_fit.model if cached_fit else None


def get_additive_model(run: Run) -> ModelResult:
    """Like `get_cached_additive_model`, but fit the model if necessary."""
    return get_cached_additive_model(run) or fit_additive_model(run, _choose_spec(run)).model


def get_additive_structure(run: Run) -> StructureSummary:
    structure = get_additive_model(run).structure
    assert structure
    return structure


def create_additive_run(run: Run) -> tuple[Run, str]:
    """Return a run that contains the additive model, for prediction, and that model's spec."""
    model, result = get_additive_model(run), run.result
    if any(ranked_model.spec == model.spec for ranked_model in result.models):
        return run, model.spec
    setup = replace(result.setup, settings=replace(result.settings, models=(model.spec,)))
    result = replace(result, setup=setup, models=(model,), colours={})
    return Run(run.table, result, study=run.study), model.spec


def _choose_spec(run: Run) -> str:
    """Use the best model's scale, since terms that add on one scale interact on another."""
    log_target = parse_spec(run.result.best.spec).log_target
    return str(replace(parse_spec("additive"), log_target=log_target))


def list_interactions(structure: StructureSummary) -> list[TermSummary]:
    """List the pairs, most probable first."""
    pairs = [term for term in structure.terms if len(term.inputs) == 2]
    return sorted(pairs, key=lambda term: -term.probability)


def describe_structure(run: Run) -> str:
    """State which inputs matter, in what shape, and which of them interact."""
    model, setup = get_additive_model(run), run.result.setup
    structure = get_additive_structure(run)
    spec = parse_spec(model.spec)
    target = f"log {setup.target}" if spec.log_target else setup.target
    labels = {item.name: item.label for item in setup.inputs} | {
        name: format_log_label(name, spec.log_offsets.get(name, 0.0)) for name in spec.logged_inputs
    }
    category_names = {column.name for column in setup.inputs if column.levels}
    pairs = [term for term in list_interactions(structure) if term.probability >= 0.5]
    paired_names = {name for term in pairs for name in term.inputs}
    names: dict[str, list[str]] = defaultdict(list)
    for summary in structure.inputs:
        if summary.no_effect <= 1 - SUPPORT_THRESHOLD:
            is_straight = summary.straight >= SUPPORT_THRESHOLD
            shape = "straight" if is_straight and summary.name not in category_names else "present"
            shape = "curved" if summary.curved >= SUPPORT_THRESHOLD else shape
            names[shape].append(summary.name if shape == "present" else labels[summary.name])
        elif summary.name not in paired_names:
            is_absent = summary.no_effect >= SUPPORT_THRESHOLD
            names["absent" if is_absent else "uncertain"].append(summary.name)

    def describe_names(key: str, singular: str, plural: str) -> list[str]:
        verb = singular if len(names[key]) == 1 else plural
        return [f"{format_list(names[key])} {verb}"] if names[key] else []

    shapes = [f"{key} in {format_list(names[key])}" for key in ("curved", "straight") if names[key]]
    prefix = SCALE_PREFIXES.get(setup.target_type, "")
    clauses = [f"{prefix}{target} is {', and '.join(shapes)}"] if shapes else []
    clauses += describe_names("present", "matters", "matter")
    for term in pairs[:3]:
        verb = "interacts" if term.probability >= SUPPORT_THRESHOLD else "may interact"
        clauses.append(f" {verb} with ".join(term.inputs))
    if len(pairs) > 3:
        clauses.append(f"{len(pairs)} pairs in all probably interact")
    clauses += describe_names("uncertain", "may matter", "may matter")
    if not clauses:
        return f"No input shows an effect on {target}."
    return "; ".join(clauses + describe_names("absent", "shows no effect", "show no effect")) + "."
