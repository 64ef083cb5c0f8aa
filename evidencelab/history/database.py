"""Transactions on a history file, with validation and schema upgrades."""

import os
import shutil
import sqlite3
import tempfile
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

from sqlalchemy import Connection, NullPool, create_engine, select
from sqlalchemy.exc import DBAPIError, OperationalError

from evidencelab.history import schema, upgrade
from evidencelab.history.location import HistoryError, create_private_file, mark_in_use
from evidencelab.history.serialisation import CorruptRecordError

LOCK_TIMEOUT_SECONDS = 30.0
POLL_SECONDS = 0.1
MAX_READ_CHECK_BYTES = 32e6
"""A larger file gets its integrity check before the first write, not the first read."""

_PRAGMAS = (
    "trusted_schema = OFF",
    "ignore_check_constraints = ON",
    "cell_size_check = ON",
    "fullfsync = ON",  # on macOS, a plain fsync does not flush the drive's cache
)
# Schema objects that SQLite would execute implicitly. Views are safe, since none is ever queried.
_EXECUTABLE_SQL_QUERIES = (
    "SELECT 1 FROM sqlite_master WHERE type NOT IN ('table', 'index', 'view')"
    " OR type = 'table' AND (NOT ifnull(rootpage, 0) OR sql NOT LIKE 'CREATE TABLE %')",
    "SELECT 1 FROM sqlite_master m, pragma_table_xinfo(m.name) c"
    " WHERE m.type = 'table' AND (c.hidden OR c.dflt_value LIKE '%(%')",
    "SELECT 1 FROM sqlite_master m, pragma_index_list(m.name) i, pragma_index_xinfo(i.name) c"
    " WHERE m.type = 'table' AND (i.partial OR c.cid = -2)",
)
_DAMAGED = "is damaged, and was left untouched; use another file"
_CAUSES = {
    sqlite3.SQLITE_CORRUPT: _DAMAGED,
    sqlite3.SQLITE_NOTADB: _DAMAGED,
    sqlite3.SQLITE_BUSY: "is locked by another program; try again when that has finished",
    sqlite3.SQLITE_FULL: "cannot grow because the disk is full; free some space",
    sqlite3.SQLITE_READONLY: "is read-only; use another file",
    sqlite3.SQLITE_CANTOPEN: "cannot be opened; check its directory or use another file",
    sqlite3.SQLITE_IOERR: "cannot be read or written; check its disk or use another file",
}


