"""Shared controls and layout helpers. Text passed to them is never interpreted as markup."""

import math
from collections.abc import Callable, Iterable, Mapping

from PySide6.QtCore import QEvent, QSize, Qt, Signal
from PySide6.QtGui import QFont, QHelpEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import (
    QButtonGroup,
    QFormLayout,
    QFrame,
    QHBoxLayout,
    QLabel,
    QLayout,
    QLineEdit,
    QPushButton,
    QSizePolicy,
    QToolButton,
    QToolTip,
    QVBoxLayout,
    QWidget,
)

from evidencelab.app.widgets.text_scale import FONT_SCALE_PROPERTY
from evidencelab.app.widgets.theme import StyleKind, get_theme, set_style_kind
from evidencelab.errors import InputError
from evidencelab.figures.text import to_rich_text, to_single_line


def describe_widget[Widget: QWidget](widget: Widget, name: str, tooltip: str = "") -> Widget:
    """Set the accessible name and tooltip of `widget`, and return it."""
    widget.setAccessibleName(name)
    widget.setAccessibleDescription(tooltip)
    widget.setToolTip(tooltip and to_rich_text(tooltip))
    return widget


def set_font_style[Widget: QWidget](
    widget: Widget, scale: float = 1.0, bold: bool = False
) -> Widget:
    """Multiply the font size of `widget` by `scale`, set its weight, and return it."""
    font = widget.font()
    font.setPointSizeF(font.pointSizeF() * scale)
    font.setWeight(QFont.Weight.DemiBold if bold else QFont.Weight.Normal)
    widget.setFont(font)
    widget.setProperty(FONT_SCALE_PROPERTY, scale)
    return widget


def escape_mnemonics(text: str) -> str:
    """Return `text` as one line with & escaped, for a button, tab or menu."""
    return to_single_line(text).replace("&", "&&")


def spell_out_symbols(text: str) -> str:
    """Replace σ_w and σ_y with words, for a control that cannot render subscripts."""
    return to_single_line(text).replace("σ_w", "signal size").replace("σ_y", "noise")


def create_icon_button(icon: str, name: str, tooltip: str = "") -> QToolButton:
    button = describe_widget(QToolButton(), name, tooltip or name)
    button.setIcon(get_theme().get_icon(icon, "muted"))
    return button


def create_horizontal_layout(*items: QWidget | None, spacing: int = 8) -> QHBoxLayout:
    """Return a layout of `items` with no margins; None adds a stretch."""
    layout = QHBoxLayout()
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(spacing)
    for item in items:
        layout.addStretch() if item is None else layout.addWidget(item)
    return layout


def create_vertical_layout(
    parent: QWidget | None = None,
    spacing: int = 6,
    margins: tuple[int, int, int, int] = (0, 0, 0, 0),
) -> QVBoxLayout:
    """Return an empty layout; `margins` are left, top, right and bottom."""
    layout = QVBoxLayout() if parent is None else QVBoxLayout(parent)
    layout.setContentsMargins(*margins)
    layout.setSpacing(spacing)
    return layout


class WrappingRow(QWidget):
    """Shows `leading` and `trailing` at the ends of one line, or on two if it is too narrow."""

    def __init__(self, leading: Iterable[QWidget], trailing: Iterable[QWidget]) -> None:
        super().__init__()
        self._groups = create_horizontal_layout(*leading, None), create_horizontal_layout(*trailing)
        self._groups[1].insertStretch(0)
        self._layout = create_horizontal_layout()
        self.setLayout(self._layout)
        self._layout.setSizeConstraint(QLayout.SizeConstraint.SetNoConstraint)
        for group in self._groups:
            self._layout.addLayout(group)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Fixed)

    def minimumSizeHint(self) -> QSize:
        width = max(group.minimumSize().width() for group in self._groups)
        return QSize(width, super().minimumSizeHint().height())

    def event(self, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.Resize, QEvent.Type.LayoutRequest):
            line_width = sum(group.minimumSize().width() for group in self._groups)
            fits = line_width + self._layout.spacing() <= self.width()
            directions = QHBoxLayout.Direction
            self._layout.setDirection(directions.LeftToRight if fits else directions.TopToBottom)
        return super().event(event)


def clear_layout(layout: QLayout) -> None:
    """Delete the widgets of `layout` and of its nested layouts."""
    while item := layout.takeAt(0):
        if widget := item.widget():
            widget.hide()
            widget.deleteLater()
        elif child_layout := item.layout():
            clear_layout(child_layout)


class Label(QLabel):
    """Plain text in which σ_w and σ_y get subscripts. Change it with `set_text`."""

    def __init__(
        self, text: str = "", kind: StyleKind = "", tooltip: str = "", wrap: bool = False
    ) -> None:
        super().__init__(textFormat=Qt.TextFormat.RichText, wordWrap=wrap)
        set_style_kind(self, kind).setToolTip(tooltip and to_rich_text(tooltip))
        self.set_text(text)

    def set_text(self, text: str) -> None:
        self.plain_text = text
        self.setText(text and to_rich_text(text))
        self.setAccessibleName(text)


