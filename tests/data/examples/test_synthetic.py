import numpy as np
import pytest

from evidencelab.data.examples.registry import EXAMPLES, find_example, load_example
from evidencelab.data.examples.synthetic import NARROW_RBF_SPEC, SYNTHETIC_DATASETS
from evidencelab.figures.builders.classifiers import build_classifiers_figure
from evidencelab.figures.builders.fit import Layers, build_fit_figure
from evidencelab.study.analyses.classifiers import compare_classifiers
from evidencelab.study.analyses.sequential.switch import compute_switch
from evidencelab.study.compare import compare_models
from evidencelab.study.settings import Settings


def run_example(key, **settings):
    return compare_models(
        load_example(key), Settings(EXAMPLES[key].target, models=EXAMPLES[key].models, **settings)
    )


def predict_at(run, spec, x):
    return run.get_predictor(spec).predict(np.asarray(x, float)[:, None])


@pytest.mark.parametrize("dataset", SYNTHETIC_DATASETS, ids=lambda dataset: dataset.key)
def test_synthetic_dataset_is_registered_with_two_sentence_description(dataset):
    assert find_example(load_example(dataset.key)).generated
    assert dataset.description.count(". ") == 1
    assert dataset.focus in dataset.models


@pytest.mark.parametrize("key", EXAMPLES)
def test_thumbnail_matches_example_column(key):
    frame = load_example(key).frame
    expected = frame["precipitation"] if key == "rain" else frame.iloc[:, -1].dropna()
    expected = expected == "narrow" if key == "classes" else expected
    np.testing.assert_allclose(EXAMPLES[key].get_thumbnail_points()[1], expected)


def test_rain_target_is_next_day_precipitation():
    frame = load_example("rain").frame
    assert frame.shape == (1460, 5)
    assert list(frame["rain_tomorrow"][:-1] == "yes") == list(frame["precipitation"][1:] > 0)


def test_linear_band_excludes_true_function_on_bend():
    run, x = run_example("bend"), np.linspace(0, 10, 200)
    linear_prediction = predict_at(run, "linear", x)
    is_outside_band = (
        np.abs(linear_prediction.mean - (np.abs(x - 4) + 0.5 * x))
        > 2 * linear_prediction.function_sd
    )
    assert is_outside_band.mean() > 0.8
    assert run.result.get_model("linear").probability < 1e-20


def test_ninth_degree_polynomial_on_five_points_has_wide_bands():
    run, midpoints = run_example("five-points"), [0.5, 1.5, 2.5, 3.5]
    assert run.result.get_model("poly:9").bic is None
    assert run.result.verdict.leaders == ("linear",)
    assert (
        predict_at(run, "poly:9", midpoints).function_sd
        > 2 * predict_at(run, "linear", midpoints).function_sd
    ).all()


def test_narrow_bases_match_constant_model():
    run, midpoints = run_example("narrow"), (np.arange(19) + 0.5) / 19
    result = run.result
    assert result.get_model(NARROW_RBF_SPEC).log_evidence == pytest.approx(
        result.get_model("constant").log_evidence, abs=0.5
    )
    assert (
        np.ptp(predict_at(run, NARROW_RBF_SPEC, midpoints).mean)
        < 0.05
        < 1.5
        < np.ptp(predict_at(run, "rbf:200", midpoints).mean)
    )
    assert result.verdict.leaders == ("rbf:200",)


def test_only_maximised_evidence_overfits_noise():
    assert run_example("noise").result.verdict.leaders == ("constant",)
    by_maximum = run_example("noise", rank_by="maximised").result
    assert by_maximum.best.spec == "rbf:30"
    assert "constant" not in by_maximum.verdict.leaders


def test_bic_and_the_evidence_disagree():
    result = run_example("disagreement").result
    assert result.get_model("rbf:20").probability > 0.9
    assert result.get_model("linear").bic_probability > 0.9
    assert result.get_model("rbf:20").effective_weights < 10


def test_evidence_catches_up_long_after_prediction():
    switch = compute_switch(run_example("catch-up"))
    model, rival, prediction_rows, switch_rows, evidence_rows = switch.catch_up
    assert (model, rival) == ("poly:9", "linear")
    assert prediction_rows < switch_rows < evidence_rows - 100
    assert switch.log_probability > switch.model_average_log_probability + 10


def find_true_curves(figure):
    return [mark for mark in figure.panels[0].marks if mark.label == "True curve"]


def test_only_separate_variances_give_extremes_to_broad_class():
    run = run_example("classes")
    best, shared = compare_classifiers(run).classifiers
    assert best.covariance == "separate"
    assert best.log_loss < 0.6 * shared.log_loss
    figure = build_classifiers_figure(run)
    shared_line, separate_line = (panel.marks[1] for panel in figure.panels)
    assert shared_line.y[-1] > 0.5 > 0.01 > separate_line.y[-1]
    assert np.abs(separate_line.y - find_true_curves(figure)[0].y).max() < 0.2


def test_dose_response_fit_follows_true_curve():
    run = run_example("dose-response")
    assert run.result.verdict.leaders == ("curve:logistic4",)
    (true_curve,) = find_true_curves(build_fit_figure(run))
    assert np.abs(predict_at(run, None, true_curve.x).mean - true_curve.y).max() < 5
    assert not find_true_curves(build_fit_figure(run, layers=Layers(true_curve=False)))


def test_true_curve_is_omitted_for_another_target():
    run = compare_models(load_example("bend"), Settings("x", models=("linear",)))
    assert not find_true_curves(build_fit_figure(run))
