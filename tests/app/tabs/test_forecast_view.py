import numpy as np
import pandas as pd

from evidencelab.app.tabs.predict_tab import PredictTab
from evidencelab.data.readers.load import load_frame
from evidencelab.study.prediction.forecast import get_forecast_settings
from evidencelab.study.settings import Settings


def test_forecast_follows_the_horizon_and_is_kept(qtbot, session, wait_until_idle):
    qtbot.addWidget(tab := PredictTab(session))
    tab.show()
    frame = pd.DataFrame({"year": np.arange(2000, 2020), "y": np.arange(20) + np.sin(range(20))})
    session.open_table(load_frame(frame), Settings(models=("linear",)))
    wait_until_idle()
    tab.source_selector.buttons["forecast"].click()
    tab.horizon_spin_box.setValue(3)
    qtbot.waitUntil(lambda: tab.save_button.isEnabled() and len(tab.table.table.rows) == 3)
    assert [row.cells[0].text for row in tab.table.table.rows] == ["2020", "2021", "2022"]
    tab.hide()
    session.exclude_rows([4])
    wait_until_idle()
    assert get_forecast_settings(session.run).horizon == 3
