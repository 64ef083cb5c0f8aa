"""Actions, menus and toolbar of the main window."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, QSize, Qt, Signal
from PySide6.QtGui import QAction, QActionGroup, QKeySequence
from PySide6.QtWidgets import QMainWindow, QMenu, QSizePolicy, QToolBar, QToolButton, QWidget

from evidencelab.app.widgets import preferences
from evidencelab.app.widgets.controls import SegmentedControl, escape_mnemonics
from evidencelab.app.widgets.text_scale import TEXT_SCALES
from evidencelab.app.widgets.theme import ThemeMode, get_theme
from evidencelab.data.examples.registry import EXAMPLES

Key = QKeySequence.StandardKey
PAGES = {"welcome": "Welcome", "workbench": "Workbench", "history": "History"}
PAGE_SHORTCUTS = {"welcome": "Ctrl+0", "workbench": "Ctrl+Shift+B", "history": "Ctrl+Shift+H"}
PAGE_TOOLTIPS = {
    "welcome": "Recent files and examples",
    "workbench": "The open data, its models and their ranking",
    "history": "Every saved run",
}
TOOLBAR_ICON_SIZE = 18
THEMES: dict[ThemeMode, str] = {"system": "Follow the &system", "light": "&Light", "dark": "&Dark"}


class WindowActions(QObject):
    """Actions of the main window. Those that need data are disabled until a controller enables
    them.
    """

    example_selected = Signal(str)
    recent_file_selected = Signal(str)
    recent_files_cleared = Signal()
    page_selected = Signal(str)

    def __init__(self, window: QMainWindow) -> None:
        super().__init__(window)
        create_action = self._create_action
        self.open = create_action("&Open…", "Open a table of data", Key.Open, "folder-open-outline")
        self.paste = create_action(
            "&Paste data", "Open cells copied from a spreadsheet", "Ctrl+Shift+V"
        )
        self.reload = create_action("Re&load", "Read the file again", "F5")
        self.import_settings = create_action(
            "&Import settings…", "Change how the file is read", "Ctrl+I"
        )
        self.export = create_action(
            "&Export", "Figures, tables and screenshots", icon_name="tray-arrow-down"
        )
        self.report = create_action("Report", "Write a report", icon_name="file-document-outline")
        self.quit = create_action("&Quit", "Close the window", "Ctrl+Q")
        self.undo = create_action("&Undo", "Undo", Key.Undo, "undo")
        self.redo = create_action("&Redo", "Redo", Key.Redo, "redo")
        self.run = create_action(
            "&Run", "Fit the models that are not fitted yet", "Ctrl+R", "play-outline"
        )
        self.stop = create_action("&Stop", "Stop fitting, and keep what is done", "Ctrl+.", "stop")
        self.add_model = create_action("&Add a model…", "Add a model to the comparison", "Ctrl+M")
        self.edit_model = create_action(
            "&Edit the selected model…", "Edit the selected model", "Ctrl+E"
        )
        self.include_rows = create_action("&Restore excluded rows", "Use every row again")
        self.reset_settings = create_action(
            "Back to the &defaults", "Forget every setting of this study"
        )
        self.toggle_sidebar = create_action("Side&bar", "Show or hide the sidebar", "Ctrl+B")
        self.toggle_ranking = create_action("Ran&king", "Show or hide the ranking", "Ctrl+J")
        self.reset_layout = create_action("&Reset the layout", "Give each part its usual size")
        self.help = create_action("&Help", "What each number means", "F1")
        self.shortcuts = create_action("&Keyboard shortcuts", "Every shortcut")
        self.about = create_action("&About EvidenceLab", "The version and credits")
        self.quit.setMenuRole(QAction.MenuRole.QuitRole)
        self.about.setMenuRole(QAction.MenuRole.AboutRole)
        for action in (self.toggle_sidebar, self.toggle_ranking):
            action.setCheckable(True)
            action.setChecked(True)
        for action in (self.open, self.paste, self.quit, self.help, self.shortcuts, self.about):
            action.setEnabled(True)
        self.pages = {
            page: create_action(title, PAGE_TOOLTIPS[page], PAGE_SHORTCUTS[page])
            for page, title in PAGES.items()
        }
        for page, action in self.pages.items():
            action.triggered.connect(partial(self._emit_value, self.page_selected.emit, page))
        self.page_selector = SegmentedControl("Page", PAGES, PAGE_TOOLTIPS)
        self.page_selector.value_selected.connect(self.page_selected)
        self._build_menus(window)
        self._build_toolbar(window)
        self.set_study_page_enabled(False)

    def set_study_page_enabled(self, enabled: bool) -> None:
        for page, action in self.pages.items():
            action.setEnabled(enabled or page != "workbench")
            self.page_selector.buttons[page].setEnabled(action.isEnabled())

    def add_tab(self, tab_number: int, title: str, show_tab: Callable[[], None]) -> None:
        action = self._create_action(title, f"Show the {title} tab", f"Ctrl+{tab_number}")
        action.triggered.connect(lambda: show_tab())
        action.setEnabled(True)
        self.view_menu.insertAction(self._tabs_separator, action)

    def insert_autosave_action(self, autosave_action: QAction) -> None:
        self.file_menu.insertAction(self._quit_separator, autosave_action)

    def insert_export_actions(self, export_menu: QMenu, report: QAction) -> None:
        """Replace the disabled placeholders with the export actions, which are created lazily."""
        export_menu.setTitle(self.export.text())
        export_menu.setIcon(self.export.icon())
        export_menu.menuAction().setToolTip(self.export.toolTip())
        report.setIcon(self.report.icon())
        report.setIconText(self.report.text())
        for placeholder, action in ((self.export, export_menu.menuAction()), (self.report, report)):
            for container in (self.toolbar, self.file_menu):
                container.insertAction(placeholder, action)
                container.removeAction(placeholder)
        self.export, self.report = export_menu.menuAction(), report
        self._configure_toolbar_buttons()

    def show_recent_files(self, paths: list[str]) -> None:
        self.recent_menu.clear()
        self.recent_menu.setEnabled(bool(paths))
        for path in paths:
            text = escape_mnemonics(f"{Path(path).name}  —  {Path(path).parent}")
            self.recent_menu.addAction(text, partial(self.recent_file_selected.emit, path))
        self.recent_menu.addSeparator()
        self.recent_menu.addAction("Clear the list", self.recent_files_cleared.emit)

    def _create_action(
        self, text: str, tooltip: str, shortcut: Key | str = "", icon_name: str = ""
    ) -> QAction:
        action = QAction(text, self, enabled=False)
        action.setMenuRole(QAction.MenuRole.NoRole)
        if isinstance(shortcut, str):
            action.setShortcut(QKeySequence(shortcut))
        else:
            action.setShortcuts(shortcut)
        shortcut_text = action.shortcut().toString(QKeySequence.SequenceFormat.NativeText)
        action.setToolTip(f"{tooltip} ({shortcut_text})" if shortcut_text else tooltip)
        action.setIconText(text.replace("&", "").removesuffix("…"))
        if icon_name:
            action.setIcon(get_theme().get_icon(f"mdi6.{icon_name}"))
        return action

    @staticmethod
    def _emit_value(emit: Callable[[str], object], value: str, _checked: bool = False) -> None:
        emit(value)

    def _build_menus(self, window: QMainWindow) -> None:
        menu_bar = window.menuBar()
        self.file_menu = menu = menu_bar.addMenu("&File")
        menu.addAction(self.open)
        self.recent_menu = menu.addMenu("Open &recent")
        self.examples_menu = menu.addMenu(get_theme().get_icon("mdi6.flask-outline"), "E&xamples")
        self.examples_menu.menuAction().setToolTip("Open real or generated example data")
        for generated in (False, True):
            for example in EXAMPLES.values():
                if example.generated == generated:
                    select_example = partial(self.example_selected.emit, example.key)
                    self.examples_menu.addAction(escape_mnemonics(example.title), select_example)
            self.examples_menu.addSeparator()
        _add_actions(menu, self.paste, None, self.reload, self.import_settings, None)
        _add_actions(menu, self.export, self.report, None)
        self._quit_separator = menu.addSeparator()
        menu.addAction(self.quit)
        _add_actions(
            menu_bar.addMenu("&Edit"),
            self.undo,
            self.redo,
            None,
            self.include_rows,
            self.reset_settings,
        )
        _add_actions(
            menu_bar.addMenu("&Models"), self.run, self.stop, None, self.add_model, self.edit_model
        )
        self.view_menu = menu = menu_bar.addMenu("&View")
        _add_actions(menu, *self.pages.values(), None)
        self._tabs_separator = menu.addSeparator()
        _add_actions(menu, self.toggle_sidebar, self.toggle_ranking, self.reset_layout)
        theme = get_theme()
        self.themes = _add_choices(menu.addMenu("&Theme"), THEMES, theme.mode, _on_theme_selected)
        self.text_scales = _add_choices(
            menu.addMenu("Text si&ze"), TEXT_SCALES, theme.text_scale, _on_text_scale_selected
        )
        _add_actions(menu_bar.addMenu("&Help"), self.help, self.shortcuts, None, self.about)

    def _build_toolbar(self, window: QMainWindow) -> None:
        self.toolbar = toolbar = QToolBar("Toolbar", movable=False)
        self._scale_toolbar_icons()
        get_theme().changed.connect(self._scale_toolbar_icons)
        toolbar.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        toolbar.toggleViewAction().setVisible(False)
        _add_actions(
            toolbar, self.open, self.examples_menu.menuAction(), None, self.undo, self.redo, None
        )
        _add_actions(toolbar, self.run, self.stop, None, self.export, self.report)
        spacer = QWidget()
        spacer.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred)
        toolbar.addWidget(spacer)
        toolbar.addWidget(self.page_selector)
        window.addToolBar(toolbar)
        self._configure_toolbar_buttons()

    def _scale_toolbar_icons(self) -> None:
        side_length = get_theme().scale_length(TOOLBAR_ICON_SIZE)
        self.toolbar.setIconSize(QSize(side_length, side_length))

    def _configure_toolbar_buttons(self) -> None:
        for action in self.toolbar.actions():
            if isinstance(button := self.toolbar.widgetForAction(action), QToolButton):
                button.setAccessibleName(action.iconText())
                if action in (self.undo, self.redo):
                    button.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonIconOnly)
                if button.popupMode() == QToolButton.ToolButtonPopupMode.MenuButtonPopup:
                    button.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)


def _add_actions(container: QMenu | QToolBar, *actions: QAction | None) -> None:
    """Append `actions` to `container`; None adds a separator."""
    for action in actions:
        container.addSeparator() if action is None else container.addAction(action)


def _add_choices[Value](
    menu: QMenu, names: Mapping[Value, str], current: Value, on_selected: Callable[[Value], None]
) -> dict[Value, QAction]:
    """Add an exclusive action to `menu` for each value in `names`, and check `current`."""
    group = QActionGroup(menu)
    actions = {value: group.addAction(menu.addAction(name)) for value, name in names.items()}
    for value, action in actions.items():
        action.setCheckable(True)
        action.setChecked(value == current)
        action.triggered.connect(partial(on_selected, value))
    return actions


def _on_text_scale_selected(text_scale: float, _checked: bool = True) -> None:
    preferences.set_preference("text_scale", text_scale)
    get_theme().set_text_scale(text_scale)


def _on_theme_selected(mode: ThemeMode, _checked: bool = True) -> None:
    preferences.set_preference("theme", mode)
    get_theme().set_mode(mode)
