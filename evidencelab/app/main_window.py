"""The main window. It imports neither SciPy nor pandas, to keep start-up fast."""

import traceback
from collections.abc import Callable
from functools import partial
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QSize, Qt, QTimer, Signal
from PySide6.QtGui import QCloseEvent, QPaintEvent
from PySide6.QtWidgets import QApplication, QMainWindow, QStackedWidget, QWidget

from evidencelab.app import lazy_imports
from evidencelab.app.actions import WindowActions
from evidencelab.app.file_drop import FileDropFilter
from evidencelab.app.help_window import HelpWindow
from evidencelab.app.preloader import Preloader
from evidencelab.app.state.dispatcher import Dispatcher
from evidencelab.app.status_bar import StatusBar
from evidencelab.app.welcome_page import WelcomePage
from evidencelab.app.widgets import preferences
from evidencelab.app.widgets.controls import Banner, create_vertical_layout
from evidencelab.app.widgets.file_dialogs import prompt_table_path
from evidencelab.app.widgets.theme import get_theme
from evidencelab.errors import InputError

if TYPE_CHECKING:
    from evidencelab.app.main_controller import MainController
    from evidencelab.app.state.session import Session

DEFAULT_SIZE = QSize(1440, 900)
# Qt's window size excludes the frame and title bar, which must also fit on the screen.
FRAME_SIZE = QSize(8, 36)


