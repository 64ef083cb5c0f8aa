"""Creates the session, the pages and the controllers, and connects them to the main window."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from os import PathLike
from typing import TYPE_CHECKING, Any, Protocol, cast

from PySide6.QtCore import QObject, Qt
from PySide6.QtWidgets import QWidget

from evidencelab.app.actions import WindowActions
from evidencelab.app.history.autosave import Autosaver
from evidencelab.app.history.page import HistoryPage
from evidencelab.app.job_status import JobStatusController
from evidencelab.app.ranking.verdict_bar import reset_settings
from evidencelab.app.state.dispatcher import Dispatcher
from evidencelab.app.state.session import Session
from evidencelab.app.status_bar import StatusBar
from evidencelab.app.study_page import TAB_TOOLTIPS, StudyPage
from evidencelab.app.transfer.data_loader import DataLoader
from evidencelab.app.transfer.export_actions import ExportActions
from evidencelab.app.views.plot_view import PlotView
from evidencelab.app.views.table_view import TableView
from evidencelab.app.widgets import preferences
from evidencelab.app.widgets.controls import Banner, escape_mnemonics
from evidencelab.data.examples.registry import find_example
from evidencelab.figures.text import to_rich_text, to_single_line
from evidencelab.history.location import is_history_file
from evidencelab.study.settings import Settings

if TYPE_CHECKING:
    from evidencelab.app.tabs.data.tab import DataTab


class WindowView(Protocol):
    """The members of the main window that `MainController` uses."""

    window_actions: WindowActions
    status_bar: StatusBar
    banner: Banner

    def add_page(self, name: str, page: QWidget) -> None: ...
    def show_page(self, name: str) -> None: ...
    def show_recent_files(self) -> None: ...


class MainController(QObject):
    """Controller of `window`; usable once every step of `get_setup_steps` has run."""

    def __init__(self, window: WindowView, dispatcher: Dispatcher, parent: QWidget) -> None:
        super().__init__(parent)
        self._parent_widget = parent
        self.window, self.window_actions = window, window.window_actions
        self.session = session = Session(dispatcher, self)
        self.data_loader = DataLoader(session, parent)
        self.job_status = JobStatusController(
            session, self.data_loader, window.window_actions, window.status_bar
        )
        self._exit_stack = ExitStack()
        self._exit_stack.callback(session.close)
        # Queued, so that the tabs receive `run_changed` before one of them is shown.
        session.data_opened.connect(self._on_data_opened, Qt.ConnectionType.QueuedConnection)
        session.table_changed.connect(self._update_window_title)
        session.message_posted.connect(window.status_bar.show_message)
        self.data_loader.failed.connect(window.banner.show_message)
        self.data_loader.file_opened.connect(self._on_file_opened)
        self.data_loader.changed_on_disk.connect(self._offer_reload)

    def get_setup_steps(self) -> list[Callable[[], object]]:
        tab_steps = [
            partial(self._add_tab, tab_number, name)
            for tab_number, name in enumerate(TAB_TOOLTIPS, 1)
        ]
        return [
            self._add_study_page,
            *tab_steps,
            self._finish_study_page,
            self._add_history_page,
            self._add_export_actions,
        ]

    def open_path(self, path: str | PathLike[str]) -> None:
        if is_history_file(path):
            self.window.show_page("history")
            self.history_page.open_file(path)
        else:
            self.data_loader.open_path(path)

    def close(self) -> None:
        self._exit_stack.close()

    def _add_study_page(self) -> None:
        session = self.session
        window_actions = self.window_actions
        undo_stack = self.session.undo_stack
        self.study_page = study_page = StudyPage(session)
        self.window.add_page("workbench", study_page)
        models_section = study_page.sidebar.models_section
        for action, callback in (
            (window_actions.undo, undo_stack.undo),
            (window_actions.redo, undo_stack.redo),
            (window_actions.reload, self.data_loader.reload_source),
            (window_actions.import_settings, self.data_loader.edit_import_settings),
            (
                window_actions.include_rows,
                partial(session.change_settings, "Restore rows", excluded_rows=()),
            ),
            (window_actions.reset_settings, partial(reset_settings, session)),
            (window_actions.add_model, models_section.edit_model),
            (window_actions.edit_model, lambda: models_section.edit_model(session.focus)),
            (window_actions.reset_layout, study_page.reset_layout),
        ):
            action.triggered.connect(lambda _=False, callback=callback: callback())
        window_actions.toggle_sidebar.toggled.connect(study_page.sidebar.setVisible)
        window_actions.toggle_ranking.toggled.connect(study_page.ranking_view.setVisible)
        for signal in (session.run_changed, undo_stack.indexChanged):
            signal.connect(self._update_actions)

    def _add_tab(self, tab_number: int, name: str) -> None:
        title = self.study_page.add_tab(name).title
        self.window_actions.add_tab(tab_number, title, partial(self._show_tab, name))

    def _add_history_page(self) -> None:
        self.autosaver = Autosaver(self.session, self._parent_widget)
        self._exit_stack.callback(self.autosaver.close)
        self.autosaver.about_to_close.connect(self.session.stop_search)
        self.window.status_bar.insertPermanentWidget(0, self.autosaver.create_status_widget())
        self.window_actions.insert_autosave_action(self.autosaver.autosave_action)
        self.history_page = HistoryPage(self.session, self.autosaver)
        self.history_page.run_opened.connect(partial(self.window.show_page, "workbench"))
        self.window.add_page("history", self.history_page)

    def _add_export_actions(self) -> None:
        self.export_actions = ExportActions(self.session, self._parent_widget)
        self._exit_stack.callback(self.export_actions.close)
        self.window_actions.insert_export_actions(
            self.export_actions.export_menu, self.export_actions.report_action
        )
        self.export_actions.get_note = self.autosaver.get_note
        self.export_actions.exported.connect(self.autosaver.mark_exported)
        for view_class in (PlotView, TableView):
            views: list[Any] = self.study_page.findChildren(view_class)
            for view in views:
                view.exported.connect(lambda: self.autosaver.mark_exported())

    def _finish_study_page(self) -> None:
        self.study_page.add_ranking()
        data_tab = cast("DataTab", self.study_page.tabs_by_name["data"])
        data_tab.import_settings_requested.connect(self.data_loader.edit_import_settings)

    def _show_tab(self, name: str) -> None:
        if self.session.table:
            self.window.show_page("workbench")
            self.study_page.show_tab(name)

    def _on_data_opened(self) -> None:
        session = self.session
        self.window.banner.clear()
        self.window_actions.set_study_page_enabled(True)
        self.window.show_page("workbench")
        self.study_page.tab_widget.setFocus()
        example = find_example(session.table) if session.table and not session.run else None
        if example and example.focus:
            session.set_focus(example.focus)
            self.study_page.show_tab(*example.view.split("/"))

    def _update_window_title(self) -> None:
        if table := self.session.table:
            name = to_single_line(table.name).replace("[*]", "[*][*]")  # escape Qt's placeholder
            self._parent_widget.setWindowTitle(f"{name} — EvidenceLab")

    def _on_file_opened(self, path: str) -> None:
        preferences.add_recent_file(path)
        self.window.show_recent_files()
        self.window.banner.clear()

    def _offer_reload(self) -> None:
        if table := self.session.table:
            message = f"{table.name} has changed on disk."
            self.window.banner.show_message(
                message, "info", {"Reload": self.data_loader.reload_source}
            )

    def _update_actions(self) -> None:
        session = self.session
        window_actions = self.window_actions
        undo_stack = self.session.undo_stack
        has_data, has_source = session.table is not None, self.data_loader.source is not None
        for action, enabled in (
            (window_actions.undo, undo_stack.canUndo()),
            (window_actions.redo, undo_stack.canRedo()),
            (window_actions.reload, has_source),
            (window_actions.import_settings, has_source),
            (window_actions.include_rows, bool(session.settings.excluded_rows)),
            (window_actions.reset_settings, session.settings != Settings()),
            (window_actions.add_model, has_data),
            (window_actions.edit_model, session.run is not None),
            (window_actions.toggle_sidebar, has_data),
            (window_actions.toggle_ranking, has_data),
            (window_actions.reset_layout, has_data),
        ):
            action.setEnabled(enabled)
        for action, verb, description in (
            (window_actions.undo, "Undo", undo_stack.undoText()),
            (window_actions.redo, "Redo", undo_stack.redoText()),
        ):
            action.setText(escape_mnemonics(f"{verb}: {description}" if description else verb))
            action.setToolTip(to_rich_text(f"{verb}: {description}" if description else verb))
