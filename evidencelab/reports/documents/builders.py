"""Report content for one run, or for a comparison of runs."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import date
from itertools import islice
from typing import Any

from evidencelab import __version__
from evidencelab.errors import InputError
from evidencelab.figures.builders.comparison.runs import build_runs_figure
from evidencelab.figures.builders.fit import MAX_PARTIAL_PANELS, count_axis_inputs
from evidencelab.figures.builders.registry import FIGURES
from evidencelab.figures.elements import Figure
from evidencelab.figures.registry_entry import Entry, Topic
from evidencelab.formatting import format_count, format_fixed, format_list
from evidencelab.inference.numerics.blas_threads import limit_blas_threads
from evidencelab.reports.documents.document import (
    MAX_ROWS,
    Block,
    Bullets,
    Callout,
    Document,
    Paragraph,
    Section,
)
from evidencelab.reports.documents.methods import describe_joint_methods, describe_methods
from evidencelab.reports.documents.short_names import ModelRenamer
from evidencelab.reports.tables.base import ReportTable
from evidencelab.reports.tables.columns import build_columns_table
from evidencelab.reports.tables.curves import CURVE_TABLES
from evidencelab.reports.tables.estimates import tabulate_parameters
from evidencelab.reports.tables.registry import TABLES
from evidencelab.reports.tables.runs import (
    build_difference_table,
    build_joint_ranking_table,
    get_runs_identity,
)
from evidencelab.selection.decisions import is_tie
from evidencelab.study.analyses.checks import run_model_checks
from evidencelab.study.analyses.curves.findings import find_sharing
from evidencelab.study.analyses.curves.parameters import has_curve
from evidencelab.study.analyses.sequential.switch import has_cached_switch
from evidencelab.study.analyses.structure import has_structure
from evidencelab.study.findings.estimates import compute_estimates, describe_fit_quality
from evidencelab.study.findings.statement import INCOMPLETE_FIT, describe_finding
from evidencelab.study.fingerprint import describe_run_identity
from evidencelab.study.privacy.redaction import list_used_columns, redact_result, select_columns
from evidencelab.study.ranking.refinement import compute_difference_error
from evidencelab.study.run import Run
from evidencelab.study.summaries.run_diff import compute_joint_ranking, create_run_labels

MAX_EAGER_CHECK_ROWS = 30_000
RANKING, FIT, CHECKS, INPUTS, FURTHER = Topic
SWITCH_METHOD = (
    "Each row was also predicted from the rows before it, and the models were combined by the "
    "switch distribution (van Erven, Grünwald and de Rooij 2012)."
)
SEPARATELY_REPORTED = ("coefficients", "parameters", "equations", "hyperparameters")
"""The tables that the estimates replace, and the one that goes with the methods."""


def is_empty(output: Figure | ReportTable) -> bool:
    """Return whether `output` is a figure with only messages or a table with no rows."""
    return (
        all(panel.message for panel in output.panels)
        if isinstance(output, Figure)
        else not output.rows
    )


def build_run_document(run: Run, notes: str = "") -> Document:
    """Build the report of `run`; blank lines in `notes` separate paragraphs."""
    _precompute_checks(run)
    renamer = ModelRenamer(run)
    contents: dict[str, Iterable[Block]] = {
        "Finding": (
            _build_verdict(run),
            Paragraph(f"The target {_describe_rows_used(run)}"),
            *_build_entry_blocks(run, [FIGURES["fit"]]),
        ),
        "Notes": _split_paragraphs(notes),
        "Estimates": (*_build_estimate_blocks(run), *_build_topic_blocks(run, FIT, "fit")),
        "Comparison of models": (
            *_split_paragraphs(run.result.verdict.bic),
            *_build_topic_blocks(run, RANKING),
            *_build_entry_blocks(run, [TABLES["trail"]]),
        ),
        **{topic.value: _build_topic_blocks(run, topic) for topic in (CHECKS, INPUTS, FURTHER)},
        "Methods": (
            *describe_methods(run.result),
            *[Paragraph(SWITCH_METHOD, "Sequential scores.")] * has_cached_switch(run, None),
            *_build_entry_blocks(run, [TABLES["hyperparameters"]]),
            *_build_data_blocks(run),
        ),
    }
    sections = tuple(
        Section(title, tuple(blocks if title == "Notes" else map(renamer.rename_block, blocks)))
        for title, blocks in contents.items()
    )
    subtitle_parts = [run.table.name, *([] if run.number is None else [f"run {run.number}"])]
    title = f"Models of {run.result.setup.target}"
    return Document(title, _build_subtitle(subtitle_parts), sections, describe_run_identity(run))


def build_comparison_document(runs: Sequence[Run], notes: Sequence[str]) -> Document:
    """Build a comparison of `runs`, then a summary of each; `notes` has one text per run."""
    labels = create_run_labels(runs)
    with limit_blas_threads():
        joint_table = build_joint_ranking_table(runs)
        verdicts = [_build_verdict(run) for run in runs]
        comparison_blocks = (
            build_difference_table(_drop_unused_columns(runs)),
            joint_table,
            build_runs_figure(runs),
        )
    summary = Callout(
        _describe_overall_best(runs, labels) or joint_table.footnotes[0],
        tuple(
            f"{label}: {describe_finding(run)} {run.result.verdict.headline}"
            for label, run in zip(labels, runs, strict=True)
        ),
    )
    sections = [
        Section("Summary", (summary,)),
        Section(
            "Side by side", tuple(output for output in comparison_blocks if not is_empty(output))
        ),
    ]
    labels_by_data: dict[tuple[Block, ...], str] = {}
    for label, run, verdict, note in zip(labels, runs, verdicts, notes, strict=True):
        _precompute_checks(run)
        data = (Paragraph(f"The target {_describe_rows_used(run)}"), *_build_data_blocks(run))
        if (first_label := labels_by_data.setdefault(data, label)) != label:
            data = (Paragraph(f"The columns and rows used are those of {first_label}."),)
        ranking: list[Block] = [*_split_paragraphs(run.result.verdict.bic)]
        ranking.append(TABLES["ranking"].build(run))
        rename = ModelRenamer(run).rename_block
        blocks = rename(verdict), *_split_paragraphs(note, "Notes."), *data, *map(rename, ranking)
        sections.append(Section(f"{label}: {run.result.setup.target}", blocks))
    results = {label: run.result for label, run in zip(labels, runs, strict=True)}
    sections.append(Section("Methods", describe_joint_methods(results)))
    names = format_list(list(dict.fromkeys(run.table.name for run in runs)))
    title = f"Comparison of runs {format_list([label.split()[-1] for label in labels], 8)}"
    return Document(title, _build_subtitle([names]), tuple(sections), get_runs_identity(runs))


def _drop_unused_columns(runs: Sequence[Run]) -> list[Run]:
    """Copies of `runs` without the columns that none of them uses."""
    used_names = {name for run in runs for name in list_used_columns(run)}
    copies = []
    for run in runs:
        copy = Run(select_columns(run.table, used_names), redact_result(run), study=run.study)
        copy.number = run.number
        copies.append(copy)
    return copies


def _describe_overall_best(runs: Sequence[Run], labels: Sequence[str]) -> str:
    """Describe the best model across `runs`; return "" if there is no joint ranking."""
    if len(ranked := compute_joint_ranking(runs)) < 2:
        return ""
    first, second = (
        f"{entry.model.title} ({', '.join(labels[index] for index in entry.run_indices)})"
        for entry in ranked[:2]
    )
    evidence_gap = ranked[0].log_evidence - ranked[1].log_evidence
    if is_tie(evidence_gap, compute_difference_error(ranked[0].model, ranked[1].model)):
        return f"Of all these runs' models, {first} is about tied with {second}."
    gap_text = format_fixed(evidence_gap)
    return f"Of all these runs' models, {first} leads {second} by {gap_text} in log evidence."


def _build_verdict(run: Run) -> Callout:
    """Build the finding and the ranking's headline, qualified by the best model's checks."""
    verdict, best = run.result.verdict, run.result.best
    try:
        checks = run_model_checks(run, best.spec)
    except InputError as error:
        findings = [f"The checks could not be made. {error}"]
    else:
        findings = [check.message for check in checks.failed]
        if findings:
            count_text = format_count(len(findings), "check")
            findings.insert(0, f"{INCOMPLETE_FIT} {best.title} fails {count_text}.")
        elif passed_count := sum(check.passed is True for check in checks.checks):
            findings = [f"{best.title} passes the {format_count(passed_count, 'check')} made."]
    sharing = find_sharing(run, best.spec)
    sentences = describe_finding(run), sharing.sentence if sharing else "", verdict.headline
    first, *details = filter(None, (*sentences, " ".join(findings)))
    return Callout(first, tuple(details))


def _build_subtitle(subtitle_parts: Iterable[str]) -> str:
    today = date.today()
    return " · ".join([*subtitle_parts, f"{today.day} {today:%B %Y}", f"EvidenceLab {__version__}"])


def _split_paragraphs(notes: str, lead: str = "") -> tuple[Paragraph, ...]:
    chunks = "\n".join(notes.splitlines()).split("\n\n")
    texts = filter(None, map(str.strip, chunks))
    return tuple(Paragraph(text, "" if index else lead) for index, text in enumerate(texts))


def _describe_rows_used(run: Run) -> str:
    setup = run.result.setup
    total = format_count(setup.rows_used + setup.rows_dropped, "row")
    row_text = f"{setup.rows_used:,} of the {total}" if setup.rows_dropped else f"all {total}"
    inputs = format_list([column.label for column in setup.inputs], max_items=12) or "no input"
    return f"{setup.target} is predicted from {inputs}, using {row_text} in {run.table.name}."


def _build_data_blocks(run: Run) -> Iterator[Block]:
    if notes := redact_result(run).setup.notes:
        yield Bullets(notes)
    yield build_columns_table(run)


def _build_estimate_blocks(run: Run) -> Iterator[Block]:
    try:
        table = tabulate_parameters(run)
    except InputError as error:
        yield Paragraph(str(error), "Estimates not shown.")
        return
    equations = compute_estimates(run).equations[:MAX_ROWS]
    yield Paragraph("\n".join(equations), "Fitted equation.")
    yield from _split_paragraphs(" ".join(describe_fit_quality(run)))
    if table.rows:
        yield table


def _build_topic_blocks(run: Run, topic: Topic, shown_name: str = "") -> Iterator[Block]:
    """Build the outputs of `topic`, except the figure `shown_name` and those shown elsewhere."""
    excluded_names, excluded_figures = set(SEPARATELY_REPORTED), {shown_name, "curve"}
    if (
        shown_name == "fit"
        and count_axis_inputs(run.result.setup, run.result.best) <= MAX_PARTIAL_PANELS
    ):
        excluded_figures.add("effects")
    if has_structure(run):  # its effects repeat the main figure, or are a rival's
        excluded_figures.add("input_effects")
    if not has_curve(run.result.best):
        excluded_names.update(entry.name for entry in CURVE_TABLES)
    entries: list[Entry[Any]] = [
        *(entry for name, entry in TABLES.items() if name not in excluded_names),
        *(entry for name, entry in FIGURES.items() if name not in excluded_figures),
    ]
    entries = [entry for entry in entries if entry.topic is topic]
    return _build_entry_blocks(run, entries)


def _build_entry_blocks(run: Run, entries: Iterable[Entry[Any]]) -> Iterator[Block]:
    """Build the `entries` that have content. A fit, or its checks, is only ever the winner's."""
    best_spec = run.result.best.spec
    for entry in entries:
        models = entry.list_available_models(run, best_spec)
        if entry.topic in (FIT, CHECKS) and entry.per_model:
            models = [spec for spec in models if spec == best_spec]
        if not (models and entry.is_reported(run)):
            continue
        try:
            outputs = (entry.build(run, spec) for spec in models)
            yield from islice((output for output in outputs if not is_empty(output)), 1)
        except InputError as error:
            yield Paragraph(str(error), f"{entry.label} not shown.")


def _precompute_checks(run: Run) -> None:
    """Cache every model's checks for the ranking table, if the run is small enough."""
    models = run.result.best_variants
    if run.result.setup.rows_used * len(models) <= MAX_EAGER_CHECK_ROWS:
        for model in models:
            with suppress(InputError):
                run_model_checks(run, model.spec)
