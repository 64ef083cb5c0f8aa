"""Entries of the run list, and the grouping of successive edits."""

import csv
import io
import json
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from evidencelab.formatting import capitalise_first, format_count, format_list
from evidencelab.spreadsheets import escape_formula

MAX_LENGTHS = {"name": 200, "tag": 60, "note": 100_000}
TAG_SEPARATOR = ","
"""Joins the tags in `Entry.tag_text`, so a tag cannot contain it."""
FIELDS = (
    *("run", "date", "name", "data", "target", "inputs", "rows_used", "models", "winner"),
    *("tied", "probability", "starred", "exported", "tags", "note", "parent"),
)


class Entry(NamedTuple):
    """One row of the run list; a tuple for speed. `date` is `last_run_at` in local time."""

    number: int
    date: str
    last_run_at: str
    name: str
    data: str
    target: str
    inputs_json: str
    rows_used: int
    models_json: str
    winner: str
    winner_title: str
    tied: int
    """The number of other models that are tied with the winner."""
    probability: float | None
    starred: bool
    exported: bool
    deleted: bool
    tag_text: str
    note: str
    parent: int | None
    chain: str | None

    @property
    def inputs(self) -> list[str]:
        return _parse_names(self.inputs_json)

    @property
    def models(self) -> list[str]:
        """The specs, best first."""
        return _parse_names(self.models_json)

    @property
    def tags(self) -> list[str]:
        return sorted(filter(None, self.tag_text.split(TAG_SEPARATOR)), key=str.casefold)

    @property
    def tie(self) -> str:
        """The qualifier displayed after the winner's name."""
        return f"tied with {self.tied}" if self.tied else ""

    @property
    def remarks(self) -> str:
        """The run's name and note, as text for a report."""
        return "\n\n".join(
            filter(None, [self.name and f"This run is named “{self.name}”.", self.note])
        )

    @property
    def is_marked(self) -> bool:
        return bool(self.name or self.starred or self.exported or self.tag_text or self.note)

    def to_dict(self) -> dict[str, Any]:
        return {"run": self.number} | {name: getattr(self, name) for name in FIELDS[1:]}


def fold_entries(entries: Iterable[Entry]) -> list[tuple[Entry, list[Entry]]]:
    """Pair each top-level entry with the earlier unmarked entries of its chain.

    `entries` must be ordered latest first.
    """
    folded: list[tuple[Entry, list[Entry]]] = []
    chains: dict[str | None, list[Entry]] = {}
    for entry in entries:
        if entry.chain and entry.chain in chains and not entry.is_marked:
            chains[entry.chain].append(entry)
        else:
            folded.append((entry, []))
            chains.setdefault(entry.chain, folded[-1][1])
    return folded


def describe_edit(previous: Entry, current: Entry) -> str:
    """Summarise the changes in target, inputs, models and row count between two runs."""
    if previous.target != current.target:
        return f"Target {current.target}"
    changes = []
    for old_value, new_value in (
        (previous.inputs, current.inputs),
        (_parse_titles(previous.models_json), _parse_titles(current.models_json)),
    ):
        for preposition, candidates, excluded in (
            ("with", new_value, old_value),
            ("without", old_value, new_value),
        ):
            if names := [name for name in candidates if name not in excluded]:
                changes.append(f"{preposition} {format_list(names, 3)}")
    if row_delta := current.rows_used - previous.rows_used:
        changes.append(
            f"{format_count(abs(row_delta), 'row')} {'more' if row_delta > 0 else 'fewer'}"
        )
    text = "; ".join(changes) or "other settings or values"
    return capitalise_first(text)


def format_entries_csv(entries: Sequence[Entry]) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(FIELDS)
    for entry in entries:
        cells = (
            "; ".join(value) if isinstance(value, list) else value
            for value in entry.to_dict().values()
        )
        writer.writerow(escape_formula(cell) if isinstance(cell, str) else cell for cell in cells)
    return text.getvalue()


def _parse_titles(text: str) -> list[str]:
    return _parse_names(text, dict.values)


def _parse_names(text: str, select_items: Callable[[Any], Iterable[Any]] = iter) -> list[str]:
    # The names are for display only; corruption is reported when the run is loaded.
    try:
        return [str(name) for name in select_items(json.loads(text))]
    except ValueError, TypeError, RecursionError:
        return []
