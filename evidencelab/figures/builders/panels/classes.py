"""Panels for binary and category targets: probabilities, binned proportions and class regions."""

import math
from collections.abc import Sequence
from copy import replace
from typing import override

import numpy as np

from evidencelab.arrays import Floats, Integers
from evidencelab.figures.builders.panels.measurements import (
    MeasurementPanels,
    SurfaceData,
    build_data_marks,
    build_excluded_marks,
    build_plot_axis,
    compute_jitter,
    compute_jittered_x,
    expand_segments,
    select_points,
)
from evidencelab.figures.elements import (
    Axis,
    Band,
    HeatMap,
    Line,
    Mark,
    Panel,
    Points,
    Region,
    Shape,
    Stroke,
)
from evidencelab.figures.palette import LIGHT
from evidencelab.inference.prediction import Prediction
from evidencelab.study.exploration.curves import PlotData
from evidencelab.study.exploration.plot_target import Curve

MIN_BINS, MAX_BINS = 3, 12
MAX_QUANTILE_ROWS = 100_000
MAX_BINNED_LEVELS = 5
MAX_PROPORTION_ROWS = 40
"""Up to this many rows with trials, each row's proportion has an interval."""
NORMAL_QUANTILE = 1.959964
RUG_GAP, RUG_HEIGHT, MAX_TOTAL_RUG_HEIGHT = 0.02, 0.045, 0.15
RUG_JITTER_STEP = math.sqrt(2)
LEVEL_SHAPES: tuple[Shape, ...] = ("circle", "triangle", "square", "diamond", "triangle_down")
PROBABILITY_CONTOURS = (0.1, 0.25, 0.5, 0.75, 0.9)
BIN_LABEL = "Observed proportion, with 95% interval"


class ClassPanels(MeasurementPanels):
    """What the panels of binary and category targets share."""

    surface_name = "class regions"

    @override
    def build_surface_panels(
        self, plot_data: PlotData, surface: SurfaceData, prediction: Prediction
    ) -> list[Panel]:
        target = self.style.plot_target
        means = target.get_means(prediction)
        probabilities = means if target.has_level_curves else np.array([1 - means, means])
        probabilities = probabilities.reshape(-1, len(surface.y), len(surface.x))
        # Log ratios are nearly linear across a boundary, so the contour between cells is smooth.
        logs = np.log(np.maximum(probabilities, 1e-300))
        marks: list[Mark] = [
            Region(surface.x, surface.y, values - np.delete(logs, level, 0).max(0), colour=level)
            for level, values in enumerate(logs)
        ]
        if target.size_column:
            marks = [replace(m, label=name) for m, name in zip(marks, target.levels, strict=True)]
            marks += build_data_marks(plot_data, surface.row_x, surface.row_y, self.style, 0.7)
        else:
            marks += self._build_level_points(plot_data, surface.row_x, surface.row_y, plot_data.y)
        marks = [replace(mark, sets_view=isinstance(mark, Region)) for mark in marks]
        heat_map = HeatMap(
            surface.x, surface.y, probabilities[-1], limits=(0, 1), contours=PROBABILITY_CONTOURS
        )
        title, label = "Probability", self.style.target
        if target.has_level_curves:
            heat_map = replace(
                heat_map,
                values=probabilities.max(axis=0),
                limits=(1 / len(probabilities), 1),
                contours=(0.75, 0.95),
            )
            title, label = "Certainty", "Highest probability"
        return [
            Panel(tuple(marks), surface.x_axis, surface.y_axis, "Most probable class"),
            Panel((replace(heat_map, label=label),), surface.x_axis, surface.y_axis, title),
        ]

    @override
    def describe_surface_panels(self, x_name: str, y_name: str) -> str:
        detail = "its probability, with contours at 0.75 and 0.95"
        if not self.style.plot_target.has_level_curves:
            detail = f"{self.style.target}, with contours at 0.1, 0.25, 0.5, 0.75 and 0.9"
        return f"the most probable class over {x_name} and {y_name}, with the rows; and {detail}."

    def _build_level_points(
        self, plot_data: PlotData, x: Floats, y: Floats, levels: Floats, prefix: str = ""
    ) -> list[Mark]:
        """Build the rows as points, with the colour and shape of their index in `levels`."""
        points = Points(x, y, rows=plot_data.rows, size=0.75)
        marks: list[Mark] = [
            replace(
                select_points(points, (levels == level) & ~plot_data.excluded),
                colour=level,
                shape=get_level_shape(level),
                label=prefix + name,
            )
            for level, name in enumerate(self.style.plot_target.levels)
        ]
        if sample := self.style.describe_sample(plot_data):
            marks.append(Points(x[:0], y[:0], label=sample))
        return marks + build_excluded_marks(plot_data, x, y)

    def _build_probability_marks(
        self, plot_data: PlotData, curve: Curve
    ) -> tuple[list[Mark], list[Mark]]:
        """Return the bands and the lines of `curve`, which may have one row per level."""
        target, bands, lines = self.style.plot_target, list[Mark](), list[Mark]()
        means, lows, highs = map(np.atleast_2d, (curve.mean, *curve.function))
        edges = np.linspace(-0.36, 0.36, len(means) + 1)
        for level, values in enumerate(zip(means, lows, highs, strict=True)):
            x, mean, low, high = expand_segments(
                plot_data, *values, offsets=(edges[level], edges[level + 1])
            )
            if target.has_level_curves:
                bands.append(Band(x, low, high, colour=level))
                lines.append(build_level_line(x, mean, level, target.levels[level]))
            else:
                colour = self.style.colour
                bands.append(
                    Band(x, low, high, strong=True, colour=colour, label="95% credible band")
                )
                lines.append(Line(x, mean, colour=colour, label="Probability"))
        return bands * self.layers.function_band, lines

    def _describe_probability(self, subject: str) -> str:
        shading = ", and the shading its 95% interval" * self.layers.function_band
        return f"{subject}{shading}."


