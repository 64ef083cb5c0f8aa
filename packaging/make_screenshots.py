"""Regenerate docs/images from the real window, using a temporary history and preferences.

It renders off screen, so it needs no display.
"""

import os
import tempfile
import time
from pathlib import Path

from PySide6.QtCore import QEvent, QSettings
from PySide6.QtWidgets import QApplication

from evidencelab.app.main_window import MainWindow
from evidencelab.app.state.gc_timer import GarbageCollectionTimer
from evidencelab.app.transfer.screenshots import render_screenshot
from evidencelab.app.widgets.theme import get_theme

IMAGE_DIRECTORY = Path(__file__).resolve().parents[1] / "docs" / "images"
WINDOW_SIZE = 1440, 900
IDLE_SECONDS = 1.5
VIEWS = (
    ("fit", "nile", ("fit",)),
    ("curve", "dose-response", ("fit",)),
    ("binary", "rain", ("compare", "estimates")),
    ("groups", "grunfeld", ("inputs",)),
    ("switch", "catch-up", ("compare", "growth")),
)
"""Each image's name, its example, and the arguments of `StudyPage.show_tab`."""


def wait_until_idle(window):
    """Wait for `IDLE_SECONDS` without activity, since a finished job may start another."""
    busy_at = time.monotonic()
    while time.monotonic() < busy_at + IDLE_SECONDS:
        QApplication.processEvents()
        time.sleep(0.005)
        if not window.is_ready or window.session.is_busy or not window.dispatcher.is_idle:
            busy_at = time.monotonic()


def show_views(window):
    """Select each view in turn, and yield its image name."""
    yield "welcome"
    show_tab = window.controller.study_page.show_tab
    for name, example, view in VIEWS:
        window.open_example(example)
        wait_until_idle(window)
        show_tab(*view)
        yield name
    get_theme().set_mode("dark")
    window.show_page("history")
    yield "history"


def main():
    IMAGE_DIRECTORY.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as home:
        os.environ |= {"QT_QPA_PLATFORM": "offscreen", "HOME": home}
        os.environ["EVIDENCELAB_HISTORY"] = f"{home}/.local/share/EvidenceLab/history.sqlite"
        QSettings.setDefaultFormat(QSettings.Format.IniFormat)
        QSettings.setPath(QSettings.Format.IniFormat, QSettings.Scope.UserScope, home)
        application = QApplication([])
        GarbageCollectionTimer(application)
        window = MainWindow()
        window.resize(*WINDOW_SIZE)
        window.show()
        try:
            for name in show_views(window):
                wait_until_idle(window)
                if not render_screenshot(window, 1).save(str(IMAGE_DIRECTORY / f"{name}.png")):
                    raise OSError(f"{name}.png could not be written")
                print(f"docs/images/{name}.png")
        finally:
            window.close()
            window.deleteLater()
            application.sendPostedEvents(None, QEvent.Type.DeferredDelete)


if __name__ == "__main__":
    main()
