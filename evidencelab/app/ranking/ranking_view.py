"""The ranking table, including pending and failed models."""

from copy import replace
from functools import partial

from PySide6.QtCore import QEvent, QModelIndex, QObject, Qt, QTimer, Signal
from PySide6.QtGui import QKeyEvent, QMouseEvent
from PySide6.QtWidgets import QMenu, QToolButton, QWidget

from evidencelab.app.ranking.model_details import ModelDetailsDialog
from evidencelab.app.state.check_scheduler import CheckScheduler
from evidencelab.app.state.session import Session, SessionState
from evidencelab.app.views.table_view import TableView
from evidencelab.app.widgets.controls import (
    ElidedLabel,
    Label,
    SegmentedControl,
    create_horizontal_layout,
    create_icon_button,
    create_vertical_layout,
)
from evidencelab.app.widgets.table_painter import DEPTH_WIDTH, PADDING_X
from evidencelab.formatting import format_count
from evidencelab.models.spec import parse_spec
from evidencelab.reports.tables.base import Cell, Heading, ReportTable, Row
from evidencelab.reports.tables.ranking import (
    BIC_MARKS_NOTE,
    CHECKS,
    RANKING_TOOLTIPS,
    VARIANTS,
    build_checks_cell,
    build_ranking_table,
)
from evidencelab.reports.tables.trail import build_trail_table, has_trail
from evidencelab.study.editing.candidates import list_searched_specs
from evidencelab.study.result import Candidate, ModelResult
from evidencelab.study.run import Run

RANK_BY_LABELS = {"integrated": "Integrated", "maximised": "Maximised", "bic": "BIC"}
NOTES_HEADING = Heading(
    "Notes", "Limits and cautions. Hover to read them, or click for the details.", "centre"
)
PAGE_LABELS = {"ranking": "Ranking", "trail": "Search trail"}
PAGE_TOOLTIPS = {
    "ranking": "One row for each candidate. An arrow unfolds its other variants.",
    "trail": "What the search tried, in order, and what each step gained.",
}
CAPTIONS = {
    "ranking": f"{BIC_MARKS_NOTE} The other scores are log marginal likelihoods.",
    "trail": "A gain of 3 in log evidence is a factor of 20.",
}
STOPPED_CAPTION = "The search was stopped; choose Run to resume it."
REFRESH_DELAY_MS, SPACING = 30, 3


