from functools import cache

import numpy as np
import pandas as pd
import pytest
from PySide6.QtCore import QPoint, Qt

from evidencelab.app.tabs.exploration.evidence_tab import EvidenceTab
from evidencelab.app.tabs.exploration.fit_tab import FitTab
from evidencelab.data.readers.load import load_frame
from evidencelab.figures.builders.fit import build_fit_figure
from evidencelab.figures.elements import Marker, Points
from evidencelab.formatting import format_fixed
from evidencelab.study.compare import compare_models
from evidencelab.study.exploration.evaluators import compute_score
from evidencelab.study.figure_style import get_run_style
from evidencelab.study.run import Run
from evidencelab.study.settings import Settings


@cache
def create_run(models, inputs, target):
    rng = np.random.default_rng(1)
    x, u = rng.uniform(0, 10, (2, 60))
    noise = 0.2 * rng.standard_normal(60)
    flat = noise - np.polyval(np.polyfit(x, noise, 1), x)
    frame = pd.DataFrame({"x": x, "u": u, "flat": flat, "y": np.sin(x) + 0.05 * u + noise})
    frame["count"] = rng.negative_binomial(3, 3 / (3 + np.exp(x / 4)))
    frame["event"] = np.where(x + 10 * noise > 5, "yes", "no")
    return compare_models(load_frame(frame), Settings(target, inputs, models))


@pytest.fixture
def open_tab(qtbot, session, wait_until_idle):
    tabs = []

    def create_tab(tab_class, models=("linear", "gp"), inputs=("x",), target="y"):
        tab = tab_class(session)
        qtbot.addWidget(tab)
        tabs.append(tab)
        tab.resize(980, 400)
        tab.show()
        run = create_run(models, inputs, target)
        session.open_run(Run(run.table, run.result))
        wait_until_idle()
        return tab

    yield create_tab
    for tab in tabs:
        tab.hide()


def get_mean_curve(figure):
    return next(mark for mark in figure.panels[0].marks if mark.label == "Mean").y


def enter_text(qtbot, edit, text):
    edit.selectAll()
    qtbot.keyClicks(edit, text)
    qtbot.keyClick(edit, Qt.Key.Key_Return)


def test_sigma_slider_redraws_synchronously_without_changing_settings(open_tab, session):
    tab = open_tab(FitTab)
    run, settings = session.run, session.settings
    tab.sliders.rows[1].slider.setValue(800)
    values, figure = tab.explorer.values, tab.live_view.canvas.figure
    assert session.dispatcher.is_idle and not tab.live_view.canvas.dimmed
    assert "plug-in" in figure.title
    assert get_mean_curve(figure) == pytest.approx(
        get_mean_curve(build_fit_figure(run, "gp", values)), abs=1e-5
    )
    evidence = compute_score(run, "gp", values).log_evidence
    assert tab.sliders.evidence_label.text() == format_fixed(evidence)
    assert tab.sliders.gap_label.text().startswith(
        format_fixed(run.result.best.max_log_evidence - evidence)
    )
    assert (session.run, session.settings, session.undo_stack.count()) == (run, settings, 0)


def test_dispersion_slider_redraws_count_fit(open_tab, session, wait_until_idle):
    tab = open_tab(FitTab, ("linear",), target="count")
    tab.sliders.rows[1].slider.setValue(200)
    wait_until_idle()
    values, figure = tab.explorer.values, tab.live_view.canvas.figure
    expected = build_fit_figure(session.run, "linear", values)
    assert figure.panels[0].marks[0].label == expected.panels[0].marks[0].label
    assert get_mean_curve(figure) == pytest.approx(get_mean_curve(expected), rel=1e-4)
    evidence = compute_score(session.run, "linear", values).log_evidence
    assert tab.sliders.evidence_label.text() == format_fixed(evidence)


def test_evidence_views_explain_model_without_hyperparameters(open_tab, session, wait_until_idle):
    tab = open_tab(EvidenceTab, ("linear",), target="event")
    session.set_focus("constant")
    for view, message in (("split", "no weights"), ("map", "no hyper"), ("profiles", "no hyper")):
        tab.view_selector.buttons[view].click()
        wait_until_idle()
        assert message in tab.plot.canvas.figure.panels[0].message
    assert not tab.sliders.rows


