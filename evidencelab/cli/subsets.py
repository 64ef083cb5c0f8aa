"""`evidencelab subsets`."""

from typing import TYPE_CHECKING, Annotated

import typer

from evidencelab.cli import options, output
from evidencelab.cli.saving import save_run
from evidencelab.terminal import replace_control_characters, show_progress

if TYPE_CHECKING:
    from evidencelab.data.table import Table
    from evidencelab.study.analyses.subsets import SubsetAnalysis
    from evidencelab.study.run import Run
    from evidencelab.study.settings import Settings

MAX_PRINTED_SUBSETS = 5

app = typer.Typer()


@app.command()
@options.expand_option_groups
def subsets(
    file: options.File,
    *,
    columns: options.ColumnOptions,
    forced: Annotated[
        list[str] | None,
        typer.Option("--force", metavar="COL", help="Keep this input in every subset."),
    ] = None,
    prior: Annotated[
        str, typer.Option(metavar="P", help="On the slopes: jzs, unit, eb or bic.")
    ] = "jzs",
    model_prior: Annotated[
        str, typer.Option(metavar="P", help="On the subsets: beta-binomial or uniform.")
    ] = "beta-binomial",
    log_target: Annotated[
        bool, typer.Option("--log-target", help="Use the logarithm of the target.")
    ] = False,
    preprocessing: options.PreprocessingOptions,
    weighting: options.WeightOptions,
    as_json: options.Json = False,
    no_save: options.NoSave = False,
    reading: options.ReadingOptions,
) -> None:
    """Find which inputs matter, by scoring the linear model of every subset of them."""
    from copy import replace

    from evidencelab.study.analyses.subsets import SubsetOptions, get_subset_analysis
    from evidencelab.study.preparation import resolve_columns
    from evidencelab.study.progress import run_with_progress

    forced_inputs = tuple(dict.fromkeys(forced or ()))
    settings = options.build_settings(columns, preprocessing, weighting)
    table = options.read_table(file, reading)
    if forced_inputs:
        # A forced column is an input even if the defaults omit it.
        inputs = settings.inputs or resolve_columns(table, settings)[1]
        settings = replace(settings, inputs=(*inputs, *forced_inputs))
    run = _compare_linear_models(table, settings, log_target)
    subset_options = SubsetOptions(prior, model_prior, forced_inputs, log_target)
    with show_progress() as report_progress:
        analysis = run_with_progress(
            run,
            get_subset_analysis,
            subset_options,
            progress=lambda fraction: report_progress(fraction, "Subsets"),
        )
    with save_run(run, enabled=not no_save):
        _print_analysis(run, analysis, as_json)


def _compare_linear_models(table: Table, settings: Settings, log_target: bool) -> Run:
    """Fit constant and linear, and linear:target=log if `log_target` or the defaults include it."""
    from copy import replace

    from evidencelab.models.spec import parse_spec
    from evidencelab.selection.subsets.averaging import check_size
    from evidencelab.study.compare import compare_models
    from evidencelab.study.preparation import prepare_study

    setup = prepare_study(table, settings).setup
    check_size(len(setup.inputs), sum(encoded_input.column_count for encoded_input in setup.inputs))
    include_log_model = log_target or any(
        parse_spec(spec).log_target for spec in setup.settings.models or ()
    )
    models = ("constant", "linear", *["linear:target=log"] * include_log_model)
    return compare_models(table, replace(settings, models=models))


def _print_analysis(run: Run, analysis: SubsetAnalysis, as_json: bool) -> None:
    from copy import replace

    from evidencelab.reports.tables import subsets as tables
    from evidencelab.study.analyses.subsets import is_best_model_logged, summarise_subsets

    setup = run.result.setup
    notes = [*setup.notes, *analysis.subsets.notes]
    if is_best_model_logged(run.result) and not analysis.options.log_target:
        notes.append(f"A linear model suits log {setup.target} better; try --log-target.")
    if as_json:
        summary = {"run": run.number, "target": setup.target, **summarise_subsets(analysis)}
        output.print_json(summary | {"rows_dropped": setup.rows_dropped, "notes": notes})
        return
    run_prefix = "" if run.number is None else f"Run {run.number}: "
    print(replace_control_characters(run_prefix + analysis.headline))
    print(replace_control_characters(analysis.assumptions))
    top_subsets = tables.build_subsets_table(run, None, analysis.options)
    for table in (
        tables.describe_inclusion(analysis),
        replace(top_subsets, rows=top_subsets.rows[:MAX_PRINTED_SUBSETS]),
        tables.build_averaged_effects_table(run, None, analysis.options),
    ):
        print()
        cells = ([cell.text for cell in row.cells] for row in table.rows)
        output.print_table([heading.text for heading in table.headings], cells)
    print("".join(f"\n{replace_control_characters(note)}" for note in notes))
