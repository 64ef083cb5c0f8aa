import base64
import bz2
import gzip
import io
import json
import lzma
import struct
import subprocess
import sys

import numpy as np
import pandas as pd
import pyreadstat
import pytest
import rdata

import evidencelab as el
from evidencelab.data.parsing import limits
from evidencelab.data.readers.formats.registry import detect_format
from evidencelab.data.readers.load import preview_file
from evidencelab.data.table import Kind

FRAME = pd.DataFrame({"dose": np.arange(12) * 1.5, "height": np.arange(12) ** 2 / 8 + 0.25})


def format_subcolumn(cells):
    elements = (cell if str(cell).startswith("<") else f"<d>{cell}</d>" for cell in cells)
    return f"<Subcolumn>{''.join(elements)}</Subcolumn>"


def format_prism_table(title, x, data_sets, attributes='YFormat="replicates"'):
    columns = [f"<XColumn><Title>dose</Title>{format_subcolumn(x)}</XColumn>"] if len(x) else []
    columns += [
        f"<YColumn><Title><B>{name}</B></Title>{''.join(map(format_subcolumn, cells))}</YColumn>"
        for name, cells in data_sets.items()
    ]
    return f"<Table {attributes}><Title>{title}</Title>{''.join(columns)}</Table>"


def write_prism(path, *tables):
    root = '<GraphPadPrismFile xmlns="http://graphpad.com/prism/Prism.htm">'
    path.write_text(f'<?xml version="1.0"?>\n{root}{"".join(tables)}</GraphPadPrismFile>')


def write_npy(path, array):
    with path.open("wb") as file:
        np.save(file, array)


