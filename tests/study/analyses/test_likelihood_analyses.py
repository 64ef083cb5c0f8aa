import numpy as np
import pytest
from scipy.special import expit

import evidencelab as el
from evidencelab.errors import InputError
from evidencelab.study.analyses.accumulation import compute_accumulation
from evidencelab.study.analyses.criteria import compute_criteria
from evidencelab.study.analyses.decisions import compute_prediction_distances
from evidencelab.study.analyses.subsets import SubsetOptions, get_subset_analysis

X = np.random.default_rng(0).normal(size=150)


def compare_line(y, models=("linear",), sizes=None, **settings):
    columns = {} if sizes is None else {"n": sizes}
    return el.compare({"x": X, **columns, "y": y}, "y", models=list(models), **settings).run


def test_accumulation_uses_likelihood_of_subsample():
    rng = np.random.default_rng(1)
    exposure = rng.uniform(1, 9, 150)
    y, spec = rng.poisson(exposure * np.exp(X / 2)), "linear:likelihood=poisson"
    path = compute_accumulation(
        compare_line(y, [spec], sizes=exposure, exposure="n"), spec, "table"
    )
    rows = slice(path.sizes[-2])
    table = {"x": X[rows], "n": exposure[rows], "y": y[rows]}
    expected = el.compare(table, "y", models=[spec], exposure="n").run.result.get_model(spec)
    assert (path.log_evidence[-2], path.bic[-2]) == pytest.approx(
        (expected.log_evidence, expected.bic)
    )


def test_accumulation_skips_sizes_that_lack_a_class():
    path = compute_accumulation(
        compare_line(["a", "b"] * 25 + ["a", "b", "c", "c"] * 25), "constant", "table"
    )
    assert [value is None for value in path.log_evidence] == [size < 53 for size in path.sizes]


def test_distance_is_share_of_variance_per_trial():
    trials = np.random.default_rng(1).integers(50, 500, 150)
    y = np.random.default_rng(2).binomial(trials, expit(X))
    distances = compute_prediction_distances(compare_line(y, sizes=trials, trials="n"))
    assert distances.by_model["constant"] == pytest.approx(1, abs=0.05)


def test_category_distance_and_brier_score_cover_every_level():
    run = compare_line(np.array(list("abc"))[np.argsort(np.argsort(X)) // 50])
    assert compute_prediction_distances(run).by_model["constant"] == pytest.approx(1, abs=0.1)
    assert compute_criteria(run, "constant").scores["loo_rmse"] == pytest.approx(3**-0.5, abs=0.01)


def test_subsets_note_other_likelihood_of_best_model():
    y = X + np.random.default_rng(1).standard_t(2, 150)
    run = compare_line(y, ["linear", "linear:likelihood=student"])
    assert "best model's is robust noise" in get_subset_analysis(run).subsets.notes[-1]


def test_subsets_refuse_censored_and_logged_binary_targets():
    y = X + np.random.default_rng(1).normal(size=150)
    with pytest.raises(InputError, match="censored target"):
        get_subset_analysis(compare_line([f"{v:.4f}" if v > -1 else "<-1" for v in y]))
    with pytest.raises(InputError, match="binary target cannot be logged"):
        get_subset_analysis(compare_line(y > 0), SubsetOptions(log_target=True))
