import xlsxwriter

from evidencelab.app.transfer.import_dialog import ImportDialog
from evidencelab.data.table import ImportSettings


def test_controls_set_hidden_rows_replicates_and_missing_codes(qtbot, dispatcher, tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column("A1", ["x", 0.5, 1.5, 2, 4.5, 7, 9.5])
        sheet.write_column("B1", ["y", 3.25, 4.5, 77, 6.5, 12.25, 11])
        sheet.set_row(2, options={"hidden": True})
    qtbot.addWidget(dialog := ImportDialog(dispatcher, path, ImportSettings(), ImportSettings()))
    qtbot.waitUntil(dialog.open_button.isEnabled, timeout=120_000)
    assert "Included 1 hidden row" in dialog.notes_label.text()

    for switch_box in dialog.switch_boxes.values():
        switch_box.activated.emit(1)
    qtbot.keyClicks(dialog.missing_edit, "77")
    qtbot.waitUntil(dialog.open_button.isEnabled, timeout=120_000)
    assert dialog.settings == ImportSettings(stack=False, skip_hidden=True, missing=(77,))
    assert "Skipped 1 hidden row" in dialog.notes_label.text()
    assert dialog.view.model().rowCount() == 5
