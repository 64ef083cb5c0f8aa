import numpy as np
import pandas as pd
import pytest

from evidencelab.data.readers.load import load_frame, load_text
from evidencelab.data.statistics.summary import summarise_columns


def test_numbers_agree_with_numpy():
    values = np.random.default_rng(0).normal(1e9, 3, 500)
    (summary,) = summarise_columns(load_frame(pd.DataFrame({"x": [*values, np.nan]})))
    assert (summary.value_count, summary.blank_count, summary.low) == (500, 1, values.min())
    assert summary.mean == pytest.approx(values.mean(), abs=1e-5)
    assert summary.sd == pytest.approx(values.std(ddof=1))
    assert list(summary.histogram) == np.histogram(values, 20)[0].tolist()


def test_summarises_dates_levels_and_edge_cases():
    text = (
        "d,g,n,k,e,huge\n2024-01-01,b,1,5,,1e308\n2024-01-03,a,3,5,,0\n2024-01-05,b,3,5,,-1e308\n"
    )
    dates, levels, integers, constant, empty, huge = summarise_columns(load_text(text))
    assert (dates.mean, dates.sd) == (pd.Timestamp("2024-01-03"), 2)
    assert (levels.levels, levels.histogram, levels.level_count) == (("b", "a"), (2, 1), 2)
    assert integers.histogram == (1, 0, 2)
    assert (constant.histogram, constant.sd) == ((3,), 0)
    assert (empty.value_count, empty.blank_count, empty.mean) == (0, 3, None)
    assert (huge.mean, huge.sd) == (0, pytest.approx(1e308))
