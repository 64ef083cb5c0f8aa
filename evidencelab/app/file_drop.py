"""Drag-and-drop of files onto the main window."""

from PySide6.QtCore import QEvent, QObject, Qt, Signal
from PySide6.QtGui import QDropEvent
from PySide6.QtWidgets import QWidget

from evidencelab.app.widgets.controls import Label, set_font_style

MARGIN = 14


class FileDropFilter(QObject):
    """Event filter, also installed on the native window because child widgets consume drops."""

    files_dropped = Signal(list)
    """Emitted with the local file paths."""

    def __init__(self, window: QWidget) -> None:
        super().__init__(window)
        self.overlay = set_font_style(Label("Drop the file to open it", "info"), 1.8, bold=True)
        self.overlay.setParent(window)
        self.overlay.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.overlay.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self.overlay.hide()
        self._window = window
        window.setAcceptDrops(True)
        window.installEventFilter(self)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        event_type = event.type()
        if event_type == QEvent.Type.Show and watched is self._window:
            self._window.windowHandle().installEventFilter(self)
        elif event_type == QEvent.Type.DragLeave:
            self.overlay.hide()
        elif isinstance(event, QDropEvent):
            return self._handle_drop_event(event)
        return False

    def _handle_drop_event(self, event: QDropEvent) -> bool:
        paths = [url.toLocalFile() for url in event.mimeData().urls() if url.isLocalFile()]
        if not paths:
            return False
        event.setDropAction(Qt.DropAction.CopyAction)  # MoveAction would delete the source file.
        event.accept()
        is_drop = event.type() == QEvent.Type.Drop
        self.overlay.setGeometry(self._window.rect().adjusted(MARGIN, MARGIN, -MARGIN, -MARGIN))
        self.overlay.raise_()
        self.overlay.setVisible(not is_drop)
        if is_drop:
            self.files_dropped.emit(paths)
        return True
