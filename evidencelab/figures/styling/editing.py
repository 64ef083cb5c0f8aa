"""Validated edits of a style, shared by the window, the command line and Python."""

import math
import re
from collections.abc import Iterable, Mapping
from copy import replace
from datetime import date
from typing import Any, TypedDict, Unpack, get_args

import numpy as np

from evidencelab.data.input_encoding import convert_to_timestamp
from evidencelab.errors import InputError
from evidencelab.figures.elements import Axis, Figure
from evidencelab.figures.styling.series import StyledAxis, get_style_key, list_axes, list_series
from evidencelab.study.figure_style import AxisScale, AxisStyle, Element, FigureStyle, RunStyle

ELEMENTS: tuple[Element, ...] = get_args(Element.__value__)
_SCALES: tuple[AxisScale, ...] = get_args(AxisScale.__value__)
_EPOCH, _DAY = np.datetime64(0, "s"), np.timedelta64(1, "D")

type Limit = float | str | date | None


class AxisChanges(TypedDict, total=False):
    """A limit, `scale` or `label` of None restores the default."""

    limits: tuple[Limit, Limit]
    scale: str | None
    label: str | None


class FigureChanges(TypedDict, total=False):
    """`axes` is keyed by default axis label. A colour of None is the default."""

    hide: Iterable[str]
    axes: Mapping[str, AxisChanges]
    colours: Mapping[str, str | None]
    title: str | None
    panel_letters: str


def edit_figure_style(
    run_style: RunStyle, figure: Figure, **changes: Unpack[FigureChanges]
) -> RunStyle:
    """Return `run_style` with `changes` made to the style of `figure`, which must be unstyled.

    Raises InputError for an invalid value, or an axis or series that `figure` lacks.
    """
    key = get_style_key(figure)
    style = run_style.figures.get(key, FigureStyle())
    if "hide" in changes:
        names = [changes["hide"]] if isinstance(changes["hide"], str) else changes["hide"]
        hidden = {_select_choice(name, ELEMENTS, "element to hide") for name in names}
        style = replace(style, hidden=tuple(name for name in ELEMENTS if name in hidden))
    axes = list_axes(figure)
    for label, axis_changes in changes.get("axes", {}).items():
        styled_axis = axes[_select_choice(label, axes, "axis")]
        axis_style = _edit_axis(style.axes.get(label, AxisStyle()), styled_axis, axis_changes)
        style = replace(style, axes=_set_item(style.axes, label, axis_style, AxisStyle()))
    for name, colour in changes.get("colours", {}).items():
        _select_choice(name, list_series(figure), "series to colour")
        style = replace(style, colours=_set_item(style.colours, name, parse_colour(colour), ""))
    if "title" in changes:
        style = replace(style, title=changes["title"])
    if "panel_letters" in changes:
        if not re.fullmatch("[A-Za-z]?", letter := str(changes["panel_letters"])):
            raise InputError(
                f"Panel letters cannot start at “{letter}”; give one letter, such as A or a."
            )
        style = replace(style, panel_letters=letter)
    return replace(run_style, figures=_set_item(run_style.figures, key, style, FigureStyle()))


def describe_figure_style(style: FigureStyle, figure: Figure) -> dict[str, Any]:
    """Return the `FigureChanges` that reproduce the part of `style` that applies to `figure`."""
    axes, series = list_axes(figure), list_series(figure)

    def describe_axis(axis_style: AxisStyle, axis: Axis) -> dict[str, Any]:
        limits = [
            format_limit(axis, limit) or None if axis.scale == "date" else limit
            for limit in (axis_style.low, axis_style.high)
        ]
        options = {"limits": limits, "scale": axis_style.scale, "label": axis_style.label}
        return {name: value for name, value in options.items() if value not in (None, [None, None])}

    changes = {
        "hide": style.hidden,
        "axes": {k: describe_axis(v, axes[k].axis) for k, v in style.axes.items() if k in axes},
        "colours": {name: colour for name, colour in style.colours.items() if name in series},
        "panel_letters": style.panel_letters,
    }
    title = {} if style.title is None else {"title": style.title}
    return {name: value for name, value in changes.items() if value} | title


def reset_figure_style(run_style: RunStyle, figure: Figure) -> RunStyle:
    figures = _set_item(run_style.figures, get_style_key(figure), FigureStyle(), FigureStyle())
    return replace(run_style, figures=figures)


