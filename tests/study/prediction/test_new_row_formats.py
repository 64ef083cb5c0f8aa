import numpy as np
import pandas as pd
import pytest

import evidencelab as el


def fit_line(name, cells, x, **options):
    y = 2 * (x - np.nanmean(x)) / np.nanstd(x) + np.random.default_rng(0).normal(0, 0.01, len(x))
    table = el.load(pd.DataFrame({name: cells, "y": np.nan_to_num(y)}), **options)
    return el.compare(table, target="y", models=["linear"])


def predict_means(result, name, cells):
    return np.asarray(result.predict(pd.DataFrame({name: cells})).mean)


def test_two_fields_keep_the_fitted_meaning():
    cells = [f"{minute}:00" for minute in range(54, 60)] + ["1:00:00", "1:01:00"]
    result = fit_line("t", cells, np.arange(8.0))
    assert predict_means(result, "t", ["57:30"]) == pytest.approx([0], abs=0.02)


def test_season_and_month_keep_the_fitted_meaning():
    seasons = [f"{year}-{year - 1999:02}" for year in range(2000, 2009)]
    result = fit_line("v", seasons, np.arange(9.0))
    assert predict_means(result, "v", ["2004-05"]) == pytest.approx([0], abs=0.02)
    result = fit_line("v", [*range(202009, 202013), *range(202101, 202106)], np.arange(9.0))
    assert predict_means(result, "v", [202101]) == pytest.approx([0], abs=0.03)


def test_fitted_code_is_blank_in_new_rows():
    x = np.append(np.arange(20.0, 31), np.nan)
    result = fit_line("x", np.nan_to_num(x, nan=9999).astype(int), x)
    assert np.isnan(predict_means(result, "x", [9999, 25])).tolist() == [True, False]
    assert "In “x”, 9999 was read as missing." in result.verdict


def test_number_within_the_fitted_range_is_not_a_code():
    x = np.linspace(0, 2000, 11)
    means = predict_means(fit_line("x", x, x), "x", [10, 11, 12, 999])
    assert means[-1] == pytest.approx(0, abs=0.02)


def test_new_code_is_blank_in_a_file_unless_the_fit_kept_every_number(tmp_path):
    (path := tmp_path / "new.csv").write_text("x\n25\n9999\n")
    x = np.arange(20.0, 31)
    assert np.isnan(fit_line("x", x, x).predict(path).mean).tolist() == [False, True]
    assert not np.isnan(fit_line("x", x, x, missing=[]).predict(path).mean).any()


def test_single_flagged_cell_is_a_number():
    x = np.arange(20.0, 31)
    assert predict_means(fit_line("x", x, x), "x", ["25.0*"]) == pytest.approx([0], abs=0.02)
