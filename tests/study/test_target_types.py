import runpy
from copy import replace

import msgspec
import numpy as np
import pandas as pd
import pytest
from scipy.special import betaln, expit

import evidencelab as el
from evidencelab.data.target_type import TargetType
from evidencelab.reports.documents.methods import describe_methods
from evidencelab.study.defaults.target_resolution import build_target_notes
from evidencelab.study.editing import updates
from evidencelab.study.editing.settings_transfer import transfer_settings
from evidencelab.study.preparation import prepare_study
from evidencelab.study.privacy.redaction import find_used_cells, redact_result, redact_table
from evidencelab.study.result import Result
from evidencelab.study.run import Run
from evidencelab.study.settings import Settings
from evidencelab.study.summaries import run_diff

ROW_COUNT = 80


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    x = rng.normal(size=ROW_COUNT)
    size = rng.integers(3, 30, ROW_COUNT)
    level = x + rng.normal(0, 0.5, ROW_COUNT)
    return pd.DataFrame(
        {
            "x": x,
            "size": size,
            "hits": rng.binomial(size, expit(x)),
            "visits": rng.poisson(0.1 * size * np.exp(0.5 * x)),
            "level": np.where(level < -0.3, "<-0.3", level.round(4).astype(str)),
            "colour": np.array(["red", "green", "blue"])[np.digitize(level, [-0.5, 0.5])],
            "rain": np.where(rng.random(ROW_COUNT) < expit(2 * x), "yes", "no"),
        }
    )


@pytest.fixture(scope="module")
def table(frame):
    return el.load(frame)


def prepare_setup(table, **settings):
    return prepare_study(table, Settings(**settings)).setup


@pytest.mark.parametrize(
    ("settings", "target", "target_type"),
    [
        ({}, "rain", "binary"),
        ({"target": "colour"}, "colour", "category"),
        ({"target_type": "category"}, "colour", "category"),
        ({"target": "visits"}, "visits", "count"),
        ({"target": "visits", "target_type": "continuous"}, "visits", "continuous"),
        ({"target": "visits", "weights": "size"}, "visits", "continuous"),
        ({"target": "visits", "noise": 1.0}, "visits", "continuous"),
        ({"target": "visits", "raw": True}, "visits", "continuous"),
        ({"target": "visits", "models": ("linear:sigma_y=1",)}, "visits", "continuous"),
        ({"target": "visits", "models": ("gp:likelihood=student",)}, "visits", "continuous"),
        ({"target": "size", "models": ("linear:likelihood=poisson",)}, "size", "count"),
        ({"target": "hits", "trials": "size"}, "hits", "binary"),
        ({"models": ("linear:target=log",)}, "level", "continuous"),
    ],
)
def test_target_and_type_are_resolved(table, settings, target, target_type):
    setup = prepare_setup(table, **settings)
    assert (setup.target, setup.target_type) == (target, target_type)
    assert prepare_study(table, setup.settings).setup == setup


@pytest.mark.parametrize(
    ("changes", "settings", "message"),
    [
        ({"visits": -1}, {"target_type": "count"}, "is -1 in row 3, but a count cannot be neg"),
        ({"visits": 1.5}, {"exposure": "size"}, "is 1.5 in row 3, but a count cannot be frac"),
        ({"visits": 31}, {"trials": "size"}, "Row 3 has more successes"),
        ({"size": -2}, {"exposure": "size"}, "“size” is not a positive number in row 3"),
        ({"colour": "pink"}, {"target": "colour"}, "class “pink” of “colour” has only one row"),
        ({}, {"target_type": "binary"}, "A binary target has two values"),
        ({}, {"target": "level", "target_type": "category"}, "over the limit of 20 classes"),
        ({}, {"target": "rain", "target_type": "count"}, "does not hold numbers"),
        ({}, {"target_type": "ordinal"}, "target_type must be one of"),
        ({}, {"trials": "size", "exposure": "size"}, "one target type"),
        ({}, {"target_type": "count", "weights": "size"}, "one target type"),
        ({}, {"models": ["gp:likelihood=poisson", "gp:likelihood=student"]}, "one target type"),
    ],
)
def test_invalid_target_is_refused(frame, changes, settings, message):
    changed = frame.astype({"visits": float})
    for name, value in changes.items():
        changed.loc[2, name] = value
    with pytest.raises(el.InputError, match=message):
        el.compare(changed, **{"target": "visits", "inputs": ["x"]} | settings)


def test_binary_result_has_the_exact_baseline_and_one_model_for_both_spellings(frame):
    specs = ["linear:likelihood=bernoulli", "linear"]
    result = el.compare(frame, "rain", ["x"], specs, priors={"linear": 2})
    success_count = (frame["rain"] == "yes").sum()
    expected = betaln(success_count, ROW_COUNT - success_count)
    assert result["constant"].log_evidence == pytest.approx(expected, abs=0.01)
    assert len(result.models) == 2
    assert result[specs[0]] is result[specs[1]] is result.best
    assert result.best.sigma_y is None
    assert result.classes == ("no", "yes")
    assert "the positive class is “yes”" in " ".join(result.notes)


