import numpy as np
import pandas as pd

from evidencelab.app.tabs.checks_tab import ChecksTab
from evidencelab.data.readers.load import load_frame
from evidencelab.study.prediction.error_costs import get_error_costs
from evidencelab.study.settings import Settings


def test_costs_set_the_threshold_and_views_follow_the_target(qtbot, session, wait_until_idle):
    rng = np.random.default_rng(0)
    x = rng.standard_normal(100)
    frame = pd.DataFrame({"x": x, "y": np.where(rng.logistic(2 * x) > 0, "yes", "no")})
    qtbot.addWidget(tab := ChecksTab(session))
    tab.show()
    session.open_table(load_frame(frame), Settings(target="y", models=("linear",)))
    wait_until_idle()
    buttons, edit = tab.view_selector.buttons, tab.cost_form.false_negative_edit
    assert buttons["rootogram"].isHidden()
    buttons["roc"].click()
    wait_until_idle()
    missed_count = tab.table.table.rows[1].cells[1].value

    edit.setText("-1")
    edit.editingFinished.emit()
    assert "must be a positive number" in tab.cost_form.threshold_label.text()
    edit.setText("9")
    with qtbot.waitSignal(session.analyses_added):
        edit.editingFinished.emit()
    wait_until_idle()
    assert tab.table.table.rows[1].cells[1].value < missed_count

    session.exclude_rows([0])
    wait_until_idle()
    assert (get_error_costs(session.run).threshold, edit.text()) == (0.1, "9")

    session.open_table(session.table, Settings(target="x", models=("linear",)))
    wait_until_idle()
    assert tab.view_selector.value == "residuals"
    assert buttons["roc"].isHidden() and tab.cost_form.isHidden()
