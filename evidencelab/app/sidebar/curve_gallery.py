"""A grid of the named curves, each with a thumbnail."""

import math

import numpy as np
from PySide6.QtCore import QPointF, QSize, Qt, Signal
from PySide6.QtGui import QIcon, QPainter, QPen, QPixmap
from PySide6.QtWidgets import QButtonGroup, QGridLayout, QSizePolicy, QToolButton, QWidget

from evidencelab.app.widgets.controls import describe_widget, set_font_style
from evidencelab.app.widgets.theme import get_theme
from evidencelab.data.formulas.expression import Program
from evidencelab.data.formulas.parser import parse_formula
from evidencelab.models.curves.named_curves import NAMED_CURVES, NamedCurve

COLUMN_COUNT = 5
THUMBNAIL_SIZE = QSize(52, 26)
THUMBNAIL_MARGIN = 2


class CurveGallery(QWidget):
    """Mutually exclusive buttons; the arrow keys move between them."""

    curve_selected = Signal()

    def __init__(self, selected_name: str) -> None:
        super().__init__()
        describe_widget(self, "Named curves")
        layout = QGridLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(2)
        group = QButtonGroup(self)
        self.buttons = {name: self._create_button(curve) for name, curve in NAMED_CURVES.items()}
        for index, button in enumerate(self.buttons.values()):
            group.addButton(button)
            layout.addWidget(button, *divmod(index, COLUMN_COUNT))
        self.buttons[selected_name].setChecked(True)
        group.buttonClicked.connect(self.curve_selected)

    @property
    def curve(self) -> NamedCurve:
        return next(NAMED_CURVES[name] for name, item in self.buttons.items() if item.isChecked())

    def _create_button(self, curve: NamedCurve) -> QToolButton:
        button = QToolButton()
        button.setCheckable(True)
        button.setIconSize(THUMBNAIL_SIZE)
        button.setText(curve.name.replace("_", "\n"))
        button.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextUnderIcon)
        button.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        button.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        button.setIcon(QIcon(render_thumbnail(curve, self.devicePixelRatioF())))
        describe_widget(button, curve.title, f"{curve.title}. {curve.summary}")
        return set_font_style(button, 0.85)


def render_thumbnail(curve: NamedCurve, pixel_ratio: float) -> QPixmap:
    """Draw `curve` at its example parameters, on 0 ≤ x ≤ 1."""
    x = np.linspace(1e-6, 1, 160)
    program = Program([parse_formula(curve.formula, True).expression])
    y = np.asarray(program.evaluate({"x": x, "x0": 0.0, "pi": math.pi, **curve.example})[0])
    width, height = (
        length - 2 * THUMBNAIL_MARGIN
        for length in (THUMBNAIL_SIZE.width(), THUMBNAIL_SIZE.height())
    )
    pixmap = QPixmap(THUMBNAIL_SIZE * pixel_ratio)
    pixmap.setDevicePixelRatio(pixel_ratio)
    pixmap.fill(Qt.GlobalColor.transparent)
    with QPainter(pixmap) as painter:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(QPen(get_theme().get_colour("accent"), 1.6))
        painter.translate(THUMBNAIL_MARGIN, THUMBNAIL_MARGIN)
        painter.drawPolyline(list(map(QPointF, width * x, height * (1 - y / y.max()), strict=True)))
    return pixmap