def test_bandwidth_drag_coalesces_requests(open_tab, session, wait_until_idle):
    tab, evaluated_bandwidths = open_tab(FitTab), []
    tab.explorer.values_evaluated.connect(lambda values, *_: evaluated_bandwidths.append(values[2]))
    for position in range(480, 280, -10):
        tab.sliders.rows[2].slider.setValue(position)
    assert tab.live_view.canvas.dimmed
    wait_until_idle()
    values = tab.explorer.values
    assert evaluated_bandwidths[1:] == [values[2]]
    assert not tab.live_view.canvas.dimmed
    assert get_mean_curve(tab.live_view.canvas.figure) == pytest.approx(
        get_mean_curve(build_fit_figure(session.run, "gp", values))
    )
    tab.sliders.reset_button.click()
    wait_until_idle()
    assert tab.explorer.values is None and "plug-in" not in tab.live_view.canvas.figure.title


def test_keep_button_adds_then_replaces_pinned_model(open_tab, session, wait_until_idle, qtbot):
    tab = open_tab(FitTab)
    enter_text(qtbot, tab.sliders.rows[2].edit, "0.5")
    tab.sliders.optimise_button.click()
    wait_until_idle()
    evidence = tab.explorer.score.log_evidence
    tab.sliders.keep_button.click()
    wait_until_idle()
    assert session.focus == "gp:bandwidth=0.5"
    assert session.run.result.get_model(session.focus).max_log_evidence == pytest.approx(evidence)
    assert tab.sliders.rows[2].pin_button.isChecked() and not tab.sliders.keep_button.isEnabled()

    enter_text(qtbot, tab.sliders.rows[1].edit, "0.9")
    wait_until_idle()
    evidence = tab.explorer.score.log_evidence
    tab.sliders.keep_button.click()
    wait_until_idle()
    assert len(session.run.result.models) == 4 and session.focus.endswith("sigma_y=0.9")
    added_model = session.run.result.get_model(session.focus)
    assert added_model.max_log_evidence == pytest.approx(evidence, abs=1e-3)
    assert session.undo_stack.count() == 2


@pytest.mark.parametrize("text", ["-1", "1,5", "inf", "1e200", " "])
def test_rejects_invalid_typed_value_inline(open_tab, qtbot, text):
    tab = open_tab(FitTab)
    previous_text = tab.sliders.rows[0].edit.text()
    enter_text(qtbot, tab.sliders.rows[0].edit, text)
    assert "σ_w must be" in tab.sliders.banner.message
    assert tab.explorer.values is None and tab.sliders.rows[0].edit.text() == previous_text


def test_boundary_optimum_displays_as_limit_until_slider_moves(open_tab, session, wait_until_idle):
    tab = open_tab(FitTab, ("linear",), target="flat")
    session.set_focus("linear")
    slider_row = tab.sliders.rows[0]
    assert (slider_row.edit.text(), slider_row.slider.value()) == ("→ 0", 0)
    slider_row.slider.setValue(700)
    wait_until_idle()
    assert float(slider_row.edit.text()) > 0 and "below the maximum" in tab.sliders.gap_label.text()


def test_selected_points_can_be_excluded_and_restored(open_tab, session, wait_until_idle):
    tab = open_tab(FitTab)
    session.select_rows([3, 7])
    assert tab.exclude_button.text() == "Exclude 2 rows"
    tab.exclude_button.click()
    wait_until_idle()
    point_marks = [
        mark for mark in tab.live_view.canvas.figure.panels[0].marks if isinstance(mark, Points)
    ]
    assert point_marks[1].rows.tolist() == [3, 7]
    session.select_rows([7])
    tab.exclude_button.click()
    assert session.settings.excluded_rows == (3,)


def test_multivariate_views_update_with_sliders(open_tab, wait_until_idle):
    tab = open_tab(FitTab, ("linear(u)+gp(x)",), ("x", "u"))
    for step, view in enumerate(("observed", "effects", "response", "parts", "fit")):
        tab.view_selector.buttons[view].click()
        tab.sliders.rows[-1].slider.setValue(400 - 10 * step)
        wait_until_idle()
        figure = tab.live_view.canvas.figure
        assert figure.name == view and "plug-in" in figure.title and not tab.live_view.canvas.dimmed


