"""Common variations of delimited text all parse to the same table."""

import gzip

import numpy as np
import pandas as pd
import pytest

from evidencelab.data.readers.load import load_file, load_text
from evidencelab.data.table import ImportSettings, Kind

CLEAN = "site,x,y\nnorth,1.5,1200\nsouth,-2.25,35.5\nnorth,3,4100\nsouth,0.125,7\n"
EXPECTED = {
    "site": ["north", "south", "north", "south"],
    "x": [1.5, -2.25, 3, 0.125],
    "y": [1200, 35.5, 4100, 7],
}
HEADER, BODY = CLEAN.split("\n", 1)
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


def get_cells(table):
    return {
        name: [None if pd.isna(cell) else cell for cell in column]
        for name, column in table.frame.items()
    }


FORMS = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", "   "),
    "padded": CLEAN.replace(",", " , "),
    "decimal commas": GERMAN,
    "decimal commas and tabs": GERMAN.replace(";", "\t"),
    "decimal commas and spaces": GERMAN.replace(";", " "),
    "quoted decimal commas": '"' + GERMAN.replace(";", '","').replace("\n", '"\n"')[:-1],
    "thousands commas": CLEAN.replace("1200", '"1,200"').replace("4100", '"4,100"'),
    "thousands points": GERMAN.replace("1200", "1.200").replace("4100", "4.100"),
    "thousands spaces": GERMAN.replace("1200", "1\u202f200").replace("4100", "4\xa0100"),
    "thousands apostrophes": CLEAN.replace("1200", "1'200"),
    "typographic minus": CLEAN.replace("-", "−"),
    "bracketed minus": CLEAN.replace("-2.25", "(2.25)"),
    "currency": HEADER + "\n" + BODY.replace("th,", "th,$").replace("$-", "-$"),
    "percent": HEADER + "\n" + BODY.replace("\n", " %\n"),
    "units in cells": HEADER + "\n" + BODY.replace("\n", "kg\n"),
    "fortran": CLEAN.replace("1200", "1.2D+03"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "doubled cr": CLEAN.replace("\n", "\r\r\n"),
    "title": "Field trial, spring\n\n" + CLEAN,
    "padded title": "Field trial,,\n,,\n" + CLEAN,
    "metadata": "Operator,Ann\nTemperature,21.5\nDate,2024-01-31\n" + CLEAN,
    "wide metadata": "Rig,A7,new\nGain,2,3\n\n" + CLEAN,
    "groups above": "Where,Measured,\n" + CLEAN,
    "comments": "# made, by hand\n" + CLEAN.replace("north,3", "# second day\nnorth,3") + "# end\n",
    "commented header": "# " + CLEAN,
    "commented spaced header": "# a run\n# " + CLEAN.replace(",", " "),
    "inline comment": CLEAN.replace(",", " ").replace("35.5", "35.5  # doubtful"),
    "sep line": "sep=;\n" + GERMAN,
    "units row": f"{HEADER}\n,mm,[kg]\n{BODY}",
    "unknown units row": f"{HEADER}\n,furlongs,firkins\n{BODY}",
    "ruled": f"{HEADER}\n----,---,---\n{BODY}".replace(",", "  "),
    "markdown": "".join(
        f"| {line.replace(',', ' | ')} |\n" for line in [HEADER, "---,---,---", *BODY.split()]
    ),
    "fenced": f"```csv\n{CLEAN}```\n",
    "empty rows": CLEAN.replace("\n", "\n\n,,\n  \n"),
    "empty columns": "".join(f",{line.replace(',', ',,')},\n" for line in CLEAN.split()),
    "trailing delimiter below the header": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "total": CLEAN + "Total,2.375,5342.5\n",
    "unlabelled total": CLEAN + ",2.375,5342.5\n",
    "foreign total": CLEAN + "Yhteensä,2.375,5342.5\n",
    "statistics and source": CLEAN + "\nMean,0.59,1335.6\nSD,2.2,1900\nSource: our survey\n",
    "second table": CLEAN + "\nAnother trial\nplot,u,v\nwest,1,2\n",
    "subtotals": CLEAN.replace("north,3", "south Total,1,2\nnorth,3") + "Subtotal,1,2\nTotal,3,4\n",
    "single quotes": CLEAN.replace("1.5", "'1.5'"),
    "header again": CLEAN.replace("north,3", HEADER + "\nnorth,3"),
    "mixed case": CLEAN.replace("north,3", "North,3"),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_clean_table(form):
    assert get_cells(load_text(FORMS[form])) == EXPECTED


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
)
@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_detects_encoding(tmp_path, encoding, compress):
    path = tmp_path / "data.csv"
    path.write_bytes(compress(CLEAN.replace("site", "Größe €").encode(encoding)))
    table = load_file(path)
    assert list(table.frame) == ["Größe €", "x", "y"]
    assert get_cells(table)["y"] == EXPECTED["y"]


