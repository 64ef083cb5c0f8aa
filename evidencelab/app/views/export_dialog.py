"""Figure export dialog, with a preview that is rendered off the GUI thread."""

from collections.abc import Callable, Mapping, Sequence
from copy import replace
from functools import partial
from pathlib import Path

from PySide6.QtCore import QRectF, QSizeF, Qt, QTimer, Signal
from PySide6.QtGui import QBrush, QColor, QGuiApplication, QImage, QPainter, QPaintEvent
from PySide6.QtWidgets import (
    QDialog,
    QFileDialog,
    QGridLayout,
    QHBoxLayout,
    QLabel,
    QPlainTextEdit,
    QPushButton,
    QScrollArea,
    QVBoxLayout,
    QWidget,
)

from evidencelab.app.state.thread_executor import ThreadExecutor
from evidencelab.app.views.export_form import ExportForm
from evidencelab.app.views.style_dialog import StyleDialog
from evidencelab.app.views.style_state import StyleState
from evidencelab.app.widgets.theme import StyleKind, get_theme, set_style_kind
from evidencelab.figures.axis_limits import View, apply_views
from evidencelab.figures.csv_export import format_figure_csv
from evidencelab.figures.elements import Figure
from evidencelab.figures.export_options import DPI_RANGE, MM_PER_INCH, RASTER_FORMATS, ExportOptions
from evidencelab.figures.rendering.render import compute_size_mm, render_figure, save_figure
from evidencelab.figures.styling.series import get_axes
from evidencelab.figures.text import to_rich_text
from evidencelab.files import write_file
from evidencelab.formatting import capitalise_first


def prompt_save_path(
    parent: QWidget,
    file_stem: str,
    extensions: str | Mapping[str, str],
    on_selected: Callable[[Path], object],
) -> None:
    """Open a non-blocking save dialog and pass the selected path to `on_selected`.

    `extensions` is one extension without its dot, or a mapping of extensions to labels. The dialog
    appends a missing extension before it checks for an existing file.
    """
    labels = {extensions: extensions.upper()} if isinstance(extensions, str) else extensions
    extension_by_filter = {
        f"{capitalise_first(label)} (*.{extension})": extension
        for extension, label in labels.items()
    }
    default_extension = next(iter(labels))
    dialog = QFileDialog(
        parent, f"Save as {' or '.join(labels.values())}", "", ";;".join(extension_by_filter)
    )
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    dialog.setDefaultSuffix(default_extension)
    dialog.selectFile(f"{file_stem}.{default_extension}")
    dialog.filterSelected.connect(
        lambda label: dialog.setDefaultSuffix(extension_by_filter.get(label, default_extension))
    )
    dialog.fileSelected.connect(lambda path: on_selected(Path(path)))
    dialog.open()


def save_figure_csv(
    parent: QWidget, figure: Figure, executor: ThreadExecutor, on_saved: Callable[[Path], object]
) -> None:
    """Prompt for a path, write the data of `figure` as CSV and pass the path to `on_saved`."""

    def write_csv(path: Path) -> None:
        executor.submit_job(lambda: write_file(path, format_figure_csv(figure)), on_saved)

    prompt_save_path(parent, figure.name, "csv", write_csv)


def _render_preview(
    figure: Figure, options: ExportOptions, available_size: QSizeF
) -> tuple[QImage, float]:
    """Return the figure rendered to fit `available_size` pixels, and its height in mm."""
    width, height = compute_size_mm(figure, options)
    dpi = MM_PER_INCH * min(available_size.width() / width, available_size.height() / height)
    preview_options = replace(
        options, height_mm=height, dpi=min(max(int(dpi), DPI_RANGE[0]), DPI_RANGE[1])
    )
    return QImage.fromData(render_figure(figure, "png", preview_options)), height


