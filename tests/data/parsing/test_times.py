import datetime as dt

import pandas as pd
import pytest

import evidencelab as el
from evidencelab.data.table import Kind


def load_cells(name, cells, **options):
    table = el.load(pd.DataFrame({name: pd.Series(cells, dtype=object)}), **options)
    return table.columns[0], table.frame[name].tolist()


@pytest.mark.parametrize(
    ("name", "cells", "unit", "expected"),
    [
        ("t", ["55:10", "59:10", "1:00:10"], "s", [3310, 3550, 3610]),
        ("t", ["9:30", "14:30", "14:45:36"], "h", [9.5, 14.5, 14.76]),
        ("t (mm:ss)", ["3:30", "4:00", "12:15"], "s", [210, 240, 735]),
        ("t (hh:mm:ss)", ["3:30", "4:00:00"], "h", [3.5, 4]),
        ("t (min)", ["3:30", "4:00", "12:15"], "min", [3.5, 4, 12.25]),
        ("t", ["00:00.0", "00:25.1", "01:15,3"], "s", [0, 25.1, 75.3]),
        ("t", ["59.5", "1:00.5", "1:02.25"], "s", [59.5, 60.5, 62.25]),
        ("time", ["9:6", "9:30", "10:0"], "h", [9.1, 9.5, 10]),
        ("t", ["-0:30", "0:00", "25:00"], "h", [-0.5, 0, 25]),
        ("t", ["1h 30m", "45m", "PT2H"], "h", [1.5, 0.75, 2]),
        ("t", ["-1 day, 23:00:00", "1 days 02:00:00"], "h", [-1, 26]),
        ("t", [dt.timedelta(minutes=-90), dt.timedelta(hours=30)], "h", [-1.5, 30]),
        ("t", [dt.time(20), dt.date(1900, 1, 1), dt.datetime(1900, 1, 2, 7)], "h", [20, 24, 55]),
        ("t", [dt.time(20), dt.datetime(1904, 1, 2, 6)], "h", [20, 30]),
    ],
)
def test_duration(name, cells, unit, expected):
    column, values = load_cells(name, cells)
    assert (column.kind, column.unit) == (Kind.NUMERIC, unit)
    assert values == pytest.approx(expected)


@pytest.mark.parametrize("cells", [["1:2", "1:4", "1:8", "1:16"], ["2:1", "0:0", "3:2"]])
def test_ratios_and_scores_are_not_durations(cells):
    assert load_cells("v", cells * 2)[0].kind is Kind.CATEGORY


@pytest.mark.parametrize(
    ("name", "cells", "first_date"),
    [
        ("date", [202011, 202012, 202101], "2020-11-01"),
        ("Month", [202011, 202012, 202101], "2020-11-01"),
        ("v", [192609, 192610, 192611, 192612, 192701, 192702], "1926-09-01"),
        ("v", ["2001-02", "2001-03", "2002-03"], "2001-02-01"),
        ("Date of sale", [45322, 45323], "2024-01-31"),
        ("Valid to date", [45322, 45323], "2024-01-31"),
        ("timestamp", [45322.0, 45322.5], "2024-01-31"),
        ("Timestamp (ms)", [1706659200000, 1706659200020], "2024-01-31"),
        ("timestamp", [1706659200e6, 1706659201e6], "2024-01-31"),
    ],
)
def test_date(name, cells, first_date):
    assert load_cells(name, cells)[1][0] == pd.Timestamp(first_date)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("Timestamp (ms)", [15020, 15040, 15060]),
        ("timestamp_ms", [150_000_020, 150_000_040]),
        ("timestamp", [40000, 40020, 40040]),
        ("Julian date", [59000.5, 59001.5]),
        ("date", [2459000.5, 2459001.5]),
        ("Sales to date", [15000, 32000, 47000]),
        ("Days since start date", [15000, 32000]),
        ("price", [200001, 201012, 210005]),
        ("week date", [202001, 202002, 202003]),
    ],
)
def test_number_is_not_a_date(name, cells):
    assert load_cells(name, cells)[1] == cells


def test_julian_day_converts_on_request():
    values = load_cells("jd", [2451545.0, 2451546.0], kinds={"jd": "date"})[1]
    assert values[0] == pd.Timestamp("2000-01-01 12:00")


@pytest.mark.parametrize(
    "cells", [["1999-00", "2000-01", "2001-02"], ["1999/2000", "2000/2001", "2001/2002"]]
)
def test_season_is_its_first_year(cells):
    assert load_cells("v", cells)[1] == [1999, 2000, 2001]


def test_repeated_seasons_that_cannot_be_months_stay_levels():
    assert load_cells("v", ["2003-2004", "2009-2010"] * 3)[0].kind is Kind.CATEGORY
