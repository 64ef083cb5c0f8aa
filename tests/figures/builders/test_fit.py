from functools import cache

import numpy as np
import pandas as pd
import pytest

from evidencelab.data.readers.load import load_frame
from evidencelab.figures.axis_limits import compute_default_views
from evidencelab.figures.builders import effects, evidence
from evidencelab.figures.builders.comparison.ranking import build_scores_figure
from evidencelab.figures.builders.comparison.runs import build_runs_figure
from evidencelab.figures.builders.fit import Layers, build_fit_figure, build_observed_figure
from evidencelab.figures.builders.parts import build_parts_figure
from evidencelab.figures.builders.predictions import build_predictions_figure
from evidencelab.figures.elements import Band, Bars, HeatMap, Line, Marker, Points, Span
from evidencelab.figures.export_options import ExportOptions
from evidencelab.figures.rendering.render import render_figure
from evidencelab.study.averaging import predict_run
from evidencelab.study.compare import compare_models
from evidencelab.study.exploration import curves
from evidencelab.study.prediction.predictions import Predictions
from evidencelab.study.settings import Settings

ALL_LAYERS = Layers(True, True, True, True, True, True, True)
BUILDERS = {
    "fit": build_fit_figure,
    "observed": build_observed_figure,
    "effects": effects.build_effects_figure,
    "response": effects.build_response_figure,
    "parts": build_parts_figure,
    "relevance": effects.build_relevance_figure,
    "profiles": evidence.build_profiles_figure,
    "surface": evidence.build_surface_figure,
    "split": evidence.build_split_figure,
}
# The mark types that every panel of a figure must have; a tuple allows either type.
REQUIRED_MARKS = {
    "fit": [Points, Line],
    "observed": [Points, Line],
    "effects": [(Line, Points)],
    "response": [Points, HeatMap],
    "parts": [(Points, Line)],
    "relevance": [Bars],
    "profiles": [Line, Marker],
    "surface": [HeatMap, Marker],
    "split": [Line, Band, Marker],
}
MESSAGES = {
    "response": "two numeric or date inputs",
    "parts": "is not a sum",
    "relevance": "several inputs",
    "surface": "has only σ_y",
    "split": "has no weights",
}
# The figures that do not apply to a kind of model, and so show a message.
ONE_TERM = {"parts"}
ONE_INPUT = {"response", "parts", "relevance"}
NO_WEIGHTS = {*ONE_INPUT, "surface", "split"}


@cache
def make_table(row_count=50):
    rng = np.random.default_rng(5)
    x, u = rng.uniform(1, 10, (2, row_count))
    noise, group = 0.2 * rng.standard_normal(row_count), np.arange(row_count) % 3
    columns = {
        "x": x,
        "u": u,
        "day": pd.Timestamp("2020-01-01") + pd.to_timedelta((30 * x).round(), unit="D"),
        "group": np.array(["a", "b", "c"])[group],
        "y": 8 + np.sin(x) + noise,
        "plane": 3 * x - u + 2 * group + noise,
        "exact": 2 * x + 1,
        "noise": noise,
        "bowl": x**2 - np.polyval(np.polyfit(x, x**2, 1), x),
        "ripple": np.sin(40 * x) + 0.1 * noise,
    }
    return load_frame(pd.DataFrame(columns))


@cache
def run_study(spec, target="y", inputs=("x",), row_count=50, **settings):
    return compare_models(make_table(row_count), Settings(target, inputs, (spec,), **settings))


def get_marks(figure, kind, panel=0):
    return [mark for mark in figure.panels[panel].marks if isinstance(mark, kind)]


def get_labelled_mark(figure, label):
    return next(mark for mark in figure.panels[0].marks if mark.label == label)


STUDIES = [
    ("constant", {}, NO_WEIGHTS),
    ("gp", {"inputs": ("day",), "excluded_rows": (1,)}, ONE_INPUT),
    ("rbf:6", {"logged": ("x",), "weights": "u"}, ONE_INPUT),
    ("linear", {"inputs": ("group",)}, ONE_INPUT),
    ("linear:ard", {"inputs": ("x", "u", "group")}, ONE_TERM),
    ("linear(x)+gp(u,group)", {"inputs": ("x", "u", "group"), "row_count": 20}, set()),
    ("poly:2,target=log", {"inputs": ("x", "u")}, ONE_TERM),
    ("poly:9", {"row_count": 5}, ONE_INPUT),
    ("gp", {"row_count": 3}, ONE_INPUT),
    ("constant", {"raw": True}, ONE_INPUT),
    ("linear", {"raw": True, "target": "exact"}, ONE_INPUT),
    ("gp", {"target": "exact"}, ONE_INPUT),
    ("gp", {"target": "noise"}, ONE_INPUT),
    ("gp:periodic", {"row_count": 30}, ONE_INPUT),
    ("gp:matern32", {"noise": 0.2, "row_count": 20}, ONE_INPUT),
    ("rbf:6,bandwidth=1e-4,sigma_w=2,sigma_y=0.3", {}, ONE_INPUT),
]


