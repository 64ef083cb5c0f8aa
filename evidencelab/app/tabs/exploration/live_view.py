"""A plot of the fit that updates with the slider values."""

from collections.abc import Callable
from copy import replace
from typing import Any

from PySide6.QtCore import Signal
from PySide6.QtGui import QShowEvent

from evidencelab.app.state.exploration_state import ExplorationState
from evidencelab.app.views.figure_view import FigureView
from evidencelab.figures.axis_limits import View, apply_views, compute_default_views
from evidencelab.figures.builders.fit import (
    DEFAULT_LAYERS,
    Layers,
    assemble_curve_figure,
    assemble_observed_figure,
    build_fit_figure,
    build_observed_figure,
    get_persistent_lines,
    has_partial_fit,
)
from evidencelab.figures.builders.groups import has_group_term
from evidencelab.figures.builders.panels.style import PLUG_IN_NOTE, ModelStyle
from evidencelab.figures.elements import Figure, Mark
from evidencelab.study.averaging import AVERAGE
from evidencelab.study.exploration.coordinates import Values, get_settings
from evidencelab.study.exploration.curve_levels import is_plotted_by_level, list_curve_options
from evidencelab.study.exploration.curves import PlotData
from evidencelab.study.exploration.ratio_table import PlugInFit


class LiveView(FigureView):
    """Plot that redraws as the explorer's hyperparameter values change.

    The basic fit figure is assembled on the GUI thread from the explorer's plug-in fits, and
    rebuilt in full when the explorer is idle. Other figures are built in a worker, one request at a
    time, with the latest values.
    """

    plug_in_shown = Signal(bool)
    """Emitted with each figure: whether it is a plug-in fit, not the hyperparameter average."""

    def __init__(self, explorer: ExplorationState) -> None:
        super().__init__(explorer.session)
        self.explorer = explorer
        self.uses_short_title = False
        """Whether the title is truncated to the model's name."""
        self._builder: Callable[..., Figure] = build_fit_figure
        self._arguments: tuple[Any, ...] = (DEFAULT_LAYERS,)
        self._use_average = self._request_pending = self._needs_refresh = False
        self._prefers_plug_in = False
        self._optimum_view: tuple[object, View] | None = None
        self._static_marks: list[Mark] = []
        explorer.model_replaced.connect(self._reset_optimum_view)
        explorer.values_changed.connect(self._on_values_changed)
        explorer.values_evaluated.connect(self._draw_plug_in)
        explorer.became_idle.connect(self._on_explorer_idle)

    def track_builder(
        self, builder: Callable[..., Figure], *args: Any, use_average: bool = False
    ) -> None:
        """Show `builder(run, model, values, *args)`, now and whenever the values change."""
        self._builder, self._arguments, self._use_average = builder, args, use_average
        self._needs_refresh = not self.isVisible()
        if self.session.run is None:
            self.build_figure(builder)
        elif not self._needs_refresh:
            self.show_pending_state()
            self._request_figure()

    def set_plug_in(self, enabled: bool) -> None:
        """Choose between the plug-in fit and the average while the sliders are at the optimum."""
        self._prefers_plug_in = enabled
        if self.explorer.is_usable:
            self.track_builder(self._builder, *self._arguments, use_average=self._use_average)

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        if self._needs_refresh and self.explorer.is_usable:
            self.track_builder(self._builder, *self._arguments, use_average=self._use_average)

    @property
    def _layers(self) -> Layers | None:
        """The current layers, or None if the figure needs more than a plug-in fit."""
        run, fit = self.session.run, self.explorer.fit
        if not (run and fit) or has_group_term(fit) or list_curve_options(fit):
            return None
        if self._builder is build_fit_figure:
            setup = run.result.setup
            if has_partial_fit(setup, fit) or is_plotted_by_level(setup, fit):
                return None
        elif self._builder is not build_observed_figure:
            return None
        layers: Layers = self._arguments[0]
        return None if layers.bases or layers.prior_draws else layers

    def _on_values_changed(self) -> None:
        if not self.isVisible():
            self._needs_refresh = True
            return
        self.set_stale(True)
        if self._layers and self.explorer.values:
            self.session.dispatcher.cancel_job(("run", id(self)))
            self._request_pending = False
        elif not self._request_pending:
            self._request_figure()

    def _draw_plug_in(self, values: Values, plot_data: PlotData, plug_in: PlugInFit) -> None:
        run, layers = self.session.run, self._layers
        if not (run and layers and self.explorer.values and self.isVisible()):
            return
        fit_style = ModelStyle.from_result(run.result, plot_data.target, self.session.focus, values)
        is_fit = self._builder is build_fit_figure
        if is_fit and plot_data.input and plug_in.curve:
            figure = assemble_curve_figure(
                plot_data,
                plug_in.curve,
                plug_in.fitted,
                fit_style,
                layers,
                self._static_marks,
                plug_in.noise,
            )
        else:
            figure = assemble_observed_figure(plot_data, plug_in.fitted, fit_style, layers)
            figure = replace(figure, name="fit") if is_fit else figure
        self._display_figure(figure, values)

    def _on_explorer_idle(self) -> None:
        if self._layers and self.explorer.values and self.isVisible():
            self._request_figure()

    def _request_figure(self) -> None:
        values = self.explorer.values
        model = AVERAGE if self._use_average and values is None else self.session.focus

        def on_figure_built(figure: Figure) -> None:
            self._request_pending = False
            self._static_marks = get_persistent_lines(figure)
            self._display_figure(figure, values)
            if values != self.explorer.values:
                self._request_figure()

        def on_job_failed(error: Exception) -> None:
            self._request_pending = False
            self.show_message(str(error))

        self._request_pending = True
        is_plug_in = values is not None or (self._prefers_plug_in and model != AVERAGE)
        drawn_values = get_settings(self.explorer.hyperparameters) if is_plug_in else ()
        arguments = model, drawn_values or None, *self._arguments
        self.session.submit_job(
            id(self),
            self._builder,
            *arguments,
            on_success=on_figure_built,
            on_failure=on_job_failed,
            urgent=True,
        )

    def _display_figure(self, figure: Figure, values: Values | None) -> None:
        """Show `figure` with the optimum's axis limits, so that only the fit moves."""
        first_panel = figure.panels[0]
        axes = figure.name, first_panel.x, first_panel.y
        if values is None:
            self._optimum_view = (
                (axes, compute_default_views(figure)[0])
                if self._builder in (build_fit_figure, build_observed_figure)
                else None
            )
        elif self._optimum_view and self._optimum_view[0] == axes:
            (fixed_panel,) = apply_views(
                replace(figure, panels=(first_panel,)), [self._optimum_view[1]]
            ).panels
            figure = replace(figure, panels=(fixed_panel, *figure.panels[1:]))
        if self.uses_short_title:
            figure = replace(figure, title=figure.title.partition(": ")[0])
        self.show_built_figure(figure)
        self.plug_in_shown.emit(PLUG_IN_NOTE in figure.caption)
        self.set_stale(values != self.explorer.values)

    def _reset_optimum_view(self) -> None:
        self._optimum_view, self._static_marks = None, []
