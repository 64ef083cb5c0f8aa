"""The controls of a `curve` or `formula` term."""

from collections.abc import Sequence
from copy import replace

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QFormLayout, QGridLayout, QLineEdit, QWidget

from evidencelab.app.sidebar.curve_gallery import CurveGallery
from evidencelab.app.sidebar.formula_edit import FormulaEdit
from evidencelab.app.widgets.combo_box import ComboBox
from evidencelab.app.widgets.controls import (
    Label,
    add_field,
    clear_layout,
    describe_widget,
    escape_mnemonics,
)
from evidencelab.data.formulas.expression import create_symbol, format_expression
from evidencelab.data.formulas.parser import FormulaError
from evidencelab.data.table import Column, Kind
from evidencelab.errors import InputError
from evidencelab.models.curves.named_curves import NAMED_CURVES
from evidencelab.models.curves.options import CurveOptions, parse_curve_options
from evidencelab.models.terms.curve import CURVE, FORMULA, get_curve_options, replace_curve_options
from evidencelab.models.terms.family import Term

SHARED_COLUMN_COUNT = 3
BY_TOOLTIP = "A category whose levels each get their own parameters."
SHARED_TOOLTIP = "A ticked parameter has one value for all levels."
CONSTRAINT_TOOLTIP = "Pin a parameter, as in bottom=0, or give it a range, as in hill=0.5..3."


class CurveForm(QWidget):
    """The controls that both families have. A subclass adds the curve itself, in `_add_rows`.

    `groups` names the study's inputs that have levels, which may be columns of numbers.
    """

    changed = Signal()

    def __init__(
        self, term: Term, columns: Sequence[Column], inputs: Sequence[str], groups: Sequence[str]
    ) -> None:
        super().__init__()
        self._term, self._column_names = term, {column.name for column in columns}
        options = get_curve_options(term) if term.options else CurveOptions()
        self._shared_names = set(options.shared)
        self.shared_boxes: dict[str, QCheckBox] = {}
        self.description_label = Label(kind="muted", wrap=True)
        self.by_box = describe_widget(ComboBox(), "Separate by", BY_TOOLTIP)
        categories = [column.name for column in columns if column.kind is Kind.CATEGORY]
        by_names = filter(None, [*categories, *groups, options.by])
        self.by_box.show_choices({"": "Nothing"} | {n: n for n in by_names}, options.by or "")
        self._shared_panel = describe_widget(QWidget(), "Shared parameters", SHARED_TOOLTIP)
        self._shared_layout = QGridLayout(self._shared_panel)
        self._shared_layout.setContentsMargins(0, 0, 0, 0)
        text = ", ".join(f"{item.name}={item.format_value()}" for item in options.constraints)
        self.constraint_edit = describe_widget(
            QLineEdit(text, placeholderText="none"), "Pins and ranges", CONSTRAINT_TOOLTIP
        )
        self.form = QFormLayout(self, verticalSpacing=6)
        self.form.setContentsMargins(0, 0, 0, 0)
        numeric_names = [c.name for c in columns if c.kind in (Kind.NUMERIC, Kind.DATE)]
        self._add_rows(
            options, sorted(numeric_names, key=lambda name: (name in groups, name not in inputs))
        )
        add_field(self.form, "Separate by", self.by_box)
        add_field(self.form, "Shared", self._shared_panel)
        add_field(self.form, "Pins, ranges", self.constraint_edit)
        self.by_box.currentIndexChanged.connect(self._update_parameters)
        self.constraint_edit.textChanged.connect(self.changed)
        self._update_parameters()

    def build_term(self) -> Term:
        """Raises InputError if the formula, a pin or a range is invalid."""
        subject = self._get_subject()
        items: list[tuple[str, str | None]] = [
            (subject.curve.name, None) if subject.curve else ("", subject.text)
        ]
        for text in filter(str.strip, self.constraint_edit.text().split(",")):
            name, _, value = map(str.strip, text.partition("="))
            if not (name and value):
                raise InputError(f"“{text.strip()}” needs a name and a value. {CONSTRAINT_TOOLTIP}")
            items.append((name, value))
        by = self.by_box.currentData() or None
        shared_names = tuple(name for name in subject.names if by and name in self._shared_names)
        options = replace(
            parse_curve_options(items, bool(subject.curve)), by=by, shared=shared_names
        )
        return replace_curve_options(self._build_base_term(), options)

    def mark_error(self, error: Exception | None) -> None:
        """Indicate the position of `error`, if it has one in this form."""

    def _add_rows(self, options: CurveOptions, numeric_names: list[str]) -> None:
        raise NotImplementedError

    def _get_subject(self) -> CurveOptions:
        """Return the curve or the formula, with no other option."""
        raise NotImplementedError

    def _build_base_term(self) -> Term:
        raise NotImplementedError

    def _update_parameters(self) -> None:
        try:
            subject = self._get_subject()
            all_names = [name for name in subject.names if name != "pi"]
        except InputError:  # keep the last valid formula's parameters while the user types
            self.changed.emit()
            return
        columns = [] if subject.curve else [n for n in all_names if n in self._column_names]
        names = [name for name in all_names if name not in columns]
        self.description_label.set_text(
            f"{subject.curve.summary}\ny = {subject.curve.formula}"
            if subject.curve
            else f"Columns: {', '.join(columns) or 'none'}. "
            f"Parameters: {', '.join(names) or 'none'}."
        )
        if names != list(self.shared_boxes):
            clear_layout(self._shared_layout)
            self.shared_boxes = {name: self._create_shared_box(name) for name in names}
            for index, box in enumerate(self.shared_boxes.values()):
                self._shared_layout.addWidget(box, *divmod(index, SHARED_COLUMN_COUNT))
        self.form.setRowVisible(self.by_box, self.by_box.count() > 1)
        self.form.setRowVisible(self._shared_panel, bool(self.by_box.currentData()))
        self.changed.emit()

    def _create_shared_box(self, name: str) -> QCheckBox:
        box = describe_widget(QCheckBox(escape_mnemonics(name)), f"Share {name}", SHARED_TOOLTIP)
        box.setChecked(name in self._shared_names)
        box.toggled.connect(self._on_shared_toggled)
        return box

    def _on_shared_toggled(self) -> None:
        self._shared_names = {name for name, box in self.shared_boxes.items() if box.isChecked()}
        self.changed.emit()


