import os
import shutil
import sqlite3
import subprocess
import sys
import threading
import zlib
from contextlib import closing
from pathlib import Path

import pytest

from evidencelab.history import database, records, schema, serialisation, upgrade
from evidencelab.history.location import HistoryError, is_history_file
from evidencelab.history.store import Store
from evidencelab.history.transfer import import_runs

MIGRATION = """
import sqlalchemy as sa
from alembic import op

revision, down_revision = "{new}", "{old}"

def upgrade():
    with op.batch_alter_table(
        "runs", recreate="always", table_kwargs={{"sqlite_autoincrement": True}}
    ) as runs:
        runs.add_column(sa.Column("colour", sa.Text))
    op.execute("UPDATE runs SET colour = 'green'")
    {last}
"""


def read_directory(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir() if path.is_file()}


def overwrite_bytes(path, offset, content):
    with path.open("r+b") as stream:
        stream.seek(offset)
        stream.write(content)


def create_foreign_database(path, sql):
    path.unlink()
    sql("PRAGMA journal_mode = WAL")
    sql("CREATE TABLE runs (miles)")


def replace_table_with_view(path, sql):
    sql("DROP TABLE tags")
    sql("CREATE VIEW tags AS SELECT 1 AS run, 'x' AS tag")


CORRUPTIONS = {
    "newer": (lambda _, sql: sql("UPDATE alembic_version SET version_num = '99'"), "newer"),
    "foreign": (create_foreign_database, "not an EvidenceLab"),
    "text": (lambda path, _: path.write_text("x,y\n1,2\n"), "not an EvidenceLab"),
    "truncated": (lambda path, _: os.truncate(path, 20_000), "damaged"),
    "overwritten page": (
        lambda path, _: overwrite_bytes(path, 4096 * 9, b"\xff" * 4096),
        "damaged",
    ),
    "missing table": (lambda _, sql: sql("DROP TABLE scores"), "damaged"),
    "trigger": (
        lambda _, sql: sql("CREATE TRIGGER t AFTER INSERT ON runs BEGIN DELETE FROM tags; END"),
        "does not run",
    ),
    "view": (replace_table_with_view, "does not run"),
    "computed": (lambda _, sql: sql("ALTER TABLE runs ADD x AS (hex(name))"), "does not run"),
    "index": (lambda _, sql: sql("CREATE INDEX i ON runs (hex(name))"), "does not run"),
}


@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_a_bad_file_is_refused_and_left_untouched(corruption, store, make_run, sql, tmp_path):
    store.save_run(make_run())
    corrupt_file, cause = CORRUPTIONS[corruption]
    corrupt_file(store.path, sql)
    original = read_directory(tmp_path)
    for operation in (
        Store().list_entries,
        lambda: Store().load_run(1),
        lambda: Store().save_run(make_run(1)),
    ):
        with pytest.raises(HistoryError, match=cause):
            operation()
    assert read_directory(tmp_path) == original


def test_accepts_user_defined_views_tables_and_indexes(store, make_run, sql):
    store.save_run(make_run())
    sql("CREATE VIEW mine AS SELECT * FROM model_scores"), sql("CREATE TABLE extra (a)")
    sql("CREATE INDEX by_name ON runs (name)")
    assert store.save_run(make_run(1)) == 2 and len(sql("SELECT * FROM mine")) == 6


@pytest.mark.parametrize(
    ("table", "content"),
    [
        ("blobs", zlib.compress(bytes(800))),
        ("blobs", zlib.compress(bytes(5_000_000))),
        ("blobs", "text"),
        ("results", zlib.compress(b'{"models": []}')),
        ("results", zlib.compress(b"[" * 100_000)),
        ("results", b"\x78\x9c junk"),
    ],
    ids=range(6),
)
def test_altered_content_is_neither_shown_nor_imported(
    table, content, store, make_run, sql, tmp_path
):
    store.save_run(make_run())
    sql(f"UPDATE {table} SET content = ?", content)
    other_store = Store(tmp_path / "other.sqlite")
    for operation in (lambda: store.load_run(1), lambda: import_runs(other_store, store)):
        with pytest.raises(HistoryError, match=r"history\.sqlite is damaged"):
            operation()
    assert not other_store.path.exists()


def test_decompression_enforces_size_limit():
    content = zlib.compress(bytes(1000))
    assert len(serialisation.decompress_bytes(content, 1000)) == 1000
    with pytest.raises(serialisation.CorruptRecordError):
        serialisation.decompress_bytes(content, 999)


def test_reuses_partially_created_file(store, make_run, sql):
    sql("PRAGMA auto_vacuum = FULL")
    assert store.path.stat().st_size and not is_history_file(store.path)
    assert (
        store.list_entries() == []
        and store.save_run(make_run()) == 1
        and is_history_file(store.path)
    )


