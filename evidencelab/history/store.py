"""Saving, querying, labelling and deleting the runs in a history file."""

import json
import os
from collections.abc import Iterable, Mapping
from numbers import Integral
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import msgspec
from sqlalchemy import Connection, Row, bindparam, delete, func, insert, select, update

from evidencelab.errors import InputError
from evidencelab.history import records
from evidencelab.history.database import Database
from evidencelab.history.entries import MAX_LENGTHS, TAG_SEPARATOR, Entry
from evidencelab.history.location import HistoryError, get_default_path, register_open_history
from evidencelab.history.schema import datasets, runs, tags
from evidencelab.history.search import search_entries
from evidencelab.history.serialisation import (
    compress_bytes,
    remove_surrogates,
    translate_decode_errors,
)
from evidencelab.history.table_format import pack_table
from evidencelab.study.run import AnalysisRecord, Run

# Run numbers are local to a file, whereas an identity matches the run in any file.
_identities: WeakKeyDictionary[Run, str] = WeakKeyDictionary()


class Store:
    """The runs in one history file, which is opened on demand and created only by saving.

    An unknown run number raises InputError, and an unusable file HistoryError.
    """

    def __init__(self, path: str | os.PathLike[str] | None = None, read_only: bool = False) -> None:
        self.path = get_default_path() if path is None else Path(path).expanduser().absolute()
        self.database = Database(self.path, read_only)
        register_open_history(self, self.path)

    @classmethod
    def open_existing(cls, path: str | os.PathLike[str], read_only: bool = True) -> Store:
        """Open a user-specified `path`. Raises HistoryError if it does not exist."""
        store = cls(path, read_only)
        if not os.path.exists(store.path):
            raise HistoryError(f"There is no history file {store.path}; check the name.")
        return store

    def save_run(self, run: Run, parent: Run | None = None, chain: str | None = None) -> int:
        """Save `run` in one transaction and return its number; a duplicate keeps its number.

        `parent` is the run that it was edited from. Runs with the same `chain` are successive edits
        of one study.
        """
        table, result = pack_table(run.table), records.pack_result(run.result)
        identity = _identities.get(run) or records.compute_identity(table, result)
        source = run.table.path and remove_surrogates(run.table.path)
        analyses, versions = dict(run.analysis_records), json.dumps(records.get_current_versions())
        with self.database.begin_read() as connection:
            missing_digests = records.find_missing_blobs(connection, table)
        compressed_blobs = {name: compress_bytes(table.blobs[name]) for name in missing_digests}
        with self.database.begin_write() as connection:
            timestamp = records.get_timestamp()
            if existing_row := records.find_run(connection, identity):
                number: int = existing_row.number
                # A run saved again from another chain is no longer an intermediate edit.
                retained_chain = chain if chain == existing_row.chain else None
                _update_run(
                    connection, number, last_run_at=timestamp, deleted_at=None, chain=retained_chain
                )
                # The source has moved, or was unknown: record the path that must be protected now.
                if source and not os.path.exists(str(existing_row.source or "")):
                    _update_run(connection, number, source=source)
            else:
                parent_row = parent and records.find_run(connection, _identities.get(parent))
                number = records.add_run(
                    connection,
                    run.result,
                    result,
                    versions,
                    identity=identity,
                    dataset=records.add_dataset(connection, table, compressed_blobs),
                    source=source,
                    parent=parent_row.number if parent_row else None,
                    chain=chain,
                    saved_at=timestamp,
                    last_run_at=timestamp,
                )
            records.add_analyses(connection, number, analyses)
        _identities[run] = identity
        return number

    def find_run_number(self, run: Run) -> int | None:
        """Return the number of `run` in this file, or None; it must have been saved or loaded."""
        if run not in _identities:
            return None
        with self.database.begin_read() as connection:
            existing_row = records.find_run(connection, _identities[run])
        return existing_row.number if existing_row else None

    def add_analyses(self, run: Run, analyses: Mapping[str, AnalysisRecord]) -> None:
        """Add `analyses` to `run` in one transaction. Does nothing if `run` is not in this file."""
        if analyses and self.find_run_number(run):
            with self.database.begin_write() as connection:
                if existing_row := records.find_run(connection, _identities[run]):
                    records.add_analyses(connection, existing_row.number, analyses)

    def load_run(self, number: int) -> Run:
        with self.database.begin_read() as connection:
            row = self.get_row(connection, number)
            run = records.read_run(connection, row, records.read_table(connection, row.dataset))
        _identities[run] = row.identity
        return run

    def read_versions(self, number: int) -> dict[str, str]:
        """Return the program and library versions that produced the run."""
        with self.database.begin_read() as connection:
            return records.read_versions(connection, self.get_row(connection, number).number)

    def list_entries(self, query: str = "", trash: bool = False) -> list[Entry]:
        """Return the runs that match `query`, latest first; with `trash`, the deleted ones."""
        deleted = runs.c.deleted_at.is_not(None)
        with self.database.begin_read() as connection:
            return search_entries(read_entries(connection, deleted if trash else ~deleted), query)

    def get_entry(self, number: int) -> Entry:
        with self.database.begin_read() as connection:
            return read_entries(
                connection, runs.c.number == self.get_row(connection, number).number
            )[0]

    def rename_run(self, number: int, name: str) -> None:
        self._update_runs([number], name=_validate_text("name", " ".join(name.split())))

    def set_note(self, number: int, note: str) -> None:
        self._update_runs([number], note=_validate_text("note", note.strip()))

    def set_starred(self, numbers: Iterable[int], starred: bool = True) -> None:
        self._update_runs(numbers, starred=starred)

    def mark_exported(self, numbers: Iterable[int]) -> None:
        self._update_runs(numbers, exported=True)

    def delete_runs(self, numbers: Iterable[int]) -> None:
        """Move to the trash."""
        self._update_runs(numbers, deleted_at=records.get_timestamp())

    def restore_runs(self, numbers: Iterable[int]) -> None:
        self._update_runs(numbers, deleted_at=None)

    def update_tags(self, number: int, add: Iterable[str] = (), remove: Iterable[str] = ()) -> None:
        self._require_runs([number])
        with self.database.begin_write() as connection:
            number = self.get_row(connection, number).number
            is_removed = tags.c.tag.in_(_normalise_tags(remove))
            connection.execute(delete(tags).where(tags.c.run == number, is_removed))
            add_tags(connection, number, add)

    def empty_trash(self, only: Iterable[int] | None = None) -> int:
        """Permanently remove trashed runs (those in `only`, if given) and their unshared data.

        Returns the number of runs removed.
        """
        numbers = {entry.number for entry in self.list_entries(trash=True)}
        if not (numbers := numbers if only is None else numbers.intersection(only)):
            return 0
        statement = delete(runs).where(
            runs.c.number == bindparam("n"), runs.c.deleted_at.is_not(None)
        )
        with self.database.begin_write() as connection:
            deleted_count = connection.execute(
                statement, [{"n": number} for number in numbers]
            ).rowcount
            records.remove_unused_data(connection)
        return deleted_count

    def get_row(self, connection: Connection, number: int) -> Row[Any]:
        query = select(runs).where(runs.c.number == int(number)) if _is_run_number(number) else None
        if query is None or (row := connection.execute(query).first()) is None:
            raise InputError(
                f"There is no run {number!s} in {self.path}; choose one from its list."
            )
        return row

    def _require_runs(self, numbers: Iterable[int]) -> None:
        with self.database.begin_read() as connection:
            for number in numbers:
                self.get_row(connection, number)

    def _update_runs(self, numbers: Iterable[int], **values: Any) -> None:
        if numbers := list(numbers):
            self._require_runs(numbers)
            with self.database.begin_write() as connection:
                for number in numbers:
                    _update_run(connection, number, **values)


