"""Figures of leave-one-out predictions of classes and counts."""

import numpy as np

from evidencelab.data.target_type import TargetType
from evidencelab.figures.builders.panels.axes import choose_column_count, format_target_label
from evidencelab.figures.elements import Axis, Bars, Figure, Line, Mark, Marker, Panel, Points, Rule
from evidencelab.formatting import format_fixed
from evidencelab.selection.classification import LevelPerformance
from evidencelab.study.analyses.classification import assess_classification, compute_rootogram
from evidencelab.study.run import Run

MAX_OVERLAID_CURVES = 6
MARGIN = 0.03
_HELD_OUT = "Each row is predicted from the others."


def build_calibration_figure(run: Run, model: str | None = None) -> Figure:
    """Plot the observed frequency against the predicted probability, with a panel per level."""
    fit, levels = run.result.get_model(model), assess_classification(run, model).performance
    colour = run.result.get_colour_index(fit.spec)
    # Rare events would otherwise fill only one corner.
    top = max(max(item.high, item.probability) for level in levels for item in level.calibration)
    top = 1.0 if top > 0.5 else 1.1 * top
    limits, diagonal, panels = (-MARGIN * top, (1 + MARGIN) * top), np.array([0, top]), []
    for level in levels:
        probability, frequency, low, high = np.transpose(
            [(item.probability, item.frequency, item.low, item.high) for item in level.calibration]
        )
        marks = (
            Line(diagonal, diagonal, stroke="dashed", colour="muted", label="Perfect calibration"),
            Points(
                probability,
                frequency,
                y_interval=(low, high),
                colour=colour,
                label="Group of rows, 95%",
            ),
        )
        subject = f" of {_name_event(run, level)}" if len(levels) == 1 else ""
        x_axis = Axis(f"Predicted probability{subject}", "percent", limits)
        y_axis = Axis("Observed frequency", "percent", limits)
        panels.append(Panel(marks, x_axis, y_axis, "" if subject else level.level))
    caption = (
        f"{fit.title}: how often an outcome occurs against the probability given to it, in groups "
        f"of similar probability, with exact 95% confidence intervals. {_HELD_OUT}"
    )
    title, column_count = f"Calibration: {fit.title}", choose_column_count(len(panels))
    return Figure("calibration", tuple(panels), title, caption, column_count, share_y=True)


def build_roc_figure(run: Run, model: str | None = None) -> Figure:
    """Plot each level's ROC curve, and for a binary target the point that the costs select."""
    fit, result = run.result.get_model(model), assess_classification(run, model)
    limits, diagonal, levels = (-MARGIN, 1 + MARGIN), np.array([0.0, 1.0]), result.performance
    axes = [Axis(f"{name} positive rate", "percent", limits) for name in ("False", "True")]
    chance = Line(diagonal, diagonal, stroke="dashed", colour="muted", label="Chance")
    labels = [f"{_name_event(run, level)}, area {format_fixed(level.auc, 3)}" for level in levels]
    is_overlaid = len(levels) <= MAX_OVERLAID_CURVES
    model_colour = run.result.get_colour_index(fit.spec)
    marks: list[Mark] = [
        Line(
            np.array(level.false_positive_rates),
            np.array(level.true_positive_rates),
            colour=index if is_overlaid and len(levels) > 1 else model_colour,
            label=label if is_overlaid else "",
        )
        for index, (level, label) in enumerate(zip(levels, labels, strict=True))
    ]
    subject = "each level against the rest" if result.threshold is None else "the positive class"
    caption = f"{fit.title}: the ROC curve of {subject}, as the threshold varies. {_HELD_OUT}"
    if result.costs:
        false_rate, true_rate = (row[1] / max(sum(row), 1) for row in result.confusion)
        marks.append(
            Marker(false_rate, true_rate, label=f"Threshold {result.costs.format_threshold()}")
        )
        caption += " The marked threshold has the least expected cost."
    panels = [Panel((chance, *marks), axes[0], axes[1])]
    if not is_overlaid:
        panels = [
            Panel((chance, mark), axes[0], axes[1], label)
            for mark, label in zip(marks, labels, strict=True)
        ]
    title, column_count = f"ROC curve: {fit.title}", choose_column_count(len(panels))
    return Figure("roc", tuple(panels), title, caption, column_count, share_x=True, share_y=True)


def build_rootogram_figure(run: Run, model: str | None = None) -> Figure:
    """Hang the square root of each count's observed frequency from that of its expected one."""
    fit, bins = run.result.get_model(model), compute_rootogram(run, model).bins
    colour, width = run.result.get_colour_index(fit.spec), bins[1].low
    positions = np.array([item.low for item in bins]) + (width - 1) / 2
    observed, expected = np.sqrt([(item.observed, item.expected) for item in bins]).T
    marks = (
        Bars(
            positions,
            expected - observed,
            base=expected,
            width=0.85 * width,
            colour="muted",
            pale=True,
            label="Observed",
        ),
        Rule(y=0, stroke="thin", colour="ink"),
        Line(positions[:-1], expected[:-1], colour=colour, label="Expected"),
        Points(positions, expected, colour=colour, size=0.8),
    )
    caption = (
        f"{fit.title}: a hanging rootogram. Each bar is the square root of a count's observed "
        "frequency, hung from that of its expected one; a bar that ends below zero is more common "
        f"than the model expects. {_HELD_OUT} "
    )
    caption += f"Each bar spans {width:,} counts. " * (width > 1)
    caption += f"The last bar holds {bins[-1].low:,} and above."
    x_axis = Axis(format_target_label(run.result.setup), "count")
    panel = Panel(marks, x_axis, Axis("Square root of frequency"))
    return Figure("rootogram", (panel,), f"Rootogram: {fit.title}", caption)


def _name_event(run: Run, level: LevelPerformance) -> str:
    setup = run.result.setup
    return setup.target_label if setup.target_type is TargetType.BINARY else level.level
