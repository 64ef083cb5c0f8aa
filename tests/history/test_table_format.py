import datetime as dt
import json
from dataclasses import fields
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evidencelab.data.examples.registry import EXAMPLES, load_example
from evidencelab.data.readers import load
from evidencelab.data.table import ImportSettings, Kind, Table
from evidencelab.errors import InputError
from evidencelab.history.table_format import pack_table, unpack_table


def round_trip_table(table):
    packed = pack_table(table)
    return unpack_table(packed.description, lambda name, size: bytes(packed.blobs[name]))


def assert_tables_equal(actual, expected):
    pd.testing.assert_frame_equal(actual.frame, expected.frame, check_exact=True)
    for name in {field.name for field in fields(Table)} - {"frame", "originals", "path"}:
        assert getattr(actual, name) == getattr(expected, name), name
    assert list(actual.originals) == list(expected.originals)


def try_kind_conversion(table, name, kind):
    try:
        changed = load.convert_column_kinds(table, {name: kind})
    except InputError as error:
        return str(error)
    return changed.get_column(name).kind, changed.frame[name].astype(str).fillna("").tolist()


@pytest.mark.parametrize("key", EXAMPLES)
def test_examples_round_trip(key):
    assert_tables_equal(round_trip_table(table := load_example(key)), table)


def test_a_file_keeps_its_settings_units_notes_and_original_cells():
    text = "when;dose;site;code\n;mg;;\n" + "".join(
        f"0{day}/02/2024;{day},50;{'ñα'[day % 2]};00{day}\n" for day in range(1, 9)
    )
    settings = ImportSettings(date_order="day-first", kinds={"code": "category"})
    table = load.load_text(text + "09/02/2024;n.d.;;009\n", settings)
    assert_tables_equal(restored_table := round_trip_table(table), table)
    assert (
        restored_table.get_column("dose").unit == "mg"
        and restored_table.notes
        and restored_table.originals
    )
    for name, cells in table.originals.items():
        pd.testing.assert_series_equal(restored_table.originals[name], cells, check_names=False)


def test_mixed_dtypes_round_trip_and_convert_identically():
    days = pd.date_range("2024-03-30", periods=4)
    frame = pd.DataFrame(
        {
            "float": [0.1, np.nan, np.inf, -0.0],
            "single": np.float32([0.1, 2, 3, 4]),
            "masked": pd.array([1, None, 3, 3], dtype="Int64"),
            "flag": [True, False, True, True],
            "levels": pd.Categorical([3, 1, None, 1], categories=[3, 2, 1], ordered=True),
            "text": pd.array(["b", None, "a\nb", "=1"], dtype="string"),
            "mixed": [1, "two", Decimal("3.5"), dt.date(2024, 1, 2)],
            "naive": days,
            "zoned": days.tz_localize("UTC"),
            "span": pd.to_timedelta([1, 2, None, 4], unit="h"),
            "lists": [[1], [2], [1], None],
        }
    )
    assert_tables_equal(restored_table := round_trip_table(table := load.load_frame(frame)), table)
    for name in frame:
        for kind in (Kind.CATEGORY, Kind.NUMERIC):
            assert try_kind_conversion(restored_table, name, kind) == try_kind_conversion(
                table, name, kind
            ), (name, kind)


@given(st.lists(st.tuples(st.floats(), st.none() | st.text(max_size=5)), min_size=1, max_size=9))
def test_arbitrary_numbers_and_text_round_trip(rows):
    try:
        table = load.load_frame(pd.DataFrame(rows, columns=["x", "t"]))
    except InputError:
        return
    assert_tables_equal(round_trip_table(table), table)


def test_long_text_column_round_trips():
    table = load.load_frame(pd.DataFrame({"id": [f"n{i}" for i in range(45_000, 0, -1)]}))
    assert_tables_equal(round_trip_table(table), table)


@pytest.mark.parametrize("overrides", [{"rows": 10**9}, {"size": 10**11}])
def test_a_table_past_the_limits_is_refused_before_anything_is_unpacked(overrides):
    description = json.loads(pack_table(load_example("nile")).description)
    (description if "rows" in overrides else description["values"][0]).update(overrides)
    with pytest.raises(InputError, match="limit"):
        unpack_table(json.dumps(description).encode(), pytest.fail)
