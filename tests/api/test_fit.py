import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import evidencelab as el
from benchmarks import datasets


def test_importing_loads_no_qt_and_fitting_starts_no_process():
    code = (
        "import sys, multiprocessing, evidencelab as el; assert 'numpy' not in sys.modules;"
        "el.compare(el.example('nile')); assert not multiprocessing.active_children();"
        "assert not {'PySide6', 'sqlalchemy', 'matplotlib'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_comparing_saves_nothing(history_path):
    el.compare(el.example("nile"), models=["linear"])
    assert not history_path.exists()


def test_weights_are_the_ridge_posterior():
    x, y = datasets.make_plane(30, 3)
    fit, z = el.fit(x, y, "linear"), (x - x.mean(axis=0)) / x.std(axis=0)
    covariance = np.linalg.inv(z.T @ z / fit.sigma_y**2 + np.eye(3) / fit.sigma_w**2)
    assert fit.weight_covariance == pytest.approx(covariance)
    assert fit.weights == pytest.approx(covariance @ z.T @ y / fit.sigma_y**2)
    assert fit.predict(x, at_optimum=True).mean == pytest.approx(y.mean() + z @ fit.weights)


def test_frames_are_matched_by_name_with_dates_and_categories():
    days = pd.date_range("2020-01-01", periods=40)
    frame = pd.DataFrame({"day": days, "site": ["a", "b"] * 20, "dose": np.cos(np.arange(40))})
    y = np.arange(40) + 5 * (frame.site == "b") + np.random.default_rng(0).normal(size=40) / 10
    fit = el.fit(frame, y)
    new_rows = pd.DataFrame({"dose": [0.0], "extra": [1], "site": ["b"], "day": ["2020-03-01"]})
    assert fit.predict(new_rows).mean == pytest.approx([65], abs=0.3)
    with pytest.raises(el.InputError, match=r"Row 1 .* “c” was not seen"):
        fit.predict(new_rows.assign(site="c"))
    with pytest.raises(el.InputError, match="no column “day”"):
        fit.predict(new_rows.drop(columns="day"))


def test_bandwidths_use_input_units():
    x, y = datasets.make_surface(60, 2)
    fit = el.fit(x * [1, 1000], y, "gp")
    assert fit.bandwidths / (x.std(axis=0) * [1, 1000]) == pytest.approx(
        [el.fit(x, y, "gp").bandwidths[0] / x[:, 0].std()] * 2, rel=1e-3
    )
    assert el.fit(x, y, "gp", bandwidths=2).bandwidths == pytest.approx(2 * x.std(axis=0))


@pytest.mark.parametrize(
    ("x", "y", "options", "message"),
    [
        ([1, 2, 3], [1, 2], {}, "each of the 3 rows"),
        ([1, 2, np.nan, 4], [1, 2, 4, 3], {}, "“x1” is missing or infinite in row 3"),
        ([1, 2, 3, 4], [1, np.inf, 4, 3], {}, "“y” is missing or infinite in row 2"),
        ([1e200, 2e200, 4e200], [1, 2, 4], {}, "change its units"),
        (["a", "b", "c"], [1, 2, 4], {}, "DataFrame"),
        ([1, 1, 1], [1, 2, 4], {}, "input that varies"),
        ([], [], {}, "too few"),
        ([1, 2, 3], [1, 2, 4], {"sigma_y": 0}, "positive"),
        ([1, 2, 3], [1, 2, 4], {"bandwidths": 1}, "no bandwidth"),
        ([1, 2, 3], [1, 2, 4], {"weights": [1, -1, 1]}, "positive"),
    ],
)
def test_rejects_invalid_input(x, y, options, message):
    with pytest.raises(el.InputError, match=message):
        el.fit(x, y, **options)
