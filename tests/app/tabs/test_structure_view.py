import numpy as np
import pandas as pd

from evidencelab.app.tabs.inputs.tab import InputsTab
from evidencelab.data.readers.load import load_frame
from evidencelab.study.settings import Settings


def test_answers_on_demand_and_ranks_the_structure(qtbot, session, wait_until_idle):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(rng.uniform(-1, 1, (200, 3)), columns=["idle", "slope", "bend"])
    frame["y"] = 3 * np.cos(3 * frame["bend"]) + frame["slope"] + 0.3 * rng.normal(size=200)
    qtbot.addWidget(tab := InputsTab(session))
    tab.resize(1000, 400)
    tab.show()
    session.open_table(load_frame(frame), Settings("y", models=("linear",)))
    wait_until_idle()
    view = tab.structure_view
    expected = "y is curved in bend, and straight in slope; idle shows no effect."
    assert view.headline_label.plain_text == expected
    assert [row.key for row in view.table.table.rows] == ["bend", "slope", "idle"]
    assert view.plot.get_current_figure().panels[0].x.label == "bend"
    assert tab.subsets_view.subset_analysis is None

    view.table.view.selectRow(1)
    wait_until_idle()
    assert view.plot.get_current_figure().panels[0].x.label == "slope"

    tab.view_selector.buttons["interactions"].click()
    wait_until_idle()
    (panel,) = view.plot.get_current_figure().panels
    assert {panel.x.label, panel.notes[0].removeprefix("by ")} == set(view.table.table.rows[0].key)

    view.rank_button.click()
    wait_until_idle()
    assert session.run.result.best.spec == "linear(slope)+smooth(bend)"

    tab.view_selector.buttons["subsets"].click()
    wait_until_idle()
    assert tab.subsets_view.subset_analysis is not None
    assert not view.rank_button.isVisible()
