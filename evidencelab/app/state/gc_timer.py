"""Restricts garbage collection to the GUI thread.

Automatic collection runs on whichever thread allocates. A Qt object that is destroyed on another
thread leaves its timers running, and the process crashes when one next fires.
"""

import gc

from PySide6.QtCore import QObject, QTimer

_INTERVAL_MS = 100


class GarbageCollectionTimer(QObject):
    """Replaces automatic collection until `close`. Create it before starting any thread."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._was_enabled = gc.isenabled()
        gc.disable()
        self._timer = QTimer(self, interval=_INTERVAL_MS)
        self._timer.timeout.connect(self._collect_garbage)
        self._timer.start()

    def close(self) -> None:
        self._timer.stop()
        if self._was_enabled:
            gc.enable()

    def _collect_garbage(self) -> None:
        """Collect the oldest generation whose count exceeds its threshold."""
        pairs = enumerate(zip(gc.get_count(), gc.get_threshold(), strict=True))
        if due_generations := [
            generation
            for generation, (allocation_count, threshold) in pairs
            if allocation_count > threshold
        ]:
            gc.collect(due_generations[-1])
