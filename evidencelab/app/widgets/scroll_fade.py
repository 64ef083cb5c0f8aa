"""A gradient over the bottom edge of a scroll area, shown while more content lies below."""

from PySide6.QtCore import QEvent, QObject, Qt
from PySide6.QtGui import QColor, QLinearGradient, QPainter, QPaintEvent
from PySide6.QtWidgets import QAbstractScrollArea, QWidget

from evidencelab.app.widgets.theme import get_theme

CORNER_INSET = 4


class ScrollFade(QWidget):
    """Child of `scroll_area`. Fades to the window colour if `on_window`, else to the card's."""

    def __init__(self, scroll_area: QAbstractScrollArea, on_window: bool = False) -> None:
        super().__init__(scroll_area)
        self._scroll_bar, self._on_window = scroll_area.verticalScrollBar(), on_window
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        scroll_area.viewport().installEventFilter(self)
        self._scroll_bar.valueChanged.connect(self._update_visibility)
        self._scroll_bar.rangeChanged.connect(self._update_visibility)
        self.hide()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Resize and isinstance(watched, QWidget):
            rect, inset = watched.geometry(), 0 if self._on_window else CORNER_INSET
            self.setGeometry(
                rect.adjusted(inset, rect.height() - self.fontMetrics().height(), 0, 0)
            )
        return False

    def paintEvent(self, event: QPaintEvent) -> None:
        background = QColor(
            get_theme().colours.window if self._on_window else get_theme().palette.ground
        )
        gradient = QLinearGradient(0, 0, 0, self.height())
        gradient.setColorAt(0.85, background)
        background.setAlpha(0)
        gradient.setColorAt(0, background)
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), gradient)

    def _update_visibility(self) -> None:
        self.setVisible(self._scroll_bar.value() < self._scroll_bar.maximum())
