"""The application of a run's style to a figure, for the screen and for every export."""

import re
import string
from collections.abc import Iterable, Mapping
from copy import replace
from functools import partial
from itertools import count

import numpy as np

from evidencelab.figures.axis_limits import compute_default_views, to_data_value
from evidencelab.figures.elements import Axis, Bars, Colour, Figure, Mark, Panel, Points
from evidencelab.figures.styling.series import (
    ELEMENT_MARKS,
    can_rescale,
    get_style_key,
    list_series,
)
from evidencelab.formatting import format_count
from evidencelab.study.figure_style import AxisStyle, FigureStyle, RunStyle, get_run_style
from evidencelab.study.result import Result
from evidencelab.study.run import Run

_DEFAULT_AXIS = AxisStyle()
_BAND_TEXT = r"(?:shading|bands?)"
_CAPTION_PATTERNS = {
    "bands": rf",? (?:and the|with (?:its|their|the|a)) (?:95% )?(?:credible )?{_BAND_TEXT}\b[^.]*"
    rf"|(?<=\.) (?:The|Each) {_BAND_TEXT}\b[^.]*\.",
    "points": r"(?<=\.) Points are [^.]*\.",
}
"""The clauses and sentences of a caption that describe each element."""


def apply_run_style(figure: Figure, run: Run) -> Figure:
    return apply_style(figure, get_run_style(run), run.result)


def apply_style(figure: Figure, run_style: RunStyle, result: Result | None = None) -> Figure:
    """Return `figure` as `run_style` specifies; `result` supplies the titles of renamed models."""
    if style := run_style.figures.get(get_style_key(figure)):
        figure = _recolour_series(figure, style.colours)
        figure = _style_axes(_hide_elements(figure, style), style.axes)
        figure = _add_panel_letters(figure, style.panel_letters)
    if result and run_style.model_names:
        figure = _rename_models(figure, run_style.model_names, result)
    if style and style.title is not None:
        figure = replace(figure, title=style.title)
    return replace(figure, font=run_style.font) if run_style.font else figure


def _recolour_series(figure: Figure, colours: Mapping[str, str]) -> Figure:
    if not colours:
        return figure
    new_colours: dict[Colour, Colour] = {
        colour: colours[name] for name, colour in list_series(figure).items() if name in colours
    }

    def recolour_mark(mark: Mark) -> Mark:
        if isinstance(mark, Bars):
            mark = replace(mark, colours=tuple(new_colours.get(c, c) for c in mark.colours))
        return replace(mark, colour=new_colours.get(mark.colour, mark.colour))

    panels = (replace(p, marks=tuple(map(recolour_mark, p.marks))) for p in figure.panels)
    return replace(figure, panels=tuple(panels))


def _hide_elements(figure: Figure, style: FigureStyle) -> Figure:
    hidden_types = tuple(kind for name in style.hidden for kind in ELEMENT_MARKS.get(name, ()))
    panels = tuple(
        replace(panel, marks=tuple(m for m in panel.marks if not isinstance(m, hidden_types)))
        for panel in figure.panels
    )
    caption = figure.caption
    for pattern in filter(None, map(_CAPTION_PATTERNS.get, style.hidden)):
        caption = re.sub(pattern, "", caption)
    return replace(
        figure,
        panels=panels,
        caption=caption,
        show_legend=figure.show_legend and "legend" not in style.hidden,
        show_grid=figure.show_grid and "grid" not in style.hidden,
    )


