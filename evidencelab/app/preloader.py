"""Incremental initialisation of the application after the window is first shown."""

from collections import deque
from collections.abc import Callable, Iterable
from functools import partial
from importlib import import_module

from PySide6.QtCore import QObject, QTimer, Signal

from evidencelab.app import lazy_imports
from evidencelab.app.state.thread_executor import ThreadExecutor
from evidencelab.deferred_imports import defer_numpy_modules


def _import_libraries() -> None:
    """Runs on a worker thread, so none of these modules may create Qt types."""
    defer_numpy_modules()
    for name in lazy_imports.LIBRARY_MODULES:
        import_module(name)


class Preloader(QObject):
    """Imports the libraries on a thread, then runs one of `steps` per event loop iteration."""

    finished = Signal()

    def __init__(self, steps: Iterable[Callable[[], object]], parent: QObject) -> None:
        super().__init__(parent)
        self.is_finished = False
        self._steps = deque(steps)
        self._pending_callback: Callable[[], object] | None = None
        self._executor = ThreadExecutor(self)
        self._timer = QTimer(self, interval=1)
        self._timer.timeout.connect(self._run_next_step)

    def start(self) -> None:
        import_module("pyqtgraph")  # needs the GUI thread, and is slower if another thread runs
        self._executor.submit_job(_import_libraries, lambda _: self._timer.start())

    def add_steps(self, steps: Iterable[Callable[[], object]]) -> None:
        self._steps.extend(steps)

    def cancel(self) -> None:
        self._executor.discard_results()
        self._timer.stop()

    def run_when_finished(self, callback: Callable[[], object]) -> None:
        """Call `callback` now if loading has finished, else afterwards, replacing a pending one."""
        if self.is_finished:
            callback()
        else:
            self._pending_callback = callback

    def _run_next_step(self) -> None:
        (self._steps.popleft() if self._steps else self._finish_loading)()

    def _finish_loading(self) -> None:
        self._timer.stop()
        self.is_finished = True
        self.finished.emit()
        if self._pending_callback:  # a file is waiting, and the import would delay its verdict
            self._pending_callback()
        else:
            self._executor.submit_job(
                partial(import_module, lazy_imports.HISTORY_MODULE), lambda _: None
            )
