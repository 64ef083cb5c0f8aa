from datetime import date

import pytest

from evidencelab.history import search
from evidencelab.history.entries import Entry

DATES = ("2026-03-02 09:15:00", "2026-03-01 23:59:00", "2026-02-27 09:15:00", "2026-02-23 08:00:00")
ENTRIES = [
    Entry(*[""] * len(Entry._fields))._replace(number=number, date=text)
    for number, text in enumerate(DATES, 1)
]


@pytest.fixture(autouse=True)
def fix_today(monkeypatch):
    class FixedDate(date):
        @classmethod
        def today(cls):
            return cls(2026, 3, 2)

    monkeypatch.setattr(search, "date", FixedDate)


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("Today", [1]),
        ("yesterday", [2]),
        ("date:today", [1]),
        ("date>=yesterday", [1, 2]),
        ("monday", [1, 4]),
        ("date:fri", [3]),
        ("february", [3, 4]),
        ("feb mon", [4]),
        ("name:today", []),
    ],
)
def test_search_matches_day_and_month_names(query, expected):
    assert [entry.number for entry in search.search_entries(ENTRIES, query)] == expected


def test_displayed_date_finds_its_entry():
    texts = list(map(search.format_entry_date, ENTRIES))
    assert texts == ["Today 09:15", "Yesterday 23:59", "Friday 09:15", "2026-02-23 08:00"]
    for entry, text in zip(ENTRIES, texts, strict=True):
        assert search.search_entries(ENTRIES, text) == [entry]
