from functools import cache

import numpy as np
import pandas as pd
import pytest
import reference

from evidencelab.api.methods import explore as api
from evidencelab.data.readers.load import load_frame
from evidencelab.errors import InputError
from evidencelab.inference.engines import select_engine
from evidencelab.models.model import Model
from evidencelab.models.spec import parse_spec
from evidencelab.study.compare import compare_models
from evidencelab.study.exploration import coordinates
from evidencelab.study.exploration.curves import PlotModel, build_varied_rows
from evidencelab.study.exploration.evaluators import compute_score
from evidencelab.study.exploration.evidence_grids import (
    compute_evidence_profile,
    compute_evidence_surface,
    describe_free_parameters,
)
from evidencelab.study.exploration.plot_target import Curve
from evidencelab.study.exploration.ratio_table import build_ratio_table, interpolate_table
from evidencelab.study.progress import run_with_progress
from evidencelab.study.run import Run
from evidencelab.study.settings import Settings


def make_sine_frame(row_count=60, cycles=1.5):
    rng = np.random.default_rng(3)
    x, x2 = rng.uniform(0, 10, (2, row_count))
    y = 9 + np.sin(0.628 * cycles * x) + 0.1 * x2 + 0.2 * rng.standard_normal(row_count)
    return pd.DataFrame({"x": x, "other": x2, "w": rng.uniform(0.5, 2, row_count), "y": y})


@cache
def run_study(*models, row_count=60, cycles=1.5, inputs=("x",), **settings):
    return compare_models(
        load_frame(make_sine_frame(row_count, cycles)), Settings("y", inputs, models, **settings)
    )


def fit_pinned_model(run, spec, values, pinned_indices):
    fit = run.result.get_model(spec)
    pinned_spec = coordinates.build_pinned_spec(fit, values, pinned_indices)
    return select_engine(Model(pinned_spec, run.study.design, fit.centres)).fit_model()


def get_optimum_values(run, spec):
    return np.array(coordinates.get_settings(run.result.get_model(spec).hyperparameters))


CASES = {
    "features": ("rbf:8", {}),
    "banded": ("gp", {"row_count": 400, "cycles": 25}),
    "markov": ("gp:matern32", {"row_count": 220}),
    "kernel": ("gp:matern32", {"row_count": 120, "inputs": ("x", "other")}),
    "log target": ("poly:3,target=log", {}),
    "sum": ("linear+gp", {}),
    "several inputs": ("gp:ard", {"inputs": ("x", "other")}),
    "weights": ("rbf:8", {"weights": "w"}),
    "raw": ("poly:2", {"raw": True}),
    "known noise": ("gp", {"noise": 0.3}),
    "constant": ("constant", {}),
}


@pytest.mark.parametrize("case", CASES)
def test_ratio_table_matches_pinned_fit(case):
    spec, options = CASES[case]
    run = run_study(spec, **options)
    fit, start = run.result.get_model(spec), get_optimum_values(run, spec)
    if case in ("banded", "markov", "kernel"):
        assert run.get_engine(spec).solver.create_plan(fit.optimum.point).backend.name == case
    wide = build_ratio_table(run, spec, tuple(start), wide=True)
    assert wide.evaluate_at(tuple(start)).score.log_evidence == pytest.approx(
        fit.max_log_evidence, abs=1e-4
    )
    for signal, noise in ((0.037, 1.9), (13.0, 0.61)):
        factors = [
            {"sigma_w": signal, "sigma_y": noise}.get(parameter.name, 1)
            for parameter in fit.hyperparameters
        ]
        values = tuple((start * factors).tolist())
        expected = fit_pinned_model(run, spec, values, range(len(values)))
        plot_model, plot_data = PlotModel(run, spec), wide.plot_data
        for table in (wide, build_ratio_table(run, spec, values, wide=False)):
            assert table.covers_values(values)
            actual = table.evaluate_at(values)
            assert actual.score.log_evidence == pytest.approx(expected.optimum.value, abs=2e-3)
            fitted_values = expected.predictor.predict(
                plot_model.select_model_columns(plot_data.x)
            ).mean
            assert actual.fitted == pytest.approx(
                fitted_values, abs=1e-4 if table is wide else 0.03
            )
            if plot_data.input:
                x = plot_model.select_model_columns(
                    build_varied_rows(run.study.design, {plot_data.input: plot_data.grid})
                )
                curve = Curve.from_prediction(expected.predictor.predict(x))
                for band in ("function", "observation"):
                    expected_bounds = np.array(getattr(curve, band))
                    assert np.array(getattr(actual.curve, band)) == pytest.approx(
                        expected_bounds, abs=2e-4
                    )


