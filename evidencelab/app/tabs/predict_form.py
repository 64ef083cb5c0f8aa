"""Form with one field per input, for entering a row to predict."""

from collections.abc import Mapping, Sequence

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QFormLayout, QFrame, QLineEdit, QScrollArea, QWidget

from evidencelab.app.widgets.combo_box import ComboBox
from evidencelab.app.widgets.controls import ElidedLabel, describe_widget, parse_number
from evidencelab.app.widgets.scroll_fade import ScrollFade
from evidencelab.data.input_encoding import Input
from evidencelab.data.table import Kind
from evidencelab.figures.builders.panels.axes import append_unit
from evidencelab.figures.text import to_single_line
from evidencelab.study.prediction.predictions import NEW_LEVEL

WIDTH, LABEL_WIDTH = 270, 130


class PredictForm(QScrollArea):
    edited = Signal()

    def __init__(self) -> None:
        super().__init__(widgetResizable=True)
        self.inputs: tuple[Input, ...] = ()
        self.fields: dict[str, QLineEdit | ComboBox] = {}
        self.setWidget(content := QWidget())
        self._layout = QFormLayout(content)
        self._layout.setContentsMargins(0, 0, 4, 0)
        self._layout.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setFixedWidth(WIDTH)
        ScrollFade(self, on_window=True)
        self.setAccessibleName("Values to predict from")

    def show_inputs(self, inputs: Sequence[Input], texts: Mapping[str, tuple[str, str]]) -> None:
        """Create one field per input, keeping the text of inputs that are already shown.

        `texts` maps each input name to its initial text and tooltip.
        """
        typed_texts = {model_input: self._get_text(model_input) for model_input in self.inputs}
        if tuple(inputs) == self.inputs:
            return
        while self._layout.rowCount():
            self._layout.removeRow(0)
        self.inputs, self.fields = tuple(inputs), {}
        for model_input in inputs:
            initial_text, tooltip = texts[model_input.name]
            field = self.fields[model_input.name] = self._create_field(
                model_input, typed_texts.get(model_input, initial_text)
            )
            label = ElidedLabel(append_unit(model_input.name, model_input.unit))
            width = min(label.sizeHint().width(), LABEL_WIDTH)
            label.setFixedSize(width, field.sizeHint().height())
            self._layout.addRow(label, describe_widget(field, model_input.name, tooltip))

    def get_values(self) -> dict[str, float | str | None]:
        """Return the values by input name, with None for a blank field.

        Raises InputError if a numeric field does not contain a finite number.
        """
        return {
            model_input.name: parse_number(self._get_text(model_input), model_input.name)
            if model_input.kind is Kind.NUMERIC
            else self._get_text(model_input) or None
            for model_input in self.inputs
        }

    def _create_field(self, model_input: Input, text: str) -> QLineEdit | ComboBox:
        if not model_input.levels:
            edit = QLineEdit(text)
            edit.textEdited.connect(self.edited)
            return edit
        combo = ComboBox(minimumContentsLength=6)
        combo.setSizeAdjustPolicy(ComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        combo.addItems([to_single_line(level) for level in _list_choices(model_input)])
        combo.setCurrentIndex(model_input.levels.index(text))
        combo.activated.connect(self.edited)
        return combo

    def _get_text(self, model_input: Input) -> str:
        field = self.fields[model_input.name]
        return (
            field.text()
            if isinstance(field, QLineEdit)
            else _list_choices(model_input)[field.currentIndex()]
        )


def _list_choices(model_input: Input) -> tuple[str, ...]:
    return (*model_input.levels, NEW_LEVEL) if model_input.is_group else model_input.levels
