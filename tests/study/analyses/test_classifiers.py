import io
import json

import numpy as np
import pandas as pd
import pytest

import evidencelab as el
from evidencelab.cli.main import run_command
from evidencelab.errors import InputError
from evidencelab.study.analyses.classifiers import compare_classifiers, describe_classifiers

MODELS = ["constant", "linear"]


def create_frame(spread_ratio=1.0, row_count=200):
    rng = np.random.default_rng(0)
    is_yes = rng.random(row_count) < 0.5
    x = rng.normal(size=(row_count, 2)) * np.where(is_yes, spread_ratio, 1)[:, None]
    return pd.DataFrame(x + is_yes[:, None], columns=["a", "b"]).assign(
        group=rng.choice(["u", "v", "w"], row_count), y=np.where(is_yes, "yes", "no")
    )


@pytest.fixture(scope="module")
def comparison():
    return el.compare(create_frame(spread_ratio=4), "y", models=MODELS)


def test_classifiers_do_not_share_ranking_probabilities(comparison):
    table = comparison.classifiers()
    assert table.log_loss.is_monotonic_increasing
    assert table.classifier_probability.sum() == pytest.approx(1)
    assert table.loc[MODELS, ["joint_log_evidence", "classifier_probability"]].isna().all(axis=None)
    assert sum(comparison[spec].probability for spec in MODELS) == pytest.approx(1)
    expected = -comparison.criteria().loo_log_density[MODELS] / 200
    assert list(table.log_loss[MODELS]) == pytest.approx(list(expected))


def test_verdict_depends_on_standard_error(comparison):
    assert "predicts better than" in describe_classifiers(comparison.run)
    equal_spread = el.compare(create_frame(), "y", models=MODELS)
    assert "about as well as" in describe_classifiers(equal_spread.run)


def test_predictions_keep_invalid_rows_and_match_names(comparison):
    rows = pd.DataFrame({"group": ["u", "u", "z", "v"], "b": [0, 9, 0, None], "a": [0, -9, 0, 1]})
    predictions = comparison.predict(rows, "bayes")
    assert predictions.mean[0] < 0.2
    assert predictions.mean[1] > 0.99
    assert np.isnan(predictions.mean[2:]).all()
    assert "was not seen" in predictions.reasons[2]
    assert list(predictions.to_frame()["class"][:2]) == ["no", "yes"]
    expected = comparison.predict(rows, comparison.classifiers().index[0])
    np.testing.assert_array_equal(predictions.mean, expected.mean)
    with pytest.raises(InputError, match="choose from bayes, bayes:"):
        comparison.predict(rows, "bayes:full")


@pytest.mark.parametrize(
    ("spec", "expected"),
    [("linear(group)", {"diagonal"}), ("linear(a,group)", {"shared", "separate"})],
)
def test_identical_classifiers_are_listed_once(spec, expected):
    analysis = compare_classifiers(el.compare(create_frame(), "y", models=[spec]).run)
    assert {score.covariance for score in analysis.classifiers} == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "a"}, "binary or category"),
        ({"target": "y", "models": ["constant"]}, "at least one input"),
        ({"target": "successes", "trials": "trials"}, "without trials"),
    ],
)
def test_unsuitable_run_raises(options, message):
    frame = create_frame().assign(successes=np.arange(200) % 7, trials=9)
    result = el.compare(frame, inputs=["b"], **{"models": MODELS} | options)
    assert result.to_dict()["classifiers"] is None
    with pytest.raises(InputError, match=message):
        result.classifiers()


@pytest.mark.parametrize("spec", ["linear", "linear(b)", "linear(group)"])
def test_report_contains_classifiers(spec, tmp_path):
    el.compare(create_frame(), "y", models=[spec]).save_report(tmp_path / "report.html")
    assert "Bayes classifiers beside" in (tmp_path / "report.html").read_text("utf-8")


def test_cli_stores_prints_and_predicts(comparison, tmp_path, capsys):
    path, frame = str(tmp_path / "data.csv"), create_frame(spread_ratio=4)
    frame.to_csv(path, index=False)
    assert run_command(["compare", path, "--model", "constant", "--model", "linear"]) == 0
    assert "bayes:separate" in capsys.readouterr().out
    assert run_command(["history", "show", "1", "--json"]) == 0
    best = json.loads(capsys.readouterr().out)["classifiers"]["classifiers"][0]
    assert best["log_evidence"] == pytest.approx(comparison.classifiers().joint_log_evidence.max())
    assert run_command(["predict", "1", path, "--model", "bayes:shared"]) == 0
    actual = pd.read_csv(io.StringIO(capsys.readouterr().out))["P(yes)"]
    assert list(actual) == pytest.approx(comparison.predict(frame, "bayes:shared").mean, abs=1e-5)
