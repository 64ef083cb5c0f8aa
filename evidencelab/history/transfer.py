"""Export, import and recovery of runs between history files."""

import glob
import json
import os
import secrets
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Row, select, true, update

from evidencelab.errors import InputError
from evidencelab.files import write_file
from evidencelab.history import records
from evidencelab.history.entries import Entry, format_entries_csv
from evidencelab.history.location import SUFFIX, HistoryError, is_history_file, is_same_file
from evidencelab.history.schema import runs, tags
from evidencelab.history.serialisation import compute_digest
from evidencelab.history.store import Store, add_tags, read_entries
from evidencelab.history.table_format import pack_table
from evidencelab.study.privacy.redaction import (
    CellMask,
    find_used_cells,
    redact_result,
    redact_table,
)
from evidencelab.study.run import Run

_COPIED_COLUMNS = ("chain", "saved_at", "last_run_at", "name", "note", "starred")


def export_runs(
    store: Store,
    numbers: Iterable[int],
    path: str | os.PathLike[str],
    replace: bool = False,
    all_columns: bool = False,
) -> Path:
    """Write the runs `numbers` and their data, without source paths, to a new history at `path`.

    Unless `all_columns`, only the cells that the runs used are included. Raises InputError if
    `numbers` is empty or unknown, or if `path` exists and `replace` is false.
    """
    path, numbers = Path(path).expanduser(), sorted(set(numbers))
    if not numbers:
        raise InputError("No run was chosen; choose at least one to export.")
    if os.path.exists(path) and not replace:
        raise InputError(f"{path} exists already; choose another name, or ask to replace it.")
    with tempfile.TemporaryDirectory(prefix="evidencelab-") as directory:
        temporary_store = Store(Path(directory, f"export{SUFFIX}"))
        _copy_runs(store, numbers, temporary_store, keep_numbers=True, redact=not all_columns)
        superseded = _is_superseded_export(path, store, temporary_store)
        write_file(path, temporary_store.path.read_bytes(), allow_inactive_history=superseded)
    with suppress(HistoryError):  # exporting from a read-only history still succeeds
        store.mark_exported(numbers)
    return path


def export_list(entries: Sequence[Entry], path: str | os.PathLike[str]) -> Path:
    """Write `entries` as CSV, with a UTF-8 byte order mark for spreadsheets."""
    return write_file(Path(path).expanduser(), format_entries_csv(entries).encode("utf-8-sig"))


def import_runs(
    store: Store, source: Store, numbers: Iterable[int] | None = None
) -> dict[int, int]:
    """Copy `numbers` (default: all) from `source` atomically, and map old numbers to new."""
    if is_same_file(source.path, store.path):
        raise InputError(f"{source.path} is the history itself; choose another file to import.")
    if numbers is None:
        numbers = (entry.number for entry in source.list_entries())
    return _copy_runs(source, sorted(set(numbers)), store, keep_numbers=False)


def save_recovery_file(store: Store, unsaved_runs: Iterable[Run]) -> Path:
    """Write runs that `store` failed to save to a sibling file, for `import_recovery_files`."""
    recovery_store = Store(store.path.with_name(f"{store.path.name}.{secrets.token_hex(4)}.part"))
    try:
        for run in unsaved_runs:
            recovery_store.save_run(run)
        return recovery_store.path.replace(recovery_store.path.with_suffix(".unsaved"))
    finally:
        with suppress(OSError):
            recovery_store.path.unlink()


def import_recovery_files(store: Store) -> None:
    """Import and delete the recovery files of `store`; one that fails is kept for a retry."""
    for path in store.path.parent.glob(f"{glob.escape(store.path.name)}.*.unsaved"):
        with suppress(InputError, OSError):
            import_runs(store, Store(path, read_only=True))
            path.unlink()


