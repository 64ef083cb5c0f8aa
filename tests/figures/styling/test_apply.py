from copy import replace

import numpy as np
import pytest

from benchmarks.gallery import make_fit_figure
from evidencelab.errors import InputError
from evidencelab.figures.elements import Axis, Band, Bars, Figure, HeatMap, Line, Panel, Points
from evidencelab.figures.rendering.render import render_figure, to_matplotlib
from evidencelab.figures.styling.apply import apply_style
from evidencelab.figures.styling.editing import describe_figure_style, edit_figure_style
from evidencelab.figures.styling.series import list_series
from evidencelab.study.figure_style import RunStyle

X = np.array([0.0, 1, 10, 100])
FIGURE = Figure(
    "test",
    (
        Panel(
            (
                Band(X, X, X + 2, colour=1, label="95%"),
                Points(X, X + 1, rows=np.arange(4)),
                Line(X, X + 1, colour=1, label="Mean"),
            ),
            Axis("dose"),
            Axis("yield"),
        ),
        Panel((Points(X, X),), Axis("day", "date"), Axis("yield")),
        Panel((HeatMap(X[:2], X[:2], np.eye(2)),), Axis("u"), Axis("v")),
    ),
    caption="Fit. The line is the mean, and the shading gives 95% intervals. Rows are weighted.",
)


def apply_changes(figure=FIGURE, **changes):
    return apply_style(figure, edit_figure_style(RunStyle(), figure, **changes))


def test_hidden_elements_are_absent_from_the_drawing_and_the_caption():
    figure = apply_changes(hide=["points", "bands", "legend", "grid"])
    assert [type(mark) for mark in figure.panels[0].marks] == [Line]
    assert figure.caption == "Fit. The line is the mean. Rows are weighted."
    assert b">Mean<" in render_figure(FIGURE, "svg")
    rendered = to_matplotlib(figure)
    assert not any(line.get_visible() for line in rendered.axes[0].get_ygridlines())
    assert b">Mean<" not in render_figure(figure, "svg")


def test_axis_style_applies_to_every_axis_with_that_label():
    figure = apply_changes(axes={"yield": {"limits": (None, 50), "label": "Yield (t)"}})
    first, second, third = to_matplotlib(figure).axes
    assert first.get_ylim()[1] == second.get_ylim()[1] == 50 != third.get_ylim()[1]
    assert first.get_ylim()[0] == to_matplotlib(FIGURE).axes[0].get_ylim()[0]
    assert (first.get_ylabel(), third.get_ylabel()) == ("Yield (t)", "v")


def test_log_axis_counts_the_points_that_it_omits():
    panel = apply_changes(axes={"dose": {"scale": "log"}}).panels[0]
    assert (panel.x.scale, panel.notes) == ("log", ("1 point ≤ 0 not shown on the log axis",))


def test_style_ignores_axes_and_series_that_the_figure_no_longer_has():
    style = edit_figure_style(
        RunStyle(), FIGURE, axes={"dose": {"limits": (1, 2)}}, colours={"Mean": "red"}
    )
    other_figure = replace(make_fit_figure(), name="test")
    assert apply_style(other_figure, style).panels[0].x == other_figure.panels[0].x
    assert describe_figure_style(style.figures["test"], other_figure) == {}


def test_colour_applies_to_a_series_and_its_band():
    marks = apply_changes(colours={"Mean": "Teal", "Points": "#ABC"}).panels[0].marks
    assert [mark.colour for mark in marks] == ["#008080", "#aabbcc", "#008080"]
    bars = Bars(X[:2], X[:2], horizontal=True, colours=(3, 0))
    ranking = Figure("ranking", (Panel((bars,), y=Axis(categories=("GP", "Linear"))),))
    assert list_series(ranking) == {"GP": 3, "Linear": 0}
    assert apply_changes(ranking, colours={"GP": "black"}).panels[0].marks[0].colours == (
        "#000000",
        0,
    )


def test_panel_letters_start_at_the_given_letter():
    figure = apply_changes(panel_letters="y")
    assert [panel.letter for panel in figure.panels] == ["y", "z", "aa"]
    assert b">aa<" in render_figure(figure, "svg")


def test_description_reproduces_the_style():
    changes = {
        "hide": ("grid",),
        "axes": {"day": {"limits": ["1970-01-11", None]}, "dose": {"scale": "log"}},
        "title": "",
    }
    style = edit_figure_style(RunStyle(), FIGURE, **changes).figures["test"]
    assert style.axes["day"].low == 10
    assert describe_figure_style(style, FIGURE) == changes


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"hide": ["lines"]}, "choose from points, bands, legend, grid"),
        ({"axes": {"age": {}}}, "choose from dose, day, u, yield, v"),
        ({"axes": {"dose": {"range": (0, 1)}}}, "choose from limits, scale, label"),
        ({"axes": {"dose": {"limits": (2, 1)}}}, "must increase"),
        ({"axes": {"dose": {"limits": 3}}}, "must be a pair"),
        ({"axes": {"dose": {"limits": (0, np.inf)}}}, "finite number"),
        ({"axes": {"dose": {"limits": (0, 1), "scale": "log"}}}, "positive limits"),
        ({"axes": {"day": {"limits": ("soon", None)}}}, "a date such as"),
        ({"axes": {"day": {"scale": "log"}}}, "fixed scale"),
        ({"axes": {"u": {"scale": "log"}}}, "fixed scale"),
        ({"colours": {"Median": "red"}}, "choose from Points, Mean"),
        ({"colours": {"Mean": "reddish"}}, "not a colour"),
        ({"panel_letters": "1"}, "give one letter"),
    ],
)
def test_rejects_invalid_changes(changes, message):
    with pytest.raises(InputError, match=message):
        apply_changes(**changes)
