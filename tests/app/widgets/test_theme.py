import pytest
from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QIcon
from PySide6.QtWidgets import QLabel, QPushButton, QWidget

from evidencelab.app.widgets.controls import WrappingRow, set_font_style
from evidencelab.app.widgets.theme import DARK, LIGHT, get_theme, oversample_icons, set_style_kind


def test_mode_change_updates_widgets_and_icons(qtbot, qapp):
    get_theme().set_mode("light")
    icon, banner = get_theme().get_icon("mdi6.square"), set_style_kind(QLabel(), "warning")
    qtbot.addWidget(banner)
    banner.resize(80, 40)

    def get_pixel_colours():
        pixmaps = icon.pixmap(32, 32), banner.grab()
        return [pixmap.toImage().pixelColor(16, 16).name() for pixmap in pixmaps]

    assert get_pixel_colours() == [get_theme().palette.ink, LIGHT.warning_background]
    with qtbot.waitSignal(get_theme().changed):
        get_theme().set_mode("dark")
    set_style_kind(banner, "bad")
    assert get_pixel_colours() == [get_theme().palette.ink, DARK.bad_background]
    assert qapp.palette().window().color().name() == DARK.window
    assert not qapp.windowIcon().pixmap(32, 32).isNull()


def test_uses_system_scheme_unless_overridden(qapp, monkeypatch):
    hints = qapp.styleHints()
    get_theme().set_mode("light")
    get_theme().set_mode("system")
    monkeypatch.setattr(hints, "colorScheme", lambda: Qt.ColorScheme.Dark)
    hints.colorSchemeChanged.emit(Qt.ColorScheme.Dark)
    assert get_theme().is_dark
    get_theme().set_mode("light")
    hints.colorSchemeChanged.emit(Qt.ColorScheme.Dark)
    assert not get_theme().is_dark


def test_shows_focus_ring_only_for_keyboard_focus(qtbot):
    get_theme().set_mode("light")
    qtbot.addWidget(window := QWidget())
    first, second, third = buttons = [QPushButton(window) for _ in range(3)]
    with qtbot.waitActive(window):
        window.show()
        window.activateWindow()
    first.hide()  # Qt moves the focus to the next button.
    assert second.hasFocus()
    assert not any(button.property("ring") for button in buttons)
    qtbot.keyClick(second, Qt.Key.Key_Tab)
    assert third.hasFocus()
    assert third.property("ring")


def test_disabled_icon_uses_disabled_text_colour(qapp):
    get_theme().set_mode("light")
    image = get_theme().get_icon("mdi6.square").pixmap(32, 32, QIcon.Mode.Disabled)
    assert image.toImage().pixelColor(16, 16).name() == LIGHT.disabled


def test_text_scale_resizes_existing_widgets_and_is_reversible(qtbot):
    get_theme().set_mode("light")
    qtbot.addWidget(parent := QWidget())
    labels = QLabel("a", parent), set_font_style(QLabel("b", parent), 2)
    labels[0].setFixedWidth(100)
    parent.show()
    sizes = [label.font().pointSizeF() for label in labels]
    try:
        get_theme().set_text_scale(1.5)
        get_theme().set_mode("dark")
        assert [label.font().pointSizeF() / 1.5 for label in labels] == pytest.approx(sizes)
        assert labels[0].width() == 150
    finally:
        get_theme().set_text_scale(1.0)
    assert [label.font().pointSizeF() for label in labels] == pytest.approx(sizes)


def test_icon_is_oversampled_for_a_screenshot_and_accepts_an_empty_size(qtbot, qtlog):
    qtbot.addWidget(widget := QWidget())
    icon = get_theme().get_icon("mdi6.play")
    with oversample_icons(widget, 3):
        pixmap = icon.pixmap(QSize(16, 16), 1.0)
    assert (pixmap.width(), pixmap.devicePixelRatio()) == (48, 3)
    assert icon.pixmap(QSize(16, 16), 1.0).width() == 16
    assert icon.pixmap(QSize(0, 0)).isNull() and not qtlog.records


def test_row_wraps_only_while_too_narrow(qtbot):
    leading, trailing = (QLabel("a", minimumWidth=200) for _ in range(2))
    qtbot.addWidget(row := WrappingRow([leading], [trailing]))
    row.show()
    assert row.minimumSizeHint().width() < 300
    row.resize(300, 80)
    qtbot.waitUntil(lambda: trailing.y() > leading.y())
    row.resize(500, 80)
    qtbot.waitUntil(lambda: trailing.y() == leading.y())