def has_finite_values(mark):
    match mark:
        case Points():
            return mark.y.size > 0 and np.isfinite([mark.x, mark.y]).all()
        case Marker():
            return np.isfinite([mark.x, mark.y]).all()
        case Line():  # NaN separates categories, and marks evidence beyond the signal-to-noise cap
            return mark.y.size > 0 and np.isfinite(mark.x + mark.y).mean() >= 0.5
        case Band():
            return np.isfinite(mark.x + mark.low + mark.high).mean() >= 0.5
        case Bars():
            return mark.values.size > 0 and np.isfinite(mark.values).all()
        case HeatMap():
            return np.isfinite(mark.values).mean() > 0.2


def assert_has_marks(figure, panels):
    assert figure.title and figure.caption and panels
    assert np.isfinite(compute_default_views(figure)).all()
    for panel in panels:
        assert panel.x.label and not panel.message
        for kind in REQUIRED_MARKS[figure.name]:
            marks = [mark for mark in panel.marks if isinstance(mark, kind)]
            assert any(map(has_finite_values, marks)), (figure.name, kind)


@pytest.mark.parametrize(("spec", "options", "placeholders"), STUDIES)
def test_builds_every_figure_for_each_study(spec, options, placeholders):
    run = run_study(spec, **options)
    figures = {name: build(run, spec) for name, build in BUILDERS.items()}
    full_surface = evidence.build_surface_figure(run, spec, full_range=True)
    for name, figure in (*figures.items(), ("surface", full_surface)):
        assert figure.name == name
        if name in placeholders:
            (panel,) = figure.panels
            assert MESSAGES[name] in panel.message and not panel.marks
        else:
            assert_has_marks(figure, figure.panels)
    assert np.isfinite(get_marks(figures["fit"], Line)[-1].y).all()
    for line in get_marks(figures["split"], Line):
        assert len(line.y) >= 5 and np.isfinite(line.y).all()
    for panel_index in range(len(figures["profiles"].panels)):
        assert np.isfinite(get_marks(figures["profiles"], Line, panel_index)[0].y).mean() > 0.5
    for model in (spec, "average"):
        figure = build_fit_figure(run, model, layers=ALL_LAYERS)
        if "partial dependence" in figure.caption:
            assert_has_marks(figure, figure.panels)
            figure = build_observed_figure(run, model, layers=ALL_LAYERS)
        fit_panel, residual_panel = figure.panels
        assert_has_marks(figure, [fit_panel])
        assert residual_panel.x == fit_panel.x
        assert has_finite_values(get_marks(figure, Points, 1)[0])


def test_fit_draws_mixture_bands_and_samples():
    run = run_study("gp", excluded_rows=(4,))
    figure = build_fit_figure(run, layers=Layers(posterior_draws=True))
    mean = get_labelled_mark(figure, "Mean")
    prediction = predict_run(run, mean.x[:, None], "gp")
    assert mean.y == pytest.approx(prediction.mean)
    for label, band in (("prediction", "observation"), ("credible", "function")):
        band_mark = get_labelled_mark(figure, f"95% {label} band")
        assert np.array([band_mark.low, band_mark.high]) == pytest.approx(
            np.array(prediction.interval(0.95, band))
        )
    draws = get_labelled_mark(figure, "Posterior draws").y
    assert (np.abs(draws - mean.y) < 5 * prediction.function_sd).all() and draws.std(0).all()
    used, excluded = get_marks(figure, Points)
    assert (len(used.rows), excluded.rows.tolist(), excluded.shape) == (49, [4], "ring")
    assert used.y == pytest.approx(run.table.frame["y"].to_numpy()[used.rows])


