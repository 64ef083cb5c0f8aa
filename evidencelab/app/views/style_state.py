"""The figure style that the plots of a window share."""

from PySide6.QtCore import QObject, Signal

from evidencelab.app.state.session import Session
from evidencelab.figures.elements import Figure
from evidencelab.figures.styling.apply import apply_style
from evidencelab.study.figure_style import RunStyle, get_run_style, set_run_style
from evidencelab.study.result import Result


class StyleState(QObject):
    """A `style` that is not saved, for a figure that belongs to no open run."""

    changed = Signal()

    def __init__(self, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self.style = RunStyle()

    def get_result(self) -> Result | None:
        return None

    def get_focus(self) -> str | None:
        return None

    def set_style(self, style: RunStyle) -> None:
        if style != self.style:
            self.style = style
            self.changed.emit()

    def apply_style(self, figure: Figure) -> Figure:
        return apply_style(figure, self.style, self.get_result())


class SessionStyleState(StyleState):
    """The style of the session's run. Each refit inherits it, until other data are opened."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._session = session
        self._load_style()
        session.data_opened.connect(self._load_style)
        session.run_changed.connect(self._store_style)
        self.changed.connect(self._store_style)

    @staticmethod
    def get_instance(session: Session) -> SessionStyleState:
        """Return the instance that all views of `session` share, creating it on first use."""
        return session.findChild(SessionStyleState) or SessionStyleState(session)

    def get_result(self) -> Result | None:
        return self._session.run.result if self._session.run else None

    def get_focus(self) -> str | None:
        return self._session.focus

    def _load_style(self) -> None:
        run = self._session.run
        self.set_style(get_run_style(run) if run else RunStyle())

    def _store_style(self) -> None:
        if (run := self._session.run) and (records := set_run_style(run, self.style)):
            self._session.analyses_added.emit(run, records)
