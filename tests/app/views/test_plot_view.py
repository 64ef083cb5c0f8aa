import subprocess
import sys
from copy import replace

import numpy as np
import pytest
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QColor, QContextMenuEvent, QWheelEvent
from PySide6.QtWidgets import QApplication, QFileDialog, QMenu, QToolTip

from benchmarks.gallery import GALLERY, make_fit_figure, make_surface_figure
from evidencelab.app.views.plot_view import PlotView
from evidencelab.app.widgets.theme import get_theme
from evidencelab.figures.elements import Axis, Bars, Figure, Panel, Points
from evidencelab.figures.palette import DARK, LIGHT

LEFT_BUTTON = Qt.MouseButton.LeftButton
MODIFIERS = Qt.KeyboardModifier
X, Y = np.array([1.0, 10, 100, 1000]), np.array([1.0, 2, 3, 4])
FOUR_POINT_FIGURE = Figure(
    "four", (Panel((Points(X, Y, rows=np.array([7, 5, 9, 2])),), Axis(scale="log")),)
)


@pytest.fixture
def view(qtbot):
    get_theme().set_mode("light")
    view = PlotView()
    qtbot.addWidget(view, before_close_func=PlotView.shutdown)
    view.resize(700, 450)
    with qtbot.waitActive(view):
        view.show()
        view.activateWindow()
    view.show_figure(FOUR_POINT_FIGURE)
    return view


def map_to_pixel(view, x, y):
    frame = view.canvas.get_page().plots[0].frame
    return QPoint(round(float(frame.x(x))), round(float(frame.y(y))))


def get_pixel_colour(view, x, y):
    return view.canvas.viewport().grab().toImage().pixelColor(map_to_pixel(view, x, y)).name()


def drag_mouse(qtbot, view, start, end, modifiers=MODIFIERS.NoModifier):
    viewport = view.canvas.viewport()
    qtbot.mousePress(viewport, LEFT_BUTTON, modifiers, start)
    for point in ((start + end) / 2, end):
        qtbot.wait(20)  # pyqtgraph rate-limits mouse move events
        qtbot.mouseMove(viewport, point)
    qtbot.mouseRelease(viewport, LEFT_BUTTON, modifiers, end)


def test_paints_gallery_at_each_size_and_reuses_view_boxes(view):
    for create_figure in GALLERY.values():
        view.show_figure(create_figure())
        for size in ((240, 160), (700, 450)):
            view.resize(*size)
            pixels = view.grab().toImage()
            assert len(set(np.frombuffer(pixels.constBits(), np.uint32)[::7])) > 10
    item_count = len(view.canvas.scene().items())
    view.show_figure(GALLERY["profiles"]())
    assert len(view.canvas.scene().items()) == item_count


def test_point_colour_reflects_theme_selection_and_staleness(view):
    assert get_pixel_colour(view, 10, 2) == LIGHT.data
    get_theme().set_mode("dark")
    assert (get_pixel_colour(view, 10, 2), get_pixel_colour(view, 20, 3.7)) == (
        DARK.data,
        DARK.ground,
    )
    view.set_stale(True)
    assert QColor(get_pixel_colour(view, 10, 2)).lightness() < QColor(DARK.data).lightness() - 40
    view.set_selection([5])
    view.show_figure(FOUR_POINT_FIGURE)
    assert (get_pixel_colour(view, 10, 2), get_pixel_colour(view, 100, 3)) == (DARK.bad, DARK.data)


def test_clicks_and_the_rubber_band_select_rows(qtbot, view):
    selections = []
    view.selection_changed.connect(lambda rows: selections.append(rows.tolist()))
    viewport = view.canvas.viewport()
    view.set_selection([2])
    qtbot.mouseClick(viewport, LEFT_BUTTON, pos=map_to_pixel(view, 10, 2))
    qtbot.mouseClick(viewport, LEFT_BUTTON, MODIFIERS.ControlModifier, map_to_pixel(view, 1, 1))
    qtbot.keyClick(view, Qt.Key.Key_Escape)
    drag_mouse(
        qtbot,
        view,
        map_to_pixel(view, 5, 1.5),
        map_to_pixel(view, 200, 3.5),
        MODIFIERS.ShiftModifier,
    )
    assert selections == [[5], [5, 7], [], [5, 9]]
    assert view.get_current_figure() is FOUR_POINT_FIGURE


def test_hover_tooltip_escapes_row_description(qtbot, view):
    view.describe_row = lambda row: f"<b>row {row}"
    qtbot.mouseMove(view.canvas.viewport(), map_to_pixel(view, 100, 3))
    qtbot.waitUntil(lambda: "&lt;b&gt;row 9" in QToolTip.text())


