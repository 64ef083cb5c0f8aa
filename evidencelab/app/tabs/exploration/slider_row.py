"""Slider, text field and pin button for one hyperparameter."""

from PySide6.QtCore import QPointF, QRectF, QSize, Qt, Signal
from PySide6.QtGui import QPainter, QPaintEvent, QWheelEvent
from PySide6.QtWidgets import QSlider, QVBoxLayout, QWidget

from evidencelab.app.widgets.controls import (
    ElidedLabel,
    Label,
    NumberEdit,
    create_horizontal_layout,
    create_icon_button,
    describe_widget,
)
from evidencelab.app.widgets.theme import get_theme
from evidencelab.errors import InputError
from evidencelab.formatting import format_number
from evidencelab.inference.results import Hyperparameter
from evidencelab.study.exploration.scales import Scale, count_significant_digits, is_curve_shape

STEP_COUNT = 1_000
HANDLE_WIDTH = 16
TYPED_RANGE_FACTOR = 1e6
"""Factor by which a typed value may exceed the slider's bounds."""
HYPERPARAMETER_TEXTS = {
    "sigma_w": ("signal", "The prior size of the weights: how far the function may stray."),
    "sigma_y": ("noise", "The standard deviation of the noise about the function."),
    "theta": ("dispersion", "Counts have variance μ + μ²/θ, so a large θ makes them Poisson."),
    "noise_variation": ("noise variation", "The prior variance of the log of the noise."),
    "bandwidth": ("bandwidth", "The distance over which the function changes."),
    "period": ("period", "The distance after which the function repeats."),
}
CURVE_SHAPE_TEXTS = ("", "A parameter of the curve; its amplitudes are fitted again at each value.")


def format_plain_name(hyperparameter: Hyperparameter) -> str:
    """Format a name without subscripts, for combo boxes: "Noise" or "Bandwidth (age)"."""
    if is_curve_shape(hyperparameter):
        return hyperparameter.label
    plain_name = HYPERPARAMETER_TEXTS[hyperparameter.name][0]
    return plain_name.capitalize() + "".join(hyperparameter.label.partition(" (")[1:])


class ParameterSlider(QSlider):
    """Slider over `bounds` that marks the optimum and its credible interval."""

    def __init__(self, optimum: Hyperparameter, bounds: tuple[float, float]) -> None:
        super().__init__(Qt.Orientation.Horizontal)
        self.setMaximum(STEP_COUNT)
        self.setSingleStep(5)
        self.setPageStep(50)
        self.optimum, self.bounds, self.scale = optimum, bounds, Scale.from_parameter(optimum)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)

    def get_parameter_value(self) -> float:
        return float(self.scale.create_grid(*self.bounds, STEP_COUNT + 1)[self.value()])

    def set_parameter_value(self, parameter_value: float) -> None:
        if not self.isSliderDown():
            self.blockSignals(True)
            self.setValue(round(STEP_COUNT * self._compute_fraction(parameter_value)))
            self.blockSignals(False)

    def wheelEvent(self, event: QWheelEvent) -> None:
        if self.hasFocus():
            super().wheelEvent(event)
        else:
            event.ignore()  # scrolling the slider list must not change values

    def paintEvent(self, event: QPaintEvent) -> None:
        def map_value_to_x(parameter_value: float) -> float:
            return HANDLE_WIDTH / 2 + (self.width() - HANDLE_WIDTH) * self._compute_fraction(
                parameter_value
            )

        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(Qt.PenStyle.NoPen)
            interval_colour, centre_y = get_theme().get_colour("accent"), self.height() / 2
            interval_colour.setAlphaF(0.22)
            if self.optimum.interval:
                left, right = map(map_value_to_x, self.optimum.interval)
                painter.setBrush(interval_colour)
                painter.drawRoundedRect(QRectF(left, centre_y - 6, right - left, 12), 3, 3)
            painter.setBrush(get_theme().get_colour("muted"))
            x, bottom = map_value_to_x(self.optimum.setting), self.height()
            corners = (x, bottom - 5), (x - 3.5, bottom), (x + 3.5, bottom)
            painter.drawPolygon([QPointF(*corner) for corner in corners])
        super().paintEvent(event)

    def _compute_fraction(self, parameter_value: float) -> float:
        return min(max(self.scale.compute_fraction(parameter_value, *self.bounds), 0.0), 1.0)


