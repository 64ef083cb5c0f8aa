import threading

import pytest
from PIL import Image
from PySide6.QtWidgets import QApplication, QFileDialog, QPushButton

from benchmarks.gallery import make_fit_figure
from evidencelab.app.views import export_dialog
from evidencelab.app.views.export_dialog import ExportDialog
from evidencelab.app.views.plot_view import PlotView

TIMEOUT_MS = 30_000


@pytest.fixture
def dialog(qtbot):
    dialog = ExportDialog(make_fit_figure(), {"run": "3"})
    qtbot.addWidget(dialog)
    dialog.show()
    return dialog


def set_title(dialog, title):
    dialog.style_dialog.set_figure(make_fit_figure())
    dialog.style_dialog.form.title_edit.setText(title)
    dialog.style_dialog.form.title_edit.editingFinished.emit()


def test_export_applies_preset_and_title(qtbot, dialog, tmp_path):
    dialog.form.preset_combo.setCurrentText("One column")
    set_title(dialog, "Über")
    qtbot.waitUntil(lambda: "1,004" in dialog.summary_label.text(), timeout=TIMEOUT_MS)
    dialog.save_button.click()
    file_dialog = dialog.findChild(QFileDialog)
    file_dialog.setDirectory(str(tmp_path))
    with qtbot.waitSignal(dialog.exported, timeout=TIMEOUT_MS):
        file_dialog.accept()
    with Image.open(tmp_path / "fit.png") as png:
        assert f"{png.width:,} × {png.height:,} pixels" in dialog.summary_label.text()
        assert (png.info["Title"], png.info["Description"]) == ("Über", "run: 3")
    assert not dialog.isVisible()


def test_unit_change_preserves_size(dialog):
    form = dialog.form
    form.unit_combo.setCurrentText("Inches")
    assert (form.width_spin_box.value(), form.get_options().width_mm) == (6.69, 170)
    form.width_spin_box.setValue(4)
    assert form.get_options().width_mm == pytest.approx(101.6)
    assert form.preset_combo.currentIndex() == -1


def test_preview_is_debounced_and_rendered_off_main_thread(qtbot, dialog, monkeypatch):
    calls, original_renderer = [], export_dialog.render_figure

    def record_call(figure, extension, options):
        calls.append((threading.current_thread() is threading.main_thread(), figure.title))
        return original_renderer(figure, extension, options)

    monkeypatch.setattr(export_dialog, "render_figure", record_call)
    for title in ("a", "ab", "abc"):
        set_title(dialog, title)
    qtbot.waitUntil(lambda: not dialog.preview.image.isNull(), timeout=TIMEOUT_MS)
    assert calls == [(False, "abc")]


def test_errors_are_shown_inline(qtbot, dialog, tmp_path):
    dialog.save_file(tmp_path / "missing" / "fit.pdf")
    qtbot.waitUntil(lambda: "Cannot write" in dialog.message_label.text(), timeout=TIMEOUT_MS)
    assert dialog.isVisible() and dialog.save_button.isEnabled()
    dialog.form.width_spin_box.setValue(20)
    dialog.form.font_size_spin_box.setValue(40)
    qtbot.waitUntil(lambda: "no room" in dialog.message_label.text(), timeout=TIMEOUT_MS)


def test_copies_caption_to_clipboard(dialog):
    next(
        button for button in dialog.findChildren(QPushButton) if button.text() == "Copy caption"
    ).click()
    assert QApplication.clipboard().text() == "A smooth fit."
    QApplication.clipboard().clear()


@pytest.mark.parametrize("width", [85.0, 120.0])
def test_new_dialog_restores_last_export_options(qtbot, dialog, tmp_path, width):
    dialog.form.preset_combo.setCurrentText("One column")
    dialog.form.width_spin_box.setValue(width)
    dialog.form.format_combo.setCurrentIndex(2)
    expected = dialog.form.get_options()
    with qtbot.waitSignal(dialog.exported, timeout=TIMEOUT_MS):
        dialog.save_file(tmp_path / "fit.pdf")
    qtbot.addWidget(next_dialog := ExportDialog(make_fit_figure(), {"run": "3"}))
    assert next_dialog.form.get_options() == expected
    assert next_dialog.form.format_combo.currentData() == "pdf"
    assert next_dialog.form.preset_combo.currentText() == ("One column" if width == 85 else "")


def test_export_applies_zoom_without_changing_canvas(qtbot, tmp_path):
    qtbot.addWidget(view := PlotView())
    view.resize(700, 400)
    view.show()
    view.show_figure(make_fit_figure(12, start=1.7e9, span=110))
    view.canvas.set_panel_view(0, ((1.7e9 + 20, 1.7e9 + 60), (-50, 50)))
    image_before = view.canvas.grab().toImage()
    with qtbot.waitSignal(view.exported, timeout=TIMEOUT_MS):
        view.open_export_dialog().save_file(tmp_path / "fit.svg")
    assert view.canvas.grab().toImage() == image_before
    svg_text = (tmp_path / "fit.svg").read_text("utf-8")
    assert "1,700,000,040" in svg_text and "1,700,000,100" not in svg_text
