import pytest

import evidencelab as el
from evidencelab.app.tabs.compare.classifier_view import ClassifierView
from evidencelab.app.tabs.predict_jobs import PredictionRequest, compute_predictions
from evidencelab.study.analyses.classifiers import compare_classifiers
from evidencelab.study.settings import Settings


def test_view_shows_classifiers_only_for_classes(qtbot, session, wait_until_idle):
    view = ClassifierView(session)
    qtbot.addWidget(view)
    view.resize(900, 700)
    view.show()
    session.open_table(el.example("rain"), Settings(models=("constant", "linear")))
    wait_until_idle()
    assert [row.key for row in view.table.table.rows].count(None) == 3
    assert len(view.figure.get_current_figure().panels) == 3
    assert len(compare_classifiers.get_cached(session.run).classifiers) == 3
    view.resize(900, 400)
    qtbot.waitUntil(view.figure.isHidden)
    view.page_selector.buttons["figure"].click()
    assert view.figure.isVisible()
    assert view.table.isHidden()
    session.open_table(el.example("nile"), Settings(models=("linear",)))
    wait_until_idle()
    assert "binary or category" in view.progress_stack.message_label.plain_text


@pytest.mark.parametrize("target", ["species", "sex"])
def test_predict_job_uses_classifier(target):
    result = el.compare(el.example("penguins"), target, ["bill_depth_mm"], ["linear"])
    row = {"bill_depth_mm": 18.0}
    response = compute_predictions(result.run, PredictionRequest(row, "bayes", 0.95, False))
    expected = result.predict(row, "bayes").probabilities.to_numpy()[0]
    assert response.figure.panels[0].marks[0].x == pytest.approx(expected)
    assert "nan" not in " ".join(cell.text for cell in response.table.rows[0].cells)