def _is_superseded_export(path: Path, store: Store, temporary_store: Store) -> bool:
    """Whether `path` is an earlier export whose runs all exist in `store` or `temporary_store`."""
    if not is_history_file(path) or is_same_file(path, store.path):
        return False
    retained_rows = [*_read_run_keys(store), *_read_run_keys(temporary_store)]
    identities = {row.identity for row in retained_rows}
    save_keys = {(row.number, row.saved_at) for row in retained_rows}
    # An export records no source, and keeps each run's number and time of saving.
    return all(
        row.source is None
        and (row.identity in identities or (row.number, row.saved_at) in save_keys)
        for row in _read_run_keys(Store(path, read_only=True))
    )


def _read_run_keys(store: Store) -> Sequence[Row[*tuple[Any, ...]]]:
    query = select(runs.c.number, runs.c.saved_at, runs.c.identity, runs.c.source)
    with store.database.begin_read() as connection:
        return connection.execute(query).all()


def _copy_runs(
    source: Store, numbers: list[int], target: Store, keep_numbers: bool, redact: bool = False
) -> dict[int, int]:
    """Decode and re-encode each run, so that no unvalidated or unused content is copied."""
    if not numbers:
        return {}
    # Validate the whole source first, so that corruption is detected before `target` is opened.
    with source.database.begin_read() as source_connection:
        read_entries(source_connection, true())
        rows = sorted(
            (source.get_row(source_connection, number) for number in numbers),
            key=lambda row: str(row.dataset),
        )
        cell_masks: dict[int, CellMask] = {}
        for dataset, group in groupby(rows, lambda row: row.dataset):
            table, loaded_runs = records.read_table(source_connection, dataset), []
            for row in group:
                loaded_runs.append(records.read_run(source_connection, row, table))
                records.read_versions(source_connection, row.number)
            if redact:
                cell_masks[dataset] = find_used_cells(loaded_runs)
        with target.database.begin_write() as target_connection:
            rows.sort(key=lambda row: row.number)
            return _write_runs(source_connection, rows, target_connection, keep_numbers, cell_masks)


def _write_runs(
    source_connection: Connection,
    rows: Sequence[Row[Any]],
    target_connection: Connection,
    keep_numbers: bool,
    cell_masks: dict[int, CellMask],
) -> dict[int, int]:
    renumbered: dict[int, int] = {}
    for dataset, group in groupby(rows, lambda row: row.dataset):
        table = records.read_table(source_connection, dataset)
        cell_mask = cell_masks.get(dataset)
        packed = pack_table(table if cell_mask is None else redact_table(table, cell_mask))
        for row in group:
            run = records.read_run(source_connection, row, table)
            result = records.read_result(source_connection, row.number)
            redacted = run.result if cell_mask is None else redact_result(run)
            if (redacted, redacted.colours) != (run.result, run.result.colours):
                result = records.pack_result(redacted)
            identity = records.compute_identity(packed, result)
            if keep_numbers and records.find_run(target_connection, identity):
                # Runs that differed only in unused cells must each keep their number.
                identity = compute_digest(f"{identity}{row.number}".encode())
            if existing_row := records.find_run(target_connection, identity):
                number = existing_row.number
                labels = {
                    name: getattr(existing_row, name) or getattr(row, name)
                    for name in _COPIED_COLUMNS[-3:]
                }
                target_connection.execute(
                    update(runs).where(runs.c.number == number), labels | {"deleted_at": None}
                )
            else:
                number = records.add_run(
                    target_connection,
                    run.result,
                    result,
                    json.dumps(records.read_versions(source_connection, row.number)),
                    number=row.number if keep_numbers else None,
                    identity=identity,
                    dataset=records.add_dataset(target_connection, packed, {}),
                    parent=renumbered.get(row.parent),
                    **{name: getattr(row, name) for name in _COPIED_COLUMNS},
                )
            records.add_analyses(target_connection, number, run.analysis_records)
            add_tags(
                target_connection,
                number,
                source_connection.scalars(select(tags.c.tag).where(tags.c.run == row.number)),
            )
            renumbered[row.number] = number
    return renumbered
