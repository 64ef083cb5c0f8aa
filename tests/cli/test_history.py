import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import evidencelab as el
from evidencelab.api.history import History
from evidencelab.cli.main import run_command
from evidencelab.cli.saving import open_saved_run, save_run
from evidencelab.history.store import Store
from evidencelab.study.run import AnalysisRecord

COMPARE = ("compare", "line.csv", "--model", "linear")


@pytest.fixture
def run_cli(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    x = np.arange(20.0)
    pd.DataFrame({"x": x / 3, "y": x + np.sin(7 * x)}).to_csv("line.csv", index=False)

    def run_cli(*arguments, status=0):
        assert run_command(list(map(str, arguments))) == status
        printed = capsys.readouterr()
        if status == 2:
            assert printed.err.count("\n") == 1
            return printed
        return json.loads(printed.out) if arguments[-1] == "--json" else printed.out

    return run_cli


def test_show_prints_what_compare_printed_and_a_repeat_adds_nothing(run_cli):
    printed = run_cli(*COMPARE, "--json")
    assert run_cli(*COMPARE, "--json") == printed and printed["run"] == 1
    text = run_cli(*COMPARE)
    Path("line.csv").unlink()
    assert run_cli("history", "show", 1, "--json") == printed
    assert run_cli("history", "show", 1).startswith(text)
    assert [entry["run"] for entry in run_cli("history", "list", "--json")] == [1]
    assert run_cli("history", "rerun", 1, "--json")["matches"] is True


def test_reading_creates_no_file(run_cli, history_path):
    assert run_cli(*COMPARE, "--no-save", "--json")["run"] is None
    assert run_cli("history", "list", "--json") == []
    for arguments in (["show", 1], ["rerun", 1], ["diff", 1, 2], ["list", "--file", "typo"]):
        assert "There is no" in run_cli("history", *arguments, status=2).err
    assert not history_path.exists() and not Path("typo").exists()


def test_the_result_is_printed_even_if_it_cannot_be_saved(run_cli, history_path):
    history_path.write_text("something else")
    printed = run_cli(*COMPARE, "--json", status=2)
    assert json.loads(printed.out)["models"][0]["spec"] == "linear"
    assert "not saved" in printed.err and "EVIDENCELAB_HISTORY" in printed.err
    assert history_path.read_text() == "something else"


def test_a_closed_pipe_does_not_hide_a_failure_to_save(run_cli, history_path):
    history_path.write_text("something else")
    with pytest.raises(el.InputError, match="not saved"), save_run(el.compare("line.csv").run):
        raise BrokenPipeError


def test_diff_reports_differences_and_comparability(run_cli):
    run_cli(*COMPARE), run_cli(*COMPARE, "--model", "poly:2"), run_cli(*COMPARE, "--exclude", 3)
    same_rows, other_rows = (
        run_cli("history", "diff", 1, run_number, "--json") for run_number in (2, 3)
    )
    assert same_rows["comparable"] and len(same_rows["ranking"]) == 3
    assert (other_rows["comparable"], other_rows["ranking"]) == (False, [])
    assert other_rows["differences"][0]["values"] == [[], [3]]
    assert "different rows" in run_cli("history", "diff", 1, 3)
    assert History().diff(1, 3).set_index("name").loc["Rows used", [1, 3]].tolist() == [20, 19]


def test_labels_deletes_and_transfers_runs(run_cli, monkeypatch, tmp_path):
    run_cli(*COMPARE), run_cli(*COMPARE, "--exclude", 3)
    run_cli("history", "rename", 2, "\x1b[2JTrimmed"), run_cli("history", "note", 2, "Row 3 is odd")
    run_cli("history", "tag", 2, "a b", "c"), run_cli("history", "tag", 2, "c", "--remove")
    assert run_cli("history", "star", 2, "--json")[0]["tags"] == ["a b"]
    listing = run_cli("history", "search", "tag:a b", "odd")
    assert "Trimmed" in listing and "\x1b" not in listing and listing.count("line.csv") == 1
    run_cli("history", "list", "--csv", "runs.csv")
    assert pd.read_csv("runs.csv").starred.tolist() == [True, False]
    run_cli("history", "delete", 1, 2), run_cli("history", "restore", 2)
    assert run_cli("history", "empty-trash", "--json") == {"removed": 1}
    run_cli("history", "export", 2, "--out", "out.sqlite")
    original = run_cli("history", "show", 2, "--json")
    monkeypatch.setenv("EVIDENCELAB_HISTORY", str(tmp_path / "colleague.sqlite"))
    assert run_cli("history", "show", 2, "--file", "out.sqlite", "--json") == original
    assert run_cli("history", "import", "out.sqlite", "--json") == [{"run": 1, "was": 2}]
    assert History().runs("is:starred").note.tolist() == ["Row 3 is odd"]


def test_stores_analyses_computed_by_command(run_cli):
    run_cli(*COMPARE)
    with open_saved_run(1, exported=True) as opened_run:
        opened_run.analysis_records["new[]"] = AnalysisRecord(b"{}")
    assert "new[]" in Store().load_run(1).analysis_records and Store().get_entry(1).exported