def test_detects_encoding_from_late_non_ascii_byte(tmp_path):
    path = tmp_path / "data.csv"
    path.write_bytes(("site,y\n" + "north,1.5\n" * 40_000 + "Malmö,2\n").encode("cp1252"))
    assert load_file(path).frame["site"].iloc[-1] == "Malmö"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x;y\n0,125;1\n1,250;2\n2,5;4\n", {"x": [0.125, 1.25, 2.5], "y": [1, 2, 4]}),
        ("x;y\n0.900;1,5\n0.100;2,5\n", {"x": [0.9, 0.1], "y": [1.5, 2.5]}),
        ("x\ty\n1.234\t5.678\n2.345\t6.789\n", {"x": [1.234, 2.345], "y": [5.678, 6.789]}),
        ("x\ty\n1.234\t5,6\n2.345\t6,7\n", {"x": [1234, 2345], "y": [5.6, 6.7]}),
        ("x\n1,5\n2,25\n", {"x": [1.5, 2.25]}),
        ("x,y\n1,5\n2,25\n", {"x": [1, 2], "y": [5, 25]}),
        ("x y\n1 234\n2 345\n", {"x": [1, 2], "y": [234, 345]}),
        ("1,5;2,5\n3,5;4,5\n", {"column 1": [1.5, 3.5], "column 2": [2.5, 4.5]}),
        ("1,2\n3,4\n5,7\n", {"column 1": [1, 3, 5], "column 2": [2, 4, 7]}),
        ("a,1\nb,2\na,4\n", {"column 1": ["a", "b", "a"], "column 2": [1, 2, 4]}),
        ("Results\n1.5 2\n3 4\n", {"column 1": [1.5, 3], "column 2": [2, 4]}),
        ("My first run\n1.5 2\n3 4\n", {"column 1": [1.5, 3], "column 2": [2, 4]}),
        ("t (s) m [g]\n1.5 2\n3 4\n", {"t (s)": [1.5, 3], "m [g]": [2, 4]}),
        ("size,y\nm,\ns,2\nl,3\n", {"size": ["m", "s", "l"]}),
        ("1,5\n2,5\n3\n", {"column 1": [1.5, 2.5, 3]}),
        ("x,y\n1,2\n\nu,v\n7,8\n9,10\n11,12\n", {"x": [1], "y": [2]}),
        ("x,y\n1,5\n2,6\n3,8\n4,9\n10,\n", {"x": [1, 2, 3, 4, 10]}),
        ("x,y\n1,3\n1,3\n2,6\n4,12\n8,24\n", {"x": [1, 1, 2, 4, 8]}),
        ("on,y\n" + "TRUE,1\nfalse,2\n" * 9, {"on": ["True", "False"] * 9}),
        ("x\n3\n", {"x": [3]}),
        ("body mass\n3.5\n\n4\n", {"body mass": [3.5, None, 4]}),
        ("city\nNew York\nRome\n", {"city": ["New York", "Rome"]}),
        ("group\nLevel 1\nLevel 2\n", {"group": ["Level 1", "Level 2"]}),
        ("a,b,c\nu,,2\n", {"a": ["u"], "b": [None], "c": [2]}),
        ("a,b\nu,v\n", {"a": ["u"], "b": ["v"]}),
        ("g,x\nu,1\nv,\n", {"g": ["u", "v"], "x": [1, None]}),
        ("x,y\n1,2\n3\n5,6\n", {"x": [1, 3, 5], "y": [2, None, 6]}),
        ("x,y\nNA,1\n1,n/a\n3,5\n", {"x": [None, 1, 3], "y": [1, None, 5]}),
        ("d,y\n31 Jan 2024,316\n1 Feb 2024,317\n", {"y": [316, 317]}),
        ("m, g;v, l\n1,5;2\n3;4,5\n", {"m, g": [1.5, 3], "v, l": [2, 4.5]}),
        ("x1,x2,y\n1,2,3\n4,5,7\n", {"x1": [1, 4], "y": [3, 7]}),
        ("x1,y\n1,2\n4,5\n", {"x1": [1, 4], "y": [2, 5]}),
        ("x,y\n#N/A,2\n1,#DIV/0!\n3,5\n", {"x": [None, 1, 3], "y": [2, None, 5]}),
        ("g,y\na,n.d.\nb,2\nc,5\n", {"g": ["a", "b", "c"], "y": [None, 2, 5]}),
        ("g,y\nm,-\nm,2\nf,5\n", {"g": ["m", "m", "f"], "y": [None, 2, 5]}),
        ("x,x,,x\n1,2,3,4\n", {"x": [1], "x (2)": [2], "column 3": [3], "x (3)": [4]}),
        ("#,y\n1,2\n2,5\n", {"#": [1, 2], "y": [2, 5]}),
        ("c,y\n#f00,2\n#0f0,5\n", {"c": ["#f00", "#0f0"], "y": [2, 5]}),
        ("site,2019,2020\na,5,6\nb,7,9\n", {"site": ["a", "b"], "2019": [5, 7], "2020": [6, 9]}),
        ("t,1,2\n0.5,5,6\n1.5,7,9\n", {"t": [0.5, 1.5], "1": [5, 7], "2": [6, 9]}),
        ('"x" "y"\n"a b" 1 2\n"c" 3 5\n', {"column 1": ["a b", "c"], "x": [1, 3], "y": [2, 5]}),
        ('"x","y"\n"a",1,2\n"c",3,5\n', {"column 1": ["a", "c"], "x": [1, 3], "y": [2, 5]}),
        ("tags,y\na;b,1\nc;d,2\n", {"tags": ["a;b", "c;d"], "y": [1, 2]}),
        ("name;y\nLee, A;1\nRao, B;2\n", {"name": ["Lee, A", "Rao, B"], "y": [1, 2]}),
        ('note,y\n"a\nb",1\n"c, ""d""",2\n', {"note": ["a b", 'c, "d"'], "y": [1, 2]}),
        ("time (s)   mass (g)\n1   2\n3   5\n", {"time (s)": [1, 3], "mass (g)": [2, 5]}),
        (
            "city        x     y\nNew York  1.5     2\nRome              3\nOslo      2.5     7\n",
            {"city": ["New York", "Rome", "Oslo"], "x": [1.5, None, 2.5], "y": [2, 3, 7]},
        ),
        ("t,y\n09:30,1\n2:15 PM,2\n", {"t": [9.5, 14.25], "y": [1, 2]}),
        ("w,y\n5 kg,1\n300 g,2\n6 kg,3\n20 g,5\n", {"w": ["5 kg", "300 g", "6 kg", "20 g"]}),
    ],
)
def test_parses_small_and_irregular_tables(text, expected):
    actual = get_cells(load_text(text))
    assert {name: actual.get(name) for name in expected} == expected


