"""Previews of the runs selected on the History page; each function is one worker job."""

from collections.abc import Sequence
from dataclasses import dataclass

from evidencelab.figures.builders.comparison.runs import build_runs_figure
from evidencelab.figures.builders.fit import build_fit_figure
from evidencelab.figures.elements import Figure
from evidencelab.figures.styling.apply import apply_run_style
from evidencelab.reports.tables.base import ReportTable
from evidencelab.reports.tables.ranking import build_ranking_table
from evidencelab.reports.tables.runs import build_difference_table, build_joint_ranking_table
from evidencelab.study.run import Run
from evidencelab.study.summaries.run_diff import get_incomparability_reason


@dataclass(frozen=True)
class RunsPreview:
    figure: Figure
    differences: ReportTable
    ranking: ReportTable
    incomparability_reason: str | None


def preview_run(run: Run) -> tuple[Figure, ReportTable]:
    return apply_run_style(build_fit_figure(run), run), build_ranking_table(run)


def preview_runs(runs: Sequence[Run]) -> RunsPreview:
    tables = build_difference_table(runs), build_joint_ranking_table(runs)
    return RunsPreview(build_runs_figure(runs), *tables, get_incomparability_reason(runs))
