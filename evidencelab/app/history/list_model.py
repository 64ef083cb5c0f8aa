"""Rows of the run list: grouped by data set and sorted, with edit chains collapsed."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from PySide6.QtCore import (
    QAbstractTableModel,
    QModelIndex,
    QPersistentModelIndex,
    Qt,
)

from evidencelab.figures.text import to_rich_text
from evidencelab.formatting import format_count, format_list, format_percent
from evidencelab.history.entries import Entry, describe_edit, fold_entries
from evidencelab.history.search import format_entry_date

type Index = QModelIndex | QPersistentModelIndex
Role, Align = Qt.ItemDataRole, Qt.AlignmentFlag


@dataclass(frozen=True)
class ListColumn:
    """`width_sample` is text of the column's width; if it is empty, the column stretches."""

    heading: str
    tooltip: str
    format_entry: Callable[[Entry], str]
    sort_key: Callable[[Entry], Any]
    width_sample: str = ""
    align: Qt.AlignmentFlag = Align.AlignLeft


def format_study_title(entry: Entry) -> str:
    inputs = entry.inputs
    source = format_list(inputs) if len(inputs) <= 2 else format_count(len(inputs), "input")
    return f"{entry.target} from {source}" if inputs else entry.target


COLUMNS = (
    ListColumn(
        "Run",
        "The run's number. A star marks a favourite; click to set it.",
        lambda entry: str(entry.number),
        lambda entry: entry.number,
        "000000",
        Align.AlignRight,
    ),
    ListColumn(
        "Study",
        "The run's name, or else its target and inputs, and its tags. Earlier edits fold under it.",
        lambda entry: entry.name or format_study_title(entry),
        lambda entry: (entry.name or entry.target).casefold(),
    ),
    ListColumn(
        "Winner",
        "The most probable model. ≈ marks a near tie with others.",
        lambda entry: "≈ " * bool(entry.tied) + entry.winner_title,
        lambda entry: entry.winner_title.casefold(),
    ),
    ListColumn(
        "Probability",
        "The winner's probability among the models of its own run.",
        lambda entry: format_percent(entry.probability),
        lambda entry: entry.probability or 0.0,
        "Probability 00",
        Align.AlignRight,
    ),
    ListColumn(
        "Rows",
        "The rows that were fitted.",
        lambda entry: f"{entry.rows_used:,}",
        lambda entry: entry.rows_used,
        "00,000",
        Align.AlignRight,
    ),
    ListColumn(
        "Date",
        "When it was last run.",
        format_entry_date,
        lambda entry: entry.last_run_at,
        "0000-00-00 00:00",
    ),
)
RUN, STUDY, WINNER, PROBABILITY, ROWS, DATE = range(len(COLUMNS))


class ListRow(NamedTuple):
    """A run, or a data set heading if `entry` is None, with `child_count` runs under it."""

    entry: Entry | None
    key: str
    child_count: int = 0
    is_expanded: bool = False
    is_earlier_edit: bool = False
    edit_summary: str = ""

    def get_text(self, column: int) -> str:
        assert self.entry
        return (
            self.edit_summary
            if column == STUDY and self.edit_summary
            else COLUMNS[column].format_entry(self.entry)
        )


def build_rows(
    entries: Sequence[Entry],
    column: int,
    descending: bool,
    toggled_keys: Collection[str],
    collapse_chains: bool,
) -> list[ListRow]:
    """Return the visible rows, sorted by `column`.

    Data sets are expanded and chains collapsed, except those whose key is in `toggled_keys`.
    """
    chains = fold_entries(entries) if collapse_chains else [(entry, []) for entry in entries]
    sort_key = COLUMNS[column].sort_key
    chains.sort(key=lambda chain: sort_key(chain[0]), reverse=descending)
    groups: dict[str, list[tuple[Entry, list[Entry]]]] = {}
    for chain in chains:
        groups.setdefault(chain[0].data, []).append(chain)
    rows = []
    for name, group in groups.items():
        is_group_expanded = not collapse_chains or f"/{name}" not in toggled_keys
        rows.append(
            ListRow(
                None,
                f"/{name}",
                sum(1 + len(earlier_entries) for _, earlier_entries in group),
                is_group_expanded,
            )
        )
        for entry, earlier_entries in group if is_group_expanded else ():
            is_chain_expanded = bool(earlier_entries) and entry.chain in toggled_keys
            rows.append(ListRow(entry, entry.chain or "", len(earlier_entries), is_chain_expanded))
            if is_chain_expanded:
                rows += _build_earlier_rows(earlier_entries, entries)
    return rows


def _build_earlier_rows(chain: Sequence[Entry], entries: Sequence[Entry]) -> Iterator[ListRow]:
    """Yield rows labelled with the change from the parent run, since their titles are identical."""
    parent_numbers = {entry.parent for entry in chain}
    parents: dict[int | None, Entry] = {
        entry.number: entry for entry in entries if entry.number in parent_numbers
    }
    for entry in chain:
        parent = parents.get(entry.parent)
        yield ListRow(
            entry,
            "",
            is_earlier_edit=True,
            edit_summary=describe_edit(parent, entry) if parent else "",
        )


class RunListModel(QAbstractTableModel):
    rows: Sequence[ListRow] = ()

    def rowCount(self, parent: Index | None = None) -> int:
        return len(self.rows)

    def columnCount(self, parent: Index | None = None) -> int:
        return len(COLUMNS)

    def data(self, index: Index, role: int = Role.DisplayRole) -> Any:
        if role not in (Role.DisplayRole, Role.AccessibleTextRole, Role.ToolTipRole):
            return None
        row = self.rows[index.row()]
        if (entry := row.entry) is None:
            text = f"{row.key[1:]}, {format_count(row.child_count, 'run')}"
        elif index.column() == STUDY and role != Role.DisplayRole:
            collapsed_text = (
                format_count(row.child_count, "earlier edit") if row.child_count else ""
            )
            text_segments = (
                entry.name or row.edit_summary,
                format_study_title(entry),
                ", ".join(entry.tags),
                entry.note[:300],
                collapsed_text,
            )
            text = "\n".join(filter(None, text_segments))
        elif index.column() == WINNER and entry.tied and role != Role.DisplayRole:
            text = f"{entry.winner_title}, about {entry.tie} more"
        else:
            text = row.get_text(index.column())
        return to_rich_text(text) if role == Role.ToolTipRole else text

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = 0) -> Any:
        if orientation != Qt.Orientation.Horizontal:
            return None
        column = COLUMNS[section]
        role_data: dict[int, Any] = {
            Role.DisplayRole: column.heading,
            Role.ToolTipRole: to_rich_text(column.tooltip),
            Role.TextAlignmentRole: column.align | Align.AlignVCenter,
        }
        return role_data.get(role)