def _style_axes(figure: Figure, styles: Mapping[str, AxisStyle]) -> Figure:
    if not styles:
        return figure
    figure = replace(figure, panels=tuple(_rescale_panel(p, styles) for p in figure.panels))

    def style_axis(axis: Axis, view_limits: tuple[float, float]) -> Axis:
        style = _DEFAULT_AXIS if axis.categories else styles.get(axis.label, _DEFAULT_AXIS)
        low, high = (
            None if limit is None or (axis.scale == "log" and limit <= 0) else limit
            for limit in (style.low, style.high)
        )
        if (low, high) != (None, None):
            default_low, default_high = map(partial(to_data_value, axis), view_limits)
            limits = default_low if low is None else low, default_high if high is None else high
            axis = replace(axis, limits=limits)
        return axis if style.label is None else replace(axis, label=style.label)

    panels = (
        replace(panel, x=style_axis(panel.x, x_view), y=style_axis(panel.y, y_view))
        for panel, (x_view, y_view) in zip(
            figure.panels, compute_default_views(figure), strict=True
        )
    )
    return replace(figure, panels=tuple(panels))


def _rescale_panel(panel: Panel, styles: Mapping[str, AxisStyle]) -> Panel:
    """Set the scales of `panel`, with a note that counts the points that a log axis omits."""
    log_directions = []
    for direction in "xy":
        axis: Axis = getattr(panel, direction)
        scale = styles.get(axis.label, _DEFAULT_AXIS).scale
        if scale and (scale == "log") != (axis.scale == "log") and can_rescale(panel, axis):
            axis = replace(axis, scale=scale, limits=None)
            panel = replace(panel, x=axis) if direction == "x" else replace(panel, y=axis)
            log_directions += [direction] * (scale == "log")
    rows = [m for m in panel.exported_marks if isinstance(m, Points) and m.rows is not None]
    if not (log_directions and rows):
        return panel
    # A curve that approaches zero would extend a log axis by many decades.
    marks = (m if isinstance(m, Points) else replace(m, sets_view=False) for m in panel.marks)
    omitted_count = sum(
        np.count_nonzero(np.any([getattr(mark, name) <= 0 for name in log_directions], axis=0))
        for mark in rows
    )
    note = f"{format_count(int(omitted_count), 'point')} ≤ 0 not shown on the log axis"
    return replace(panel, marks=tuple(marks), notes=(*panel.notes, *[note] * bool(omitted_count)))


def _add_panel_letters(figure: Figure, first_letter: str) -> Figure:
    if not first_letter:
        return figure
    alphabet = string.ascii_uppercase if first_letter.isupper() else string.ascii_lowercase
    letters = (  # Z is followed by AA, BB, …
        alphabet[index % len(alphabet)] * (1 + index // len(alphabet))
        for index in count(alphabet.index(first_letter))
    )
    panels = (p if p.message else replace(p, letter=next(letters)) for p in figure.panels)
    return replace(figure, panels=tuple(panels))


def compile_title_pattern(
    titles: Iterable[str], prefix: str = r"(?<!\w)", suffix: str = r"(?!\w)"
) -> re.Pattern[str]:
    """Match the longest of `titles`, so that "Linear" does not match in "Linear + GP"."""
    alternatives = "|".join(map(re.escape, sorted(titles, key=len, reverse=True)))
    return re.compile(f"{prefix}(?:{alternatives}){suffix}")


def _rename_models(figure: Figure, model_names: Mapping[str, str], result: Result) -> Figure:
    names = {model.title: model_names.get(model.spec, model.title) for model in result.models}
    in_sentence = compile_title_pattern(names)
    in_label = compile_title_pattern(names, "^", r"(?=$|[:,]| \()")
    levels = {level for model_input in result.setup.inputs for level in model_input.levels}

    def rename_text(text: str, pattern: re.Pattern[str] = in_label) -> str:
        return text if text in levels else pattern.sub(lambda match: names[match[0]], text)

    def rename_axis(axis: Axis) -> Axis:
        return replace(axis, categories=tuple(map(rename_text, axis.categories)))

    panels = tuple(
        replace(
            panel,
            title=rename_text(panel.title),
            marks=tuple(replace(mark, label=rename_text(mark.label)) for mark in panel.marks),
            x=rename_axis(panel.x),
            y=rename_axis(panel.y),
        )
        for panel in figure.panels
    )
    title, caption = (rename_text(text, in_sentence) for text in (figure.title, figure.caption))
    return replace(figure, panels=panels, title=title, caption=caption)
