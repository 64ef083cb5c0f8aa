"""The dialog that edits the style of a figure. Each edit takes effect at once."""

from copy import replace

from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QFontDatabase
from PySide6.QtWidgets import (
    QDialog,
    QFormLayout,
    QLayout,
    QLineEdit,
    QPushButton,
    QScrollArea,
    QVBoxLayout,
    QWidget,
)

from evidencelab.app.state.thread_executor import ThreadExecutor
from evidencelab.app.views.style_form import FigureStyleForm, compute_form_key
from evidencelab.app.views.style_state import StyleState
from evidencelab.app.widgets.combo_box import ComboBox
from evidencelab.app.widgets.controls import (
    Banner,
    Label,
    create_horizontal_layout,
    describe_widget,
)
from evidencelab.app.widgets.theme import set_style_kind
from evidencelab.figures.elements import Figure
from evidencelab.figures.styling.editing import rename_model, reset_figure_style
from evidencelab.figures.text import to_single_line

_MAX_FORM_LINES = 26
_DEFAULT_FONT = "Default"


class StyleDialog(QDialog):
    """`form` edits one figure; the font and the model names apply to all of a run's figures."""

    def __init__(self, styles: StyleState, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("Figure style")
        self._styles, self._font_executor = styles, ThreadExecutor(self)
        self.form: FigureStyleForm | None = None
        self._scroll_area = QScrollArea(widgetResizable=True)
        self._scroll_area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self._scroll_area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.banner = Banner()
        self.font_combo = describe_widget(ComboBox(), "Font", "The font of every figure.")
        self.model_combo = describe_widget(ComboBox(), "Model", "The model to rename.")
        self.name_edit = describe_widget(QLineEdit(), "Model name", "Its name in every figure.")
        for combo in (self.font_combo, self.model_combo):
            combo.setSizeAdjustPolicy(combo.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.reset_button = QPushButton("Reset this figure", autoDefault=False)
        close_button = QPushButton("Close", autoDefault=False)

        self._shared_form = QFormLayout()
        self._shared_form.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
        self._shared_form.addRow("Font", self.font_combo)
        self._shared_form.addRow("Model", self.model_combo)
        self._shared_form.addRow("Name", self.name_edit)
        layout = QVBoxLayout(self)
        layout.setSizeConstraint(QLayout.SizeConstraint.SetFixedSize)
        layout.addWidget(self._scroll_area)
        layout.addWidget(Label("ALL FIGURES", "heading", "These apply to every figure of the run."))
        layout.addLayout(self._shared_form)
        layout.addWidget(self.banner)
        layout.addLayout(
            create_horizontal_layout(set_style_kind(self.reset_button, "link"), None, close_button)
        )

        self.font_combo.activated.connect(self._on_font_selected)
        self.model_combo.activated.connect(self._show_model_name)
        self.name_edit.editingFinished.connect(self._on_name_edited)
        self.reset_button.clicked.connect(self._reset_figure)
        close_button.clicked.connect(self.accept)

    def open_figure(self, figure: Figure) -> None:
        """Show the dialog for the unstyled `figure`, at the right of its parent's window."""
        self._build_form(figure)
        self._show_fonts([])
        self._font_executor.submit_job(_list_export_fonts, self._show_fonts)
        result = self._styles.get_result()
        self.model_combo.clear()
        for model in result.models if result else ():
            self.model_combo.addItem(to_single_line(model.title), model.spec)
        self.model_combo.setCurrentIndex(self.model_combo.findData(self._styles.get_focus()))
        for field in (self.model_combo, self.name_edit):
            self._shared_form.setRowVisible(field, result is not None)
        self._show_model_name()
        if not self.isVisible() and (parent := self.parentWidget()):
            self.adjustSize()
            screen, corner = parent.screen().availableGeometry(), parent.rect().topRight()
            position = parent.mapToGlobal(corner) + QPoint(8, 0)
            self.move(
                max(min(position.x(), screen.right() - self.width()), screen.left()),
                max(min(position.y(), screen.bottom() - self.height() - 32), screen.top()),
            )
        self.show()
        self.raise_()
        self.activateWindow()

    def set_figure(self, figure: Figure) -> None:
        """Edit `figure`; the form is rebuilt only if its axes, series or elements differ."""
        if self.form and compute_form_key(self.form.figure) == compute_form_key(figure):
            self.form.figure = figure
        else:
            self._build_form(figure)

    def _build_form(self, figure: Figure) -> None:
        self.banner.clear()
        if self.form:
            self.form.discard_edits()
            self._scroll_area.takeWidget().deleteLater()
        self.form = FigureStyleForm(figure, self._styles)
        self.form.validated.connect(self.banner.show_message)
        self._scroll_area.setWidget(self.form)
        size, max_height = self.form.sizeHint(), _MAX_FORM_LINES * self.fontMetrics().height()
        bar_width = self._scroll_area.verticalScrollBar().sizeHint().width()
        self._scroll_area.setFixedSize(
            size.width() + bar_width * (size.height() > max_height), min(size.height(), max_height)
        )

    def _show_fonts(self, families: list[str]) -> None:
        """Offer the `families` that the screen can also draw, and the current font."""
        font = self._styles.style.font
        names = sorted({*filter(QFontDatabase.hasFamily, families), font} - {""})
        self.font_combo.clear()
        for name in ("", *names):
            self.font_combo.addItem(to_single_line(name) or _DEFAULT_FONT, name)
        self.font_combo.setCurrentIndex(self.font_combo.findData(font))

    def _on_font_selected(self) -> None:
        self._styles.set_style(replace(self._styles.style, font=self.font_combo.currentData()))

    def _show_model_name(self) -> None:
        self.name_edit.setPlaceholderText(self.model_combo.currentText())
        self.name_edit.setText(
            self._styles.style.model_names.get(self.model_combo.currentData(), "")
        )

    def _on_name_edited(self) -> None:
        if spec := self.model_combo.currentData():
            self._styles.set_style(rename_model(self._styles.style, spec, self.name_edit.text()))

    def _reset_figure(self) -> None:
        if self.form:
            figure = self.form.figure
            self._styles.set_style(reset_figure_style(self._styles.style, figure))
            self._build_form(figure)


def _list_export_fonts() -> list[str]:
    from evidencelab.figures.rendering.fonts import list_font_families

    return list_font_families()
