"""Policy for repeated rows: keep them, merge them, or impose a noise floor."""

import msgspec
import numpy as np

from evidencelab.arrays import Integers
from evidencelab.data.design import Design
from evidencelab.data.statistics.duplicates import group_equal_rows
from evidencelab.data.statistics.near_duplicates import RowMatches
from evidencelab.formatting import format_number


class RepeatPolicy(msgspec.Struct, frozen=True):
    """`merge_rounded` extends `merge_exact` to rows that agree to their recorded precision.

    `noise_floor` is the standard deviation of the target's rounding error, or 0 for no floor.
    """

    merge_exact: bool = msgspec.field(name="merge_exact", default=False)
    merge_rounded: bool = msgspec.field(name="merge_rounded", default=False)
    noise_floor: float = msgspec.field(name="noise_floor", default=0.0)

    @property
    def notes(self) -> list[str]:
        if self.merge_exact:
            return [
                "Copied rows would let a flexible model claim zero noise, so each counts once; "
                "choose to keep copies to use them all."
            ]
        if self.noise_floor:
            return [
                "Rows repeat because the target is discrete or coarsely rounded. All are used, "
                f"and its rounding error ({format_number(self.noise_floor, 2)}) is a floor on σ_y."
            ]
        return []


def remove_duplicates(
    design: Design, rows: Integers, policy: RepeatPolicy
) -> tuple[Integers, dict[str, Integers]]:
    """Return the retained subset of table `rows`, and the removed row indices by reason."""
    retained = np.sort(group_equal_rows(np.column_stack((design.z, design.y)))[0])
    removed = {"a copy of an earlier row": np.delete(rows, retained)}
    if policy.merge_rounded:
        precise = RowMatches(design).representatives
        removed["a rounded copy of another row"] = rows[np.setdiff1d(retained, precise)]
        retained = precise
    return rows[retained], {reason: indices for reason, indices in removed.items() if len(indices)}
