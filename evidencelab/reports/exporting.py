"""Export entry points shared by the GUI, the CLI and the Python API."""

from collections.abc import Callable, Mapping, Sequence
from copy import replace
from itertools import count
from pathlib import Path
from typing import Any

from evidencelab.errors import InputError
from evidencelab.figures.builders.registry import FIGURES
from evidencelab.figures.csv_export import format_figure_csv
from evidencelab.figures.elements import Figure
from evidencelab.figures.export_options import EXTENSIONS, ExportOptions
from evidencelab.figures.registry_entry import Entry, get_entry, has_several_models
from evidencelab.figures.rendering.render import render_figure
from evidencelab.files import get_extension, write_file
from evidencelab.reports.documents.builders import (
    build_comparison_document,
    build_run_document,
    is_empty,
)
from evidencelab.reports.documents.document import Document
from evidencelab.reports.documents.table_formats import TABLE_FORMATS, save_table
from evidencelab.reports.file_names import build_file_stem
from evidencelab.reports.tables.base import ReportTable
from evidencelab.reports.tables.registry import TABLES
from evidencelab.study.fingerprint import describe_run_identity
from evidencelab.study.run import Run
from evidencelab.study.summaries.run_diff import validate_run_count


def _render_html(document: Document) -> str:
    from evidencelab.reports.documents.html_report import render_html_report

    return render_html_report(document)


def _render_docx(document: Document) -> bytes:
    from evidencelab.reports.documents.word_report import render_docx_report

    return render_docx_report(document)


def _render_latex(document: Document) -> bytes:
    from evidencelab.reports.documents.latex_report import render_latex_report

    return render_latex_report(document)


REPORT_FORMATS: dict[str, Callable[[Document], str | bytes]] = {
    "html": _render_html,
    "docx": _render_docx,
    "zip": _render_latex,
}


def build_named_figure(
    run: Run, name: str, model: str | None = None, styled: bool = True
) -> Figure:
    """Build `FIGURES[name]` for `model`; raise InputError if it is unavailable or empty."""
    figure = get_entry(FIGURES, name, run).build(run, model, styled)
    if is_empty(figure):
        raise _create_empty_output_error(
            run, FIGURES[name], [panel.message for panel in figure.panels]
        )
    return figure


def build_named_table(run: Run, name: str, model: str | None = None) -> ReportTable:
    """Build `TABLES[name]` for `model`; raise InputError if it is unavailable or empty."""
    table = get_entry(TABLES, name, run).build(run, model)
    if is_empty(table):
        raise _create_empty_output_error(
            run, TABLES[name], table.footnotes or [f"The “{name}” table has no rows."]
        )
    return table


def _create_empty_output_error(run: Run, entry: Entry[Any], reasons: Sequence[str]) -> InputError:
    remedy = " Choose another of the run's models." * (entry.per_model and has_several_models(run))
    return InputError(" ".join(dict.fromkeys(reasons)) + remedy)


def export_figure(
    run: Run, name: str, path: str | Path, options: ExportOptions, model: str | None = None
) -> Path:
    """Write the figure `name` as an image, a drawing or CSV, by the extension of `path`."""
    extension = get_extension(path, [*EXTENSIONS, "csv"])
    return write_file(
        path, _render_figure_content(run, build_named_figure(run, name, model), extension, options)
    )


def export_table(run: Run, name: str, path: str | Path, model: str | None = None) -> Path:
    """Write the table `name` in the format selected by the extension of `path`."""
    get_extension(path, TABLE_FORMATS)
    return save_table(build_named_table(run, name, model), path)


def export_report(runs: Sequence[Run], path: str | Path, notes: Sequence[str] = ()) -> Path:
    """Write an HTML, Word or LaTeX report of one run, or a comparison of several.

    `notes` has one text per run; missing texts are empty. Returns the path written.
    """
    render = REPORT_FORMATS[get_extension(path, REPORT_FORMATS)]
    validate_run_count(len(runs))
    notes = [*notes, *[""] * len(runs)][: len(runs)]
    is_comparison = len(runs) > 1
    document = (
        build_comparison_document(runs, notes)
        if is_comparison
        else build_run_document(runs[0], notes[0])
    )
    return write_file(path, render(document))


def export_all(run: Run, parent: str | Path, model: str | None = None) -> Path:
    """Write each figure and table that needs no further expensive analysis, in the common formats.

    `model` is the preferred spec. Returns the new output directory, which is created in `parent`.
    """
    contents: dict[str, bytes | str] = {}
    captions = []
    for kind, registry, render_files in _KINDS:
        for entry in registry.values():
            for spec in entry.list_available_models(run, model)[:1]:
                stem = f"{kind}-{entry.name}"
                try:
                    output = entry.build(run, spec)
                    if not is_empty(output):
                        caption, files = render_files(run, output)
                        contents |= {
                            f"{stem}.{extension}": content for extension, content in files.items()
                        }
                        captions.append(f"{stem}\n{caption}\n")
                except InputError as error:
                    captions.append(f"{stem} was left out\n{error}\n")
    contents["captions.txt"] = "\n".join(captions)
    output_directory = _create_output_directory(Path(parent).expanduser(), build_file_stem(run))
    for name, content in contents.items():
        write_file(output_directory / name, content)
    return output_directory


def _render_figure_content(
    run: Run, figure: Figure, extension: str, options: ExportOptions
) -> bytes | str:
    if extension == "csv":
        return format_figure_csv(figure)
    options = replace(options, metadata=describe_run_identity(run))
    return render_figure(figure, EXTENSIONS[extension], options)


def _render_figure_files(run: Run, figure: Figure) -> tuple[str, dict[str, bytes | str]]:
    extensions = ("png", "svg", "pdf", "csv")
    return figure.caption, {
        extension: _render_figure_content(run, figure, extension, ExportOptions())
        for extension in extensions
    }


def _render_table_files(run: Run, table: ReportTable) -> tuple[str, dict[str, bytes | str]]:
    caption = " ".join([f"{table.title}.", *table.footnotes])
    return caption, {
        extension: table_format.write(table) for extension, table_format in TABLE_FORMATS.items()
    }


_KINDS: tuple[tuple[str, Mapping[str, Entry[Any]], Callable[..., Any]], ...] = (
    ("figure", FIGURES, _render_figure_files),
    ("table", TABLES, _render_table_files),
)


def _create_output_directory(parent: Path, stem: str) -> Path:
    names = (stem if copy_number == 1 else f"{stem} ({copy_number})" for copy_number in count(1))
    output_directory = next(parent / name for name in names if not (parent / name).exists())
    try:
        output_directory.mkdir()
    except OSError as error:
        reason = (error.strerror or str(error)).lower()
        raise InputError(
            f"Cannot write in {parent} ({reason}); choose another directory."
        ) from error
    return output_directory
