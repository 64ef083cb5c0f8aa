"""Screenshots of the window or the visible tab, rendered at a selectable scale."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from PySide6.QtCore import QBuffer, QIODevice, Signal
from PySide6.QtGui import QAction, QActionGroup, QGuiApplication, QImage
from PySide6.QtWidgets import QMenu, QWidget

from evidencelab.app.state.thread_executor import ThreadExecutor
from evidencelab.app.views.base_tab import BaseTab
from evidencelab.app.views.export_dialog import prompt_save_path
from evidencelab.app.widgets.theme import oversample_icons
from evidencelab.app.widgets.toast import Toast
from evidencelab.figures.export_options import MM_PER_INCH, format_identity
from evidencelab.files import write_file

SCALES = (1, 2, 3)
_SCREEN_DPI = 96


def render_screenshot(widget: QWidget, scale: int) -> QImage:
    """Render `widget` at `scale` image pixels per logical pixel, independent of the screen."""
    for toast in widget.findChildren(Toast):
        toast.hide()
    image = QImage(widget.size() * scale, QImage.Format.Format_RGB32)
    image.setDevicePixelRatio(scale)
    image.fill(widget.window().palette().window().color())
    with oversample_icons(widget, scale):
        widget.render(image)
    image.setDevicePixelRatio(1)
    # Set the resolution, so that a word processor inserts the image at its on-screen size.
    dots_per_metre = round(1000 * scale * _SCREEN_DPI / MM_PER_INCH)
    image.setDotsPerMeterX(dots_per_metre)
    image.setDotsPerMeterY(dots_per_metre)
    return image


def _write_png(image: QImage, path: Path) -> Path:
    buffer = QBuffer()
    buffer.open(QIODevice.OpenModeFlag.WriteOnly)
    image.save(buffer, "PNG")  # type: ignore[call-overload]
    return write_file(path, bytes(buffer.data().data()))


class ScreenshotMenu(QMenu):
    """Menu that copies or saves a screenshot at the checked scale."""

    saved = Signal(object)  # the Path
    copied = Signal()

    def __init__(self, window: QWidget, get_metadata: Callable[[], Mapping[str, str]]) -> None:
        super().__init__("&Screenshot", window)
        self._window, self._get_metadata = window, get_metadata
        self.executor = ThreadExecutor(self)
        self.copy_window_action = self._add_action(
            "Copy the window", lambda: self.copy_screenshot(window)
        )
        self.copy_window_action.setShortcut("Ctrl+Shift+C")
        self.save_window_action = self._add_action(
            "Save the window…", lambda: self.prompt_save_screenshot(window)
        )
        self.copy_tab_action = self._add_action(
            "Copy this panel", lambda: self.copy_screenshot(self.get_visible_tab())
        )
        self.save_tab_action = self._add_action(
            "Save this panel…", lambda: self.prompt_save_screenshot(self.get_visible_tab())
        )
        self.addSeparator()
        self.scale_group = QActionGroup(self)
        for scale in SCALES:
            action = self.scale_group.addAction(f"At {scale}×")
            action.setData(scale)
            action.setCheckable(True)
            action.setChecked(scale == 2)
        self.addActions(self.scale_group.actions())
        self.aboutToShow.connect(self._update_actions)

    def get_visible_tab(self) -> QWidget:
        """Return the visible tab, or the window if there is none."""
        visible_tabs = (tab for tab in self._window.findChildren(BaseTab) if tab.isVisible())
        return next(visible_tabs, self._window)

    def copy_screenshot(self, widget: QWidget) -> None:
        QGuiApplication.clipboard().setImage(self._capture_widget(widget))
        self.copied.emit()

    def prompt_save_screenshot(self, widget: QWidget) -> None:
        prompt_save_path(
            self._window,
            "screenshot",
            "png",
            partial(self._save_image, self._capture_widget(widget)),
        )

    def _save_image(self, image: QImage, path: Path) -> None:
        self.executor.submit_job(partial(_write_png, image, path), self.saved.emit)

    def _capture_widget(self, widget: QWidget) -> QImage:
        image = render_screenshot(widget, self.scale_group.checkedAction().data())
        if self.get_visible_tab() is not self._window:  # other pages do not show the run
            image.setText("Description", format_identity(self._get_metadata()))
        return image

    def _add_action(self, text: str, slot: Callable[[], None]) -> QAction:
        action = self.addAction(text)
        action.triggered.connect(slot)
        return action

    def _update_actions(self) -> None:
        for action in (self.copy_tab_action, self.save_tab_action):
            action.setEnabled(self.get_visible_tab() is not self._window)
