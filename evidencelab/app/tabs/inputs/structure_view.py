"""The additive model's effects and interactions: a sentence, a table and a plot."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QPushButton, QSplitter, QVBoxLayout, QWidget

from evidencelab.app.state.session import Session, SessionState
from evidencelab.app.views.base_tab import BaseTab
from evidencelab.app.views.figure_view import FigureView
from evidencelab.app.views.table_view import TableView
from evidencelab.app.widgets.controls import Banner, Label, describe_widget
from evidencelab.app.widgets.progress_bar import ProgressBar
from evidencelab.figures.builders import structure as figures
from evidencelab.reports.tables import effects as tables
from evidencelab.reports.tables.base import ReportTable
from evidencelab.study.analyses.additive_fit import (
    describe_structure,
    get_additive_model,
    get_additive_structure,
    get_cached_additive_model,
)
from evidencelab.study.progress import run_with_progress
from evidencelab.study.run import Run

JOB_KEY = "additive"
SPLIT_SIZES = [3700, 6300]
COLUMN_LINES, ROW_LINES = 14, 16
"""The least width and height of a panel, in lines of text."""


@dataclass(frozen=True)
class StructurePage:
    label: str
    tooltip: str
    build_table: Callable[[Run], ReportTable]


PAGES = {
    "effects": StructurePage(
        "Effects",
        "How probable no, a linear and a nonlinear effect are. Select a row to plot from it.",
        tables.build_input_effects_table,
    ),
    "interactions": StructurePage(
        "Interactions",
        "How probable it is that one input's effect depends on another. Select a row to plot it.",
        partial(tables.build_input_interactions_table, min_row_count=None),
    ),
}


class StructureView(BaseTab):
    """Fits `additive` in a worker if the run has neither that model nor a stored fit of it."""

    title = "Effects and interactions"

    def __init__(self, session: Session, parent: QWidget | None = None) -> None:
        super().__init__(session, parent)
        self._page_key, self._grid_size = "effects", (0, 0)
        self._shown_run: Run | None = None
        self.headline_label = Label(wrap=True)
        self.rank_button = describe_widget(
            QPushButton("Rank the most probable structure"),
            "Rank the most probable structure",
            "Add these terms to the ranking as an ordinary model, which can be edited.",
        )
        self.rank_button.clicked.connect(self._add_structure)
        self.banner, self.progress_bar = Banner(), describe_widget(ProgressBar(), "Progress")
        self.plot, self.table = FigureView(session), TableView(footnotes=False)
        self.table.row_selected.connect(self._draw_figure)
        splitter = QSplitter(childrenCollapsible=False, handleWidth=8)
        splitter.addWidget(self.table)
        splitter.addWidget(self.plot)
        splitter.setSizes(SPLIT_SIZES)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 6, 0, 0)
        for widget in (self.headline_label, self.banner, self.progress_bar):
            layout.addWidget(widget)
        layout.addWidget(splitter, 1)
        self._resize_timer = QTimer(self, singleShot=True, interval=100)
        self._resize_timer.timeout.connect(self._on_plot_resized)
        self.plot.resized.connect(self._resize_timer.start)
        # The analysis is independent of the focused model, so a focus change must not cancel it.
        session.focus_changed.disconnect(self._invalidate_content)
        session.data_opened.connect(lambda: self._show_message("Fitting…"))
        self._show_message("Nothing has been fitted.")

    def refresh_content(self) -> None:
        session = self.session
        if (run := session.run) is None:
            self._show_message("Fitting…" if session.is_busy else "Nothing has been fitted.")
        elif not run.result.setup.inputs:
            self._show_message("This study has no inputs.")
        elif get_cached_additive_model(run):
            self._show_structure()
        elif session.is_searching:
            self._show_message("The effects appear when the search ends.")
        elif session.state is SessionState.STOPPED:
            self._show_start_prompt()
        else:
            self._fit_model()

    def mark_stale(self) -> None:
        super().mark_stale()
        self._shown_run = None
        self.table.set_stale(True)
        self.headline_label.setEnabled(False)
        self.rank_button.setEnabled(False)

    def show_page(self, key: str) -> None:
        self._page_key = key
        if self._shown_run:
            self.table.show_table(PAGES[key].build_table(self._shown_run), "There are no pairs.")
            self._draw_figure()

    def _fit_model(self) -> None:
        self._show_message("Weighing every combination of lines, curves and interactions…")
        self.banner.show_message(
            "Fitting the additive model…", "info", {"Stop": self._show_start_prompt}
        )
        self.progress_bar.setValue(0)
        self.progress_bar.show()
        self.session.submit_job(
            JOB_KEY,
            run_with_progress,
            get_additive_model,
            on_success=lambda _: self._show_structure(),
            on_failure=lambda error: self._show_message(str(error)),
            on_progress=lambda fraction: self.progress_bar.setValue(round(100 * fraction)),
        )

    def _show_start_prompt(self) -> None:
        self._show_message("The effects appear once the additive model is fitted.")
        self.banner.show_message(
            "The additive model has not been fitted.", "info", {"Fit it": self._fit_model}
        )

    def _show_message(self, message: str) -> None:
        self.session.dispatcher.cancel_job(("run", JOB_KEY))
        self._shown_run = None
        self.banner.clear()
        for widget in (self.progress_bar, self.headline_label, self.table):
            widget.hide()
        self.rank_button.setEnabled(False)
        self.plot.show_message(message)

    def _show_structure(self) -> None:
        self._shown_run = run = self.session.run
        assert run is not None
        self.banner.clear()
        self.progress_bar.hide()
        self.headline_label.set_text(describe_structure(run))
        self.headline_label.show()
        self.table.show()
        self.headline_label.setEnabled(True)
        self.rank_button.setEnabled(True)
        self.show_page(self._page_key)

    def _compute_grid_size(self) -> tuple[int, int]:
        line_height = self.fontMetrics().height()
        return (
            int(min(max(self.plot.width() / (COLUMN_LINES * line_height), 1), 4)),
            int(max(self.plot.height() / (ROW_LINES * line_height), 1)),
        )

    def _on_plot_resized(self) -> None:
        if self._compute_grid_size() != self._grid_size:
            self._draw_figure()

    def _draw_figure(self) -> None:
        if self._shown_run is None:
            return
        self._grid_size, key = self._compute_grid_size(), self.table.selected_key
        if self._page_key == "effects":
            self.plot.build_figure(figures.build_input_effects_figure, key, self._grid_size)
        else:
            self.plot.build_figure(figures.build_input_interactions_figure, key, False)

    def _add_structure(self) -> None:
        if self._shown_run:
            rank_model(self.session, get_additive_structure(self._shown_run).spec)


def rank_model(session: Session, spec: str) -> None:
    """Add `spec` to the ranking, or focus it if it is already there under any spelling."""
    if session.run is None:
        return
    settings = session.run.result.settings
    for existing_spec in settings.models or ():
        if settings.parse_spec(existing_spec) == settings.parse_spec(spec):
            session.set_focus(existing_spec)
            session.message_posted.emit("That model is already in the ranking.")
            return
    session.add_model(spec)
