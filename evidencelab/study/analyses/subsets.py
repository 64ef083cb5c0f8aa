"""Bayesian variable selection on the rows, inputs and weights of a run."""

from collections.abc import Sequence
from copy import replace
from typing import Any

import msgspec
import numpy as np

from evidencelab.data.design import Design
from evidencelab.data.input_encoding import Input
from evidencelab.data.target_type import TargetType
from evidencelab.errors import InputError
from evidencelab.formatting import format_count, format_list
from evidencelab.models.likelihoods.registry import get_default_likelihood
from evidencelab.models.model import Model
from evidencelab.models.spec import Spec, parse_spec
from evidencelab.models.terms.family import Term
from evidencelab.selection.subsets.averaging import score_subsets
from evidencelab.selection.subsets.enumeration import estimate_enumeration_cost
from evidencelab.selection.subsets.result import InputEvidence, Subsets
from evidencelab.study.analyses.decisions import find_baseline
from evidencelab.study.progress import report_progress
from evidencelab.study.result import Result, StudySetup
from evidencelab.study.run import Run, register_model_analysis

PRIOR_NAMES = {
    "jzs": "JZS",
    "unit": "Unit information",
    "eb": "Empirical Bayes",
    "bic": "BIC",
}
MODEL_PRIOR_NAMES = {"beta-binomial": "Beta-binomial", "uniform": "Uniform"}
# Each limit corresponds to about one second.
MAX_CHEAP_ENUMERATION_WORK = 3e7
MAX_CHEAP_ROW_WORK = 1e9
MAX_CHEAP_NEWTON_ROWS = {TargetType.BINARY: 5e6, TargetType.COUNT: 2e6}
"""Rows × subsets, for the target types whose subsets are each fitted iteratively."""

INCLUSION_THRESHOLD = 0.75
"""Minimum inclusion probability (odds of 3) at which an input is reported as probable."""


class SubsetOptions(msgspec.Struct, frozen=True):
    prior: str = msgspec.field(name="prior", default="jzs")
    model_prior: str = msgspec.field(name="model_prior", default="beta-binomial")
    forced: tuple[str, ...] = msgspec.field(name="forced", default=())
    log_target: bool = msgspec.field(name="log_target", default=False)


class SubsetAnalysis(msgspec.Struct, frozen=True):
    """Variable selection result with display metadata.

    `steps` and `input_units` have one entry per coefficient: the standard deviation of its column
    (1 for a category level) and its unit.
    """

    options: SubsetOptions = msgspec.field(name="options")
    subsets: Subsets = msgspec.field(name="subsets")
    target: str = msgspec.field(name="target")
    target_unit: str = msgspec.field(name="target_unit")
    labels: dict[str, str] = msgspec.field(name="labels")
    steps: tuple[float, ...] = msgspec.field(name="steps")
    input_units: tuple[str, ...] = msgspec.field(name="per")

    @property
    def ranked(self) -> list[InputEvidence]:
        """The inputs by descending inclusion probability, with ties broken by Bayes factor."""
        return sorted(
            self.subsets.inputs,
            key=lambda evidence: (
                -round(evidence.inclusion, 9),
                not evidence.forced,
                -(evidence.log_bayes_factor or 0),
            ),
        )

    @property
    def headline(self) -> str:
        inclusions = {self.labels[evidence.name]: evidence.inclusion for evidence in self.ranked}
        probable = [
            label for label, inclusion in inclusions.items() if inclusion >= INCLUSION_THRESHOLD
        ]
        possible = [
            label
            for label, inclusion in inclusions.items()
            if 0.5 <= inclusion < INCLUSION_THRESHOLD
        ]
        input_count, subject = len(inclusions), f"A linear model of {self.target}"
        if not (probable or possible):
            return f"No input is more likely in than out of a linear model of {self.target}."
        if len(probable) == input_count > 1:
            return f"{subject} probably needs each of the {input_count} inputs."
        claims = (("probably needs", probable), ("may need", possible))
        claims_text = ", and ".join(
            f"{verb} {format_list(labels, 7)}" for verb, labels in claims if labels
        )
        listed_count = len(probable) + len(possible)
        count_text = f" ({listed_count} of {input_count} inputs)" if input_count > 1 else ""
        return f"{subject} {claims_text}{count_text}."

    @property
    def method(self) -> str:
        """A sentence on the search method: enumeration, or sampling with convergence statistics."""
        convergence, rows = self.subsets.convergence, format_count(self.subsets.row_count, "row")
        if convergence is None:
            return f"Every subset was scored, on {rows}."
        return (
            f"Sampled on {rows}; {'converged' if convergence.converged else 'not converged'} "
            f"(standard error {convergence.standard_error:.3f}, R-hat {convergence.r_hat:.2f})."
        )

    @property
    def assumptions(self) -> str:
        options = self.options
        forced = f" Always in: {format_list(options.forced)}." if options.forced else ""
        return (
            f"{PRIOR_NAMES[options.prior]} prior on the slopes, and "
            f"{options.model_prior} prior on the subsets.{forced} {self.method}"
        )

    def build_spec(self, inputs: Sequence[str]) -> str:
        """Return the spec of the linear model in `inputs`, or of the constant model if empty."""
        input_names = None if len(inputs) == len(self.labels) else tuple(inputs)
        term = Term("linear", inputs=input_names) if inputs else Term("constant")
        return str(Spec((term,), self.options.log_target))


