"""Form for one model term, generated from its `Family`."""

from collections.abc import Sequence
from copy import replace
from typing import Any

from PySide6.QtCore import QSignalBlocker, Signal
from PySide6.QtWidgets import (
    QCheckBox,
    QFormLayout,
    QFrame,
    QLineEdit,
    QSpinBox,
    QWidget,
)

from evidencelab.app.sidebar.curve_form import CURVE_FORMS, CurveForm
from evidencelab.app.widgets.check_list import CheckList
from evidencelab.app.widgets.column_items import build_column_item
from evidencelab.app.widgets.combo_box import ComboBox
from evidencelab.app.widgets.controls import (
    Label,
    add_field,
    create_horizontal_layout,
    create_icon_button,
    describe_widget,
    format_exact_number,
    parse_number,
    spell_out_symbols,
)
from evidencelab.app.widgets.theme import set_style_kind
from evidencelab.data.table import Column, Kind
from evidencelab.errors import InputError
from evidencelab.models.spec import FIXED_VALUE_SYMBOLS, parse_positive_number
from evidencelab.models.terms.family import Family, FixedValues, Term
from evidencelab.models.terms.registry import FAMILIES

AUTO = "auto"
MAX_VISIBLE_INPUTS = 5
FIXED_VALUE_TOOLTIPS = {
    "sigma_w": "The size of the weights, in the target's units. Pinned, it leaves no probability.",
    "bandwidth": "In the input's units if there is one input, and else in standard deviations.",
    "period": "The length of one cycle, in the input's units; days for a date.",
}
PER_INPUT_TOOLTIP = f" Where each input has its own, separate them with /, as in 2/{AUTO}/0.5."


def align_labels(form: QFormLayout) -> None:
    """Widen the labels of `form` to the longest size label, so that several forms align."""
    size_labels = [family.size.label for family in FAMILIES.values() if family.size]
    for row_index in range(form.rowCount()):
        item = form.itemAt(row_index, QFormLayout.ItemRole.LabelRole)
        if item and (label := item.widget()):
            label.setMinimumWidth(max(map(label.fontMetrics().horizontalAdvance, size_labels)) + 2)


