import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import evidencelab as el
from evidencelab.cli.main import run_command
from evidencelab.files import write_file
from evidencelab.history.store import Store

COMMANDS = {
    "predict json": "predict 1 new.csv --json --out",
    "predict csv": "predict 1 new.csv --out",
    "list": "history list --csv",
    "table": "table 1 ranking --out",
    "figure": "figure 1 ranking --out",
    "export": "history export 1 --replace --out",
}
LINKS = {"symlink": os.symlink, "hard link": os.link}


def write_data(path, seed=0):
    x = np.arange(20.0) / 3
    y = x + np.random.default_rng(seed).normal(size=20)
    pd.DataFrame({"x": x, "y": y}).to_csv(path, index=False)
    return Path(path)


def compare_file(path):
    return el.compare(path, models=["linear"])


@pytest.fixture(autouse=True)
def saved_runs(tmp_path, monkeypatch, make_run):
    """Run 2's source is known only to the history, as if another process had saved it."""
    monkeypatch.chdir(tmp_path)
    el.History().save(compare_file(write_data("own.csv")))
    write_data("new.csv", 1), write_data("other.csv", 2)
    store = Store()
    store.save_run(make_run(1))
    with closing(sqlite3.connect(store.path)) as connection, connection:
        source = str(tmp_path / "other.csv")
        connection.execute("UPDATE runs SET source = ? WHERE number = 2", [source])
    Store("colleague.sqlite").save_run(make_run(2))


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("name", ["history.sqlite", "colleague.sqlite", "own.csv", "other.csv"])
def test_commands_refuse_protected_files_through_links(command, link, name, capsys):
    LINKS[link](name, "alias.csv")
    original = Path(name).read_bytes()
    assert run_command([*COMMANDS[command].split(), "alias.csv"]) == 2
    assert "choose another output path" in capsys.readouterr().err
    assert Path("alias.csv").samefile(name) and Path(name).read_bytes() == original


@pytest.mark.parametrize("command", COMMANDS.values())
def test_commands_replace_ordinary_files(command):
    Path("out.csv").write_text("old")
    assert run_command([*command.split(), "out.csv"]) == 0
    assert Path("out.csv").read_bytes() != b"old"


def test_predict_refuses_its_own_input(tmp_path):
    original = Path("new.csv").read_bytes()
    assert run_command([*COMMANDS["predict json"].split(), f"../{tmp_path.name}/new.csv"]) == 2
    assert Path("new.csv").read_bytes() == original


def test_python_refuses_the_sources_of_trashed_and_unsaved_runs():
    history = el.History()
    history.delete(2)
    with pytest.raises(el.InputError, match="data of run 2"):
        history.to_csv("other.csv")
    compare_file(write_data("unsaved.csv"))
    with pytest.raises(el.InputError, match="data in use"):
        history.to_csv("unsaved.csv")


def test_sources_of_another_open_history_are_protected(history_path):
    history_path.rename("moved.sqlite")
    assert run_command(["history", "list", "--file", "moved.sqlite", "--csv", "other.csv"]) == 2


def test_the_history_path_is_reserved_before_it_exists(history_path):
    with pytest.raises(el.InputError, match="journal"):
        write_file(f"{history_path}-journal", "text")
    history_path.unlink()
    with pytest.raises(el.InputError, match="history itself"):
        write_file(history_path, "text")


def test_an_unreadable_history_allows_only_new_files(history_path):
    os.truncate(history_path, 20_000)
    with pytest.raises(el.InputError, match=r"may hold a saved run's data.*damaged"):
        write_file("other.csv", "text")
    assert write_file("fresh.csv", "text").read_text() == "text"


def test_an_export_is_replaced_only_if_no_run_would_be_lost(history_path):
    history = el.History()
    history.export([1, 2], "export.sqlite")
    history.export([2], "export.sqlite", replace=True)
    assert list(el.History("export.sqlite").runs()["run"]) == [2]
    shutil.copy(history_path, "backup.sqlite")
    history.delete(2), history.empty_trash()
    for name in ("export.sqlite", "backup.sqlite"):
        with pytest.raises(el.InputError, match="would lose its runs"):
            history.export([1], name, replace=True)


def test_repeating_a_run_records_its_moved_source(tmp_path):
    Path("moved").mkdir()
    Path("own.csv").rename("moved/own.csv")
    assert el.History().save(compare_file("moved/own.csv")) == 1
    assert Store().load_run(1).table.path == str(tmp_path / "moved" / "own.csv")
