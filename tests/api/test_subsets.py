import itertools

import numpy as np
import pandas as pd
import pytest

from evidencelab.api.subsets import subsets
from evidencelab.errors import InputError

RNG = np.random.default_rng(3)
X = RNG.normal(size=(30, 3))
Y = X[:, 0] + 0.3 * X[:, 2] + RNG.normal(size=30)


def test_inclusion_matches_bic_weights_with_constant_input():
    included = np.array(list(itertools.product([False, True], repeat=3)))
    weights = []
    for subset in included:
        design = np.column_stack([np.ones(30), X[:, subset]])
        weights.append(np.linalg.lstsq(design, Y)[1][0] ** -15 * 30 ** (-subset.sum() / 2))
    expected = np.insert(weights @ included / np.sum(weights), 1, 0)
    result = subsets(np.insert(X, 1, 7.0, axis=1), Y, "bic", "uniform")
    assert result.inclusion == pytest.approx(expected)
    assert np.isnan(result.to_frame().loc["x2", "log_bayes_factor"])


def test_groups_category_levels_and_escapes_names():
    frame = pd.DataFrame({"<b>x</b>": X[:, 0], "site": np.resize(list("abc"), 30)})
    result = subsets(frame, pd.Series(Y, name="yield"))
    assert result.median_model == ("<b>x</b>",)
    assert list(result.coefficients.index) == ["<b>x</b>", "site = a", "site = b", "site = c"]
    assert result.top_models["probability"].sum() == pytest.approx(1)
    assert result.sizes["prior"].tolist() == pytest.approx([1 / 3] * 3)
    assert "&lt;b&gt;x" in result._repr_html_()
    assert "model of yield probably needs <b>x</b>" in repr(result)


def test_only_constant_inputs_give_zeros():
    assert subsets(np.ones((30, 2)), Y).inclusion.tolist() == [0, 0]


@pytest.mark.parametrize(
    ("options", "message"),
    [({"prior": "flat"}, "jzs"), ({"forced": "x9"}, "x1, x2, x3"), ({"weights": -Y}, "positive")],
)
def test_errors_list_valid_values(options, message):
    with pytest.raises(InputError, match=message):
        subsets(X, Y, **options)
