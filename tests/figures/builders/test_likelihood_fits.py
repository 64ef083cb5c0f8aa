import io
from functools import cache

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread
from scipy.special import expit
from scipy.stats import binomtest

from evidencelab.data.readers.load import load_frame
from evidencelab.figures.axis_limits import compute_default_views
from evidencelab.figures.builders import effects, evidence
from evidencelab.figures.builders.comparison.runs import build_runs_figure
from evidencelab.figures.builders.fit import Layers, build_fit_figure, build_observed_figure
from evidencelab.figures.builders.panels.classes import BIN_LABEL, compute_wilson_interval
from evidencelab.figures.builders.parts import build_parts_figure
from evidencelab.figures.csv_export import format_figure_csv
from evidencelab.figures.elements import Figure, Line, Panel, Points, Region
from evidencelab.figures.export_options import ExportOptions
from evidencelab.figures.rendering.render import render_figure
from evidencelab.study.averaging import predict_run
from evidencelab.study.compare import compare_models
from evidencelab.study.exploration.coordinates import get_settings
from evidencelab.study.exploration.plug_in import build_plug_in_table
from evidencelab.study.settings import Settings

ROW_COUNT = 160
VARYING = "linear:likelihood=heteroscedastic"
ALL_LAYERS = Layers(True, True, True, True, True, True, True)


@cache
def make_table():
    rng = np.random.default_rng(4)
    x, u = rng.uniform(-2, 2, (2, ROW_COUNT))
    trials, years = rng.integers(5, 30, ROW_COUNT), rng.uniform(1, 9, ROW_COUNT)
    noise = rng.normal(size=ROW_COUNT)
    columns = {
        "x": x,
        "u": u,
        "group": np.array(["p", "q"])[np.arange(ROW_COUNT) % 2],
        "trials": trials,
        "years": years,
        "event": np.where(rng.random(ROW_COUNT) < expit(1.5 * x), "yes", "no"),
        "successes": rng.binomial(trials, expit(x)),
        "claims": rng.poisson(years * np.exp(x / 2)),
        "kind": np.array(["a", "b", "c"])[np.digitize(x + noise / 2, [-0.7, 0.7])],
        "size": 2 * x + np.exp(0.7 * x) * noise,
        "level": ["<-1" if y < -1 else f"{y:.3f}" for y in x + noise],
    }
    return load_frame(pd.DataFrame(columns))


@cache
def run_study(spec, target, inputs=("x",), **settings):
    return compare_models(make_table(), Settings(target, inputs, (spec,), **settings))


def get_mark(figure, label, panel=0):
    return next(mark for mark in figure.panels[panel].marks if mark.label == label)


TARGETS = [
    ("linear", "event", {}),
    ("linear", "successes", {"trials": "trials"}),
    ("linear:likelihood=poisson", "claims", {"exposure": "years"}),
    ("linear", "kind", {}),
    (VARYING, "size", {}),
    ("linear", "level", {}),
]


@pytest.mark.parametrize("inputs", [("x",), ("group",), ("x", "u", "group")])
@pytest.mark.parametrize(("spec", "target", "settings"), TARGETS)
def test_builds_every_fit_figure(spec, target, settings, inputs):
    run = run_study(spec, target, inputs, excluded_rows=(3,), **settings)
    values = get_settings(run.result.get_model(spec).hyperparameters)
    figures = [
        build_fit_figure(run, spec, layers=ALL_LAYERS),
        build_fit_figure(run, "average", layers=ALL_LAYERS),
        build_observed_figure(run, spec, values),
        effects.build_effects_figure(run, spec, layers=ALL_LAYERS),
        build_runs_figure([run, run]),
    ]
    assert get_mark(figures[0], "Excluded").rows.tolist() == [3]
    if len(inputs) > 1:
        figures.append(effects.build_response_figure(run, "average"))
        figures.append(effects.build_relevance_figure(run, spec))
        assert figures[-1].panels[0].y.categories[0] == "x"
    for figure in figures:
        assert np.isfinite(compute_default_views(figure)).all()
        assert all(panel.marks for panel in figure.panels)
        assert format_figure_csv(figure).count("\n") > 2


def test_binary_fit_names_positive_class_and_bins_every_row():
    run = run_study("linear", "event")
    figure = build_fit_figure(run, "linear")
    curve, bins = get_mark(figure, "Probability"), get_mark(figure, BIN_LABEL)
    assert figure.panels[0].y.label == "P(event = yes)"
    assert curve.y == pytest.approx(predict_run(run, curve.x[:, None], "linear").mean)
    assert np.abs(curve.y - expit(1.5 * curve.x)).max() < 0.12
    ordered = make_table().frame.sort_values("x")
    assert bins.y[0] == pytest.approx((ordered["event"][:27] == "yes").mean())
    assert bins.x[-1] == pytest.approx(ordered["x"][-27:].mean())


