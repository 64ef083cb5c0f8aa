import sqlite3
import time
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

import evidencelab as el
from evidencelab.app.history.autosave import Autosaver
from evidencelab.app.history.list_model import STUDY, WINNER
from evidencelab.app.history.page import HistoryPage
from evidencelab.data.readers.load import load_frame
from evidencelab.history.store import Store
from evidencelab.history.transfer import export_runs
from evidencelab.study.analyses.checks import run_model_checks
from evidencelab.study.settings import Settings

X = np.arange(20.0)
TABLE = load_frame(pd.DataFrame({"x": X / 3, "<b>y": X + np.sin(7 * X)}), "line.csv")


@pytest.fixture
def autosaver(session):
    autosaver = Autosaver(session)
    yield autosaver
    autosaver.close()
    autosaver.deleteLater()


@pytest.fixture
def page(qtbot, session, autosaver):
    page = HistoryPage(session, autosaver)
    page.resize(1280, 620)
    yield page
    autosaver.close()
    page.close()


@pytest.fixture
def wait_until_history_idle(qtbot, session, autosaver):
    def is_idle():
        return (
            not (session.is_busy or autosaver.store_thread.is_busy) and session.dispatcher.is_idle
        )

    def wait_for_jobs():
        for _ in range(2):
            qtbot.wait(80)
            qtbot.waitUntil(is_idle, timeout=60_000)

    return wait_for_jobs


def start_study(session):
    session.open_table(TABLE, Settings(models=("linear",)))


def save_run(store, *excluded_rows, chain=None):
    return store.save_run(
        el.compare(TABLE, models=["linear"], excluded_rows=excluded_rows).run, None, chain
    )


def get_listed_numbers(page):
    return [list_row.entry.number for list_row in page.run_list.list_rows if list_row.entry]


def test_saves_runs_with_parents_and_analyses(
    session, autosaver, wait_until_history_idle, history_path
):
    status_widget = autosaver.create_status_widget()
    assert history_path.name in status_widget.label.text()
    assert not history_path.exists()
    start_study(session)
    wait_until_history_idle()
    assert session.run.number == 1
    assert "Saved as run 1" in status_widget.label.text()
    session.exclude_rows([3])
    wait_until_history_idle()
    session.submit_job("checks", run_model_checks, "linear", on_success=id, on_failure=pytest.fail)
    wait_until_history_idle()
    autosaver.mark_exported()
    wait_until_history_idle()
    second, first = Store().list_entries()
    assert (second.parent, second.chain, second.exported) == (1, first.chain, True)
    assert run_model_checks.get_cached(Store().load_run(2), "linear")
    session.undo_stack.undo()
    wait_until_history_idle()
    assert session.run.number == 1
    assert len(Store().list_entries()) == 2
    assert save_run(Store()) == 1  # the same study, run through the Python API


def test_disabling_autosave_persists(session, autosaver, wait_until_history_idle, history_path):
    autosaver.autosave_action.setChecked(False)
    start_study(session)
    wait_until_history_idle()
    assert not history_path.exists()
    assert autosaver.status == "Saving is off"
    assert not Autosaver(session).autosave_action.isChecked()


def test_database_lock_delays_save_without_blocking_gui(
    qtbot, session, autosaver, wait_until_history_idle
):
    save_run(store := Store(), 1)
    with closing(sqlite3.connect(store.path)) as connection:
        connection.execute("BEGIN EXCLUSIVE")
        with qtbot.waitSignal(session.run_finished, timeout=60_000):
            start_study(session)
        qtbot.wait(400)
        assert autosaver.status == "Saving…"
        assert session.run.number is None
    wait_until_history_idle()
    assert session.run.number == 2
    assert len(store.list_entries()) == 2


def test_closing_under_lock_recovers_run_at_next_start(qtbot, session, autosaver, tmp_path):
    save_run(store := Store(), 1)
    with closing(sqlite3.connect(store.path)) as connection:
        connection.execute("BEGIN EXCLUSIVE")
        with qtbot.waitSignal(session.run_finished, timeout=60_000):
            start_study(session)
        start = time.monotonic()
        autosaver.close()
        assert time.monotonic() - start < store.database.timeout_seconds / 2
    next_page = HistoryPage(session, next_autosaver := Autosaver(session))
    with qtbot.waitSignal(next_page.list_loaded):
        next_page.show()
    next_autosaver.close()
    next_page.close()
    assert store.load_run(2).result == session.run.result
    assert not list(tmp_path.glob("*.unsaved"))