def test_axis_scale_matches_input_kind():
    assert (
        build_fit_figure(run_study("gp", inputs=("day",), excluded_rows=(1,))).panels[0].x.scale
        == "date"
    )
    assert build_fit_figure(run_study("linear", inputs=("group",))).panels[0].x.categories == (
        "a",
        "b",
        "c",
    )
    figure = build_fit_figure(run_study("rbf:6", logged=("x",), weights="u"))
    assert figure.panels[0].x.scale == "log"
    assert get_marks(figure, Points)[0].x == pytest.approx(make_table().frame["x"])


def test_plots_partial_residuals_for_several_model_inputs():
    run = run_study("linear", "plane", ("x", "u"))
    fitted_values, frame = predict_run(run, run.study.design.x, "linear").mean, run.table.frame
    assert get_marks(build_observed_figure(run), Points)[0].x == pytest.approx(fitted_values)
    figure = build_fit_figure(run)
    assert {panel.x.label for panel in figure.panels} == {"x", "u"}
    for index, panel in enumerate(figure.panels):
        points, line = get_marks(figure, Points, index)[0], get_marks(figure, Line, index)[-1]
        assert points.x == pytest.approx(frame[panel.x.label])
        residuals = points.y - np.interp(points.x, line.x, line.y)
        assert residuals == pytest.approx(run.study.design.y - fitted_values, abs=1e-6)
    figure = build_fit_figure(run_study("linear(u)", "plane", ("x", "u")), "linear(u)")
    assert figure.panels[0].x.label == "u" and len(get_marks(figure, Band)) == 2


def test_grid_resolves_narrow_bandwidth():
    figure = build_fit_figure(run_study("gp", "ripple", row_count=900))
    mean = get_labelled_mark(figure, "Mean")
    inside = np.linspace(1.1, 9.9, 5000)
    assert np.abs(np.interp(inside, mean.x, mean.y) - np.sin(40 * inside)).mean() < 0.05


def test_labels_sampled_rows(monkeypatch):
    monkeypatch.setattr(curves, "MAX_PREDICTION_CELLS", 1)
    points = get_marks(
        build_observed_figure(run_study("linear", "plane", ("x", "u"), 2500)), Points
    )[0]
    assert len(points.x) == 2000 and points.label.startswith("2,000 of 2,500 rows")


def test_weighted_bases_and_terms_sum_to_fit():
    values = (2.0, 0.3, 0.7)
    figure = build_fit_figure(run_study("rbf:6"), "rbf:6", values, ALL_LAYERS)
    assert "plug-in" in figure.title
    assert (
        np.ptp(
            get_labelled_mark(figure, "Weighted bases").y.sum(0)
            - get_labelled_mark(figure, "Mean").y
        )
        < 1e-9
    )
    run = run_study("linear+gp")
    parts = build_parts_figure(run)
    total = sum(get_marks(parts, Line, panel)[0].y for panel in (0, 1))
    assert np.ptp(total - get_labelled_mark(build_fit_figure(run, "linear+gp"), "Mean").y) < 0.02


def test_effects_surface_and_relevance_recover_a_plane():
    run = run_study("linear", "plane", ("x", "u", "group"))
    figure = effects.build_effects_figure(run)
    marks = {panel.x.label: panel.marks[-1] for panel in figure.panels}
    slopes = [np.polyfit(marks[name].x, marks[name].y, 1)[0] for name in ("x", "u")]
    assert slopes == pytest.approx([3, -1], 0.05)
    assert np.diff(marks["group"].y) == pytest.approx([2, 2], abs=0.2)
    heat_map = get_marks(effects.build_response_figure(run), HeatMap)[0]
    assert np.diff(heat_map.values[:2, 0]) / np.diff(heat_map.y[:2]) == pytest.approx(-1, 0.05)
    relevance = effects.build_relevance_figure(run)
    assert relevance.panels[0].y.categories == ("x", "u", "group")
    assert get_marks(relevance, Bars)[0].values[2] == pytest.approx(4, abs=0.3)


def test_profiles_and_split_mark_optimum():
    run = run_study("gp")
    fit, figure = run.result.best, evidence.build_profiles_figure(run)
    for panel, parameter in enumerate(fit.hyperparameters):
        assert get_marks(figure, Span, panel)[0].x == parameter.interval
        best = get_marks(figure, Marker, panel)[-1]
        assert (best.x, best.y) == (parameter.setting, fit.max_log_evidence)
    split = evidence.build_split_figure(run)
    (fits, total), (penalty,) = get_marks(split, Line), get_marks(split, Line, 1)
    assert fits.y - penalty.y == pytest.approx(total.y)
    assert total.y.max() == pytest.approx(fit.max_log_evidence, abs=1e-3)


