"""Headers of several rows, preambles, footers, comments and hidden workbook cells."""

import zipfile
from pathlib import Path

import pytest
import xlsxwriter

from evidencelab.data.readers.load import convert_column_kinds, load_file, load_text
from evidencelab.data.roles import choose_inputs, choose_target
from evidencelab.data.table import ImportSettings
from evidencelab.errors import InputError
from evidencelab.study.privacy.notes import NoteFilter

X = [0.5, 1.5, 2.0, 4.5, 7.0, 9.5]
Y = [3.25, 4.5, 8.75, 6.5, 12.25, 11.0]
Z = [7.5, 1.25, 9.0, 2.5, 6.75, 4.0]
SITES = ["Ash", "Elm", "Oak", "Yew", "Fir", "Box"]
UNSTACKED = ImportSettings(stack=False)


def format_rows(*columns, delimiter=","):
    return "".join(delimiter.join(map(str, row)) + "\n" for row in zip(*columns, strict=True))


def get_columns(table):
    return table.frame.to_dict("list")


@pytest.mark.parametrize(
    ("header", "expected_names"),
    [
        ("Day,Height,\n,Shade,Sun", ["Day", "Height Shade", "Height Sun"]),
        ("Day,Height,Height\n,Shade,Sun", ["Day", "Height Shade", "Height Sun"]),
        ("Trial 4\n\nDay,Height,\n,Shade,Sun\nd,cm,cm", ["Day", "Height Shade", "Height Sun"]),
        (",Height,\nDay,Mean,SD", ["Day", "Height Mean", "Height SD"]),
        (",A,,B,\nDay,Mean,SD,Mean,SD", ["Day", "A Mean", "A SD", "B Mean", "B SD"]),
        ("Day,A,,B,\n,Mean,SD,Mean,SD", ["Day", "A Mean", "A SD", "B Mean", "B SD"]),
        (",2019,,2020,\nDay,lo,hi,lo,hi", ["Day", "2019 lo", "2019 hi", "2020 lo", "2020 hi"]),
        (",A,A,B,B\n,lo,hi,lo,hi\nDay,,,,", ["Day", "A lo", "A hi", "B lo", "B hi"]),
        ("Day,A,,B,\n,1,2,1,2", ["Day", "A 1", "A 2", "B 1", "B 2"]),
        ("Day,A,,,B,,\n,1,2,3,1,2,3", ["Day", "A 1", "A 2", "A 3", "B 1", "B 2", "B 3"]),
        ("Day,Plot,Age,Mass,\n,,,Wet,Dry", ["Day", "Plot", "Age", "Mass Wet", "Mass Dry"]),
        (",Wet,,Dry,\nDay,lo,hi,lo,hi\n,g,g,g,g", ["Day", "Wet lo", "Wet hi", "Dry lo", "Dry hi"]),
        ("Day,Mass,,", ["Day", "Mass", "column 3", "column 4"]),
        ("Day,Mass,,\nd,g,g,g", ["Day", "Mass", "column 3", "column 4"]),
        ("Field trial,,\n,a,b", ["column 1", "a", "b"]),
        ("Operator,Ann\n,a,b", ["column 1", "a", "b"]),
        ("Operator,Ann,\nDay,a,b", ["Day", "a", "b"]),
        ("Conc,Rate\nmM,umol/min/mg", ["Conc", "Rate"]),
        ("Flux,Speed\nmg m-2 d-1,m s^-1", ["Flux", "Speed"]),
        ("x,y\nfloat,float", ["x", "y"]),
        ("x,y\n5s,14n", ["x", "y"]),
        ('Q1,Q2\nHow old are you?,Hours\n"{""Id"":""1""}","{""Id"":""2""}"', ["Q1", "Q2"]),
        ("TOA5,Mast,CR1000,4711,Std.32\nAir,Batt\nDeg C,Volts\nAvg,Min", ["Air", "Batt"]),
        ("TOA5,Mast,CR1000\nTemp,Batt,RH\nDeg C,Volts,%\n,Min,Smp", ["Temp", "Batt", "RH"]),
    ],
)  # fmt: skip
def test_reads_header_of_several_rows(header, expected_names):
    columns = [X, Y, Z, Y[::-1], Z[::-1], X[::-1], Y][: len(expected_names)]
    text = f"{header}\n{format_rows(*columns)}"
    table = load_text(text, UNSTACKED)
    assert {name: get_columns(table).get(name) for name in expected_names} == dict(
        zip(expected_names, columns, strict=True)
    )
    repeated = load_text(text, ImportSettings(header_row=table.detected.header_row, stack=False))
    assert get_columns(repeated) == get_columns(table)


