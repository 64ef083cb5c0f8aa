"""`Comparison.style_figure`: the choices that every rendering of a run's figure follows."""

from collections.abc import Iterable, Mapping
from copy import replace

from evidencelab.errors import InputError
from evidencelab.figures.styling.editing import (
    AxisChanges,
    FigureChanges,
    Limit,
    edit_figure_style,
    find_first_axis,
    rename_model,
    reset_figure_style,
)
from evidencelab.reports.exporting import build_named_figure
from evidencelab.study.figure_style import get_run_style, set_run_style
from evidencelab.study.run import Run


def style_figure(
    run: Run,
    name: str = "fit",
    model: str | None = None,
    *,
    hide: Iterable[str] | None = None,
    x_limits: tuple[Limit, Limit] | None = None,
    y_limits: tuple[Limit, Limit] | None = None,
    x_scale: str | None = None,
    y_scale: str | None = None,
    x_label: str | None = None,
    y_label: str | None = None,
    axes: Mapping[str, AxisChanges] | None = None,
    colours: Mapping[str, str | None] | None = None,
    title: str | None = None,
    panel_letters: str | None = None,
    font: str | None = None,
    model_names: Mapping[str, str] | None = None,
    reset: bool = False,
) -> None:
    """Change how the figure `name` is drawn; an argument of None keeps its current value.

    `hide` lists all the hidden elements, from "points", "bands", "legend" and "grid". Limits are
    (low, high), each a number, a date or None for automatic. A scale is "log" or "linear". The x
    and y arguments address the first panel's axes, as `model` draws them; `axes` addresses any, as
    in {"age": {"limits": (20, 60), "scale": "log", "label": "Age"}}. `colours` maps series names,
    such as "Points" or a legend label, to colours. `panel_letters` is the first panel's letter.

    `font` and `model_names` (by spec) apply to all figures; "" restores a default. `reset` first
    discards this figure's own choices. An invalid value raises InputError and changes nothing.
    """
    style, changes = get_run_style(run), FigureChanges()
    if font is not None:
        style = replace(style, font=_find_font(font))
    for spec, model_name in (model_names or {}).items():
        style = rename_model(style, run.result.get_model(spec).spec, model_name)
    if hide is not None:
        changes["hide"] = hide
    if title is not None:
        changes["title"] = title
    if panel_letters is not None:
        changes["panel_letters"] = panel_letters
    if colours:
        changes["colours"] = colours
    first_axes = {
        "x": _collect_axis_changes(x_limits, x_scale, x_label),
        "y": _collect_axis_changes(y_limits, y_scale, y_label),
    }
    if changes or axes or reset or any(first_axes.values()):
        figure = build_named_figure(run, name, model, styled=False)
        changes["axes"] = dict(axes or {}) | {
            find_first_axis(figure, direction): axis_changes
            for direction, axis_changes in first_axes.items()
            if axis_changes
        }
        style = reset_figure_style(style, figure) if reset else style
        style = edit_figure_style(style, figure, **changes)
    set_run_style(run, style)


def _collect_axis_changes(
    limits: tuple[Limit, Limit] | None, scale: str | None, label: str | None
) -> AxisChanges:
    changes = AxisChanges()
    if limits is not None:
        changes["limits"] = limits
    if scale is not None:
        changes["scale"] = scale
    if label is not None:
        changes["label"] = label
    return changes


def _find_font(font: str) -> str:
    """Return the installed family that `font` names in any case; an empty name stays empty."""
    from evidencelab.figures.rendering.fonts import list_font_families

    families = {family.casefold(): family for family in list_font_families()}
    if font and font.casefold() not in families:
        raise InputError(
            f"The font “{font}” is not installed; choose from {', '.join(families.values())}."
        )
    return families.get(font.casefold(), "")
