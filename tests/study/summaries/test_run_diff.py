from copy import replace

import numpy as np
import pandas as pd
import pytest

import evidencelab as el
from evidencelab.figures.builders.comparison.runs import build_runs_figure
from evidencelab.figures.elements import Line
from evidencelab.figures.rendering.render import save_figure
from evidencelab.reports.tables.runs import build_difference_table, build_joint_ranking_table
from evidencelab.study.run import Run
from evidencelab.study.summaries.run_diff import (
    compute_joint_ranking,
    find_differences,
    get_incomparability_reason,
    verify_run,
)

RNG = np.random.default_rng(1)
FRAME = pd.DataFrame({"x": np.arange(1.0, 31), "z": RNG.normal(size=30)}).assign(
    w=RNG.uniform(1, 2, 30), site=list("abc") * 10, y=lambda frame: frame.x + RNG.normal(size=30)
)


def make_run(frame=FRAME, target="y", inputs=("x",), models=("linear",), **settings):
    return el.compare(frame, target, inputs, models, **settings).run


def make_edited_frame(column):
    return FRAME.assign(**{column: FRAME[column].mask(FRAME.index == 4, 1.5)})


def test_lists_only_differing_properties():
    first = make_run()
    assert find_differences([first, make_run()]) == []
    by_name = {
        difference.name: difference
        for difference in find_differences([first, make_run(make_edited_frame("z"), rank_by="bic")])
    }
    assert set(by_name) == {"Values of z", "Ranked by"}
    assert by_name["Values of z"].texts == ("original", "1 cell changed")


def test_shows_difference_at_end_of_long_list():
    runs = [make_run(excluded_rows=[*range(15), last_row]) for last_row in (20, 21)]
    excluded_rows = next(
        difference for difference in find_differences(runs) if difference.name == "Excluded rows"
    )
    assert excluded_rows.texts == ("the 15 shared + 21", "the 15 shared + 22")


@pytest.mark.parametrize(
    ("overrides", "reason"),
    [
        ({"target": "z"}, "different targets"),
        ({"excluded_rows": [3]}, "different rows"),
        ({"frame": make_edited_frame("y")}, "different values"),
        ({"weights": "w"}, "weight their rows"),
        ({"noise": 1.0}, "noise"),
        ({"raw": True}, "raw mode"),
    ],
)
def test_incomparable_runs_have_no_joint_ranking(overrides, reason):
    runs = [make_run(), make_run(**overrides)]
    assert reason in get_incomparability_reason(runs) and compute_joint_ranking(runs) == []
    assert not any(
        "evidence" in difference.name or "BIC" in difference.name
        for difference in find_differences(runs)
    )
    for table in (build_difference_table(runs), build_joint_ranking_table(runs)):
        assert list(table.footnotes) == [get_incomparability_reason(runs)]


def test_joint_ranking_matches_combined_study():
    runs = [make_run(), make_run(inputs=["z"]), make_run(models=["linear", "poly:2"])]
    combined = make_run(inputs=["x", "z"], models=["linear(x)", "linear(z)", "poly:2(x)"]).result
    ranked = compute_joint_ranking(runs)
    expected = [model.log_evidence for model in combined.models]
    assert [entry.log_evidence for entry in ranked] == pytest.approx(expected, abs=1e-4)
    assert [entry.run_indices for entry in ranked] == [(0, 2), (2,), (0, 1, 2), (1,)]


def test_rerun_matches_and_detects_changed_evidence():
    run = make_run(models=["linear", "rbf:4", "linear:sigma_y=1"], priors={"linear": 2})
    assert verify_run(run).matches
    best, *other_models = run.result.models
    best = replace(best, log_evidence=best.log_evidence + 0.01)
    outcome = verify_run(Run(run.table, replace(run.result, models=(best, *other_models))))
    assert [(mismatch.model, mismatch.name) for mismatch in outcome.mismatches] == [
        (best.spec, "log_evidence")
    ]
    assert outcome.max_evidence_change == pytest.approx(0.01) and "differs" in str(outcome)


def test_runs_figure_has_one_panel_per_target(tmp_path):
    runs = [
        make_run(),
        make_run(logged=["x"]),
        make_run(target="z"),
        make_run(target="z", inputs=["site"]),
    ]
    figure = build_runs_figure(runs)
    assert [panel.x.label for panel in figure.panels] == ["x", "Predicted z"]
    lines = [mark for mark in figure.panels[0].marks if isinstance(mark, Line)]
    assert [line.label for line in lines] == ["Run A: Linear", "Run B: Linear"]
    slope, intercept = np.polyfit(FRAME.x, FRAME.y, 1)
    assert lines[0].y == pytest.approx(slope * lines[0].x + intercept, abs=0.05)
    assert save_figure(figure, tmp_path / "runs.png").read_bytes().startswith(b"\x89PNG")
