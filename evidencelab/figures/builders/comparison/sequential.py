"""The figure of the switch distribution."""

import numpy as np

from evidencelab.arrays import Floats
from evidencelab.figures.builders.comparison.reliability import (
    MAX_EVIDENCE_RANGE,
    PROBABILITY_AXIS,
    ROWS_AXIS,
    build_model_curves,
)
from evidencelab.figures.elements import Axis, Figure, Line, Mark, Panel, Span, build_message_figure
from evidencelab.figures.registry_entry import Topic, create_run_entry, has_several_models
from evidencelab.study.analyses.decisions import get_incomparability_reason
from evidencelab.study.analyses.sequential.orders import ORDERS
from evidencelab.study.analyses.sequential.switch import (
    compute_switch,
    find_cached_order,
    has_cached_switch,
)
from evidencelab.study.run import Run

MAX_PLOTTED_ROWS = 400


def build_switch_figure(run: Run, model: str | None = None, order: str | None = None) -> Figure:
    """Plot cumulative predictive scores and model weights; `order` is as in `compute_switch`."""
    title = "Sequential prediction and the switch distribution"
    if reason := get_incomparability_reason(run.result):
        return build_message_figure("switch", reason, title)
    switch = compute_switch(run, order or find_cached_order(run))
    row_count = len(switch.weights)
    row_counts = np.unique(np.geomspace(2, row_count, MAX_PLOTTED_ROWS).round())
    indices = row_counts.astype(int) - 1
    spans: tuple[Mark, ...] = ()
    if catch_up := switch.catch_up:
        limits = catch_up.prediction_rows, catch_up.evidence_rows
        spans = (Span(x=limits, label="Evidence catching up"),)

    def build_curves(values: Floats) -> tuple[Mark, ...]:
        by_model = dict(zip(switch.specs, values[indices].T, strict=True))
        return *spans, *build_model_curves(run, row_counts, by_model, show_points=False)

    baseline = switch.cumulative_model_average_log_probability
    gains = switch.log_predictives.cumsum(axis=0) - baseline[:, None]
    switch_gains = switch.cumulative_log_probability - baseline
    # The final leader's deficit sets the range, because the other models fall without limit.
    depth = min(max(-1.5 * gains[:, gains[-1].argmax()].min(), 6.0), MAX_EVIDENCE_RANGE)
    height = max(gains.max(), switch_gains.max())
    gain_axis = Axis("Δ log probability", limits=(-depth, height + (height + depth) / 12))
    switch_line = Line(
        row_counts,
        switch_gains[indices],
        colour="ink",
        stroke="dashed",
        label="Switch distribution",
    )
    panels = (
        Panel((*build_curves(gains), switch_line), ROWS_AXIS, gain_axis, "Cumulative score"),
        Panel(build_curves(switch.weights), ROWS_AXIS, PROBABILITY_AXIS, "Switch distribution"),
        Panel(build_curves(switch.model_average_weights), ROWS_AXIS, PROBABILITY_AXIS, "Evidence"),
    )
    shuffles = f", averaged over {switch.order_count} shuffles" * (switch.order_count > 1)
    caption = (
        f"Each row is predicted from those before it, in {ORDERS[switch.order].lower()}{shuffles}. "
        "The panels show the cumulative log probability less that of the model average, each "
        "model's weight in the switch distribution, and its posterior probability."
    )
    caption = " ".join((caption, switch.summary, *switch.notes))
    return Figure("switch", panels, title, caption, columns=3, share_x=True)


SWITCH_FIGURE = create_run_entry(
    "switch",
    build_switch_figure,
    "Switch distribution",
    Topic.FURTHER,
    has_several_models,
    has_cached_switch,
)