def test_closing_on_run_finished_saves_run(qtbot, session, autosaver):
    session.run_finished.connect(autosaver.close)
    with qtbot.waitSignal(session.run_finished, timeout=60_000):
        start_study(session)
    assert Store().load_run(1).result == session.run.result


def test_invalid_history_file_allows_saving_to_another_file(
    session, autosaver, wait_until_history_idle, history_path
):
    history_path.write_text("not ours")
    status_widget = autosaver.create_status_widget()
    start_study(session)
    wait_until_history_idle()
    assert "1 run not saved" in status_widget.label.text()
    assert not status_widget.save_as_button.isHidden()
    autosaver.save_to_file(fallback_path := history_path.with_name("spare.sqlite"))
    wait_until_history_idle()
    assert Store(fallback_path).load_run(1).result == session.run.result
    assert status_widget.save_as_button.isHidden()
    assert history_path.read_text() == "not ours"
    assert "spare.sqlite" in autosaver.status


def test_list_collapses_sorts_and_filters(page, wait_until_history_idle):
    for row in (1, 2, 3):
        save_run(Store(), *range(row), chain="edits")
    save_run(Store())
    page.show()
    wait_until_history_idle()
    assert get_listed_numbers(page) == [4, 3]
    assert page.single_run_pane.plot.get_current_figure().name == "fit"
    page.run_list.select_runs({3})
    QTest.keyClick(page.run_list, Qt.Key.Key_Right)
    assert get_listed_numbers(page) == [4, 3, 2, 1]
    page.run_list.horizontalHeader().setSortIndicator(0, Qt.SortOrder.AscendingOrder)
    assert get_listed_numbers(page) == [3, 2, 1, 4]
    assert page.run_list.get_selected_entries()[0].number == 3
    page.search_edit.setText("rows=19")
    assert get_listed_numbers(page) == [1]
    assert page.single_run_pane.entry.number == 1
    page.search_edit.setText("rows>x")
    assert get_listed_numbers(page) == []
    assert "“x” is not a number" in page.run_list.message_label.plain_text


def test_commits_edits_to_previously_selected_run(page, wait_until_history_idle, autosaver):
    save_run(store := Store())
    save_run(store, 1)
    page.show()
    wait_until_history_idle()
    details = page.single_run_pane
    QTest.keyClicks(details.name_edit, "<i>Mine")
    QTest.keyClicks(details.tags_edit, "a, b")
    QTest.keyClicks(details.note_edit, "Why")
    page.run_list.select_runs({1})
    page.history_actions.star.trigger()
    wait_until_history_idle()
    entry = store.get_entry(2)
    assert (entry.name, entry.tags, entry.note, entry.starred) == (
        "<i>Mine",
        ["a", "b"],
        "Why",
        False,
    )
    assert store.get_entry(1).starred
    assert details.name_edit.text() == ""
    QTest.keyClicks(details.note_edit, "Last words")
    autosaver.close()
    assert store.get_entry(1).note == "Last words"


def test_deleting_can_be_undone_until_the_trash_is_emptied(page, wait_until_history_idle):
    save_run(store := Store(), chain="edits")
    save_run(store, 1, chain="edits")
    page.show()
    wait_until_history_idle()
    page.history_actions.delete.trigger()
    wait_until_history_idle()
    assert get_listed_numbers(page) == []
    assert "2 runs" in page.banner.message
    page.banner.buttons["Undo"].click()
    wait_until_history_idle()
    assert len(store.list_entries()) == 2
    page.history_actions.delete.trigger()
    page.view_selector.buttons["trash"].click()
    wait_until_history_idle()
    page.history_actions.empty_trash.trigger()
    wait_until_history_idle()
    assert get_listed_numbers(page) == [2, 1]
    store.delete_runs([save_run(store, 2)])  # by another process, after the prompt
    page.banner.buttons["Delete permanently"].click()
    wait_until_history_idle()
    assert get_listed_numbers(page) == [3]
    assert store.list_entries() == []


