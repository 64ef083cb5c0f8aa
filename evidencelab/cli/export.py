"""`evidencelab figure`, `table`, `report` and `script`: files from saved runs, with no display."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from evidencelab.cli import figure_style as styles
from evidencelab.cli import saving
from evidencelab.cli.costs import FalseNegativeCost, FalsePositiveCost
from evidencelab.cli.options import RunNumber, parse_assignments
from evidencelab.terminal import replace_control_characters

if TYPE_CHECKING:
    from evidencelab.study.run import Run

app = typer.Typer()

Model = Annotated[
    str | None, typer.Option(metavar="SPEC", help="One of the run's models [default: the best].")
]


@contextmanager
def _open_run(
    number: int, false_positive_cost: float | None, false_negative_cost: float | None
) -> Iterator[Run]:
    """Open a saved run for export. Any cost that is given is stored with it."""
    from evidencelab.study.prediction.error_costs import set_error_costs

    with saving.open_saved_run(number, exported=True) as run:
        set_error_costs(
            run, false_positive_cost=false_positive_cost, false_negative_cost=false_negative_cost
        )
        yield run


def _print_output_path(path: Path) -> None:
    print(replace_control_characters(f"Wrote {path}"))


@app.command()
def figure(
    number: RunNumber,
    name: Annotated[str, typer.Argument(metavar="NAME", help="fit, ranking, surface, …")],
    out: Annotated[
        Path, typer.Option(metavar="FILE", help="A .png, .tiff, .svg, .pdf, .eps or .csv file.")
    ],
    width: Annotated[float, typer.Option(metavar="MM", help="The width.")] = 170.0,
    height: Annotated[
        float | None, typer.Option(metavar="MM", help="The height [default: to suit the figure].")
    ] = None,
    dpi: Annotated[int, typer.Option(metavar="N", help="The resolution of a PNG or TIFF.")] = 300,
    font_size: Annotated[
        float | None, typer.Option(metavar="PT", help="[default: to suit the width]")
    ] = None,
    transparent: Annotated[
        bool, typer.Option("--transparent", help="No white background.")
    ] = False,
    model: Model = None,
    false_positive_cost: FalsePositiveCost = None,
    false_negative_cost: FalseNegativeCost = None,
    hide: styles.Hide = None,
    x_limits: styles.Limits = None,
    y_limits: styles.Limits = None,
    x_scale: styles.Scale = None,
    y_scale: styles.Scale = None,
    x_label: styles.Text = None,
    y_label: styles.Text = None,
    title: styles.Text = None,
    colours: styles.Colours = None,
    panel_letters: styles.PanelLetters = None,
    font: styles.Font = None,
    model_names: styles.ModelNames = None,
    reset: styles.Reset = False,
) -> None:
    """Draw a figure of a saved run. An unknown NAME lists the run's figures."""
    from evidencelab.api.methods.figure_style import style_figure
    from evidencelab.figures.export_options import create_export_options
    from evidencelab.reports.exporting import export_figure

    options = create_export_options(width, height, dpi, font_size, transparent)
    with _open_run(number, false_positive_cost, false_negative_cost) as run:
        style_figure(
            run,
            name,
            model,
            hide=styles.parse_elements(hide),
            x_limits=x_limits,
            y_limits=y_limits,
            x_scale=x_scale,
            y_scale=y_scale,
            x_label=x_label,
            y_label=y_label,
            title=title,
            colours=parse_assignments(colours, "--colours", "Points=grey"),
            panel_letters=panel_letters,
            font=font,
            model_names=parse_assignments(model_names, "--model-names", "gp=Smooth"),
            reset=reset,
        )
        _print_output_path(export_figure(run, name, out, options, model))


@app.command()
def table(
    number: RunNumber,
    name: Annotated[str, typer.Argument(metavar="NAME", help="ranking, coefficients, checks, …")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .csv, .xlsx, .md or .tex file.")],
    model: Model = None,
    false_positive_cost: FalsePositiveCost = None,
    false_negative_cost: FalseNegativeCost = None,
) -> None:
    """Write a table of a saved run. An unknown NAME lists the run's tables."""
    from evidencelab.reports.exporting import export_table

    with _open_run(number, false_positive_cost, false_negative_cost) as run:
        _print_output_path(export_table(run, name, out, model))


@app.command()
def report(
    numbers: Annotated[
        list[int], typer.Argument(metavar="RUN...", help="One run, or several to compare.")
    ],
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .html, .docx or .zip (LaTeX) file.")],
    false_positive_cost: FalsePositiveCost = None,
    false_negative_cost: FalseNegativeCost = None,
) -> None:
    """Write the report of a saved run, or a comparison of several."""
    from evidencelab.history.store import Store
    from evidencelab.reports.exporting import export_report

    numbers = list(dict.fromkeys(numbers))
    with ExitStack() as stack:
        runs = [
            stack.enter_context(_open_run(number, false_positive_cost, false_negative_cost))
            for number in numbers
        ]
        notes = [Store().get_entry(number).remarks for number in numbers]
        _print_output_path(export_report(runs, out, notes))


@app.command()
def script(
    number: RunNumber, out: Annotated[Path, typer.Option(metavar="FILE", help="A .py file.")]
) -> None:
    """Write a Python script that repeats a saved run."""
    from evidencelab.reports.documents.script import save_script

    with saving.open_saved_run(number, exported=True) as run:
        _print_output_path(save_script(run, out))
