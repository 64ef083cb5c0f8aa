"""Converts a table column to a `CheckListItem`."""

from evidencelab.app.widgets.check_list import CheckListItem
from evidencelab.data.table import Column, Kind

KIND_ICONS = {
    Kind.NUMERIC: "mdi6.numeric",
    Kind.DATE: "mdi6.calendar-blank-outline",
    Kind.CATEGORY: "mdi6.shape-outline",
    Kind.IDENTIFIER: "mdi6.identifier",
}
# Icons of the roles that exclude a column from the inputs.
BADGES = {
    "target": "mdi6.bullseye",
    "weights": "mdi6.weight",
    "errors": "mdi6.plus-minus",
    "trials": "mdi6.counter",
    "exposure": "mdi6.timer-sand",
}


def build_column_item(column: Column, checked: bool, role: str = "") -> CheckListItem:
    is_reserved = role in BADGES
    kind_text = column.kind.capitalize() + (f", in {column.unit}." if column.unit else ".")
    exclusion_notes = (
        [f"Not an input by default: {column.exclusion_reason}."] if column.exclusion_reason else []
    )
    return CheckListItem(
        column.name,
        column.name,
        checked or is_reserved,
        locked=is_reserved,
        icon=KIND_ICONS[column.kind],
        badge=BADGES.get(role, ""),
        tag=role,
        tag_colour="accent" if is_reserved else "muted",
        tooltip="\n".join([kind_text, *exclusion_notes, *column.notes]),
    )