def _score_design(design: Design, inputs: Sequence[Input], **options: Any) -> Subsets:
    """Score subsets of `inputs`. Constant inputs, absent from `design`, become zero columns."""
    design_names = set(design.names)
    x = design.select_inputs(
        [model_input.name for model_input in inputs if model_input.name in design_names]
    ).x
    if any(model_input.name not in design_names for model_input in inputs):
        varies = np.repeat(
            [model_input.name in design_names for model_input in inputs],
            [model_input.column_count for model_input in inputs],
        )
        x, varying = np.zeros((design.row_count, len(varies))), x
        x[:, varies] = varying
    columns = [(model_input.name, model_input.column_labels) for model_input in inputs]
    if design.target_type is not TargetType.CONTINUOUS:
        options["likelihood"] = Model(parse_spec("constant"), design).build_likelihood()
    return score_subsets(x, design.y, columns, weights=design.weights, **options)


def get_unsupported_reason(design: Design) -> str:
    """Return why subsets cannot be scored for the target of `design`, or an empty string."""
    remedy = "add linear models with chosen inputs to the ranking, or use linear:ard."
    if design.target_type is TargetType.CATEGORY:
        level_count = len(design.target_levels)
        return f"Subsets are not scored for a target with {level_count} classes; {remedy}"
    if design.censoring is not None:
        return f"Subsets are not scored for a censored target; {remedy}"
    if design.target_type is not TargetType.CONTINUOUS and design.weights is not None:
        return f"A {design.target_type} target cannot have row weights; leave them out."
    return ""


def _describe_response(design: Design, log_target: bool) -> str:
    """Name the quantity that is linear in the inputs."""
    match design.target_type:
        case TargetType.BINARY if design.target_levels and design.sizes is None:
            return f"the log odds of {design.target} = {design.target_levels[1]}"
        case TargetType.BINARY:
            return f"the log odds of {design.target}"
        case TargetType.COUNT:
            return f"the log {'mean' if design.sizes is None else 'rate'} of {design.target}"
    return f"log {design.target}" if log_target else design.target


def analyse_subsets(
    design: Design,
    inputs: Sequence[Input],
    options: SubsetOptions,
    unit: str = "",
    **score_options: Any,
) -> SubsetAnalysis:
    """Score the subsets of `inputs`. `unit` is the target's; `score_options` go to `score_subsets`.

    Raises InputError if `options.log_target` is set and the target is not positive and continuous,
    or if `get_unsupported_reason` gives one.
    """
    if reason := get_unsupported_reason(design):
        raise InputError(reason)
    is_continuous = design.target_type is TargetType.CONTINUOUS
    if options.log_target:
        if not is_continuous:
            raise InputError(
                f"A {design.target_type} target cannot be logged; leave out the log target, or set "
                "the target type to continuous."
            )
        if design.y.min() <= 0:
            raise InputError(
                f"“{design.target}” has values of zero or below, which have no logarithm; "
                "use the target as it is."
            )
        design = design.replace_target(np.log(design.y))
    subsets = _score_design(
        design,
        inputs,
        prior=options.prior,
        model_prior=options.model_prior,
        forced=options.forced,
        **score_options,
    )
    sds = {
        name: float(design.scale[column_slice.start])
        for name, column_slice in zip(design.names, design.slices, strict=True)
    }
    columns = [model_input for model_input in inputs for _ in range(model_input.column_count)]
    return SubsetAnalysis(
        options,
        subsets,
        target=_describe_response(design, options.log_target),
        target_unit=unit if is_continuous and not options.log_target else "",
        labels={model_input.name: model_input.label for model_input in inputs},
        steps=tuple(
            1.0 if model_input.levels else sds.get(model_input.name, 1.0) for model_input in columns
        ),
        input_units=tuple(
            "" if model_input.levels else model_input.distance_unit for model_input in columns
        ),
    )


