import numpy as np
import pandas as pd
import pytest
from PySide6.QtWidgets import QWidget

from evidencelab.app.sidebar.curve_form import CURVE_FORMS
from evidencelab.app.sidebar.model_editor import ModelEditor
from evidencelab.app.tabs.invert_view import parse_values
from evidencelab.app.tabs.predict_tab import PredictTab
from evidencelab.data.readers.load import load_frame
from evidencelab.data.table import Column, Kind
from evidencelab.errors import InputError
from evidencelab.models.spec import parse_spec
from evidencelab.study.settings import Settings

COLUMNS = [Column("t", Kind.NUMERIC), Column("x", Kind.NUMERIC), Column("drug", Kind.CATEGORY)]


@pytest.mark.parametrize(
    "spec",
    [
        "curve(log(x)):hinge",
        "curve(x):logistic4,by=drug,shared=top/hill,bottom=0,hill=0.5..3",
        'formula:"a*exp(-k*t)",by=drug,shared=k,k=0..10',
    ],
)
def test_form_round_trips_a_term(qtbot, spec):
    (term,) = parse_spec(spec).terms
    qtbot.addWidget(form := CURVE_FORMS[term.family](term, COLUMNS, ["t"], []))
    assert form.build_term() == term


def test_editor_marks_errors_and_previews_and_the_tab_inverts(qtbot, session, wait_until_idle):
    x = np.linspace(0, 5, 30)
    y = 4 * x / (1 + x) + np.random.default_rng(0).normal(0, 0.01, 30)
    spec = "curve(x):michaelis_menten"
    session.open_table(load_frame(pd.DataFrame({"x": x, "y": y})), Settings(models=(spec,)))
    wait_until_idle()
    qtbot.addWidget(parent := QWidget())
    editor = ModelEditor(session, 'formula:"a*x"', [], True, parent)
    formula_edit = editor.term_forms[0].curve_form.formula_edit

    def list_marked_texts():
        return [item.cursor.selectedText() for item in formula_edit.extraSelections()]

    formula_edit.setPlainText(" a*epx(x)")
    assert list_marked_texts() == ["epx"] and not editor.ok_button.isEnabled()
    formula_edit.setPlainText("a*x + `dose`")
    qtbot.waitUntil(lambda: "dose" in editor.error_banner.message, timeout=60_000)
    formula_edit.setPlainText("a*x/(b + x)")
    qtbot.waitUntil(lambda: editor.preview.plot is not None, timeout=60_000)
    assert editor.preview.equation_label.plain_text.startswith(("y = 3.99", "y = 4.00"))
    assert not list_marked_texts() and editor.ok_button.isEnabled()
    editor.reject()

    qtbot.addWidget(tab := PredictTab(session))
    tab.show()
    tab.source_selector.buttons["invert"].click()
    tab.invert_view.values_edit.setText("2")
    qtbot.waitUntil(lambda: bool(tab.invert_view.table.table.rows), timeout=60_000)
    assert tab.invert_view.table.table.rows[0].cells[1].value == pytest.approx(1, abs=0.02)
    assert tab.copy_button.isEnabled()


def test_values_are_split_without_guessing_at_decimal_commas():
    assert parse_values("0.5, 1;2\t−3\n4,") == [0.5, 1, 2, -3, 4]
    with pytest.raises(InputError, match="0,5"):
        parse_values("0,5")
