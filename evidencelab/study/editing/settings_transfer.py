"""Transfer of a study's settings to a reloaded table."""

from collections.abc import Collection, Sequence
from copy import replace
from typing import Any

import numpy as np
from msgspec import UNSET

from evidencelab.arrays import Integers
from evidencelab.data.table import Kind, Table
from evidencelab.formatting import format_count, format_list
from evidencelab.models.spec import parse_spec
from evidencelab.study.settings import Settings


def transfer_settings(settings: Settings, old: Table, new: Table) -> tuple[Settings, list[str]]:
    """Return the settings that still apply to table `new`, and notes on those that were removed."""
    names = {column.name for column in new.columns}
    numeric_names = {name for name in names if new.frame[name].dtype.kind == "f"}
    removed_names: dict[str, None] = {}

    def filter_names(requested: Sequence[str | None], allowed: Collection[str]) -> tuple[str, ...]:
        removed_names.update(
            (f"“{name}”", None) for name in requested if name and name not in allowed
        )
        return tuple(name for name in requested if name and name in allowed)

    def is_spec_usable(spec: str) -> bool:
        input_names = parse_spec(spec).named_inputs
        return filter_names(input_names, names) == input_names

    changes: dict[str, Any] = {
        role: next(iter(filter_names([getattr(settings, role)], numeric_names)), None)
        for role in ("weights", "errors")
    }
    if settings.errors == "":  # None would select the target's default errors again.
        changes["errors"] = ""
    has_text_target = settings.target in old.frame and old.frame[settings.target].dtype.kind != "f"
    target_names = filter_names([settings.target], names if has_text_target else numeric_names)
    changes["target"] = next(iter(target_names), None)
    for role in ("trials", "exposure"):
        changes[role] = next(iter(filter_names([getattr(settings, role)], numeric_names)), UNSET)
    if settings.inputs:
        changes["inputs"] = filter_names(settings.inputs, names) or None
    if settings.groups:
        changes["groups"] = filter_names(settings.groups, names)
    if settings.models:
        changes["models"] = tuple(filter(is_spec_usable, settings.models)) or None
    transferred = replace(
        settings,
        **changes,
        logged=filter_names(settings.logged, numeric_names),
        known_errors=settings.known_errors and bool(changes["errors"]),
        excluded_rows=remap_rows(settings.excluded_rows, old, new),
    )
    if settings.target and not transferred.target:
        # The new default target may be one of the inputs.
        transferred = replace(
            transferred, inputs=None, groups=None, target_type=None, trials=UNSET, exposure=UNSET
        )
    notes = (
        [f"The settings for {format_list(list(removed_names))} no longer apply."]
        if removed_names
        else []
    )
    if missing_count := len(settings.excluded_rows) - len(transferred.excluded_rows):
        notes.append(
            f"{format_count(missing_count, 'excluded row')} changed or went, so nothing is "
            f"excluded in {'its' if missing_count == 1 else 'their'} place."
        )
    return transferred, notes


def remap_rows(rows: Sequence[int], old: Table, new: Table) -> tuple[int, ...]:
    """Map `rows` of `old` to sorted indices of `new` by cell values, omitting unmatched rows."""
    new_kinds = {column.name: column.kind for column in new.columns}
    # Numeric identifiers are often renumbered when rows move, so they are excluded from the key.
    key_columns = [
        column.name
        for column in old.columns
        if column.kind is not Kind.IDENTIFIER or old.frame[column.name].dtype.kind != "f"
    ]
    shared_names = [
        name for name in key_columns if new_kinds.get(name) is old.get_column(name).kind
    ]
    if not rows or 2 * len(shared_names) <= len(key_columns):
        return ()
    old_hashes, new_hashes = _hash_rows(old, shared_names), _hash_rows(new, shared_names)
    old_order = np.argsort(old_hashes, kind="stable")
    new_order = np.argsort(new_hashes, kind="stable")
    sorted_indices = np.argsort(old_order)[list(rows)]
    row_hashes = old_hashes[list(rows)]
    old_start, old_end = _find_equal_ranges(old_hashes[old_order], row_hashes)
    start, end = _find_equal_ranges(new_hashes[new_order], row_hashes)
    # Duplicates match in order. If any was deleted, it may be the excluded row, so none matches.
    is_matched = end - start >= old_end - old_start
    return tuple(sorted(new_order[(start + sorted_indices - old_start)[is_matched]].tolist()))


def _hash_rows(table: Table, names: list[str]) -> Integers:
    from pandas.util import hash_pandas_object

    return hash_pandas_object(table.frame[names], index=False).to_numpy().view(np.int64)


def _find_equal_ranges(sorted_values: Integers, queries: Integers) -> tuple[Integers, Integers]:
    return sorted_values.searchsorted(queries, "left"), sorted_values.searchsorted(queries, "right")
