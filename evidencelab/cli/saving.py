"""Saving a run from the command line, and reopening one."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from evidencelab.errors import InputError

if TYPE_CHECKING:
    from evidencelab.history.store import Store
    from evidencelab.study.run import Run


@contextmanager
def save_run(run: Run, enabled: bool = True) -> Iterator[None]:
    """Save `run` and set its number. A failure is raised after the block has printed the result."""
    if not enabled:
        yield
        return
    from evidencelab.history.store import Store

    store = Store()
    try:
        run.number = store.save_run(run)
    except InputError as error:
        with suppress(BrokenPipeError):  # a closed pipe must not mask the save error
            yield
            sys.stdout.flush()
        cause = str(error).rsplit("; ", 1)[0].rstrip(".")
        raise InputError(
            f"The run was not saved: {cause[0].lower()}{cause[1:]}; "
            "set EVIDENCELAB_HISTORY to another file, or pass --no-save."
        ) from error
    with _store_new_analyses(store, run):
        yield


@contextmanager
def open_saved_run(number: int, exported: bool = False) -> Iterator[Run]:
    """Load run `number`, and store any analyses computed inside the block.

    With `exported`, the run is marked as exported if the block succeeds.
    """
    from evidencelab.history.store import Store

    store = Store()
    run = store.load_run(number)
    with _store_new_analyses(store, run, exported):
        yield run


@contextmanager
def _store_new_analyses(store: Store, run: Run, exported: bool = False) -> Iterator[None]:
    stored_keys = set(run.analysis_records)
    yield
    try:
        store.add_analyses(
            run,
            {key: record for key, record in run.analysis_records.items() if key not in stored_keys},
        )
        if exported and run.number:
            store.mark_exported([run.number])
    except InputError as error:  # not fatal: the analyses can be recomputed
        print(f"The saved run was not updated. {error}", file=sys.stderr)
