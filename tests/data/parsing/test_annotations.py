import pandas as pd
import pytest

import evidencelab as el
from evidencelab.data.censoring import get_censoring
from evidencelab.data.readers.load import load_text
from evidencelab.data.table import Kind
from evidencelab.history.table_format import pack_table, unpack_table
from evidencelab.study.privacy.redaction import redact_table

LIMITS = "x,y\n1,<0.5\n2,< 0.5\n3,0.8\n4,\n5,2.5\n6,>=10\n"


def load_cells(cells):
    return el.load(pd.DataFrame({"v": cells}))


@pytest.mark.parametrize(
    "cell",
    ["2.5 b", "2.5e", "2.5*", "2.5 (p)", "2.5 [E]", "2.5 ep", "2.5 d", "2.5†", "2.5 1)", "~2.5"],
)
def test_flag_is_dropped_and_counted(cell):
    table = load_cells(["1.5", cell, "3.5 p", "4.5"])
    assert table.frame["v"].tolist() == [1.5, 2.5, 3.5, 4.5]
    assert table.columns[0].unit == ""
    assert "2 cells have a flag" in table.notes[0]
    assert get_censoring(table, "v") is None


@pytest.mark.parametrize(
    "cells",
    [
        ["<5", "5-10", ">10"] * 3,
        ["0", "1", "2", ">2"] * 3,
        ["1 a", "1 b", "2 a", "2 b"] * 3,
        ["1st", "2nd", "3rd"] * 3,
        ["12a", "12b", "14", "15"] * 3,
        ["20.5 C", "70.1 F", "21.5 C", "68.2 F"] * 2,
        ["30.5 s", "2.5 h", "1.5 d", "3.5 h"] * 2,
    ],
)
def test_labels_and_mixed_units_stay_text(cells):
    assert load_cells(cells).columns[0].kind is Kind.CATEGORY


def test_common_suffix_is_a_unit():
    assert load_cells(["1.5 d", "2.5 d", "4.5 d"]).columns[0].unit == "d"


def test_limit_is_the_value_and_keeps_its_direction():
    table = load_text(LIMITS)
    assert table.frame["y"].dropna().tolist() == [0.5, 0.5, 0.8, 2.5, 10]
    assert get_censoring(table, "y").tolist() == [-1, -1, 0, 0, 0, 1]
    assert get_censoring(table, "x") is None


def test_limits_survive_storage_and_redaction():
    table = load_text(LIMITS)
    packed = pack_table(redact_table(table, {"y": table.frame["x"].to_numpy() > 1}))
    reopened = unpack_table(packed.description, lambda name, _: bytes(packed.blobs[name]))
    assert get_censoring(reopened, "y").tolist() == [0, -1, 0, 0, 0, 1]
    assert (
        reopened.notes[0] == "In “y”, 3 cells have a detection limit, which was kept as the value."
    )
