"""A progress bar with deferred repainting."""

from PySide6.QtWidgets import QProgressBar


class ProgressBar(QProgressBar):
    """`QProgressBar.setValue` repaints synchronously, which also paints half-updated widgets."""

    def setValue(self, value: int) -> None:
        if value != self.value():
            self.setUpdatesEnabled(False)
            super().setValue(value)
            self.setUpdatesEnabled(True)
