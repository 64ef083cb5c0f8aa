"""The worker job of `InvertView`. This module does not import Qt."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from evidencelab.figures.elements import Figure
from evidencelab.reports.tables.base import ReportTable

if TYPE_CHECKING:
    from evidencelab.inference.prediction import Band
    from evidencelab.study.run import Run


@dataclass(frozen=True, eq=False)
class InversionResponse:
    table: ReportTable
    figure: Figure


def compute_inversion(
    run: Run, values: list[float], model: str | None, level: float, band: Band | None
) -> InversionResponse:
    from evidencelab.figures.builders.curves import build_inversion_figure
    from evidencelab.reports.tables.curves import build_inversion_table
    from evidencelab.study.prediction.inversion import invert_model

    inversion = invert_model(run, values, model, level, band)
    return InversionResponse(
        build_inversion_table(inversion), build_inversion_figure(run, inversion)
    )
