"""Panels for continuous targets and counts, and the marks that every target type uses."""

import math
from collections.abc import Sequence
from copy import replace
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from evidencelab.arrays import Flags, Floats
from evidencelab.data.target_type import TargetType
from evidencelab.figures.builders.panels.axes import build_input_axis
from evidencelab.figures.builders.panels.style import Layers, ModelStyle
from evidencelab.figures.elements import Axis, Band, HeatMap, Line, Mark, Panel, Points, Rule, Shape
from evidencelab.formatting import format_list, format_number
from evidencelab.inference.prediction import Prediction
from evidencelab.study.exploration.curves import PlotData
from evidencelab.study.exploration.plot_target import INTERVAL_LEVEL, Curve

MAX_FOREGROUND_POINTS = 5_000
"""Above this count, points are drawn under the bands, which they would otherwise hide."""
MAX_TURNING_POINTS = 50
LIMIT_STYLES: dict[int, tuple[Shape, str]] = {
    -1: ("triangle_down", "Below this limit"),
    1: ("triangle", "Above this limit"),
}


@dataclass(frozen=True, eq=False)
class SurfaceData:
    """The grid (`x`, `y`) over two inputs, and each plotted row's position on their axes."""

    x: Floats
    y: Floats
    row_x: Floats
    row_y: Floats
    x_axis: Axis
    y_axis: Axis