def rename_model(run_style: RunStyle, spec: str, name: str | None) -> RunStyle:
    """Return `run_style` with `name` for the model `spec`; a blank name restores its title."""
    name = " ".join((name or "").split())
    return replace(run_style, model_names=_set_item(run_style.model_names, spec, name, ""))


def parse_colour(colour: str | None) -> str:
    """Convert a CSS colour name, #rgb or #rrggbb to #rrggbb, and None to an empty string."""
    if not colour or re.fullmatch("#[0-9a-f]{6}", colour):
        return colour or ""
    from matplotlib.colors import CSS4_COLORS, to_hex

    if not (colour.lower() in CSS4_COLORS or re.fullmatch("#([0-9a-fA-F]{3}){1,2}", colour)):
        raise InputError(f"“{colour}” is not a colour; give a CSS name such as teal, or #rrggbb.")
    return to_hex(colour.lower())


def parse_limit(axis: Axis, limit: Limit) -> float | None:
    """Convert a number, a percentage or an ISO date to the units of `axis`; blank gives None."""
    if limit is None or (text := str(limit).strip().replace("−", "-")) in ("", "auto"):
        return None
    try:
        if axis.scale == "date":
            value = float((np.datetime64(text, "s") - _EPOCH) / _DAY)
        else:
            value = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        expected = "a date such as 2020-01-31" if axis.scale == "date" else "a finite number"
        raise InputError(f"A limit of “{axis.label}” must be {expected}, not “{text}”.")
    return value


def format_limit(axis: Axis, limit: float | None) -> str:
    """Return the text that `parse_limit` converts to `limit`."""
    if limit is None:
        return ""
    if axis.scale == "date":
        return str(convert_to_timestamp(limit)).removesuffix("T00:00:00")
    return f"{100 * limit:.12g}%" if axis.scale == "percent" else f"{limit:.15g}"


def find_first_axis(figure: Figure, direction: str) -> str:
    """Return the label of the first numeric axis in `direction`; raise InputError if none is."""
    for label, styled_axis in list_axes(figure).items():
        if styled_axis.direction == direction:
            return label
    raise InputError(f"The figure “{get_style_key(figure)}” has no numeric {direction} axis.")


def _edit_axis(style: AxisStyle, styled_axis: StyledAxis, changes: AxisChanges) -> AxisStyle:
    axis = styled_axis.axis
    for name in changes:
        _select_choice(name, AxisChanges.__annotations__, "axis option")
    if "limits" in changes:
        if np.shape(changes["limits"]) != (2,):
            raise InputError(f"Limits must be a pair (low, high), not {changes['limits']!r}.")
        low, high = (parse_limit(axis, limit) for limit in changes["limits"])
        if low is not None and high is not None and low >= high:
            raise InputError(
                f"The limits of “{axis.label}” must increase, but are {format_limit(axis, low)} "
                f"and {format_limit(axis, high)}."
            )
        style = replace(style, low=low, high=high)
    if "scale" in changes:
        scale = changes["scale"] and _select_choice(changes["scale"], _SCALES, "axis scale")
        if scale and (scale == "log") != (axis.scale == "log") and not styled_axis.can_rescale:
            raise InputError(f"The axis “{axis.label}” has a fixed scale; it cannot be {scale}.")
        style = replace(style, scale=scale or None)
    for limit in (style.low, style.high):
        if (style.scale or axis.scale) == "log" and limit is not None and limit <= 0:
            raise InputError(f"The log axis “{axis.label}” needs positive limits, not {limit:g}.")
    return replace(style, label=changes["label"]) if "label" in changes else style


def _select_choice[Choice: str](value: Any, choices: Iterable[Choice], description: str) -> Choice:
    choices = list(choices)
    if value not in choices:
        options = f"choose from {', '.join(choices)}" if choices else "this figure has none"
        raise InputError(f"“{value}” is not a valid {description}; {options}.")
    return choices[choices.index(value)]


def _set_item[Value](
    items: Mapping[str, Value], key: str, value: Value, default: Value
) -> dict[str, Value]:
    """Return a copy of `items` with `value` at `key`, or without `key` if `value` is `default`."""
    return {name: item for name, item in {**items, key: value}.items() if item != default}
