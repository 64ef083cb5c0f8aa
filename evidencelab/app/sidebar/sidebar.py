"""The sidebar: columns, models, options and notes."""

from PySide6.QtCore import QSize
from PySide6.QtWidgets import QSizePolicy, QTextBrowser, QWidget

from evidencelab.app.sidebar.columns_section import ColumnsSection
from evidencelab.app.sidebar.models_section import ModelsSection
from evidencelab.app.sidebar.options_section import OptionsSection
from evidencelab.app.state.session import Session, SessionState
from evidencelab.app.widgets.controls import Label, create_vertical_layout
from evidencelab.app.widgets.scroll_fade import ScrollFade
from evidencelab.data.examples.registry import find_example
from evidencelab.figures.text import to_subscripted_html
from evidencelab.formatting import format_count

MAX_NOTES = 100
MAX_NOTE_LINES = 4


class NotesView(QTextBrowser):
    def __init__(self) -> None:
        super().__init__(openLinks=False)
        self.setAccessibleName("Notes")
        self.notes: list[str] = []
        self.setStyleSheet("QTextEdit { background: transparent; border: none; padding: 0 }")
        self.document().setDocumentMargin(0)
        ScrollFade(self, on_window=True)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)

    def show_notes(self, notes: list[str]) -> None:
        if notes != self.notes:
            self.notes = notes
            hidden_count = len(notes) - MAX_NOTES
            visible_notes = [
                *notes[:MAX_NOTES],
                *[f"And {format_count(hidden_count, 'more note')}."] * (hidden_count > 0),
            ]
            self.setHtml(
                "".join(
                    f'<p style="margin: 0 0 6px">{to_subscripted_html(note)}</p>'
                    for note in visible_notes
                )
            )
            self.updateGeometry()

    def sizeHint(self) -> QSize:
        line_count = sum(len(note) // 35 + 1 for note in self.notes)
        return QSize(200, min(line_count, MAX_NOTE_LINES) * self.fontMetrics().lineSpacing())

    def minimumSizeHint(self) -> QSize:
        return QSize(100, min(self.sizeHint().height(), 3 * self.fontMetrics().lineSpacing()))


class Sidebar(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__(accessibleName="Sidebar", minimumWidth=220)
        self.session = session
        self.columns_section = ColumnsSection(session)
        self.models_section = ModelsSection(session)
        self.options_section = OptionsSection(session)
        self.notes_view = NotesView()
        self._heading = Label("NOTES", "heading", "What was assumed in reading and using the data")
        layout = create_vertical_layout(self, spacing=6, margins=(12, 10, 4, 8))
        for widget in (
            self.columns_section,
            self.models_section,
            self.options_section,
            self._heading,
            self.notes_view,
        ):
            layout.addWidget(widget)
        session.settings_changed.connect(self._show_notes)
        session.run_changed.connect(self._show_notes)

    def _show_notes(self) -> None:
        session = self.session
        if (table := session.table) is None:
            return
        setup = None if session.state is SessionState.FAILED else session.setup
        notes = list((setup or table).notes)
        if example := find_example(table):
            notes.append(example.description)
            notes += [] if example.generated else [f"Source: {example.credit}."]
        self.notes_view.show_notes(notes)
        self._heading.setVisible(bool(notes))
