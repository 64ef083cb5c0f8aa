"""Selection of the default target and inputs."""

from collections.abc import Collection, Mapping, Sequence

from evidencelab.data.column_notices import describe_unusable_columns
from evidencelab.data.table import HIDDEN_REASON, Column, Kind, Table
from evidencelab.data.targets import Suitability, rate_target
from evidencelab.errors import InputError
from evidencelab.formatting import format_list

UNSUITABILITY_REASONS = {
    Suitability.COUNTER: "a counter",
    Suitability.CODE: "a code",
    Suitability.CONSTANT: "constant or empty",
}


def choose_target(table: Table, name: str | None, reserved: Collection[str] = ()) -> str:
    """Return `name`, or if None the last numeric column with the best `Suitability`.

    Columns in `reserved` are skipped. Raises InputError if `name` is unknown or not numeric, or if
    no column is suitable.
    """
    if name is not None:
        if not _is_numeric_column(table, table.get_column(name)):
            raise InputError(
                f"The target “{name}” does not hold numbers or classes; "
                "choose a numeric column or a category."
            )
        return name
    for column in reversed(table.columns):
        if column.error_column and not column.exclusion_reason and column.name not in reserved:
            return column.name  # A mean with standard errors is the measured outcome.
    ratings: dict[str, Suitability] = {}
    for column in reversed(table.columns):
        if column.kind is Kind.NUMERIC and _is_available(column, reserved):
            ratings[column.name] = rate_target(column, table.frame[column.name].to_numpy())
            if ratings[column.name] is Suitability.MEASUREMENT:
                break
    if not ratings:
        raise InputError(
            f"There is no numeric column to predict. {describe_unusable_columns(table)} "
            "Check how the file was read, or set a column's kind to numeric."
        )
    best_name = min(ratings, key=ratings.__getitem__)
    # In a table such as y = x + 1, the counter and the measurement are indistinguishable.
    counter_count = sum(rating is Suitability.COUNTER for rating in ratings.values())
    if ratings[best_name] < Suitability.COUNTER or counter_count == len(table.columns) > 1:
        return best_name
    reasons = [f"“{name}” is {UNSUITABILITY_REASONS[rating]}" for name, rating in ratings.items()]
    problem = f"No column suits as the target: {format_list(reasons)}; choose one yourself."
    raise InputError(f"{problem} {describe_unusable_columns(table, ratings)}".rstrip())


def choose_inputs(
    table: Table, target: str, names: Sequence[str] | None, reserved: Collection[str] = ()
) -> tuple[str, ...]:
    """Return `names`, or if None every usable column, or failing that a row-number column.

    Columns in `reserved` are skipped. Raises InputError if a name is unknown or equals `target`.
    """
    if names is not None:
        for name in names:
            table.get_column(name)
            if name == target:
                raise InputError(f"“{name}” is the target, so it cannot be an input as well.")
        return tuple(dict.fromkeys(names))
    candidates = [
        column
        for column in table.columns
        if column.name != target and _is_available(column, reserved)
    ]
    usable = [column.name for column in candidates if not column.exclusion_reason]
    counters = [
        column.name
        for column in candidates
        if column.kind is Kind.IDENTIFIER and _is_numeric_column(table, column)
    ]
    return tuple(usable or counters[:1])


def build_role_notes(
    table: Table, target: str, inputs: Sequence[str], omitted: Mapping[str, str]
) -> list[str]:
    """Build a note for each excluded column, and for an unusable one that is the only input.

    `omitted` maps column names to the exclusion reasons that depend on `target`.
    """
    notes = []
    for column in table.columns:
        reason = column.exclusion_reason or omitted.get(column.name)
        if not reason or column.name == target:
            continue
        if column.name not in inputs:
            notes.append(f"“{column.name}” is not an input: {reason}.")
        elif len(inputs) == 1 and column.exclusion_reason:
            notes.append(f"“{column.name}” is the only input, although {column.exclusion_reason}.")
    return notes


def get_input_kind(table: Table, column: Column) -> Kind:
    """Return the kind of `column` as an input; an identifier is numeric or categorical."""
    if column.kind is not Kind.IDENTIFIER:
        return column.kind
    return Kind.NUMERIC if _is_numeric_column(table, column) else Kind.CATEGORY


def _is_available(column: Column, reserved: Collection[str]) -> bool:
    return column.name not in reserved and column.exclusion_reason != HIDDEN_REASON


def _is_numeric_column(table: Table, column: Column) -> bool:
    return bool(table.frame[column.name].dtype.kind == "f")
