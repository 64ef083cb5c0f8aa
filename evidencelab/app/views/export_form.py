"""The export dialog's form, which produces an `ExportOptions`."""

import json
from collections.abc import Mapping

from PySide6.QtCore import QSignalBlocker, Signal
from PySide6.QtWidgets import (
    QCheckBox,
    QComboBox,
    QDoubleSpinBox,
    QFormLayout,
    QLabel,
    QSpinBox,
    QWidget,
)

from evidencelab.app.widgets import preferences
from evidencelab.app.widgets.theme import set_style_kind
from evidencelab.errors import InputError
from evidencelab.figures import export_options
from evidencelab.figures.export_options import PRESETS, ExportOptions

_MM_PER_UNIT = {"mm": 1.0, "in": export_options.MM_PER_INCH}
_FORMAT_LABELS = {
    "png": "PNG image",
    "svg": "SVG drawing",
    "pdf": "PDF drawing",
    "tiff": "TIFF image",
    "eps": "EPS drawing",
}


class ExportForm(QWidget):
    """Controls for the size, font size, format and background."""

    changed = Signal()

    def __init__(self, metadata: Mapping[str, str]) -> None:
        super().__init__()
        self._metadata = metadata
        # Lengths are stored in mm, so that switching the display unit does not round them.
        self._lengths_mm: dict[QDoubleSpinBox, float] = {}
        self._form = QFormLayout(self, verticalSpacing=7)
        self._form.setContentsMargins(0, 0, 8, 0)
        self._form.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)

        self.preset_combo, self.unit_combo, self.format_combo = (
            QComboBox(placeholderText="Custom"),
            QComboBox(),
            QComboBox(),
        )
        self.preset_combo.addItems(list(PRESETS))
        for unit, name in zip(_MM_PER_UNIT, ("Millimetres", "Inches"), strict=True):
            self.unit_combo.addItem(name, unit)
        for extension, name in _FORMAT_LABELS.items():
            self.format_combo.addItem(name, extension)
        self.width_spin_box, self.height_spin_box = QDoubleSpinBox(), QDoubleSpinBox()
        self.fit_height_checkbox = QCheckBox("Fit the height to the figure")
        self.dpi_spin_box = QSpinBox(suffix=" dpi", singleStep=50)
        self.dpi_spin_box.setRange(*export_options.DPI_RANGE)
        self.font_size_spin_box = QDoubleSpinBox(suffix=" pt", decimals=1, singleStep=0.5)
        self.font_size_spin_box.setRange(*export_options.FONT_SIZE_RANGE)
        self.background_combo = QComboBox()
        self.background_combo.addItems(["White", "Transparent"])

        self._add_section("SIZE", {"Preset": self.preset_combo, "Units": self.unit_combo})
        self._add_rows(
            {
                "Width": self.width_spin_box,
                "Height": self.height_spin_box,
                "": self.fit_height_checkbox,
            }
        )
        self._add_rows({"Font size": self.font_size_spin_box})
        self._add_section(
            "FILE",
            {
                "Format": self.format_combo,
                "Resolution": self.dpi_spin_box,
                "Background": self.background_combo,
            },
        )

        self.preset_combo.currentTextChanged.connect(self._apply_preset)
        self.unit_combo.currentIndexChanged.connect(self._show_lengths)
        self.fit_height_checkbox.clicked.connect(self._on_size_edited)
        for spin_box in (
            self.width_spin_box,
            self.height_spin_box,
            self.font_size_spin_box,
            self.dpi_spin_box,
        ):
            spin_box.valueChanged.connect(self._on_size_edited)
        for combo in (self.format_combo, self.background_combo):
            combo.currentIndexChanged.connect(self.changed)
        self.preset_combo.setCurrentText("Two columns")
        self._load_preferences()

    def save_preferences(self) -> None:
        """Store the options as the next dialog's defaults."""
        choices = {name: combo.currentIndex() for name, combo in self._get_combo_boxes().items()}
        options = self.get_options()
        sizes = {
            "width_mm": options.width_mm,
            "height_mm": options.height_mm,
            "dpi": options.dpi,
            "font_size": options.font_size,
        }
        preferences.set_preference("export", json.dumps([choices, sizes]))

    def _get_combo_boxes(self) -> dict[str, QComboBox]:
        return {
            "preset": self.preset_combo,
            "unit": self.unit_combo,
            "format": self.format_combo,
            "ground": self.background_combo,
        }

    def _load_preferences(self) -> None:
        try:
            choices, sizes = json.loads(preferences.get_preference("export", ""))
            options = ExportOptions(**sizes)
            indices = {combo: int(choices[name]) for name, combo in self._get_combo_boxes().items()}
        except ValueError, TypeError, KeyError, InputError:
            return  # the preference is missing or malformed
        self._apply_options(options)
        for combo, index in indices.items():
            if -(combo is self.preset_combo) <= index < combo.count():
                combo.setCurrentIndex(index)

    def get_options(self) -> ExportOptions:
        return ExportOptions(
            width_mm=self._lengths_mm[self.width_spin_box],
            height_mm=None
            if self.fit_height_checkbox.isChecked()
            else self._lengths_mm[self.height_spin_box],
            dpi=self.dpi_spin_box.value(),
            font_size=self.font_size_spin_box.value(),
            transparent=self.background_combo.currentText() == "Transparent",
            metadata=self._metadata,
        )

    def show_fitted_height(self, height_mm: float) -> None:
        if self.fit_height_checkbox.isChecked():
            self._lengths_mm[self.height_spin_box] = height_mm
            self._show_length(self.height_spin_box)

    def _add_section(self, heading: str, rows: dict[str, QWidget]) -> None:
        label = set_style_kind(QLabel(heading), "heading")
        label.setContentsMargins(0, 8 if self._form.rowCount() else 0, 0, 0)
        self._form.addRow(label)
        self._add_rows(rows)

    def _add_rows(self, rows: dict[str, QWidget]) -> None:
        for name, widget in rows.items():
            widget.setAccessibleName(name)
            self._form.addRow(name, widget)

    def _apply_preset(self, name: str) -> None:
        if name:
            self._apply_options(PRESETS[name])

    def _apply_options(self, options: ExportOptions) -> None:
        self._lengths_mm = {
            self.width_spin_box: options.width_mm,
            self.height_spin_box: options.height_mm or 100.0,
        }
        with QSignalBlocker(self.dpi_spin_box), QSignalBlocker(self.font_size_spin_box):
            self.dpi_spin_box.setValue(options.dpi)
            self.font_size_spin_box.setValue(options.font_size)
        self.fit_height_checkbox.setChecked(options.height_mm is None)
        self.height_spin_box.setEnabled(options.height_mm is not None)
        self._show_lengths()
        self.changed.emit()

    def _on_size_edited(self) -> None:
        spin_box = self.sender()
        if isinstance(spin_box, QDoubleSpinBox) and spin_box in self._lengths_mm:
            low, high = export_options.SIZE_RANGE_MM
            self._lengths_mm[spin_box] = min(
                max(spin_box.value() * _MM_PER_UNIT[self.unit_combo.currentData()], low), high
            )
        self.height_spin_box.setEnabled(not self.fit_height_checkbox.isChecked())
        with QSignalBlocker(self.preset_combo):
            self.preset_combo.setCurrentIndex(-1)
        self.changed.emit()

    def _show_lengths(self) -> None:
        for spin_box in self._lengths_mm:
            self._show_length(spin_box)

    def _show_length(self, spin_box: QDoubleSpinBox) -> None:
        unit = self.unit_combo.currentData()
        with QSignalBlocker(spin_box):
            spin_box.setSuffix(f" {unit}")
            spin_box.setDecimals(1 if unit == "mm" else 2)
            spin_box.setSingleStep(5 if unit == "mm" else 0.25)
            spin_box.setRange(
                *(bound / _MM_PER_UNIT[unit] for bound in export_options.SIZE_RANGE_MM)
            )
            spin_box.setValue(self._lengths_mm[spin_box] / _MM_PER_UNIT[unit])