def test_compound_units_become_column_units():
    table = load_text("Conc,Rate\nmM,umol/min/mg\n" + format_rows(X, Y))
    assert [column.unit for column in table.columns] == ["mM", "umol/min/mg"]


def test_unit_row_may_repeat_a_level():
    table = load_text("batch,x,y\nA,mM,mg/L\n" + format_rows(["A"] * 6, X, Y))
    assert get_columns(table) == {"batch": ["A"] * 6, "x": X, "y": Y}


def test_merged_cells_name_only_their_columns(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.merge_range("A1:D1", "Growth trial")
        sheet.merge_range("A2:A3", "Day")
        sheet.merge_range("B2:C2", "Height")
        sheet.write_row("B3", ["Shade", "Sun", "Rain"])
        for index, column in enumerate([X, Y, Z, Y[::-1]]):
            sheet.write_column(3, index, column)
    expected = {"Day": X, "Height Shade": Y, "Height Sun": Z, "Rain": Y[::-1]}
    assert get_columns(load_file(tmp_path / "a.xlsx", UNSTACKED)) == expected


@pytest.mark.parametrize(
    "labels",
    [
        ["#1", "# 2", "#3", "#4", "# 5", "#6"],
        [f"# {number}" for number in range(1, 7)],
        ["a", "b", "# 3", "d", "e", "# 6"],
    ],
)
def test_keeps_rows_labelled_with_a_hash(labels):
    table = load_text("sample,x,y\n" + format_rows(labels, X, Y))
    assert get_columns(table) == {"sample": labels, "x": X, "y": Y}


@pytest.mark.parametrize(
    ("delimiter", "mark"), [(",", "# "), (",", "#"), (" ", "# "), ("\t", "# ")]
)
def test_counts_rows_that_are_commented_out(delimiter, mark):
    first_cells = [f"{mark}{x}" if index in (1, 4) else x for index, x in enumerate(X)]
    table = load_text(f"x{delimiter}y\n" + format_rows(first_cells, Y, delimiter=delimiter))
    assert get_columns(table)["y"] == [Y[0], Y[2], Y[3], Y[5]]
    assert table.notes[0].startswith("Skipped 2 comment lines below the header")


@pytest.mark.parametrize(
    ("last_rows", "kept_count"),
    [
        ("SD,5.5,7.25", 1),
        ("Max,5.5,7.25", 1),
        ("Max,9.5,7.25", 1),
        ("Min,1,2\nMax,5.5,7.25", 2),
        ("Max,4.1,7.7\nMean,4.16,7.71", 1),
        ("N,5,7", 1),
        ("Vale of the White Horse,n.d.,4", 1),
        ("Max,9.5,12.25", 0),
        ("N,6,6\nMean,4.17,7.71\nSEM,1.44,1.46", 0),
        ("SD,3.5,3.6", 0),
        ("Average,4.17,7.7", 0),
        ("Min,0.5,3.25\nMax,9.5,12.25", 0),
    ],
)
def test_drops_statistic_row_only_if_it_holds_the_statistic(last_rows, kept_count):
    table = load_text(f"site,x,y\n{format_rows(SITES, X, Y)}{last_rows}\n")
    assert len(table.frame) == len(X) + kept_count


PREAMBLE = """Reference data for a regression

Dataset Name:  Spring            (Spring.dat)
File Format:   ASCII
               Starting Values   (lines 11 to 13)
Data:          1 Response Variable  (y = load)
               1 Predictor Variable (x = length)
               6 Observations
Reference:     Lee, A., and B. Rao (1978).

        Start 1     Start 2           Parameter     Standard Deviation
  b1 =   500         250           2.3894212918E+02  2.7070075241E+00
  b2 =     0.0001      0.0005      5.5015643181E-04  7.2668688436E-06
  b3 =     1           2           5.5015643181E-04  7.2668688436E-06

Residual Sum of Squares:                    1.2455138894E-01
Degrees of Freedom:                                12

"""
SPACED_ROWS = "".join(f"{x:>12}{y:>12}\n" for x, y in zip(X, Y, strict=True))


@pytest.mark.parametrize(
    "start",
    [
        PREAMBLE + "Data:   x         y\n",
        PREAMBLE + "Data:   x         y\n\n",
        PREAMBLE + "x y\n-----------\n",
        "6 2\nx y\n",
        "6\n2 1 0\n\nx y\n",
        "Measured on 3 May 2020 by Ann\nx y\n",
    ],
)
def test_skips_preamble_above_spaced_table(start):
    table = load_text(start + SPACED_ROWS)
    assert get_columns(table) == {"x": X, "y": Y}
    assert "above the table" in table.notes[0]
    settings = ImportSettings(header_row=table.detected.header_row)
    assert get_columns(load_text(start + SPACED_ROWS, settings)) == {"x": X, "y": Y}


def test_skips_preamble_above_single_column():
    table = load_text(PREAMBLE + "Data: Y\n---------\n" + format_rows(Y))
    assert get_columns(table) == {"Y": Y}


@pytest.mark.parametrize("start", ["6\n", "A spring\nrun 3 of 7 in May\n", PREAMBLE])
def test_skips_preamble_above_table_without_header(start):
    assert list(get_columns(load_text(start + SPACED_ROWS)).values()) == [X, Y]


@pytest.mark.parametrize("delimiter", [",", "\t", " ", ";"])
@pytest.mark.parametrize("labels", [range(1, 7), SITES, [2, 5, 6, 9, 14, 20]])
def test_reads_header_without_a_name_for_row_names(delimiter, labels):
    table = load_text(f"dose{delimiter}y\n" + format_rows(labels, X, Y, delimiter=delimiter))
    assert get_columns(table) == {"column 1": list(labels), "dose": X, "y": Y}
    assert table.columns[0].exclusion_reason


def test_quoted_row_names_are_not_mistaken_for_decimal_commas():
    table = load_text('"x","y"\n"3",1,2\n"7",3,5\n"8",4,9\n')
    assert get_columns(table) == {"column 1": [3, 7, 8], "x": [1, 3, 4], "y": [2, 5, 9]}


def test_unquoted_decimal_commas_are_refused():
    with pytest.raises(InputError, match="more cells"):
        load_text("day,y\n1,3,5\n2,4,25\n3,6,75\n")


@pytest.mark.parametrize("delimiter", [",", "\t", " "])
@pytest.mark.parametrize("has_labels", [False, True])
@pytest.mark.parametrize(
    "footer",
    [
        "Source: Lee, Rao, and Kim, 2019, p. 4\n",
        "\nProcessed on 3 May 2020, by Ann, with version 2, build 7, of the logger\n",
        "\n2020 survey of the northern plots\nAll rights reserved\n",
        "(6 rows)\n",
        "\n" + "These values are provisional, and may be revised.\n" * 20,
    ],
)
def test_skips_footer(delimiter, has_labels, footer):
    expected = ({"site": SITES} if has_labels else {}) | {"x": X, "y": Y}
    rows = format_rows(*expected.values(), delimiter=delimiter)
    table = load_text(f"{delimiter.join(expected)}\n{rows}{footer}")
    assert get_columns(table) == expected
    line_count = len(footer.strip().splitlines())
    assert any(note.startswith(f"Skipped {line_count} ") for note in table.notes)


def test_skips_footer_of_keys_and_values():
    table = load_text(f"x,y,z\n{format_rows(X, Y, Z)}End of data\nRecords,6\nChecksum,1234\n")
    assert get_columns(table) == {"x": X, "y": Y, "z": Z}


def test_quoted_names_with_digits_are_not_a_preamble():
    table = load_text('"1 unit" "2 to 4 units"\n' + format_rows(X, Y, delimiter=" "))
    assert get_columns(table) == {"1 unit": X, "2 to 4 units": Y}


def test_skips_footer_with_delimiters_below_long_table():
    text = "x,y\n" + format_rows(X, Y) * 400 + "Source: Lee, Rao, and Kim, 2019\n"
    assert get_columns(load_text(text)) == {"x": X * 400, "y": Y * 400}


@pytest.mark.parametrize(
    ("text", "expected_shape"),
    [
        ("x,y\n1,2\n3,4,5\n6,7\n", (3, 3)),
        ("x,y\n" + "1,2\n" * 2000 + "3,4,5\n", (2001, 3)),
        ("x y z\n1.5 22 3\n100.25 4\n7 8.125 9\n", (3, 3)),
        ("x y\n1.5 2 3 4\n2.5 3 5 8\n", (2, 4)),
    ],
    ids=["long row", "late long row", "unaligned", "short header"],
)
def test_header_row_reads_ragged_table(text, expected_shape):
    table = load_text(text, ImportSettings(header_row=1))
    assert table.frame.shape == expected_shape
    assert list(table.frame)[:2] == ["x", "y"]


@pytest.fixture
def workbook(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        book.add_worksheet("About").set_row(4, options={"hidden": True})
        sheet = book.add_worksheet("R&D <1>")
        sheet.write("A1", "Trial")
        for index, (name, column) in enumerate({"x": X, "y": Y, "secret": Z}.items()):
            sheet.write_column(1, index, [name, *column])
        for row_index in (3, 6):
            sheet.set_row(row_index, options={"hidden": True})
        sheet.set_column("C:XFD", options={"hidden": True})
        sheet.write_blank("XFD1048576", None, book.add_format({"bold": True}))
    return tmp_path / "a.xlsx"


def test_hidden_rows_are_noted_and_can_be_skipped(workbook):
    table = load_file(workbook)
    assert get_columns(table) == {"x": X, "y": Y, "secret": Z}
    assert any("2 hidden rows, numbered 4 and 7" in note for note in table.notes)
    visible = load_file(workbook, ImportSettings(skip_hidden=True))
    assert get_columns(visible)["y"] == [Y[0], Y[2], Y[3], Y[5]]


def test_hidden_column_has_no_default_role(workbook):
    table = convert_column_kinds(load_file(workbook), {"secret": "category"})
    table = convert_column_kinds(table, {"secret": "numeric"})
    assert any("Hidden" in note and "“secret”" in note for note in table.notes)
    assert choose_target(table, None) == "y"
    assert choose_inputs(table, "y", None) == ("x",)


def test_finds_hidden_row_in_ods(tmp_path):
    with (
        zipfile.ZipFile(Path(__file__).with_name("plots.ods")) as source,
        zipfile.ZipFile(tmp_path / "a.ods", "w") as copy,
    ):
        for name in source.namelist():
            parts = source.read(name).split(b"<table:table-row ")
            if len(parts) > 1:
                parts[3] = b'table:visibility="collapse" ' + parts[3]
            copy.writestr(name, b"<table:table-row ".join(parts))
    table = load_file(tmp_path / "a.ods", ImportSettings(skip_hidden=True))
    assert get_columns(table)["site"] == ["Malmö"]


def test_redacted_notes_quote_no_skipped_or_hidden_text(workbook):
    text = 'secret\nx,y\nmy secret,secret two\n"{""a"":1}","{""b"":2}"\n'
    table = load_text(f"{text}{format_rows(X, Y)}# secret\n1,2\nNote: secret\n")
    assert sum("secret" in note for note in table.notes) == 4
    notes = NoteFilter(["x", "y"]).redact_notes([*table.notes, *load_file(workbook).notes])
    assert "secret" not in " ".join(notes)
    assert "Skipped 1 comment line below the header." in notes


def test_states_assumed_encoding(tmp_path):
    path = tmp_path / "a.csv"
    path.write_bytes(f"Время,Масса\n{format_rows(X, Y)}".encode("cp1251"))
    assert "assumed to be cp1252" in load_file(path).notes[0]
    table = load_file(path, ImportSettings(encoding="cp1251"))
    assert (list(table.frame), table.notes) == (["Время", "Масса"], ())


def test_recognises_code_page_936(tmp_path, monkeypatch):
    monkeypatch.setattr("locale.getencoding", lambda: "cp936")
    path = tmp_path / "a.csv"
    path.write_bytes(f"时间,温度\n{format_rows(X, Y)}".encode("cp936"))
    table = load_file(path)
    assert get_columns(table) == {"时间": X, "温度": Y}
    assert "assumed to be gb18030" in table.notes[0]