@pytest.mark.parametrize("successes", [0, 3, 10])
def test_wilson_interval_matches_scipy(successes):
    expected = binomtest(successes, 10).proportion_ci(method="wilson")
    assert compute_wilson_interval(successes / 10, 10) == pytest.approx(tuple(expected), abs=1e-6)


def test_rates_and_whole_number_band():
    frame, spec = make_table().frame, "linear:likelihood=poisson"
    figure = build_fit_figure(run_study(spec, "claims", exposure="years"), spec)
    points = next(mark for mark in figure.panels[0].marks if isinstance(mark, Points))
    mean, band = get_mark(figure, "Mean"), figure.panels[0].marks[0]
    assert points.y == pytest.approx(frame["claims"] / frame["years"])
    assert mean.y == pytest.approx(np.exp(mean.x / 2), rel=0.15)
    counts = band.high * frame["years"].median()
    assert counts == pytest.approx(counts.round()) and (band.high > mean.y).all()


def test_category_curves_regions_and_parts():
    figure = build_fit_figure(run_study("linear", "kind"), "linear")
    curves = np.array([get_mark(figure, level).y for level in "abc"])
    assert curves.sum(axis=0) == pytest.approx(1)
    assert curves[:, [0, 150, -1]].argmax(axis=0).tolist() == [0, 1, 2]
    run = run_study("linear(x)+linear(u)", "kind", ("x", "u"))
    figure = effects.build_response_figure(run, names=("x", "u"))
    regions = [mark for mark in figure.panels[0].marks if isinstance(mark, Region)]
    is_inside = np.array([region.values > 0 for region in regions])
    assert (is_inside.sum(axis=0) == 1).all()
    assert is_inside[:, 22, [0, 22, -1]].argmax(axis=0).tolist() == [0, 1, 2]
    assert b"Most probable class" in render_figure(figure, "svg", ExportOptions())
    parts = build_parts_figure(run)
    first, middle, last = (get_mark(parts, level).y for level in "abc")
    assert first + middle + last == pytest.approx(0, abs=1e-9) and first[0] > 2 > -2 > last[0]


def test_region_leaves_hole_unshaded():
    grid = np.linspace(-2, 2, 41)
    ring = Region(grid, grid, np.hypot(grid, grid[:, None]) - 1, colour="bad")
    figure = Figure("ring", (Panel((ring,)),))
    image = imread(io.BytesIO(render_figure(figure, "png", ExportOptions(dpi=100))))
    row = image[int(0.42 * len(image))]
    is_shaded = row[:, 0] - row[:, 2] > 0.05
    assert is_shaded[[len(row) // 5, len(row) // 2 + 40, -len(row) // 10]].tolist() == [1, 0, 1]


def test_marks_censored_rows_as_limits():
    run = run_study("linear", "level")
    limits = get_mark(build_fit_figure(run, "linear"), "Below this limit")
    assert limits.shape == "triangle_down" and (limits.y == -1).all()
    assert limits.rows.tolist() == np.flatnonzero(run.study.design.censoring).tolist()


@pytest.mark.parametrize("inputs", [("x",), ("x", "u")])
def test_noise_curve_recovers_true_noise(inputs):
    run = run_study(VARYING, "size", inputs)
    for model in (None, "average"):
        figure = effects.build_noise_figure(run, model)
        line, band = get_mark(figure, "Noise"), get_mark(figure, "95% band of the SD")
        assert line.y == pytest.approx(np.exp(0.7 * line.x), rel=0.4)
        assert ((band.low < line.y) & (line.y < band.high)).all()
    assert (
        "no noise curve"
        in effects.build_noise_figure(run_study("linear", "size")).panels[0].message
    )


def test_slider_table_matches_full_figure():
    run, values = run_study(VARYING, "size"), (0.1, 2.0, 0.05)
    plug_in = build_plug_in_table(run, VARYING, values, wide=True).evaluate_at(values)
    figure = build_fit_figure(run, VARYING, values)
    assert plug_in.curve.mean == pytest.approx(get_mark(figure, "Mean").y)
    assert plug_in.noise.mean == pytest.approx(get_mark(figure, "Noise", 1).y)
    assert (
        np.ptp(plug_in.curve.mean) < np.ptp(get_mark(build_fit_figure(run, VARYING), "Mean").y) / 2
    )


def test_evidence_figures_with_one_hyperparameter_or_none():
    run = run_study("linear", "event")
    split = evidence.build_split_figure(run, "linear")
    total = [mark for mark in split.panels[0].marks if isinstance(mark, Line)][-1]
    assert total.y.max() == pytest.approx(run.result.best.max_log_evidence, abs=0.01)
    assert split.panels[0].x.label == "σ_w (log odds)"
    assert "only σ_w" in evidence.build_surface_figure(run, "linear").panels[0].message
    constant = run_study("constant", "event")
    for build in (evidence.build_profiles_figure, evidence.build_surface_figure):
        assert "no hyperparameters" in build(constant, "constant").panels[0].message