def test_rejects_directory_path(tmp_path, make_run):
    (tmp_path / "file").touch()
    for path in (tmp_path, tmp_path / "file" / "history.sqlite"):
        with pytest.raises(HistoryError, match="use another file"):
            Store(path).save_run(make_run())


def test_waits_for_lock_until_timeout(store, make_run):
    store.save_run(make_run())
    with closing(sqlite3.connect(store.path, check_same_thread=False)) as other_connection:
        other_connection.execute("BEGIN EXCLUSIVE")
        store.database.timeout_seconds = 0
        with pytest.raises(HistoryError, match="locked"):
            store.save_run(make_run(1))
        store.database.timeout_seconds = 30
        (release_timer := threading.Timer(0.4, other_connection.rollback)).start()
        assert store.save_run(make_run(1)) == 2
        release_timer.join()


def test_file_type_check_keeps_write_lock(store, make_run):
    store.save_run(make_run())
    probe = (
        "import sqlite3, sys; sqlite3.connect(sys.argv[1], timeout=0).execute('BEGIN IMMEDIATE')"
    )
    with store.database.begin_write():
        assert is_history_file(store.path)
        process = subprocess.run([sys.executable, "-c", probe, store.path], capture_output=True)
    assert b"locked" in process.stderr


@pytest.mark.parametrize(
    ("pragma", "cause"), [("max_page_count = 1", "disk is full"), ("query_only = ON", "read-only")]
)
def test_failed_write_leaves_file_unchanged(pragma, cause, store, make_run, monkeypatch):
    store.save_run(make_run())
    monkeypatch.setattr(database, "_PRAGMAS", (pragma,))
    with pytest.raises(HistoryError, match=cause):
        for seed in range(1, 50):
            original = store.path.read_bytes()
            store.save_run(make_run(seed))
    assert store.path.read_bytes() == original


def test_saves_run_atomically(store, make_run, monkeypatch):
    store.save_run(make_run())
    original = store.path.read_bytes()
    monkeypatch.setattr(records, "add_analyses", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        store.save_run(make_run(1, name="other"))
    assert store.path.read_bytes() == original


@pytest.fixture
def next_release(store, make_run, tmp_path, monkeypatch):
    store.save_run(make_run()), store.update_tags(1, ["kept"])
    store.delete_runs([store.save_run(make_run(2))]), store.empty_trash()

    def install_migration(last_statement="pass"):
        directory = shutil.copytree(upgrade.REVISIONS, tmp_path / "revisions")
        text = MIGRATION.format(old=schema.VERSION, new=schema.VERSION + 1, last=last_statement)
        (directory / "next.py").write_text(text)
        monkeypatch.setattr(upgrade, "REVISIONS", directory)
        monkeypatch.setattr(schema, "VERSION", schema.VERSION + 1)

    return install_migration


def test_an_older_file_is_backed_up_and_upgraded(next_release, make_run, sql, tmp_path):
    next_release()
    assert Store().load_run(1).result == make_run().result and Store().get_entry(1).tags == ["kept"]
    assert sql("SELECT colour FROM runs") == [("green",)]
    assert sql("SELECT model FROM model_scores ORDER BY model") == [
        ("constant",),
        ("linear",),
        ("rbf:5",),
    ]
    assert Store().save_run(make_run(1)) == 3
    (backup,) = tmp_path.glob("*.backup")
    assert sql("SELECT * FROM alembic_version", path=backup) == [(str(schema.VERSION - 1),)]
    assert sql("SELECT tag FROM tags", path=backup) == [("kept",)]
    assert os.name == "nt" or backup.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    ("last_statement", "cause"), [("1 / 0", "zero"), ("op.execute('DELETE FROM runs')", "orphaned")]
)
def test_a_migration_that_fails_changes_nothing(next_release, tmp_path, last_statement, cause):
    next_release(last_statement)
    original = read_directory(tmp_path)
    with pytest.raises(HistoryError, match="could not be upgraded") as raised:
        Store().list_entries()
    assert cause in str(raised.value.__cause__)
    assert read_directory(tmp_path) == original


def test_read_only_older_file_is_upgraded_in_a_copy(next_release, history_path, tmp_path):
    next_release()
    original = read_directory(tmp_path)
    assert Store.open_existing(history_path).get_entry(1).tags == ["kept"]
    assert read_directory(tmp_path) == original


@pytest.mark.parametrize(("trial", "trial_count"), [("kills", 8), ("writers", 6), ("storage", 3)])
def test_history_benchmark_trials_pass(trial, trial_count, tmp_path):
    """Each raises if a run is lost, partial, counted twice or stores its data again."""
    code = f"from benchmarks.history import *; benchmark_{trial}(Path(sys.argv[1]), {trial_count})"
    subprocess.run(
        [sys.executable, "-c", code, tmp_path], check=True, cwd=Path(__file__).parents[2]
    )
