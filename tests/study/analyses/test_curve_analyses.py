"""Stored analyses of curve models: shared parameters, draws and leave-one-out."""

import numpy as np
import pandas as pd
import pytest

import evidencelab as el
from evidencelab.inference.curves.evidence.draws import sample_parameters
from evidencelab.study.analyses.checks import run_model_checks
from evidencelab.study.analyses.curves.draws import PackedDraws, get_curve_draws
from evidencelab.study.analyses.curves.sharing import (
    ParameterDifference,
    SharingChoice,
    compare_sharing,
    describe_differences,
)
from evidencelab.study.run import Run

GROUPED = "curve(conc):michaelis_menten,by=state"


@pytest.fixture(scope="module")
def frame():
    conc, is_treated = np.tile(np.geomspace(0.02, 2, 12), 2), np.arange(24) < 12
    rate = np.where(is_treated, 210, 160) * conc / (0.06 + conc)
    rate += 6 * np.random.default_rng(0).standard_normal(24)
    return pd.DataFrame({"conc": conc, "state": np.where(is_treated, "on", "off"), "rate": rate})


@pytest.fixture(scope="module")
def run(frame):
    return el.compare(frame, target="rate", models=[GROUPED, "curve(conc):michaelis_menten"]).run


def test_sharing_ranks_each_choice_by_its_own_evidence(run):
    sharing = compare_sharing(run, GROUPED)
    assert sharing.sentence == "Vmax differs between the states; K shows no sign of it."
    assert sharing.choices[0].spec == f"{GROUPED},shared=K"
    assert sum(choice.probability for choice in sharing.choices) == pytest.approx(1)
    evidence = {choice.spec: choice.log_evidence for choice in sharing.choices}
    assert len(evidence) == 4
    for spec in (GROUPED, "curve(conc):michaelis_menten"):
        assert evidence[spec] == pytest.approx(run.result.get_model(spec).log_evidence)


def test_sharing_needs_a_grouped_curve(run):
    with pytest.raises(el.InputError, match="add by="):
        compare_sharing(run, "curve(conc):michaelis_menten")


@pytest.mark.parametrize(
    ("pooled", "probabilities", "expected"),
    [
        (0.8, (0.1, 0.1), "No parameter shows a sign of differing between the levels of sex."),
        (0.0, (0.99, 0.96), "a and b differ between the levels of sex."),
        (0.1, (0.6, 0.8), "b probably differs between the levels of sex; a may differ."),
        (0.0, (0.55, 0.55), "The curves differ between the levels of sex, but the data cannot"),
    ],
)
def test_sentence_follows_the_probabilities(pooled, probabilities, expected):
    parameters = tuple(map(ParameterDifference, "ab", probabilities, strict=True))
    choices = SharingChoice("", ("a",), 0, 0, 0.2), SharingChoice("", (), 0, 0, pooled)
    assert describe_differences("sex", parameters, choices).startswith(expected)


def test_stored_draws_match_those_of_the_fit(run):
    expected = sample_parameters(run.get_engine(GROUPED).fit_model())[0].values
    get_curve_draws(run, GROUPED)
    restored = Run(run.table, run.result, run.analysis_records)
    errors = get_curve_draws(restored, GROUPED)[0].values - expected
    assert np.abs(errors / expected.std(axis=0)).max() < 0.01


def test_packing_keeps_narrow_and_wide_distributions():
    noise = np.random.default_rng(0).standard_normal(500)
    values = np.column_stack((1e6 + 1e-5 * noise, np.exp(5 * noise), np.zeros(500)))
    narrow, wide, constant = PackedDraws.from_values(values).to_values().T
    assert (narrow - 1e6) / 1e-5 == pytest.approx(noise, abs=0.01)
    assert wide == pytest.approx(values[:, 1], rel=0.02)
    assert not constant.any()
    assert PackedDraws.from_values(np.empty((500, 0))).to_values().shape == (500, 0)


def test_leave_one_out_allows_for_a_fitted_shape_parameter():
    rng = np.random.default_rng(1)
    x = np.linspace(0, 1, 20)
    frame = pd.DataFrame({"x": x, "y": 1 + 3 * x + 0.2 * rng.standard_normal(20)})
    # A range makes the slope a shape parameter of the same straight line.
    result = el.compare(frame, target="y", models=["linear", 'formula:"a+b*x",b=-20..20'])
    first, second = result.criteria()["loo_rmse"].drop("constant")
    assert first == pytest.approx(second, rel=0.003)
    assert not run_model_checks(result.run, 'formula:"a+b*x",b=-20..20').failed
