"""File formats, ambiguities, input errors, previews and DataFrames."""

import datetime as dt
import gzip
import pickle
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
import pytest
import xlsxwriter

from evidencelab.data.parsing import limits
from evidencelab.data.parsing.ambiguity import AmbiguousFileError
from evidencelab.data.readers.load import (
    convert_column_kinds,
    load_file,
    load_frame,
    load_text,
    preview_file,
)
from evidencelab.data.table import DateOrder, ImportSettings, Kind
from evidencelab.errors import InputError


@pytest.fixture
def workbook(tmp_path):
    path = tmp_path / "book.xlsx"
    with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yy"}) as book:
        book.add_worksheet("About").write_column(0, 0, ["A trial", "of four plots"])
        sheet = book.add_worksheet("Data")
        sheet.write(0, 1, "Harvest")
        sheet.write_row(2, 1, ["day", "site", "dose", "yield"])
        for row, (dose, crop) in enumerate([(1.234, 5), ("2,5", 6), (3, None), (4, 9)], 3):
            sheet.write_row(row, 1, [dt.date(2024, 2, row), "south", dose, crop])
        sheet.write_formula(5, 4, "=1/0", None, "#DIV/0!")
        sheet.merge_range(3, 2, 4, 2, "north")
        sheet.write_row(7, 1, ["Total", None, 10.734, 20])
        book.add_worksheet("More").write_column(0, 0, ["z", 1, 2])
    return path


def test_selects_first_sheet_with_table(workbook):
    table = load_file(workbook)
    assert table.sheets == ("About", "Data", "More")
    assert (table.detected.sheet, table.detected.header_row) == ("Data", 3)
    assert table.frame["day"].dt.day.tolist() == [3, 4, 5, 6]
    assert table.frame["site"].tolist() == ["north", "north", "south", "south"]
    np.testing.assert_equal(
        table.frame[["dose", "yield"]].T.to_numpy(), [[1.234, 2.5, 3, 4], [5, 6, np.nan, 9]]
    )


def test_a_sheet_is_chosen_by_name_or_number(workbook):
    for sheet in "More", "more", 3:
        assert load_file(workbook, ImportSettings(sheet=sheet)).frame["z"].tolist() == [1, 2]
    with pytest.raises(InputError, match="no sheet “Less”; choose from “About”"):
        load_file(workbook, ImportSettings(sheet="Less"))


def test_parquet_keeps_a_named_index(tmp_path):
    days = pd.date_range("2024-01-01", periods=3, name="day")
    pd.DataFrame({"y": [1, 2, 4]}, index=days).to_parquet(tmp_path / "t.parquet")
    table = load_file(tmp_path / "t.parquet")
    assert table.frame.to_dict("list") == {"day": days.tolist(), "y": [1, 2, 4]}


def test_only_parquet_needs_pyarrow(tmp_path, workbook):
    pd.DataFrame({"y": [1]}).to_parquet(tmp_path / "t.parquet")
    script = """
import sys
sys.modules["pyarrow"] = None
from evidencelab.data.examples.registry import load_example
assert "pandas" not in sys.modules
from evidencelab.data.readers.load import load_file, preview_file
print(load_example("penguins").frame.shape, load_file(sys.argv[1]).frame.shape)
print(preview_file(sys.argv[2]).error)
"""
    command = [sys.executable, "-c", script, workbook, tmp_path / "t.parquet"]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert output.startswith("(344, 8) (4, 4)\nReading Parquet needs pyarrow")


