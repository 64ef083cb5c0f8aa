"""Worker entry points, which let the GUI process export without importing the export modules."""

from pkgutil import resolve_name
from typing import Any

from evidencelab.figures.elements import Figure
from evidencelab.study.run import Run


def call_by_name(name: str, *args: Any) -> Any:
    """Import the function `name` ("module:attribute") and call it with `args`."""
    return resolve_name(name)(*args)


def build_figure(run: Run, name: str, model: str | None) -> Figure:
    """Build the figure `name` unstyled; the export dialog applies the style as it is edited."""
    from evidencelab.reports.exporting import build_named_figure

    return build_named_figure(run, name, model, styled=False)