class FigurePreview(QWidget):
    """Centred preview image, hatched where it is transparent."""

    resized = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.image = QImage()
        self.setAccessibleName("Preview")
        self.setMinimumSize(360, 220)

    def get_available_size(self) -> QSizeF:
        """Return the size available to the image, in device pixels."""
        return (self.size().toSizeF() - QSizeF(32, 32)) * self.devicePixelRatioF()

    def resizeEvent(self, event: object) -> None:
        self.resized.emit()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHints(
                QPainter.RenderHint.Antialiasing | QPainter.RenderHint.SmoothPixmapTransform
            )
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(QColor(get_theme().colours.track))
            painter.drawRoundedRect(self.rect(), 8, 8)
            if self.image.isNull():
                painter.setPen(get_theme().get_colour("muted"))
                painter.drawText(self.rect(), Qt.AlignmentFlag.AlignCenter, "Drawing the preview…")
                return
            size = self.image.size().toSizeF()
            size = size.boundedTo(
                size.scaled(self.get_available_size(), Qt.AspectRatioMode.KeepAspectRatio)
            )
            size /= self.devicePixelRatioF()
            left, top = (self.width() - size.width()) // 2, (self.height() - size.height()) // 2
            image_rect = QRectF(left, top, size.width(), size.height())
            painter.fillRect(image_rect, Qt.GlobalColor.white)
            painter.fillRect(image_rect, QBrush(QColor("#dfe3ea"), Qt.BrushStyle.DiagCrossPattern))
            painter.drawImage(image_rect, self.image)


