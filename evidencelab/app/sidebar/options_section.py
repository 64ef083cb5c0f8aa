"""Sidebar section with the options that apply to every model."""

from copy import replace
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QCheckBox, QFormLayout, QWidget

from evidencelab.app.sidebar.base_section import SidebarSection
from evidencelab.app.state.session import Session
from evidencelab.app.widgets.combo_box import ComboBox
from evidencelab.app.widgets.controls import (
    Banner,
    ElidedLabel,
    Label,
    NumberEdit,
    add_field,
    create_horizontal_layout,
    create_icon_button,
    describe_widget,
)
from evidencelab.app.widgets.theme import get_theme
from evidencelab.data.table import Kind
from evidencelab.errors import InputError
from evidencelab.formatting import format_number
from evidencelab.models.spec import parse_positive_number
from evidencelab.study.defaults.default_errors import resolve_errors
from evidencelab.study.editing import updates
from evidencelab.study.settings import Settings

RAW_TOOLTIP = (
    "The textbook model, for checking a hand calculation: no intercept, and no scaling of the "
    "inputs, so the answer depends on their units."
)
COLUMN_TOOLTIP = "A column that says how precise each row is. It then stops being an input."
NOISE_TOOLTIP = "The noise's standard deviation σ_y in the target's units, if you know it."
PRECISION_KINDS = {"weights": "Weights", "errors": "Relative errors", "known": "Known errors"}
PRECISION_KIND_TOOLTIP = (
    "Weights are relative precisions. Relative errors are standard errors known up to a common "
    "factor, and known errors are the standard errors themselves."
)


class OptionsSection(SidebarSection):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.expand_button = create_icon_button("mdi6.chevron-down", "Show or hide the options")
        self.summary_label = ElidedLabel(kind="muted")
        self.raw_box = describe_widget(QCheckBox("Raw mode"), "Raw mode", RAW_TOOLTIP)
        self.column_box = describe_widget(ComboBox(), "Column of weights or errors", COLUMN_TOOLTIP)
        self.precision_kind_box = describe_widget(
            ComboBox(), "What the column holds", PRECISION_KIND_TOOLTIP
        )
        self.precision_kind_box.show_choices(PRECISION_KINDS, "weights")
        self.noise_edit = NumberEdit("The known noise", NOISE_TOOLTIP, "estimated")
        self.error_banner = Banner()
        self.form_widget = QWidget(visible=False)
        self._form = QFormLayout(self.form_widget, verticalSpacing=4)
        self._form.setContentsMargins(0, 0, 0, 0)
        add_field(self._form, "Precision", self.column_box)
        add_field(self._form, "Type", self.precision_kind_box)
        add_field(self._form, "Noise σ_y", self.noise_edit)
        self._form.addRow(self.error_banner)
        self._form.addRow(self.raw_box)
        heading = create_horizontal_layout(
            Label("OPTIONS", "heading", "Settings that hold for every model")
        )
        heading.addWidget(self.summary_label, 1)
        heading.addWidget(self.expand_button)
        self.summary_label.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self.body_layout.addLayout(heading)
        self.body_layout.addWidget(self.form_widget)
        self.expand_button.clicked.connect(self._toggle_expanded)
        self.raw_box.clicked.connect(
            lambda raw: session.change_settings("Switch raw mode", raw=raw)
        )
        self.column_box.activated.connect(self._change_precision)
        self.precision_kind_box.activated.connect(self._change_precision)
        self.noise_edit.editingFinished.connect(self._change_noise)
        session.data_opened.connect(self._discard_noise_edit)

    def update_view(self) -> None:
        table, settings = self.session.table, self.session.settings
        if table is None:
            return
        target = updates.resolve_roles(table, settings)[0]
        if target in table.frame:
            settings = resolve_errors(table, settings, str(target))
        precision_column = settings.weights or settings.errors
        names = [
            column.name
            for column in table.columns
            if column.kind is Kind.NUMERIC and column.name != target
        ]
        choices = {name: name for name in [*names, *filter(None, [precision_column])]}
        self.column_box.show_choices({"": "Equal in every row"} | choices, precision_column or "")
        precision_kind = (
            "known" if settings.known_errors else "errors" if settings.errors else "weights"
        )
        self.precision_kind_box.show_choices(PRECISION_KINDS, precision_kind)
        self._form.setRowVisible(self.precision_kind_box, bool(precision_column))
        self.raw_box.setChecked(settings.raw)
        self.noise_edit.setEnabled(not settings.known_errors)
        if not self.noise_edit.isModified():
            self.noise_edit.set_value(settings.noise)
        self.summary_label.setText(_format_summary(settings, precision_kind))

    def _toggle_expanded(self) -> None:
        is_expanded = self.form_widget.isHidden()
        self.form_widget.setVisible(is_expanded)
        self.expand_button.setIcon(
            get_theme().get_icon(f"mdi6.chevron-{'up' if is_expanded else 'down'}", "muted")
        )

    def _change_precision(self) -> None:
        name = self.column_box.currentData() or None
        precision_kind = self.precision_kind_box.currentData()
        weights, errors = (name, None) if precision_kind == "weights" else (None, name)
        known_errors = bool(errors) and precision_kind == "known"
        if table := self.session.table:
            edit = partial(
                updates.set_precision, table, self.session.settings, weights, errors, known_errors
            )
            self.apply_edit("Change the rows' precision", edit)

    def _change_noise(self) -> None:
        try:
            if (noise := self.noise_edit.value()) is not None:
                parse_positive_number(
                    self.noise_edit.text() if noise <= 0 else noise, "The known noise"
                )
        except InputError as error:
            self.error_banner.show_message(str(error))
            return
        self._discard_noise_edit()
        self.apply_edit(
            "Change the known noise", partial(replace, self.session.settings, noise=noise)
        )

    def _discard_noise_edit(self) -> None:
        self.noise_edit.setModified(False)
        self.error_banner.clear()


def _format_summary(settings: Settings, precision_kind: str) -> str:
    text_segments = (
        settings.raw and "raw",
        bool(settings.weights or settings.errors) and PRECISION_KINDS[precision_kind].lower(),
        settings.noise is not None and f"noise {format_number(settings.noise)}",
    )
    return ", ".join(text_segment for text_segment in text_segments if text_segment)
