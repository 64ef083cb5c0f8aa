"""A transient message drawn over a widget."""

from typing import cast

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QLabel, QWidget

from evidencelab.app.widgets.theme import StyleKind, set_style_kind
from evidencelab.figures.text import to_rich_text

_TIMEOUTS_MS: dict[StyleKind, int] = {"good": 2_500, "warning": 10_000, "bad": 10_000}


class Toast(QLabel):
    """Shown `margin` pixels above the parent's bottom edge. An "info" message has no timeout."""

    def __init__(self, parent: QWidget, margin: int = 12) -> None:
        super().__init__(parent, wordWrap=True)
        self._margin = margin
        self._timer = QTimer(self, singleShot=True)
        self._timer.timeout.connect(self.hide)
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self.hide()

    def show_message(self, text: str, kind: StyleKind) -> None:
        parent_size = cast(QWidget, self.parentWidget()).size()
        set_style_kind(self, kind).ensurePolished()
        self.setText(to_rich_text(text))
        width = min(self.fontMetrics().horizontalAdvance(text) + 44, parent_size.width() - 24)
        height = self.heightForWidth(width)
        left, top = (parent_size.width() - width) // 2, parent_size.height() - height - self._margin
        self.setGeometry(left, top, width, height)
        self.show()
        self.raise_()
        self._timer.stop()
        if kind in _TIMEOUTS_MS:
            self._timer.start(_TIMEOUTS_MS[kind])

    def show_failure(self, message: str) -> None:
        self.show_message(message, "bad")
