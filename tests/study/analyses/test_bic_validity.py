import numpy as np
import pandas as pd
import pytest

import evidencelab as el


@pytest.mark.parametrize("row_count", [200, 25_000])
@pytest.mark.parametrize("has_singleton_level", [False, True])
def test_ranking_and_full_analysis_verdicts_match(row_count, has_singleton_level):
    rng = np.random.default_rng(0)
    x, group = rng.normal(size=row_count), rng.choice(["a", "b"], row_count)
    group[0] = "c" if has_singleton_level else "a"
    table = pd.DataFrame({"x": x, "group": group, "y": x + rng.normal(size=row_count)})
    result = el.compare(table, target="y", models=["linear", "poly:2"])
    for model in result.run.result.models:
        assert model.bic_validity == result.bic_validity(model.spec).verdict
    expected = "doubtful" if has_singleton_level else "valid"
    assert result.run.result.get_model("linear").bic_validity == expected


@pytest.mark.parametrize("seed", range(6))
def test_verdicts_agree_on_heavy_tailed_inputs(seed):
    rng = np.random.default_rng(seed)
    x = rng.standard_t(2, 300)
    table = pd.DataFrame({"x": x, "y": np.tanh(x) + rng.normal(size=300)})
    result = el.compare(table, target="y", models=["linear", "poly:3", "rbf:10"])
    for model in result.run.result.models:
        assert model.bic_validity == result.bic_validity(model.spec).verdict