class Database:
    """A SQLite file that is open only during a transaction, and unmodified if `read_only`.

    The rollback journal keeps it a single file, and works on network drives.
    """

    def __init__(self, path: Path, read_only: bool = False) -> None:
        self.path, self.read_only = path, read_only
        self.timeout_seconds = LOCK_TIMEOUT_SECONDS
        """The lock timeout. Another thread may lower it to interrupt a wait."""
        self._file = path
        self._checked = False
        self._engine = create_engine("sqlite://", creator=self._open_connection, poolclass=NullPool)

    @property
    def is_empty(self) -> bool:
        """Whether nothing has been saved yet."""
        return not os.path.exists(self.path) or (
            os.path.isfile(self.path) and os.path.getsize(self.path) == 0
        )

    @contextmanager
    def begin_read(self) -> Iterator[Connection]:
        """Yield a read connection. A missing file reads as an empty history and is not created."""
        with self._translate_errors():
            if not self.is_empty:
                self._prepare_file(check_integrity=self._file.stat().st_size < MAX_READ_CHECK_BYTES)
                with self._begin_transaction("DEFERRED") as connection:
                    if self._read_version(connection):
                        yield connection
                        return
            with create_engine("sqlite://", poolclass=NullPool).connect() as connection:
                schema.create_schema(connection)
                yield connection

    @contextmanager
    def begin_write(self) -> Iterator[Connection]:
        """Yield a connection in an exclusive transaction, creating the file if necessary.

        Like `begin_read`, raises HistoryError if the file is invalid, inaccessible or locked.
        """
        with self._translate_errors():
            if self.read_only:
                raise self._create_error("is open for reading only; import its runs to change them")
            create_private_file(self.path)
            if not self._prepare_file(check_integrity=True):
                with self._begin_transaction("EXCLUSIVE", "auto_vacuum = FULL") as connection:
                    if not self._read_version(connection):
                        schema.create_schema(connection)
            pragmas = ("foreign_keys = ON", "secure_delete = ON", "synchronous = EXTRA")
            with self._begin_transaction("EXCLUSIVE", *pragmas) as connection:
                self._read_version(connection)
                yield connection

    def _prepare_file(self, check_integrity: bool) -> int:
        with self._begin_transaction("DEFERRED") as connection:
            version = self._read_version(connection)
            is_outdated = 0 < version < schema.VERSION
            if (check_integrity or is_outdated) and not self._checked:
                if connection.exec_driver_sql("PRAGMA quick_check(1)").scalar() != "ok":
                    raise CorruptRecordError
                self._checked = True
        if is_outdated:
            self._upgrade_schema()
        return version

    def _upgrade_schema(self) -> None:
        if self.read_only or not os.access(self.path, os.W_OK):
            directory = tempfile.mkdtemp(prefix="evidencelab-")
            weakref.finalize(self, shutil.rmtree, directory, ignore_errors=True)
            with mark_in_use(self.path):
                upgrade.copy_database(self.path, copy := Path(directory, self.path.name))
            self._file, self.read_only = copy, True
        # Foreign keys stay off, or rebuilding a table would delete the rows that refer to it.
        with self._begin_transaction("IMMEDIATE") as connection:
            if (version := self._read_version(connection)) == schema.VERSION:
                return  # another process has already upgraded it
            connection.exec_driver_sql(f"PRAGMA busy_timeout = {self.timeout_seconds * 1000:.0f}")
            backup = upgrade.create_backup(self._file, version)
            try:
                upgrade.apply_migrations(connection, version)
            except Exception as error:
                with suppress(DBAPIError):
                    connection.rollback()
                    backup.unlink()
                raise self._create_error(
                    "could not be upgraded, and was left as it was; use another file"
                ) from error

    def _read_version(self, connection: Connection) -> int:
        """Return the schema version (0 if empty); reject a newer one or executable SQL."""
        schema_rows = connection.exec_driver_sql("SELECT lower(name), type FROM sqlite_master")
        object_types: dict[str, str] = dict(schema_rows.all())
        if not object_types:
            return 0
        if object_types.get(schema.revision.name) != "table":
            raise CorruptRecordError
        has_executable_sql = any(
            connection.exec_driver_sql(query).first() for query in _EXECUTABLE_SQL_QUERIES
        )
        if has_executable_sql or any(
            object_types.get(name) == "view" for name in schema.metadata.tables
        ):
            raise self._create_error(
                "holds triggers or other SQL that EvidenceLab does not run; remove them first"
            )
        text = str(connection.scalar(select(schema.revision.c.version_num)))
        if not text.isdecimal() or len(text) > 9 or not (version := int(text)):
            raise CorruptRecordError
        if version > schema.VERSION:
            raise self._create_error(
                "comes from a newer EvidenceLab, and was left untouched; update this one to open it"
            )
        if version == schema.VERSION and not object_types.keys() >= schema.metadata.tables.keys():
            raise CorruptRecordError
        return version

    def _open_connection(self) -> sqlite3.Connection:
        # Separators are escaped too, or SQLite would reject a UNC path's server as a URI authority.
        uri = f"file:{quote(os.fsencode(self._file), safe='')}?mode=rw"
        # Without isolation_level the driver would commit before every change of schema.
        return sqlite3.connect(uri, timeout=POLL_SECONDS, isolation_level=None, uri=True)

    @contextmanager
    def _begin_transaction(self, kind: str, *pragmas: str) -> Iterator[Connection]:
        """Acquire the lock at the start, polling so that `timeout_seconds` can change."""
        start = time.monotonic()
        with mark_in_use(self._file), self._engine.connect() as connection:
            while True:
                try:
                    for pragma in (*_PRAGMAS, *pragmas):
                        connection.exec_driver_sql(f"PRAGMA {pragma}")
                    connection.exec_driver_sql(f"BEGIN {kind}")
                    connection.exec_driver_sql("SELECT count(*) FROM sqlite_master").all()
                    break
                except OperationalError as error:
                    connection.rollback()
                    elapsed_seconds = time.monotonic() - start
                    if (
                        _get_error_code(error) != sqlite3.SQLITE_BUSY
                        or elapsed_seconds > self.timeout_seconds
                    ):
                        raise
            yield connection
            connection.commit()

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except (CorruptRecordError, UnicodeDecodeError) as error:
            # SQLite's messages quote the schema text, so a corrupt schema fails to decode.
            raise self._create_error(_DAMAGED) from error
        except (DBAPIError, sqlite3.Error) as error:
            raise self._create_error(_describe_error(error)) from error
        except OSError as error:
            reason = (error.strerror or str(error)).lower()
            raise self._create_error(f"cannot be used ({reason}); use another file") from error

    def _create_error(self, cause: str) -> HistoryError:
        return HistoryError(f"The history {self.path} {cause}.")


def _describe_error(error: Exception) -> str:
    message = " ".join(str(getattr(error, "orig", error)).split())
    if message.startswith("Could not decode to UTF-8"):  # raised by the driver, with no error code
        return _DAMAGED
    fallback_cause = (
        f"cannot be used (SQLite reports {message!r:.200}); try again or use another file"
    )
    return _CAUSES.get(_get_error_code(error), fallback_cause)


def _get_error_code(error: Exception) -> int:
    return getattr(getattr(error, "orig", error), "sqlite_errorcode", 0) & 0xFF