def read_entries(connection: Connection, condition: Any) -> list[Entry]:
    computed = {
        "data": datasets.c.name,
        "date": func.datetime(runs.c.last_run_at, "localtime"),
        "deleted": runs.c.deleted_at.is_not(None),
        "inputs_json": runs.c.inputs,
        "models_json": runs.c.models,
        "tag_text": select(func.ifnull(func.group_concat(tags.c.tag, TAG_SEPARATOR), ""))
        .where(tags.c.run == runs.c.number)
        .scalar_subquery(),
    }
    columns = [computed[name] if name in computed else runs.c[name] for name in Entry._fields]
    query = select(*columns).join_from(runs, datasets).where(condition)
    # Raw driver rows are several times faster to fetch, and are validated in one call.
    with connection.execute(query) as result, translate_decode_errors():
        entries = msgspec.convert(result.cursor.fetchall(), list[Entry], strict=False)
    entries.sort(key=lambda entry: entry.last_run_at, reverse=True)
    return entries


def add_tags(connection: Connection, number: int, names: Iterable[str]) -> None:
    if rows := [{"run": number, "tag": name} for name in _normalise_tags(names)]:
        connection.execute(insert(tags).prefix_with("OR IGNORE"), rows)


def _is_run_number(number: object) -> bool:
    return isinstance(number, Integral) and 0 < int(number) < 2**63


def _normalise_tags(names: Iterable[str]) -> list[str]:
    words = (
        " ".join(text_segment.split())
        for name in names
        for text_segment in name.split(TAG_SEPARATOR)
    )
    return [_validate_text("tag", word) for word in words if word]


def _validate_text(field_name: str, text: str) -> str:
    if len(text) > MAX_LENGTHS[field_name]:
        raise InputError(
            f"A {field_name} can have at most {MAX_LENGTHS[field_name]:,} characters; shorten it."
        )
    return remove_surrogates(text)


def _update_run(connection: Connection, number: int, **values: Any) -> None:
    connection.execute(update(runs).where(runs.c.number == int(number)), values)