@pytest.mark.parametrize(("delimiter", "last_cell"), [(",", "2.5"), (";", "2,5"), ("\t", "2.5")])
def test_parses_fraction_after_many_integers(delimiter, last_cell):
    text = f"x{delimiter}y\n" + f"1{delimiter}2\n" * 29_000 + f"3{delimiter}{last_cell}\n"
    assert load_text(text).frame["y"].tolist() == [2] * 29_000 + [2.5]


def test_reports_unparsed_cell_at_end_of_long_column():
    rows = "".join(f"{i % 97}.5,{i % 89}\n" for i in range(300_000))
    table = load_text(f"x,y\n{rows}n.d.,4\n1,1\n")
    assert np.flatnonzero(table.frame["x"].isna()).tolist() == [300_000]
    assert "“n.d.” in row 300001" in table.notes[-1]


def test_notes_list_skipped_rows():
    table = load_text(f"Field trial\n{HEADER}\n,mm,(kg)\n{BODY}Total,2.375,5342.5\n")
    assert [column.unit for column in table.columns] == ["", "mm", "kg"]
    assert table.detected.header_row == 2
    for note, word in zip(table.notes, ["Field trial", "units", "Total"], strict=True):
        assert word in note
    assert "no header" in load_text(BODY).notes[0]


