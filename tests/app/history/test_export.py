import pytest
from PySide6.QtWidgets import QFileDialog

import evidencelab as el
from evidencelab.app.history.autosave import Autosaver
from evidencelab.app.history.page import HistoryPage


@pytest.mark.parametrize("all_columns", [False, True])
def test_export_button_offers_used_cells_and_all_columns(qtbot, session, tmp_path, all_columns):
    table = el.example("penguins")
    target, input_name = table.frame.select_dtypes("number").columns[:2]
    el.History().save(el.compare(table, target, [input_name], ["linear"]))
    autosaver = Autosaver(session)
    page = HistoryPage(session, autosaver)
    output_path = tmp_path / "runs.sqlite"
    try:
        page.show()
        qtbot.waitUntil(page.export_button.isEnabled, timeout=60_000)
        if all_columns:
            page.export_button.menu().actions()[1].trigger()
        else:
            page.export_button.click()
        dialog = page.findChild(QFileDialog)
        dialog.fileSelected.emit(str(output_path))
        dialog.close()
        qtbot.waitUntil(
            lambda: output_path.exists() and not autosaver.store_thread.is_busy, timeout=60_000
        )
    finally:
        autosaver.close()
        page.close()
        autosaver.deleteLater()
    exported_names = list(el.History(output_path, read_only=True).open(1).run.table.frame)
    assert exported_names == (list(table.frame) if all_columns else [target, input_name])
