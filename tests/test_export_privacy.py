"""No default export contains text or values from the unused parts of a source file."""

import base64
import contextlib
import io
import re
import runpy
import sqlite3
import zipfile
import zlib

import numpy as np
import pandas as pd
import pytest
import xlsxwriter
from PIL import Image

import evidencelab as el
from evidencelab.reports.exporting import export_all, export_report

ROW_COUNT = 40
EXCLUDED_ROW, UNREADABLE_ROW, INCOMPLETE_ROW = 3, 7, 11
TEXT_MARKER = re.compile(rb"zqx[a-z]{4,}", re.IGNORECASE)
NUMERIC_MARKERS = {"unused": 86421.375, "excluded": 4.8765625, "incomplete": 5.9140625}


def make_rows():
    rng = np.random.default_rng(5)
    rows = [["zqxheader", "zqxnumbers", "dose", "site", "response"]]
    for index in range(ROW_COUNT):
        dose = round(rng.uniform(1, 9), 2)
        response = round(2 + dose + rng.normal(0, 0.3), 2)
        site = ["north", "south"][index % 2]
        rows.append([f"zqxpatient{index}", NUMERIC_MARKERS["unused"] + index, dose, site, response])
    body = rows[1:]
    body[EXCLUDED_ROW][3:] = ["zqxexcluded", NUMERIC_MARKERS["excluded"]]
    body[UNREADABLE_ROW][2] = "zqxunreadable"
    body[INCOMPLETE_ROW][2:] = [None, "zqxincomplete", NUMERIC_MARKERS["incomplete"]]
    body[20][1] = "zqxremark"
    return [["# zqxcomment above"], *rows, [], ["Source: zqxfootnote below"]]


def write_csv(path):
    lines = (",".join("" if cell is None else str(cell) for cell in row) for row in make_rows())
    path.write_text("\n".join(lines))


def write_workbook(path):
    with xlsxwriter.Workbook(path) as workbook:
        sheet = workbook.add_worksheet("Trial")
        for index, row in enumerate(make_rows()):
            sheet.write_row(index, 0, row)
        workbook.add_worksheet("zqxhidden").hide()
        workbook.add_worksheet("zqxvisible").write(0, 0, "zqxothercell")


