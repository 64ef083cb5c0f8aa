import numpy as np
import pandas as pd
import pytest

from evidencelab.data.examples.registry import load_example
from evidencelab.data.readers.load import load_frame
from evidencelab.reports.tables.ranking import build_hyperparameters_table, build_ranking_table
from evidencelab.study.analyses.checks import run_model_checks
from evidencelab.study.compare import compare_models
from evidencelab.study.settings import Settings


def get_row_cells(table, key):
    row = next(row for row in table.rows if row.key == key)
    return {heading.text: cell for heading, cell in zip(table.headings, row.cells, strict=True)}


def test_ranking_has_full_precision_and_follows_rank_by():
    table, models = load_example("disagreement"), ("linear", "rbf:20", "gp")
    for rank_by, heading in (("integrated", "Probability"), ("bic", "BIC probability")):
        run = compare_models(table, Settings(models=models, rank_by=rank_by))
        ranking = build_ranking_table(run)
        assert [row.key for row in ranking.rows] == [model.spec for model in run.result.models]
        fit, row_cells = run.result.get_model("rbf:20"), get_row_cells(ranking, "rbf:20")
        assert {name: cell.raw_value for name, cell in row_cells.items()} == {
            "Model": "20 RBFs",
            heading: fit.bic_probability if rank_by == "bic" else fit.probability,
            "Maximised": fit.max_log_evidence,
            "Integrated": fit.log_evidence,
            "BIC": fit.bic,
            "σ_w": fit.sigma_w,
            "σ_y": fit.sigma_y,
            "ℓ": fit.bandwidths[0],
        }
        assert row_cells["BIC"].text.startswith("? ") and "40 rows" in row_cells["BIC"].tooltip
        assert get_row_cells(ranking, "gp")["BIC"].raw_value is None


def test_checks_appear_once_computed():
    run = compare_models(load_example("bend"), Settings(models=("linear", "gp")))
    failed = run_model_checks(run, "linear").failed
    assert failed[0].message in get_row_cells(build_ranking_table(run), "linear")["Checks"].tooltip
    assert get_row_cells(build_ranking_table(run), "gp")["Checks"].raw_value is None


def test_reports_limit_instead_of_estimate():
    run = compare_models(load_example("noise"), Settings(models=("linear",)))
    assert run.result.get_model("linear").sigma_w is None
    assert get_row_cells(build_ranking_table(run), "linear")["σ_w"].raw_value == "→ 0"
    assert (
        get_row_cells(build_hyperparameters_table(run, "linear"), "sigma_w:0:")["Optimum"].raw_value
        == "→ 0"
    )


def test_reports_sampling_error_and_relevance():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(40, 3)), columns=["a", "b", "y"])
    frame["y"] = 3 * frame.a + 0.3 * frame.y
    run = compare_models(load_frame(frame), Settings(models=("linear:ard",)))
    fit = run.result.get_model("linear:ard")
    assert (
        get_row_cells(build_ranking_table(run), fit.spec)["±"].raw_value
        == fit.log_evidence_error
        > 0
    )
    table = build_hyperparameters_table(run)
    assert get_row_cells(table, "sigma_w:0:a")["Relevance"].raw_value > 0.99
    low, high = map(float, get_row_cells(table, "sigma_y:0:")["95% interval"].text.split(" to "))
    assert (low, high) == pytest.approx(fit.get_hyperparameters("sigma_y")[0].interval, rel=5e-3)


def test_adds_column_for_secondary_optimum():
    x = np.linspace(0, 10, 150)
    y = x + 0.3 * np.sin(12 * x) + np.random.default_rng(0).normal(0, 0.1, len(x))
    run = compare_models(load_frame(pd.DataFrame({"x": x, "y": y})), Settings(models=("gp",)))
    row = get_row_cells(build_hyperparameters_table(run, "gp"), "sigma_y:0:")
    assert sorted([row["Optimum"].raw_value, row["Local optimum 1"].raw_value]) == pytest.approx(
        [0.1, 0.235], rel=0.2
    )
