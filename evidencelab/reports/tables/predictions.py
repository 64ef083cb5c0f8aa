"""The tables of predictions and of a forecast, for every target type."""

import math
from copy import replace
from typing import TYPE_CHECKING

import numpy as np

from evidencelab.data.target_type import TargetType
from evidencelab.figures.registry_entry import Topic, create_run_entry
from evidencelab.formatting import MISSING
from evidencelab.reports.tables.base import Cell, Heading, ReportTable, Row
from evidencelab.reports.tables.checks import build_predictions_table
from evidencelab.study.prediction.forecast import has_forecast, restore_forecast
from evidencelab.study.result import StudySetup
from evidencelab.study.run import Run

if TYPE_CHECKING:
    import pandas as pd


def tabulate_predictions(
    setup: StudySetup, frame: pd.DataFrame, inputs: list[str], level: float, identifier: str | None
) -> ReportTable:
    """Build the table of `build_predictions_table`, in the form that suits the target's type."""
    table = build_predictions_table(frame, inputs, level, identifier)
    if setup.target_levels:
        return _convert_to_class_table(table, frame, setup, level)
    return _convert_to_count_table(table, frame) if setup.target_type is TargetType.COUNT else table


def build_forecast_table(run: Run) -> ReportTable:
    forecast, level = restore_forecast(run)
    frame = forecast.to_frame(level)
    # Every step is an extrapolation, so only a missing prediction needs a note.
    reasons = frame["reason"].astype(str).where(frame["prediction"].isna(), "")
    frame = frame.assign(extrapolated=False, reason=reasons)
    if frame.dtypes.iloc[0].kind == "f":  # Three digits of a step such as 1/12 are enough.
        step = np.ptp(forecast.steps.compute_times(np.arange(1, 3)))
        frame = frame.round({frame.columns[0]: max(2 - math.floor(math.log10(step)), 0)})
    table = tabulate_predictions(run.result.setup, frame, [], level, frame.columns[0])
    hidden = {"Row", "Note"} if frame["prediction"].notna().all() else {"Row"}
    indices = [
        index
        for index, heading in enumerate(table.headings)
        if heading.text not in hidden or heading.text == forecast.time.name
    ]
    note = forecast.describe_forecast() + "."
    note += f" The first {len(table.rows)} are shown." * (len(table.rows) < len(frame))
    return ReportTable(
        "forecast",
        "Forecast",
        tuple(table.headings[index] for index in indices),
        tuple(Row(tuple(row.cells[index] for index in indices)) for row in table.rows),
        (note,),
    )


FORECAST_TABLE = create_run_entry(
    "forecast", build_forecast_table, "Forecast", Topic.FIT, has_forecast
)


def _convert_to_class_table(
    table: ReportTable, frame: pd.DataFrame, setup: StudySetup, level: float
) -> ReportTable:
    """Show `table`, the predictions table of `frame`, as a probability with its one interval."""
    start = [heading.text for heading in table.headings].index("Prediction")
    positive = setup.positive_class
    subject = f"“{positive}”" if positive else "the most probable class"
    has_classes = not setup.settings.trials
    headings = (
        *[Heading("Class", "The class of least expected cost.", "left")] * has_classes,
        Heading(f"P({positive})" if positive else "Probability", f"The probability of {subject}."),
        Heading(f"{100 * level:g}% interval", "The credible interval for that probability."),
    )
    rows = []
    for index, row in enumerate(table.rows):
        name = frame["class"].iat[index] if has_classes else None
        class_cell = Cell(name, name, emphasis="strong") if isinstance(name, str) else Cell(MISSING)
        # A Bayes classifier gives a probability without an interval.
        interval = Cell(MISSING) if math.isnan(frame["lower"].iat[index]) else row.cells[start + 1]
        cells = (*[class_cell] * has_classes, row.cells[start], interval)
        rows.append(Row((*row.cells[:start], *cells, *row.cells[start + 3 :])))
    return replace(
        table,
        headings=(*table.headings[:start], *headings, *table.headings[start + 3 :]),
        rows=tuple(rows),
    )


def _convert_to_count_table(table: ReportTable, frame: pd.DataFrame) -> ReportTable:
    """Show the observation's interval in `table` as whole numbers."""
    column = [heading.text for heading in table.headings].index("Prediction") + 1
    bounds = frame[["lower", "upper"]].iloc[: len(table.rows)].to_numpy()
    rows = []
    for row, (low, high) in zip(table.rows, bounds, strict=True):
        cell = Cell(MISSING if math.isnan(low) else f"{low:,.0f} to {high:,.0f}")
        rows.append(Row((*row.cells[:column], cell, *row.cells[column + 1 :])))
    return replace(table, rows=tuple(rows))
