import numpy as np
import pandas as pd
import pytest

import evidencelab as el
from evidencelab.api.methods.predictions import predict_new_rows
from evidencelab.figures.builders.checks import (
    build_coefficients_figure,
    build_qq_figure,
    build_residuals_figure,
)
from evidencelab.figures.builders.predictions import build_predictions_figure
from evidencelab.figures.elements import Points
from evidencelab.reports.tables.checks import (
    build_checks_table,
    build_coefficients_table,
    build_predictions_table,
)


def make_frame(row_count=40):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.uniform(1, 5, (row_count, 3)), columns=["a", "b", "w"])
    frame["g"] = np.resize(["p", "q"], row_count)
    frame["when"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.permutation(row_count), "D")
    return frame.assign(y=5 + frame.a + np.sin(frame.b) + 0.2 * rng.normal(size=row_count))


def get_points(figure):
    return [mark for mark in figure.panels[0].marks if isinstance(mark, Points)]


def test_residuals_use_log_axis_for_skewed_input():
    frame = make_frame().assign(mass=np.geomspace(0.01, 1e4, 40))
    run = el.compare(frame, "y", inputs=["a", "mass"], models=["linear"]).run
    figures = [build_residuals_figure(run, None, name) for name in ("a", "mass")]
    assert [figure.panels[0].x.scale for figure in figures] == ["linear", "log"]


def test_class_prediction_has_interval_per_class():
    frame = make_frame().assign(kind=lambda table: pd.qcut(table.y, 3, ["low", "mid", "top"]))
    result = el.compare(frame, "kind", inputs=["a"], models=["linear"])
    predictions = result.predict(frame[["a"]].head(1))
    (points,) = get_points(build_predictions_figure(predictions, predictions.to_frame(0.9), 0.9))
    low, high = points.x_interval
    assert ((low < points.x) & (points.x < high)).all()
    index = points.x.argmax()
    assert (low[index], high[index]) == pytest.approx(np.concatenate(predictions.interval(0.9)))


def test_marks_outlier_at_its_row():
    frame = make_frame()
    frame.loc[11, "y"] += 8
    run = el.compare(frame, "y", ["a", "b"], ["linear"], excluded_rows=[0]).run
    all_points, outlier = get_points(build_residuals_figure(run, "linear", "b"))
    assert all_points.x == pytest.approx(frame.b[all_points.rows])
    assert (outlier.rows.tolist(), outlier.x[0]) == ([11], frame.b[11])
    ordered = get_points(build_qq_figure(run, "linear"))[0]
    assert ordered.rows[-1] == 11 and (np.diff(ordered.y) >= 0).all()


def test_coefficients_are_drawn_per_standard_deviation():
    frame = make_frame()
    run = el.compare(frame, "y", ["a"], ["linear"]).run
    slope = np.polyfit(frame.a, frame.y, 1)[0]
    assert get_points(build_coefficients_figure(run))[1].x == pytest.approx(
        [slope * frame.a.std(ddof=0)]
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("row_count", "inputs", "spec", "options"),
    [
        (3, ["a"], "poly:9", {}),
        (6, ["a", "b", "g", "when"], "poly:3", {}),
        (2, ["a"], "linear", {"raw": True}),
        (40, ["g"], "gp", {}),
        (40, ["g"], "linear", {"raw": True}),
        (40, ["when"], "rbf:60", {}),
        (40, ["when"], "gp:periodic", {}),
        (40, ["a"], "gp:matern52,target=log", {"logged": ["a"]}),
        (40, ["a", "b"], "rbf:8,ard", {"weights": "w"}),
        (40, ["a", "b"], "linear(a)+gp(b)", {"noise": 0.2}),
        (40, ["a", "b"], "linear(a)+rbf(b):4", {"raw": True}),
        (40, ["a", "g"], "linear:sigma_w=1,sigma_y=0.5", {}),
        (40, [], "constant", {}),
    ],
)
def test_builds_checks_and_predictions_for_each_study(row_count, inputs, spec, options):
    frame = make_frame(row_count)
    run = el.compare(frame, "y", inputs, [spec], **options).run
    for model in (spec, "constant"):
        assert all(row.cells[2].text.endswith(".") for row in build_checks_table(run, model).rows)
        table = build_coefficients_table(run, model)
        assert bool(table.rows) == (not model.startswith("gp"))
        figures = [
            build(run, model)
            for build in (build_residuals_figure, build_qq_figure, build_coefficients_figure)
        ]
        for new_rows in (frame[:1], frame):
            predictions = predict_new_rows(run, new_rows, model)
            result = predictions.to_frame()
            assert (result.lower < result.prediction).all() and not predictions.extrapolated.any()
            assert len(build_predictions_table(result, inputs, 0.95).rows) == len(new_rows)
            figures.append(build_predictions_figure(predictions, result, 0.95))
        has_no_terms = model.startswith("gp") or model == "constant"
        placeholders = [figure.name for figure in figures if figure.panels[0].message]
        assert placeholders == ["coefficients"] * has_no_terms
        for figure in figures:
            if figure.name not in placeholders:
                points = get_points(figure)[0]
                assert points.y.size and np.isfinite([points.x, points.y]).all(), figure.name
