"""Which parameters of a curve differ between the levels of its `by=` column."""

import itertools
import math
import re
from copy import replace

import msgspec

from evidencelab.errors import InputError
from evidencelab.formatting import format_list
from evidencelab.inference.engines import select_engine
from evidencelab.models.model import Model
from evidencelab.models.spec import Spec, parse_spec
from evidencelab.models.terms.curve import (
    build_mean_function,
    get_curve_options,
    is_curve_term,
    replace_curve_options,
)
from evidencelab.selection.probabilities import compute_probabilities
from evidencelab.study.progress import report_progress, run_stages
from evidencelab.study.run import Run, register_model_analysis

MAX_PARAMETERS = 6
FINDINGS = (
    (0.95, "differs", "differ"),
    (0.75, "probably differs", "probably differ"),
    (0.5, "may differ", "may differ"),
)
"""The minimum probability of each finding, with its singular and plural verb."""


class SharingChoice(msgspec.Struct, frozen=True):
    """The model in which only the parameters in `separate` have a value for each level."""

    spec: str = msgspec.field(name="spec")
    separate: tuple[str, ...] = msgspec.field(name="separate")
    log_evidence: float = msgspec.field(name="log_evidence")
    log_evidence_error: float = msgspec.field(name="log_evidence_error")
    probability: float = msgspec.field(name="probability", default=0.0)


class ParameterDifference(msgspec.Struct, frozen=True):
    """`probability` is the total of the choices in which the parameter is separate."""

    name: str = msgspec.field(name="name")
    probability: float = msgspec.field(name="probability")


class Sharing(msgspec.Struct, frozen=True):
    """`choices` have equal priors and are ranked; `failures` maps the others' specs to reasons."""

    by: str = msgspec.field(name="by")
    sentence: str = msgspec.field(name="sentence")
    choices: tuple[SharingChoice, ...] = msgspec.field(name="choices")
    parameters: tuple[ParameterDifference, ...] = msgspec.field(name="parameters")
    failures: dict[str, str] = msgspec.field(name="failures")


def has_levels(run: Run, spec: str | None = None) -> bool:
    """Return whether the model `spec` has a curve with `by=`, and an integrated evidence."""
    fit = run.result.get_model(spec)
    return fit.log_evidence is not None and _find_grouped_term(parse_spec(fit.spec)) is not None


@register_model_analysis(key="curve_sharing")
def compare_sharing(run: Run, spec: str | None = None) -> Sharing:
    """Rank every choice of shared and separate parameters, for the first curve with `by=`.

    Raises InputError unless `has_levels`, or if the curve has over `MAX_PARAMETERS` parameters.
    """
    fit = run.result.get_model(spec)
    original = parse_spec(fit.spec)
    if (index := _find_grouped_term(original)) is None or fit.log_evidence is None:
        raise InputError(f"{fit.title} needs a curve with by=, and no pinned σ; add by=COLUMN.")
    term, design = original.terms[index], run.get_engine(fit.spec).model.logged_design
    options = get_curve_options(term)
    quantities = build_mean_function(term, design).quantities
    names = tuple(dict.fromkeys(item.name for item in quantities if not item.is_derived))
    if len(names) > MAX_PARAMETERS:
        raise InputError(
            f"{fit.title} has {len(names)} parameters, which give {2 ** len(names):,} choices, and "
            f"the limit is {MAX_PARAMETERS} parameters; add the choices of interest with shared=."
        )
    failures: dict[str, str] = {}

    def fit_choice(separate: tuple[str, ...]) -> SharingChoice | None:
        shared_names = tuple(
            name for name in options.names if name in names and name not in separate
        )
        changes = (
            replace(options, shared=shared_names)
            if separate
            else replace(options, by=None, shared=())
        )
        choice = original.replace_term(index, options=replace_curve_options(term, changes).options)
        try:
            engine = select_engine(Model(choice, run.study.design, fit.centres))
            integral = engine.fit_model(report_progress).integral
        except InputError as error:
            failures[str(choice)] = str(error)
            return None
        assert integral is not None
        return SharingChoice(str(choice), separate, integral.log_evidence, integral.standard_error)

    subsets = [
        item for size in range(len(names) + 1) for item in itertools.combinations(names, size)
    ]
    fitted = sorted(filter(None, run_stages(fit_choice, subsets)), key=lambda c: -c.log_evidence)
    probabilities = compute_probabilities([c.log_evidence for c in fitted], [1.0] * len(fitted))
    choices = tuple(
        replace(choice, probability=probability or 0.0)
        for choice, probability in zip(fitted, probabilities, strict=True)
    )
    parameters = tuple(
        ParameterDifference(name, math.fsum(c.probability for c in choices if name in c.separate))
        for name in names
    )
    sentence = describe_differences(str(options.by), parameters, choices)
    if failures:
        sentence += f" {len(failures)} of the {len(subsets)} choices could not be fitted."
    return Sharing(str(options.by), sentence, choices, parameters, failures)


def describe_differences(
    by: str, parameters: tuple[ParameterDifference, ...], choices: tuple[SharingChoice, ...]
) -> str:
    """Write a sentence such as "Vmax differs between the states; K shows no sign of it."."""
    clauses: list[str] = []
    levels, remaining = f"between the {_format_levels(by)}", list(parameters)
    pooled = math.fsum(choice.probability for choice in choices if not choice.separate)
    # The Bayes factor of the best choice, since many choices together always outweigh one.
    if pooled < choices[0].probability / 20 and all(item.probability < 0.75 for item in parameters):
        return f"The curves differ {levels}, but the data cannot tell in which parameter."
    for threshold, *verbs in (*FINDINGS, (-1.0, "shows no sign of it", "show no sign of it")):
        names = [item.name for item in remaining if item.probability >= threshold]
        remaining = [item for item in remaining if item.name not in names]
        if names and threshold < 0 and not clauses:
            return f"No parameter shows a sign of differing {levels}."
        if names:
            clause = f"{format_list(names)} {verbs[len(names) > 1]}"
            clauses.append(clause if clauses else f"{clause} {levels}")
    return "; ".join(clauses) + "."


def _format_levels(column: str) -> str:
    """Pluralise a column's name if it looks like a noun with a regular plural."""
    if re.fullmatch(r"[a-z]{3,}", column) and not re.search(r"([sxzy]|[cs]h|ed|ing)$", column):
        return f"{column}s"
    return f"levels of {column}"


def _find_grouped_term(spec: Spec) -> int | None:
    indices = (
        index
        for index, term in enumerate(spec.terms)
        if is_curve_term(term) and get_curve_options(term).by
    )
    return next(indices, None)
