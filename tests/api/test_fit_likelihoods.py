import numpy as np
import pytest
from scipy.special import expit

import evidencelab as el

X = np.linspace(-2, 2, 200)


def test_binary_target_is_gaussian_unless_the_spec_says_otherwise():
    y = np.random.default_rng(0).random(200) < expit(2 * X)
    assert el.fit(X, y).sigma_y > 0
    fits = [
        el.fit(X, values, "linear:likelihood=bernoulli")
        for values in (y, y * 1, np.where(y, "yes", "no"))
    ]
    assert [fit.classes[1] for fit in fits] == ["True", "1", "yes"]
    assert len({fit.log_evidence for fit in fits}) == 1
    assert fits[0].sigma_y is None
    assert fits[0].predict([1.0]).mean == pytest.approx(expit(2), abs=0.12)


def test_trials_and_exposure():
    rng, sizes = np.random.default_rng(0), np.arange(200) % 7 + 5
    fit = el.fit(X, rng.binomial(sizes, expit(X)), "linear:likelihood=bernoulli", trials=sizes)
    assert fit.predict([1.0]).mean == pytest.approx(expit(1), abs=0.03)
    counts = rng.negative_binomial(3, 3 / (3 + sizes * np.exp(X)))
    fit = el.fit(X, counts, "linear:likelihood=negbin", exposure=sizes)
    assert fit.theta == pytest.approx(3, rel=0.4)
    assert fit.predict([0.0, 0.0], exposure=[1, 10]).mean == pytest.approx([1, 10], rel=0.15)


@pytest.mark.parametrize(
    ("y", "spec", "keywords", "message"),
    [
        ([0, 1, 2, -1], "poisson", {}, "cannot be negative"),
        ([0, 1, np.nan, 1], "bernoulli", {}, "missing or infinite in row 3"),
        ([0, 0, 0, 1], "bernoulli", {}, "only one row"),
        ([0, 1, 2, 5], "bernoulli", {"trials": [4] * 4}, "more successes"),
        ([0, 1, 2, 5], "gaussian", {"exposure": [4] * 4}, "exposure is for a count target"),
    ],
)
def test_invalid_target_is_refused(y, spec, keywords, message):
    with pytest.raises(el.InputError, match=message):
        el.fit(X[:4], y, f"linear:likelihood={spec}", **keywords)
