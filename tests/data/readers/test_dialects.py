"""A table written in a random dialect is read back."""

import csv
import io

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from evidencelab.data.readers.load import load_file, load_text, preview_file
from evidencelab.errors import InputError


@settings(max_examples=120)
@given(st.integers(0, 2**32))
def test_random_dialect_round_trips(tmp_path_factory, seed):
    rng = np.random.default_rng(seed)

    def choose_option(*options):
        return options[rng.integers(len(options))]

    row_count = rng.integers(8, 40)
    columns = {
        "début": pd.date_range("1999-12-25", periods=row_count, freq="11D", unit="us"),
        "site": rng.choice(["Malmö", "a, b", 'the "old" one', "None", "x;y"], row_count),
        "load": np.round(rng.normal(0, 3000, row_count), 2),
        "count": rng.integers(0, 5000, row_count).astype(float),
    }
    names = [*rng.permutation(list(columns))[: rng.integers(1, 5)], "y"]
    frame = pd.DataFrame({**columns, "y": np.round(rng.normal(0, 5, row_count), 1)})[names]
    frame.loc[rng.integers(row_count), "y"] = np.nan

    decimal_mark, group_separator = choose_option(
        (".", ""), (".", ","), (".", " "), (",", ""), (",", "."), (",", "\xa0")
    )
    translation = str.maketrans({".": decimal_mark, ",": group_separator})
    missing_token, date_format = (
        choose_option("", "NA", "#N/A", "-", "null"),
        choose_option("%F", "%d/%m/%Y", "%m/%d/%Y", "%d %b %Y"),
    )

    def format_value(name, cell):
        if isinstance(cell, pd.Timestamp):
            return cell.strftime(date_format.replace("%F", "%Y-%m-%d"))
        if isinstance(cell, str):
            return cell
        return (
            missing_token
            if cell != cell
            else f"{cell:,.{0 if name == 'count' else 2}f}".translate(translation)
        )

    rows = [
        [format_value(*pair) for pair in zip(names, row, strict=True)]
        for row in frame.to_numpy(object)
    ]
    rows.insert(rng.integers(row_count), choose_option([], [""] * len(names)))
    preamble = choose_option([], [["A report"], []], [["Operator", "Ann"], []], [["# exported"]])
    units = choose_option([], [["kg" if name in ("load", "y") else "" for name in names]])
    footer = choose_option([], [[], ["Source: a survey"]], [["Total", *["7"] * (len(names) - 1)]])
    text = io.StringIO()
    csv.writer(
        text,
        delimiter=choose_option(",", ";", "\t", "|"),
        lineterminator=choose_option("\n", "\r\n", "\r"),
        quoting=choose_option(csv.QUOTE_MINIMAL, csv.QUOTE_ALL),
    ).writerows([*preamble, names, *units, *rows, *footer])
    path = tmp_path_factory.getbasetemp() / "dialect.txt"
    path.write_bytes(
        text.getvalue().encode(choose_option("utf-8", "utf-8-sig", "utf-16", "cp1252"))
    )

    for table in load_file(path), preview_file(path).table:
        actual = table.frame.astype({"site": "str"} if "site" in names else {})
        pd.testing.assert_frame_equal(actual, frame, rtol=1e-14, check_column_type=False)


@settings(max_examples=300)
@given(st.text('ab1209.,;:/-#"% \t\n\n\r', max_size=50))
def test_any_text_gives_table_or_input_error(text):
    try:
        table = load_text(text)
    except InputError as error:
        assert str(error).endswith(".")
    else:
        assert [column.name for column in table.columns] == list(table.frame)
        assert len(table.frame) > 0
