"""Schema migration of older history files. Alembic is imported only when one is needed."""

import sqlite3
from contextlib import closing
from itertools import count
from pathlib import Path

from sqlalchemy import Connection

from evidencelab.history.location import create_private_file

REVISIONS = Path(__file__).parent / "migrations"


def copy_database(source: Path, target: Path) -> None:
    """Copy the last committed state of `source` to `target`, with mode 0o600."""
    create_private_file(target)
    with (
        closing(sqlite3.connect(source)) as source_connection,
        closing(sqlite3.connect(target)) as target_connection,
    ):
        target_connection.execute("PRAGMA fullfsync = ON")
        source_connection.backup(target_connection)


def create_backup(path: Path, version: int) -> Path:
    """Copy the file to a new name beside it. An earlier backup is never replaced."""
    names = (f"{path.name}.v{version}{f'-{n}' if n > 1 else ''}.backup" for n in count(1))
    backup = next(candidate for candidate in map(path.with_name, names) if not candidate.exists())
    temporary_path = backup.with_suffix(".part")
    try:
        temporary_path.unlink(missing_ok=True)
        copy_database(path, temporary_path)
        return temporary_path.replace(backup)
    finally:
        temporary_path.unlink(missing_ok=True)


def apply_migrations(connection: Connection, version: int) -> None:
    """Apply every revision after `version`, inside the caller's transaction."""
    from alembic.migration import MigrationContext
    from alembic.operations import Operations
    from alembic.script import ScriptDirectory

    scripts = ScriptDirectory(REVISIONS, version_locations=[REVISIONS])
    context = MigrationContext.configure(connection)
    execute = connection.exec_driver_sql
    execute("PRAGMA legacy_alter_table = ON")  # or a view would stop a table from being rebuilt
    last_run_number = execute("SELECT seq FROM sqlite_sequence WHERE name = 'runs'").scalar()
    with Operations.context(context):
        for script in reversed(list(scripts.iterate_revisions("head", str(version)))):
            script.module.upgrade()
    context.stamp(scripts, "head")
    # Rebuilding a table resets its sequence, which would reuse the numbers of deleted runs.
    execute("DELETE FROM sqlite_sequence WHERE name = 'runs'")
    execute("INSERT INTO sqlite_sequence VALUES ('runs', ?)", (last_run_number or 0,))
    if execute("PRAGMA foreign_key_check").first():
        raise ValueError("rows would be orphaned")
