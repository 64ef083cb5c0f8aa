"""The panel of a noise level that varies with an input."""

from copy import replace

import numpy as np

from evidencelab.arrays import Floats
from evidencelab.figures.builders.panels.measurements import (
    build_plot_axis,
    compute_jittered_x,
    expand_segments,
    select_points,
)
from evidencelab.figures.builders.panels.style import ModelStyle
from evidencelab.figures.elements import Axis, Band, Line, Panel, Points
from evidencelab.study.exploration.curves import PlotData
from evidencelab.study.exploration.plot_target import Curve

NOISE_COLOURS = (6, 2)
"""The second is for a model that has the first."""
NOISE_CAPTION = (
    "the standard deviation of the noise (its posterior median and 95% interval), with the "
    "absolute residuals, about two thirds of which should lie under it."
)


def build_noise_panel(
    plot_data: PlotData, noise: Curve, residuals: Floats, style: ModelStyle
) -> Panel:
    """Plot `noise`, which is evaluated at `plot_data.grid`, with the uncensored `residuals`."""
    is_shown = ~plot_data.excluded
    if plot_data.censoring is not None:
        is_shown[: len(plot_data.censoring)] = plot_data.censoring == 0
    points = Points(compute_jittered_x(plot_data), np.abs(residuals), rows=plot_data.rows)
    x, median, low, high = expand_segments(plot_data, noise.mean, *noise.function)
    colour = NOISE_COLOURS[style.colour == NOISE_COLOURS[0]]
    marks = (
        Band(x, low, high, strong=True, colour=colour, label="95% band of the SD"),
        replace(select_points(points, is_shown), size=0.6, colour="muted"),
        Line(x, median, colour=colour, label="Noise"),
    )
    unit = " (log units)" * style.log_target
    return Panel(marks, build_plot_axis(plot_data), Axis(f"Noise SD{unit}"))