class TermForm(QFrame):
    changed = Signal()

    def __init__(
        self,
        term: Term,
        columns: Sequence[Column],
        default_inputs: Sequence[str],
        groups: Sequence[str] = (),
    ) -> None:
        super().__init__()
        self._groups = groups
        set_style_kind(self, "card")
        self._columns, self._selected_inputs = columns, dict.fromkeys(term.inputs or default_inputs)
        self.curve_form: CurveForm | None = None
        self._initial_term, self._logged_names = term, set(term.logged)
        self.product_box = describe_widget(
            QCheckBox("Multiply with the term above"),
            "Multiply with the term above",
            "A product is an interaction: one term's effect then depends on the other's inputs",
        )
        self.log_list = CheckList("The inputs whose logarithm this term takes", has_menu=False)
        self.family_box = describe_widget(ComboBox(), "Kind of model")
        self.family_box.show_choices(
            {name: family.label for name, family in FAMILIES.items()}, term.family
        )
        self.remove_button = create_icon_button("mdi6.close", "Remove this term")
        self.summary_label = Label(kind="muted", wrap=True)
        self.size_box = QSpinBox()
        self.variant_box = describe_widget(
            ComboBox(), "Kernel", "How smooth the function is, or that it repeats"
        )
        self.ard_box = describe_widget(
            QCheckBox(), "One for each input", "Lets the fit find which inputs matter"
        )
        self.custom_inputs_box = describe_widget(
            QCheckBox("Choose its own inputs"), "Choose its own inputs"
        )
        self.input_list = CheckList("The inputs of this term", has_menu=False)
        self.input_list.setMaximumHeight(MAX_VISIBLE_INPUTS * self.input_list.row_height + 2)
        self.fixed_value_edits = {
            name: describe_widget(
                QLineEdit(placeholderText="optimised"),
                f"Pinned {symbol}",
                FIXED_VALUE_TOOLTIPS[name] + PER_INPUT_TOOLTIP,
            )
            for name, symbol in FIXED_VALUE_SYMBOLS.items()
        }
        self._form = form = QFormLayout(self, verticalSpacing=6)
        form.addRow(create_horizontal_layout(self.family_box, self.remove_button))
        form.addRow(self.product_box)
        form.addRow(self.summary_label)
        self.size_label = add_field(form, "", self.size_box)
        add_field(form, "Kernel", self.variant_box)
        for name, field in self.fixed_value_edits.items():
            field.setText(
                "/".join(format_exact_number(value) or AUTO for value in getattr(term, name))
            )
            field.textChanged.connect(self.changed)
            add_field(form, f"Pin {FIXED_VALUE_SYMBOLS[name]} at", field)
        for widget in (self.ard_box, self.custom_inputs_box, self.input_list):
            form.addRow(widget)
        add_field(form, "Logarithm of", self.log_list)
        align_labels(form)
        self.ard_box.setChecked(term.ard)
        self.custom_inputs_box.setChecked(term.inputs is not None)
        self._show_family(term)
        self.family_box.currentIndexChanged.connect(
            lambda: self._show_family(Term(self.family.name))
        )
        self.variant_box.currentIndexChanged.connect(self._update_rows)
        self.size_box.valueChanged.connect(self.changed)
        self.ard_box.toggled.connect(self.changed)
        self.custom_inputs_box.toggled.connect(self._update_rows)
        self.input_list.item_toggled.connect(self._toggle_input)
        self.input_list.item_clicked.connect(self._toggle_input)
        self.log_list.item_toggled.connect(self._toggle_logarithm)
        self.log_list.item_clicked.connect(self._toggle_logarithm)
        self.product_box.toggled.connect(self.changed)

    @property
    def family(self) -> Family:
        return FAMILIES[self.family_box.currentData()]

    def show_product_box(self, visible: bool) -> None:
        self._form.setRowVisible(self.product_box, visible)

    def build_term(self) -> Term:
        if self.curve_form:
            return self.curve_form.build_term()
        term = self._build_free_term()
        if term.inputs == ():
            raise InputError("Tick at least one input, or let the model use those of the study.")
        fixed_values: dict[str, Any] = {
            name: self._read_fixed_values(name) for name in self.family.get_fixable_options(term)
        }
        return replace(term, **fixed_values)

    def _build_free_term(self) -> Term:
        family = self.family
        has_custom_inputs = family.uses_inputs and self.custom_inputs_box.isChecked()
        inputs = tuple(self._selected_inputs) if has_custom_inputs else None
        log_offsets = dict(self._initial_term.offsets) | dict.fromkeys(self._logged_names, 0.0)
        return Term(
            family.name,
            size=self.size_box.value() if family.size else None,
            variant=self.variant_box.currentData() or "",
            ard=bool(family.ard) and self.ard_box.isChecked(),
            # Options without a control are typed in the text, and last until the family changes.
            options=self._initial_term.options if family.name == self._initial_term.family else (),
        ).replace_inputs(inputs or (), log_offsets)

    def _read_fixed_values(self, name: str) -> FixedValues:
        field_name = f"The pinned {FIXED_VALUE_SYMBOLS[name]}"
        texts = self.fixed_value_edits[name].text().lower().replace(AUTO, "").split("/")
        values = [parse_number(text, field_name) for text in texts]
        fixed_values = tuple(
            None if value is None else parse_positive_number(value, field_name) for value in values
        )
        return fixed_values if any(fixed_values) else ()

    def _show_curve_form(self, term: Term) -> None:
        if self.curve_form:
            self._form.removeRow(self.curve_form)
            self.curve_form = None
        if form_class := CURVE_FORMS.get(term.family):
            self.curve_form = form_class(
                term, self._columns, list(self._selected_inputs), self._groups
            )
            self.curve_form.changed.connect(self.changed)
            align_labels(self.curve_form.form)
            self._form.addRow(self.curve_form)

    def _show_family(self, term: Term) -> None:
        family = self.family
        self._show_curve_form(term)
        self.summary_label.set_text(family.summary)
        self.ard_box.setText(spell_out_symbols(family.ard).capitalize())
        self.variant_box.show_choices(family.variants, term.variant)
        if family.size:
            self.size_label.set_text(family.size.label)
            with QSignalBlocker(describe_widget(self.size_box, family.size.label)):
                self.size_box.setRange(family.size.minimum, family.size.maximum)
                self.size_box.setValue(term.size or family.size.default)
        self._update_rows()

    def _toggle_input(self, name: str) -> None:
        selected_names = self._selected_inputs.keys() ^ {name}
        self._selected_inputs = {
            column.name: None for column in self._columns if column.name in selected_names
        }
        self._update_rows()

    def _toggle_logarithm(self, name: str) -> None:
        self._logged_names ^= {name}
        self._update_rows()

    def _update_rows(self) -> None:
        family, term = self.family, self._build_free_term()
        log_items = [
            build_column_item(column, column.name in term.logged)
            for column in self._columns
            if column.name in (term.inputs or ()) and column.kind is Kind.NUMERIC
        ]
        self.log_list.show_items(log_items)
        row_count = min(len(log_items), MAX_VISIBLE_INPUTS)
        self.log_list.setFixedHeight(row_count * self.log_list.row_height + 2)
        visibility: dict[QWidget, bool] = {
            self.size_box: bool(family.size),
            self.variant_box: bool(family.variants),
            self.ard_box: bool(family.ard),
            self.log_list: bool(log_items) and not self.curve_form,
            self.summary_label: not self.curve_form,
            self.custom_inputs_box: family.uses_inputs and not self.curve_form,
            self.input_list: term.inputs is not None and not self.curve_form,
            **{
                field: name in family.get_fixable_options(term)
                for name, field in self.fixed_value_edits.items()
            },
        }
        for widget, visible in visibility.items():
            self._form.setRowVisible(widget, visible)
        self.input_list.show_items(
            [
                build_column_item(column, column.name in self._selected_inputs)
                for column in self._columns
            ]
        )
        self.changed.emit()
