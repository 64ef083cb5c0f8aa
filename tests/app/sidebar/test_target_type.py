import numpy as np
import pandas as pd
import pytest

from evidencelab.app.ranking.verdict_bar import VerdictBar
from evidencelab.app.sidebar.model_editor import ModelEditor
from evidencelab.app.state.check_scheduler import CheckScheduler
from evidencelab.app.tabs.predict_tab import PredictTab
from evidencelab.data.readers.load import load_frame
from evidencelab.study.settings import Settings


@pytest.fixture
def verdict_bar(qtbot, session, wait_until_idle):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=60), "years": rng.uniform(1, 3, 60)})
    frame = frame.assign(claims=rng.poisson(frame.years), sold=rng.choice(["yes", "no"], 60))
    qtbot.addWidget(verdict_bar := VerdictBar(session, CheckScheduler(session, session)))
    verdict_bar.show()
    session.open_table(load_frame(frame), Settings(models=("linear",)))
    wait_until_idle()
    return verdict_bar


def choose_item(box, key):
    box.setCurrentIndex(box.findData(key))
    box.activated.emit(box.currentIndex())


def test_type_and_exposure_are_shown_changed_and_undone(
    qtbot, session, verdict_bar, wait_until_idle
):
    controls = verdict_bar.type_controls
    assert controls.type_box.currentText() == "Binary: yes"
    assert not controls.size_box.isVisible()
    choose_item(verdict_bar.target_box, "claims")
    wait_until_idle()
    assert controls.type_box.currentText() == "Count"
    choose_item(controls.size_box, "years")
    wait_until_idle()
    assert session.run.result.settings.inputs == ("x", "sold")
    qtbot.addWidget(tab := PredictTab(session))
    tab.show()
    qtbot.waitUntil(lambda: tab.table.response is not None, timeout=60_000)
    assert list(tab.form.fields) == ["x", "sold", "years"]
    choose_item(controls.type_box, "continuous")
    wait_until_idle()
    assert session.run.result.best.sigma_y > 0
    session.undo_stack.undo()
    wait_until_idle()
    assert controls.size_box.currentText() == "per years"
    assert session.run.result.setup.target_type == "count"


def test_editor_offers_the_likelihoods_of_the_type(session, verdict_bar, wait_until_idle):
    editor = ModelEditor(session, "gp", (), True, verdict_bar)
    assert editor.likelihood_box.count() == 1
    assert editor.sigma_y_edit.isHidden()
    editor.reject()
    choose_item(verdict_bar.target_box, "x")
    wait_until_idle()
    editor = ModelEditor(session, "gp", (), True, verdict_bar)
    choose_item(editor.likelihood_box, "student")
    editor.df_edit.setText("3")
    assert editor.spec_edit.text() == "gp:likelihood=student,df=3"
    choose_item(editor.likelihood_box, "gaussian")
    assert editor.spec_edit.text() == "gp"
    editor.reject()