@dataclass(frozen=True)
class MeasurementPanels:
    """Builds the panels of one model. Every `fitted` has a value for each row of `plot_data`."""

    style: ModelStyle
    layers: Layers
    surface_name: ClassVar[str] = "response surface"

    def build_curve_panel(
        self, plot_data: PlotData, curve: Curve, extra_marks: Sequence[Mark]
    ) -> Panel:
        """Plot `curve`, which is evaluated at `plot_data.grid`, with the rows."""
        x_axis, used_y = build_plot_axis(plot_data), plot_data.used_y
        lower_marks, upper_marks = self._build_curve_marks(plot_data, curve)
        fit_marks = [*lower_marks, *extra_marks]
        size = 0.65 if is_oscillating(curve.mean) else 1.0
        x = compute_jittered_x(plot_data)
        points = build_data_marks(plot_data, x, plot_data.y, self.style, size)
        is_dense = len(plot_data.y) > MAX_FOREGROUND_POINTS
        marks = (*(points + fit_marks if is_dense else fit_marks + points), *upper_marks)
        return Panel(marks, x_axis, self.style.build_axis(used_y), height=3)

    def describe_curve_panel(self) -> str:
        return self._describe_bands(self._curve_subjects)

    def build_observed_panel(self, plot_data: PlotData, fitted_values: Floats) -> Panel:
        style, used_y = self.style, plot_data.used_y
        bounds = np.array([used_y.min(), used_y.max()])
        if style.plot_target.target_type is TargetType.COUNT:  # counts spread far beyond any mean
            used_fitted = fitted_values[: len(used_y)]
            margin = 0.05 * (np.ptp(used_fitted) or used_fitted.max())
            bounds = np.array([max(used_fitted.min() - margin, 0), used_fitted.max() + margin])
        marks = (
            *build_data_marks(plot_data, fitted_values, plot_data.y, style),
            Line(bounds, bounds, colour=style.colour, label="Perfect prediction"),
        )
        x_axis, y_axis = (
            style.build_axis(used_y, prefix) for prefix in ("Predicted ", "Observed ")
        )
        return Panel(marks, x_axis, y_axis, height=3)

    def describe_observed_panel(self) -> str:
        return f"each row's {self.style.target} against its prediction"

    def build_effect_panel(
        self, plot_data: PlotData, curve: Curve, fitted_values: Floats, extra_marks: Sequence[Mark]
    ) -> Panel:
        """Plot the partial dependence `curve` with the rows' partial residuals."""
        effect, y = plot_data.interpolate_curve(curve.mean), plot_data.y
        partial = (
            effect * (y / fitted_values)
            if self.style.is_multiplicative
            else effect + y - fitted_values
        )
        lower_marks, upper_marks = self._build_curve_marks(plot_data, curve)
        points = build_data_marks(
            plot_data, compute_jittered_x(plot_data), partial, self.style, 0.6, "Partial residuals"
        )
        marks = (*lower_marks, *points, *extra_marks, *upper_marks)
        return Panel(marks, build_plot_axis(plot_data), self.style.build_axis(plot_data.used_y))

    def describe_effect_panels(self) -> str:
        residual = "plus each row's residual"
        if self.style.is_multiplicative:
            residual = "times each row's ratio to its fit"
        bands = self._describe_bands(self._effect_subjects)
        return f"{bands} Points are partial residuals: the curve {residual}."

    def build_residual_panels(
        self, plot_data: PlotData, x: Floats, fitted_values: Floats, x_axis: Axis
    ) -> list[Panel]:
        style, y = self.style, plot_data.y
        if style.build_axis(plot_data.used_y).scale == "log":
            ratios = build_data_marks(plot_data, x, y / fitted_values, style, size=0.8)
            return [Panel((Rule(y=1), *ratios), x_axis, Axis("Ratio to fit", "log"))]
        marks = (Rule(y=0), *build_data_marks(plot_data, x, y - fitted_values, style, size=0.8))
        return [Panel(marks, x_axis, Axis("Residual"))]

    def build_surface_panels(
        self, plot_data: PlotData, surface: SurfaceData, prediction: Prediction
    ) -> list[Panel]:
        """Plot `prediction`, whose rows are the cells of `surface` with x varying fastest."""
        style, (low, high) = self.style, prediction.interval(INTERVAL_LEVEL, "function")
        points = build_data_marks(plot_data, surface.row_x, surface.row_y, style, size=0.5)
        panels = []
        for title, label, values in (
            (style.centre_label, style.target, prediction.mean),
            ("Uncertainty", f"± for {self._curve_subjects[0]} (95%)", (high - low) / 2),
        ):
            heat_map = HeatMap(
                surface.x,
                surface.y,
                values.reshape(len(surface.y), len(surface.x)),
                label=label,
                contours=tuple(np.linspace(values.min(), values.max(), 8)[1:-1]),
            )
            marks = (heat_map, *(replace(mark, sets_view=False) for mark in points))
            panels.append(Panel(marks, surface.x_axis, surface.y_axis, title))
        return panels

    def describe_surface_panels(self, x_name: str, y_name: str) -> str:
        return (
            f"{self.style.target} over {x_name} and {y_name}, and half the width of "
            f"{self._curve_subjects[0]}'s 95% interval."
        )

    @property
    def _curve_subjects(self) -> tuple[str, str]:
        """What the inner and the outer band are intervals for."""
        target = self.style.plot_target
        if target.target_type is not TargetType.COUNT:
            return "the function", "a new observation"
        if not target.size_column:
            return "the mean", "a new count"
        return (
            "the rate",
            f"a new row with {target.size_column} = {format_number(target.median_size)}",
        )

    @property
    def _effect_subjects(self) -> tuple[str, str]:
        if self.style.plot_target.target_type is TargetType.COUNT:
            return "the average", self._curve_subjects[1]
        return "the average", "a partial residual"

    def _build_curve_marks(
        self, plot_data: PlotData, curve: Curve
    ) -> tuple[list[Mark], list[Mark]]:
        """Return the marks to draw under the data points, and those to draw over them.

        Bands that extend far beyond the observed values are clipped, so that those remain legible.
        """
        style, layers, y = self.style, self.layers, plot_data.used_y
        low, high = float(y.min()), float(y.max())
        view_limits = (2 * low - high, 2 * high - low)
        if style.build_axis(y).scale == "log":
            view_limits = (low * math.sqrt(low / high), high * math.sqrt(high / low))
        band_specs = [
            (bounds, strong)
            for enabled, bounds, strong in (
                (layers.observation_band, curve.observation, False),
                (layers.function_band, curve.function, True),
            )
            if enabled and bounds
        ]
        bands: list[Mark] = [
            Band(
                *expand_segments(plot_data, *bounds),
                strong=strong,
                label=f"95% {'credible' if strong else 'prediction'} band",
                colour=style.colour,
            )
            for bounds, strong in band_specs
        ]
        mean = Line(
            *expand_segments(plot_data, curve.mean),
            stroke="thin" if is_oscillating(curve.mean) else "solid",
            colour=style.colour,
            label=style.centre_label,
        )
        plotted = np.array([curve.mean, *(end for bounds, *_ in band_specs for end in bounds)])
        if view_limits[0] <= plotted.min() and plotted.max() <= view_limits[1]:
            return bands, [mean]
        x_extent = Line(plot_data.grid[[0, -1]], np.full(2, np.nan))
        y_extent = Line(np.full(2, np.nan), np.clip([plotted.min(), plotted.max()], *view_limits))
        clipped_marks = [replace(mark, sets_view=False) for mark in (*bands, mean)]
        return [x_extent, y_extent, *clipped_marks[:-1]], clipped_marks[-1:]

    def _describe_bands(self, subjects: tuple[str, str]) -> str:
        bands = [f"{subjects[0]} (darker)"] * self.layers.function_band
        bands += [f"{subjects[1]} (paler)"] * self.layers.observation_band
        shading = f", and the shading gives 95% intervals for {format_list(bands)}" * bool(bands)
        return f"The line is the posterior {self.style.centre_label.lower()}{shading}."


