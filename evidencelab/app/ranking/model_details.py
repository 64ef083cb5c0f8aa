"""Dialog with the scores, hyperparameters and failed checks of the focused model."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QDialog, QDialogButtonBox, QWidget

from evidencelab.app.state.session import Session, SessionState
from evidencelab.app.views.table_view import TableView
from evidencelab.app.widgets.controls import Label, create_vertical_layout, set_font_style
from evidencelab.formatting import format_fixed, format_number
from evidencelab.reports.tables.ranking import build_hyperparameters_table
from evidencelab.study.analyses.checks import run_model_checks
from evidencelab.study.result import ModelResult


class ModelDetailsDialog(QDialog):
    def __init__(self, session: Session, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("Model details")
        self.session = session
        self.title_label = set_font_style(Label(wrap=True), 1.25, bold=True)
        self.scores_label, self.warnings_label = Label(wrap=True), Label(kind="warning", wrap=True)
        self.scores_label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.table_view = TableView()
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Close)
        buttons.rejected.connect(self.reject)
        layout = create_vertical_layout(self, spacing=10, margins=(16, 14, 16, 14))
        for widget in (
            self.title_label,
            self.scores_label,
            self.table_view,
            self.warnings_label,
            buttons,
        ):
            layout.addWidget(widget, widget is self.table_view)
        self.resize(720, 440)
        for signal in (session.run_changed, session.focus_changed, session.analyses_added):
            signal.connect(self.update_view)

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        self.update_view()

    def update_view(self) -> None:
        if not self.isVisible():
            return
        run, warning_text = self.session.run, ""
        if run is None:
            self.title_label.set_text("No model has been fitted")
            self.scores_label.set_text("")
            self.table_view.show_message("")
        else:
            fit = run.result.get_model(self.session.focus)
            self.title_label.set_text(fit.title)
            self.scores_label.set_text(_format_scores(fit))
            self.table_view.show_table(build_hyperparameters_table(run, fit.spec))
            self.table_view.set_stale(self.session.state is SessionState.WAITING)
            checks = run_model_checks.get_cached(run, fit.spec)
            warning_text = "\n".join(check.message for check in checks.failed) if checks else ""
        self.warnings_label.set_text(warning_text)
        self.warnings_label.setVisible(bool(warning_text))


def _format_scores(fit: ModelResult) -> str:
    scores = {
        "Maximised log evidence": fit.max_log_evidence,
        "integrated": fit.log_evidence,
        "BIC": fit.bic,
    }
    formatted_scores = (
        f"{name} {format_fixed(value, 3)}" for name, value in scores.items() if value is not None
    )
    return (
        f"{', '.join(formatted_scores)}.\n"
        f"Effective number of weights: {format_number(fit.effective_weights)}. "
        f"Method: {fit.method}."
    )
