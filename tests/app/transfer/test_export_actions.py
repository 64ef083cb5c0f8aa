import numpy as np
import pytest
from PySide6.QtGui import QGuiApplication, QImage
from PySide6.QtWidgets import QFileDialog, QMainWindow

from evidencelab.app.transfer.export_actions import ExportActions, save_report
from evidencelab.app.transfer.screenshots import render_screenshot
from evidencelab.app.views.export_dialog import ExportDialog
from evidencelab.app.views.plot_view import PlotView
from evidencelab.data.readers.load import load_text
from evidencelab.figures.elements import Figure, Panel, Points
from evidencelab.study.run import Run
from evidencelab.study.settings import Settings

TIMEOUT_MS = 60_000


@pytest.fixture
def export_actions(qtbot, session, wait_until_idle):
    window = QMainWindow()
    qtbot.addWidget(window)
    window.resize(600, 400)
    window.show()
    actions = ExportActions(session, window)
    assert not actions.report_action.isEnabled()
    text = "x,y\n0,1.1\n1,1.9\n2,3.2\n3,3.9\n4,5.1\n5,5.8\n"
    session.open_table(load_text(text), Settings(models=("linear",)))
    wait_until_idle()
    yield actions
    actions.close()


def select_path(export_actions, path):
    dialog = export_actions.window.findChildren(QFileDialog)[-1]
    dialog.fileSelected.emit(str(path))
    dialog.close()


def find_action(menu, prefix):
    menu.aboutToShow.emit()
    return next(action for action in menu.actions() if action.text().startswith(prefix))


def test_report_uses_run_at_time_of_request(export_actions, qtbot, tmp_path):
    export_actions.get_note = lambda run: "My note."
    export_actions.report_action.trigger()
    export_actions.session.exclude_rows([0])
    assert not export_actions.report_action.isEnabled()
    with qtbot.waitSignal(export_actions.exported, timeout=TIMEOUT_MS):
        select_path(export_actions, tmp_path / "r.html")
        export_actions.session.stop_study()
    text = (tmp_path / "r.html").read_text("utf-8")
    assert "all 6 rows" in text
    assert "My note." in text


@pytest.mark.parametrize(
    ("menu_path", "name", "expected_file"),
    [
        (["Report as a Word"], "r.docx", "r.docx"),
        (["Python script"], "s.py", "s.py"),
        (["&Table", "Coefficients", "LaTeX"], "t.tex", "t.tex"),
        (["All figures"], "", "pasted-cells-run/figure-fit.pdf"),
        (["&Screenshot", "Save the window"], "w.png", "w.png"),
    ],
)
def test_menu_actions_write_files(export_actions, qtbot, tmp_path, menu_path, name, expected_file):
    menu = export_actions.export_menu
    for menu_text in menu_path[:-1]:
        menu = menu.menuInAction(find_action(menu, menu_text))
    find_action(menu, menu_path[-1]).trigger()
    with qtbot.waitSignal(export_actions.exported, timeout=TIMEOUT_MS):
        select_path(export_actions, tmp_path / name)
    assert (tmp_path / expected_file).stat().st_size > 200


def test_opens_figure_of_focused_model_in_dialog(export_actions, qtbot):
    export_actions.session.set_focus("constant")
    find_action(export_actions.figures_menu, "Fit…").trigger()
    qtbot.waitUntil(
        lambda: export_actions.window.findChild(ExportDialog) is not None, timeout=TIMEOUT_MS
    )
    assert (
        export_actions.window.findChild(ExportDialog)
        .caption_edit.toPlainText()
        .startswith("Constant")
    )


def test_stop_cancels_figure_job(export_actions):
    export_actions.open_figure("surface")
    assert export_actions.exporter.toast.isVisible()
    export_actions.session.stop_study()
    assert export_actions.session.dispatcher.is_idle
    assert not export_actions.exporter.toast.isVisible()


def test_shows_export_failure_in_toast(export_actions, qtbot, tmp_path):
    save_report(export_actions.window, [export_actions.session.run], ["note"])
    select_path(export_actions, tmp_path / "nowhere" / "r.html")
    qtbot.waitUntil(
        lambda: "Cannot write" in export_actions.exporter.toast.text(), timeout=TIMEOUT_MS
    )


def test_copied_screenshot_uses_selected_scale(export_actions):
    export_actions.screenshot_menu.scale_group.actions()[2].trigger()
    export_actions.screenshot_menu.copy_window_action.trigger()
    assert QGuiApplication.clipboard().image().size() == export_actions.window.size() * 3
    QGuiApplication.clipboard().clear()


def test_screenshot_renders_points_at_full_resolution(qtbot):
    view = PlotView()
    qtbot.addWidget(view)
    view.resize(400, 300)
    view.show()
    x = np.arange(30.0)
    view.show_figure(Figure("dots", (Panel((Points(x, x, colour="bad", size=2),)),)))
    image = render_screenshot(view, 3).convertToFormat(QImage.Format.Format_RGBA8888)
    pixels = np.array(image.constBits()).reshape(900, 1200, 4).astype(int)
    redness = (pixels[..., 0] - pixels[..., 1]).clip(0)
    blocks = redness.reshape(300, 3, 400, 3)
    assert np.ptp(blocks, axis=(1, 3)).max() > redness.max() / 2  # edges within one screen pixel


def test_exported_signal_carries_exported_run(export_actions, qtbot, tmp_path):
    other_run = Run(export_actions.session.run.table, export_actions.session.run.result)
    save_report(export_actions.window, [other_run])
    with qtbot.waitSignal(export_actions.exported, timeout=TIMEOUT_MS) as signal:
        select_path(export_actions, tmp_path / "r.html")
    assert signal.args == [[other_run]]