def test_pan_moves_shared_axes_and_persists_for_same_plot(qtbot, view):
    view.show_figure(make_fit_figure())
    start, end = map_to_pixel(view, 30, 0), map_to_pixel(view, 20, 0)
    drag_mouse(qtbot, view, start, end)
    assert abs(map_to_pixel(view, 30, 0).x() - end.x()) <= 1
    main_panel, residual_panel = view.get_current_figure().panels
    assert main_panel.x.limits == residual_panel.x.limits == pytest.approx((8.2, 71.8), abs=0.3)
    view.show_figure(make_fit_figure(frequency_offset=1))
    assert view.get_current_figure().panels[0].x.limits == main_panel.x.limits
    view.show_figure(make_fit_figure(start=1000))
    assert view.get_current_figure().panels[0].x.limits is None


def test_wheel_and_keys_zoom_and_home_resets(qtbot, view):
    position = QPointF(map_to_pixel(view, 30, 2.5))
    wheel_event = QWheelEvent(
        position,
        QPointF(view.canvas.viewport().mapToGlobal(position)),
        QPoint(),
        QPoint(0, 240),
        Qt.MouseButton.NoButton,
        MODIFIERS.NoModifier,
        Qt.ScrollPhase.NoScrollPhase,
        False,
    )
    QApplication.sendEvent(view.canvas.viewport(), wheel_event)
    low, high = view.get_current_figure().panels[0].x.limits
    assert 1 < low < 30 < high < 1000
    view.setFocus()
    qtbot.keyClick(view, Qt.Key.Key_Right)
    assert view.get_current_figure().panels[0].x.limits[0] > low
    qtbot.keyClick(view, Qt.Key.Key_Home)
    assert view.get_current_figure() is FOUR_POINT_FIGURE


def test_extreme_zoom_keeps_finite_limits(view):
    for figure in (FOUR_POINT_FIGURE, GALLERY["dates"](), make_surface_figure()):
        for scale in (1e-3, 1e40):
            view.show_figure(replace(figure, name=str(scale)))
            for _ in range(9):
                view.canvas.pan_and_zoom(0, 0, scale)
                view.grab()
            low, high = view.get_current_figure().panels[0].x.limits
            assert -np.inf < low < high < np.inf


def test_marker_drag_emits_data_coordinates(qtbot, view):
    view.show_figure(make_surface_figure())
    with (
        qtbot.waitSignal(view.marker_moved),
        qtbot.waitSignal(view.marker_released) as released,
    ):
        drag_mouse(qtbot, view, map_to_pixel(view, 100, 0.3), map_to_pixel(view, 1, 5))
    assert released.args == ["setting", pytest.approx(1, rel=0.03), pytest.approx(5, rel=0.03)]
    assert not view.canvas.is_zoomed


def test_copy_shortcut_uses_white_background_in_dark_theme(qtbot, view):
    get_theme().set_mode("dark")
    clipboard = QApplication.clipboard()
    clipboard.clear()
    view.setFocus()
    qtbot.keyClick(view, Qt.Key.Key_C, MODIFIERS.ControlModifier)
    qtbot.waitUntil(lambda: not clipboard.image().isNull(), timeout=30_000)
    assert (clipboard.image().width(), clipboard.image().pixelColor(0, 0).name()) == (
        2008,
        "#ffffff",
    )
    clipboard.clear()


def test_context_menu_saves_csv(qtbot, view, tmp_path):
    position = map_to_pixel(view, 30, 2)
    viewport = view.canvas.viewport()
    QApplication.sendEvent(
        viewport,
        QContextMenuEvent(QContextMenuEvent.Reason.Mouse, position, viewport.mapToGlobal(position)),
    )
    menu = view.findChild(QMenu)
    actions = [action for action in menu.actions() if action.isVisible()]
    assert [action.isEnabled() for action in actions] == [True, True, True, False]
    actions[2].trigger()
    menu.close()
    file_dialog = view.findChild(QFileDialog)
    file_dialog.setDirectory(str(tmp_path))
    with qtbot.waitSignal(view.exported):
        file_dialog.accept()
    assert "points,,,9,100.0,3.0" in (tmp_path / "four.csv").read_text(encoding="utf-8")


def test_skips_bar_with_nan_position(view):
    bars = Bars(np.array([0, np.nan]), np.ones(2), horizontal=True, texts=("a", "b"))
    view.show_figure(Figure("bars", (Panel((bars,)),)))
    assert get_pixel_colour(view, 0.5, 0) == LIGHT.accent


def test_paint_error_is_reported_without_crash(qtbot, view):
    with qtbot.captureExceptions() as exceptions:
        view.show_figure(Figure("odd", (Panel((Points(X, Y[:3]),)),)))
        view.grab()
    assert [exception_type for exception_type, *_ in exceptions] == [ValueError]
    assert "could not be drawn" in view.get_current_figure().panels[0].message


def test_shutdown_during_copy_exits_cleanly():
    code = """
from PySide6.QtWidgets import QApplication
from benchmarks.gallery import make_fit_figure
from evidencelab.app.views.plot_view import PlotView
application = QApplication([])
view = PlotView()
view.show_figure(make_fit_figure())
view.show()
application.processEvents()
view.copy_figure()
view.shutdown()
"""
    process = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert process.returncode == 0 and "Traceback" not in process.stderr
