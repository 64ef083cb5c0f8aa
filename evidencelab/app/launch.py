"""Application start-up and shutdown."""

import gc
import logging
import signal
import sys
from functools import partial
from pathlib import Path
from types import TracebackType

from PySide6.QtCore import QEvent, QTimer
from PySide6.QtWidgets import QApplication

from evidencelab import __version__
from evidencelab.app.main_window import MainWindow
from evidencelab.app.state.gc_timer import GarbageCollectionTimer

APPLICATION_NAME = "EvidenceLab"
SIGNAL_POLL_MS = 200
GIL_SWITCH_INTERVAL_SECONDS = 0.0005


def launch_application(file: Path | None = None) -> int:
    """Run the application, opening `file` if one is passed, and return the exit status."""
    application = QApplication.instance() or QApplication(sys.argv[:1])
    QApplication.setOrganizationName(APPLICATION_NAME)
    QApplication.setApplicationName(APPLICATION_NAME)
    QApplication.setApplicationVersion(__version__)
    QApplication.setDesktopFileName("evidencelab")
    # Each call from Qt into Python can wait this long for the GIL, and a repaint makes hundreds.
    sys.setswitchinterval(GIL_SWITCH_INTERVAL_SECONDS)
    gc_timer = GarbageCollectionTimer(application)
    window = MainWindow()
    sys.excepthook = partial(report_uncaught_exception, window)
    # Objects created by imports are never freed, and traversing them would block the GUI thread.
    window.initialised.connect(gc.freeze)
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, lambda *_: QTimer.singleShot(0, QApplication.quit))
    signal_poll_timer = QTimer(window, interval=SIGNAL_POLL_MS)
    # Python runs signal handlers only while it executes bytecode.
    signal_poll_timer.timeout.connect(lambda: None)
    signal_poll_timer.start()
    window.show()
    if file is not None:
        window.open_path(file)
    try:
        return application.exec()
    finally:
        sys.excepthook = sys.__excepthook__
        window.close()
        # At interpreter exit, the plots would be destroyed after their scenes.
        window.deleteLater()
        QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
        gc_timer.close()


def report_uncaught_exception(
    window: MainWindow,
    error_type: type[BaseException],
    error: BaseException,
    traceback: TracebackType | None,
) -> None:
    """Log `error` and show it in `window` without terminating; used as `sys.excepthook`."""
    logging.getLogger("evidencelab").error(
        "Uncaught exception in the GUI", exc_info=(error_type, error, traceback)
    )
    # The connection is queued: `error` may come from another thread or from a paint event.
    window.exception_raised.emit(error)
