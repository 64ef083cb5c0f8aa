import numpy as np
import pandas as pd
import pytest
from msgspec import UNSET

import evidencelab as el
from evidencelab.data.missing_option import format_missing_option, parse_missing_option
from evidencelab.data.parsing.missing_comments import find_declared_codes
from evidencelab.data.readers.load import convert_column_kinds, load_text
from evidencelab.errors import InputError

AGES = [20.0, 22.3, 23.9, 25.2, 26.5, 28.7, 31.2, 33.9, 34.5, 35.5]


def load_values(values, name="v", **options):
    return el.load(pd.DataFrame({name: values}), **options)


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        *((AGES, [code]) for code in (9999, 999, -99, -9.99, -999.9, -32768, 1e20, 9.96921e36)),
        (AGES, [-99, 9999, 9999]),
        (AGES, [float(np.float32(-999.9))]),
        ([1, 2, 3, 4, 5, 3, 2], [97, 98, 99]),
        ([-12.5, -3, 0, 8, 21, 34.5], [-99.9]),
        ([0, 1200, 35_000, 80_000], [-999]),
        ([0, 45, 90, 180, 270, 355], [999, 999]),
        ([1990, 1995, 2001, 2010], [9999]),
        ([151, 163, 172, 180], [-1]),
        (AGES, [9.9e37, 9.91e37]),
        ([3, 99, 150, 210], [9999]),
    ],
)
def test_outlying_code_is_blanked(values, codes):
    table = load_values([*values, *codes])
    assert table.frame["v"].dropna().tolist() == values
    assert table.columns[0].missing_codes == tuple(sorted(set(codes)))
    assert "read as missing" in table.notes[0]


@pytest.mark.parametrize(
    "values",
    [
        [200, 450, 999, 1200, 1500],
        [200, 450, 600, 750, 999],
        [950, 952, 955, 960, 999],
        [19, 29, 49, 99, 149, 199, 999],
        [61, 64, 66, 70, 99],
        [-9, -4, 0, 3, 12],
        [-9, 0, 3, 12, 30],
        [-999, -800, -20, 300],
        [1e14, 1e16, 1e18, 1e20],
        [0.1, 1, 10, 100, 999],
        [*AGES, 5000],
        [-1, -1, -1, 0, 1, 2, 3],
        [0.2, 3, 11, 25, 40, 90, 760, 1600, 2200, 9999],
        [*AGES, 98],
    ],
)
def test_plausible_value_is_kept(values):
    table = load_values(values)
    assert table.frame["v"].tolist() == values
    assert table.columns[0].missing_codes is UNSET


def test_option_replaces_detection():
    values = [*AGES, 0, 9999]
    assert load_values(values, missing=[]).frame["v"].tolist() == values
    assert load_values(values, missing=[0]).frame["v"].dropna().tolist() == [*AGES, 9999]
    levels = load_values(["a", "b", "refused", "-9", "a"], missing="refused, -9").frame["v"]
    assert levels.dropna().tolist() == ["a", "b", "a"]


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (None, UNSET),
        ("", UNSET),
        (["none"], ()),
        (-9, (-9,)),
        (["9999 −99", "M"], (9999, -99, "M")),
    ],
)
def test_option_round_trips_as_text(value, expected):
    assert parse_missing_option(value) == expected
    assert parse_missing_option(format_missing_option(expected)) == expected


def test_invalid_option_is_refused():
    with pytest.raises(InputError, match="missing must list"):
        load_values(AGES, missing=[None])


@pytest.mark.parametrize(
    ("comment", "expected"),
    [
        ("# Missing months are denoted by -99.99.", {"age": {-99.99}, "rain": {-99.99}}),
        ("_FillValue = 255", {"age": {255}, "rain": {255}}),
        ("NODATA_value -200", {"age": {-200}, "rain": {-200}}),
        ("age: 0 = missing", {"age": {0}}),
        ("Rain in mm (missing: -1)", {"rain": {-1}}),
        ("Missing values: 0", {}),
        ("99 missing values were removed", {}),
        ("Data are missing for 1990-1999; 99% are present", {}),
    ],
)
def test_comment_declares_codes(comment, expected):
    assert find_declared_codes([comment], ["age", "rain"]) == expected


def test_declared_code_is_blanked_inside_the_range_but_not_in_a_counter():
    table = load_text("# missing value = 99\nday,v\n97,80\n98,99\n99,120\n100,101\n")
    assert table.frame["v"].dropna().tolist() == [80, 120, 101]
    assert table.frame["day"].tolist() == [97, 98, 99, 100]


def test_code_is_a_level_after_conversion_to_a_category():
    table = convert_column_kinds(load_values([1, 2, 3, 2, 99]), {"v": "category"})
    assert table.frame["v"].tolist() == ["1", "2", "3", "2", "99"]


def test_code_does_not_hide_a_date():
    table = load_values([20240105, 20240106, 20240210, 99999999], "date")
    assert table.frame["date"].dt.day.dropna().tolist() == [5, 6, 10]
