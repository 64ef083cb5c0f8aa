"""Printing: results on standard output, and progress on standard error."""

import json
import shlex
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from evidencelab.cli.options import ListingOptions
from evidencelab.errors import InputError
from evidencelab.formatting import format_fixed, format_percent
from evidencelab.terminal import replace_control_characters

if TYPE_CHECKING:
    from evidencelab.reports.tables.base import ReportTable
    from evidencelab.study.run import Run


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def print_table(
    headings: Sequence[str], rows: Iterable[Sequence[str]], text_column_count: int = 1
) -> None:
    """Print the first `text_column_count` columns left-aligned, and the others right-aligned."""
    from rich.cells import cell_len

    lines = [[replace_control_characters(cell) for cell in row] for row in (headings, *rows)]
    widths = [max(cell_len(line[column]) for line in lines) for column in range(len(headings))]
    for line in (lines[0], ["-" * width for width in widths], *lines[1:]):
        paddings = [
            " " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)
        ]
        cells = (
            cell + padding if i < text_column_count else padding + cell
            for i, (cell, padding) in enumerate(zip(line, paddings, strict=True))
        )
        print("  ".join(cells).rstrip())


def print_report_table(table: ReportTable) -> None:
    from evidencelab.reports.documents.table_formats import format_text_table

    print(replace_control_characters(table.title), format_text_table(table), sep="\n")
    for note in table.footnotes:
        print(replace_control_characters(note))


def print_run(
    run: Run,
    as_json: bool,
    thorough: bool = False,
    listing: ListingOptions = ListingOptions(),  # noqa: B008 (immutable)
) -> None:
    """Print `run` as text or JSON, for `compare` and `history show`."""
    from evidencelab.study.editing.candidates import list_reported_failures
    from evidencelab.study.findings.statement import describe_verdict
    from evidencelab.study.summaries.json_summary import summarise_run
    from evidencelab.study.summaries.text_summary import describe_failed_checks, describe_rows_used

    if as_json:
        print_json(summarise_run(run, thorough))
        return
    result, setup = run.result, run.result.setup
    print(replace_control_characters(describe_rows_used(run)))
    print(replace_control_characters(describe_verdict(run)), end="\n\n")
    models = result.models if listing.all_models else [item.summary for item in result.candidates]
    # The search's specs list every input, which is too wide for a terminal.
    is_folded = len(models) < len(result.models)
    names = {model.spec: model.title if is_folded else model.spec for model in result.models}
    noise_symbols = {
        name: symbol
        for name, symbol in (("sigma_y", "σ_y"), ("theta", "θ"))
        if any(model.get_hyperparameters(name) for model in models)
    }
    symbols = {"sigma_w": "σ_w", **noise_symbols, "bandwidth": "ℓ"}
    headings = ("Model", "Probability", "Integrated", "Maximised", "BIC", *symbols.values())
    print_table(
        headings,
        (
            (
                names[model.spec],
                f"same as {names[model.equivalent_to]}"
                if model.equivalent_to
                else format_percent(model.probability),
                *map(format_fixed, (model.log_evidence, model.max_log_evidence, model.bic)),
                *map(model.format_hyperparameters, symbols),
            )
            for model in models
        ),
    )
    if is_folded:
        print("\nBest model:", replace_control_characters(_format_model_option(result.best.spec)))
        print(
            "Each row is a candidate's best variant, with the variants' summed probability.\n"
            f"--all-models lists all {len(result.models)} specs, and --trail the search's steps."
        )
    if listing.trail:
        _print_trail(run)
    notes = [
        *setup.notes,
        *(f"{names[model.spec]}: {note}" for model in models for note in model.specific_notes),
    ]
    notes += [f"{spec}: {reason}" for spec, reason in list_reported_failures(result).items()]
    print("".join(f"\n{replace_control_characters(note)}" for note in notes), flush=True)
    for line in describe_failed_checks(run, _format_model_option):
        print(replace_control_characters(line))
    _print_classifiers(run)
    _print_estimates(run)
    _print_forecast(run)


def _format_model_option(spec: str) -> str:
    return f"--model {shlex.quote(spec)}"


def _print_trail(run: Run) -> None:
    from evidencelab.reports.tables.trail import format_gain
    from evidencelab.study.search.trail import list_trail

    if not (steps := list_trail(run.result)):
        print("\nThis run had no search, so it has no trail.")
        return
    titles = {model.spec: model.title for model in run.result.models}
    print()
    print_table(
        ("Round", "Change", "Model", "Gain"),
        (
            (
                str(step.round_index),
                step.change,
                titles.get(step.spec, step.spec),
                "not fitted" if step.spec in run.result.failures else format_gain(step.gain),
            )
            for step in steps
        ),
        text_column_count=3,
    )


def _print_estimates(run: Run) -> None:
    """Print the best model's estimates, and those of the best curve among the named models."""
    from evidencelab.reports.tables.estimates import build_estimates_table
    from evidencelab.study.analyses.curves.parameters import has_curve

    named_models = () if run.result.settings.variants else run.result.models
    curve = next(filter(has_curve, named_models), run.result.best)
    for spec in dict.fromkeys([run.result.best.spec, curve.spec]):
        print()
        try:
            print_report_table(build_estimates_table(run, spec))
        except InputError as error:
            print(replace_control_characters(f"{spec} has no estimates. {error}"))


def _print_forecast(run: Run) -> None:
    from evidencelab.study.prediction.forecast import has_forecast

    if has_forecast(run):
        from evidencelab.reports.tables.predictions import build_forecast_table

        print()
        print_report_table(build_forecast_table(run))


def _print_classifiers(run: Run) -> None:
    from evidencelab.study.analyses import classifiers

    if not classifiers.has_classifiers(run):
        return
    print(f"\n{replace_control_characters(classifiers.describe_classifiers(run))}\n")
    print_table(
        ("Model", "Log loss", "Joint log evidence", "Among classifiers"),
        (
            (
                row.name,
                format_fixed(row.log_loss, classifiers.LOG_LOSS_DECIMALS),
                format_fixed(row.joint_log_evidence),
                format_percent(row.classifier_probability),
            )
            for row in classifiers.list_log_losses(run)
        ),
    )
    for note in classifiers.compare_classifiers(run).notes:
        print(note)
