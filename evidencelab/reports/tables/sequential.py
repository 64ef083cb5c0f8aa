"""The table of the switch distribution."""

from evidencelab.figures.registry_entry import Topic, create_run_entry, has_several_models
from evidencelab.formatting import MISSING
from evidencelab.reports.tables.base import (
    Cell,
    Heading,
    ReportTable,
    Row,
    build_fixed_cell,
    build_percent_cell,
)
from evidencelab.study.analyses.decisions import get_incomparability_reason
from evidencelab.study.analyses.sequential.orders import ORDERS
from evidencelab.study.analyses.sequential.switch import (
    compute_switch,
    find_cached_order,
    has_cached_switch,
)
from evidencelab.study.run import Run

HEADINGS = (
    Heading("Model", align="left"),
    Heading("Log probability", "The sum of log p(row | the rows before it). Higher is better."),
    Heading("Switch weight", "The switch distribution's weight for the next row."),
    Heading("Posterior probability", "The model average's weight for the next row."),
)


def build_switch_table(run: Run, model: str | None = None, order: str | None = None) -> ReportTable:
    """Tabulate the sequential scores and final weights; `order` is as in `compute_switch`."""
    if reason := get_incomparability_reason(run.result):
        return ReportTable("switch", "Sequential prediction", (), (), (reason,))
    switch, rows = compute_switch(run, order or find_cached_order(run)), []
    for index, spec in enumerate(switch.specs):
        cells = (
            Cell(run.result.get_model(spec).title, colour=run.result.get_colour_index(spec)),
            build_fixed_cell(float(switch.log_predictives[:, index].sum())),
            build_percent_cell(float(switch.weights[-1, index])),
            build_percent_cell(float(switch.model_average_weights[-1, index])),
        )
        rows.append(Row(cells, spec))
    for name, total in (
        ("Switch distribution", switch.log_probability),
        ("Model average", switch.model_average_log_probability),
    ):
        cells = Cell(name, emphasis="strong"), build_fixed_cell(total), Cell(MISSING), Cell(MISSING)
        rows.append(Row(cells))
    title = f"Sequential prediction, in {ORDERS[switch.order].lower()}"
    return ReportTable("switch", title, HEADINGS, tuple(rows), (switch.summary, *switch.notes))


SWITCH_TABLE = create_run_entry(
    "switch",
    build_switch_table,
    "Sequential prediction",
    Topic.FURTHER,
    has_several_models,
    has_cached_switch,
)
