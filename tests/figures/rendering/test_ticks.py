import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evidencelab.figures.axis_limits import clamp_limits
from evidencelab.figures.elements import Axis
from evidencelab.figures.rendering.ticks import choose_minor_ticks, choose_ticks


def compute_ticks(scale, low, high):
    return choose_ticks(Axis(scale=scale), (low, high), 400, lambda label: 40 + 6 * len(label))


def parse_days(text):
    return np.datetime64(text, "s").astype(int) / 86_400


@pytest.mark.parametrize(
    ("scale", "low", "high", "expected"),
    [
        ("linear", -0.25, 0.25, "−0.2|−0.1|0.0|0.1|0.2"),
        ("linear", 1.7e9, 1.7e9 + 110, "1,700,000,000|1,700,000,050|1,700,000,100"),
        ("linear", 0, 3e-9, "0|1×10⁻⁹|2×10⁻⁹|3×10⁻⁹"),
        ("count", 0.5, 3.5, "1|2|3"),
        ("percent", 0, 1, "0%|20%|40%|60%|80%|100%"),
        ("log", -2, 2, "0.01|0.1|1|10|100"),
        ("log", -6, 6, "10⁻⁶|10⁻⁴|10⁻²|1|10²|10⁴|10⁶"),
        ("date", parse_days("1958-03-01"), parse_days("2001-12-01"), "1960|1970|1980|1990|2000"),
        (
            "date",
            parse_days("2023-12-20"),
            parse_days("2024-08-01"),
            "Jan 2024|Mar 2024|May 2024|Jul 2024",
        ),
        (
            "date",
            parse_days("2024-02-29T22:30"),
            parse_days("2024-03-01T01:10"),
            "29 Feb 23:00|1 Mar 00:00|01:00",
        ),
    ],
)
def test_formats_tick_labels(scale, low, high, expected):
    assert "|".join(label for _, label in compute_ticks(scale, low, high)) == expected


def test_year_ticks_are_on_first_of_january():
    for coordinate, label in compute_ticks("date", -4300, 11_700):
        assert coordinate == parse_days(f"{label}-01-01")


@given(st.floats(-1e12, 1e12), st.floats(-9, 12))
def test_linear_labels_are_distinct_and_accurate(low, power):
    low, high = clamp_limits(Axis(), (low, low + 10**power))
    ticks = compute_ticks("linear", low, high)
    to_ascii = str.maketrans("−⁻⁰¹²³⁴⁵⁶⁷⁸⁹", "--0123456789", ",")
    assert len({label for _, label in ticks}) == len(ticks) >= 1
    for coordinate, label in ticks:
        parsed_value = float(label.replace("×10", "e").translate(to_ascii))
        assert parsed_value == pytest.approx(coordinate, rel=0, abs=(high - low) / 200)


@pytest.mark.parametrize(("low", "high"), [(1.15, 10.9), (8.5, 18), (0.011, 0.09), (3e7, 9e7)])
def test_ticks_span_short_log_axis(low, high):
    limits = np.log10([low, high])
    ticks = choose_ticks(Axis(scale="log"), tuple(limits), 220, lambda label: 40)
    coordinates = [limits[0], *(coordinate for coordinate, _ in ticks), limits[1]]
    assert len(ticks) >= 3
    assert np.diff(coordinates).max() < 0.45 * np.ptp(limits)


def test_log_labels_match_linear_format():
    assert [label for _, label in compute_ticks("log", 0, 3.5)] == ["1", "10", "100", "1000"]
    assert [label for _, label in compute_ticks("log", 0, 6)][:3] == ["1", "10", "10²"]


@pytest.mark.parametrize(
    ("scale", "decades", "expected_count"),
    [("log", 2, 19), ("log", 20, 21), ("log", 200, 0), ("linear", 2, 0)],
)
def test_minor_tick_count_depends_on_spacing(scale, decades, expected_count):
    assert len(choose_minor_ticks(Axis(scale=scale), (0, decades), 200, 1)) == expected_count