class BinaryPanels(ClassPanels):
    @override
    def build_curve_panel(
        self, plot_data: PlotData, curve: Curve, extra_marks: Sequence[Mark]
    ) -> Panel:
        bands, lines = self._build_probability_marks(plot_data, curve)
        data_marks, y_axis = self._build_outcome_marks(
            plot_data, plot_data.axis_coordinates, compute_jittered_x(plot_data)
        )
        marks = (*bands, *extra_marks, *lines, *data_marks)
        return Panel(marks, build_plot_axis(plot_data), y_axis, height=3)

    @override
    def describe_curve_panel(self) -> str:
        line = self._describe_probability("The line is the posterior mean probability")
        target = self.style.plot_target
        if target.size_column:
            return f"{line} Points are observed proportions, and bars their 95% Wilson intervals."
        return (
            f"{line} Large points are the observed proportions in bins of rows, with 95% Wilson "
            f"intervals. The strips show each row: “{target.levels[1]}” above and "
            f"“{target.levels[0]}” below."
        )

    @override
    def build_observed_panel(self, plot_data: PlotData, fitted_values: Floats) -> Panel:
        data_marks, y_axis = self._build_outcome_marks(plot_data, fitted_values, fitted_values)
        ends = np.array([0.0, 1.0])
        if plot_data.sizes is not None:
            ends = np.array([min(fitted_values.min(), plot_data.used_y.min()), fitted_values.max()])
        diagonal = Line(ends, ends, colour=self.style.colour, label="Perfect prediction")
        y_axis = replace(y_axis, label=f"Observed proportion of {self.style.positive_class}")
        return Panel(
            (diagonal, *data_marks), Axis(f"Predicted {self.style.target}"), y_axis, height=3
        )

    @override
    def describe_observed_panel(self) -> str:
        return (
            f"the observed proportion of {self.style.positive_class} (with 95% Wilson intervals) "
            "against each row's predicted probability"
        )

    @override
    def build_effect_panel(
        self, plot_data: PlotData, curve: Curve, fitted_values: Floats, extra_marks: Sequence[Mark]
    ) -> Panel:
        bands, lines = self._build_probability_marks(plot_data, curve)
        bins = RowBins(plot_data, plot_data.axis_coordinates)
        partial = plot_data.interpolate_curve(curve.mean) + plot_data.y - fitted_values
        means = bins.compute_means(partial)
        errors = NORMAL_QUANTILE * np.sqrt(
            bins.compute_means(fitted_values * (1 - fitted_values)) / bins.sizes
        )
        low, means, high = np.clip([means - errors, means, means + errors], 0, 1)
        label = "Binned partial residuals"
        points = Points(bins.x, means, y_interval=(low, high), colour="ink", size=0.7, label=label)
        x = compute_jittered_x(plot_data)
        if plot_data.sizes is None:
            rows, y_axis = self._build_rugs(plot_data, x)
        else:
            rows = build_data_marks(plot_data, x, np.clip(partial, 0, 1), self.style, 0.5)
            rows[0], y_axis = replace(rows[0], colour="muted"), Axis(self.style.target)
        marks = (*bands, *extra_marks, *lines, *rows, points)
        return Panel(marks, build_plot_axis(plot_data), y_axis)

    @override
    def describe_effect_panels(self) -> str:
        return (
            f"{self._describe_probability('The line is the average probability')} Large points "
            "are the curve plus the mean residual in each bin of rows, ± 1.96 standard errors. "
            "Small points are the rows."
        )

    def _build_outcome_marks(
        self, plot_data: PlotData, x: Floats, jittered_x: Floats
    ) -> tuple[list[Mark], Axis]:
        """Build each row's proportion if it has trials, or else rugs and binned proportions."""
        style, y = self.style, plot_data.y
        if plot_data.sizes is not None:
            marks = build_data_marks(plot_data, jittered_x, y, style, name="Observed proportion")
            row_count, points = len(plot_data.used_y), marks[0]
            if row_count <= MAX_PROPORTION_ROWS and isinstance(points, Points):
                interval = compute_wilson_interval(points.y, plot_data.sizes[:row_count])
                marks[0] = replace(points, y_interval=interval, label=BIN_LABEL)
            return marks, Axis(style.target)
        rugs, y_axis = self._build_rugs(plot_data, jittered_x)
        bins = RowBins(plot_data, x)
        proportions = bins.compute_means(y)
        interval = compute_wilson_interval(proportions, bins.sizes)
        binned = Points(bins.x, proportions, y_interval=interval, colour="ink", label=BIN_LABEL)
        return [*rugs, binned], y_axis

    def _build_rugs(self, plot_data: PlotData, x: Floats) -> tuple[list[Mark], Axis]:
        """Build the positive rows above 1 and the others below 0, and an axis that holds them."""
        y, margin = plot_data.y, 2 * RUG_GAP + RUG_HEIGHT
        distance = RUG_GAP + RUG_HEIGHT * (0.5 + compute_jitter(plot_data, RUG_JITTER_STEP))
        rugs = build_data_marks(plot_data, x, y + (2 * y - 1) * distance, self.style, 0.5)
        rugs[0] = replace(rugs[0], colour="muted")
        return rugs, Axis(self.style.target, limits=(-margin, 1 + margin))


