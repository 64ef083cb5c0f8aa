import random
import re

import numpy as np
import pandas as pd
import pytest
from PySide6.QtCore import QMimeData, QPoint, QPointF, Qt, QUrl
from PySide6.QtGui import QAction, QDragEnterEvent, QDropEvent
from PySide6.QtWidgets import (
    QAbstractButton,
    QAbstractItemView,
    QAbstractSlider,
    QApplication,
    QComboBox,
    QFileDialog,
    QHeaderView,
    QLineEdit,
    QMenu,
    QWidget,
)

from evidencelab.app import main_window
from evidencelab.app.help_window import TOPICS, read_topic
from evidencelab.app.launch import report_uncaught_exception
from evidencelab.app.state.session import SessionState
from evidencelab.app.study_page import TAB_TOOLTIPS
from evidencelab.app.views.figure_view import FigureView
from evidencelab.app.widgets.theme import get_theme
from evidencelab.data.examples.registry import load_example
from evidencelab.study.compare import compare_models
from evidencelab.study.fingerprint import compute_fingerprint
from evidencelab.study.settings import Settings

TIMEOUT_MS = 120_000


@pytest.fixture
def create_window(qtbot, dispatcher, monkeypatch):
    """Factory for windows that share the module's dispatcher."""
    monkeypatch.setattr(main_window, "Dispatcher", lambda parent: dispatcher)
    monkeypatch.setattr(dispatcher, "close", dispatcher.cancel_all_jobs)

    def create_and_show_window():
        window = main_window.MainWindow()
        qtbot.addWidget(window)
        window.resize(1280, 720)
        window.show()
        return window

    yield create_and_show_window
    get_theme().set_mode("system")


@pytest.fixture
def window(qtbot, create_window):
    window = create_window()
    qtbot.waitUntil(lambda: window.is_ready, timeout=TIMEOUT_MS)
    return window


@pytest.fixture
def wait_until_window_idle(qtbot):
    def wait_for_window(window):
        def is_idle():
            return window.is_ready and not window.session.is_busy and window.dispatcher.is_idle

        for _ in range(2):  # A tab may submit another job after a delay.
            qtbot.waitUntil(is_idle, timeout=TIMEOUT_MS)
            qtbot.wait(50)
        qtbot.waitUntil(is_idle, timeout=TIMEOUT_MS)

    return wait_for_window


