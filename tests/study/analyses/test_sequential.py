import math

import numpy as np
import pandas as pd
import pytest
from scipy.special import gammaln, logsumexp
from scipy.stats import logistic

from evidencelab.data.readers.load import load_frame
from evidencelab.errors import InputError
from evidencelab.inference.sequential import integration
from evidencelab.study.analyses.sequential import scores
from evidencelab.study.analyses.sequential.scores import compute_sequential_scores
from evidencelab.study.analyses.sequential.switch import compute_switch, find_cached_order
from evidencelab.study.compare import compare_models
from evidencelab.study.settings import Settings


def create_frame(row_count=40):
    rng = np.random.default_rng(0)
    x = rng.uniform(0.1, 4, row_count)
    mean = 1 + 3 * x / (1 + x)
    return pd.DataFrame(
        {
            "x": x,
            "weight": rng.uniform(0.5, 3, row_count),
            "y": mean + rng.normal(0, 0.25, row_count),
            "count": rng.poisson(mean),
            "outcome": np.where(x + rng.logistic(size=row_count) > 2, "yes", "no"),
            "level": np.array(list("abc"))[np.digitize(x + rng.normal(size=row_count), (1.3, 2.7))],
        }
    )


def create_run(models, frame=None, target="y", **settings):
    table = load_frame(create_frame() if frame is None else frame)
    return compare_models(table, Settings(target, ("x",), tuple(models), **settings))


def compute_reference_evidence(z, y):
    """The dense evidence of `linear`, with σ_w² = g σ_y² for an input `z` of variance 1."""
    log_g, size = np.linspace(-25, 25, 501), len(y) - 1
    z, y = z - z.mean(), y - y.mean()
    covariances = np.eye(len(y)) + np.exp(log_g)[:, None, None] * np.outer(z, z)
    quadratic_form = np.linalg.solve(covariances, y) @ y
    values = gammaln(size / 2) - math.log(2) - size / 2 * np.log(math.pi * quadratic_form)
    values -= (np.linalg.slogdet(covariances)[1] + math.log(len(y))) / 2
    return logsumexp(values + logistic.logpdf(log_g), b=0.1)


@pytest.mark.parametrize("row_count", [5, 40], ids=["kernel", "features"])
def test_terms_sum_to_dense_evidence_of_each_prefix(row_count):
    frame = create_frame(row_count)
    actual = compute_sequential_scores(create_run(["linear"], frame), "linear", "table")
    z, y = frame["x"].to_numpy() / frame["x"].std(ddof=0), frame["y"].to_numpy()
    expected = [compute_reference_evidence(z[:size], y[:size]) for size in range(2, row_count + 1)]
    totals = actual.conditioning_log_evidence[0] + np.array(actual.log_probability[0][1:])
    shares = np.log(np.arange(2, row_count + 1) / 2) / math.log(row_count / 2)
    np.testing.assert_allclose(totals - actual.correction * shares, expected, atol=1e-6, rtol=0)


@pytest.mark.parametrize(
    ("spec", "settings", "max_correction"),
    [
        ("poly:3", {"weights": "weight"}, 0.01),
        ("poly:9", {"noise": 0.25}, 0.01),
        ("linear", {"raw": True}, 0.01),
        ("linear:target=log", {}, 0.01),
        ("gp", {}, 0.5),
        ("additive", {}, 0.5),
        ("curve:michaelis_menten", {}, 0.5),
        ("linear:likelihood=student", {}, 1.0),
        ("linear", {"target": "outcome"}, 0.5),
        ("linear", {"target": "level"}, 0.5),
        ("linear:likelihood=poisson", {"target": "count", "target_type": "count"}, 0.5),
    ],
)
def test_terms_sum_to_log_evidence(spec, settings, max_correction, monkeypatch):
    monkeypatch.setattr(scores, "SHUFFLED_ROW_BUDGET", 80)
    monkeypatch.setattr(integration, "BUDGET_SECONDS", 0.1)
    run = create_run([spec], **settings)
    switch = compute_switch(run)
    expected = [run.result.get_model(spec).log_evidence for spec in switch.specs]
    totals = switch.log_predictives.sum(axis=0) + switch.conditioning_log_evidence
    np.testing.assert_allclose(totals, expected, atol=1e-6, rtol=0)
    assert abs(compute_sequential_scores(run, spec, "random").correction) < max_correction
    assert switch.log_probability >= switch.model_average_log_probability - math.log(2)
    np.testing.assert_allclose(switch.to_frame().sum(axis=1), np.ones(40))


def test_final_model_average_weights_equal_ranking_probabilities():
    run = create_run(["linear", "poly:2", "poly:4"], priors={"linear": 5.0})
    actual = compute_switch(run).to_frame("model_average_weight").loc[40].to_dict()
    assert actual == pytest.approx({model.spec: model.probability for model in run.result.models})


def test_log_target_terms_are_densities_of_the_target():
    frame = create_frame()
    logged_run = create_run(["linear"], frame.assign(y=np.log(frame["y"])))
    logged = compute_switch(logged_run, "table").to_frame("log_predictive")["linear"]
    actual = compute_switch(create_run(["linear:target=log"]), "table").to_frame("log_predictive")
    expected = logged.to_numpy() - np.log(frame["y"].to_numpy())
    np.testing.assert_allclose(actual["linear:target=log"].to_numpy()[2:], expected[2:], atol=1e-4)


def test_default_order_is_time_order_if_table_has_dates():
    frame = create_frame().assign(day=pd.date_range("2020-01-01", periods=40))
    run = create_run(["linear"], frame.sample(frac=1, random_state=0))
    assert find_cached_order(run) is None
    expected = compute_switch(create_run(["linear"]), "table").log_probability
    assert compute_switch(run).log_probability == pytest.approx(expected)
    assert find_cached_order(run) == "time"


def test_rows_beyond_limit_form_one_block(monkeypatch):
    monkeypatch.setattr(scores, "MAX_SCORED_ROWS", 25)
    run = create_run(["linear"])
    switch = compute_switch(run, "table")
    terms = switch.to_frame("log_predictive")["linear"]
    assert np.ptp(terms.loc[26:]) < 1e-9 < np.ptp(terms.loc[3:25])
    total = terms.sum() + switch.conditioning_log_evidence[switch.specs.index("linear")]
    assert total == pytest.approx(run.result.get_model("linear").log_evidence, abs=1e-6)


@pytest.mark.parametrize(
    ("order", "message"), [("time", "needs a date column"), ("up", "order must be .* not “up”")]
)
def test_invalid_order_raises_input_error(order, message):
    with pytest.raises(InputError, match=message):
        compute_switch(create_run(["linear"]), order)


def test_count_that_is_positive_only_in_last_row_raises_input_error():
    frame = create_frame().assign(count=[0] * 39 + [3])
    with pytest.raises(InputError, match="proper only at the last row"):
        compute_switch(create_run(["linear"], frame, "count", target_type="count"), "table")