class RankingView(QWidget):
    rows_changed = Signal()

    def __init__(self, session: Session, check_scheduler: CheckScheduler) -> None:
        super().__init__(accessibleName="Ranking")
        self.session, self._check_scheduler = session, check_scheduler
        self.details_dialog: ModelDetailsDialog | None = None
        self._expanded_names: set[str] = set()
        self.page_selector = SegmentedControl("Show", PAGE_LABELS, PAGE_TOOLTIPS)
        self.caption_label = ElidedLabel(CAPTIONS["ranking"], "muted")
        self.rank_by_selector = SegmentedControl("Rank by", RANK_BY_LABELS, RANKING_TOOLTIPS)
        self.table_view = TableView(footnotes=False)
        self.details_button = create_icon_button(
            "mdi6.text-box-outline", "Details of the selected model"
        )
        self.export_button = create_icon_button(
            "mdi6.tray-arrow-down", "Copy or export the ranking"
        )
        menu = QMenu(self)
        menu.addActions(self.table_view.actions())
        self.export_button.setMenu(menu)
        self.export_button.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
        self.table_view.addAction("Details…", self.show_details)
        self._header_layout = header_layout = create_horizontal_layout(
            Label("RANK BY", "heading", "The score that orders the models"), self.rank_by_selector
        )
        header_layout.addSpacing(6)
        header_layout.addWidget(self.caption_label, 1)
        header_layout.addWidget(self.page_selector)
        self.page_selector.hide()
        header_layout.addLayout(
            create_horizontal_layout(self.details_button, self.export_button, spacing=0)
        )
        layout = create_vertical_layout(self, spacing=SPACING)
        layout.addLayout(header_layout)
        layout.addWidget(self.table_view, 1)
        # Column resizing is deferred, and can add a scroll bar or wrap a row.
        self.table_view.sections_resized.connect(
            self.rows_changed, Qt.ConnectionType.QueuedConnection
        )
        self._refresh_timer = QTimer(self, singleShot=True, interval=REFRESH_DELAY_MS)
        self._refresh_timer.timeout.connect(self.update_view)
        self.rank_by_selector.value_selected.connect(
            lambda key: session.change_settings("Change the ranking", rank_by=key)
        )
        self.details_button.clicked.connect(self.show_details)
        self.table_view.row_selected.connect(self._on_row_selected)
        self.table_view.row_activated.connect(self.show_details)
        self.table_view.view.clicked.connect(self._on_cell_clicked)
        self.table_view.view.installEventFilter(self)
        self.table_view.view.viewport().installEventFilter(self)
        self.page_selector.value_selected.connect(self._on_page_selected)
        session.data_opened.connect(self._reset_view)
        session.settings_changed.connect(
            lambda: self.rank_by_selector.set_value(session.settings.rank_by)
        )
        session.run_changed.connect(self.update_view)
        session.focus_changed.connect(self._on_focus_changed)
        for signal in (session.progressed, check_scheduler.changed):
            signal.connect(lambda: self._refresh_timer.isActive() or self._refresh_timer.start())

    def update_view(self) -> None:
        self._refresh_timer.stop()
        session = self.session
        self.details_button.setEnabled(session.run is not None)
        self.page_selector.setVisible(bool(session.run and has_trail(session.run)))
        page = "ranking" if self.page_selector.isHidden() else self.page_selector.value
        self.caption_label.setText(STOPPED_CAPTION if session.search.is_stopped else CAPTIONS[page])
        if session.run is None:
            self.table_view.show_message("Fitting…" if session.is_busy else "There is no ranking.")
            return
        self._expand_focused_candidate()
        build_table = build_trail_table if page == "trail" else self._build_table
        self.table_view.show_table(build_table(session.run))
        self.table_view.set_stale(session.state is SessionState.WAITING)
        self.table_view.select_row(session.focus, scroll=False)
        self.rows_changed.emit()

    def compute_height(self, row_count: int) -> int:
        return (
            self._header_layout.sizeHint().height()
            + SPACING
            + self.table_view.compute_height_for_rows(row_count)
        )

    def show_details(self) -> None:
        self.details_dialog = self.details_dialog or ModelDetailsDialog(self.session, self)
        self.details_dialog.show()
        self.details_dialog.raise_()

    def set_expanded(self, spec: str, is_expanded: bool) -> None:
        """Show or hide the other variants of the candidate that has the model `spec`."""
        if candidate := self._find_candidate(spec):
            if is_expanded:
                self._expanded_names.add(candidate.name)
            else:
                self._expanded_names.discard(candidate.name)
                if self._find_candidate(self.session.focus) == candidate:
                    self.session.set_focus(candidate.best.spec)
            self.update_view()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        """Fold and unfold a row with the left and right keys, or by a click on its arrow."""
        if not isinstance(event, QKeyEvent | QMouseEvent):
            return False
        view, table = self.table_view.view, self.table_view.table
        if VARIANTS not in table.headings:
            return False
        if isinstance(event, QKeyEvent):
            is_arrow_key = event.key() in (Qt.Key.Key_Left, Qt.Key.Key_Right)
            if event.type() == QEvent.Type.KeyPress and is_arrow_key and self.session.focus:
                self.set_expanded(self.session.focus, event.key() == Qt.Key.Key_Right)
                return True
        elif event.type() in (QEvent.Type.MouseButtonPress, QEvent.Type.MouseButtonDblClick):
            position = event.position().toPoint()
            index = view.indexAt(position)
            is_on_arrow = position.x() < view.columnViewportPosition(0) + PADDING_X + DEPTH_WIDTH
            if index.isValid() and (is_on_arrow or table.headings[index.column()] is VARIANTS):
                row = table.rows[index.row()]
                if (is_expanded := row.cells[0].is_expanded) is not None:
                    self.set_expanded(str(row.key), not is_expanded)
                    return True
        return False

    def _find_candidate(self, spec: str | None) -> Candidate | None:
        candidates = self.session.run.result.candidates if self.session.run else ()
        return next(
            (item for item in candidates if any(fit.spec == spec for fit in item.models)), None
        )

    def _expand_focused_candidate(self) -> None:
        candidate = self._find_candidate(self.session.focus)
        if candidate and candidate.best.spec != self.session.focus:
            self._expanded_names.add(candidate.name)

    def _reset_view(self) -> None:
        self._expanded_names.clear()
        self.page_selector.set_value("ranking")

    def _on_page_selected(self) -> None:
        self.update_view()
        self.table_view.view.scrollToTop()

    def _on_focus_changed(self) -> None:
        if all(row.key != self.session.focus for row in self.table_view.table.rows):
            self.update_view()
        self.table_view.select_row(self.session.focus)

    def _build_table(self, run: Run) -> ReportTable:
        result = run.result
        checks_column = (CHECKS, partial(self._build_checks_cell, run))
        table = build_ranking_table(
            run,
            extra_columns=((NOTES_HEADING, _build_notes_cell), checks_column),
            expanded_names=self._expanded_names,
        )
        rows = list(table.rows)
        omitted_specs = {
            *(fit.spec for fit in result.models),
            *list_searched_specs(result.settings),
        }
        depth = rows[0].cells[0].depth
        for spec, colour in self.session.colours.assign_model_colours(result.settings).items():
            if spec not in omitted_specs:
                title = Cell(parse_spec(spec).title, None, spec, "muted", colour, depth=depth)
                empty_cells = [Cell("")] * (len(table.headings) - 2)
                rows.append(Row((title, self._build_status_cell(run, spec), *empty_cells), spec))
        return replace(table, rows=tuple(rows))

    def _build_status_cell(self, run: Run, spec: str) -> Cell:
        """Return the status (failed, not fitted or fitting) of a model with no result."""
        if reason := run.result.failures.get(spec):
            return Cell("Refused", None, reason, "bad")
        if self.session.state is not SessionState.FITTING:
            return Cell("Not fitted", emphasis="muted")
        fraction = self.session.runner.pending_progress.get(spec)
        return Cell(f"Fitting… {fraction:.0%}" if fraction else "Fitting…", emphasis="muted")

    def _build_checks_cell(self, run: Run, fit: ModelResult) -> Cell:
        if fit.spec == self._check_scheduler.active_spec:
            return Cell("Checking…", emphasis="muted")
        return build_checks_cell(run, fit)

    def _on_row_selected(self, spec: str) -> None:
        run = self.session.run
        if run and any(fit.spec == spec for fit in run.result.models):
            self.session.set_focus(spec)
        else:
            self._refresh_timer.start()  # Restores the selection to the focused model.

    def _on_cell_clicked(self, index: QModelIndex) -> None:
        if self.table_view.table.headings[index.column()] is NOTES_HEADING and index.data():
            self.show_details()


def _build_notes_cell(fit: ModelResult) -> Cell:
    text = format_count(len(fit.specific_notes), "note") if fit.specific_notes else ""
    return Cell(text, None, "\n".join(fit.specific_notes), "muted")
