"""The rows that a study drops, including when its settings are invalid."""

from contextlib import suppress

from evidencelab.arrays import Integers
from evidencelab.data.repeat_policy import RepeatPolicy
from evidencelab.data.table import Table
from evidencelab.errors import InputError
from evidencelab.study.defaults.row_filter import RowFilter
from evidencelab.study.preparation import prepare_study, resolve_columns
from evidencelab.study.settings import Settings


def find_dropped_rows(
    table: Table, settings: Settings, policy: RepeatPolicy | None
) -> dict[str, Integers]:
    """Return the dropped row indices by reason.

    If `prepare_study` fails, only excluded rows and rows with blanks are reported.
    """
    with suppress(InputError):
        return prepare_study(table, settings, policy).dropped
    with suppress(InputError):
        target, _, inputs = resolve_columns(table, settings)
        return RowFilter(table, settings, (target, *inputs)).dropped
    return RowFilter(table, Settings(excluded_rows=settings.excluded_rows), ()).dropped
