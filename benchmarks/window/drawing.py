"""Times for redrawing, panning and exporting. Run under a display, or Xvfb."""

import time
from collections.abc import Callable
from copy import replace
from functools import partial
from statistics import median

from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from benchmarks.gallery import make_fit_figure
from benchmarks.timing import format_duration, measure_best_time, print_heading, print_row
from benchmarks.window.browsing import wait_until
from evidencelab.app.state.gc_timer import GarbageCollectionTimer
from evidencelab.app.views.plot_view import PlotView
from evidencelab.app.widgets.theme import get_theme
from evidencelab.figures.export_options import FORMATS, PRESETS
from evidencelab.figures.rendering.render import render_figure


def print_timing(name: str, step: Callable[[int], object], repeat_count: int = 20) -> None:
    wall_times, cpu_times = [], []
    for iteration in range(repeat_count):
        start, cpu_start = time.perf_counter(), time.process_time()
        step(iteration)
        wall_times.append(time.perf_counter() - start)
        cpu_times.append(time.process_time() - cpu_start)
    print_row(name, format_duration(median(wall_times)), format_duration(median(cpu_times)))


def benchmark_redraw(view: PlotView) -> None:
    for name, frequency_offset in (("smooth", 0), ("jagged", 400)):
        figures = [
            make_fit_figure(2000, frequency_offset + iteration / 20) for iteration in range(20)
        ]

        def redraw_figure(iteration: int, figures: list = figures) -> None:
            view.show_figure(figures[iteration])
            view.repaint()

        print_timing(f"Redraw 2,000 points with a {name} line and bands", redraw_figure)


def benchmark_pan(view: PlotView) -> None:
    def pan_view(iteration: int) -> None:
        view.canvas.pan_and_zoom(0.01 * (-1) ** iteration, 0, 1)
        view.repaint()

    figure = make_fit_figure(1_000_000)
    print_timing(
        "Show 1,000,000 points twice over (fit and residuals)",
        lambda _: view.show_figure(figure),
        3,
    )
    print_timing("Pan them", pan_view)
    view.show_figure(replace(figure, panels=figure.panels[:1]))
    print_timing("Pan 1,000,000 points in one panel", pan_view)
    view.canvas.set_panel_view(0, ((10, 12.8), (-100, 120)))
    print_timing("Pan them, zoomed in to 47,000 dots", pan_view)


def benchmark_export_dialog(view: PlotView) -> None:
    """Open the export dialog, which imports matplotlib, and measure the event loop's stalls."""
    start, dialog = time.perf_counter(), view.open_export_dialog()
    open_seconds = time.perf_counter() - start
    stall = wait_until(lambda: not dialog.preview.image.isNull())
    print_row("The export dialog's first preview", format_duration(time.perf_counter() - start), "")
    print_row("Longest stall meanwhile", format_duration(max(open_seconds, stall)), "")
    dialog.reject()


def benchmark_export() -> None:
    print()
    print_heading("A slide of", *(file_format.upper() for file_format in FORMATS))
    for point_count in (2000, 10_000, 50_000, 1_000_000):
        draw = partial(render_figure, make_fit_figure(point_count), options=PRESETS["Slide"])
        files = (measure_best_time(partial(draw, file_format), 0) for file_format in FORMATS)
        cells = (f"{format_duration(seconds)}, {len(file) / 1e6:.2f} MB" for seconds, file in files)
        print_row(f"{point_count:,} points", *cells)


def main() -> None:
    application = QApplication([])
    GarbageCollectionTimer(application)
    get_theme().set_mode("light")
    view = PlotView()
    view.resize(1100, 650)
    view.show()
    QTest.qWaitForWindowExposed(view)
    print_heading("On screen", "Takes", "CPU time")
    benchmark_redraw(view)
    benchmark_export_dialog(view)
    benchmark_pan(view)
    benchmark_export()
    view.shutdown()
    application.quit()


if __name__ == "__main__":
    main()
