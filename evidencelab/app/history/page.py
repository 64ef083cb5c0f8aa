"""The History page, for searching, previewing and comparing saved runs."""

from collections.abc import Callable, Collection, Iterable
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PySide6.QtCore import QEvent, Qt, QTimer, Signal
from PySide6.QtGui import QAction, QKeySequence, QShortcut, QShowEvent
from PySide6.QtWidgets import (
    QLineEdit,
    QMenu,
    QPushButton,
    QSplitter,
    QStackedWidget,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

from evidencelab.app.history.actions import HistoryActions
from evidencelab.app.history.autosave import Autosaver
from evidencelab.app.history.details import DetailsPane, RunComparisonPane, SingleRunPane
from evidencelab.app.history.run_list import RunList
from evidencelab.app.state.session import Session
from evidencelab.app.widgets.controls import (
    Banner,
    Label,
    SegmentedControl,
    create_horizontal_layout,
    describe_widget,
)
from evidencelab.app.widgets.theme import get_theme, set_style_kind
from evidencelab.errors import InputError
from evidencelab.formatting import format_count
from evidencelab.history.entries import Entry
from evidencelab.history.location import is_same_file
from evidencelab.history.search import HELP, search_entries
from evidencelab.study.summaries.run_diff import MAX_RUNS

if TYPE_CHECKING:
    from evidencelab.history.store import Store


PREVIEW_DELAY_MS = 60
"""Debounce interval, so that keyboard navigation does not load every run."""
SPLITTER_SIZES = {False: [5600, 4400], True: [3900, 6100]}
"""Relative widths of the list and the details, by whether several runs are compared."""
VIEWS = {"runs": "Runs", "starred": "Starred", "trash": "Trash"}
VIEW_TOOLTIPS = {
    "runs": "Every saved run.",
    "starred": "Only your favourites.",
    "trash": "Deleted runs, which can be restored until the trash is emptied.",
}
EMPTY_MESSAGES = {
    "runs": "No runs yet.\nOpen some data: every finished run is kept here, with its data.",
    "starred": "No run has a star yet.",
    "trash": "The trash is empty.",
}


class HistoryPage(QWidget):
    """Shows the default history, or the file at `external_path` read-only."""

    run_opened = Signal()
    list_loaded = Signal()

    def __init__(self, session: Session, autosaver: Autosaver) -> None:
        super().__init__()
        self.session, self.autosaver = session, autosaver
        self.external_path: Path | None = None
        self.entries: list[Entry] = []
        self.matching_entries: list[Entry] = []
        self._selected_numbers: tuple[int, ...] = ()
        self._pending_selection: Collection[int] = ()
        self._request_id, self._empty_message = 0, "Reading the history…"
        self.search_edit = describe_widget(
            QLineEdit(clearButtonEnabled=True), "Search the runs", HELP
        )
        self.search_edit.setPlaceholderText("Search by name, column, model, tag, note or date")
        leading_position = QLineEdit.ActionPosition.LeadingPosition
        self.search_edit.addAction(get_theme().get_icon("mdi6.magnify", "muted"), leading_position)
        self.view_selector = SegmentedControl("Show", VIEWS, VIEW_TOOLTIPS)
        self.count_label = Label(kind="muted")
        self.source_banner, self.banner, self.run_list = Banner(), Banner(closable=True), RunList()
        self.hint_label = Label(kind="muted", wrap=True)
        self.hint_label.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.single_run_pane = SingleRunPane(session.dispatcher)
        self.comparison_pane = RunComparisonPane(session.dispatcher)
        self.history_actions = HistoryActions(self, parent=self)
        self._details_stack = QStackedWidget()
        self._preview_timer = QTimer(self, singleShot=True, interval=PREVIEW_DELAY_MS)
        self._build_layout()
        self._connect_signals()
        self._filter_entries()

    @property
    def in_trash(self) -> bool:
        return self.view_selector.value == "trash"

    def open_file(
        self, path: str | PathLike[str] | None, selected_numbers: Iterable[int] = ()
    ) -> None:
        """Show the history file at `path`, or the default history if `path` is None."""
        self.single_run_pane.commit_edits()
        external_path = None if path is None else Path(path).expanduser().absolute()
        self.external_path = external_path = (
            None
            if external_path and is_same_file(external_path, self.autosaver.path)
            else external_path
        )
        self._update_source_banner()
        self.view_selector.set_value("runs")
        self.search_edit.clear()
        self._pending_selection = set(selected_numbers)
        self._reset_list()

    def read_store(
        self, function: Callable[[Store], Any], on_success: Callable[[Any], object]
    ) -> None:
        """Run `function` on the displayed history, on the store thread."""
        self.autosaver.store_thread.submit_store_job(
            function, on_success, self.banner.show_message, self.external_path
        )

    def modify_store(
        self, function: Callable[[Store], Any], on_success: Callable[[Any], object] | None = None
    ) -> None:
        """Run `function` on the default history; on failure, the banner offers a retry."""

        def on_modified(outcome: Any) -> None:
            self.autosaver.history_changed.emit()
            if on_success:
                on_success(outcome)

        def retry_modification() -> None:
            self.banner.clear()
            self.modify_store(function, on_success)

        self.autosaver.store_thread.submit_store_job(
            function,
            on_modified,
            lambda error_message: self.banner.show_message(
                error_message, "bad", {"Try again": retry_modification}
            ),
        )

    def reload_entries(self) -> None:
        """Reload the run list if the page is visible."""
        if not self.isVisible():
            return
        self._request_id = request_id = self._request_id + 1
        in_trash, is_default_history = self.in_trash, self.external_path is None

        def fetch_entries(store: Store) -> list[Entry]:
            from evidencelab.history.transfer import import_recovery_files

            if is_default_history:
                import_recovery_files(store)
            return store.list_entries(trash=in_trash) if request_id == self._request_id else []

        def show_entries(entries: list[Entry], error_message: str = "") -> None:
            if request_id == self._request_id:
                has_changed = (entries, error_message) != (self.entries, self._empty_message)
                if self._pending_selection or has_changed:
                    self.entries, self._empty_message = entries, error_message
                    self._update_source_banner(has_failed=bool(error_message))
                    self._filter_entries()
                self.list_loaded.emit()

        self.autosaver.store_thread.submit_store_job(
            fetch_entries,
            show_entries,
            lambda error_message: show_entries([], error_message),
            self.external_path,
        )

    def edit_name(self) -> None:
        self.single_run_pane.name_edit.setFocus()
        self.single_run_pane.name_edit.selectAll()

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        if not event.spontaneous() and self.external_path is None:
            run = self.session.run
            self._pending_selection = (
                {run.number} if run and run.number and not self._selected_numbers else ()
            )
        if not event.spontaneous():  # queued, since QStackedWidget moves the focus afterwards
            QTimer.singleShot(0, self, self.run_list.setFocus)
            if self._selected_numbers:  # The run's figure style may have changed meanwhile.
                self._preview_timer.start()
        self.reload_entries()

    def changeEvent(self, event: QEvent) -> None:
        # Another window, or the command line, may have saved runs in the meantime.
        if event.type() == QEvent.Type.ActivationChange and self.isActiveWindow():
            self.reload_entries()
        super().changeEvent(event)

    def _update_source_banner(self, has_failed: bool = False) -> None:
        back_action = {"Back to my history": partial(self.open_file, None)}
        if (external_path := self.external_path) is None:
            self.source_banner.clear()
        elif has_failed:
            self.source_banner.show_message(
                f"{external_path} cannot be shown.", "warning", back_action
            )
        else:
            actions = {
                "Import all its runs": partial(
                    self.history_actions.import_history_file, external_path
                )
            } | back_action
            message = f"You are looking at {external_path}, which stays as it is."
            self.source_banner.show_message(message, "info", actions)

    def _build_layout(self) -> None:
        history_actions = self.history_actions
        top_layout = create_horizontal_layout(self.view_selector)
        top_layout.addWidget(self.search_edit, 1)
        file_actions = (
            history_actions.empty_trash,
            history_actions.open_file,
            history_actions.import_file,
            history_actions.save_list,
        )
        top_layout.addLayout(
            create_horizontal_layout(*map(self._create_button, file_actions), spacing=2)
        )
        self.open_button = describe_widget(
            set_style_kind(QPushButton("Open"), "primary"), "Open the run"
        )
        self.open_button.setToolTip(history_actions.open.toolTip())
        self.export_button = self._create_button(history_actions.export)
        export_menu = QMenu(self.export_button, toolTipsVisible=True)
        export_menu.addActions([history_actions.export, history_actions.export_all_columns])
        self.export_button.setMenu(export_menu)
        self.export_button.setPopupMode(QToolButton.ToolButtonPopupMode.MenuButtonPopup)
        icon_buttons = (
            self._create_button(action, False)
            for action in (history_actions.star, history_actions.delete)
        )
        buttons = [
            *map(self._create_button, (history_actions.rerun, history_actions.report)),
            self.export_button,
            *map(self._create_button, (history_actions.import_selected, history_actions.restore)),
            None,
            *icon_buttons,
        ]
        for widget in (
            set_style_kind(self.hint_label, "muted"),
            self.single_run_pane,
            self.comparison_pane,
        ):
            self._details_stack.addWidget(widget)
        self._splitter = splitter = QSplitter(childrenCollapsible=False, handleWidth=12)
        panes = (
            (self.run_list, create_horizontal_layout(self.count_label)),
            (self._details_stack, create_horizontal_layout(self.open_button, *buttons, spacing=4)),
        )
        for body, footer in panes:
            splitter.addWidget(pane := QWidget())
            pane_layout = QVBoxLayout(pane)
            pane_layout.setContentsMargins(0, 0, 0, 0)
            pane_layout.addWidget(body, 1)
            pane_layout.addLayout(footer)
            footer.addStrut(self.open_button.sizeHint().height())
        self._details_pane = pane
        splitter.setSizes(SPLITTER_SIZES[False])
        layout = QVBoxLayout(self)
        layout.setSpacing(8)
        layout.setContentsMargins(12, 10, 12, 8)
        layout.addLayout(top_layout)
        for section in (self.source_banner, self.banner, splitter):
            layout.addWidget(section, section is splitter)
        self.setFocusProxy(self.run_list)

    def _create_button(self, action: QAction, with_text: bool = True) -> QToolButton:
        button = QToolButton(self)
        button.setDefaultAction(action)
        button.setAccessibleName(action.text())
        if with_text:
            button.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        action.visibleChanged.connect(lambda: button.setVisible(action.isVisible()))
        return button

    def _connect_signals(self) -> None:
        history_actions = self.history_actions
        history_actions.run_opened.connect(self.run_opened)
        self.run_list.addActions(history_actions.run_actions)
        self.run_list.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)
        self.run_list.selection_changed.connect(self._on_selection_changed)
        self.run_list.run_activated.connect(self._open_selected_run)
        self.run_list.star_clicked.connect(lambda entry: history_actions.toggle_star([entry]))
        self.open_button.clicked.connect(self._open_selected_run)
        self.search_edit.textChanged.connect(self._filter_entries)
        self.search_edit.returnPressed.connect(self.run_list.setFocus)
        self.view_selector.value_selected.connect(self._reset_list)
        self.single_run_pane.edited.connect(history_actions.save_edit)
        for details in (self.single_run_pane, self.comparison_pane):
            details.exported.connect(self.autosaver.mark_exported)
        self._preview_timer.timeout.connect(self._load_preview)
        self.autosaver.history_changed.connect(self.reload_entries)
        self.autosaver.about_to_close.connect(self._on_about_to_close)
        QShortcut(QKeySequence.StandardKey.Find, self).activated.connect(self.search_edit.setFocus)

    def _open_selected_run(self) -> None:
        if self.history_actions.open.isEnabled():
            self.history_actions.open.trigger()

    def _reset_list(self) -> None:
        self.banner.clear()
        self.entries, self._empty_message = [], "Reading the history…"
        self._filter_entries()
        self.reload_entries()

    def _filter_entries(self) -> None:
        query, view = self.search_edit.text().strip(), self.view_selector.value
        empty_message = self._empty_message or (
            "No run matches this search." if query else EMPTY_MESSAGES[view]
        )
        try:
            self.matching_entries = search_entries(
                self.entries, f"is:starred {query}" if view == "starred" else query
            )
        except InputError as error:
            self.matching_entries, empty_message = [], str(error)
        self.run_list.show_entries(
            self.matching_entries, empty_message, collapse_chains=view == "runs" and not query
        )
        if self.matching_entries:
            if self._pending_selection and any(
                entry.number in self._pending_selection for entry in self.matching_entries
            ):
                self.run_list.select_runs(self._pending_selection)
            self._pending_selection = ()
        self._details_pane.setVisible(bool(self.entries))
        count_text = format_count(len(self.entries), "run")
        count_text = (
            count_text
            if len(self.matching_entries) == len(self.entries)
            else f"{len(self.matching_entries):,} of {count_text}"
        )
        hint = "  ·  Ctrl+click to compare several" if len(self.matching_entries) > 1 else ""
        self.count_label.set_text(count_text + hint if self.entries else "")

    def _on_selection_changed(self) -> None:
        selected_entries = sorted(self.run_list.get_selected_entries())
        self.history_actions.update_actions(selected_entries)
        self.open_button.setVisible(self.history_actions.open.isVisible())
        self.open_button.setEnabled(self.history_actions.open.isEnabled())
        previous_numbers = self._selected_numbers
        self._selected_numbers = tuple(entry.number for entry in selected_entries)
        is_new_selection = self._selected_numbers != previous_numbers
        is_comparison = 1 < len(selected_entries) <= MAX_RUNS
        if is_comparison != (1 < len(previous_numbers) <= MAX_RUNS):
            self._splitter.setSizes(SPLITTER_SIZES[is_comparison])
        if len(selected_entries) == 1:
            editable = self.external_path is None and not self.in_trash
            self.single_run_pane.show_entry(selected_entries[0], editable, is_new_selection)
            self._details_stack.setCurrentWidget(self.single_run_pane)
        elif is_comparison:
            self._details_stack.setCurrentWidget(self.comparison_pane)
            if is_new_selection:
                self.comparison_pane.show_entries(selected_entries)
        else:
            too_many_message = (
                f"{len(selected_entries):,} runs are chosen. Up to {MAX_RUNS} can be compared."
            )
            no_selection_message = (
                "Choose a run to see it, or several to compare them."
                if self.matching_entries
                else ""
            )
            self.hint_label.set_text(too_many_message if selected_entries else no_selection_message)
            self._details_stack.setCurrentWidget(self.hint_label)
        if is_new_selection and isinstance(
            details := self._details_stack.currentWidget(), DetailsPane
        ):
            details.show_message("Opening…")
            self._preview_timer.start()

    def _load_preview(self) -> None:
        numbers = self._selected_numbers
        external_path = self.external_path
        details = self._details_stack.currentWidget()
        if not isinstance(details, DetailsPane):
            return

        def is_current() -> bool:
            return (numbers, external_path) == (self._selected_numbers, self.external_path)

        def load_runs(store: Store) -> Any:
            if is_current() and not self.autosaver.store_thread.is_closing:
                runs = [store.load_run(number) for number in numbers]
                return runs, store.read_versions(numbers[0])
            return None

        def show_runs(runs_and_versions: Any) -> None:
            if runs_and_versions and is_current():
                runs, versions = runs_and_versions
                if len(runs) == 1:
                    self.single_run_pane.show_run(runs[0], versions)
                else:
                    self.comparison_pane.show_runs(runs)

        self.autosaver.store_thread.submit_store_job(
            load_runs,
            show_runs,
            lambda error_message: details.show_message(error_message) if is_current() else None,
            external_path,
        )

    def _on_about_to_close(self) -> None:
        self.single_run_pane.commit_edits()
        self._preview_timer.stop()
        self.session.dispatcher.cancel_group("history")
        for details in (self.single_run_pane, self.comparison_pane):
            details.plot.shutdown()