ARFF_HEADER = "% A comment\n@RELATION r\n@attribute dose real\n@attribute height numeric\n@data\n"
WRITERS = {
    "sav": lambda path: pyreadstat.write_sav(FRAME, path),
    "zsav": lambda path: pyreadstat.write_sav(FRAME, path, compress=True),
    "dta 114": lambda path: FRAME.to_stata(path, write_index=False),
    "dta 118": lambda path: FRAME.to_stata(path, write_index=False, version=118),
    "xpt": lambda path: pyreadstat.write_xport(FRAME, path),
    "rds": lambda path: rdata.write_rds(path, FRAME),
    "rds ascii": lambda path: rdata.write_rds(path, FRAME, file_format="ascii", compression=None),
    "RData": lambda path: rdata.write_rda(path, {"growth": FRAME}, compression="xz"),
    "json lines": lambda path: FRAME.to_json(path, orient="records", lines=True),
    "json columns of values": lambda path: path.write_text(json.dumps(FRAME.to_dict("list"))),
    "json rows": lambda path: path.write_text(json.dumps([list(FRAME), *FRAME.values.tolist()])),
    **{
        f"json {orient}": lambda path, orient=orient: FRAME.to_json(path, orient=orient, indent=1)
        for orient in ("records", "split", "columns")
    },
    "arff": lambda path: path.write_text(ARFF_HEADER + FRAME.to_csv(header=False, index=False)),
    "pzfx": lambda path: write_prism(
        path, format_prism_table("T", FRAME.dose, {"height": [FRAME.height]})
    ),
    "npy": lambda path: write_npy(path, FRAME.to_records(index=False)),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data"


@pytest.mark.parametrize("name", WRITERS)
def test_format_is_detected_from_content(path, name):
    WRITERS[name](path)
    pd.testing.assert_frame_equal(el.load(path).frame, FRAME)
    pd.testing.assert_frame_equal(preview_file(path).table.frame, FRAME)


@pytest.mark.parametrize("name", WRITERS)
def test_row_limit_applies(path, name, monkeypatch):
    WRITERS[name](path)
    monkeypatch.setattr(limits, "MAX_ROWS", 11)
    with pytest.raises(el.InputError, match="limit of 11 rows"):
        el.load(path)


@pytest.mark.parametrize("name", WRITERS)
def test_truncated_file_is_refused(path, name):
    WRITERS[name](path)
    data = path.read_bytes()
    path.write_bytes(data[: data.rindex(b",")] if name == "arff" else data[:-101])
    with pytest.raises(el.InputError, match="damaged or truncated"):
        el.load(path)


@pytest.mark.parametrize("module", [gzip, bz2, lzma])
def test_compressed_file_is_read(path, module):
    path.write_bytes(module.compress(FRAME.to_csv(index=False).encode()))
    pd.testing.assert_frame_equal(el.load(path).frame, FRAME)


@pytest.mark.parametrize(
    "text",
    ["X\n1\n2\n", "A\n2\n3\n4\n", "[S],rate\n1,2\n", '{"site": 1}\nx,y\n1,2\n', "PAR1,y\n1,2\n"],
)
def test_delimited_text_matches_no_signature(text):
    assert detect_format(text.encode()) is None


def test_libraries_are_imported_on_use(path):
    FRAME.to_csv(path, index=False)
    code = "import sys, evidencelab as el; el.load(sys.argv[1]); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code, path], text=True).split()
    assert not {"pyreadstat", "rdata", "defusedxml", "python_calamine"} & set(modules)


def test_spss_labels_missing_values_and_durations(path):
    frame = pd.DataFrame(
        {"arm": [1, 2, 9, 1.0], "scale": [1, 3, 4, 5.0], "age": [30, 98, 41, 52.0]}
    ).assign(elapsed=[1800.0, 3600, 90_000, 7200])
    pyreadstat.write_sav(
        frame,
        path,
        variable_value_labels={"arm": {1: "placebo", 2: "drug", 9: "refused"}, "scale": {1: "low"}},
        missing_ranges={"arm": [9], "age": [{"lo": 97, "hi": 99}]},
        variable_format={"elapsed": "TIME8"},
    )
    table = el.load(path)
    assert table.frame.arm.dropna().tolist() == ["placebo", "drug", "placebo"]
    assert (table.frame.age.sum(), table.frame.scale.sum()) == (123, 13)
    assert table.frame.elapsed.tolist() == [0.5, 1, 25, 2]
    assert any("declared as missing in “arm” and “age”" in note for note in table.notes)
    assert el.load(path, kinds={"arm": "numeric"}).frame.arm.sum() == 4


def test_stata_labels_and_monthly_dates(path):
    months = pd.to_datetime(["2020-01-01", "2020-02-01", None, "1959-12-01"])
    frame = pd.DataFrame({"month": months, "arm": pd.Categorical(["b", "a", None, "a"])})
    frame.to_stata(path, write_index=False, convert_dates={"month": "tm"})
    loaded = el.load(path).frame
    assert loaded.month.dropna().tolist() == months.dropna().tolist()
    assert loaded.arm.dropna().tolist() == ["b", "a", "a"]


# No Python library writes sas7bdat. This is the xz-compressed output of ReadStat's converter.
SAS_DATA_SET = (
    "/Td6WFoAAATm1rRGAgAhARwAAAAQz1jM4D//AZBdAABsVp1CzvFLONQu8+tepEAstmgmXu20wXP918oMKEQHKQ290L"
    "2gk1E/IYECKf0Rnze8bclcIdvdKek1Zqj8nGOGc9GjPIla60vVJCgJ+zbleO5vVTWOgxYzKZUoDbbFz5EVQkp93kN+"
    "u9giwUHPYH0UTqBqPSLdnd5jYq/Slao5Pio3JbRixkWRKTgmvKA/eXCX0LM+m2IXWSiycwcHuB/94wru8U5uvhUOGd"
    "41NLLCXQ0Z30lEiAlS8KXkQ93vxKLzKn/XH9MDFUdtxqRKU2avDmTTWYSfWpFYDy0e0DMjVIF0+uLbN00bfkRQTQFu"
    "wUb2BKaqe0g/xLWOg6FKhppHXODhwUzn3c1KcOsRZYiCgq7ncRWPbU/FnVAknVu++z9APSKe4MbWDK+y9fMrwHurjO"
    "+w8CgBJthWdAP3xCddhVujiUN+7TPLtcT1W1Xryq8bBSSSiD5/JHl3PMn6gxXBJ1k7489uNKUqeMNcIJk2fhngpyxL"
    "QTM2HPVvI6AyBd7QRk4NGtsrHsMxrjZj4gAAYCJANs30dcAAAawDgIABAGLjXP+xxGf7AgAAAAAEWVo="
)


def test_sas_data_set_is_read(path):
    path.write_bytes(lzma.decompress(base64.b64decode(SAS_DATA_SET)))
    frame = el.load(path).frame
    assert frame.arm.tolist() == ["a", "b"] * 6
    np.testing.assert_allclose(frame.y, [np.nan, *np.arange(11) ** 1.5])


def test_r_workspace_offers_tables_as_sheets(path):
    other = pd.DataFrame({"arm": pd.Categorical(["u", "v", "u"]), "n": pd.array([1, None, 3])})
    rdata.write_rda(path, {"count": 3, "other": other, "growth": FRAME})
    table = el.load(path)
    assert (table.sheets, table.detected.sheet) == (("other", "growth"), "growth")
    frame = el.load(path, sheet=1).frame
    assert (frame.arm.tolist(), frame.n.count()) == (["u", "v", "u"], 2)
    with pytest.raises(el.InputError, match="choose from “other”, “growth”"):
        el.load(path, sheet="absent")


def test_r_compact_sequence_is_refused_before_expansion(path):
    def pack_symbol(name):
        return struct.pack(">3i", 1, 0x40009, len(name)) + name

    header = b"X\n" + struct.pack(">4i", 3, 0x40300, 0x30500, 5) + b"UTF-8"
    altrep_class = struct.pack(">2i", 238, 2) + pack_symbol(b"compact_intseq")
    state = struct.pack(">3i3di", 254, 14, 3, 2e9, 1, 1, 254)
    path.write_bytes(header + altrep_class + state)
    with pytest.raises(el.InputError, match="once unpacked"):
        el.load(path)


def test_json_nested_records_and_sheets(path):
    records = [{"site": {"depth": i / 2}, "y": i * i or None, "tags": [i]} for i in range(12)]
    path.write_text(json.dumps({"fields": [{"id": "y"}], "result": {"rows": records}}))
    table = el.load(path)
    assert (table.sheets, table.detected.sheet) == (("fields", "result.rows"), "result.rows")
    assert table.frame.sum().to_dict() == {"site.depth": 33, "y": 506}
    assert any("“tags”" in note for note in table.notes)


def test_arff_quotes_nominal_and_sparse_rows(path):
    path.write_text(
        "@relation r\n@attribute 'leaf size' real\n@attribute site {'Köln, DE', b}\n"
        "@attribute code {1,2}\n@attribute remark string\n@data\n"
        "1.5, 'Köln, DE', 1, \"it's\"\n% skipped\n?,b,2,'a \\'b\\''\n{0 4, 2 2, 3 x}\n",
        encoding="utf-8",
    )
    table = el.load(path)
    assert table.frame["leaf size"].fillna(0).tolist() == [1.5, 0, 4]
    assert table.frame.site.tolist() == ["Köln, DE", "b", "Köln, DE"]
    assert table.frame.remark.tolist() == ["it's", "a 'b'", "x"]
    assert table.get_column("code").kind is Kind.CATEGORY


def test_prism_stacks_replicates_without_excluded_values(path):
    data_sets = {"a": [["1,5", '<d Excluded="1">9</d>', 3], [2, 4]], "b": [[5, 6, 7], ["", 8, 9]]}
    write_prism(path, format_prism_table("T", [1, 2, 3], data_sets))
    table = el.load(path)
    assert table.frame.to_dict("list") == {
        "dose": [1, 1, 2, 3, 1, 2, 2, 3, 3],
        "Group": [*"aaaabbbbb"],
        "Value": [1.5, 2, 4, 3, 5, 6, 8, 7, 9],
    }
    assert "Left out 1 value excluded in Prism." in table.notes
    assert list(el.load(path, stack=False).frame) == ["dose", "a 1", "a 2", "b 1", "b 2"]


@pytest.mark.parametrize(("y_format", "spread"), [("SDN", 4), ("SEN", 2), ("CVN", 40)])
def test_prism_summary_has_standard_errors(path, y_format, spread):
    cells = [[10, 10, 10], [spread] * 3, [4, 4, 4]]
    data_sets = {"a": cells, "b": [[-10] * 3, *cells[1:]]}
    write_prism(path, format_prism_table("T", [1, 2, 3], data_sets, f'YFormat="{y_format}"'))
    table = el.load(path)
    assert table.frame[table.get_column("Mean").error_column].tolist() == [2] * 6


def test_prism_entities_are_refused(path):
    path.write_text('<!DOCTYPE GraphPadPrismFile [<!ENTITY a "1">]><GraphPadPrismFile/>')
    with pytest.raises(el.InputError, match="Prism file is damaged"):
        el.load(path)


def test_npy_matrix_is_read(path):
    write_npy(path, np.asfortranarray(FRAME.to_numpy(">f4")))
    np.testing.assert_array_equal(el.load(path).frame, FRAME)


@pytest.mark.parametrize(
    ("array", "message"),
    [(np.array([{}], dtype=object), "pickled"), (np.zeros((2, 2, 2)), r"shape \(2, 2, 2\)")],
)
def test_npy_unsupported_array_is_refused(path, array, message):
    write_npy(path, array)
    with pytest.raises(el.InputError, match=message):
        el.load(path)


def test_npy_declared_shape_is_checked_before_allocation(path):
    stream = io.BytesIO()
    header = {"descr": "<f8", "fortran_order": False, "shape": (10**11, 3)}
    np.lib.format.write_array_header_1_0(stream, header)
    path.write_bytes(stream.getvalue())
    with pytest.raises(el.InputError, match="limit of 10,000,000 rows"):
        el.load(path)