@pytest.fixture
def csv_path(tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "trial.csv"
    dose, depth = rng.uniform(1, 5, (2, 24))
    crop = 5 + np.sin(dose) + rng.normal(0, 0.2, 24)
    frame = pd.DataFrame({"dose": dose, "<i>depth": depth, "soil": list("abc") * 8, "crop": crop})
    frame.to_csv(path, index=False)
    return path


def drop_file(receiver, path):
    mime_data = QMimeData()
    mime_data.setUrls([QUrl.fromLocalFile(str(path))])
    drop_actions = Qt.DropAction.MoveAction | Qt.DropAction.CopyAction
    event_arguments = (
        drop_actions,
        mime_data,
        Qt.MouseButton.LeftButton,
        Qt.KeyboardModifier.ShiftModifier,
    )
    for event in (
        QDragEnterEvent(QPointF(700, 300), *event_arguments),
        QDropEvent(QPointF(700, 300), *event_arguments),
    ):
        QApplication.sendEvent(receiver, event)
    return event.dropAction()


def test_ranks_file_dropped_during_startup(create_window, wait_until_window_idle, csv_path):
    window = create_window()
    assert drop_file(window.windowHandle(), csv_path) == Qt.DropAction.CopyAction
    assert not window.is_ready
    wait_until_window_idle(window)
    assert (window.current_page, window.windowTitle()) == ("workbench", "trial.csv — EvidenceLab")
    assert window.session.state is SessionState.DONE
    assert [card.accessibleName() for card in window.welcome_page.recent_cards] == [
        "Open trial.csv"
    ]


def test_invalid_file_or_clipboard_preserves_run(window, wait_until_window_idle, tmp_path):
    window.welcome_page.cards["five-points"].click()
    wait_until_window_idle(window)
    run = window.session.run
    assert window.session.focus == "poly:9"
    window.open_path(tmp_path / "gone.csv")
    wait_until_window_idle(window)
    assert "gone.csv" in window.banner.message
    QApplication.clipboard().setText(" ")
    window.window_actions.paste.trigger()
    assert "clipboard" in window.banner.message
    assert window.session.run is run
    QApplication.clipboard().setText("u\tv\n1\t2.1\n2\t3.9\n3\t6.2\n4\t7.9\n")
    window.window_actions.paste.trigger()
    wait_until_window_idle(window)
    assert window.session.run.result.setup.target == "v"
    assert window.banner.isHidden()


def test_stop_cancels_fit_and_run_resumes_it(window, qtbot, wait_until_window_idle):
    session, window_actions = window.session, window.window_actions
    window.open_example("concrete")
    qtbot.waitUntil(lambda: session.table is not None, timeout=TIMEOUT_MS)
    session.change_settings("Models", models=("linear", "gp:matern52,ard"))
    table_view = window.controller.study_page.ranking_view.table_view
    qtbot.waitUntil(
        lambda: len(table_view.table.rows) == 3 and len(session.run.result.models) == 2,
        timeout=TIMEOUT_MS,
    )
    assert window.status_bar.activity_label.text() == "2 of 3 models"
    assert table_view.table.rows[-1].cells[1].text.startswith("Fitting")
    window.status_bar.stop_button.click()
    assert table_view.table.rows[-1].cells[1].text == "Not fitted"
    assert window.status_bar.progress_bar.isHidden()
    assert not window_actions.stop.isEnabled()
    window_actions.run.trigger()
    qtbot.waitUntil(
        lambda: session.runner.pending_progress.keys() == {"gp:matern52,ard"}, timeout=TIMEOUT_MS
    )


def test_persists_theme_and_splitter_sizes(window, create_window, qtbot, wait_until_window_idle):
    window.open_example("five-points")
    wait_until_window_idle(window)
    window.window_actions.themes["dark"].trigger()
    window.controller.study_page.moveSplitter(230, 1)
    window.close()
    get_theme().set_mode("light")
    second_window = create_window()
    second_window.open_example("five-points")
    wait_until_window_idle(second_window)
    assert get_theme().is_dark
    assert second_window.controller.study_page.sizes()[0] == 230


def test_tabs_fit_small_window_without_resizing_sidebar(window, wait_until_window_idle, csv_path):
    window.open_path(csv_path)
    wait_until_window_idle(window)
    study_page = window.controller.study_page
    widths = study_page.sizes()
    for size in ((1920, 1080), (1280, 720)):  # The larger layout must not persist.
        window.resize(*size)
        for name, tab in study_page.tabs_by_name.items():
            study_page.show_tab(name)
            wait_until_window_idle(window)
            assert tab.size() == study_page.tab_widget.currentWidget().maximumViewportSize(), name
    assert study_page.sizes() == widths
    assert window.size().toTuple() == size


def test_ranking_height_is_multiple_of_row_height(window, wait_until_window_idle):
    window.session.open_run(compare_models(load_example("nile"), Settings()))
    wait_until_window_idle(window)
    view = window.controller.study_page.ranking_view.table_view.view
    assert view.viewport().height() % view.rowHeight(0) == 0
    window.window_actions.toggle_ranking.trigger()
    assert not view.isVisible()


def test_default_size_reserves_title_bar_height(qtbot):
    qtbot.addWidget(window := main_window.MainWindow())
    assert window.height() + 30 < window.screen().availableSize().height() < 900


def test_open_dialog_routes_history_file_to_history_page(
    window, wait_until_window_idle, csv_path, qtbot, history_path
):
    for path, page in ((csv_path, "workbench"), (history_path, "history")):
        window.window_actions.open.trigger()
        dialog = next(dialog for dialog in window.findChildren(QFileDialog) if dialog.isVisible())
        dialog.fileSelected.emit(str(path))
        dialog.reject()
        wait_until_window_idle(window)
        qtbot.waitUntil(lambda: bool(window.session.run.number), timeout=TIMEOUT_MS)
        assert window.current_page == page
        assert not window.banner.message


def test_shows_uncaught_exception_in_banner(window, qtbot):
    report_uncaught_exception(window, KeyError, KeyError("<spoon>"), None)
    qtbot.waitUntil(lambda: "KeyError('<spoon>')" in window.banner.message)


def test_help_opens_current_tab_topic_and_links_resolve(window, wait_until_window_idle):
    window.open_example("five-points")
    wait_until_window_idle(window)
    window.controller.study_page.show_tab("data")
    window.window_actions.help.trigger()
    assert window.help_window.topic == "data"
    assert "Noise σy" in window.help_window.browser.toPlainText()
    window.help_window.search_edit.setText("leave-one-out")
    assert window.help_window.topic == "compare"
    links = {link for name in TOPICS for link in re.findall(r"\]\((.*?)\.md\)", read_topic(name))}
    assert links
    assert links | set(TAB_TOOLTIPS) | set(window.pages) - {"workbench"} <= set(TOPICS)


def test_shortcuts_are_unique_and_documented(window):
    window_actions = [
        action
        for action in window.findChildren(QAction)
        if action.shortcutContext() == Qt.ShortcutContext.WindowShortcut
    ]
    keys = [key.toString() for action in window_actions for key in action.shortcuts()]
    assert len(keys) == len(set(keys))
    primary_keys = {
        action.shortcut().toString()
        for action in window_actions
        if action is not window.window_actions.redo
    }
    unlisted = {key for key in primary_keys if key not in read_topic("keyboard")}
    assert unlisted == {f"Ctrl+{number}" for number in range(2, 7)}


class RandomUser:
    """Performs random input on the active window, except writing files and quitting."""

    def __init__(self, window, qtbot, csv_path):
        self.window, self.qtbot, self.csv_path, self.rng = window, qtbot, csv_path, random.Random(1)

    def perform_action(self):
        for dialog in self.window.findChildren(QFileDialog):
            dialog.reject()
        while popup := QApplication.activePopupWidget():
            if isinstance(popup, QMenu):
                self.trigger_random_action(popup.actions())
            popup.close()
        active_window = QApplication.activeModalWidget() or self.window
        if active_window is not self.window and self.rng.random() < 0.2:
            active_window.accept() if self.rng.random() < 0.6 else active_window.reject()
            return
        operations = [
            self.click_button,
            self.select_combo_item,
            self.click_item,
            self.move_slider,
            self.type_text,
        ]
        if active_window is self.window:
            operations += [self.trigger_window_action, self.trigger_window_action, self.switch_tab]
        self.rng.choice(operations)(active_window)

    def pick_widget(self, active_window, widget_class):
        widgets = [
            widget
            for widget in active_window.findChildren(widget_class)
            if widget.isVisible() and widget.isEnabled()
        ]
        widgets = [
            widget
            for widget in widgets
            if widget.window() is active_window and not isinstance(widget, QHeaderView)
        ]
        return self.rng.choice(widgets) if widgets else None

    def trigger_random_action(self, actions):
        if actions := [
            action
            for action in actions
            if action.isEnabled() and action.text() and not action.menu()
        ]:
            self.rng.choice(actions).trigger()

    def click_button(self, active_window):
        button = self.pick_widget(active_window, QAbstractButton)
        if button and button not in self.window.welcome_page.cards.values():
            default_action = button.defaultAction() if hasattr(button, "defaultAction") else None
            menu = getattr(button, "menu", lambda: None)() or (
                default_action and default_action.menu()
            )
            if menu is None:
                button.click()
            elif menu is not self.window.window_actions.examples_menu:
                self.trigger_random_action(menu.actions())

    def select_combo_item(self, active_window):
        if (combo_box := self.pick_widget(active_window, QComboBox)) and combo_box.count():
            combo_box.setCurrentIndex(self.rng.randrange(combo_box.count()))
            combo_box.activated.emit(combo_box.currentIndex())

    def click_item(self, active_window):
        if view := self.pick_widget(active_window, QAbstractItemView):
            viewport = view.viewport()
            x = self.rng.choice([12, viewport.width() // 2, viewport.width() - 10])
            position = QPoint(x, self.rng.randrange(max(viewport.height(), 1)))
            click = self.rng.choice([self.qtbot.mouseClick] * 4 + [self.qtbot.mouseDClick])
            click(viewport, Qt.MouseButton.LeftButton, pos=position)
            if QApplication.mouseButtons():  # Qt's double click leaves the button down
                self.qtbot.mouseRelease(viewport, Qt.MouseButton.LeftButton, pos=position)

    def move_slider(self, active_window):
        if slider := self.pick_widget(active_window, QAbstractSlider):
            slider.setValue(self.rng.randint(slider.minimum(), slider.maximum()))

    def type_text(self, active_window):
        if field := self.pick_widget(active_window, QLineEdit):
            field.selectAll()
            self.qtbot.keyClicks(field, self.rng.choice(["2", "0.5", "-1", "x", " "]) + "\r")

    def switch_tab(self, active_window):
        self.window.show_page("workbench")
        self.window.controller.study_page.show_tab(self.rng.choice(list(TAB_TOOLTIPS)))

    def trigger_window_action(self, active_window):
        window_actions, draw = self.window.window_actions, self.rng.random()
        if draw < 0.05:
            self.window.open_path(self.csv_path)
        elif draw < 0.1:
            self.window.open_example(self.rng.choice(["five-points", "disagreement"]))
        elif draw < 0.2:
            self.window.session.exclude_rows([self.rng.randrange(5)])
        else:
            names = (
                "undo undo redo run stop add_model edit_model reset_settings include_rows reload"
            )
            self.trigger_random_action(
                [
                    window_actions.pages["history"],
                    *(getattr(window_actions, name) for name in names.split()),
                ]
            )


def assert_views_match_session(window):
    session, study_page = window.session, window.controller.study_page
    run, row_keys = session.run, [row.key for row in study_page.ranking_view.table_view.table.rows]
    if run is None:
        assert row_keys == []
        return
    assert run.table is session.table
    assert row_keys[: len(run.result.models)] == [fit.spec for fit in run.result.models]
    assert sorted(row_keys) == sorted(run.result.settings.models)
    assert run.result.verdict.headline in study_page.verdict_bar.headline_label.plain_text
    if session.state is SessionState.DONE:
        assert study_page.ranking_view.table_view.selected_key == session.focus
        assert study_page.verdict_bar.target_box.currentData() == run.result.setup.target
        assert [
            item.key for item in study_page.sidebar.models_section.check_list.items if item.checked
        ] == list(run.result.settings.models)
    for view in study_page.findChildren(FigureView):
        has_marks = any(panel.marks for panel in view.canvas.figure.panels)
        if view.isVisible() and has_marks and not view.canvas.dimmed:
            assert view.metadata["fingerprint"] == compute_fingerprint(run)


def test_views_stay_consistent_under_random_actions(
    window, qtbot, wait_until_window_idle, csv_path
):
    window.open_path(csv_path)
    wait_until_window_idle(window)
    random_user, runs = RandomUser(window, qtbot, csv_path), set()
    for step in range(1, 401):
        random_user.perform_action()
        qtbot.wait(2)
        if step % 40 == 0:
            wait_until_window_idle(window)
            runs.add(window.session.run)
        assert_views_match_session(window)
    assert len(runs) > 3


def test_every_control_has_accessible_name(window, wait_until_window_idle, csv_path):
    window.open_path(csv_path)
    wait_until_window_idle(window)
    window.window_actions.add_model.trigger()
    widget_classes = (QAbstractButton, QComboBox, QLineEdit, QAbstractItemView, QAbstractSlider)
    unnamed = [
        widget
        for widget in window.findChildren(QWidget)
        if isinstance(widget, widget_classes)
        and widget.isVisible()
        and widget.focusPolicy() & Qt.FocusPolicy.TabFocus
        and not widget.focusProxy()
        and not (widget.accessibleName() or (isinstance(widget, QAbstractButton) and widget.text()))
    ]
    assert unnamed == []
