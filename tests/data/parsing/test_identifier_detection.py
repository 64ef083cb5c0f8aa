import numpy as np
import pandas as pd
import pytest

from evidencelab.data.readers.load import load_frame, load_text

ROW_NUMBERS = np.arange(1, 41)


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("", ROW_NUMBERS - 1, "it is a row number"),
        ("Unnamed: 0", ROW_NUMBERS - 1, "it is a row number"),
        ("No.", ROW_NUMBERS, "it is a row number"),
        ("rownames", ROW_NUMBERS[::-1], "it is a row number"),
        ("PatientID", ROW_NUMBERS * 37 + 1000, "it is an identifier"),
        ("model", [f"car {i}" for i in ROW_NUMBERS], "it is an identifier"),
        ("k", [7] * 40, "it is constant"),
        ("site", ["a"] * 39 + [None], "it is constant"),
        ("junk", [1.5, 2.5] + [np.nan] * 38, "it is mostly empty"),
        ("junk", [np.nan] * 40, "it is empty"),
        ("town", [f"t{i % 1200}" for i in range(4000)], "it has more than 1,000 levels"),
        ("year", ROW_NUMBERS + 1870, ""),
        ("dose", ROW_NUMBERS, ""),
        ("acid", ROW_NUMBERS, ""),
        ("index", ROW_NUMBERS**2, ""),
        ("group_id", ROW_NUMBERS % 3, ""),
    ],
)
def test_reports_exclusion_reason(name, values, reason):
    frame = pd.DataFrame({name: values})
    frame["y"] = np.arange(len(frame)) ** 2
    for table in load_frame(frame), load_text(frame.to_csv(index=False)):
        assert [column.exclusion_reason for column in table.columns] == [reason, ""]
