"""The check before every write: no output replaces a history, an input or a saved run's source."""

import os
from pathlib import Path

from evidencelab.errors import InputError
from evidencelab.history.location import (
    HistoryError,
    get_default_path,
    get_open_histories,
    is_history_file,
    is_same_file,
)
from evidencelab.input_files import get_input_files

LOCK_TIMEOUT_SECONDS = 5.0
_JOURNAL_SUFFIX = "-journal"


def check_output_path(path: Path, allow_inactive_history: bool = False) -> None:
    """Raise InputError if `path` is a protected file, under any name or through any link.

    `allow_inactive_history` is for a caller that has verified that no run in `path` would be lost.
    """
    if reason := _find_conflict(path, allow_inactive_history):
        raise InputError(f"{path} {reason}; choose another output path.")


def _find_conflict(path: Path, allow_inactive_history: bool) -> str | None:
    default, target = get_default_path(), Path(os.path.realpath(path))
    if is_same_file(target, default):
        return "is the history itself"
    if is_history_file(target) and not allow_inactive_history:
        return "is a history file, and replacing it would lose its runs"
    database = str(target).removesuffix(_JOURNAL_SUFFIX)
    if database != str(target) and is_history_file(database):
        return "is the rollback journal of a history file"
    if not os.path.exists(target):
        return None
    if any(is_same_file(target, source) for source in get_input_files()):
        return "holds the data in use (a run's own data, or rows to predict)"
    for history in {default, *get_open_histories()}:
        try:
            if run_number := _find_run_by_source(history, target):
                return f"holds the data of run {run_number} in {history}"
        except HistoryError as error:
            # An unreadable file that was only opened for browsing must not block every overwrite.
            if history == default:
                cause = str(error).rsplit("; ", 1)[0].removeprefix("The ")
                return f"exists and may hold a saved run's data, but the {cause}"
    return None


def _find_run_by_source(history: Path, target: Path) -> int | None:
    """The number of a run, trashed or not, whose source file is `target`."""
    if not is_history_file(history):
        return None
    # Imported here, so that writing a new file does not load SQLAlchemy.
    from sqlalchemy import func, select

    from evidencelab.history.database import Database
    from evidencelab.history.schema import runs
    from evidencelab.history.serialisation import remove_surrogates

    database = Database(history, read_only=True)
    database.timeout_seconds = LOCK_TIMEOUT_SECONDS
    query = select(runs.c.source, func.min(runs.c.number)).where(runs.c.source.is_not(None))
    with database.begin_read() as connection:
        sources = connection.execute(query.group_by(runs.c.source)).all()
    # A name with undecodable bytes is stored lossily, so it can only be matched as text.
    stored_name = remove_surrogates(str(target))
    matches = (
        number
        for source, number in sources
        if source == stored_name or is_same_file(target, source)
    )
    return next(matches, None)