def is_oscillating(values: Floats) -> bool:
    """Whether a curve has so many turning points that a thick line would hide the data."""
    directions = np.sign(steps := np.diff(values))[np.abs(steps) > 1e-4 * np.ptp(values)]
    return int(np.count_nonzero(np.diff(directions))) > MAX_TURNING_POINTS


def build_plot_axis(plot_data: PlotData) -> Axis:
    assert plot_data.input is not None
    return build_input_axis(plot_data.input, plot_data.axis_coordinates)


def expand_segments(
    plot_data: PlotData, *curves: Floats, offsets: tuple[float, float] = (-0.36, 0.36)
) -> list[Floats]:
    """Return x and `curves`. A categorical input has a segment per level, separated by NaN."""
    steps = [*offsets, np.nan] if plot_data.input and plot_data.input.levels else [0.0]
    x = (plot_data.grid[:, None] + steps).ravel()
    return [x, *(np.repeat(values, len(steps)) for values in curves)]


def build_data_marks(
    plot_data: PlotData, x: Floats, y: Floats, style: ModelStyle, size: float = 1.0, name: str = ""
) -> list[Mark]:
    """Build the data points. A censored row is a triangle that points towards its true value."""
    used = slice(len(plot_data.used_y))
    label = ": ".join(filter(None, (name, style.describe_sample(plot_data))))
    points = Points(x[used], y[used], rows=plot_data.rows[used], label=label, size=size)
    marks: list[Mark] = [points]
    if (censoring := plot_data.censoring) is not None:
        marks = [select_points(points, censoring == 0)]
        for sign, (shape, limit_label) in LIMIT_STYLES.items():
            if (is_limit := censoring == sign).any():
                limits = select_points(points, is_limit)
                marks.append(
                    replace(limits, shape=shape, colour="bad", size=1.15 * size, label=limit_label)
                )
    return marks + build_excluded_marks(plot_data, x, y)


def select_points(points: Points, is_selected: Flags) -> Points:
    rows = None if points.rows is None else points.rows[is_selected]
    return replace(points, x=points.x[is_selected], y=points.y[is_selected], rows=rows)


def build_excluded_marks(plot_data: PlotData, x: Floats, y: Floats) -> list[Mark]:
    """Build rings for the excluded rows; distant ones do not extend the view."""
    row_count = len(plot_data.used_y)
    if row_count == len(plot_data.rows):
        return []
    return [
        Points(
            x[row_count:],
            y[row_count:],
            rows=plot_data.rows[row_count:],
            shape="ring",
            colour="muted",
            label="Excluded",
            sets_view=all(np.ptp(values) <= 2 * np.ptp(values[:row_count]) for values in (x, y)),
            screen_only=True,
        )
    ]


def compute_jitter(plot_data: PlotData, step: float = 0.6180339887) -> Floats:
    """Return a deterministic offset in [−½, ½) for each row; `step` selects the sequence."""
    return (plot_data.rows * step) % 1 - 0.5


def compute_jittered_x(plot_data: PlotData) -> Floats:
    """Return each row's x, with jitter for a categorical input."""
    if plot_data.input is None or not plot_data.input.levels:
        return plot_data.axis_coordinates
    return plot_data.axis_coordinates + 0.5 * compute_jitter(plot_data)
