"""Runs rendering and file output on a worker thread, with callbacks on the GUI thread."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from PySide6.QtCore import QObject, QTimer, Signal

from evidencelab.errors import InputError

# One thread per process, because matplotlib is not thread-safe. Python joins it at exit, so a
# write in progress completes.
_EXECUTOR = ThreadPoolExecutor(1, thread_name_prefix="export")


class ThreadExecutor(QObject):
    """Runs jobs in order. An InputError emits `failed`; no callback outlives this object."""

    failed = Signal(str)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._jobs: deque[tuple[Future[Any], Callable[[Any], object]]] = deque()
        self._timer = QTimer(self, interval=15)
        self._timer.timeout.connect(self._deliver_results)

    @property
    def is_busy(self) -> bool:
        return bool(self._jobs)

    def submit_job(self, function: Callable[[], Any], on_success: Callable[[Any], object]) -> None:
        """Call `function`, which must not access widgets, then `on_success` with its result."""
        self._jobs.append((_EXECUTOR.submit(function), on_success))
        self._timer.start()

    def discard_results(self) -> None:
        """Let the submitted jobs finish without calling their callbacks."""
        self._jobs.clear()

    def _deliver_results(self) -> None:
        while self._jobs and self._jobs[0][0].done():
            job, on_success = self._jobs.popleft()
            if isinstance(error := job.exception(), InputError):
                self.failed.emit(str(error))
            else:
                on_success(job.result())
        if not self._jobs:
            self._timer.stop()
