import numpy as np
import pytest

import evidencelab as el
from evidencelab.figures.elements import Bars, Marker
from evidencelab.reports.documents.builders import build_run_document
from evidencelab.reports.exporting import build_named_figure

CLASS_OUTPUTS = {"calibration", "roc", "confusion"}


def compare_levels(level_count, target_type):
    rng = np.random.default_rng(0)
    x = rng.random(160)
    y = np.clip(level_count * rng.normal(x, 0.25), 0, level_count - 1).astype(int)
    return el.compare({"x": x, "y": y}, "y", models=["linear"], target_type=target_type)


@pytest.mark.parametrize(
    ("level_count", "target_type", "expected"),
    [
        (2, "binary", CLASS_OUTPUTS),
        (7, "category", CLASS_OUTPUTS),
        (9, "count", {"rootogram"}),
        (9, "continuous", set()),
    ],
)
def test_report_has_the_outputs_of_its_target_type(level_count, target_type, expected):
    document = build_run_document(compare_levels(level_count, target_type).run)
    section = next(section for section in document.sections if section.title == "Checks")
    assert {block.name for block in section.blocks} == {"checks", "residuals", "qq"} | expected


def test_roc_marker_is_at_the_rates_of_the_confusion_table():
    result = compare_levels(2, "binary")
    result.set_error_costs(false_positive_cost=3)
    marks = build_named_figure(result.run, "roc").panels[0].marks
    (marker,) = (mark for mark in marks if isinstance(mark, Marker))
    specificity, sensitivity = result.table("confusion")["Correct"]
    assert (marker.x, marker.y) == pytest.approx((1 - specificity, sensitivity))
    assert marker.label == "Threshold 75%"


def test_rootogram_bars_hang_from_the_expected_frequencies():
    result = compare_levels(9, "count")
    marks = build_named_figure(result.run, "rootogram").panels[0].marks
    (bars,) = (mark for mark in marks if isinstance(mark, Bars))
    assert bars.base**2 == pytest.approx(result.rootogram().expected)
    assert (bars.base - bars.values) ** 2 == pytest.approx(result.rootogram().observed)
