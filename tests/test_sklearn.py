import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import evidencelab as el
from benchmarks import datasets
from evidencelab.sklearn import EvidenceClassifier, EvidenceRegressor


@parametrize_with_checks([EvidenceRegressor(), EvidenceClassifier(["constant", "linear"])])
def test_passes_estimator_checks(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")  # or one check skips itself
    check(estimator)


def test_regressor_works_in_pipeline():
    pipeline = make_pipeline(StandardScaler(), EvidenceRegressor(["linear", "gp"]))
    assert cross_val_score(pipeline, *datasets.make_curve(150), cv=3).min() > 0.8


def test_predictions_match_fit_with_named_columns():
    frame = datasets.to_frame(*datasets.make_plane(60, 2)).rename(columns={"x1": "y", "y": "t"})
    inputs = frame[["y", "x2"]].assign(flat=1.0)
    regressor = EvidenceRegressor("linear(y,x2)", average=False).fit(inputs, frame.t)
    expected = el.fit(inputs, frame.t).predict(inputs)
    mean, sd = regressor.predict(inputs, return_std=True)
    assert np.array([mean, sd]) == pytest.approx(np.array([expected.mean, expected.observation_sd]))
    assert regressor.predict_interval(inputs)[0] == pytest.approx(expected.interval()[0])


@pytest.mark.parametrize("values", [[0, 1], [0, 0, 1, 2, 7]], ids=["binary", "count"])
def test_regressor_target_is_always_continuous(values):
    rng = np.random.default_rng(0)
    regressor = EvidenceRegressor("linear").fit(rng.normal(size=(60, 1)), rng.choice(values, 60))
    assert regressor.comparison_.target_type == "continuous"


def test_classifier_matches_compare_with_default_models():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(60, 2)), columns=["a", "b"])
    labels = np.where(2 * frame.a + rng.logistic(size=60) > 0, "wet", "dry")
    classifier = EvidenceClassifier().fit(frame, labels)
    expected = el.compare(frame.assign(y=labels), "y").predict(frame)
    assert classifier.predict_proba(frame) == pytest.approx(expected.probabilities.to_numpy())
    assert list(classifier.predict(frame)) == list(expected.classes)


def test_classifier_keeps_order_of_more_than_ten_classes():
    labels = np.repeat(np.arange(11), 4) * 3 - 6
    x = np.eye(11).repeat(4, axis=0) + np.random.default_rng(0).normal(0, 0.01, (44, 11))
    assert list(EvidenceClassifier("linear").fit(x, labels).predict(x)) == list(labels)


def test_classifier_error_names_class_with_one_row():
    with pytest.raises(ValueError, match="“rare” of y has only one row"):
        EvidenceClassifier().fit(np.arange(5.0)[:, None], ["a", "a", "b", "b", "rare"])
