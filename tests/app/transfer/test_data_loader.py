import os

import pandas as pd
import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QWidget

from evidencelab.app.transfer.data_loader import DataLoader
from evidencelab.data.readers.load import convert_column_kinds
from evidencelab.data.table import Kind

ROWS = [f"{i},{i % 3},{2 * i + i * i % 7}.5" for i in range(1, 13)]


def build_csv(rows=ROWS, header="x,site,y"):
    return "\n".join([header, *rows]) + "\n"


@pytest.fixture
def data_loader(qtbot, session):
    qtbot.addWidget(window := QWidget())
    data_loader = DataLoader(session, window)
    data_loader.error_messages = []
    data_loader.failed.connect(data_loader.error_messages.append)
    yield data_loader


@pytest.fixture
def path(tmp_path, data_loader, wait_until_idle):
    path = tmp_path / "trial.csv"
    path.write_text(build_csv())
    data_loader.open_path(path)
    wait_until_idle()
    return path


def select_choice(combo_box, text):
    combo_box.setCurrentIndex(combo_box.findText(text))
    combo_box.activated.emit(combo_box.currentIndex())


def test_opens_unambiguous_file_without_dialog(data_loader, session, path):
    assert data_loader.dialog is None
    assert session.run.result.setup.rows_used == 12
    assert data_loader.source == path


def test_failed_open_preserves_session(data_loader, session, path, wait_until_idle):
    run, states = session.run, []
    data_loader.loading_changed.connect(states.append)
    (empty_path := path.with_name("junk.csv")).write_text("x,y\n")
    data_loader.open_path(empty_path)
    wait_until_idle()
    assert "no rows" in data_loader.error_messages[0]
    assert (session.run, data_loader.source, data_loader.dialog) == (run, path, None)
    assert states == [True, False]


def test_opens_examples_and_pasted_text(data_loader, session, wait_until_idle):
    data_loader.open_example("nile")
    wait_until_idle()
    assert session.table.name == "nile"
    data_loader.reload_source()
    assert "not read from a file" in data_loader.error_messages[0]
    data_loader.open_text(build_csv().replace(",", "\t"))
    wait_until_idle()
    data_loader.edit_import_settings()
    wait_until_idle()
    assert data_loader.dialog.view.model().rowCount() == 12


def test_prompts_for_ambiguous_date_order(qtbot, data_loader, session, tmp_path, wait_until_idle):
    (path := tmp_path / "dates.csv").write_text(
        build_csv([f"01/{month:02}/2024,{month * month % 5}" for month in range(2, 10)], "day,y")
    )
    data_loader.open_path(path)
    wait_until_idle()
    dialog = data_loader.dialog
    assert session.table is None
    assert not dialog.open_button.isEnabled()
    assert dialog.banner.message.endswith("?")
    answer_button = next(button for text, button in dialog.banner.buttons.items() if "Feb" in text)
    qtbot.mouseClick(answer_button, Qt.MouseButton.LeftButton)
    wait_until_idle()
    assert dialog.view.model().format_cell(0, 1) == "2024-02-01"
    qtbot.mouseClick(dialog.open_button, Qt.MouseButton.LeftButton)
    wait_until_idle()
    assert session.table.frame["day"][0] == pd.Timestamp("2024-02-01")
    assert data_loader.dialog is None


def test_previews_and_reads_another_sheet(data_loader, session, tmp_path, wait_until_idle):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx", engine="xlsxwriter") as workbook:
        for sheet, names in (("first", "xy"), ("second", "ab")):
            frame = pd.DataFrame([(i, i * i % 7) for i in range(9)], columns=list(names))
            frame.to_excel(workbook, sheet_name=sheet, index=False)
    data_loader.open_path(path)
    wait_until_idle()
    session.change_settings("Roles", target="x", excluded_rows=(2,))
    data_loader.edit_import_settings()
    wait_until_idle()
    select_choice(data_loader.dialog.combo_boxes["sheet"], "second")
    wait_until_idle()
    assert data_loader.dialog.view.model().headerData(1, Qt.Orientation.Horizontal) == "a"
    assert list(session.table.frame) == ["x", "y"]
    data_loader.dialog.accept()
    wait_until_idle()
    assert (session.run.result.setup.target, session.settings.excluded_rows) == ("b", ())


def test_import_settings_error_opens_dialog(data_loader, tmp_path, wait_until_idle):
    (path := tmp_path / "long.csv").write_text(build_csv([*ROWS * 30, "1,2,3,4,5", *ROWS]))
    data_loader.open_path(path)
    wait_until_idle()
    assert "“Delimiter”" in data_loader.dialog.banner.message
    assert not data_loader.dialog.open_button.isEnabled()


def test_watcher_detects_changes_after_file_replacement(qtbot, data_loader, path):
    for row_count in (5, 6):
        with qtbot.waitSignal(data_loader.changed_on_disk):
            (temporary_path := path.with_name("draft")).write_text(build_csv(ROWS[:row_count]))
            os.replace(temporary_path, path)
    with qtbot.waitSignal(data_loader.changed_on_disk):
        path.write_text(build_csv())
    with qtbot.assertNotEmitted(data_loader.changed_on_disk, wait=450):
        path.with_name("other.csv").write_text(build_csv())


def test_reload_remaps_excluded_rows_and_is_undoable(data_loader, session, path, wait_until_idle):
    messages = []
    session.message_posted.connect(messages.append)
    table = convert_column_kinds(session.table, {"site": Kind.CATEGORY})
    session.change_settings("Set up", table=table, logged=("x",), excluded_rows=(2, 5))
    path.write_text(build_csv(["20,1,3.5", *ROWS[:5], "6,0,99", *ROWS[6:]]))
    data_loader.reload_source()
    wait_until_idle()
    assert (session.settings.excluded_rows, session.settings.logged) == ((3,), ("x",))
    assert session.table.get_column("site").kind is Kind.CATEGORY
    assert "1 excluded row changed" in messages[0]
    session.undo_stack.undo()
    assert (session.table, session.settings.excluded_rows) == (table, (2, 5))


def test_reload_removes_missing_column_from_settings(data_loader, session, path, wait_until_idle):
    table = convert_column_kinds(session.table, {"site": Kind.CATEGORY})
    session.change_settings(
        "Set up", table=table, inputs=("x", "site"), models=("linear(site)", "linear")
    )
    path.write_text(build_csv(header="x,plot size,y"))
    data_loader.reload_source()
    wait_until_idle()
    assert (session.settings.inputs, session.settings.models) == (("x",), ("linear",))
    assert session.run.result.settings.inputs == ("x",)
