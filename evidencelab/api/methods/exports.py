"""A run's figures, tables, report and script, for Python users."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from evidencelab.figures.builders.registry import FIGURES
from evidencelab.figures.export_options import create_export_options
from evidencelab.figures.rendering.render import to_matplotlib
from evidencelab.figures.text import to_single_line, to_subscripted_html
from evidencelab.reports import exporting
from evidencelab.reports.documents import script
from evidencelab.reports.documents.table_formats import format_html_table, format_text_table
from evidencelab.reports.tables.registry import TABLES
from evidencelab.study.analyses.curves.findings import describe_best_curve
from evidencelab.study.findings.statement import describe_verdict
from evidencelab.study.run import Run
from evidencelab.study.summaries.text_summary import describe_failed_checks, describe_rows_used

type FilePath = str | os.PathLike[str]


def list_figure_names(run: Run) -> list[str]:
    return [name for name, entry in FIGURES.items() if entry.is_applicable(run)]


def list_table_names(run: Run) -> list[str]:
    return [name for name, entry in TABLES.items() if entry.is_applicable(run)]


def create_figure(
    run: Run,
    name: str = "fit",
    model: str | None = None,
    *,
    width_mm: float = 170.0,
    height_mm: float | None = None,
    dpi: int = 150,
    font_size: float | None = None,
) -> Any:
    """Return the figure `name` as a `matplotlib.figure.Figure`, without using pyplot.

    `model` is a spec (default: the best). Raises InputError if `name` is not in `figure_names()`.
    """
    options = create_export_options(width_mm, height_mm, dpi, font_size)
    return to_matplotlib(exporting.build_named_figure(run, name, model), options)


def save_figure(
    run: Run,
    name: str,
    path: FilePath,
    model: str | None = None,
    *,
    width_mm: float = 170.0,
    height_mm: float | None = None,
    dpi: int = 300,
    font_size: float | None = None,
    transparent: bool = False,
) -> Path:
    """Write the figure `name` as PNG, TIFF, SVG, PDF, EPS or CSV, by the suffix of `path`."""
    options = create_export_options(width_mm, height_mm, dpi, font_size, transparent)
    return exporting.export_figure(run, name, Path(path), options, model)


def get_table(run: Run, name: str = "ranking", model: str | None = None) -> pd.DataFrame:
    """Return the table `name` with the window's headings and unrounded numbers."""
    report_table = exporting.build_named_table(run, name, model)
    values = [[cell.raw_value for cell in row.cells] for row in report_table.rows]
    return pd.DataFrame(values, columns=[heading.text for heading in report_table.headings])


def save_table(run: Run, name: str, path: FilePath, model: str | None = None) -> Path:
    """Write the table `name` as CSV, xlsx, Markdown or LaTeX, by the suffix of `path`."""
    return exporting.export_table(run, name, Path(path), model)


def save_report(runs: Run | Sequence[Run], path: FilePath, notes: str | Sequence[str] = ()) -> Path:
    """Write a run's report, or a comparison with a note per run, as .html, .docx or LaTeX .zip."""
    return exporting.export_report(
        [runs] if isinstance(runs, Run) else runs,
        Path(path),
        [notes] if isinstance(notes, str) else notes,
    )


def save_script(run: Run, path: FilePath) -> Path:
    """Write a script that reproduces the run, and a copy of the data unless its file is intact."""
    return script.save_script(run, Path(path))


def format_ranking_html(run: Run) -> str:
    """Format the content of `format_ranking_text` as HTML for a notebook."""
    header, footer = (
        "".join(f"<p>{to_subscripted_html(line)}</p>" for line in lines)
        for lines in _describe_run(run)
    )
    ranking = format_html_table(exporting.build_named_table(run, "ranking"))
    # The classes stop Jupyter from reading dollar signs in names as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{header}{ranking}{footer}</div>'


def format_ranking_text(run: Run) -> str:
    """Format the row count, verdict, ranking, notes and the best model's failed checks."""
    header, footer = ("\n".join(lines) for lines in _describe_run(run))
    ranking = format_text_table(exporting.build_named_table(run, "ranking")).rstrip()
    return "\n\n".join(filter(None, [header, ranking, footer]))


def _describe_run(run: Run) -> tuple[list[str], list[str]]:
    """The lines before the ranking, and those after it."""
    header = [describe_rows_used(run), describe_verdict(run)]
    footer = [*describe_best_curve(run), *run.result.setup.notes, *describe_failed_checks(run)]
    return list(map(to_single_line, header)), list(map(to_single_line, footer))
