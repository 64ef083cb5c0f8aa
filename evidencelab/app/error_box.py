"""Message box for a fatal error when there is no console."""

import os
import sys

TITLE = "EvidenceLab"
DISPLAY_VARIABLES = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")
_MB_ICONERROR = 0x10


def has_display() -> bool:
    return sys.platform != "linux" or any(map(os.environ.get, DISPLAY_VARIABLES))


def show_error_box(message: str) -> None:
    """Show `message` modally. Do nothing if there is no display or Qt cannot be imported."""
    if sys.platform == "win32":
        import ctypes

        # The native box also works when the error is that Qt cannot be loaded.
        ctypes.windll.user32.MessageBoxW(None, message, TITLE, _MB_ICONERROR)
    elif has_display():
        try:
            from PySide6.QtCore import Qt
            from PySide6.QtWidgets import QApplication, QMessageBox
        except ImportError:
            return
        _application = QApplication.instance() or QApplication(sys.argv[:1])
        message_box = QMessageBox(QMessageBox.Icon.Critical, TITLE, message)
        message_box.setTextFormat(Qt.TextFormat.PlainText)
        message_box.exec()
