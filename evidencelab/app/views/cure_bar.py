"""Buttons that apply the cures of the focused model's failed checks."""

from functools import partial

from msgspec.structs import asdict
from PySide6.QtWidgets import QGridLayout, QPushButton, QWidget

from evidencelab.app.state.session import Session
from evidencelab.app.widgets.controls import (
    Label,
    clear_layout,
    create_horizontal_layout,
    describe_widget,
    escape_mnemonics,
)
from evidencelab.data.target_type import TargetType
from evidencelab.models.spec import parse_spec
from evidencelab.selection.checks.registry import CHECKERS
from evidencelab.study.editing import updates
from evidencelab.study.search.cures import Cure, list_model_cures


class CureBar(QWidget):
    """One group of buttons per failed check. `buttons` is keyed by check name, then by text."""

    def __init__(self, session: Session) -> None:
        super().__init__(visible=False, accessibleName="Cures")
        self.session = session
        self.buttons: dict[str, dict[str, QPushButton]] = {}
        self._grid = QGridLayout(self)
        self._grid.setContentsMargins(0, 0, 0, 0)
        self._grid.setVerticalSpacing(4)
        self._grid.setColumnStretch(1, 1)

    def load_cures(self, is_shown: bool) -> None:
        """Show the cures of the focused model once a worker has listed them, or hide the bar."""
        self.setEnabled(False)
        if not (is_shown and self.session.run):
            self.session.dispatcher.cancel_job(("run", id(self)))
            self._show_cures({})
            return
        self.session.submit_job(
            id(self),
            list_model_cures,
            self.session.focus,
            on_success=self._show_cures,
            on_failure=lambda _: self._show_cures({}),  # the table of checks shows the error
        )

    def _show_cures(self, cures_by_check: dict[str, tuple[Cure, ...]]) -> None:
        clear_layout(self._grid)
        self.buttons = {
            name: dict(map(self._create_button, cures))
            for name, cures in cures_by_check.items()
            if cures
        }
        for row, (name, buttons) in enumerate(self.buttons.items()):
            self._grid.addWidget(Label(f"{CHECKERS[name].title}:"), row, 0)
            self._grid.addLayout(create_horizontal_layout(*buttons.values(), None), row, 1)
        self.setVisible(bool(self.buttons))
        self.setEnabled(not self.session.is_busy)

    def _create_button(self, cure: Cure) -> tuple[str, QPushButton]:
        text, tooltip = cure.label, "Change the settings and fit again."
        if cure.spec and cure.is_compared:
            text = text.replace("Add", "Show", 1)
            tooltip = f"{parse_spec(cure.spec).title} is already in the ranking.\n{cure.spec}"
        elif cure.spec:
            tooltip = f"Add {parse_spec(cure.spec).title} to the comparison.\n{cure.spec}"
        button = describe_widget(QPushButton(escape_mnemonics(text)), text, tooltip)
        button.clicked.connect(partial(apply_cure, self.session, cure))
        return text, button


def apply_cure(session: Session, cure: Cure) -> None:
    if cure.spec and cure.is_compared:
        session.set_focus(cure.spec)
    elif cure.spec:
        session.add_model(cure.spec, cure.variant)
    elif session.table and (target_type := cure.changes.get("target_type")):
        # This also removes the models whose likelihood needs the previous type.
        settings = updates.set_target_type(session.table, session.settings, TargetType(target_type))
        session.change_settings(cure.label, **asdict(settings))
    else:
        session.change_settings(cure.label, **cure.changes)
        session.select_rows(())
