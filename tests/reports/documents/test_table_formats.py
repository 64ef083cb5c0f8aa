import csv
import io
import math
import re
import zipfile
from copy import replace
from xml.etree import ElementTree

import pytest
from python_calamine import CalamineWorkbook

from evidencelab.errors import InputError
from evidencelab.reports.documents import table_formats as formats
from evidencelab.reports.documents.latex import escape_latex, format_latex_table
from evidencelab.reports.tables.base import (
    Cell,
    Heading,
    ReportTable,
    Row,
    build_fixed_cell,
    build_number_cell,
)

NAMES = ["=1+1", "<b>x</b>", "$a_%", "a|b\nc", "@SUM(A1)", "\\input{x}"]
TABLE = ReportTable(
    "scores",
    "Scores & <more>",
    (Heading("=Model", align="left"), Heading("σ_w"), Heading("Score")),
    tuple(
        Row((Cell(n), build_number_cell(math.pi * 1e-9), build_fixed_cell(-1234.56789)))
        for n in NAMES
    ),
    ("=note",),
)


def test_csv_has_full_precision_and_no_formula():
    header, *rows = csv.reader(io.StringIO(formats.format_csv_table(TABLE).decode("utf-8-sig")))
    assert header == ["'=Model", "σ_w", "Score"]
    assert [row[0] for row in rows] == ["'=1+1", *NAMES[1:4], "'@SUM(A1)", NAMES[5]]
    assert {(float(a), float(b)) for _, a, b in rows} == {(math.pi * 1e-9, -1234.56789)}


def test_xlsx_preserves_cell_types():
    content = formats.format_xlsx_table(TABLE)
    workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
    rows = workbook.get_sheet_by_index(0, load_merged_cells=False).to_python()
    assert [row[0] for row in rows] == ["=Model", *NAMES]
    assert rows[1][1:] == pytest.approx([math.pi * 1e-9, -1234.56789], rel=1e-15, abs=0)
    assert workbook.get_sheet_by_index(1, load_merged_cells=False).to_python() == [["=note"]]
    archive = zipfile.ZipFile(io.BytesIO(content))
    assert not any(b"<f>" in archive.read(name) for name in archive.namelist())


@pytest.mark.parametrize(
    ("value", "expected"),
    [(None, None), (math.nan, None), (math.inf, "∞"), (3.0, 3), (1e300, 1e300)],
)
def test_converts_non_finite_values_to_blank_or_text(value, expected):
    assert formats.get_spreadsheet_value(build_number_cell(value)) == expected


def test_markdown_escapes_pipes_and_markup():
    grid = [
        line for line in formats.format_markdown_table(TABLE).splitlines() if line.startswith("|")
    ]
    assert [len(re.findall(r"(?<!\\)\|", line)) for line in grid] == [4] * 8
    assert grid[1] == "| :-- | --: | --: |"
    assert grid[3].startswith(r"| \<b\>x\</b\> |")


def test_clipboard_html_escapes_text_and_uses_ascii_numbers():
    page = ElementTree.fromstring(
        f"<div>{formats.format_html_table(TABLE, for_pasting=True)}</div>"
    )
    cells = [cell.text for cell in page.iter("td")]
    assert cells[:4] == ["'=1+1", "3.14e-9", "-1,234.6", "<b>x</b>"]
    assert [sub.text for sub in page.iter("sub")] == ["w"]


def test_aligns_plain_text_columns():
    lines = formats.format_text_table(TABLE).splitlines()
    assert len(lines) == 8
    assert len(set(map(len, lines))) == 1


@pytest.mark.parametrize(
    ("text", "latex"),
    [
        ("σ_w", r"$\sigma_w$"),
        ("ℓ → ∞", r"$\ell$ $\rightarrow$ $\infty$"),
        ("−1.5", "$-$1.5"),
        ("$a_%", r"\$a\_\%"),
        (r"\input{x}", r"\textbackslash{}input\{x\}"),
        ("^^5c", r"\textasciicircum{}\textasciicircum{}5c"),
        ("[1]\n\nb", "{[}1{]}  b"),
        ("Gro\u0308ße", "Größe"),
        ("温", r"\unicodechar{温}{6E29}"),
    ],
)
def test_escapes_latex_text(text, latex):
    assert escape_latex(text) == latex


def test_latex_table_has_booktabs_rules_and_whole_rows():
    latex = format_latex_table(TABLE)
    assert re.findall(r"\\(\w+rule)", latex) == ["toprule", "midrule", "bottomrule"]
    rows = [line for line in latex.splitlines() if line.endswith(r"\\")]
    assert [len(re.findall(r"(?<!\\)&", row)) for row in rows] == [2] * 7


def test_paginates_long_latex_table():
    latex = format_latex_table(replace(TABLE, rows=TABLE.rows * 10))
    assert (latex.count(r"\begin{table}"), latex.count("(continued)")) == (2, 1)
    assert (latex.count("=1+1"), latex.count("=note")) == (10, 1)


def test_rejects_unknown_extension_without_writing(tmp_path):
    with pytest.raises(InputError, match=r"\.csv, \.xlsx, \.md or \.tex"):
        formats.save_table(TABLE, tmp_path / "table.xls")
    assert not list(tmp_path.iterdir())


def test_rejects_ragged_table():
    with pytest.raises(ValueError, match="one cell for each heading"):
        ReportTable("t", "T", (Heading("a"),), (Row(()),))


def test_formats_exponents_only_for_print():
    row = Row((Cell("2e5"), Cell("5.7e14", 5.7e14)))
    table = ReportTable("t", "T", (Heading("Name", align="left"), Heading("Factor")), (row,))
    assert "| 2e5 | 5.7×10¹⁴ |" in formats.format_markdown_table(table)
    assert r"2e5 & 5.7$\times$10$^{1}$$^{4}$" in format_latex_table(table)
    assert ">5.7e14<" in formats.format_html_table(table, for_pasting=True)
