"""A model's estimates for the Python API."""

from dataclasses import dataclass, field

import pandas as pd

from evidencelab.figures.text import to_single_line
from evidencelab.reports.documents.table_formats import format_html_table, format_text_table
from evidencelab.reports.tables.base import ReportTable
from evidencelab.reports.tables.estimates import build_estimates_table
from evidencelab.study.analyses.decisions import BayesFactor
from evidencelab.study.findings.estimates import compute_estimates, compute_rival_factor
from evidencelab.study.run import Run


@dataclass(frozen=True, eq=False, repr=False)
class ModelEstimates:
    """`parameters` has the columns mean, low and high (95%), and ratios for odds and rates.

    `bayes_factor` is against the best model of any other candidate, or None if there is none.
    """

    model: str
    equations: tuple[str, ...]
    parameters: pd.DataFrame
    r_squared: float | None
    loo_r_squared: float | None
    bayes_factor: BayesFactor | None
    _table: ReportTable = field(kw_only=True)

    def __repr__(self) -> str:
        notes = "\n".join(map(to_single_line, self._table.footnotes))
        return f"{format_text_table(self._table)}\n{notes}"

    def _repr_html_(self) -> str:
        return format_html_table(self._table)


def estimate_model(run: Run, model: str | None = None) -> ModelEstimates:
    estimates = compute_estimates(run, model)
    columns = [
        "mean",
        "low",
        "high",
        *["ratio", "ratio_low", "ratio_high"] * bool(estimates.ratio_name),
    ]
    parameters = pd.DataFrame(
        [
            [getattr(row, name) if row.ratio or "ratio" not in name else None for name in columns]
            for row in estimates.rows
        ],
        index=pd.Index([row.label for row in estimates.rows], name="parameter"),
        columns=columns,
        dtype=float,
    )
    return ModelEstimates(
        run.result.get_model(model).spec,
        estimates.equations,
        parameters,
        estimates.r_squared,
        estimates.loo_r_squared,
        compute_rival_factor(run.result, model),
        _table=build_estimates_table(run, model),
    )
