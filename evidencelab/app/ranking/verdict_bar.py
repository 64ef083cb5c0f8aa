"""The verdict, the target selector and a summary of the best model's checks."""

from collections.abc import Callable
from functools import partial

from msgspec.structs import asdict
from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QFrame, QHBoxLayout, QPushButton

from evidencelab.app.ranking.target_type_controls import TargetTypeControls
from evidencelab.app.sidebar.columns_section import set_target
from evidencelab.app.state.check_scheduler import CheckScheduler
from evidencelab.app.state.session import Session, SessionState
from evidencelab.app.widgets.combo_box import ComboBox
from evidencelab.app.widgets.controls import (
    Banner,
    ElidedLabel,
    Label,
    create_horizontal_layout,
    create_vertical_layout,
    describe_widget,
    set_font_style,
)
from evidencelab.app.widgets.icons import IconLabel
from evidencelab.app.widgets.text_scale import update_font_size
from evidencelab.app.widgets.theme import get_theme, set_style_kind
from evidencelab.figures.elements import Colour
from evidencelab.formatting import format_count
from evidencelab.study.analyses.checks import run_model_checks
from evidencelab.study.defaults.target_resolution import is_possible_target
from evidencelab.study.editing import updates
from evidencelab.study.findings.statement import compute_finding, get_cached_finding, get_caveat
from evidencelab.study.run import Run
from evidencelab.study.settings import Settings

MIN_TARGET_WIDTH, MAX_TARGET_WIDTH, ARROW_WIDTH = 120, 260, 48
GUESS_TOOLTIP = "No target was chosen, so this is the last column that looks like an outcome."
FINDING_TOOLTIP = (
    "The best model's strongest effects whose 95% intervals exclude zero, each with the other "
    "inputs held fixed. Intervals are in brackets. An association need not be a cause."
)
ICONS: dict[Colour, str] = {
    "good": "mdi6.check-circle-outline",
    "warning": "mdi6.alert-outline",
    "muted": "mdi6.information-outline",
}