def test_table_does_not_cover_other_bandwidths_or_variance_ratios():
    run = run_study("linear+gp")
    start = get_optimum_values(run, "linear+gp")
    table = build_ratio_table(run, "linear+gp", tuple(start), wide=True)
    for factors in ([1, 1, 1, 1.01], [1, 1.01, 1, 1], [1, 1, 1e-9, 1]):
        assert not table.covers_values(tuple(start * factors))


def test_fit_and_penalty_match_the_dense_formulas():
    run, frame = run_study("gp"), make_sine_frame()
    x, y = frame[["x"]].to_numpy(), frame["y"].to_numpy()
    kernel = 1.7**2 * reference.compute_squared_exponential(x, x, 0.8)
    score = api.evaluate_evidence(run, {"sigma_w": 1.7, "sigma_y": 0.4, "bandwidth": 0.8}, "gp")
    centring = np.eye(60) - 1 / 60
    penalty = np.linalg.slogdet(np.eye(60) + centring @ kernel @ centring / 0.16)[1] / 2
    assert score.penalty == pytest.approx(penalty)
    assert score.fit - penalty == pytest.approx(
        reference.compute_log_evidence(kernel + 0.16 * np.eye(60), y)
    )


@pytest.mark.parametrize("case", ["features", "banded", "log target", "raw", "known noise"])
def test_profiles_hold_the_bandwidth_and_reoptimise_the_free_sigmas(case):
    spec, options = CASES[case]
    run = run_study(spec, **options)
    fit, start = run.result.get_model(spec), get_optimum_values(run, spec)
    pinned_indices = {
        i
        for i, parameter in enumerate(fit.hyperparameters)
        if parameter.pinned or parameter.name == "bandwidth"
    }
    for index, parameter in enumerate(fit.hyperparameters):
        profile = compute_evidence_profile(run, spec, index)
        settings, actual = np.array(profile.settings), np.array(profile.log_evidence, float)
        if not parameter.pinned:
            assert np.nanmax(actual) == pytest.approx(fit.max_log_evidence, abs=0.01)
        if parameter.searched:
            assert settings[[0, -1]] == pytest.approx(parameter.searched)
        for factor in (0.6, 1.5):
            nearest_index, values = (
                np.abs(np.log(settings / start[index] / factor)).argmin(),
                start.copy(),
            )
            values[index] = settings[nearest_index]
            expected = fit_pinned_model(
                run, spec, tuple(values.tolist()), pinned_indices | {index}
            ).optimum.value
            assert actual[nearest_index] == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize(
    ("spec", "axes"), [("gp", (2, 0)), ("gp", (0, 1)), ("gp", (2, 1)), ("linear+gp", (3, 1))]
)
def test_surface_cell_matches_direct_evaluation(spec, axes):
    run = run_study(spec)
    fit, surface = run.result.get_model(spec), compute_evidence_surface(run, spec, *axes, False)
    assert np.nanmax(np.array(surface.log_evidence, float)) <= fit.max_log_evidence + 1e-3
    for x_index, y_index in ((10, 20), (25, 14)):
        values = surface.interpolate_values(fit, axes, surface.x[x_index], surface.y[y_index])
        surface_value = surface.log_evidence[y_index][x_index]
        assert compute_score(run, spec, values).log_evidence == pytest.approx(
            surface_value, abs=5e-3
        )


