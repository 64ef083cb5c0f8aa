import re

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import evidencelab as el
from evidencelab.app.tabs.predict_jobs import PredictionRequest, compute_predictions


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(1)
    x, years = rng.normal(size=400), rng.uniform(1, 5, 400)
    return pd.DataFrame(
        {
            "x": x,
            "years": years,
            "claims": rng.poisson(years * np.exp(0.5 * x)),
            "band": np.array(["a", "b", "c"])[np.digitize(x + rng.normal(0, 0.5, 400), [-1, 1])],
            "sold": np.where(rng.random(400) < expit(2 * x), "yes", "no"),
        }
    )


def test_binary_predictions_are_probabilities_with_a_cost_threshold(frame):
    result = el.compare(frame, "sold", ["x"], ["linear"])
    predictions = result.predict({"x": [-0.5, 1.0, None]})
    assert predictions.mean[:2] == pytest.approx(expit([-1.0, 2.0]), abs=0.07)
    assert list(predictions.probabilities) == ["no", "yes"]
    np.testing.assert_allclose(predictions.probabilities["yes"], predictions.mean)
    low, high = predictions.interval()
    assert (np.diff([0 * low, low, predictions.mean, high, 0 * high + 1], axis=0)[:, :2] > 0).all()
    output = predictions.to_frame()
    assert output["class"].tolist()[:2] == ["no", "yes"]
    assert output.loc[2, ["class", "P(yes)", "prediction"]].isna().all()
    result.set_error_costs(false_negative_cost=9)
    assert list(result.predict({"x": [-0.5, -3.0]}).classes) == ["yes", "no"]


def test_category_probabilities_sum_to_one(frame):
    predictions = el.compare(frame, "band", ["x"], ["linear"]).predict({"x": [-2.0, 0.0, 2.0]})
    assert predictions.probabilities.sum(axis=1).tolist() == pytest.approx([1, 1, 1])
    assert list(predictions.classes) == ["a", "b", "c"]
    np.testing.assert_allclose(predictions.mean, predictions.probabilities.max(axis=1))


@pytest.mark.parametrize(
    ("target", "model", "column", "pattern"),
    [
        ("sold", "average", 2, r"0\.\d+ to 0\.\d+"),
        ("band", "average", 0, "b"),
        ("band", "bayes", 2, "–"),
        ("claims", "average", 1, r"\d+ to \d+"),
    ],
)
def test_predict_tab_table_suits_the_target_type(frame, target, model, column, pattern):
    run = el.compare(frame, target, ["x"], ["linear"]).run
    response = compute_predictions(run, PredictionRequest({"x": 0.0}, model, 0.95, False))
    assert re.fullmatch(pattern, response.table.rows[0].cells[column].text)
    assert response.figure.panels[0].marks


def test_counts_scale_with_the_exposure_of_the_new_rows(frame):
    result = el.compare(frame, "claims", ["x"], ["linear"], exposure="years")
    predictions = result.predict({"x": 0.0, "years": [1, 0, 20, None]})
    assert predictions.mean[[0, 2]] == pytest.approx([1, 20], rel=0.1)
    assert predictions.reasons == ["", "years is not positive", "", "years is blank"]
    low, high = (bound[[0, 2]] for bound in predictions.interval())
    assert not np.any(np.append(low, high) % 1)
    assert (low[1], high[1]) == pytest.approx((12, 29), abs=4)
    with pytest.raises(el.InputError, match="no column “years”, which is the exposure"):
        result.predict({"x": [0.0]})
    with pytest.raises(el.InputError, match="count target has no classes"):
        _ = predictions.probabilities