class SliderRow(QWidget):
    value_changed = Signal(float)
    pin_toggled = Signal(bool)
    value_rejected = Signal(str)

    def __init__(self, optimum: Hyperparameter, bounds: tuple[float, float], unit: str) -> None:
        super().__init__()
        name = optimum.label
        plain_name, description = HYPERPARAMETER_TEXTS.get(optimum.name, CURVE_SHAPE_TEXTS)
        symbol, _, qualifier = name.partition(" (")
        self.digits = count_significant_digits(optimum)
        tooltip = f"{description}\nThe triangle marks the optimum"
        tooltip += ", and the shade its 95% credible interval." if optimum.interval else "."
        self.slider = describe_widget(ParameterSlider(optimum, bounds), name, tooltip)
        self.slider.setFixedHeight(26)
        self.edit = NumberEdit(name, f"Type a value{unit and f' in {unit}'}. → marks a limit.")
        self.edit.setAlignment(Qt.AlignmentFlag.AlignRight)
        self.edit.setFixedWidth(self.fontMetrics().horizontalAdvance("0,000,000") + 20)
        self.pin_button = create_icon_button(
            "mdi6.pin-outline", f"Pin {name}", "Pin: optimising leaves it alone"
        )
        self.pin_button.setCheckable(True)
        self.pin_button.setFixedSize(self.pin_button.iconSize() + QSize(12, 12))
        self._pin_icons = self.pin_button.icon(), get_theme().get_icon("mdi6.pin", "accent")
        detail = ", ".join(filter(None, (qualifier[:-1] or plain_name.replace(symbol, ""), unit)))
        header_layout = create_horizontal_layout(Label(symbol, tooltip=description), spacing=5)
        header_layout.addWidget(ElidedLabel(detail, "muted"), 1)
        header_layout.addWidget(self.edit)
        header_layout.addWidget(self.pin_button)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(0)
        layout.addLayout(header_layout)
        layout.addWidget(self.slider)
        self.slider.valueChanged.connect(self._on_slider_moved)
        self.edit.editingFinished.connect(self._on_editing_finished)
        self.pin_button.clicked.connect(self.pin_toggled)

    def show_hyperparameter(self, hyperparameter: Hyperparameter, is_pinned: bool) -> None:
        self.slider.set_parameter_value(hyperparameter.setting)
        if not self.edit.isModified():
            text = (
                str(hyperparameter)
                if hyperparameter.limit
                else format_number(hyperparameter.setting, self.digits)
            )
            self.edit.setText(text.replace(",", ""))  # the parser rejects thousands separators
        if is_pinned != self.pin_button.property("pinned"):
            self.pin_button.setProperty("pinned", is_pinned)
            self.pin_button.setIcon(self._pin_icons[is_pinned])
        self.pin_button.setChecked(is_pinned)

    def _on_slider_moved(self) -> None:
        self.edit.setModified(False)
        value = float(f"{self.slider.get_parameter_value():.{self.digits}g}")
        if is_curve_shape(optimum := self.slider.optimum) and optimum.searched:
            value = min(max(value, optimum.searched[0]), optimum.searched[1])  # undo rounding
        self.value_changed.emit(value)

    def _on_editing_finished(self) -> None:
        if self.edit.isModified():
            self.edit.setModified(False)
            try:
                self.value_changed.emit(self._parse_typed_value())
            except InputError as error:
                self.value_rejected.emit(str(error))

    def _parse_typed_value(self) -> float:
        value, name = self.edit.value(), self.edit.accessibleName()
        low = self.slider.bounds[0] / TYPED_RANGE_FACTOR
        high = self.slider.bounds[1] * TYPED_RANGE_FACTOR
        if is_curve_shape(self.slider.optimum):
            limit = max(map(abs, self.slider.bounds)) * TYPED_RANGE_FACTOR
            low, high = self.slider.optimum.searched or (-limit, limit)
        if value is None or not low <= value <= high:
            digits = self.digits if is_curve_shape(self.slider.optimum) else 1
            bounds = " and ".join(format_number(bound, digits) for bound in (low, high))
            raise InputError(f"{name} must be between {bounds}.")
        return value
