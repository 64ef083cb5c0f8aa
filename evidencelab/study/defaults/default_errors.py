"""Selection of the default column of standard errors."""

from copy import replace

from evidencelab.data.table import Table
from evidencelab.study.settings import Settings


def resolve_errors(table: Table, settings: Settings, target: str) -> Settings:
    """Set `errors` to the target's `error_column`, unless `settings` specifies the precision.

    `errors=""` specifies that there are no standard errors.
    """
    if settings.errors is not None or settings.weights or settings.noise is not None:
        return settings
    name = table.get_column(target).error_column
    # A redacted export may lack the column.
    return replace(settings, errors=name) if name and name in table.frame else settings
