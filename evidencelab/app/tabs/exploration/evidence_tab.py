"""The Evidence tab: how the evidence depends on the hyperparameters and on a model's size."""

import math
from collections.abc import Callable
from copy import replace
from dataclasses import dataclass
from typing import Any

from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QCheckBox, QPushButton, QWidget

from evidencelab.app.state.session import Session
from evidencelab.app.tabs.exploration.base import ExplorationTab, populate_combo_box
from evidencelab.app.tabs.exploration.slider_row import format_plain_name
from evidencelab.app.views.figure_view import FigureView
from evidencelab.app.widgets.combo_box import ComboBox
from evidencelab.app.widgets.controls import SegmentedControl, describe_widget
from evidencelab.app.widgets.progress_bar import ProgressBar
from evidencelab.app.widgets.theme import set_style_kind
from evidencelab.figures.builders import evidence
from evidencelab.figures.builders.fit import (
    DEFAULT_LAYERS,
    build_fit_figure,
    build_observed_figure,
    has_partial_fit,
)
from evidencelab.figures.elements import Figure, Mark, Marker, Rule
from evidencelab.study.exploration.coordinates import get_settings
from evidencelab.study.exploration.evidence_grids import (
    Surface,
    choose_default_axes,
    choose_default_index,
    compute_evidence_surface,
)
from evidencelab.study.exploration.size_sweep import SIZE_OPTIONS, choose_default_family
from evidencelab.study.progress import run_with_progress
from evidencelab.study.result import ModelResult

MIN_WIDTH_FOR_LIVE_VIEW = 1_300
MAX_DEFAULT_PROFILES = 4
MARKER_HANDLE, MARKER_LABEL = "setting", "Setting"
VIEW_TEXTS = {
    "profiles": ("Profiles", "The evidence along each hyperparameter."),
    "map": ("Map", "The evidence over two hyperparameters. Drag the point to move the fit."),
    "split": ("Penalty", "The evidence as the fit to the data less a complexity penalty."),
    "sweep": ("Size", "Evidence, BIC and leave-one-out across degrees or numbers of RBFs."),
}


@dataclass(frozen=True)
class FigureRequest:
    """A figure builder with its arguments and the controls that set them.

    `panel_parameters` has the hyperparameter index on each panel's x axis. `axes` has the two
    hyperparameter indices of a map.
    """

    builder: Callable[..., Figure]
    arguments: tuple[Any, ...]
    controls: tuple[QWidget, ...] = ()
    panel_parameters: tuple[int, ...] = ()
    axes: tuple[int, int] | None = None