class NamedCurveForm(CurveForm):
    def _add_rows(self, options: CurveOptions, numeric_names: list[str]) -> None:
        self.gallery = CurveGallery(
            options.curve.name if options.curve else next(iter(NAMED_CURVES))
        )
        self.input_box = describe_widget(ComboBox(), "Input", "The column that is the curve's x.")
        names = [*(self._term.inputs or ()), *numeric_names]
        self.input_box.show_choices({name: name for name in names}, next(iter(names), ""))
        self.form.addRow(self.gallery)
        self.form.addRow(self.description_label)
        add_field(self.form, "Input (x)", self.input_box)
        self.gallery.curve_selected.connect(self._update_parameters)
        self.input_box.currentIndexChanged.connect(self.changed)

    def _get_subject(self) -> CurveOptions:
        return CurveOptions(self.gallery.curve)

    def _build_base_term(self) -> Term:
        if not (name := self.input_box.currentData()):
            raise InputError("A curve needs a numeric input, and this table has none.")
        logged = tuple(item for item in self._term.logged if item == name)
        return Term(CURVE.name, inputs=(name,), logged=logged)


class FormulaForm(CurveForm):
    def mark_error(self, error: Exception | None) -> None:
        text = self.formula_edit.get_formula()
        if isinstance(error, FormulaError) and f"“{text.lstrip()}”" in str(error):
            self.formula_edit.mark_error(error.position + len(text) - len(text.lstrip()))
        else:
            self.formula_edit.mark_error(None)

    def _add_rows(self, options: CurveOptions, numeric_names: list[str]) -> None:
        symbol = format_expression(create_symbol(next(iter(numeric_names), "x")))
        self.formula_edit = FormulaEdit(options.text)
        self.formula_edit.setPlaceholderText(f"a*exp(-k*{symbol}) + c")
        self.form.addRow(self.formula_edit)
        self.form.addRow(self.description_label)
        self.formula_edit.textChanged.connect(self._update_parameters)

    def _get_subject(self) -> CurveOptions:
        if not (text := self.formula_edit.get_formula().lstrip()):
            raise InputError(f"Type a formula, such as {self.formula_edit.placeholderText()}.")
        return CurveOptions(text=text)

    def _build_base_term(self) -> Term:
        return Term(FORMULA.name)


CURVE_FORMS: dict[str, type[CurveForm]] = {CURVE.name: NamedCurveForm, FORMULA.name: FormulaForm}