class VerdictBar(QFrame):
    checks_requested = Signal()
    estimates_requested = Signal()

    def __init__(self, session: Session, check_scheduler: CheckScheduler) -> None:
        super().__init__()
        self.setAccessibleName("Verdict")
        self.session, self._check_scheduler = session, check_scheduler
        tooltip = "The column to be explained by the inputs"
        self.target_box = describe_widget(ComboBox(), "Target", tooltip)
        self.finding_label = set_font_style(
            Label(wrap=True, tooltip=FINDING_TOOLTIP), 1.1, bold=True
        )
        self.headline_label = Label(kind="muted", wrap=True)
        self._described_run: Run | None = None
        self._has_finding_failed = False
        for label in (self.finding_label, self.headline_label):
            label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self._icon_label, self.check_label = IconLabel(16), ElidedLabel()
        self.checks_link = describe_widget(set_style_kind(QPushButton(), "link"), "Show the checks")
        self.checks_link.setStyleSheet("padding: 0 4px")
        self.estimates_link = describe_widget(
            set_style_kind(QPushButton("Estimates"), "link"),
            "Show the estimates",
            "The equation, parameters, R² and Bayes factor of the best model",
        )
        self.estimates_link.setStyleSheet("padding: 0 4px")
        self.estimates_link.clicked.connect(self.estimates_requested)
        self.guess_link = describe_widget(
            set_style_kind(QPushButton("A guess: change…"), "link"),
            "Change the target",
            GUESS_TOOLTIP,
        )
        self.guess_link.setStyleSheet("padding: 0; text-align: left")
        self.guess_link.clicked.connect(self.target_box.showPopup)
        self.error_banner = Banner()
        target_layout = create_vertical_layout(spacing=3)
        target_layout.addWidget(Label("PREDICTING", "heading", tooltip))
        self.type_controls = TargetTypeControls(session)
        target_layout.addLayout(
            create_horizontal_layout(self.target_box, self.type_controls, spacing=4)
        )
        target_layout.addWidget(self.guess_link)
        target_layout.addStretch()
        text_layout = create_vertical_layout(spacing=1)
        for widget in (self.error_banner, self.finding_label, self.headline_label):
            text_layout.addWidget(widget)
        text_layout.addLayout(
            create_horizontal_layout(
                self._icon_label,
                self.check_label,
                self.checks_link,
                None,
                self.estimates_link,
                spacing=5,
            )
        )
        text_layout.addStretch()
        layout = QHBoxLayout(set_style_kind(self, "card"))
        layout.setSpacing(16)
        layout.setContentsMargins(12, 7, 12, 5)
        layout.addLayout(target_layout)
        layout.addLayout(text_layout, 1)
        # Reserve three lines, so that the tabs do not move as the text is filled in.
        self.setMinimumHeight(round(3.35 * self.fontMetrics().height()) + 19)
        self.target_box.activated.connect(
            lambda: set_target(session, self.target_box.currentData())
        )
        self.checks_link.clicked.connect(self.checks_requested)
        session.settings_changed.connect(self._update_target_box)
        session.run_changed.connect(self._request_finding)
        session.run_changed.connect(self.update_view)
        check_scheduler.changed.connect(self.update_view)
        get_theme().changed.connect(self.update_view)

    def update_view(self) -> None:
        session, run, state = self.session, self.session.run, self.session.state
        has_failed = state is SessionState.FAILED
        self.error_banner.show_message(
            session.error_message if has_failed else "", actions=self._get_recovery_actions()
        )
        finding, headline = self._get_finding(), ""
        if run:
            is_partial = state in (SessionState.FITTING, SessionState.SEARCHING)
            caveat = "" if is_partial else get_caveat(run)
            headline = f"{'So far: ' * is_partial}{run.result.verdict} {caveat}".strip()
        pending_text = "Fitting the models…" if session.is_busy else "Describing the fit…"
        if session.is_searching:  # keep the last finding, dimmed, so that the line does not flicker
            pending_text = self.finding_label.plain_text or pending_text
        self.finding_label.set_text(pending_text if finding is None else finding)
        self.headline_label.set_text(headline)
        self.finding_label.setVisible(finding != "" and not has_failed)
        self.headline_label.setVisible(bool(headline) and not has_failed)
        self.estimates_link.setVisible(run is not None and not has_failed)
        is_muted = session.is_busy or finding is None
        text_colour = get_theme().get_colour("muted" if is_muted else "ink").name()
        self.finding_label.setStyleSheet(f"color: {text_colour}")
        update_font_size(self.finding_label)  # A style sheet restores the font of its first use.
        self._show_check_summary(*self._summarise_checks(run))

    def _get_finding(self) -> str | None:
        """Return the text of the first line: None while it is pending, and "" if there is none."""
        session, run = self.session, self.session.run
        if run is None:
            return None if session.is_busy else "Nothing was fitted."
        if session.state is SessionState.FITTING:
            return None
        finding = get_cached_finding(run)
        return "" if finding is None and self._has_finding_failed else finding

    def _request_finding(self) -> None:
        session, run = self.session, self.session.run
        # `run_changed` for the same run means that the user cancelled its jobs.
        self._has_finding_failed = run is self._described_run and not session.is_busy
        if run is None or session.is_busy or self._has_finding_failed:
            return
        self._described_run = run
        if get_cached_finding(run) is None:
            session.submit_job(
                "finding",
                compute_finding,
                on_success=lambda _: self.update_view(),
                on_failure=self._on_finding_failed,
                urgent=True,
            )

    def _on_finding_failed(self, error: Exception) -> None:
        self._has_finding_failed = True
        self.update_view()

    def _get_recovery_actions(self) -> dict[str, Callable[[], object]]:
        session = self.session
        actions: dict[str, Callable[[], object]] = {}
        if session.state is SessionState.FAILED and session.undo_stack.canUndo():
            actions["Undo"] = session.undo_stack.undo
        if session.state is SessionState.FAILED and session.settings != Settings():
            actions["Use the defaults"] = partial(reset_settings, session)
        return actions

    def _summarise_checks(self, run: Run | None) -> tuple[str, Colour, str]:
        """Return the summary text, its colour and the text of the link to the Checks tab."""
        state = self.session.state
        describe_widget(self.check_label, "")
        if state is SessionState.STOPPED:
            return "Stopped before every model was fitted; choose Run to carry on.", "warning", ""
        if state is SessionState.SEARCHING:
            return "Searching for a better model…", "muted", ""
        if run and state is SessionState.WAITING:
            return "This is the answer for the earlier settings; fitting again…", "muted", ""
        if run is None or state is not SessionState.DONE:
            return "", "muted", ""
        best_model = run.result.best
        if (checks := run_model_checks.get_cached(run, best_model.spec)) is None:
            if self._check_scheduler.active_spec == best_model.spec:
                return "Checking the best model…", "muted", ""
            error_message = self._check_scheduler.errors.get(best_model.spec, "")
            return f"The best model has not been checked. {error_message}", "muted", "Check it"
        if failed_checks := checks.failed:
            # The remedy follows the semicolon; only the tooltip and the Checks tab show it.
            summary = failed_checks[0].message.partition("; ")[0].removesuffix(".")
            link_text = (
                f"See all {len(failed_checks)} findings" if len(failed_checks) > 1 else "What to do"
            )
            describe_widget(
                self.check_label, summary, "\n".join(check.message for check in failed_checks)
            )
            return f"{summary}.", "warning", link_text
        if (leakage := run.result.setup.leakage) and leakage.used:
            return (
                "Check that no input was computed from the target, or the target from it.",
                "warning",
                "",
            )
        if passed_count := sum(bool(check.passed) for check in checks.checks):
            return (
                f"The best model passes {format_count(passed_count, 'check')} of its fit.",
                "good",
                "",
            )
        return "No check applies to the best model on these data.", "muted", ""

    def _show_check_summary(self, text: str, colour: Colour, link_text: str) -> None:
        self.check_label.setText(text)
        self.check_label.setStyleSheet(f"color: {get_theme().get_colour(colour).name()}")
        icon = get_theme().get_icon(ICONS[colour], colour)
        self._icon_label.set_icon(icon)
        self.checks_link.setText(link_text)
        for widget, content in (
            (self._icon_label, text),
            (self.check_label, text),
            (self.checks_link, link_text),
        ):
            widget.setVisible(bool(content))

    def _update_target_box(self) -> None:
        if table := self.session.table:
            target = updates.resolve_roles(table, self.session.settings)[0]
            names = [
                column.name
                for column in table.columns
                if is_possible_target(table, column) or column.name == target
            ]
            self.target_box.show_choices({name: name for name in names}, target or "")
            is_guess = self.session.settings.target is None and target is not None
            self.guess_link.setVisible(is_guess and len(names) > 1 and len(table.columns) > 2)
            required_width = (
                self.target_box.fontMetrics().horizontalAdvance(target or "") + ARROW_WIDTH
            )
            self.target_box.setFixedWidth(
                min(max(required_width, MIN_TARGET_WIDTH), MAX_TARGET_WIDTH)
            )


def reset_settings(session: Session) -> None:
    session.change_settings("Use the defaults", **asdict(Settings()))
