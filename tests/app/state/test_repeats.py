import numpy as np
import pandas as pd
import pytest

from evidencelab.data.readers.load import load_frame
from evidencelab.study.compare import compare_models
from evidencelab.study.settings import Settings

NOISE = pd.DataFrame(np.random.default_rng(3).normal(size=(40, 2)), columns=["x", "y"])
DOSES = pd.DataFrame({"x": np.repeat([0, 1, 2], 10), "y": np.repeat([0, 0, 1], 10)})


@pytest.mark.parametrize(
    ("frame", "expected_rows"), [(DOSES, 30), (pd.concat([NOISE, NOISE.round(3)]), 40)]
)
def test_session_and_compare_handle_duplicates_identically(
    session, wait_until_idle, frame, expected_rows
):
    table, settings = load_frame(frame), Settings(target="y", models=("poly:2", "poly:3", "gp"))
    session.open_table(table, settings)
    wait_until_idle()
    actual, expected = session.run.result, compare_models(table, settings).result
    assert actual.setup.rows_used == expected_rows
    assert (actual.setup, actual.verdict) == (expected.setup, expected.verdict)
    assert [model.probability for model in actual.models] == pytest.approx(
        [model.probability for model in expected.models]
    )
