"""End-to-end studies on small tables that commonly break model comparison."""

import json
import multiprocessing

import msgspec
import numpy as np
import pandas as pd
import pytest

import evidencelab as el
from benchmarks import datasets
from evidencelab.study.result import Result


def make_noise_frame(row_count, input_count=1, seed=0):
    rng = np.random.default_rng(seed)
    return datasets.to_frame(rng.normal(size=(row_count, input_count)), rng.normal(size=row_count))


def make_line_frame(row_count=30, seed=0):
    frame = make_noise_frame(row_count, seed=seed)
    return frame.assign(y=frame.y + 2 * frame.x1)


def get_probabilities(result):
    return {model.spec: (model.probability, model.bic_probability or 0) for model in result.models}


def assert_same_probabilities(first, second):
    for spec, pair in get_probabilities(first).items():
        assert get_probabilities(second)[spec] == pytest.approx(pair, abs=1e-4), spec


def test_constant_model_ranks_first_on_pure_noise():
    win_count = sum(
        el.compare(make_noise_frame(50, seed=seed)).best.spec == "constant" for seed in range(100)
    )
    assert win_count >= 75


@pytest.mark.parametrize(
    ("make_frame", "models"),
    [
        (datasets.load_mcycle, None),
        (lambda: datasets.load_example_frame("nile"), None),
        (lambda: datasets.load_example_frame("penguins").iloc[::3], None),
        (
            lambda: datasets.load_mtcars()[["wt", "hp", "am", "mpg"]],
            ["gp:ard", "linear:ard", "linear+gp"],
        ),
    ],
)
def test_probabilities_are_invariant_to_units_order_and_level_names(make_frame, models):
    frame = make_frame()
    first = el.compare(frame, models=models)
    numeric = frame.select_dtypes("number").columns
    inputs = list(frame.columns[-2::-1])
    renamed = {
        name: frame[name].cat.rename_categories(lambda level: level[::-1])
        for name in frame.select_dtypes("category")
    }
    for changed in (
        frame.assign(**{name: frame[name] * 1e6 for name in numeric}),
        frame.assign(**{name: frame[name] * 1e-6 for name in numeric}),
        frame.assign(**{name: frame[name] + 1e9 for name in numeric}),
        frame.sample(frac=1, random_state=0)[[*inputs, frame.columns[-1]]].assign(**renamed),
    ):
        assert_same_probabilities(
            first, el.compare(changed, inputs=inputs, models=list(get_probabilities(first)))
        )


def test_predictions_scale_with_units():
    x, y = datasets.make_curve(60)
    original, transformed_result = (
        el.fit(x, y, "gp").predict(x),
        el.fit(x + 1e9, y * 1e6, "gp").predict(x + 1e9),
    )
    assert transformed_result.interval()[0] / 1e6 == pytest.approx(original.interval()[0], abs=1e-4)


def test_the_band_is_narrowest_in_the_middle_and_never_zero():
    x = np.linspace(80, 100, 21)
    sd = el.fit(x, x + np.random.default_rng(0).normal(size=21)).predict(x).function_sd
    assert x[sd.argmin()] == 90 and sd.min() > 0.1


def test_million_narrow_rbfs_rank_below_gp():
    rng = np.random.default_rng(0)
    x = rng.random(20)
    frame = pd.DataFrame({"x": x, "y": np.sin(6 * x) + 0.1 * rng.normal(size=20)})
    result = el.compare(frame, models=["rbf:1000000,bandwidth=1e-6", "gp"])
    assert result.best.spec == "gp" and result.best.probability > 0.99


def test_hundred_noise_inputs_give_no_evidence_and_nominal_coverage():
    coverages, log_bayes_factors = [], []
    for seed in range(15):
        frame = make_noise_frame(120, 100, seed)
        x, y = datasets.to_arrays(frame)
        result = el.compare(frame[:20])
        log_bayes_factors.append(result.best.log_evidence - result["constant"].log_evidence)
        low, high = el.fit(x[:20], y[:20]).predict(x[20:]).interval()
        coverages.append(np.mean((low < y[20:]) & (y[20:] < high)))
    assert max(log_bayes_factors) < 2
    assert 0.91 < np.mean(coverages) < 0.99