class CategoryPanels(ClassPanels):
    """Every `fitted` and term is levels × rows. A level's colour is its index."""

    @override
    def build_curve_panel(
        self, plot_data: PlotData, curve: Curve, extra_marks: Sequence[Mark]
    ) -> Panel:
        panel = self.build_effect_panel(plot_data, curve, np.empty(0), extra_marks)
        level_count, bins = len(curve.mean), RowBins(plot_data, plot_data.axis_coordinates)
        offsets = 0.72 * ((np.arange(level_count) + 0.5) / level_count - 0.5)
        proportions = [
            Points(
                bins.x + offsets[level] * bool(panel.x.categories),
                bins.compute_means(plot_data.y == level),
                colour=level,
                shape=get_level_shape(level),
            )
            for level in range(level_count if level_count <= MAX_BINNED_LEVELS else 0)
        ]
        return replace(panel, marks=(*panel.marks, *proportions), height=3)

    @override
    def describe_curve_panel(self) -> str:
        is_binned = len(self.style.plot_target.levels) <= MAX_BINNED_LEVELS
        points = " Large points are the observed proportions in bins of rows." * is_binned
        return self.describe_effect_panels() + points

    @override
    def build_observed_panel(self, plot_data: PlotData, fitted_values: Floats) -> Panel:
        style, y = self.style, plot_data.y
        x = fitted_values[y.astype(int), np.arange(len(y))]
        marks = self._build_level_points(
            plot_data,
            x,
            y + 0.6 * compute_jitter(plot_data),
            fitted_values.argmax(axis=0),
            "Predicted ",
        )
        x_axis = Axis("Predicted probability of the observed class", limits=(-0.02, 1.02))
        y_axis = Axis(f"Observed {style.target_name}", categories=style.plot_target.levels)
        return Panel(tuple(marks), x_axis, y_axis, height=3)

    @override
    def describe_observed_panel(self) -> str:
        return "each row's probability of its observed class, coloured by its most probable class"

    @override
    def build_effect_panel(
        self, plot_data: PlotData, curve: Curve, fitted_values: Floats, extra_marks: Sequence[Mark]
    ) -> Panel:
        bands, lines = self._build_probability_marks(plot_data, curve)
        level_count, y = len(curve.mean), plot_data.y
        height = min(RUG_HEIGHT, MAX_TOTAL_RUG_HEIGHT / level_count)
        depth = RUG_GAP + height * (y + 0.5 + 0.7 * compute_jitter(plot_data, RUG_JITTER_STEP))
        rugs = [
            replace(mark, label="", size=0.45)
            if index < level_count and isinstance(mark, Points)
            else mark
            for index, mark in enumerate(
                self._build_level_points(plot_data, compute_jittered_x(plot_data), -depth, y)
            )
        ]
        y_axis = Axis(self.style.target, limits=(-2 * RUG_GAP - height * level_count, 1 + RUG_GAP))
        return Panel((*bands, *extra_marks, *lines, *rugs), build_plot_axis(plot_data), y_axis)

    @override
    def describe_effect_panels(self) -> str:
        line = self._describe_probability("Each line is the posterior mean probability of a class")
        return f"{line} The strips below show the rows of each class."

    @override
    def build_residual_panels(
        self, plot_data: PlotData, x: Floats, fitted_values: Floats, x_axis: Axis
    ) -> list[Panel]:
        """A class has no residual."""
        return []


