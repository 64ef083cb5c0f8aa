import pytest
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QTextDocumentFragment, QWheelEvent

from evidencelab.app.widgets.check_list import CheckList, CheckListItem
from evidencelab.app.widgets.combo_box import ComboBox
from evidencelab.app.widgets.controls import (
    Banner,
    SegmentedControl,
    format_exact_number,
    parse_number,
)
from evidencelab.app.widgets.scroll_fade import ScrollFade
from evidencelab.errors import InputError


def test_banner_escapes_text_and_hides_when_empty(qtbot):
    banner, clicks = Banner(), []
    qtbot.addWidget(banner)
    banner.show_message("<b>x</b> & y", actions={"Undo": lambda: clicks.append(1)})
    assert QTextDocumentFragment.fromHtml(banner.label.text()).toPlainText() == "<b>x</b> & y"
    banner.buttons["Undo"].click()
    banner.clear()
    assert clicks == [1]
    assert banner.isHidden()


def test_segmented_control_emits_only_on_click(qtbot):
    control, emitted_values = SegmentedControl("Letter", {"a": "A", "b": "B"}), []
    qtbot.addWidget(control)
    control.value_selected.connect(emitted_values.append)
    control.set_value("b")
    control.buttons["a"].click()
    assert (emitted_values, control.value) == (["a"], "a")


@pytest.mark.parametrize("value", [None, 0.1, 1 / 3, 1e-30, 2e22, -5.0])
def test_number_text_round_trips(value):
    assert parse_number(format_exact_number(value), "It") == value


@pytest.mark.parametrize("text", ["1,250", "nan", "inf", "two"])
def test_rejects_ambiguous_or_non_finite_number(text):
    with pytest.raises(InputError, match="It must be a number"):
        parse_number(text, "It")


def test_combo_box_ignores_wheel_events(qtbot, qapp):
    qtbot.addWidget(combo_box := ComboBox())
    combo_box.show_choices({"a": "A", "b": "B"}, "a")
    position = QPointF(5, 5)
    buttons_and_modifiers = (Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier)
    wheel_event = QWheelEvent(
        position,
        position,
        QPoint(),
        QPoint(0, -120),
        *buttons_and_modifiers,
        Qt.ScrollPhase.NoScrollPhase,
        False,
    )
    qapp.sendEvent(combo_box, wheel_event)
    assert combo_box.currentData() == "a"
    assert not wheel_event.isAccepted()


def test_scroll_fade_is_hidden_at_end_of_list(qtbot):
    qtbot.addWidget(view := CheckList("Letters"))
    view.show_items([CheckListItem(letter, letter, True) for letter in "abcdefghij"])
    view.resize(200, 110)
    view.show()
    fade = view.findChild(ScrollFade)
    qtbot.waitUntil(fade.isVisible)
    assert fade.geometry().bottom() == view.viewport().geometry().bottom()
    view.scroll_to_item("j")
    assert not fade.isVisible()
