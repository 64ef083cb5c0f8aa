import math

import pytest

from evidencelab.selection.decisions import describe_strength, format_bayes_factor


@pytest.mark.parametrize(
    ("log_factor", "expected"),
    [
        (0, "1.0"),
        (math.log(47), "47"),
        (math.log(9.97e8), "1.0e9"),
        (math.log(2.5) + 4000 * math.log(10), "2.5e4000"),
        (math.log(2.5) - 4000 * math.log(10), "2.5e−4000"),
    ],
)
def test_formats_bayes_factor_of_any_magnitude(log_factor, expected):
    assert format_bayes_factor(log_factor) == expected


def test_strength_depends_on_magnitude_and_sampling_error():
    labels = [describe_strength(math.log(factor)) for factor in (2.9, 3.1, 1 / 21, 151)]
    assert labels == ["too close to call", "moderate", "strong", "very strong"]
    assert describe_strength(math.log(21), error=1.1) == "too close to call"
