"""The fit figure with a curve for each level of a category, and the dose axis of a curve."""

from copy import replace

import numpy as np

from evidencelab.figures.builders.panels.measurements import (
    build_data_marks,
    build_plot_axis,
    select_points,
)
from evidencelab.figures.builders.panels.style import Layers, ModelStyle
from evidencelab.figures.elements import Band, Figure, Line, Mark, Panel, Points, Shape, Stroke
from evidencelab.formatting import format_number
from evidencelab.study.exploration.curve_levels import CurveAxis
from evidencelab.study.exploration.curves import (
    PlotData,
    PlotModel,
    build_varied_rows,
    compute_axis_coordinates,
)

MAX_BANDS, MAX_LEGEND_LEVELS = 4, 12
LEVEL_SHAPES: tuple[Shape, ...] = ("circle", "square", "diamond", "cross")


def build_level_curves_figure(
    subject: PlotModel, plot_data: PlotData, axis: CurveAxis, style: ModelStyle, layers: Layers
) -> Figure:
    """Plot the rows and the curve of each level of `axis.by` in one colour."""
    by, grid = axis.by, plot_data.grid
    assert by is not None
    level_count, x = len(by.levels), plot_data.axis_coordinates
    coordinates = {
        axis.input: np.tile(grid, level_count),
        by: np.arange(float(level_count)).repeat(len(grid)),
    }
    curves = subject.predict_curve(build_varied_rows(subject.design, coordinates))
    codes = compute_axis_coordinates(subject.design, by, plot_data.x)
    has_bands = layers.function_band and level_count <= MAX_BANDS
    all_points, bands, marks = Points(x, plot_data.y, rows=plot_data.rows), [], list[Mark]()
    lines: list[Mark] = []
    is_drawn = ~plot_data.excluded
    if plot_data.censoring is not None:
        is_drawn[: len(plot_data.censoring)] = plot_data.censoring == 0
    for index, name in enumerate(by.levels):
        curve = curves.select_points(slice(index * len(grid), (index + 1) * len(grid)))
        label = f"{by.name} = {name}" if level_count <= MAX_LEGEND_LEVELS else ""
        if has_bands:
            bands.append(Band(grid, *curve.function, colour=index))
        stroke: Stroke = "solid" if level_count <= MAX_BANDS else "thin"
        lines.append(Line(grid, curve.mean, colour=index, stroke=stroke, label=label))
        points = select_points(all_points, is_drawn & (codes == index))
        shape = LEVEL_SHAPES[index % len(LEVEL_SHAPES)]
        marks.append(replace(points, colour=index, shape=shape, label=label))
    marks += build_data_marks(plot_data, x, plot_data.y, style)[1:]  # censored and excluded rows
    y_axis = style.build_axis(plot_data.used_y)
    panel = Panel((*bands, *marks, *lines), build_plot_axis(plot_data), y_axis, height=3)
    title = f"{style.title}: {style.target} against {axis.input.name}"
    caption = f"{title}, with a curve for each level of {by.name}. "
    caption += "Each band is the 95% credible interval of its curve. " * has_bands
    return Figure("fit", (panel,), title, caption + style.hyperparameter_note, share_x=True)


def apply_dose_axis(figure: Figure, axis: CurveAxis | None) -> Figure:
    """Give every panel of `figure` a logarithmic x axis, if `axis` has one."""
    if not (axis and axis.is_logarithmic):
        return figure

    def position_mark(mark: Mark) -> Mark:
        return replace(mark, x=axis.position_doses(mark.x)) if isinstance(mark, Points) else mark

    x_axis = replace(figure.panels[0].x, scale="log")
    if axis.zero_position:
        label = f"{x_axis.label}; 0 is drawn at {format_number(axis.zero_position, 2)}"
        x_axis = replace(x_axis, label=label)
    panels = (
        replace(panel, x=x_axis, marks=tuple(map(position_mark, panel.marks)))
        for panel in figure.panels
    )
    return replace(figure, panels=tuple(panels))
