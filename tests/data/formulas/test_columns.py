import numpy as np
import pandas as pd
import pytest

import evidencelab as el
from evidencelab.data.table import Kind

NAN = np.nan
FRAME = pd.DataFrame(
    {
        "a": [1, 2, NAN, 4, 0, 6],
        "rain mm": [0, 2.5, 1, 0, 3, NAN],
        "site": ["N", "S", "N", "S", None, "S"],
        "day": pd.date_range("2024-01-30", periods=6),
    }
)


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("`rain mm` / a", [0, 1.25, NAN, 0, NAN, NAN]),
        ("log(a + 1)", np.log1p(FRAME.a)),
        ("1 / (1 / a)", [1, 2, NAN, 4, NAN, 6]),
        ("`rain mm` > 0", [0, 1, 1, 0, 1, NAN]),
        ("1 < a <= 4", [0, 1, NAN, 1, 0, 0]),
        ("not a > 1 or a == 6 and a != 4", [1, 0, NAN, 0, 1, 1]),
        ('(site == "S") * pi', np.pi * np.array([0, 1, 0, 1, NAN, 1])),
        ("site != lag(site, 2)", [NAN, NAN, 0, 0, NAN, 0]),
        ("a - lag(a)", [NAN, 1, NAN, NAN, -4, 6]),
        ("lag(2 * a, 1, site)", [NAN, NAN, 2, 4, NAN, 8]),
        ("day - '2024-02-01'", [-2, -1, 0, 1, 2, 3]),
        ('day >= "2024-02-01"', [0, 0, 1, 1, 1, 1]),
    ],
)
def test_formula_values(formula, expected):
    table = el.load(FRAME, computed={"new": formula})
    np.testing.assert_allclose(table.frame["new"], expected)
    assert table.get_column("new").kind is Kind.NUMERIC


@pytest.mark.parametrize(
    ("computed", "message"),
    [
        ("b = aa + 1", "no column “aa”; the closest name is `a`"),
        ("a = 2 * a", "column “a” already"),
        ("b = b + a", "computed from itself"),
        (["b = c", "c = b + a"], "computed from itself"),
        (["b = a", "b = 2 * a"], "two formulas"),
        ("a > 0", "needs a name and a formula"),
        ("a >= 0", "needs a name and a formula"),
        ({"b": 3}, "needs a name and a formula"),
        ("b = 3", "at least one column"),
        ("b = a = 1", "write == to compare"),
        ("b = site + 1", "“site” holds text"),
        ('b = site == "W"', "“site” is never “W”; choose from N, S"),
        ('b = a + "x"', "must be compared"),
        ("b = log(-1 - a)", "no value in any row"),
        ("b = lag(a, -1)", "positive row count"),
        ("b = lag(a, a)", "positive row count"),
        ("b = __import__('os')", "no function “__import__”"),
        ("b = " + "(" * 40 + "a" + ")" * 40, "nested at most"),
    ],
)
def test_invalid_definition_is_explained(computed, message):
    with pytest.raises(el.InputError, match=message):
        el.load(FRAME, computed=computed)


def test_columns_may_use_each_other_and_have_a_kind(tmp_path):
    FRAME.to_csv(tmp_path / "data.csv", index=False)
    computed = ["large = half >= 2", "half = a / 2"]
    table = el.load(tmp_path / "data.csv", computed=computed, kinds={"large": "category"})
    assert list(table.frame)[-2:] == ["large", "half"]
    assert list(table.frame["large"].cat.categories) == ["0", "1"]
    assert "“large” is computed as half >= 2." in table.notes


def test_detection_limits_are_refused():
    frame = pd.DataFrame({"y": ["<0.5", "1.2", "3.1", "2.2", "<0.5", "4"]})
    with pytest.raises(el.InputError, match="detection limits"):
        el.load(frame, computed="z = 2 * y")