class EvidenceTab(ExplorationTab):
    title = "Evidence"

    def __init__(self, session: Session, parent: QWidget | None = None) -> None:
        labels, tooltips = (
            {key: view_texts[index] for key, view_texts in VIEW_TEXTS.items()} for index in (0, 1)
        )
        super().__init__(session, SegmentedControl("View", labels, tooltips), parent)
        self.profile_combo = self.add_combo_box("Profile", "The hyperparameter to profile.")
        self.split_combo = self.add_combo_box("Vary", "The hyperparameter to vary.")
        self.x_axis_combo = self.add_combo_box("x axis", "The horizontal hyperparameter.")
        self.y_axis_combo = self.add_combo_box("y axis", "The vertical hyperparameter.")
        self.family_combo = self.add_combo_box("Size", "What to sweep, on this model's inputs.")
        self.full_range_checkbox = describe_widget(
            QCheckBox("Whole range"), "Whole range", "Map all that was searched, not only the peak."
        )
        self.progress_bar = describe_widget(ProgressBar(maximum=100), "Progress of the plot")
        self.progress_bar.setFixedWidth(70)
        self.stop_button = set_style_kind(
            describe_widget(QPushButton(), "Stop or resume the plot"), "link"
        )
        self.controls_layout.addWidget(self.full_range_checkbox)
        self.controls_layout.addStretch()
        self.controls_layout.addWidget(self.progress_bar)
        self.controls_layout.addWidget(self.stop_button)
        self.plot = FigureView(session)
        self.plots_layout.addWidget(self.plot, 6)
        self.plots_layout.addWidget(self.live_view, 5)
        self.live_view.uses_short_title = True
        self._controls = (
            self.profile_combo,
            self.split_combo,
            self.x_axis_combo,
            self.y_axis_combo,
            self.family_combo,
            self.full_range_checkbox,
        )
        self.set_tab_chain((*self._controls, self.stop_button, self.plot, self.live_view))

        self._request: FigureRequest | None = None
        self._last_job: object = None
        self._figure: Figure | None = None
        self._surface: Surface | None = None
        self._is_running = False
        self._set_running(False)
        self.full_range_checkbox.clicked.connect(self.apply_choice)
        self.stop_button.clicked.connect(self._on_stop_clicked)
        self.plot.resized.connect(self._on_plot_resized)
        self.plot.marker_moved.connect(self._on_marker_dragged)
        self.plot.marker_released.connect(self._on_marker_dragged)
        self.explorer.values_changed.connect(self._show_marked_figure)
        self.explorer.model_replaced.connect(self._on_model_replaced)

    def refresh_content(self) -> None:
        run, fit = self.session.run, self.explorer.fit
        request = self._request = self._create_request(fit) if fit else None
        for control in self._controls:
            control.setVisible(request is not None and control in request.controls)
        self._update_live_view_visibility()
        run, fit = self.session.run, self.explorer.fit
        is_partial = (
            run and fit and has_partial_fit(run.result.setup, fit)
        )  # too wide for this view
        self.live_view.track_builder(
            build_observed_figure if is_partial else build_fit_figure, DEFAULT_LAYERS
        )
        self._figure = None
        if run is None or fit is None or request is None:
            self._set_running(False)
            self.plot.build_figure(evidence.build_profiles_figure)
        elif self._is_running and self._last_job == (run, fit.spec, request):
            self._stop_job()  # only Session.stop_study re-emits an unchanged run
        else:
            self._last_job = run, fit.spec, request
            self._start_job(fit, request)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._update_live_view_visibility()

    def _on_plot_resized(self) -> None:
        if self.explorer.is_usable and not self.session.is_busy:
            self._show_marked_figure()

    def _create_request(self, fit: ModelResult) -> FigureRequest:
        labels = [format_plain_name(hyperparameter) for hyperparameter in fit.hyperparameters]
        axes = choose_default_axes(fit)
        for combo, default_index in zip(
            (self.x_axis_combo, self.y_axis_combo), axes or (0, 0), strict=True
        ):
            populate_combo_box(combo, labels, default_index)
        request_factories = {
            "profiles": self._create_profiles_request,
            "map": self._create_map_request,
            "split": self._create_split_request,
            "sweep": self._create_sweep_request,
        }
        return request_factories[self.view_selector.value](fit)

    def _create_profiles_request(self, fit: ModelResult) -> FigureRequest:
        """Default to one profile above `MAX_DEFAULT_PROFILES`, where all are small and slow."""
        labels = [format_plain_name(hyperparameter) for hyperparameter in fit.hyperparameters]
        exceeds_limit = len(labels) > MAX_DEFAULT_PROFILES
        populate_combo_box(
            self.profile_combo,
            ["All", *labels],
            1 + self.x_axis_combo.currentIndex() if exceeds_limit else 0,
        )
        index = self.profile_combo.currentIndex() - 1
        panel_parameters = (index,) if index >= 0 else tuple(evidence.select_profile_indices(fit))
        arguments = (index,) if index >= 0 else ()
        controls = (self.profile_combo,) if labels else ()
        return FigureRequest(evidence.build_profiles_figure, arguments, controls, panel_parameters)

    def _create_map_request(self, fit: ModelResult) -> FigureRequest:
        if len(fit.hyperparameters) < 2:
            return FigureRequest(evidence.build_surface_figure, ())
        if self.x_axis_combo.currentIndex() == self.y_axis_combo.currentIndex():
            combo_to_advance = (
                self.x_axis_combo if self.y_axis_combo.hasFocus() else self.y_axis_combo
            )
            combo_to_advance.setCurrentIndex(
                (combo_to_advance.currentIndex() + 1) % combo_to_advance.count()
            )
        axes = self.x_axis_combo.currentIndex(), self.y_axis_combo.currentIndex()
        controls = self.x_axis_combo, self.y_axis_combo, self.full_range_checkbox
        return FigureRequest(
            evidence.build_surface_figure,
            (axes, self.full_range_checkbox.isChecked()),
            controls,
            axes=axes,
        )

    def _create_split_request(self, fit: ModelResult) -> FigureRequest:
        if not fit.get_hyperparameters("sigma_w"):
            return FigureRequest(evidence.build_split_figure, ())
        labels = [format_plain_name(hyperparameter) for hyperparameter in fit.hyperparameters]
        populate_combo_box(self.split_combo, labels, choose_default_index(fit) or 0)
        index = self.split_combo.currentIndex()
        return FigureRequest(
            evidence.build_split_figure, (index,), (self.split_combo,), (index, index)
        )

    def _create_sweep_request(self, fit: ModelResult) -> FigureRequest:
        family_names = list(SIZE_OPTIONS)
        populate_combo_box(
            self.family_combo,
            [size.label for size in SIZE_OPTIONS.values()],
            family_names.index(choose_default_family(fit)),
        )
        return FigureRequest(
            evidence.build_sweep_figure,
            (family_names[self.family_combo.currentIndex()],),
            (self.family_combo,),
        )

    def _update_live_view_visibility(self) -> None:
        """Show the live fit beside the map, and beside other plots if the tab is wide."""
        request = self._request
        is_wide = self.width() >= MIN_WIDTH_FOR_LIVE_VIEW
        self.live_view.setVisible(request is not None and (is_wide or request.axes is not None))
        self.sliders.set_fit_plot_visible(not self.live_view.isHidden())

    def _start_job(self, fit: ModelResult, request: FigureRequest) -> None:
        def on_figure_built(figure: Figure) -> None:
            self._set_running(False)
            self._figure, self._surface = figure, None
            if request.axes and (run := self.session.run):
                full_range = request.arguments[1]
                self._surface = compute_evidence_surface.get_cached(
                    run, fit.spec, *request.axes, full_range
                )
            self._show_marked_figure()
            self.explorer.precompute_table()

        def on_job_failed(error: Exception) -> None:
            self._set_running(False)
            self.plot.show_message(str(error))

        def on_progress(fraction: float) -> None:
            self._set_running(True, show_progress=True)
            self.progress_bar.setValue(round(100 * fraction))

        self._set_running(True)
        if all(panel.message for panel in self.plot.canvas.figure.panels):
            self.plot.show_message("Working…")
        else:
            self.plot.set_stale(True)
        arguments = request.builder, fit.spec, *request.arguments
        self.session.submit_job(
            id(self.plot),
            run_with_progress,
            *arguments,
            on_success=on_figure_built,
            on_failure=on_job_failed,
            on_progress=on_progress,
        )

    def _set_running(self, is_running: bool, show_progress: bool = False) -> None:
        """Set the job state; to avoid flicker, `show_progress` awaits the first report."""
        self._is_running = is_running
        self.progress_bar.setVisible(show_progress)
        self.stop_button.setText("Stop")
        self.stop_button.setVisible(show_progress)

    def _stop_job(self) -> None:
        self.session.dispatcher.cancel_job(("run", id(self.plot)), grace_seconds=0.2)
        self._set_running(False)
        self.plot.show_message("Stopped. Choose Resume to compute this plot.")
        self.stop_button.setText("Resume")
        self.stop_button.show()

    def _on_stop_clicked(self) -> None:
        if self._is_running:
            self._stop_job()
        else:
            self.apply_choice()

    def _on_model_replaced(self) -> None:
        self._figure = None
        combos: tuple[ComboBox, ...] = (
            self.profile_combo,
            self.split_combo,
            self.x_axis_combo,
            self.y_axis_combo,
            self.family_combo,
        )
        for combo in combos:
            combo.clear()

    def _on_marker_dragged(self, handle: str, x: float, y: float) -> None:
        fit, axes = self.explorer.fit, self._request and self._request.axes
        if fit and axes and self._surface and self._figure:
            values = self._surface.interpolate_values(fit, axes, x, y)
            self.explorer.set_values(dict(enumerate(values)), pin_indices=axes)

    def _show_marked_figure(self) -> None:
        """Show the figure with the slider values marked on it."""
        figure, request = self._figure, self._request
        if figure is None or request is None:
            return
        values, marks = get_settings(self.explorer.hyperparameters), list[Mark]()
        if request.axes and (surface := self._surface):
            x, y = (
                min(max(values[index], grid[0]), grid[-1])
                for index, grid in zip(request.axes, (surface.x, surface.y), strict=True)
            )
            is_inside = (x, y) == tuple(values[index] for index in request.axes)
            label = (
                f"{MARKER_LABEL} (drag it)"
                if is_inside or not self.explorer.values
                else "Off the map"
            )
            marks = [Marker(x, y, shape="circle", colour="bad", handle=MARKER_HANDLE, label=label)]
        elif self.explorer.values:
            rule = Rule(stroke="solid", colour="bad", label=MARKER_LABEL, sets_view=False)
            marks = [replace(rule, x=values[index]) for index in request.panel_parameters]
        panels = list(figure.panels)
        for panel_index, (panel, mark) in enumerate(zip(figure.panels, marks, strict=False)):
            panels[panel_index] = replace(panel, marks=(*panel.marks, mark))
        # The live view beside the map already names the model, so a short title suffices.
        title = "Evidence map" if request.axes else figure.title
        is_tall = self.plot.height() > 0.7 * self.plot.width()
        column_count = math.ceil(len(panels) / 3) if is_tall else figure.columns
        self.plot.show_built_figure(
            replace(figure, panels=tuple(panels), title=title, columns=column_count)
        )
