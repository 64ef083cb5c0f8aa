from copy import replace

import numpy as np
import pandas as pd
import pytest

from evidencelab.api.subsets import analyse_run_subsets, subsets
from evidencelab.data.readers.load import load_frame
from evidencelab.figures.builders import subsets as figures
from evidencelab.figures.rendering.render import ExportOptions, render_figure
from evidencelab.reports.tables import subsets as tables
from evidencelab.study.analyses import subsets as subset_analyses
from evidencelab.study.compare import compare_models
from evidencelab.study.settings import Settings

FIGURES = (
    figures.build_inclusion_figure,
    figures.build_subsets_figure,
    figures.build_subset_size_figure,
    figures.build_averaged_effects_figure,
)
TABLES = (
    tables.build_inclusion_table,
    tables.build_subsets_table,
    tables.build_subset_size_table,
    tables.build_averaged_effects_table,
)


def make_frame(row_count=40):
    rng = np.random.default_rng(1)
    a, b, w = rng.uniform(1, 9, (3, row_count))
    site = np.resize(["north", "south", "west"], row_count)
    y = np.log(a) + (site == "west") + rng.normal(0, 0.5, row_count)
    return pd.DataFrame({"a": a, "same": 3.0, "site": site, "b": b, "w": w, "y": y})


def make_run(frame, **settings):
    return compare_models(load_frame(frame), Settings(models=("linear",), **settings))


def test_uses_rows_inputs_and_weights_of_the_run():
    frame = make_frame()
    frame.loc[5, "b"] = np.nan
    names = ("b", "same", "a", "site")
    run = make_run(frame, inputs=names, logged=("a",), weights="w", excluded_rows=(0,))
    used_rows = frame.drop(index=[0, 5]).assign(a=lambda rows: np.log(rows["a"]))
    expected = subsets(used_rows[list(names)], used_rows["y"], weights=used_rows["w"])
    actual = analyse_run_subsets(run)
    assert actual.inputs == list(names)
    assert actual.inclusion == pytest.approx(expected.inclusion)
    assert actual.inclusion != pytest.approx(
        subsets(used_rows[list(names)], used_rows["y"]).inclusion
    )
    assert actual.coefficients.loc["log a", "mean"] == pytest.approx(
        expected.coefficients.loc["a", "mean"]
    )


def test_builders_default_to_last_used_options():
    run = make_run(make_frame())
    assert subset_analyses.get_cached_subset_analysis(run) is None
    analyse_run_subsets(run, "eb", forced="b")
    assert "Empirical Bayes" in figures.build_inclusion_figure(run).caption
    assert len(run.analysis_records) == 1


def test_effects_are_drawn_per_standard_deviation():
    frame = make_frame()
    effects = [
        figures.build_averaged_effects_figure(make_run(rows)).panels[0].marks[1].x
        for rows in (frame, frame.assign(a=1e6 * frame["a"]))
    ]
    assert np.abs(effects[0]).max() > 0.1
    assert effects[0] == pytest.approx(effects[1])


@pytest.mark.parametrize(
    ("frame", "settings"),
    [
        (
            make_frame().assign(copy=make_frame()["a"]),
            {"inputs": ("a", "copy", "same", "b"), "target": "y"},
        ),
        (make_frame(5), {"raw": True}),
        (make_frame(), {"inputs": ("b",), "noise": 0.5}),
    ],
)
def test_figures_and_tables_handle_missing_values(frame, settings):
    run = make_run(frame, **settings)
    analyse_run_subsets(run, forced="b")
    assert subset_analyses.get_subset_analysis(run).subsets.notes
    for build in FIGURES:
        assert render_figure(build(run), "svg", ExportOptions()).count(b"<path") > 5
    for build in TABLES:
        texts = {cell.text.lower() for row in build(run).rows for cell in row.cells}
        assert texts
        assert not texts & {"nan", "none", "nan%"}


def test_subsets_without_probabilities_are_drawn_by_rank(monkeypatch):
    analysis = subset_analyses.get_subset_analysis(run := make_run(make_frame()))
    top_models = tuple(replace(model, probability=None) for model in analysis.subsets.top_models)
    without_probabilities = replace(
        analysis, subsets=replace(analysis.subsets, top_models=top_models)
    )
    for module in (figures, tables):
        monkeypatch.setattr(module, "get_subset_analysis", lambda *_: without_probabilities)
    assert figures.build_subsets_figure(run).panels[0].x.label == "Rank"
    assert tables.build_subsets_table(run).rows[0].cells[1].raw_value is None