def test_compares_reruns_and_reopens_runs(qtbot, page, session, autosaver, wait_until_history_idle):
    save_run(store := Store())
    save_run(store, 1)
    store.set_note(1, "All rows")
    page.show()
    wait_until_history_idle()
    page.run_list.select_runs({1, 2})
    wait_until_history_idle()
    assert "different rows" in page.comparison_pane.warning_banner.message
    assert page.comparison_pane.differences.table.rows
    assert not page.comparison_pane.ranking.table.rows
    page.run_list.select_runs({1})
    page.history_actions.rerun.trigger()
    wait_until_history_idle()
    assert "Run 1. The re-run matches" in page.banner.message
    with qtbot.waitSignal(page.run_opened):
        QTest.keyClick(page.run_list, Qt.Key.Key_Return)
    wait_until_history_idle()
    assert autosaver.get_note(session.run) == "All rows"
    session.exclude_rows([5])
    wait_until_history_idle()
    assert store.get_entry(3).parent == 1
    assert get_listed_numbers(page) == [3, 2, 1]


def test_opens_external_file_read_only_and_imports_it(
    qtbot, page, session, wait_until_history_idle, tmp_path
):
    save_run(external_store := Store(tmp_path / "theirs.sqlite"), 2)
    original_bytes = (
        path := export_runs(external_store, [1], tmp_path / "sent.sqlite")
    ).read_bytes()
    save_run(store := Store())
    page.open_file(path)
    page.show()
    wait_until_history_idle()
    assert page.single_run_pane.name_edit.isReadOnly()
    assert not page.history_actions.delete.isEnabled()
    page.open_button.click()
    wait_until_history_idle()
    assert session.run.number is None
    assert session.run.result.setup.rows_used == 19
    page.source_banner.buttons["Import all its runs"].click()
    wait_until_history_idle()
    assert (page.external_path, session.run.number, len(store.list_entries())) == (None, 2, 2)
    assert path.read_bytes() == original_bytes
    page.history_actions.export_selected_runs(tmp_path / "back.sqlite")
    page.history_actions.export_run_list(tmp_path / "runs.csv")
    wait_until_history_idle()
    assert [entry.number for entry in Store(tmp_path / "back.sqlite").list_entries()] == [2]
    assert sorted(pd.read_csv(tmp_path / "runs.csv").run) == [1, 2]


def test_exporting_a_preview_marks_the_run_that_it_shows(
    page, session, wait_until_history_idle, tmp_path
):
    save_run(store := Store(), 1)
    start_study(session)
    wait_until_history_idle()
    page.show()
    wait_until_history_idle()
    page.run_list.select_runs([1])
    wait_until_history_idle()
    page.single_run_pane.plot.exported.emit(tmp_path / "fit.png")
    wait_until_history_idle()
    assert {entry.number: entry.exported for entry in store.list_entries()} == {1: True, 2: False}


def test_list_shows_edit_summaries_and_ties(page, wait_until_history_idle):
    store, parent = Store(), None
    for models, rows in ((["linear"], []), (["poly:2"], []), (["poly:2"], [3]), (["linear"], [3])):
        run = el.compare(TABLE, models=models, excluded_rows=rows).run
        store.save_run(run, parent, "edits")
        parent = run
    result = el.compare(TABLE, models=["linear", "poly:2"]).run.result
    prior = result.get_model("linear").probability / result.get_model("poly:2").probability
    store.save_run(el.compare(TABLE, models=["linear", "poly:2"], priors={"poly:2": prior}).run)
    page.show()
    wait_until_history_idle()
    page.run_list.select_runs([4])
    QTest.keyClick(page.run_list, Qt.Key.Key_Right)
    tied_row, latest_row, *earlier_rows = page.run_list.list_rows[1:]
    expected_summaries = ["1 row fewer", "With Quadratic; without Linear", "<b>y from x"]
    assert [list_row.get_text(STUDY) for list_row in earlier_rows] == expected_summaries
    assert tied_row.get_text(WINNER).startswith("≈ ")
    assert latest_row.get_text(WINNER) == "Linear"


def test_close_flushes_queued_run(autosaver):
    autosaver.queue_run(el.compare(TABLE, models=["linear"]).run)
    autosaver.close()
    assert len(Store().list_entries()) == 1


def test_invalid_file_has_no_import_button(page, wait_until_history_idle, tmp_path):
    (path := tmp_path / "other.sqlite").write_text("not a history")
    page.show()
    page.open_file(path)
    wait_until_history_idle()
    assert list(page.source_banner.buttons) == ["Back to my history"]
    page.source_banner.buttons["Back to my history"].click()
    wait_until_history_idle()
    assert page.external_path is None
    assert not page.source_banner.isVisible()