def test_none_and_na_are_levels_unless_they_mark_missing_numbers():
    table = load_text("pain,region,y\nNone,NA,1\nMild,EU,NA\nNone,NA,None\nMild,APAC,4\n")
    assert get_cells(table)["pain"] == ["None", "Mild", "None", "Mild"]
    assert get_cells(table)["region"] == ["NA", "EU", "NA", "APAC"]
    assert get_cells(load_text("g,y\nNA,1\nsouth,2\n"))["g"] == ["NA", "south"]
    assert get_cells(load_text("sex,y\nNA,1\nmale,NA\nmale,3\n"))["sex"] == [None, "male", "male"]


def test_preserves_levels_resembling_duplicates_totals_or_numbers():
    assert get_cells(load_text("g,y\nAA,1\nAa,2\naa,3\nAa,5\n"))["g"] == ["AA", "Aa", "aa", "Aa"]
    assert len(load_text("g,y\n" + "Good,1\nAverage,2\n" * 6).frame) == 12
    children = load_text("children,y\n" + "0,1\n1,2\n2,4\n3+,5\n" * 5)
    assert children.get_column("children").kind is Kind.CATEGORY


def test_settings_override_detection():
    assert get_cells(load_text("1,2\n3,4\n", ImportSettings(header_row="1"))) == {
        "1": [3],
        "2": [4],
    }
    assert len(load_text("a,b\nc,d\n", ImportSettings(header_row=0)).frame) == 2
    assert get_cells(load_text("a:b\n1:2\n", ImportSettings(delimiter=":"))) == {"a": [1], "b": [2]}


@pytest.mark.parametrize(
    "date_format",
    [
        "%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%y", "%m/%d/%y",
        "%d %b %Y", "%d-%b-%y", "%B %d, %Y", "%a, %d %b %Y", "%Y%m%d", "%Y-%m-%dT%H:%M:%SZ",
        "%Y-%m-%d %H:%M", "%m/%d/%Y %I:%M %p", "%d.%m.%Y %H:%M:%S.%f",
    ],
)  # fmt: skip
@pytest.mark.parametrize("delimiter", [";", "   "])
def test_parses_date_formats(date_format, delimiter):
    dates = pd.date_range("1958-03-29 13:30", "2001-12-29", freq="401D")
    dates = dates if "%M" in date_format else dates.normalize()
    formatted = dates.strftime(date_format)
    width = max(map(len, formatted))
    rows = "".join(f"{date:{width}}{delimiter}{i % 7}\n" for i, date in enumerate(formatted))
    table = load_text(f"{'date':{width}}{delimiter}y\n{rows}")
    assert table.get_column("date").kind is Kind.DATE
    assert table.frame["date"].tolist() == dates.tolist()


@pytest.mark.parametrize(
    ("cell", "date"),
    [
        ("2024-03", "2024-03-01"),
        ("Mar 2024", "2024-03-01"),
        ("2024 Q2", "2024-04-01"),
        ("3. März 2024", "2024-03-03"),
        ("01.02.2024", "2024-02-01"),
        ("45322", "2024-01-31"),
        ("1700000000", "2023-11-14 22:13:20"),
        ("2024-03-31T03:00:00+02:00", "2024-03-31 01:00"),
    ],
)
def test_parses_partial_numeric_and_zoned_dates(cell, date):
    assert load_text(f"date,y\n{cell},1\n").frame["date"][0] == pd.Timestamp(date)


def test_infers_date_order_from_other_column():
    table = load_text("start,end\n01/02/2024,25/02/2024\n01/03/2024,02/03/2024\n")
    assert table.frame["start"].dt.month.tolist() == [2, 3]
