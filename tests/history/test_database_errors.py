import os
import shutil
import sqlite3
from pathlib import PureWindowsPath

import pytest

from evidencelab.history.location import HistoryError
from evidencelab.history.store import Store


class MockSharePath(PureWindowsPath):
    """On POSIX, a UNC path is a valid name for a file in the working directory."""

    def stat(self):
        return os.stat(self)

    def as_uri(self):
        return f"file:{self.as_posix()}"


@pytest.mark.skipif(os.name == "nt", reason="the mock path would name a real share")
def test_a_history_on_a_windows_share_opens(store, make_run, tmp_path, monkeypatch):
    store.save_run(make_run())
    monkeypatch.chdir(tmp_path)
    share_path = MockSharePath(r"\\server\share\history.sqlite")
    shutil.copy(store.path, share_path)
    store.database._file = share_path
    assert store.save_run(make_run(1)) == 2
    assert len(store.list_entries()) == 2 and len(Store().list_entries()) == 1


def test_uri_syntax_in_a_file_name_is_literal(make_run, tmp_path):
    path = tmp_path / "é %41 #1&mode=ro.sqlite"
    assert Store(path).save_run(make_run()) == 1 and path.stat().st_size


def test_an_unknown_sqlite_error_is_not_reported_as_damage(store, make_run, monkeypatch):
    store.save_run(make_run())

    def raise_error(*args, **kwargs):
        raise sqlite3.OperationalError("locking protocol")

    monkeypatch.setattr(sqlite3, "connect", raise_error)
    with pytest.raises(HistoryError, match="locking protocol") as raised:
        store.list_entries()
    assert "damaged" not in str(raised.value)


@pytest.mark.parametrize("text", [b"CREATE TABLE runs", b"PRIMARY KEY", b"tablerunsruns"])
def test_an_invalid_byte_in_the_schema_is_reported_as_damage(store, make_run, text):
    store.save_run(make_run())
    content = store.path.read_bytes()
    assert text in content
    content = content.replace(text, text[:-1] + b"\xff")
    store.path.write_bytes(content)
    for operation in (Store().list_entries, lambda: Store().save_run(make_run(1))):
        with pytest.raises(HistoryError, match="is damaged"):
            operation()
    assert store.path.read_bytes() == content


def test_commits_use_fullfsync(store):
    with store.database.begin_write() as connection:
        assert connection.exec_driver_sql("PRAGMA fullfsync").scalar() == 1
