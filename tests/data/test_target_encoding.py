import numpy as np
import pandas as pd
import pytest

from evidencelab.data.target_encoding import detect_target_type, encode_target
from evidencelab.data.target_type import TargetType


def detect_type(values, name="y"):
    return detect_target_type(pd.Series(np.asarray(values, dtype=float), name=name))


@pytest.mark.parametrize(
    ("sample", "expected"),
    [
        (lambda rng: rng.normal(size=50), "continuous"),
        (lambda rng: rng.choice([0, 1], 50), "binary"),
        (lambda rng: rng.choice([2.5, 7.0], 50), "binary"),
        (lambda rng: [3, 3, 3, 8], "continuous"),
        (lambda rng: rng.poisson(1.5, 19), "continuous"),
        (lambda rng: rng.poisson(1.5, 200) - 1, "continuous"),
        (lambda rng: rng.poisson(12, 200), "continuous"),
        (lambda rng: rng.poisson(50, 200) * (rng.random(200) > 0.1), "continuous"),
        (lambda rng: np.arange(20), "continuous"),
        (lambda rng: rng.integers(1, 6, 60), "continuous"),
        (lambda rng: rng.integers(0, 11, 200), "continuous"),
        (lambda rng: np.clip(rng.normal(5, 4, 200).round(), 0, 10), "continuous"),
    ],
)
def test_detected_type(sample, expected):
    assert detect_type(sample(np.random.default_rng(0))) == expected


@pytest.mark.parametrize("row_count", [40, 200, 2_000])
def test_counts_are_rarely_taken_for_bounded_scores(row_count):
    rng = np.random.default_rng(row_count)
    samples = [rng.poisson(mean, row_count) for mean in (0.8, 1.5, 2.5) for _ in range(40)]
    samples += [rng.negative_binomial(1, 0.2, row_count) for _ in range(40)]
    assert np.mean([detect_type(sample) == "count" for sample in samples]) >= 0.97


def test_named_score_is_not_a_count():
    values = np.random.default_rng(0).poisson(2, 100)
    assert (detect_type(values, "visits"), detect_type(values, "pain_score")) == (
        "count",
        "continuous",
    )


@pytest.mark.parametrize(
    "levels",
    [("no", "yes"), ("False", "TRUE"), ("unknown", "Yes"), ("wrong", "true"), ("9", "10"), "aB"],
)
def test_positive_class_is_second(levels):
    column = pd.Series([levels[1], levels[0]] * 2, dtype="category", name="y")
    encoded = encode_target(column, TargetType.BINARY, np.arange(4))
    assert encoded.levels == tuple(levels)
    assert encoded.y.tolist() == [1, 0, 1, 0]