def test_likelihoods_with_equal_evidence_are_not_equivalent(frame):
    specs = ["linear", "linear:likelihood=student,df=1000", "poly:1,likelihood=student,df=1000"]
    result = el.compare(frame, "x", ["hits"], specs)
    assert [result[spec].equivalent_to or None for spec in specs] == [None, None, specs[1]]


def test_separating_input_is_kept_and_recoding_is_omitted(frame):
    is_high = frame["x"] > 0
    columns = frame[["x", "size"]].assign(copy=is_high * 1.0, high=is_high)
    setup = prepare_setup(el.load(columns))
    assert (setup.settings.inputs, setup.leakage.omitted) == (("x", "size"), ("copy",))


def test_failures_are_omitted_beside_trials(frame):
    columns = frame[["x", "size", "hits"]].assign(misses=frame["size"] - frame["hits"])
    setup = prepare_setup(el.load(columns), target="hits", trials="size")
    assert (setup.settings.inputs, setup.leakage.omitted) == (("x",), ("misses",))


def test_default_softmax_models_shrink_with_the_number_of_classes():
    rng = np.random.default_rng(0)
    inputs = pd.DataFrame(rng.normal(size=(400, 4)), columns=list("abcd"))
    models = {
        class_count: prepare_setup(
            el.load(inputs.assign(y=rng.integers(class_count, size=400))),
            target="y",
            target_type="category",
        ).settings.models
        for class_count in (3, 6, 20)
    }
    assert models == {
        3: ("constant", "linear", "poly:2", "rbf:50", "gp"),
        6: ("constant", "linear", "poly:2", "rbf:30"),
        20: ("constant", "linear"),
    }


def test_repeated_binary_rows_are_all_used():
    columns = {"dose": [1, 2, 3, 4] * 10, "dead": [0, 0, 1, 1] * 10}
    assert el.compare(columns, models=["linear"]).rows_used == 40


def test_record_without_a_type_stays_continuous(table):
    run = el.compare(table, "visits", ["x"], ["linear"], target_type="continuous").run
    stored = msgspec.json.encode(run.result)
    assert b"target_type" not in stored
    reopened = Run(table, msgspec.json.decode(stored, type=Result))
    assert msgspec.json.encode(reopened.result) == stored
    assert reopened.study.design.target_type == "continuous"
    assert prepare_study(table, reopened.result.settings).setup == run.result.setup


@pytest.mark.parametrize(
    ("settings", "sentence"),
    [
        ({"target": "rain"}, "the log odds that rain is yes"),
        ({"target": "hits", "trials": "size"}, "binomial out of size"),
        ({"target": "visits", "exposure": "size"}, "mean count is size times"),
        ({"target": "visits", "target_type": "continuous"}, "independent Gaussian noise"),
        ({"target": "colour"}, "blue, green and red"),
        ({"target": "level"}, "censored in"),
    ],
)
def test_run_is_stored_reduced_scripted_and_described(table, tmp_path, settings, sentence):
    result = el.compare(table, inputs=["x"], models=["linear"], **settings)
    run = result.run
    assert msgspec.json.decode(msgspec.json.encode(run.result), type=Result) == run.result
    assert sentence in " ".join(paragraph.text for paragraph in describe_methods(run.result))
    reduced = Run(redact_table(table, find_used_cells([run])), redact_result(run))
    target_notes = build_target_notes(run.study.design, run.result.settings)
    assert set(target_notes) <= set(reduced.result.setup.notes)
    for name in ("y", "sizes", "censoring"):
        assert np.array_equal(getattr(reduced.study.design, name), getattr(run.study.design, name))
    repeated = runpy.run_path(result.save_script(tmp_path / "repeat.py"))["result"]
    assert repeated.target_type == result.target_type
    assert repeated.best.log_evidence == pytest.approx(result.best.log_evidence, abs=1e-6)


def test_runs_of_different_types_are_not_ranked_together(table):
    runs = [
        el.compare(table, "visits", ["x"], ["linear"], target_type=target_type).run
        for target_type in ("count", "continuous")
    ]
    assert "different target types" in run_diff.get_incomparability_reason(runs)
    differences = {entry.name: entry.values for entry in run_diff.find_differences(runs)}
    assert differences["Target type"] == ("count", "continuous")


def test_edits_remove_settings_of_another_type(table):
    models = ("constant", "linear", "linear:likelihood=student")
    settings = Settings(target="visits", inputs=("x", "size"), models=models, noise=1.0)
    counts = updates.set_target_type(table, settings, TargetType.COUNT, "size")
    expected = Settings(target="visits", inputs=("x",), models=models[:2])
    assert counts == replace(expected, target_type="count", exposure="size")
    assert updates.set_target(table, counts, "rain") == replace(expected, target="rain")
    assert updates.set_target(table, settings, "rain").models == models[:2]


def test_reloaded_table_keeps_a_text_target_and_drops_a_missing_exposure(frame, table):
    new_table = el.load(frame.drop(columns="size"))
    assert transfer_settings(Settings(target="rain"), table, new_table)[0].target == "rain"
    settings, notes = transfer_settings(Settings("visits", exposure="size"), table, new_table)
    assert (settings, notes) == (Settings("visits"), ["The settings for “size” no longer apply."])
