"""Panels of the data and the fit within each level of a group."""

from copy import replace

import numpy as np

from evidencelab.figures.builders.panels.measurements import build_excluded_marks, build_plot_axis
from evidencelab.figures.builders.panels.style import Layers, ModelStyle
from evidencelab.figures.elements import Band, Colour, Figure, Line, Mark, Panel, Points
from evidencelab.study.exploration.groups import GroupFits, LevelFit

MAX_CURVES = 60
MAX_LEGEND_LEVELS = 10


def assemble_grouped_figure(fits: GroupFits, style: ModelStyle, layers: Layers) -> Figure:
    """Assemble the data coloured by level, with a curve for each level and for the population."""
    data, group, population = fits.plot_data, fits.group, fits.population
    assert data.input is not None
    has_legend = len(fits.levels) <= MAX_LEGEND_LEVELS
    population_name = f"population {style.centre_label.lower()}"
    marks: list[Mark] = []
    if layers.function_band:
        label = f"95% band of the {population_name}"
        marks.append(Band(data.grid, *population.function, colour="muted", label=label))
    for index, level in enumerate(fits.levels):
        label = f"{group.name} = {level.label}" if has_legend else ""
        marks.append(Line(level.grid, level.curve.mean, stroke="thin", colour=index, label=label))
        marks.append(replace(build_level_points(fits, level, index), label=label))
    marks += build_excluded_marks(data, data.axis_coordinates, data.y)
    marks.append(
        Line(
            data.grid,
            population.mean,
            stroke="thick",
            colour="ink",
            label=population_name.capitalize(),
        )
    )
    panel = Panel(tuple(marks), build_plot_axis(data), style.build_axis(data.used_y), height=3)
    title = f"{style.title}: {style.target} against {data.input.name}, by {group.name}"
    caption = (
        f"{title}. Each level has a thin curve in the colour of its rows, and the thick curve is "
        f"the population's, with no group effect. {describe_levels(fits)}"
        + style.hyperparameter_note
    )
    return Figure("fit", (panel,), title, caption)


def build_level_panel(fits: GroupFits, level: LevelFit, style: ModelStyle) -> Panel:
    """Plot one level's rows and curve, with its 95% band, over the population's curve."""
    data, curve, name = fits.plot_data, level.curve, fits.group.name
    marks = (
        Band(level.grid, *curve.function, colour=style.colour, label="95% credible band"),
        Line(
            data.grid,
            fits.population.mean,
            stroke="dashed",
            colour="muted",
            label=f"Population {style.centre_label.lower()}",
        ),
        Line(level.grid, curve.mean, colour=style.colour, label=f"Fit for the {name}"),
        replace(build_level_points(fits, level, "data"), size=0.6),
    )
    return Panel(marks, build_plot_axis(data), style.build_axis(data.used_y), title=level.label)


def build_level_points(fits: GroupFits, level: LevelFit, colour: Colour) -> Points:
    data, indices = fits.plot_data, level.indices
    x, y = data.axis_coordinates[indices], data.y[indices]
    return Points(x, y, rows=data.rows[indices], colour=colour, size=0.7)


def describe_levels(fits: GroupFits) -> str:
    """Return the caption's sentences on omitted levels and on other inputs, each with a space."""
    sentences = ""
    if (level_count := len(fits.group.levels)) > len(fits.levels):
        sentences += (
            f"{len(fits.levels)} of {level_count:,} levels are shown, evenly spread from the "
            "lowest mean to the highest. "
        )
    if np.shape(fits.plot_data.x)[1] > 2:
        sentences += "Any other inputs are at their means, taken within each level for its curve. "
    return sentences
