import numpy as np
import pandas as pd
import pytest

import evidencelab as el


@pytest.mark.parametrize("target_type", ["binary", "count"])
def test_noise_joined_to_its_copy_counts_each_row_once(target_type):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=80) if target_type == "binary" else rng.poisson(2, 80)
    frame = pd.DataFrame({"a": rng.normal(size=80), "b": rng.normal(size=80), "y": y})
    result = el.compare(pd.concat([frame, frame], ignore_index=True), models=["gp"])
    assert (result.target_type, result.rows_used) == (target_type, 80)
    assert result["gp"].log_evidence < result["constant"].log_evidence + 1


def test_replicates_of_separated_classes_are_all_used():
    dose = np.repeat(np.arange(30.0), 2)
    assert el.compare({"dose": dose, "dead": dose > 12}, models=["rbf:10"]).rows_used == 60


def test_an_exact_line_of_whole_numbers_is_not_a_count():
    x = np.tile(np.arange(10), 3)
    result = el.compare({"x": x, "y": 2 * x + 1})
    assert (result.target_type, result.best.spec) == ("continuous", "linear")
