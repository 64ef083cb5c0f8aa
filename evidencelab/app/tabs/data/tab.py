"""The Data tab. It needs only a table, so it also works when the study has failed."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QAction, QGuiApplication, QKeySequence, QShowEvent
from PySide6.QtWidgets import QHBoxLayout, QPushButton, QVBoxLayout, QWidget

from evidencelab.app.state.session import Session, SessionState
from evidencelab.app.tabs.data.column_card import ColumnCard
from evidencelab.app.tabs.data.column_editor import ColumnEditor
from evidencelab.app.tabs.data.grid import DataGrid
from evidencelab.app.views.base_tab import BaseTab
from evidencelab.app.views.data_model import REASON_COLUMN, DataModel
from evidencelab.app.widgets.controls import (
    Banner,
    SegmentedControl,
    WrappingRow,
    describe_widget,
)
from evidencelab.arrays import Integers
from evidencelab.data.parsing.limits import MAX_COPIED_CELLS
from evidencelab.data.table import Column, Kind
from evidencelab.formatting import format_count
from evidencelab.study.editing.dropped_rows import find_dropped_rows
from evidencelab.study.result import StudySetup
from evidencelab.workers import reading

if TYPE_CHECKING:
    from evidencelab.data.statistics.summary import ColumnSummary

FILTER_LABELS = {"all": "All rows", "left out": "Left out", "selected": "Selected"}
FILTER_TOOLTIPS = {
    "all": "Every row that was read.",
    "left out": "Only the rows that are not fitted, each with its reason.",
    "selected": "Only the rows that are selected, here or in a plot.",
}


class DataTab(BaseTab):
    title = "Data"
    waits_for_all_models = False

    import_settings_requested = Signal()

    def __init__(self, session: Session, parent: QWidget | None = None) -> None:
        super().__init__(session, parent)
        self.model = DataModel(self)
        self.grid, self.card, self.banner = DataGrid(self.model), ColumnCard(), Banner(True)
        self._column_name = ""
        self._dropped_rows: dict[str, Integers] = {}
        self._dropped_rows_source: object = None
        self._selecting_in_grid = False
        self.filter_selector = SegmentedControl("Show", FILTER_LABELS, FILTER_TOOLTIPS)
        self.filter_selector.value_selected.connect(self._apply_filter)
        self._actions: dict[QPushButton, QAction] = {}
        self.exclude_button = self._create_command_button(
            "Exclude",
            "Leave the selected rows out of every fit.",
            self._exclude_selected_rows,
            "Delete",
            "Backspace",
        )
        self.restore_button = self._create_command_button(
            "Restore",
            "Fit the selected rows again or, if none is selected, every excluded row.",
            self._restore_rows,
        )
        self.copy_button = self._create_command_button(
            "Copy", "Copy the selected rows, or else all those shown.", self._copy_rows, "Ctrl+C"
        )
        self.import_button = describe_widget(
            QPushButton("Import settings…"), "Import settings", "Change how the file is read."
        )
        self.import_button.clicked.connect(self.import_settings_requested)

        self.add_button = describe_widget(
            QPushButton("Add column…"),
            "Add a computed column",
            "Compute a column from others: a ratio, a logarithm, a lag or a condition.",
        )
        self.editor = ColumnEditor(session, self.banner, self._start_job)

        grid_layout = QVBoxLayout()
        grid_layout.addWidget(
            WrappingRow([self.filter_selector], [*self._actions, self.add_button])
        )
        grid_layout.addWidget(self.editor.form)
        grid_layout.addWidget(self.banner)
        grid_layout.addWidget(self.grid, 1)
        card_layout = QVBoxLayout()
        card_layout.addWidget(self.card, 1)
        card_layout.addWidget(self.import_button)
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 8, 0, 0)
        layout.setSpacing(10)
        layout.addLayout(grid_layout, 1)
        layout.addLayout(card_layout)

        self.grid.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)
        self.grid.rows_selected.connect(self._on_rows_selected)
        self.grid.column_selected.connect(self._on_column_selected)
        self.card.kind_combo.activated.connect(self._on_kind_activated)
        self.card.log_checkbox.clicked.connect(self._on_log_toggled)
        self.add_button.clicked.connect(lambda: self.editor.form.open_column())
        self.card.edit_button.clicked.connect(lambda: self.editor.edit_formula(self._column_name))
        self.card.remove_button.clicked.connect(
            lambda: self.editor.set_formula(self._column_name, "")
        )
        self.editor.edit_finished.connect(self._select_column)
        session.table_changed.connect(self.refresh_content)
        session.settings_changed.connect(self.refresh_content)
        session.selection_changed.connect(self._sync_selection)
        session.data_opened.connect(self._on_data_opened)

    def refresh_content(self) -> None:
        if not self.isVisible():
            return
        session = self.session
        if session.table is not self.model.table:
            self._show_table()
        for widget in (self.filter_selector, self.card, self.import_button, self.add_button):
            widget.setEnabled(session.table is not None)
        self._request_dropped_rows()
        self._show_dropped_rows()
        if (roles := self._get_column_roles()) != self.grid.header.roles:
            self.grid.header.roles = roles
            self.grid.remeasure_columns()
        self._show_column()
        notes_source = self._current_setup or session.table
        self.card.show_notes(notes_source.notes if notes_source else ())

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        self.refresh_content()
        self._sync_selection()

    @property
    def _current_setup(self) -> StudySetup | None:
        """The setup for the current settings, or None if it is not available yet."""
        return self.session.runner.setup

    def _create_command_button(
        self, text: str, tooltip: str, slot: Callable[[], None], *shortcuts: str
    ) -> QPushButton:
        button, action = describe_widget(QPushButton(text), text, tooltip), QAction(text, self.grid)
        action.setShortcuts(list(map(QKeySequence, shortcuts)))
        action.setShortcutContext(Qt.ShortcutContext.WidgetShortcut)
        action.triggered.connect(slot)
        button.clicked.connect(action.trigger)
        self.grid.addAction(action)
        self._actions[button] = action
        return button

    def _start_job(
        self,
        job_name: str,
        job: Callable[..., Any],
        *args: Any,
        on_success: Callable[[Any], None],
        on_failure: Callable[[Exception], None] | None = None,
    ) -> None:
        """Run `job(table, *args)` in a worker; discard the result if the table has changed."""
        session, table = self.session, self.session.table
        session.dispatcher.submit_job(
            ("data", job_name),
            job,
            session.shared_table,
            *args,
            on_success=lambda result: on_success(result) if table is self.model.table else None,
            on_failure=on_failure or (lambda error: self.banner.show_message(str(error))),
            urgent=True,
        )

    def _on_data_opened(self) -> None:
        self._column_name = ""
        self.filter_selector.set_value("all")
        self.grid.scrollToTop()
        self.grid.horizontalScrollBar().setValue(0)

    def _show_table(self) -> None:
        self.banner.clear()
        self._dropped_rows, self._dropped_rows_source, self.grid.header.summaries = {}, None, {}
        self.model.show_table(self.session.table)
        self.model.set_selected(self.session.selection)
        self.grid.remeasure_columns()
        self._start_job("summary", reading.describe_columns, on_success=self._show_summaries)

    def _show_summaries(self, summaries: tuple[ColumnSummary, ...]) -> None:
        self.grid.header.summaries = {summary.name: summary for summary in summaries}
        self.grid.remeasure_columns()
        self._show_column()

    def _request_dropped_rows(self) -> None:
        session, setup = self.session, self._current_setup
        has_failed = session.state is SessionState.FAILED
        source = setup or (session.settings if has_failed else None)
        if source is None or source is self._dropped_rows_source:
            return
        self._dropped_rows_source = source
        if setup and not setup.dropped:
            session.dispatcher.cancel_job(("data", "dropped"))
            self._dropped_rows = {}
            return
        settings = setup.settings if setup else session.settings
        policy = setup.get_repeat_policy() if setup else None
        self._start_job(
            "dropped", find_dropped_rows, settings, policy, on_success=self._on_dropped_rows_found
        )

    def _on_dropped_rows_found(self, dropped_rows: dict[str, Integers]) -> None:
        self._dropped_rows = dropped_rows
        self._show_dropped_rows()

    def _show_dropped_rows(self) -> None:
        reasons = {
            reason: rows for reason, rows in self._dropped_rows.items() if reason != "excluded"
        }
        excluded_rows = np.array(self.session.settings.excluded_rows, int)
        if len(excluded_rows := excluded_rows[excluded_rows < len(self.model.selection_mask)]):
            reasons["excluded"] = excluded_rows
        previous_reasons = self.model.reasons
        self.model.set_dropped_rows(reasons)
        if self.filter_selector.value != "selected":
            self._apply_filter()
        self.grid.setColumnHidden(REASON_COLUMN, not reasons)
        if self.model.reasons != previous_reasons:
            self.grid.remeasure_columns()
        self.grid.viewport().update()
        self._update_commands()

    def _apply_filter(self) -> None:
        rows_by_filter = {
            "all": None,
            "left out": self.model.dropped_rows,
            "selected": np.flatnonzero(self.model.selection_mask),
        }
        self.model.set_row_filter(rows_by_filter[self.filter_selector.value])
        self._update_commands()

    def _update_commands(self) -> None:
        model, excluded_rows = self.model, self.session.settings.excluded_rows
        selected_count = int(model.selection_mask.sum())
        row_counts = (len(model.selection_mask), len(model.dropped_rows), selected_count)
        for (key, text), row_count in zip(FILTER_LABELS.items(), row_counts, strict=True):
            self.filter_selector.buttons[key].setText(f"{text} ({row_count:,})")
        restorable_count = len(self._get_restorable_rows())
        self.restore_button.setText(
            "Restore" if selected_count or not excluded_rows else "Restore all"
        )
        enabled_states = (
            selected_count > restorable_count,
            restorable_count > 0,
            model.rowCount() > 0,
        )
        for (button, action), enabled in zip(self._actions.items(), enabled_states, strict=True):
            button.setEnabled(enabled)
            action.setEnabled(enabled)

    def _on_rows_selected(self, rows: Integers) -> None:
        self._selecting_in_grid = True
        self.session.select_rows(rows.tolist())
        self._selecting_in_grid = False

    def _sync_selection(self) -> None:
        selection = self.session.selection
        if not self.isVisible() or self.session.table is not self.model.table:
            return
        self.model.set_selected(selection)
        if not self._selecting_in_grid:
            self._apply_filter()
            if selection:
                self.grid.scroll_to_row(selection[0])
        self._update_commands()
        self.grid.viewport().update()

    def _get_restorable_rows(self) -> Integers:
        """Return the selected excluded rows, or all excluded rows if none is selected."""
        excluded_rows = np.array(self.session.settings.excluded_rows, int)
        if not self.model.selection_mask.any():
            return excluded_rows
        return excluded_rows[np.isin(excluded_rows, np.flatnonzero(self.model.selection_mask))]

    def _exclude_selected_rows(self) -> None:
        self.session.exclude_rows(self.session.selection)

    def _restore_rows(self) -> None:
        still_excluded = np.setdiff1d(
            self.session.settings.excluded_rows, self._get_restorable_rows()
        )
        self.session.change_settings("Restore rows", excluded_rows=tuple(still_excluded.tolist()))

    def _copy_rows(self) -> None:
        model = self.model
        rows: Integers = np.flatnonzero(model.selection_mask)
        rows = rows if len(rows) else model.get_rows_between(0, model.rowCount() - 1)
        if len(rows) * (model.columnCount() - 1) > MAX_COPIED_CELLS:
            self.banner.show_message(
                f"At most {MAX_COPIED_CELLS:,} cells can be copied; select fewer rows."
            )
            return

        def set_clipboard_text(text: str) -> None:
            QGuiApplication.clipboard().setText(text)
            self.session.message_posted.emit(f"Copied {format_count(len(rows), 'row')}.")

        self._start_job("copy", reading.format_rows_as_tsv, rows, on_success=set_clipboard_text)

    def _get_column_roles(self) -> dict[str, str]:
        setup = self.session.setup
        settings = self._current_setup.settings if self._current_setup else self.session.settings
        resolved_settings = setup.settings if setup else settings
        logged = set(settings.logged)
        inputs = resolved_settings.inputs if settings.inputs is None else settings.inputs
        roles = {name: "logged input" if name in logged else "input" for name in inputs or ()}
        columns_by_role = {
            "target": settings.target or resolved_settings.target,
            "weights": settings.weights,
            "errors": settings.errors,
        }
        return roles | {name: role for role, name in columns_by_role.items() if name}

    def _get_current_column(self) -> tuple[int, Column] | None:
        columns = list(enumerate(self.model.table.columns, 1)) if self.model.table else []
        return next(
            (entry for entry in columns if entry[1].name == self._column_name),
            next(iter(columns), None),
        )

    def _on_column_selected(self, section: int) -> None:
        if column := self.model.get_column(section):
            self._column_name = column.name
            self._show_column()

    def _select_column(self, name: str) -> None:
        self._column_name = name
        self._show_column()
        self.grid.scrollTo(
            self.model.index(max(self.grid.rowAt(0), 0), self.grid.header.current_section)
        )

    def _show_column(self) -> None:
        if (current := self._get_current_column()) is None:
            return
        header = self.grid.header
        header.current_section, column = current
        self._column_name, summary = column.name, header.summaries.get(column.name)
        log_disabled_reason = ""
        if header.roles.get(column.name) == "target":
            log_disabled_reason = "To log the target, add a model with a log target."
        elif column.kind is not Kind.NUMERIC:
            log_disabled_reason = "Only numbers have logarithms."
        elif summary and isinstance(summary.low, float) and summary.low <= 0:
            # The non-positive values may all be in dropped rows.
            log_disabled_reason = (
                ""
                if len(self.model.dropped_rows)
                else "Zero and negative numbers have no logarithm."
            )
        is_logged = column.name in self.session.settings.logged
        formula = self.editor.get_formulas().get(column.name, "")
        self.card.show_column(column, summary, is_logged, log_disabled_reason, formula)
        header.viewport().update()

    def _on_log_toggled(self, is_logged: bool) -> None:
        other_logged = tuple(
            name for name in self.session.settings.logged if name != self._column_name
        )
        self.session.change_settings(
            "Log an input", logged=(*other_logged, self._column_name) if is_logged else other_logged
        )

    def _on_kind_activated(self) -> None:
        kind, table = Kind(self.card.kind_combo.currentData()), self.model.table
        if table and table.get_column(self._column_name).kind is not kind:
            self.editor.change_kind(self._column_name, kind, table.settings)