def test_description_lists_free_and_fixed_parameters():
    fit = run_study("gp").result.get_model("gp")
    assert describe_free_parameters(fit, [2]) == "σ_w and σ_y re-optimised"
    assert describe_free_parameters(fit, [0]).split() == ["σ_y", "re-optimised;", "ℓ", "fixed"]
    known_noise_fit = run_study("gp", noise=0.3).result.get_model("gp")
    description = describe_free_parameters(known_noise_fit, [2])
    assert description.split() == ["σ_w", "re-optimised;", "σ_y", "fixed"]
    sum_fit = run_study("linear+gp").result.get_model("linear+gp")
    assert describe_free_parameters(sum_fit, [3]) == "only overall σ_w and σ_y free"


def test_optimising_free_parameters_matches_pinned_spec():
    run = run_study("gp", "gp:bandwidth=0.5")
    actual = coordinates.optimise_free_parameters(run, "gp", (7.0, 7.0, 0.5), {2})
    assert coordinates.get_settings(actual) == pytest.approx(
        get_optimum_values(run, "gp:bandwidth=0.5")
    )
    released = coordinates.optimise_free_parameters(run, "gp:bandwidth=0.5", (7.0, 7.0, 0.5), ())
    assert coordinates.get_settings(released) == pytest.approx(
        get_optimum_values(run, "gp"), rel=1e-2
    )


def test_pinned_spec_assigns_values_per_input_and_omits_known_noise():
    fit = run_study("gp:ard", inputs=("x", "other")).result.get_model("gp:ard")
    spec = coordinates.build_pinned_spec(fit, (1.0, 2.0, 3.0, 4.0), {1, 3})
    assert spec == parse_spec("gp:ard,bandwidth=auto/4,sigma_y=2")
    fit = run_study("gp", noise=0.3).result.get_model("gp")
    assert str(coordinates.build_pinned_spec(fit, (1.0, 0.3, 2.0), {1, 2})) == "gp:bandwidth=2"


def test_the_sweep_matches_the_ranking():
    run = run_study("poly:4", "rbf:8")
    constant = run.result.get_model("constant")
    for family, size in (("poly", 4), ("rbf", 8)):
        fit = run.result.get_model(f"{family}:{size}")
        actual = api.tabulate_size_sweep(run, model=fit.spec).loc[size]
        assert actual["log_evidence"] == pytest.approx(fit.log_evidence - constant.log_evidence)
        assert actual["bic"] == pytest.approx((constant.bic - fit.bic) / 2)
    sweep = api.tabulate_size_sweep(run, "poly", "poly:4")
    assert sweep["leave_one_out"][1] < 5 < 20 < sweep["leave_one_out"][5]


def test_analyses_are_cached_and_report_progress():
    original_run = run_study("gp")
    run, reports = Run(original_run.table, original_run.result), []
    profile = run_with_progress(run, compute_evidence_profile, "gp", 2, progress=reports.append)
    assert reports == sorted(reports) and reports[-1] > 0.9
    assert (
        compute_evidence_profile.get_cached(
            Run(run.table, run.result, run.analysis_records), "gp", 2
        )
        == profile
    )
    assert api.tabulate_profile(run, "bandwidth", "gp")["log_evidence"].max() == pytest.approx(
        run.result.get_model("gp").max_log_evidence, abs=1e-3
    )


def test_invalid_arguments_raise_input_error():
    run = run_study("gp")
    with pytest.raises(InputError, match="choose from sigma_w, sigma_y, bandwidth"):
        api.tabulate_profile(run, "period", "gp")
    with pytest.raises(InputError, match="two different"):
        api.tabulate_surface(run, "sigma_y", "sigma_y", "gp")
    with pytest.raises(InputError, match="positive"):
        api.evaluate_evidence(run, {"sigma_y": -1})
    with pytest.raises(InputError, match="poly and rbf"):
        api.tabulate_size_sweep(run, "gp")


def test_interpolation_is_exact_for_polynomials_and_clamped_outside_grid():
    grid, points = np.linspace(-2, 3, 21), np.array([-1.97, 0.3, 2.99])
    assert interpolate_table(grid, grid**7, points) == pytest.approx(points**7)
    assert interpolate_table(grid, grid**2, np.array([-9.0, 9.0])) == pytest.approx([4, 9])
