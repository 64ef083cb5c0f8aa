"""Base class of the study page's tabs."""

from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QWidget

from evidencelab.app.state.session import Session, SessionState
from evidencelab.app.views.plot_view import PlotView

MIN_STACKED_HEIGHT = 520
"""Minimum height in pixels at which a view stacks its widgets vertically."""


class BaseTab(QWidget):
    """View of the session that defers its updates while hidden.

    While the session's run is stale, the plots are dimmed instead of refreshed.
    """

    title = ""
    waits_for_all_models = True
    """Whether to stay dimmed until the ranking is complete, so as not to delay it."""

    def __init__(self, session: Session, parent: QWidget | None = None) -> None:
        super().__init__(parent)
        self.session = session
        self._needs_refresh = True
        self.setAccessibleName(self.title)
        session.run_changed.connect(self._invalidate_content)
        session.focus_changed.connect(self._invalidate_content)

    def refresh_content(self) -> None:
        """Update the view after the run or focused model changes; `session.run` may be None."""
        raise NotImplementedError

    def mark_stale(self) -> None:
        """Dim the content to show that it was computed with earlier settings."""
        for view in self.findChildren(PlotView):
            view.set_stale(True)

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        self._refresh_if_needed()

    def _invalidate_content(self) -> None:
        self._needs_refresh = True
        self._refresh_if_needed()

    def _refresh_if_needed(self) -> None:
        if not (self._needs_refresh and self.isVisible()):
            return
        session = self.session
        self.mark_stale()
        is_waiting = session.state is SessionState.WAITING or (
            session.is_busy and self.waits_for_all_models
        )
        if session.run is None or not is_waiting:
            self._needs_refresh = False
            self.refresh_content()
