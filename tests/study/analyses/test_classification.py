import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import poisson
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss, confusion_matrix, roc_auc_score
from sklearn.model_selection import LeaveOneOut, cross_val_predict

import evidencelab as el
from evidencelab.errors import InputError
from evidencelab.study.prediction.error_costs import get_error_costs
from evidencelab.study.run import Run


@pytest.fixture
def frame():
    rng = np.random.default_rng(2)
    x = rng.standard_normal(150)
    return pd.DataFrame({"x": x, "y": 1 * (rng.random(150) < expit(1.5 * x - 0.5))})


def test_scores_match_refitted_logistic_regression(frame):
    result = el.compare(frame, "y", models=["linear"])
    probabilities = cross_val_predict(
        LogisticRegression(alpha=0.5),
        frame[["x"]].to_numpy(),
        frame.y,
        cv=LeaveOneOut(),
        method="predict_proba",
    )[:, 1]
    scores = result.classification(false_negative_cost=3)
    assert scores.auc == pytest.approx(roc_auc_score(frame.y, probabilities), abs=0.003)
    assert scores.brier_score == pytest.approx(brier_score_loss(frame.y, probabilities), abs=0.001)
    assert scores.threshold == 0.25
    expected = confusion_matrix(frame.y, probabilities > 0.25)
    assert np.array(scores.confusion) == pytest.approx(expected, abs=2)
    assert scores.mean_cost == pytest.approx(
        (scores.confusion[0][1] + 3 * scores.confusion[1][0]) / 150
    )
    bins = scores.performance[0].calibration
    assert sum(item.count * item.frequency for item in bins) == pytest.approx(frame.y.sum())
    assert all(item.low < item.probability < item.high for item in bins)


def test_rows_with_equal_inputs_are_ties(frame):
    frame = frame.assign(x=np.where(frame.x > 0, "high", "low"))
    result = el.compare(frame, "y", models=["linear", "constant"], keep_copies=True)
    expected_auc = roc_auc_score(frame.y, frame.x == "high")
    assert result.classification("linear").auc == pytest.approx(expected_auc)
    constant = result.classification("constant")
    assert constant.auc == pytest.approx(0.5)
    assert [item.frequency for item in constant.performance[0].calibration] == [frame.y.mean()]


def test_each_trial_is_counted():
    frame = pd.DataFrame({"x": range(6), "y": [1, 2, 4, 16, 17, 19], "n": 20})
    scores = el.compare(frame, "y", ["x"], ["linear"], trials="n").classification("linear")
    assert scores.confusion == ((53, 8), (7, 52))


def test_last_costs_are_used_whatever_the_order_of_records(frame):
    result = el.compare(frame, "y", models=["linear"])
    for cost in (9, 4, 9):
        result.set_error_costs(false_negative_cost=cost)
    result.classification(false_negative_cost=2)
    run = result.run
    reopened = Run(run.table, run.result, dict(reversed(run.analysis_records.items())))
    assert get_error_costs(reopened).threshold == 0.1
    assert result.to_dict()["models"][0]["classification"]["threshold"] == 0.1


def test_rejects_invalid_costs_and_targets(frame):
    result = el.compare(frame, "y", models=["linear"])
    for cost in (0, -1, np.nan, np.inf):
        with pytest.raises(InputError, match="false positive must be a positive number"):
            result.classification(false_positive_cost=cost)
    with pytest.raises(InputError, match="not read as a count"):
        result.rootogram()
    continuous = el.compare(frame, "x", models=["linear"])
    with pytest.raises(InputError, match="has no classes"):
        continuous.classification()
    with pytest.raises(InputError, match="apply to a binary target"):
        continuous.set_error_costs(false_positive_cost=2)


@pytest.mark.parametrize(("rate", "row_count"), [(1.5, 3000), (60, 500)])
def test_rootogram_matches_poisson_frequencies_with_exposure(rate, row_count):
    rng = np.random.default_rng(0)
    hours = rng.uniform(1, 3, row_count)
    y, spec = rng.poisson(rate * hours), "constant:likelihood=poisson"
    frame = pd.DataFrame({"x": rng.random(row_count), "hours": hours, "y": y})
    bins = el.compare(frame, "y", ["x"], [spec], exposure="hours").rootogram(spec)
    edges = np.append(bins.low, np.inf)
    cumulative = poisson.cdf(edges[:, None] - 1, hours * y.sum() / hours.sum()).sum(axis=1)
    assert bins.expected.to_numpy() == pytest.approx(np.diff(cumulative), abs=0.3)
    assert list(bins.observed) == list(np.histogram(y, edges)[0])
