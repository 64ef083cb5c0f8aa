"""A plot whose figure is built from the session's run, in a worker."""

from collections.abc import Callable
from typing import Any

from PySide6.QtWidgets import QWidget

from evidencelab.app.state.session import Session
from evidencelab.app.views.plot_view import PlotView
from evidencelab.app.views.style_state import SessionStyleState
from evidencelab.data.row_formatting import describe_row
from evidencelab.figures.elements import Figure, build_message_figure
from evidencelab.study.fingerprint import describe_run_identity


class FigureView(PlotView):
    """Plot view whose row tooltips and selection are linked to the session."""

    def __init__(self, session: Session, parent: QWidget | None = None) -> None:
        super().__init__(parent, SessionStyleState.get_instance(session))
        self.session = session
        self._has_figure = False
        self.describe_row = self._describe_row
        self.selection_changed.connect(session.select_rows)
        session.selection_changed.connect(self._sync_selection)
        session.data_opened.connect(self._on_data_opened)
        session.run_saved.connect(self._update_metadata)

    def build_figure(
        self, builder: Callable[..., Figure], *args: Any, urgent: bool = False
    ) -> None:
        """Run `builder(run, *args)` in a worker and show the result; dim the plot meanwhile."""
        if self.session.run is None:
            self.show_message("Fitting…" if self.session.is_busy else "Nothing has been fitted.")
            return
        self.show_pending_state()
        self.session.submit_job(
            id(self),
            builder,
            *args,
            on_success=self.show_built_figure,
            on_failure=self._show_error,
            urgent=urgent,
        )

    def show_pending_state(self) -> None:
        """Dim the current figure, or show a placeholder if there is none."""
        if not self._has_figure:
            self.show_message("Working…")
        self.set_stale(self._has_figure)

    def show_built_figure(self, figure: Figure) -> None:
        """Show a figure of the session's run."""
        self._update_metadata()
        self._has_figure = True
        self.show_figure(figure)
        self.set_stale(False)
        self._sync_selection()

    def show_message(self, message: str) -> None:
        self.session.dispatcher.cancel_job(("run", id(self)))
        self._has_figure = False
        self.show_figure(build_message_figure("message", message))
        self.set_stale(False)

    def _show_error(self, error: Exception) -> None:
        self.show_message(str(error))

    def _update_metadata(self) -> None:
        run = self.session.run
        self.metadata = describe_run_identity(run) if run else {}

    def _on_data_opened(self) -> None:
        self.show_message("Working…")

    def _sync_selection(self) -> None:
        self.set_selection(self.session.selection)

    def _describe_row(self, row: int) -> str:
        table = self.session.table
        return describe_row(table, row) if table else ""