@pytest.mark.parametrize("seed", range(5))
def test_few_rbfs_on_noise_stay_on_the_scale_of_the_data(seed):
    x, y = datasets.to_arrays(make_noise_frame(60, 2, seed))
    grid = np.stack(np.meshgrid(*[np.linspace(-3, 3, 61)] * 2), axis=-1).reshape(-1, 2)
    assert np.abs(el.fit(x, y, "rbf:5").predict(np.vstack((x, grid))).mean).max() < 4


@pytest.mark.parametrize("row_count", [10, 200, 5000])
def test_an_exact_line_is_linear(row_count):
    x = np.linspace(0, 7, row_count)
    result = el.compare({"x": x, "y": 2 * x + 1})
    assert result.best.spec == "linear"
    assert "six digits" in result.best.notes[0]


def test_results_are_finite_with_tiny_noise():
    frame = make_noise_frame(2000)
    result = el.compare(frame.assign(y=np.sin(frame.x1) + 1e-5 * frame.y))
    json.dumps(result.to_dict(), allow_nan=False)
    assert result.best.log_evidence - result["constant"].log_evidence > 10_000
    assert sum(model.probability for model in result.models) == pytest.approx(1)
    assert result.best.sigma_y == pytest.approx(1e-5, rel=0.1)


def test_all_models_use_the_same_rows():
    frame = make_line_frame().assign(
        junk=np.where(np.arange(30) < 6, np.nan, np.cos(np.arange(30)))
    )
    result = el.compare(frame, target="y", inputs=["x1"], models=["linear", "linear(x1,junk)"])
    assert (result.rows_used, result.rows_dropped) == (24, 6)
    assert result["linear"].log_evidence == pytest.approx(
        el.fit(frame.x1[6:], frame.y[6:]).log_evidence
    )
    assert "6 rows are left out (junk is blank): rows 1, 2, 3, 4 and 2 more." in result.notes


def test_omits_identifier_sparse_and_constant_columns_with_note():
    frame = make_line_frame()
    frame.insert(0, "id", np.arange(1, 31))
    frame.insert(1, "rare", np.where(np.arange(30) < 4, np.arange(30) ** 2, np.nan))
    frame.insert(2, "flat", 3.0)
    result = el.compare(frame)
    assert (result.inputs, result.rows_used) == (["x1"], 30)
    assert all(any(f"“{name}”" in note for note in result.notes) for name in ("id", "rare", "flat"))
    single_input_result = el.compare(frame[["id", "y"]])
    assert single_input_result.inputs == ["id"] and "only input" in " ".join(
        single_input_result.notes
    )


def test_merges_duplicates_that_imply_zero_noise():
    frame = make_line_frame()
    copied = pd.concat([frame, frame[:4]])
    result = el.compare(copied)
    assert (result.best.spec, result.rows_used) == ("linear", 30)
    assert "(a copy of an earlier row): rows 31, 32, 33 and 34." in " ".join(result.notes)
    assert el.compare(copied, keep_copies=True).best.spec == "gp"
    assert el.compare(pd.concat([make_noise_frame(30, seed=1)] * 3)).best.spec == "constant"


def test_keeps_replicates_with_independent_noise():
    assert el.compare(datasets.load_cars()).rows_used == 50


def test_skewed_target_adds_log_models_in_any_units():
    frame = make_line_frame(80)
    frame = frame.assign(y=np.exp(frame.y / 2))
    result = el.compare(frame)
    assert result.best.spec.endswith("target=log") and len(result.models) == 14
    assert_same_probabilities(result, el.compare(frame.assign(y=100 * frame.y)))
    assert len(el.compare(frame.assign(y=frame.y - 1)).models) == 7