@register_model_analysis(key="input_subsets")
def compute_input_subsets(run: Run, baseline: str | None, options: SubsetOptions) -> SubsetAnalysis:
    """Run variable selection. Caching under `baseline` keeps it valid when candidates change."""
    design, setup = run.study.design, run.result.setup
    analysis = analyse_subsets(
        design, _list_inputs(setup), options, setup.target_unit, progress=report_progress
    )
    notes = list(analysis.subsets.notes)
    if design.groups:
        notes.append(
            "Subsets leave out the groups and treat the rows as independent, "
            "so their probabilities can be too extreme."
        )
    if design.raw:
        notes.append("Every subset has an intercept, although the ranking is in raw mode.")
    if design.noise is not None:
        notes.append("Each subset estimates its own noise; the known noise is not used here.")
    return replace(analysis, subsets=replace(analysis.subsets, notes=tuple(notes)))


def get_subset_analysis(run: Run, options: SubsetOptions | None = None) -> SubsetAnalysis:
    """Return the analysis, computing it if needed. `options` defaults to `get_default_options`."""
    baseline, options = _find_baseline_spec(run.result), options or get_default_options(run)
    return _add_likelihood_note(compute_input_subsets(run, baseline, options), run.result)


def get_cached_subset_analysis(
    run: Run, options: SubsetOptions | None = None
) -> SubsetAnalysis | None:
    """Return the result of `get_subset_analysis` if it is cached, otherwise None."""
    baseline, options = _find_baseline_spec(run.result), options or get_default_options(run)
    analysis = compute_input_subsets.get_cached(run, baseline, options)
    return analysis and _add_likelihood_note(analysis, run.result)


def _add_likelihood_note(analysis: SubsetAnalysis, result: Result) -> SubsetAnalysis:
    """Say if the best model has another likelihood. This follows the ranking, so is not cached."""
    target_type = result.setup.target_type
    default = get_default_likelihood(target_type)
    best = parse_spec(result.best.spec).get_likelihood(target_type)
    if best is default:
        return analysis
    note = f"The subsets' likelihood is {default.title}, whereas the best model's is {best.title}."
    notes = (*analysis.subsets.notes, note)
    return replace(analysis, subsets=replace(analysis.subsets, notes=notes))


def get_default_options(run: Run) -> SubsetOptions:
    """Return the options last used on `run`, or defaults with the best model's target transform."""
    return get_last_options(run) or SubsetOptions(log_target=is_best_model_logged(run.result))


def get_last_options(run: Run) -> SubsetOptions | None:
    name = compute_input_subsets.key
    keys = [key.removeprefix(name) for key in run.analysis_records if key.startswith(f"{name}[")]
    return msgspec.json.decode(keys[-1], type=tuple[str, SubsetOptions])[1] if keys else None


def is_best_model_logged(result: Result) -> bool:
    return parse_spec(result.best.spec).log_target


def is_cheap(setup: StudySetup, forced: Sequence[str] = ()) -> bool:
    """Return whether exhaustive enumeration is estimated to take about a second or less."""
    inputs = _list_inputs(setup)
    free_widths = sorted(
        (
            max(model_input.column_count - 1, 1)
            for model_input in inputs
            if model_input.name not in forced
        ),
        reverse=True,
    )
    if max_rows := MAX_CHEAP_NEWTON_ROWS.get(setup.target_type):
        return len(free_widths) <= 12 and setup.rows_used * 2 ** len(free_widths) <= max_rows
    column_count = sum(model_input.column_count for model_input in inputs) + 2
    return (
        setup.rows_used * column_count**2 <= MAX_CHEAP_ROW_WORK
        and estimate_enumeration_cost(np.array(free_widths[:64], int)) <= MAX_CHEAP_ENUMERATION_WORK
    )


def summarise_subsets(analysis: SubsetAnalysis) -> dict[str, Any]:
    """Return a JSON-serialisable summary, with per-input lists in the order of its "inputs"."""
    fields = msgspec.to_builtins(analysis.subsets)
    evidence = fields.pop("inputs")
    lists = {key: [entry[key] for entry in evidence] for key in evidence[0] if key != "forced"}
    return {
        "inputs": lists.pop("name"),
        **lists,
        "forced": list(analysis.options.forced),
        "log_target": analysis.options.log_target,
        "rows_used": fields.pop("rows"),
        **fields,
    }


def _list_inputs(setup: StudySetup) -> list[Input]:
    varying = {model_input.name: model_input for model_input in setup.inputs}
    names = [
        name for name in setup.settings.inputs or () if name not in (setup.settings.groups or ())
    ]
    return [varying.get(name) or Input(name) for name in names]


def _find_baseline_spec(result: Result) -> str | None:
    baseline = find_baseline(result)
    return baseline.spec if baseline else None
