"""How soon the Fit tab is redrawn after a slider moves, on 2,000 rows of one input.

Each time runs from the move to the end of the paint that shows it, in a real window with real
workers. Run it on a display, or under Xvfb.
"""

import time

import numpy as np
import pandas as pd
from PySide6.QtCore import QEventLoop
from PySide6.QtWidgets import QApplication

from benchmarks.timing import format_duration, print_heading, print_row
from evidencelab.app.state.dispatcher import Dispatcher
from evidencelab.app.state.session import Session
from evidencelab.app.tabs.exploration.fit_tab import FitTab
from evidencelab.app.widgets.theme import get_theme
from evidencelab.data.readers.load import load_frame
from evidencelab.study.settings import Settings

ROW_COUNT, MOVE_COUNT = 2_000, 40
MODELS = ("rbf:30", "gp", "gp:matern52")
TARGET_SECONDS = {"sigma_w": 0.033, "sigma_y": 0.033, "bandwidth": 0.05}


def wait_until(condition) -> None:
    while not condition():
        QApplication.processEvents(QEventLoop.ProcessEventsFlag.AllEvents)
        time.sleep(0.0005)


def wait_until_idle(session: Session) -> None:
    deadline = time.perf_counter() + 0.4
    wait_until(
        lambda: (
            time.perf_counter() > deadline and not session.is_busy and session.dispatcher.is_idle
        )
    )


def time_slider_drag(tab: FitTab, index: int) -> np.ndarray:
    """Return the redraw time in seconds for each move across the middle half of slider `index`."""
    slider, canvas, times = tab.sliders.rows[index].slider, tab.live_view.canvas, []
    for position in np.linspace(255, 755, MOVE_COUNT).astype(int).tolist():
        start = time.perf_counter()
        slider.setValue(position)
        wait_until(lambda: not canvas.dimmed)
        tab.repaint()
        times.append(time.perf_counter() - start)
    return np.array(times)


def main() -> None:
    application = QApplication([])
    get_theme().set_mode("light")
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, ROW_COUNT)
    frame = pd.DataFrame({"x": x, "y": np.sin(2 * x) + 0.3 * rng.standard_normal(ROW_COUNT)})
    session = Session(Dispatcher(application))
    tab = FitTab(session)
    tab.resize(1600, 720)
    tab.show()
    session.open_table(load_frame(frame), Settings(models=MODELS))
    wait_until_idle(session)
    print_heading("Model", "Slider", "Median redraw", "90% within", "Target")
    for spec in MODELS:
        session.set_focus(spec)
        for index, parameter in enumerate(tab.explorer.hyperparameters):
            tab.explorer.reset_to_optimum()
            wait_until_idle(session)
            median, p90 = np.quantile(time_slider_drag(tab, index), [0.5, 0.9])
            print_row(
                f"`{spec}`",
                parameter.label,
                *map(format_duration, (median, p90, TARGET_SECONDS[parameter.name])),
            )
    tab.live_view.shutdown()
    session.close()


if __name__ == "__main__":
    main()
