"""Searching a list of runs: words, `field:word`, and comparisons such as `probability>0.9`."""

import operator
import re
from calendar import Day, Month
from collections.abc import Callable, Iterable
from datetime import date, timedelta

from evidencelab.errors import InputError
from evidencelab.history.entries import TAG_SEPARATOR, Entry

type EntryPredicate = Callable[[Entry], bool]

TEXT_FIELDS: dict[str, Callable[[Entry], str]] = {
    "name": lambda entry: entry.name,
    "data": lambda entry: entry.data,
    "target": lambda entry: entry.target,
    "column": lambda entry: f"{entry.target}\n{entry.inputs_json}",
    "model": lambda entry: entry.models_json,
    "winner": lambda entry: f"{entry.winner}\n{entry.winner_title}",
    "note": lambda entry: entry.note,
    "date": lambda entry: entry.date,
}
NUMERIC_FIELDS = {"run": "number", "rows": "rows_used", "probability": "probability"}
FLAGS = {"starred": "starred", "exported": "exported", "named": "name"}
OPERATORS = {
    ">=": operator.ge,
    "<=": operator.le,
    ">": operator.gt,
    "<": operator.lt,
    "=": operator.eq,
    ":": operator.eq,
}
HELP = (
    "Every word must match a name, data set, column, model, tag, note or date. Narrow one with "
    'name:, data:, target:, column:, model:, winner:, tag: or note:, as in tag:"first try". '
    "Also today, yesterday, monday, march, is:starred, date:2026-03, "
    "date>=2026-03-15, probability>0.9, rows<100 and run:12."
)
RELATIVE_DAYS = ("today", "yesterday")
"""Indexed by the number of days ago."""

_TERM = re.compile(r'(?:([a-z]+)(>=|<=|[:<>=]))?(?:"([^"]*)"?|(\S*))')


def search_entries(entries: list[Entry], query: str) -> list[Entry]:
    """Return the `entries` that match every term of `query`, ignoring case, with no wildcards.

    Raises InputError if a date or a number in a comparison is invalid.
    """
    for term in _TERM.finditer(query.casefold()):
        field, symbol, quoted, unquoted = term.groups()
        if word := quoted or unquoted:
            predicate = _build_field_predicate(field, symbol, word) or _build_text_predicate(
                f"{field or ''}{symbol or ''}{word}"
            )
            entries = list(filter(predicate, entries))
    return entries


def format_entry_date(entry: Entry) -> str:
    """Format the date and time, naming the day if it is in the last week, as a search may."""
    for age, day in enumerate(map(_get_past_day, range(len(Day)))):
        if entry.date.startswith(day.isoformat()):
            name = RELATIVE_DAYS[age] if age < len(RELATIVE_DAYS) else Day(day.weekday()).name
            return f"{name.capitalize()} {entry.date[11:16]}"
    return entry.date[:16]


def build_query(words: Iterable[str]) -> str:
    """Join command-line `words`, restoring the quotes that the shell removed from `tag:"a b"`."""
    return " ".join(re.sub(r'^([a-z]+:)([^":<>=]* [^":<>=]*)$', r'\1"\2"', word) for word in words)


def _build_field_predicate(field: str | None, symbol: str, word: str) -> EntryPredicate | None:
    if field == "date" and word in RELATIVE_DAYS:
        word = _get_past_day(RELATIVE_DAYS.index(word)).isoformat()
    if field == "date" and symbol == ":" and (predicate := _build_date_predicate(word)):
        return predicate
    if field in TEXT_FIELDS and symbol == ":":
        return lambda entry: word in TEXT_FIELDS[field](entry).casefold()
    if field == "tag" and symbol == ":":
        return lambda entry: word in entry.tag_text.casefold().split(TAG_SEPARATOR)
    if field == "is" and word in FLAGS:
        return lambda entry: bool(getattr(entry, FLAGS[word]))
    if field == "date":
        if not re.fullmatch(r"\d{4}(-\d\d){0,2}", word):
            raise InputError(f"“{word}” is not a date; write it like 2026-03-15 or 2026-03.")
        return lambda entry: OPERATORS[symbol](entry.date[: len(word)], word)
    if field in NUMERIC_FIELDS:
        try:
            limit = float(word.removesuffix("%")) / (100 if word.endswith("%") else 1)
        except ValueError:
            raise InputError(f"“{word}” is not a number; write it like {field}>1.") from None
        get_value = operator.attrgetter(NUMERIC_FIELDS[field])
        return lambda entry: (
            get_value(entry) is not None and OPERATORS[symbol](get_value(entry), limit)
        )
    return None


def _get_past_day(age: int) -> date:
    return date.today() - timedelta(days=age)


def _build_date_predicate(word: str) -> EntryPredicate | None:
    """Match a relative day, a time, or a weekday or month by its name or first three letters."""
    if word in RELATIVE_DAYS:
        prefix = _get_past_day(RELATIVE_DAYS.index(word)).isoformat()
        return lambda entry: entry.date.startswith(prefix)
    if re.fullmatch(r"\d\d:\d\d", word):
        return lambda entry: entry.date[11:16] == word
    match next((x for x in (*Day, *Month) if word.upper() in (x.name, x.name[:3])), None):
        case Month() as month:
            return lambda entry: entry.date[5:7] == f"{month:02d}"
        case Day() as day:
            return lambda entry: _parse_weekday(entry.date[:10]) == day
    return None


def _parse_weekday(text: str) -> int | None:
    try:
        return date.fromisoformat(text).weekday()
    except ValueError:  # a damaged record must not prevent searching the others
        return None


def _build_text_predicate(word: str) -> EntryPredicate:
    matches_date = _build_date_predicate(word)

    def matches_entry(entry: Entry) -> bool:
        if matches_date and matches_date(entry):
            return True
        texts = (
            entry.name,
            entry.data,
            entry.target,
            entry.inputs_json,
            entry.models_json,
            entry.tag_text,
            entry.note,
        )
        return word in "\n".join((*texts, entry.date[:10])).casefold() or word == str(entry.number)

    return matches_entry
