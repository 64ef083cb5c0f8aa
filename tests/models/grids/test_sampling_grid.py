import numpy as np
import pandas as pd
import pytest

from evidencelab.models.grids.sampling_grid import find_grid_step

MONTH_DAYS = (pd.date_range("2000", periods=240, freq="MS") - pd.Timestamp("2000")).days.to_numpy()


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (np.arange(30) * 0.1 + 7, 0.1),
        (np.cumsum([2.0, 3.0] * 10), 1),
        (np.sort(np.append(np.arange(60.0), 20.4)), 1),
        (np.delete(MONTH_DAYS, np.s_[15:150]), 30.44),
    ],
)
def test_find_grid_step(values, expected):
    assert find_grid_step(values) == pytest.approx(expected, rel=1e-3)


def test_random_values_have_no_grid():
    assert find_grid_step(np.sort(np.random.default_rng(0).uniform(size=50))) is None
