from functools import cache

import numpy as np
import pandas as pd
import pytest

import evidencelab as el
from evidencelab.figures.builders.structure import (
    build_input_effects_figure,
    build_input_interactions_figure,
    build_interaction_figure,
)
from evidencelab.figures.elements import Figure, Line, Panel
from evidencelab.reports.documents.builders import build_run_document
from evidencelab.study.analyses import additive_fit
from evidencelab.study.run import Run

LEVELS = np.array(["Never married", "Married", "Widowed", "Divorced", "Separated"])


@cache
def make_frame():
    rng = np.random.default_rng(1)
    bend, slope, idle = rng.uniform(-1, 1, (3, 400))
    status, arm = rng.integers(5, size=400), rng.integers(2, size=400)
    y = 4 * np.cos(3 * bend) + slope * (1 + 2 * arm) + 0.5 * status + rng.normal(size=400)
    columns = {"idle": idle, "status": LEVELS[status], "slope": slope, "bend": bend}
    return pd.DataFrame({**columns, "arm": np.array(["a", "b"])[arm], "y": y})


@cache
def compare_linear():
    return el.compare(make_frame(), "y", models=["linear"])


def test_fits_additive_on_demand_and_stores_it(monkeypatch):
    result = compare_linear()
    assert additive_fit.describe_structure(result.run) == (
        "y is curved in bend, and straight in slope; status matters; slope interacts with arm; "
        "idle shows no effect."
    )
    assert "additive" not in [model.spec for model in result.models]
    monkeypatch.delattr(additive_fit, "fit_model")
    reopened = Run(result.run.table, result.run.result, result.run.analysis_records)
    sections = {section.title: section for section in build_run_document(reopened).sections}
    names = [block.name for block in sections["Which inputs matter"].blocks]
    assert names == ["input_effects", "input_interactions"] * 2


def test_tables_give_each_shape_and_pair():
    table = compare_linear().table("input_effects").set_index("Input")
    assert table[["None", "Linear", "Nonlinear", "Levels"]].sum(axis=1).tolist() == pytest.approx(
        [1] * 5
    )
    assert min(table.loc["bend", "Nonlinear"], table.loc["status", "Levels"]) > 0.99
    assert compare_linear().table("input_interactions")["Pair"][0] == "slope × arm"


def test_effects_are_strongest_first_scaled_and_labelled_in_full():
    result = compare_linear()
    figure = build_input_effects_figure(result.run)
    assert [panel.x.label for panel in figure.panels[:3]] == ["bend", "slope", "status"]
    assert figure.panels[0].notes == ("none <1%", "linear <1%", "nonlinear >99%")
    assert np.ptp(figure.panels[0].y.limits) < 0.75 * np.ptp(make_frame()["y"])
    axes = result.figure("input_effects", width_mm=180).axes[2]
    labels = axes.get_xticklabels()
    assert {" ".join(label.get_text().split()) for label in labels} == set(LEVELS)
    assert not any(label.get_rotation() for label in labels)


def test_view_shows_the_panels_that_fit_from_the_selected_input():
    figure = build_input_effects_figure(compare_linear().run, "slope", (3, 1))
    assert [panel.x.label for panel in figure.panels] == ["slope", "status"]


def test_interaction_has_a_slope_for_each_level():
    product = el.compare(
        make_frame(), "y", models=["smooth(bend)+linear+linear(slope)*linear(arm)"]
    )
    for figure in (
        build_input_interactions_figure(compare_linear().run),
        build_interaction_figure(product.run),
    ):
        (panel,) = figure.panels
        lines = [mark for mark in panel.marks if isinstance(mark, Line)]
        slopes = {line.label: np.polyfit(line.x, line.y, 1)[0] for line in lines}
        assert slopes == pytest.approx({"arm = a": 1, "arm = b": 3}, abs=0.3)


@pytest.mark.parametrize(
    ("widths", "expected"),
    [
        ([1, 1, 1, 1], [[0, 1, 2], [3]]),
        ([1, 1, 0.9, 1], [[0, 1], [2, 3]]),
        ([0.6, 3.2, 1], [[0], [1], [2]]),
    ],
)
def test_arranges_rows_by_panel_width(widths, expected):
    panels = tuple(Panel(width=width) for width in widths)
    assert Figure("", panels, columns=3).arrange_rows() == expected
