"""Icons that stay sharp in a scaled screenshot."""

from typing import ClassVar

from PySide6.QtCore import QPoint, QRect, QSize, Qt
from PySide6.QtGui import QIcon, QIconEngine, QPainter, QPaintEvent, QPixmap
from PySide6.QtWidgets import QWidget


class ScalableIconEngine(QIconEngine):
    """Draws `icon`. A style requests pixmaps for the screen, even when it paints a screenshot."""

    oversampling: ClassVar[int] = 1

    def __init__(self, icon: QIcon) -> None:
        super().__init__()
        self._icon = icon

    def paint(self, painter: QPainter, rect: QRect, mode: QIcon.Mode, state: QIcon.State) -> None:
        if rect.height() > 1:  # a smaller glyph has a pixel size of 0, which QFont rejects
            self._icon.paint(painter, rect, Qt.AlignmentFlag.AlignCenter, mode, state)

    def pixmap(self, size: QSize, mode: QIcon.Mode, state: QIcon.State) -> QPixmap:
        pixmap = QPixmap(size * self.oversampling)
        if not pixmap.isNull():
            pixmap.fill(Qt.GlobalColor.transparent)
            with QPainter(pixmap) as painter:
                self.paint(painter, QRect(QPoint(), pixmap.size()), mode, state)
        return pixmap


class IconLabel(QWidget):
    """A square icon that is rendered for the device being painted, unlike a label's pixmap."""

    def __init__(self, side_length: int, icon: QIcon | None = None) -> None:
        super().__init__()
        self._icon = icon or QIcon()
        self.setFixedSize(side_length, side_length)

    def set_icon(self, icon: QIcon) -> None:
        self._icon = icon
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
            painter.drawPixmap(
                self.rect(), self._icon.pixmap(self.size(), get_pixel_ratio(painter))
            )


def get_pixel_ratio(painter: QPainter) -> float:
    """Return the paint device's pixel ratio; in a screenshot the device is not the widget."""
    return painter.paintEngine().paintDevice().devicePixelRatioF()