@pytest.mark.parametrize(
    ("text", "option", "expected_values"),
    [
        (
            "x,y\n01/02/2024,1\n01/03/2024,2\n01/04/2024,3\n",
            "--date-order day-first",
            [pd.Timestamp("2024-02-01"), pd.Timestamp("2024-01-02")],
        ),
        ('x,y\n"1,234",1\n"2,500",2\n', "--decimal ,", [1234, 1.234]),
        ("x;y\n1.234;1\n2.500;2\n", "--decimal .", [1.234, 1234]),
        ("x\ty\n1.234\t1\n950\t2\n", "--decimal .", [1.234, 1234]),
        ("0,1\n0.5,1.6\n1.5,4.4\n2.5,12.1\n", "--header-row 1", [0.5, 0]),
    ],
)
def test_each_choice_resolves_ambiguous_file(text, option, expected_values):
    with pytest.raises(AmbiguousFileError, match=option) as raised:
        load_text(text)
    error = pickle.loads(pickle.dumps(raised.value))
    assert str(error) == str(raised.value)
    assert error.question.endswith("?")
    assert [
        load_text(text, choice.settings).frame.iloc[0, 0] for choice in error.choices
    ] == expected_values


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (np.random.default_rng(0).bytes(5000), "binary data"),
        (b"", "is empty"),
        (b" \n\n", "is empty"),
        (b"x,y\n", "no rows"),
        (b"PK\x03\x04 cut short", "damaged workbook"),
        (b"\xd0\xcf\x11\xe0" + bytes(900), "damaged workbook"),
        (b"PAR1\0\0\0", "Parquet file is damaged"),
        (gzip.compress(b"x,y\n1,2\n" * 50)[:-12], "gzip file is damaged"),
        (b'[{"x": 1}, {"x"', "JSON file is damaged"),
        (b"x,y\n1,2\n3,4,5\n6,7\n", "Line 3 has more cells"),
        (b"x,y\n" + b"1,2\n" * 2000 + b"3,4,5\n", "Line 2002 has more cells"),
        (b"x,y\n1,5,2,5\n2,5,3,5\n", "Line 2 has more cells"),
        (b'g,y\na,1\n"b,2\nc,3\n', "quotation mark"),
        (b'g,y\na,1\n"b,2\nc,3\n"d,4\ne,5\n', "quotation mark"),
        (b"x y z\n1.5 22 3\n100.25 4\n7 8.125 9\n", "do not line up"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_file_raises_input_error(tmp_path, content, message):
    path = tmp_path / "bad.csv"
    path.write_bytes(content)
    with pytest.raises(InputError, match=message):
        load_file(path)


def test_invalid_path_or_setting_raises_input_error(tmp_path):
    path = tmp_path / "a.csv"
    with pytest.raises(InputError, match="no file"):
        load_file(path)
    with pytest.raises(InputError, match="is a directory"):
        load_file(tmp_path)
    path.write_bytes("größe\n1\n".encode("cp1252"))
    for fields, message in [
        ({"encoding": "utf-8"}, "--encoding"),
        ({"encoding": "morse"}, "Unknown encoding “morse”"),
        ({"kinds": {"grösse": "date"}}, "did you mean"),
        ({"kinds": {"größe": "colour"}}, "“colour” is not a valid column kind"),
        ({"header_row": 9}, "header row .* not 9"),
        ({"header_row": -1}, "header row .* got -1"),
        ({"delimiter": "::"}, "delimiter .* got '::'"),
        ({"decimal": ";"}, "decimal mark"),
        ({"date_order": "dmy"}, "day-first"),
    ]:
        with pytest.raises(InputError, match=message):
            load_file(path, ImportSettings(**fields))


def test_infinite_values_are_named_and_left_blank():
    table = load_text("x,y\n1,2\n2,-inf\n3,1e999\n4,5\n")
    np.testing.assert_equal(table.frame["y"].to_numpy(), [2, np.nan, np.nan, 5])
    assert "“y” has 2 infinite values (first in row 2)" in table.notes[0]


@pytest.mark.parametrize(
    ("limit", "value", "message"),
    [("ROWS", 50, "rows"), ("COLUMNS", 1, "columns"), ("CELLS", 99, "cells"), ("BYTES", 300, "GB")],
)
def test_enforces_size_limits(tmp_path, monkeypatch, limit, value, message):
    monkeypatch.setattr(limits, f"MAX_{limit}", value)
    path = tmp_path / "big.csv.gz"
    path.write_bytes(gzip.compress(b"x,y\n" + b"1,2\n" * 100))
    with pytest.raises(InputError, match=f"limit of .* {message}"):
        load_file(path)


def test_rejects_oversized_sheet_dimensions(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "vast.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "x")
        sheet.write("XFD1048576", 1)
    with pytest.raises(InputError, match="limit"):
        load_file(tmp_path / "vast.xlsx")


def test_settings_normalise_text_and_round_trip_through_json():
    settings = ImportSettings(
        {"a": "category"}, delimiter="tab", decimal="comma", header_row="2", date_order="day-first"
    )
    assert (settings.delimiter, settings.decimal, settings.header_row) == ("\t", ",", 2)
    assert settings.kinds["a"] is Kind.CATEGORY
    assert settings.date_order is DateOrder.DAY_FIRST
    assert msgspec.json.decode(msgspec.json.encode(settings), type=ImportSettings) == settings


def test_detected_settings_reproduce_table(tmp_path):
    path = tmp_path / "a.csv"
    path.write_bytes("Größe\nday;y\n31/01/2024;1,5\n01/02/2024;2\n".encode("cp1252"))
    table = load_file(path)
    assert table.settings == ImportSettings()
    assert table.detected == ImportSettings({}, None, "cp1252", ";", ",", 2, "day-first")
    pd.testing.assert_frame_equal(load_file(path, table.detected).frame, table.frame)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_preview_reads_only_the_start(tmp_path, encoding):
    path = tmp_path / "long.csv"
    path.write_text("Title\ng,y\n" + '"é\nb",12345.5\n' * 50_000, encoding)
    file_preview = preview_file(path)
    assert file_preview.rows[:2] == [["Title"], ["g", "y"]]
    assert 100 < len(file_preview.table.frame) < 50_000
    assert set(file_preview.table.frame["y"]) == {12345.5}


def test_preview_returns_rows_of_ambiguous_file(tmp_path):
    (tmp_path / "a.csv").write_text("x;y\n1,234;5\n")
    file_preview = preview_file(tmp_path / "a.csv")
    assert isinstance(file_preview.error, AmbiguousFileError)
    assert (file_preview.table, file_preview.rows[1], file_preview.detected.delimiter) == (
        None,
        ["1,234", "5"],
        ";",
    )


def test_infers_kinds_without_mutating_frame():
    frame = pd.DataFrame(
        {
            "float": [1.5, np.inf, 3, 4],
            "nullable": pd.array([1, None, 3, 9], dtype="Int64"),
            "objects": [1, "2.5", Decimal(3), None],
            "flag": [True, False, True, True],
            "zoned": pd.date_range("2024-01-01", periods=4, tz="Etc/GMT-1"),
            "days": [dt.date(2024, 1, day) for day in (1, 2, 3, 5)],
            "months": pd.period_range("2024-01", periods=4, freq="M"),
            "waits": pd.to_timedelta([30, 60, None, 90], unit="min"),
            "codes": pd.Categorical([4, 6, 4, 8]),
            "lists": [[1], [2], [1], [1]],
            7: np.float32([1, 2, 3, 5]),
        },
    ).set_axis([9, 9, 3, 1])
    frame.insert(0, "float", [0.0, 1, 0, 2], allow_duplicates=True)
    original = frame.copy()
    table = load_frame(frame)
    pd.testing.assert_frame_equal(frame, original)
    assert "".join(column.kind[0] for column in table.columns) == "nnnncdddnccn"
    numbers = table.frame[["float (2)", "nullable", "objects", "waits", "7"]].to_numpy()
    np.testing.assert_equal(numbers[1], [np.nan, np.nan, 2.5, 1, 2])
    assert table.frame["zoned"][0] == pd.Timestamp("2023-12-31 23:00")
    assert table.frame["codes"].tolist() == ["4", "6", "4", "8"]


def test_float_columns_are_shared_but_safe_from_later_edits():
    frame = pd.DataFrame(np.arange(20.0).reshape(10, 2))
    table = load_frame(frame)
    assert np.shares_memory(table.frame["1"].to_numpy(), frame[1].to_numpy())
    frame.iloc[0, 1] = 99
    assert table.frame["1"][0] == 1


def test_kind_conversion_is_reversible():
    text = "dose,year,y\n1,2001,2\n2.5,2002,3\nn.d.,2003,5\n4,2005,7\n"
    table = load_text(text)
    kinds = {"dose": "category", "year": "date"}
    changed = convert_column_kinds(table, kinds)
    assert changed.frame["dose"].tolist() == ["1", "2.5", "n.d.", "4"]
    assert changed.frame["year"][0] == pd.Timestamp("2001-01-01")
    assert not any("n.d." in note for note in changed.notes)
    pd.testing.assert_frame_equal(load_text(text, changed.settings).frame, changed.frame)
    reverted = convert_column_kinds(changed, dict.fromkeys(kinds, "numeric"))
    pd.testing.assert_frame_equal(reverted.frame, table.frame)
    assert (reverted.columns, reverted.notes) == (table.columns, table.notes)


def test_too_many_levels_are_refused():
    with pytest.raises(InputError, match="1,000 levels"):
        convert_column_kinds(load_frame(pd.DataFrame({"x": range(2000)})), {"x": "category"})


@pytest.mark.parametrize("suffix", ["xls", "ods"])
def test_reads_libreoffice_workbooks(suffix):
    table = load_file(Path(__file__).with_name(f"plots.{suffix}"))
    assert table.frame.to_dict("list") == {
        "day": [pd.Timestamp("2024-02-01"), pd.Timestamp("2024-02-03")],
        "site": ["Malmö", "Oslo"],
        "yield": [1.234, 5],
    }


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_parses_large_file_in_chunks(tmp_path, encoding):
    row_count, path = 300_000, tmp_path / "large.csv"
    rows = [f"S{row},{'ab'[row % 2]},{row},1.25\n" for row in range(row_count)]
    rows[200_000] = "Sx,c,2.5,n.d.\n"
    text = 'A 5" pipe\nname,g,x,y\n' + "".join(rows)
    path.write_text(text, encoding)
    table = load_file(path)
    assert [column.kind[0] for column in table.columns] == list("icnn")
    assert table.frame["x"].sum() == row_count * (row_count - 1) / 2 - 200_000 + 2.5
    assert table.frame.iloc[200_000].tolist()[:2] == ["Sx", "c"]
    assert "“n.d.” in row 200001" in table.notes[-1]
    path.write_text(text + "Sy,a,1,2,3\n", encoding)
    with pytest.raises(InputError, match="Line 300003 has more cells"):
        load_file(path)


def test_a_file_too_large_for_the_free_memory_is_refused_before_it_is_read(tmp_path, monkeypatch):
    path = tmp_path / "long.csv"
    with path.open("wb") as file:
        file.truncate(100_000_000)
    monkeypatch.setattr("evidencelab.memory.get_available_bytes", lambda: 2e8)
    with pytest.raises(InputError, match=r"Reading this file needs about 0\.3 GB"):
        load_file(path)