class MainWindow(QMainWindow):
    """`controller` is usable once `initialised` is emitted; earlier open requests are deferred."""

    initialised = Signal()
    exception_raised = Signal(object)
    """Emitted with an uncaught exception."""
    controller: MainController

    def __init__(self) -> None:
        super().__init__()
        self.setWindowTitle("EvidenceLab")
        get_theme().set_mode(preferences.get_theme_mode())
        get_theme().set_text_scale(preferences.get_text_scale())
        self.window_actions = window_actions = WindowActions(self)
        self.status_bar = StatusBar(window_actions.stop)
        self.setStatusBar(self.status_bar)
        self.banner = Banner(closable=True)
        self.banner.setStyleSheet("Banner { margin: 8px 10px 0 12px; padding: 2px 4px 2px 10px }")
        self.welcome_page = WelcomePage(
            window_actions.open, window_actions.paste, window_actions.pages["history"]
        )
        self.pages: dict[str, QWidget] = {}
        self._stack = QStackedWidget()
        self.add_page("welcome", self.welcome_page)
        self.setCentralWidget(central_widget := QWidget())
        layout = create_vertical_layout(central_widget, spacing=0)
        layout.addWidget(self.banner)
        layout.addWidget(self._stack, 1)
        self.help_window: HelpWindow | None = None
        self.dispatcher: Dispatcher | None = None
        self._is_painted = self._is_closed = False
        # One import per event loop iteration; importing the controller first would block for all.
        import_steps = [partial(import_module, name) for name in lazy_imports.WINDOW_MODULES]
        self._preloader = Preloader([*import_steps, self._create_controller], self)
        self._preloader.finished.connect(self.initialised)
        self.exception_raised.connect(self._show_exception, Qt.ConnectionType.QueuedConnection)
        self.drop_filter = FileDropFilter(self)
        self.drop_filter.files_dropped.connect(self._open_dropped_files)
        self._connect_actions()
        self.show_recent_files()
        if not self.restoreGeometry(preferences.get_geometry()):
            self.resize(DEFAULT_SIZE.boundedTo(self.screen().availableSize() - FRAME_SIZE))

    @property
    def is_ready(self) -> bool:
        return self._preloader.is_finished

    @property
    def session(self) -> Session:
        return self.controller.session

    @property
    def current_page(self) -> str:
        return next(
            name for name, page in self.pages.items() if page is self._stack.currentWidget()
        )

    def add_page(self, name: str, page: QWidget) -> None:
        self.pages[name] = page
        self._stack.addWidget(page)

    def show_page(self, name: str) -> None:
        self._preloader.run_when_finished(lambda: self._stack.setCurrentWidget(self.pages[name]))
        self._update_page_selector()

    def open_path(self, path: str | PathLike[str]) -> None:
        """Open a table or a history file."""
        self._run_when_ready(lambda: self.controller.open_path(path))

    def open_example(self, key: str) -> None:
        self._run_when_ready(lambda: self.controller.data_loader.open_example(key))

    def paste_data(self) -> None:
        """Open the tabular text or the file on the clipboard."""
        clipboard = QApplication.clipboard()
        mime_data, text = clipboard.mimeData(), clipboard.text()
        urls = mime_data.urls() if mime_data else []
        if paths := [url.toLocalFile() for url in urls if url.isLocalFile()]:
            self._open_dropped_files(paths)
        elif text.strip():
            self._run_when_ready(lambda: self.controller.data_loader.open_text(text))
        else:
            self.banner.show_message("The clipboard holds no cells; copy some from a spreadsheet.")

    def show_help(self, topic: str = "") -> None:
        self.help_window = self.help_window or HelpWindow(self)
        self.help_window.show_topic(topic or self._get_help_topic())

    def show_recent_files(self) -> None:
        paths = preferences.get_recent_files()
        self.welcome_page.show_recent_files(paths)
        self.window_actions.show_recent_files(paths)

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        if not self._is_painted:
            self._is_painted = True
            QTimer.singleShot(0, self, self._start_preloading)

    def closeEvent(self, event: QCloseEvent) -> None:
        super().closeEvent(event)
        if self._is_closed:
            return
        self._is_closed = True
        self._preloader.cancel()
        preferences.set_preference("geometry", self.saveGeometry())
        for child in self.findChildren(QWidget):
            if child.isWindow() and child.isVisible():
                child.close()
        try:
            if hasattr(self, "controller"):
                self.controller.close()
        finally:
            if self.dispatcher:
                self.dispatcher.close()

    def _start_preloading(self) -> None:
        if not self._is_closed:
            self.dispatcher = Dispatcher(self)
            self._preloader.start()

    def _create_controller(self) -> None:
        from evidencelab.app.main_controller import MainController

        assert self.dispatcher
        self.controller = MainController(self, self.dispatcher, parent=self)
        self._preloader.add_steps(self.controller.get_setup_steps())

    def _run_when_ready(self, callback: Callable[[], object]) -> None:
        self.banner.clear()
        if not self.is_ready:
            self.status_bar.show_activity("Starting…")
        self._preloader.run_when_finished(callback)

    def _connect_actions(self) -> None:
        window_actions = self.window_actions
        for source in (window_actions, self.welcome_page):
            source.example_selected.connect(self.open_example)
            source.recent_file_selected.connect(self.open_path)
        window_actions.page_selected.connect(self.show_page)
        self._stack.currentChanged.connect(self._update_page_selector)
        window_actions.recent_files_cleared.connect(self._clear_recent_files)
        window_actions.open.triggered.connect(self._prompt_data_file)
        window_actions.paste.triggered.connect(self.paste_data)
        window_actions.quit.triggered.connect(self.close)
        window_actions.help.triggered.connect(lambda: self.show_help())
        window_actions.shortcuts.triggered.connect(lambda: self.show_help("keyboard"))
        window_actions.about.triggered.connect(lambda: self.show_help("about"))

    def _prompt_data_file(self) -> None:
        recent_path = next(map(Path, preferences.get_recent_files()), None)
        prompt_table_path(self, "Open data", recent_path, self.open_path)

    def _update_page_selector(self) -> None:
        self.window_actions.page_selector.set_value(self.current_page)

    def _get_help_topic(self) -> str:
        return (
            self.controller.study_page.current_tab_name
            if self.current_page == "workbench"
            else self.current_page
        )

    def _clear_recent_files(self) -> None:
        preferences.set_preference("recent", [])
        self.show_recent_files()

    def _open_dropped_files(self, paths: list[str]) -> None:
        if len(paths) > 1:
            self.banner.show_message("Only one file can be open at a time; choose one of them.")
        else:
            self.open_path(paths[0])

    def _show_exception(self, error: BaseException) -> None:
        if isinstance(error, InputError):
            self.banner.show_message(str(error))
            return
        message = f"Something went wrong inside EvidenceLab ({error!r:.300}); you can carry on."
        details = "".join(traceback.format_exception(error))
        if message != self.banner.message:  # Otherwise an exception in a paint event would loop.
            copy_details = partial(QApplication.clipboard().setText, details)
            self.banner.show_message(message, actions={"Copy the details": copy_details})
