"""The estimates, against direct calculations."""

import numpy as np
import pandas as pd
import pytest

import evidencelab as el
from evidencelab.study.findings.contrasts import ContrastModel, Sweep


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(3)
    x = np.sort(rng.uniform(1, 6, 60))
    return pd.DataFrame({"x": x, "y": 4 + x + np.sin(2 * x) + rng.normal(0, 0.3, 60)})


@pytest.fixture(scope="module")
def result(table):
    return el.compare(table, "y", models=["linear", "gp", "linear(log(x)):target=log"])


def test_r_squared_matches_least_squares_and_refits(table, result):
    x, y = np.log(table["x"].to_numpy()), np.log(table["y"].to_numpy())
    errors = [
        y[i] - np.polyval(np.polyfit(np.delete(x, i), np.delete(y, i), 1), x[i]) for i in range(60)
    ]
    estimates = result.estimates("linear(log(x)):target=log")
    assert estimates.r_squared == pytest.approx(np.corrcoef(x, y)[0, 1] ** 2, abs=1e-3)
    assert estimates.loo_r_squared == pytest.approx(
        1 - np.mean(np.square(errors)) / y.var(), abs=1e-3
    )
    exponent = estimates.parameters["mean"].iloc[1]
    assert estimates.equations[1].endswith(f"× x^{exponent:.4f}")


def test_r_squared_of_classes_is_that_of_the_probabilities(table):
    labelled = table.assign(y=np.where(table["y"] > 7.5, "yes", "no"))
    result = el.compare(labelled, "y", models=["linear"])
    outcomes = (labelled["y"] == "yes").to_numpy(float)
    expected = (
        1
        - np.mean((outcomes - result.predict(labelled, model="linear").mean) ** 2) / outcomes.var()
    )
    estimates = result.estimates()
    assert estimates.r_squared == pytest.approx(expected, abs=0.02)
    assert estimates.loo_r_squared < estimates.r_squared
    row = estimates.parameters.loc["x"]
    assert row["ratio"] == pytest.approx(np.exp(row["mean"]))


def test_interval_of_difference_matches_posterior_draws(result):
    run, grid = result.run, np.array([1.5, 4.0])
    sweep = Sweep(run.study.design.inputs[0], grid, [0])
    estimate = ContrastModel(run, "gp").estimate_differences([sweep])[0][0][1]
    draws = np.diff(run.get_predictor("gp").sample_functions(grid[:, None], 1_000))
    assert (estimate.low, estimate.high) == pytest.approx(
        np.quantile(draws, [0.025, 0.975]), abs=0.05
    )


def test_bayes_factor_is_against_runner_up_and_names_the_favoured_model(result):
    best, second = result.run.result.models[:2]
    factor = result.estimates().bayes_factor
    assert (factor.model, factor.against) == ("gp", second.spec)
    assert factor.log_factor == best.log_evidence - second.log_evidence
    assert "for this model against the runner-up" in repr(result.estimates())
    assert "for “Gaussian process” against this model" in repr(result.estimates("constant"))


@pytest.mark.search
def test_bayes_factor_after_search_agrees_with_ranking(table):
    run_result = (result := el.compare(table.iloc[::3], "y")).run.result
    first, second = (candidate.probability for candidate in run_result.candidates[:2])
    assert result.estimates().bayes_factor.log_factor == pytest.approx(np.log(first / second))