def test_split_explains_axis_that_exceeds_cap():
    (panel,) = evidence.build_split_figure(run_study("gp", "exact"), "gp", 2).panels
    assert "Any change in ℓ alone" in panel.message


def test_labels_limit_instead_of_estimate():
    run = run_study("linear", "bowl")
    assert run.result.get_model("linear").sigma_w is None
    assert get_marks(evidence.build_profiles_figure(run, "linear"), Marker)[-1].text == "→ 0"


def test_sweep_renders_three_scores():
    figure = evidence.build_sweep_figure(run_study("poly:3"), "poly:3")
    assert sum(bool(points.label) for points in get_marks(figure, Points)) == 3
    assert b"Leave-one-out" in render_figure(figure, "svg", ExportOptions(width_mm=85))


@pytest.mark.parametrize(("spec", "scale"), [("linear:target=log", "log"), ("linear", "linear")])
def test_uses_log_axis_for_wide_log_target(spec, scale):
    frame = make_table().frame.assign(mass=lambda f: np.exp(f["x"] + f["noise"]))
    run = compare_models(load_frame(frame), Settings("mass", ("x",), (spec,)))
    fit, residual_panel = build_fit_figure(run, spec, layers=Layers(residuals=True)).panels
    observed = build_observed_figure(run, spec).panels[0]
    effect = effects.build_effects_figure(run, spec)
    axes = fit.y, residual_panel.y, observed.x, observed.y, effect.panels[0].y
    assert {axis.scale for axis in axes} == {scale}
    assert build_fit_figure(run_study(spec), spec).panels[0].y.scale == "linear"


def test_selects_effects_by_name_or_size():
    run = run_study("linear", "plane", ("u", "x", "group"))

    def get_x_labels(**options):
        return [panel.x.label for panel in effects.build_effects_figure(run, **options).panels]

    assert get_x_labels(max_panels=1) == ["x"]
    assert get_x_labels(names=("group", "u", "gone"), max_panels=1) == ["u", "group"]


def test_caption_lists_only_enabled_bands():
    caption = build_fit_figure(run_study("gp"), layers=Layers(observation_band=False)).caption
    assert "95% intervals for the function" in caption and "observation" not in caption


def test_scores_axis_excludes_distant_baseline():
    figure = build_scores_figure(run_study("linear", "plane", ("u", "x", "group")))
    assert figure.panels[0].y.categories == ("Linear",)
    assert compute_default_views(figure)[0][0][0] > 50


def test_single_prediction_includes_improbable_models():
    run = compare_models(
        make_table(), Settings("plane", ("x", "u", "group"), ("linear", "linear(x)"))
    )
    predictions = Predictions(run, make_table().frame[:1])
    names = (
        build_predictions_figure(predictions, predictions.to_frame(0.95), 0.95)
        .panels[0]
        .y.categories
    )
    assert [name[-6:] for name in names] == ["(>99%)", " (<1%)"]


def test_one_category_gets_a_curve_for_each_level():
    run = run_study("linear", "plane", ("x", "group"))
    lines = get_marks(build_fit_figure(run), Line)
    assert [line.label for line in lines] == ["group = a", "group = b", "group = c"]
    assert np.ptp(lines[2].y - lines[0].y) == pytest.approx(0, abs=1e-6)
    assert (lines[2].y > lines[0].y).all()


def test_level_curves_span_their_rows_when_the_model_logs_the_input():
    run = run_study("linear(log(x))+group(group)", "plane", ("x", "group"), groups=("group",))
    figure = build_fit_figure(run, "linear(log(x))+group(group)")
    assert figure.panels[0].x.scale == "log"
    for line, points in zip(get_marks(figure, Line)[:3], get_marks(figure, Points), strict=True):
        assert line.x[[0, -1]] == pytest.approx([points.x.min(), points.x.max()])


def test_comparison_of_runs_keeps_log_axes():
    x = np.geomspace(1, 1e4, 30)
    table = load_frame(pd.DataFrame({"x": x, "y": x**0.75 * np.exp(0.2 * np.sin(7 * x))}))
    specs = ("linear", "linear(log(x)):target=log")
    runs = [compare_models(table, Settings("y", models=(spec,))) for spec in specs]
    panel = build_runs_figure(runs).panels[0]
    assert (panel.x.scale, panel.y.scale) == ("log", "log")