def test_map_marker_drag_updates_sliders_and_fit(open_tab, session, wait_until_idle, qtbot):
    tab = open_tab(EvidenceTab)
    assert len(tab.plot.canvas.figure.panels) == 3
    tab.view_selector.buttons["map"].click()
    wait_until_idle()
    canvas, initial_bandwidth = tab.plot.canvas, session.run.result.best.hyperparameters[2].setting
    marker = canvas.figure.panels[0].marks[-1]
    assert isinstance(marker, Marker) and marker.handle and marker.x == initial_bandwidth
    frame = canvas.get_page().plots[0].frame
    position = QPoint(round(float(frame.x(marker.x))), round(float(frame.y(marker.y))))
    qtbot.mousePress(canvas.viewport(), Qt.MouseButton.LeftButton, pos=position)
    for step in (10, 25, 40):
        qtbot.wait(20)
        qtbot.mouseMove(canvas.viewport(), position - QPoint(step, 0))
    qtbot.mouseRelease(canvas.viewport(), Qt.MouseButton.LeftButton, pos=position - QPoint(40, 0))
    wait_until_idle()
    assert tab.explorer.values[2] < 0.9 * initial_bandwidth and tab.explorer.pinned_indices == {
        0,
        2,
    }
    assert canvas.figure.panels[0].marks[-1].x == tab.explorer.values[2]
    assert "plug-in" in tab.live_view.canvas.figure.title
    assert any(key.startswith("evidence_surface") for key in session.run.analysis_records)


def test_cancelled_plot_restarts_only_on_resume(open_tab, session, wait_until_idle):
    tab = open_tab(EvidenceTab)
    tab.view_selector.buttons["sweep"].click()
    session.stop_study()
    wait_until_idle()
    assert "Stopped" in tab.plot.canvas.figure.panels[0].message
    tab.stop_button.click()
    wait_until_idle()
    assert tab.plot.canvas.figure.name == "sweep" and not tab.stop_button.isVisible()


def test_tabs_share_slider_values_and_reset_on_focus_change(open_tab, session, wait_until_idle):
    fit_tab, evidence_tab = open_tab(FitTab), open_tab(EvidenceTab)
    fit_tab.sliders.rows[0].slider.setValue(700)
    assert evidence_tab.sliders.rows[0].edit.text() == fit_tab.sliders.rows[0].edit.text()
    session.set_focus("constant")
    for button in evidence_tab.view_selector.buttons.values():
        button.click()
        wait_until_idle()
    assert fit_tab.explorer.values is None and len(evidence_tab.sliders.rows) == 1


def test_effect_panel_count_depends_on_height(open_tab, session, wait_until_idle):
    tab = open_tab(FitTab)
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 10))).add_prefix("x")
    session.open_table(load_frame(frame), Settings(models=("linear",)))
    wait_until_idle()
    session.set_focus("linear")
    tab.view_selector.buttons["effects"].click()
    for height, expected_panel_count in ((400, 3), (900, 9)):
        tab.resize(980, height)
        wait_until_idle()
        assert len(tab.live_view.canvas.figure.panels) == expected_panel_count
    tab.effect_combo.setCurrentText("x4")
    tab.apply_choice()
    wait_until_idle()
    assert [panel.x.label for panel in tab.live_view.canvas.figure.panels] == ["x4"]


def test_selector_shows_whether_the_plot_is_averaged(open_tab, session, wait_until_idle):
    tab = open_tab(FitTab)
    selector = tab.sliders.curve_selector
    assert selector.value == "average"
    selector.buttons["plug_in"].click()
    wait_until_idle()
    optimum = tuple(item.setting for item in session.run.result.best.hyperparameters)
    expected = get_mean_curve(build_fit_figure(session.run, "gp", optimum))
    assert get_mean_curve(tab.live_view.canvas.figure) == pytest.approx(expected)
    selector.buttons["average"].click()
    wait_until_idle()
    assert "plug-in" not in tab.live_view.canvas.figure.title
    tab.sliders.rows[1].slider.setValue(800)
    assert selector.value == "plug_in" and not selector.buttons["average"].isEnabled()


def test_view_zoom_and_style_persist_when_a_model_is_added(
    open_tab, session, wait_until_idle, qtbot
):
    tab = open_tab(FitTab, ("linear+poly:2",))
    tab.view_selector.buttons["parts"].click()
    session.set_focus("constant")
    assert tab.view_selector.value == "fit"
    session.set_focus("linear+poly:2")
    assert tab.view_selector.value == "parts"
    tab.view_selector.buttons["fit"].click()
    wait_until_idle()
    canvas, run, form = tab.live_view.canvas, session.run, tab.live_view.open_style_dialog().form
    with qtbot.waitSignal(session.analyses_added):
        form.checkboxes["grid"].click()
    enter_text(qtbot, form.axis_fields["y"].high_edit, "7")
    assert session.run is run and canvas.views[0][1][1] == 7
    canvas.set_panel_view(0, zoom := ((2, 4), (-1, 1)))
    session.add_model("poly:3")
    wait_until_idle()
    assert canvas.figure.title.startswith("Cubic") and canvas.views[0] == zoom
    assert get_run_style(session.run) == get_run_style(run) and not canvas.figure.show_grid
    session.open_run(Run(run.table, run.result))
    wait_until_idle()
    assert canvas.figure.show_grid
