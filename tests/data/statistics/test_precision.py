import numpy as np
import pytest

from evidencelab.data.statistics.precision import count_decimals, estimate_step, estimate_tolerances


def test_decimals_are_counted_through_binary_rounding():
    assert count_decimals(np.array([0.1 + 0.2, 1.25, -7.0, 300.0])).tolist() == [1, 2, 0, -2]


@pytest.mark.parametrize(
    ("values", "expected"),
    [([0, 1], 1), ([1 / 3, 2 / 3, 5 / 3], 1 / 3), ([1.2, 3.7, 9.1], 0.1), ([0, 10, 25], 5)],
)
def test_step_is_the_coarsest_grid(values, expected):
    assert estimate_step(np.array(values, dtype=float)) == pytest.approx(expected)


def test_trailing_zeros_are_not_a_coarser_precision():
    values = np.random.default_rng(0).normal(size=500).round(2)
    assert estimate_tolerances(values) == pytest.approx(0.01, rel=1e-3)


def test_only_the_rounded_cells_of_a_mixed_column_have_a_wide_tolerance():
    values = np.random.default_rng(0).normal(size=50)
    tolerances = estimate_tolerances(np.append(values, values[:4].round(3)))
    assert tolerances[:50].max() < 1e-5
    assert tolerances[50:] == pytest.approx(0.001, rel=1e-3)
