"""The status bar: transient messages and job progress."""

from PySide6.QtCore import Qt, QTimer
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QStatusBar, QToolButton

from evidencelab.app.widgets.controls import ElidedLabel, describe_widget
from evidencelab.app.widgets.progress_bar import ProgressBar

MESSAGE_TIMEOUT_MS = 8_000
PROGRESS_STEPS = 1_000


class StatusBar(QStatusBar):
    def __init__(self, stop_action: QAction) -> None:
        super().__init__(sizeGripEnabled=False)
        self.setContentsMargins(8, 0, 8, 0)
        self.message_label, self.activity_label = ElidedLabel(), ElidedLabel(kind="muted")
        self.progress_bar = describe_widget(ProgressBar(textVisible=False), "Progress")
        self.progress_bar.setFixedWidth(150)
        self.stop_button = describe_widget(QToolButton(), "Stop")
        self.stop_button.setDefaultAction(stop_action)
        self.stop_button.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextOnly)
        self.stop_button.setStyleSheet("padding: 0 4px")
        self.addPermanentWidget(self.message_label, 1)
        for widget in (self.activity_label, self.progress_bar, self.stop_button):
            self.addPermanentWidget(widget)
        self._message_timer = QTimer(self, singleShot=True, interval=MESSAGE_TIMEOUT_MS)
        self._message_timer.timeout.connect(self.message_label.clear)
        self.show_activity("")

    def show_message(self, text: str) -> None:
        self.message_label.setText(text)
        self._message_timer.start()

    def show_activity(self, text: str, fraction: float | None = None) -> None:
        """Show progress. An empty `text` hides it, and a `fraction` of None is indeterminate."""
        self.activity_label.setText(text)
        self.progress_bar.setRange(0, 0 if text and fraction is None else PROGRESS_STEPS)
        self.progress_bar.setValue(round(PROGRESS_STEPS * (fraction or 0)))
        for widget in (self.activity_label, self.progress_bar, self.stop_button):
            widget.setVisible(bool(text))
