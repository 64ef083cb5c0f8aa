import numpy as np
import pandas as pd
import pytest

import evidencelab as el
from evidencelab.reports.tables.runs import build_provenance_table
from evidencelab.study.privacy.notes import NoteFilter
from evidencelab.study.privacy.redaction import REDACTION_NOTE, find_used_cells, redact_table


@pytest.fixture
def frame():
    rng = np.random.default_rng(1)
    columns = {name: rng.uniform(1, 2, 30) for name in ("a", "b", "weight", "unused", "y")}
    return pd.DataFrame(columns)


@pytest.fixture
def history(tmp_path):
    return el.History(tmp_path / "history.sqlite")


def export_and_open(history, run_numbers):
    return el.History(
        history.export(run_numbers, history.path.with_name("out.sqlite")), read_only=True
    )


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        (
            "Skipped 1,200 rows below the table, from “a”, b”.",
            "Skipped 1,200 rows below the table.",
        ),
        ("Read the sheet “x”; the workbook also has “Pay”, “HIV”.", "Read the sheet “x”."),
        (
            "In “x”, 4 cells could not be read as a date and were left blank: “Ada” in row 2, "
            "“left blank: “Bo” in row 3 and more.",
            "In “x”, 4 cells could not be read as a date and were left blank.",
        ),
        ("In “x”, spellings were merged: “ADA” as “Ada”.", "In “x”, spellings were merged."),
        (
            "Two-digit years in “x” were read as 1971 to 1999.",
            "Two-digit years in “x” were expanded to four digits.",
        ),
        ("The times in “a “b” c” were converted to UTC.",) * 2,
        ("Read as missing: “NA”.",) * 2,
        ("In “unused”, spellings were merged: “ADA” as “Ada”.", None),
        ("An unknown template about “x” quotes “Ada”.", None),
        ("An unknown template quotes “x” Ada”.", None),
    ],
)
def test_removes_quoted_cells_from_stored_notes(stored, expected):
    note_filter = NoteFilter(["x", "a “b” c"])
    redacted = note_filter.redact_notes([stored])
    assert redacted == ((expected,) if expected else ())
    assert note_filter.redact_notes(redacted) == redacted


def test_several_runs_export_the_union_of_their_cells(frame, history):
    history.save(el.compare(frame, "y", ["a"], ["linear"], excluded_rows=[0, 1]))
    history.save(el.compare(frame, "y", ["b"], ["linear"], excluded_rows=[1, 2]))
    exported = export_and_open(history, [1, 2])
    cells = exported.open(1).run.table.frame
    blank_rows = {name: np.flatnonzero(cells[name].isna()).tolist() for name in cells}
    assert blank_rows == {"a": [0, 1], "b": [1, 2], "y": [1]}
    assert exported.rerun(1).matches and exported.rerun(2).matches


def test_weights_constants_and_inputs_named_by_a_model_are_exported(frame, history):
    frame = frame.assign(constant=1.0)
    frame.loc[4, "weight"], frame.loc[5, "constant"] = 0, np.nan
    history.save(el.compare(frame, "y", ["a", "constant"], ["linear(b)"], weights="weight"))
    exported = export_and_open(history, 1)
    cells = exported.open(1).run.table.frame
    assert list(cells) == ["a", "b", "weight", "y", "constant"]
    assert cells.loc[[4, 5]].isna().all(axis=None) and exported.rerun(1).matches


def test_merged_copies_are_merged_again(frame, history):
    doubled = pd.concat([frame, frame], ignore_index=True)
    history.save(original := el.compare(doubled, "y", ["a", "b"], ["gp"]))
    assert original.run.result.setup.merged_copies
    assert export_and_open(history, 1).rerun(1).matches


def test_runs_that_differ_only_in_unused_cells_keep_their_numbers(frame, history):
    for offset in (0, 1):
        history.save(el.compare(frame.assign(unused=frame.unused + offset), "y", ["a"], ["linear"]))
    assert sorted(export_and_open(history, [1, 2]).runs().run) == [1, 2]


def test_source_cells_of_every_dtype_are_masked(frame, history):
    indices = np.arange(30)
    frame = frame.assign(
        flag=indices % 2 == 0,
        code=indices % 3,
        level=pd.Categorical(["secret", *["p", "q"] * 14, "p"], ["q", "secret", "p", "absent"]),
        when=pd.date_range("2020-01-01", periods=30, tz="Europe/Oslo"),
    )
    inputs = ["flag", "code", "level", "when"]
    table = el.load(frame, kinds={"code": "category"})
    history.save(el.compare(table, "y", inputs, ["linear"], excluded_rows=[0]))
    exported = export_and_open(history, 1)
    table = exported.open(1).run.table
    assert set(table.originals) == set(inputs)
    assert all(pd.isna(cells[0]) for cells in table.originals.values())
    assert list(table.originals["level"].cat.categories) == ["q", "p"]
    assert exported.rerun(1).matches


def test_only_a_reduced_table_gets_the_note(frame):
    for inputs, expected in ((["a"], (REDACTION_NOTE,)), (["a", "b", "weight", "unused"], ())):
        run = el.compare(frame, "y", inputs, ["linear"]).run
        assert redact_table(run.table, find_used_cells([run])).notes == expected


def test_provenance_table_has_no_directory(frame, tmp_path):
    frame.to_csv(path := tmp_path / "trial.csv", index=False)
    text = repr(build_provenance_table(el.compare(path, "y", models=["linear"]).run, {}))
    assert "trial.csv" in text and tmp_path.name not in text