class ExportDialog(QDialog):
    """Dialog that exports a figure in any format, or its data as CSV.

    `figure` is unstyled. `views` are the limits of a zoom, which hold until an axis is edited.
    """

    exported = Signal(object)  # the Path of the written file

    def __init__(
        self,
        figure: Figure,
        metadata: Mapping[str, str],
        parent: QWidget | None = None,
        styles: StyleState | None = None,
        views: Sequence[View] | None = None,
    ) -> None:
        super().__init__(parent)
        self.setWindowTitle("Export figure")
        self._unstyled_figure, self._styles, self._views = figure, styles or StyleState(self), views
        self._figure = self._styles.apply_style(figure)
        self._initial_axes = get_axes(self._figure)
        self.style_dialog = StyleDialog(self._styles, self)
        self.form, self.preview = ExportForm(metadata), FigurePreview()
        self.summary_label = set_style_kind(QLabel(alignment=Qt.AlignmentFlag.AlignCenter), "muted")
        self.message_label = QLabel(self, wordWrap=True)
        self.message_label.hide()
        self.caption_edit = QPlainTextEdit(self._figure.caption, tabChangesFocus=True)
        self.caption_edit.setAccessibleName("Suggested caption")
        self.caption_edit.setFixedHeight(4 * self.fontMetrics().lineSpacing() + 16)
        self.save_button = set_style_kind(
            self._create_button("Export…", self._on_export_clicked), "primary"
        )
        self.save_button.setDefault(True)
        self._build_layout()

        self._preview_executor, self._write_executor = ThreadExecutor(self), ThreadExecutor(self)
        self._preview_executor.failed.connect(self._show_failure)
        self._write_executor.failed.connect(self._show_failure)
        self._debounce_timer = QTimer(self, singleShot=True, interval=120)
        self._debounce_timer.timeout.connect(self._draw_preview)
        self.form.changed.connect(self._on_form_changed)
        self.preview.resized.connect(self._debounce_timer.start)
        self._styles.changed.connect(self._update_figure)
        self._update_figure()

    def save_file(self, path: Path) -> None:
        """Write the figure to `path` in the background, and close the dialog on success."""
        self.save_button.setEnabled(False)
        self._show_message(f"Writing {path.name}…", "info")
        self._write_executor.submit_job(
            partial(save_figure, self._figure, path, self.form.get_options()), self._on_figure_saved
        )

    def reject(self) -> None:
        if not self._write_executor.is_busy:  # stay open to display a write error
            super().reject()

    def _create_button(self, text: str, slot: Callable[[], object]) -> QPushButton:
        button = QPushButton(text, autoDefault=False)
        button.clicked.connect(slot)
        return button

    def _build_layout(self) -> None:
        form_scroll_area = QScrollArea(widgetResizable=True)
        form_scroll_area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        form_scroll_area.setWidget(self.form)
        form_scroll_area.setFixedWidth(max(self.form.sizeHint().width() + 16, 310))
        caption_header = QHBoxLayout()
        caption_header.addWidget(set_style_kind(QLabel("SUGGESTED CAPTION"), "heading"), 1)
        caption_header.addWidget(
            set_style_kind(self._create_button("Copy caption", self._copy_caption), "link")
        )
        preview_layout = QVBoxLayout()
        preview_layout.addWidget(self.preview, 1)
        preview_layout.addWidget(self.summary_label)
        preview_layout.addLayout(caption_header)
        preview_layout.addWidget(self.caption_edit)
        button_layout = QHBoxLayout()
        open_style_dialog = partial(self.style_dialog.open_figure, self._unstyled_figure)
        button_layout.addWidget(self._create_button("Style…", lambda: open_style_dialog()))
        button_layout.addWidget(self._create_button("Save numbers as CSV…", self._save_csv))
        button_layout.addStretch()
        button_layout.addWidget(self._create_button("Close", self.reject))
        button_layout.addWidget(self.save_button)
        grid = QGridLayout(self)
        grid.setSpacing(12)
        grid.setContentsMargins(16, 16, 16, 16)
        grid.addWidget(form_scroll_area, 0, 0)
        grid.addLayout(preview_layout, 0, 1)
        grid.addWidget(self.message_label, 1, 0, 1, 2)
        grid.addLayout(button_layout, 2, 0, 1, 2)
        grid.setRowStretch(0, 1)
        preview_layout.setSpacing(4)
        self.resize(1040, 640)

    def _update_figure(self) -> None:
        figure = self._styles.apply_style(self._unstyled_figure)
        if figure.caption != self._figure.caption:
            self.caption_edit.setPlainText(figure.caption)
        if self._views and get_axes(figure) == self._initial_axes:
            figure = apply_views(figure, self._views)
        self._figure = figure
        self._on_form_changed()

    def _on_form_changed(self) -> None:
        self.message_label.hide()
        self._debounce_timer.start()

    def _draw_preview(self) -> None:
        if self._preview_executor.is_busy:  # retry later, so that outdated previews never queue
            self._debounce_timer.start()
            return
        options = self.form.get_options()
        job = partial(_render_preview, self._figure, options, self.preview.get_available_size())
        self._preview_executor.submit_job(job, partial(self._show_preview, options))

    def _show_preview(self, options: ExportOptions, rendered: tuple[QImage, float]) -> None:
        self.preview.image, height = rendered
        self.preview.update()
        self.form.show_fitted_height(height)
        width_pixels, height_pixels = (
            round(mm / MM_PER_INCH * options.dpi) for mm in (options.width_mm, height)
        )
        is_raster = self.form.format_combo.currentData() in RASTER_FORMATS
        detail = (
            f"{width_pixels:,} × {height_pixels:,} pixels"
            if is_raster
            else "vectors with editable text"
        )
        self.summary_label.setText(f"{options.width_mm:.0f} × {height:.0f} mm, {detail}")

    def _on_export_clicked(self) -> None:
        prompt_save_path(
            self, self._figure.name, self.form.format_combo.currentData(), self.save_file
        )

    def _on_figure_saved(self, path: Path) -> None:
        self.form.save_preferences()
        self.exported.emit(path)
        self.accept()

    def _save_csv(self) -> None:
        save_figure_csv(self, self._figure, self._write_executor, self._on_csv_saved)

    def _on_csv_saved(self, path: Path) -> None:
        self._show_message(f"Saved {path}", "good")
        self.exported.emit(path)

    def _copy_caption(self) -> None:
        QGuiApplication.clipboard().setText(self.caption_edit.toPlainText())
        self._show_message("Copied the caption.", "good")

    def _show_failure(self, message: str) -> None:
        self.save_button.setEnabled(not self._write_executor.is_busy)
        self._show_message(message, "bad")

    def _show_message(self, text: str, kind: StyleKind) -> None:
        set_style_kind(self.message_label, kind).setText(to_rich_text(text))
        self.message_label.show()
