"""Default inputs: the usable columns, excluding target leakage and columns with many blanks."""

from collections.abc import Sequence
from copy import replace
from dataclasses import dataclass

import numpy as np
from msgspec import UNSET, UnsetType

from evidencelab.arrays import Flags, Integers
from evidencelab.data.formulas.columns import find_related_columns
from evidencelab.data.leakage import find_determining_columns
from evidencelab.data.roles import choose_inputs
from evidencelab.data.table import Table
from evidencelab.data.target_type import TargetType
from evidencelab.formatting import format_list
from evidencelab.study.defaults.row_filter import RowFilter
from evidencelab.study.defaults.target_resolution import resolve_target_type
from evidencelab.study.result import Leakage
from evidencelab.study.settings import Settings

MAX_DROPPED_FRACTION = 0.2
MAX_LEAKAGE_PASSES = 20


@dataclass(frozen=True)
class DefaultInputs:
    """`omitted` has the reason for each usable column that is not in `names`.

    `leakage` is for a study that uses `names`, or None if no search was needed to choose them.
    """

    names: tuple[str, ...]
    omitted: dict[str, str]
    leakage: Leakage | None = None


def choose_default_inputs(table: Table, settings: Settings, target: str) -> DefaultInputs:
    """Choose the inputs for `target` from all usable columns, ignoring `settings.inputs`."""
    related = find_related_columns(table.settings.computed or {}, target)
    usable_names = choose_inputs(table, target, None, (*settings.reserved_columns, *related))
    if len(usable_names) < 2:
        return DefaultInputs(usable_names, related)
    eligible = RowFilter(table, settings, (target,)).mask
    target_type = resolve_target_type(table, settings, target)
    settings = replace(settings, target=target, target_type=target_type)
    leakage_reasons: dict[str, str] = {}
    for _ in range(MAX_LEAKAGE_PASSES):
        candidates = [name for name in usable_names if name not in leakage_reasons]
        names, complete, sparse = _limit_dropped_rows(table, candidates, eligible)
        determining = _find_leaking_inputs(table, settings, names, np.flatnonzero(complete))
        defaults = DefaultInputs(
            names, related | leakage_reasons | sparse, Leakage(determining, tuple(leakage_reasons))
        )
        if len(determining) in (0, len(candidates)):
            break
        quoted = format_list([f"“{name}”" for name in determining])
        subject = "it determines" if len(determining) == 1 else f"{quoted} determine"
        leakage_reasons |= dict.fromkeys(determining, f"{subject} “{target}” exactly")
    return defaults


def find_leakage(
    table: Table, settings: Settings, inputs: Sequence[str], rows: Integers, defaults: DefaultInputs
) -> Leakage | UnsetType:
    """Find the leakage to report, or UNSET. Default and explicit `inputs` give the same result."""
    leakage = defaults.leakage
    if leakage is None or set(inputs) != set(defaults.names):
        leakage = Leakage(_find_leaking_inputs(table, settings, inputs, rows), ())
    return leakage if leakage.used or leakage.omitted else UNSET


def _find_leaking_inputs(
    table: Table, settings: Settings, inputs: Sequence[str], rows: Integers
) -> tuple[str, ...]:
    """`settings` must have its target and target type resolved."""
    target, size_column = settings.target or "", settings.size_column
    if size_column is None:
        is_class = settings.target_type in (TargetType.BINARY, TargetType.CATEGORY)
        return find_determining_columns(table, target, inputs, rows, is_class)
    # A column of failures or of rates determines the target only together with the sizes.
    names = find_determining_columns(table, target, [*dict.fromkeys([*inputs, size_column])], rows)
    return tuple(name for name in names if name != size_column)


def _limit_dropped_rows(
    table: Table, names: Sequence[str], eligible: Flags
) -> tuple[tuple[str, ...], Flags, dict[str, str]]:
    """Return the retained columns, their complete-row mask, and the reason for each omission.

    Columns are added by ascending blank count. The first is always retained.
    """

    def find_blanks(name: str) -> Flags:
        return table.frame[name].array.isna() & eligible

    blank_counts = {name: np.count_nonzero(find_blanks(name)) for name in names}
    row_count = np.count_nonzero(eligible)
    limit = max(MAX_DROPPED_FRACTION * row_count, min(blank_counts.values()))
    dropped, omitted = np.zeros_like(eligible), {}
    for name in sorted(
        filter(blank_counts.get, names), key=lambda name: (blank_counts[name], name)
    ):
        combined = dropped | find_blanks(name)
        if np.count_nonzero(combined) <= limit:
            dropped = combined
        else:
            omitted[name] = (
                f"it is blank in {blank_counts[name]:,} of {row_count:,} rows, "
                "so using it would leave out over a fifth of them"
            )
    return tuple(name for name in names if name not in omitted), eligible & ~dropped, omitted