def test_standard_errors_act_as_weights_or_known_noise():
    frame = make_line_frame().assign(se=np.linspace(0.5, 2, 30))
    by_error = el.compare(frame, errors="se", models=["linear"])
    by_weight = el.compare(frame.assign(se=frame.se**-2), weights="se", models=["linear"])
    assert by_error.target == "y" and by_error.inputs == ["x1"]
    assert by_error.best.log_evidence == pytest.approx(by_weight.best.log_evidence)
    known_errors_result = el.compare(frame, errors="se", known_errors=True, models=["linear"])
    assert known_errors_result.best.sigma_y == pytest.approx(np.exp(np.log(frame.se).mean()))
    assert known_errors_result.best.least_squares.parameters == 2


def test_ranking_uses_rank_by_and_priors():
    frame = datasets.load_mcycle()
    assert el.compare(frame, rank_by="bic").best.spec == "rbf:10"
    maxima = [model.max_log_evidence for model in el.compare(frame, rank_by="maximised").models]
    assert maxima == sorted(maxima, reverse=True)
    uniform, weighted = el.compare(frame), el.compare(frame, priors={"gp": 10})
    odds = [
        result["gp"].probability / result["rbf:10"].probability for result in (uniform, weighted)
    ]
    assert weighted.best.spec == "gp" and odds[1] == pytest.approx(10 * odds[0])


def test_fixed_sigma_model_and_baseline_have_no_probability():
    result = el.compare(make_line_frame(), models=["linear:sigma_y=1"])
    assert result.best.spec == "linear:sigma_y=1"
    assert [model.probability for model in result.models] == [None, None]


@pytest.mark.parametrize(
    ("frame", "options", "expected_message"),
    [
        (make_line_frame().assign(y=2.0), {}, "“y” is constant"),
        (make_line_frame()[:2], {}, "too few"),
        (
            make_line_frame().assign(x1=[1.0, 2.0] + [np.nan] * 28),
            {"inputs": ["x1"]},
            "x1 is blank",
        ),
        (make_line_frame(), {"target": "Y"}, "no column “Y”"),
        (make_line_frame(), {"inputs": ["y"]}, "is the target"),
        (make_line_frame(), {"models": ["linear(w)"]}, "no column “w”"),
        (make_line_frame(), {"models": ["linear:target=log"]}, "no logarithm"),
        (make_line_frame(), {"logged": ["x1"]}, "cannot be logged"),
        (make_line_frame(), {"rank_by": "luck"}, "“luck”"),
        (make_line_frame(), {"priors": {"poly:9": 2}}, "not among the models"),
        (make_line_frame().assign(w=1.0), {"weights": "w", "errors": "w"}, "not both"),
        (make_line_frame(), {"known_errors": True}, "errors=None"),
        (make_line_frame(), {"excluded_rows": [30]}, "Row 31"),
        (make_line_frame()[["y"]], {}, "No column can serve"),
        (make_noise_frame(30, 40), {"models": ["poly:9"]}, "over the limit"),
        (make_noise_frame(30, 2), {"models": ["gp:periodic"]}, "one numeric or date input"),
    ],
)
def test_invalid_settings_raise_with_cause(frame, options, expected_message):
    with pytest.raises(el.InputError, match=expected_message):
        el.compare(frame, **options)


def test_result_round_trips_through_json():
    result = el.compare(
        datasets.load_example_frame("penguins")[::4], models=["rbf:9,ard", "linear+gp"]
    ).run.result
    assert msgspec.json.decode(msgspec.json.encode(result), type=Result) == result


def test_parallel_result_matches_serial_and_workers_exit():
    before = set(multiprocessing.active_children())
    assert (
        el.compare(make_line_frame(), jobs=2).to_dict() == el.compare(make_line_frame()).to_dict()
    )
    assert set(multiprocessing.active_children()) == before


def test_note_suggests_logging_skewed_input():
    mammals = datasets.load_r_dataset("MASS", "mammals", "brain")
    assert any("“body”" in note for note in el.compare(mammals, models=["linear"]).notes)
    logged = el.compare(mammals, logged=["body"])
    assert logged.best.spec == "linear:target=log" and not logged.notes