class ElidedLabel(QLabel):
    """Single-line label that elides its text and then shows the full text as a tooltip."""

    def __init__(self, text: str = "", kind: StyleKind = "") -> None:
        super().__init__(text, textFormat=Qt.TextFormat.PlainText)
        set_style_kind(self, kind)

    def minimumSizeHint(self) -> QSize:
        return QSize(20, self.sizeHint().height())

    def event(self, event: QEvent) -> bool:
        if (
            isinstance(event, QHelpEvent)
            and not self.toolTip()
            and self._get_elided_text() != self.text()
        ):
            QToolTip.showText(event.globalPos(), to_rich_text(self.text()), self)
            return True
        return super().event(event)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.drawText(self.contentsRect(), self.alignment(), self._get_elided_text())

    def _get_elided_text(self) -> str:
        available_width = self.contentsRect().width() + 1
        return self.fontMetrics().elidedText(
            to_single_line(self.text()), Qt.TextElideMode.ElideRight, available_width
        )


class SegmentedControl(QFrame):
    """A row of mutually exclusive buttons. `set_value` does not emit `value_selected`."""

    value_selected = Signal(str)

    def __init__(
        self, name: str, choices: Mapping[str, str], tooltips: Mapping[str, str] | None = None
    ) -> None:
        super().__init__()
        set_style_kind(describe_widget(self, name), "segmented")
        self.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
        self.buttons = {
            key: describe_widget(
                QPushButton(escape_mnemonics(text), autoDefault=False),
                f"{name}: {text}",
                (tooltips or {}).get(key, ""),
            )
            for key, text in choices.items()
        }
        self.setLayout(create_horizontal_layout(*self.buttons.values(), spacing=1))
        group = QButtonGroup(self)
        for button in self.buttons.values():
            button.setCheckable(True)
            button.setFocusPolicy(Qt.FocusPolicy.TabFocus)
            group.addButton(button)
        group.buttonClicked.connect(self._on_button_clicked)
        self.set_value(next(iter(choices)))

    @property
    def value(self) -> str:
        return next(key for key, button in self.buttons.items() if button.isChecked())

    def set_value(self, key: str) -> None:
        self.buttons[key].setChecked(True)

    def _on_button_clicked(self) -> None:
        self.value_selected.emit(self.value)


class Banner(QFrame):
    """An inline message with action buttons, hidden while the message is empty."""

    def __init__(self, closable: bool = False) -> None:
        super().__init__()
        self.label = Label(wrap=True)
        self.label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.buttons: dict[str, QPushButton] = {}
        self._actions_layout = create_horizontal_layout(spacing=4)
        layout = create_horizontal_layout()
        layout.addWidget(self.label, 1)
        layout.addLayout(self._actions_layout)
        if closable:
            close_button = create_icon_button("mdi6.close", "Dismiss")
            close_button.clicked.connect(self.clear)
            layout.addWidget(close_button)
        self.setLayout(layout)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Maximum)
        self.hide()

    @property
    def message(self) -> str:
        return self.label.plain_text

    def show_message(
        self,
        text: str,
        kind: StyleKind = "bad",
        actions: Mapping[str, Callable[[], object]] | None = None,
    ) -> None:
        """Show `text`, or hide if it is empty; `kind` is "info", "good", "warning" or "bad".

        `actions` maps labels to callbacks, styled as buttons if `text` is a question, else as
        links.
        """
        self.label.set_text(text)
        clear_layout(self._actions_layout)
        self.buttons = {}
        for name, callback in (actions or {}).items():
            button = QPushButton(escape_mnemonics(name), autoDefault=False)
            set_style_kind(button, "" if text.endswith("?") else "link")
            button.clicked.connect(lambda _=False, callback=callback: callback())
            self._actions_layout.addWidget(describe_widget(button, name))
            self.buttons[name] = button
        set_style_kind(self, kind).setVisible(bool(text))

    def clear(self) -> None:
        self.show_message("")


class NumberEdit(QLineEdit):
    """Line edit for an optional float of any magnitude."""

    def __init__(self, name: str, tooltip: str = "", placeholder: str = "") -> None:
        super().__init__(placeholderText=placeholder)
        describe_widget(self, name, tooltip)

    def value(self) -> float | None:
        return parse_number(self.text(), self.accessibleName())

    def set_value(self, value: float | None) -> None:
        self.setText(format_exact_number(value))


def add_field(form: QFormLayout, name: str, field: QWidget) -> Label:
    """Add a row to `form` and return its label, which has the tooltip and height of `field`."""
    label = Label(name, tooltip=field.accessibleDescription())
    label.setMinimumHeight(field.sizeHint().height())
    form.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
    form.addRow(label, field)
    return label


def parse_number(text: str, name: str) -> float | None:
    """Parse `text` as a finite float, or return None if it is blank.

    Raises InputError that names the field `name` otherwise. A comma is rejected, because it could
    be a decimal or a thousands separator.
    """
    if not (text := text.strip()):
        return None
    try:
        value = float(text.replace("−", "-"))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise InputError(f"{name} must be a number such as 0.25 or 1e-3, not “{text}”.")
    return value


def format_exact_number(value: float | None) -> str:
    """Return text that `parse_number` converts back to exactly `value`."""
    return "" if value is None else repr(float(value)).removesuffix(".0")