@pytest.fixture(scope="module", params=["csv", "xlsx"])
def source_path(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("zqxuser") / "zqxdirectory" / f"trial.{request.param}"
    path.parent.mkdir()
    {"csv": write_csv, "xlsx": write_workbook}[request.param](path)
    return path


@pytest.fixture(scope="module")
def history(source_path):
    """Runs 1 and 2 share a table; run 3 reads the same file with another kind for a column."""
    history = el.History(source_path.with_name("history.sqlite"))
    table = el.load(source_path, kinds={"zqxnumbers": "numeric"})
    options = {"models": ["linear"], "excluded_rows": [EXCLUDED_ROW]}
    history.save(el.compare(table, "response", ["dose", "site"], **options))
    history.save(el.compare(table, "response", ["dose"], logged=["zqxnumbers"], **options))
    table = el.load(source_path, kinds={"zqxnumbers": "category"})
    history.save(el.compare(table, "response", ["dose"], **options))
    return history


def unpack_content(content):
    """Yield `content` and, recursively, everything that is compressed or encoded inside it."""
    yield content
    parts = []
    if content.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            parts = [archive.read(name) for name in archive.namelist()]
    elif content.startswith(b"SQLite format 3"):
        with contextlib.closing(sqlite3.connect(":memory:")) as connection:
            connection.deserialize(content)
            dump = "\n".join(connection.iterdump())
        parts = [zlib.decompress(bytes.fromhex(blob)) for blob in re.findall(r"X'(\w+)'", dump)]
    elif content.startswith(b"%PDF"):
        streams = re.findall(rb"[^d]stream\n(x.*?)\nendstream", content, re.DOTALL)
        # Kerning splits a PDF string into pieces, and its glyph codes have two bytes.
        parts = [
            re.sub(rb"\)[-\d. ]*\(|\0", b"", part)
            for part in (content[1:], *map(zlib.decompress, streams))
        ]
    elif content.startswith(b"\x89PNG"):
        parts = [repr(Image.open(io.BytesIO(content)).text).encode()]
    else:
        parts = map(base64.b64decode, re.findall(rb"base64,([\w+/=\s]+)", content))
    for part in parts:
        yield from unpack_content(part)


def find_markers(*paths):
    markers = set()
    for content in (part for path in paths for part in unpack_content(path.read_bytes())):
        # Base64 text contains any short string by chance; its decoded form is searched instead.
        content = re.sub(rb"base64,[\w+/=\s]+", b"", content)
        markers |= {match.decode().lower() for match in TEXT_MARKER.findall(content)}
        for name, value in NUMERIC_MARKERS.items():
            if str(value).encode() in content or np.float64(value).tobytes() in content:
                markers.add(name)
    return markers


def test_exported_history_has_no_marker_and_reruns(history, tmp_path):
    path = history.export([1, 2, 3], tmp_path / "runs.sqlite")
    assert find_markers(path) == set()
    recipient = el.History(tmp_path / "recipient.sqlite")
    for number, imported_number in recipient.import_file(path).items():
        original, imported = history.open(number).run, recipient.open(imported_number).run
        assert imported.result.models == original.result.models
        np.testing.assert_array_equal(imported.study.rows, original.study.rows)
        assert recipient.rerun(imported_number).matches


def test_all_columns_exports_every_marker(history, source_path, tmp_path):
    path = history.export([1], tmp_path / "runs.sqlite", all_columns=True)
    expected = {"zqxheader", "zqxpatient", "zqxexcluded", "zqxcomment", "zqxfootnote"}
    expected |= {"zqxhidden"} if source_path.suffix == ".xlsx" else set()
    assert find_markers(path) >= expected | set(NUMERIC_MARKERS)
    assert not find_markers(path) & {"zqxuser", "zqxdirectory"}
    assert history.import_file(path) == {1: 1}


@pytest.mark.parametrize("extension", ["html", "docx"])
@pytest.mark.parametrize("numbers", [[1], [1, 2, 3]])
def test_report_has_no_marker(history, tmp_path, numbers, extension):
    runs = [history.open(number).run for number in numbers]
    path = export_report(runs, tmp_path / f"report.{extension}")
    assert find_markers(path) == set()
    text = b"".join(unpack_content(path.read_bytes())).decode(errors="ignore")
    assert "In “dose”, 1 cell could not be read as a number and was left blank." in text
    assert "Skipped 1 row above the table." in text and "Row 4 is left out (excluded)." in text


def test_figures_tables_and_run_list_have_no_marker(history, tmp_path):
    paths = list(export_all(history.open(2).run, tmp_path).iterdir())
    assert {".png", ".svg", ".pdf", ".csv", ".xlsx", ".md", ".tex"} <= {
        path.suffix for path in paths
    }
    assert find_markers(*paths, history.to_csv(tmp_path / "list.csv")) == set()
    assert not any(b"Excluded" in path.read_bytes() for path in paths if path.suffix == ".svg")


@pytest.mark.parametrize("extension", ["png", "svg", "pdf"])
def test_marker_search_finds_a_used_column_name(tmp_path, extension):
    frame = pd.DataFrame({"zqxinput": np.arange(9.0), "y": np.sin(np.arange(9.0))})
    path = el.compare(frame, models=["linear"]).save_figure("fit", tmp_path / f"fit.{extension}")
    assert any(marker.startswith("zqxinput") for marker in find_markers(path))


@pytest.mark.parametrize("location", ["elsewhere", "parent", "same"])
def test_script_has_no_marker_and_runs(history, source_path, tmp_path, location):
    directories = {"elsewhere": tmp_path, "parent": source_path.parents[1]}
    output_directory = directories.get(location, source_path.parent)
    for number in (1, 2):
        original = history.open(number)
        script_path = original.save_script(output_directory / f"repeat{number}.py")
        assert find_markers(*output_directory.glob("repeat*")) == set()
        repeated = runpy.run_path(str(script_path))["result"].run.result
        expected = [model.log_evidence for model in original.run.result.models]
        assert [model.log_evidence for model in repeated.models] == pytest.approx(expected)
