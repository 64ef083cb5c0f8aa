from evidencelab.app.views.table_view import TableView
from evidencelab.data.readers.load import load_file
from evidencelab.reports.tables.base import Cell, Heading, ReportTable, Row
from evidencelab.study.settings import Settings

DATA = "x,y\n1.5,2\n2,4.5\n4,5\n5,9\n7,9.5\n8,14\n"


def test_a_table_export_does_not_replace_the_open_file(qtbot, session, tmp_path):
    (path := tmp_path / "data.csv").write_text(DATA)
    session.open_table(load_file(path), Settings(models=("linear",)))
    qtbot.addWidget(table := TableView())
    table.show_table(ReportTable("name", "Title", (Heading("Model"),), (Row((Cell("a"),), "a"),)))
    table.save_file(path)
    qtbot.waitUntil(lambda: bool(table.toast.text()), timeout=60_000)
    assert path.read_text() == DATA
    assert "holds the data" in table.toast.text()
