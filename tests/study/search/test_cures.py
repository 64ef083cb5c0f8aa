from copy import replace

import numpy as np
import pytest

import evidencelab as el
from evidencelab.selection.checks.registry import CHECKERS
from evidencelab.study.analyses.checks import Check, run_model_checks
from evidencelab.study.compare import compare_models
from evidencelab.study.search.cures import list_cures, list_model_cures

ROW_COUNT = 120
X = np.linspace(1, 10, ROW_COUNT)
NOISE = np.random.default_rng(1).normal(size=ROW_COUNT)
GROUPS = np.arange(ROW_COUNT) % 12
COUNTS = np.random.default_rng(2).negative_binomial(1, 0.1, ROW_COUNT)
GROUPED = {"y": X + 3 * NOISE[GROUPS] + NOISE, "site": [f"s{index}" for index in GROUPS]}


@pytest.mark.parametrize(
    ("columns", "spec", "keywords", "name", "expected_spec"),
    [
        ({"y": X * NOISE}, "linear", {}, "uneven_noise", "linear:likelihood=heteroscedastic"),
        ({"y": X + NOISE + 9 * (X == 10)}, "linear", {}, "outliers", "linear:likelihood=student"),
        ({"y": 3 * np.sin(X) + NOISE}, "linear", {}, "correlated_residuals", "gp"),
        (GROUPED, "linear", {"groups": ["site"]}, "correlated_residuals", "linear+group(site)"),
        (
            {"y": COUNTS},
            "linear:likelihood=poisson",
            {},
            "overdispersion",
            "linear:likelihood=negbin",
        ),
        ({"y": X + NOISE}, "linear:sigma_y=0.1", {}, "given_noise", "linear"),
        ({"y": X + NOISE}, "linear", {"noise": 0.1}, "given_noise", None),
    ],
)
def test_first_cure_passes_the_failed_check(columns, spec, keywords, name, expected_spec):
    run = el.compare({"x": X, **columns}, "y", models=[spec], **keywords).run
    cure = list_model_cures(run, spec)[name][0]
    assert (cure.spec, cure.is_compared) == (expected_spec, False)
    settings = replace(run.result.settings, models=(cure.spec or spec,), **cure.changes)
    checks = run_model_checks(compare_models(run.table, settings), cure.spec or spec)
    assert name not in [check.name for check in checks.failed]


def test_underdispersed_counts_are_read_as_continuous():
    result = el.compare({"x": X, "y": np.round(50 + NOISE)}, models=["linear"], target_type="count")
    (cure,) = list_model_cures(result.run, "linear")["overdispersion"]
    assert cure.changes == {"target_type": "continuous"}


def test_cure_in_the_run_has_its_spelling():
    result = el.compare({"x": X, "y": COUNTS}, models=["linear:likelihood=poisson", "linear"])
    cure = list_model_cures(result.run, "linear:likelihood=poisson")["overdispersion"][0]
    assert (cure.spec, cure.is_compared) == ("linear", True)


@pytest.mark.parametrize("spec", ["constant", "linear", "gp:likelihood=student", "curve:power"])
def test_every_check_has_a_valid_cure(spec):
    run = el.compare({"x": X[:30], "y": X[:30] + NOISE[:30]}, models=[spec]).run
    for name in CHECKERS:
        cures = list_cures(run, spec, Check(name, "", False, "", None, (0,)))
        assert cures, name
        assert spec not in [cure.spec for cure in cures]