class RowBins:
    """The fitted rows in bins of about equal size along `x`. Equal values share a bin.

    `sizes` holds each bin's number of trials, and `x` its mean position.
    """

    def __init__(self, plot_data: PlotData, x: Floats) -> None:
        row_count = len(plot_data.used_y)
        self._weights = (
            np.ones(row_count) if plot_data.sizes is None else plot_data.sizes[:row_count]
        )
        sample = x[: row_count : row_count // MAX_QUANTILE_ROWS + 1]
        bin_count = int(np.clip(math.sqrt(row_count) / 2, MIN_BINS, MAX_BINS))
        edges = np.unique(sample)
        if plot_data.input and plot_data.input.levels and x is plot_data.axis_coordinates:
            edges = plot_data.grid
        elif len(edges) > bin_count:
            levels = np.arange(1, bin_count) / bin_count
            edges = np.unique(np.quantile(sample, levels, method="lower"))
        self._indices: Integers = np.searchsorted(edges, x[:row_count])
        sizes = np.bincount(self._indices, self._weights)
        self._is_filled = sizes > 0
        self.sizes = sizes[self._is_filled]
        self.x = self.compute_means(x)

    def compute_means(self, values: Floats) -> Floats:
        """Average `values`, one for each plotted row, over the trials in each bin."""
        totals = np.bincount(self._indices, self._weights * values[: len(self._weights)])
        return totals[self._is_filled] / self.sizes


def get_level_shape(level: int) -> Shape:
    """Return a shape that differs between two levels with the same colour."""
    return LEVEL_SHAPES[(level + level // len(LIGHT.models)) % len(LEVEL_SHAPES)]


def build_level_line(x: Floats, y: Floats, level: int, name: str) -> Line:
    stroke: Stroke = "solid" if level < len(LIGHT.models) else "dotted"
    return Line(x, y, colour=level, stroke=stroke, label=name)


def compute_wilson_interval(proportions: Floats, sizes: Floats) -> tuple[Floats, Floats]:
    """Compute the 95% score interval of each of `proportions`, observed in `sizes` trials."""
    weight = NORMAL_QUANTILE**2 / sizes
    centre = (proportions + weight / 2) / (1 + weight)
    half_width = np.sqrt(weight * proportions * (1 - proportions) + weight**2 / 4) / (1 + weight)
    return centre - half_width, centre + half_width
