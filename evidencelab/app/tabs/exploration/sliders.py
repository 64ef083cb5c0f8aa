"""Panel of hyperparameter sliders, with the log evidence at their values."""

import math
from functools import partial

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QFrame, QPushButton, QScrollArea, QVBoxLayout, QWidget

from evidencelab.app.state.exploration_state import ExplorationState
from evidencelab.app.tabs.exploration.slider_row import SliderRow
from evidencelab.app.widgets.controls import (
    Banner,
    ElidedLabel,
    Label,
    SegmentedControl,
    clear_layout,
    create_horizontal_layout,
    create_icon_button,
    describe_widget,
)
from evidencelab.app.widgets.progress_bar import ProgressBar
from evidencelab.app.widgets.scroll_fade import ScrollFade
from evidencelab.app.widgets.theme import set_style_kind
from evidencelab.figures.builders.panels.axes import get_hyperparameter_unit
from evidencelab.formatting import MISSING, format_fixed, format_number
from evidencelab.study.exploration.coordinates import (
    get_exploration_refusal,
    get_slider_range,
    is_known_noise,
)

WIDTH_IN_CHARACTERS = 36
EVIDENCE_TOOLTIP = (
    "The log marginal likelihood at the sliders' setting. Its maximum is the ranking's "
    "maximised evidence."
)
SPLIT_TOOLTIP = "The evidence is the fit to the data less a penalty for the model's flexibility."
CURVE_CHOICES = {"average": "Averaged", "plug_in": "At sliders"}
CURVE_TOOLTIPS = {
    "average": "Plot the fit averaged over the posterior of the hyperparameters, which is what "
    "predictions use. It can differ from the fit at the maximum.",
    "plug_in": "Plot the plug-in fit, which takes the sliders' values as known.",
}


class SliderPanel(QFrame):
    """View of an `ExplorationState`, which builds its rows only while visible."""

    plug_in_selected = Signal(bool)

    def __init__(self, explorer: ExplorationState) -> None:
        super().__init__()
        set_style_kind(describe_widget(self, "Hyperparameters"), "card")
        self.explorer = explorer
        self.rows: list[SliderRow] = []
        self._needs_rebuild = self._has_fit_plot = True
        self.evidence_label = set_style_kind(ElidedLabel(), "title")
        self.gap_label, self.split_label = ElidedLabel(), ElidedLabel(kind="muted")
        describe_widget(self.evidence_label, "Log evidence", EVIDENCE_TOOLTIP)
        describe_widget(self.split_label, "Fit and penalty", SPLIT_TOOLTIP)
        self.curve_selector = SegmentedControl("Plotted fit", CURVE_CHOICES, CURVE_TOOLTIPS)
        self.banner = Banner()
        self.progress_bar = describe_widget(ProgressBar(maximum=100), "Progress of the search")
        self.optimise_button = self._create_button(
            "Optimise the rest", "Maximise the evidence over everything that is not pinned."
        )
        self.reset_button = create_icon_button(
            "mdi6.restore", "Back to the optimum", "Back to the optimum: undo every move and pin"
        )
        self.keep_button = self._create_button(
            "Keep", "Add this setting to the ranking as a model with pinned values."
        )
        set_style_kind(self.keep_button, "primary")

        content = QWidget()
        self._rows_layout = QVBoxLayout(content)
        self._rows_layout.setContentsMargins(0, 0, 0, 0)
        self._rows_layout.setSpacing(4)
        self._scroll_area = scroll_area = QScrollArea(widgetResizable=True)
        scroll_area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        describe_widget(scroll_area, "Sliders")
        scroll_area.setWidget(content)
        ScrollFade(scroll_area)
        content.setAutoFillBackground(False)
        scroll_area.viewport().setAutoFillBackground(False)
        self.tab_stops = (
            scroll_area,
            self.reset_button,
            self.optimise_button,
            self.keep_button,
            *self.curve_selector.buttons.values(),
        )

        layout = QVBoxLayout(self)
        layout.setContentsMargins(12, 8, 12, 10)
        layout.setSpacing(2)
        layout.addLayout(
            create_horizontal_layout(
                Label("LOG EVIDENCE", "heading", EVIDENCE_TOOLTIP), None, self.evidence_label
            )
        )
        for label in (self.gap_label, self.split_label):
            label.setAlignment(Qt.AlignmentFlag.AlignRight)
            layout.addWidget(label)
        layout.addSpacing(6)
        layout.addWidget(scroll_area, 1)
        layout.addWidget(self.banner)
        layout.addWidget(self.progress_bar)
        layout.addSpacing(4)
        button_layout = create_horizontal_layout(spacing=4)
        button_layout.addWidget(self.reset_button)
        button_layout.addWidget(self.optimise_button, 1)
        button_layout.addWidget(self.keep_button)
        layout.addLayout(button_layout)
        layout.addSpacing(6)
        self._curve_label = Label("PLOT", "heading", "Which fit the plot shows.")
        layout.addLayout(
            create_horizontal_layout(self._curve_label, None, self.curve_selector, spacing=4)
        )
        layout.addStretch()
        self.setFixedWidth(WIDTH_IN_CHARACTERS * self.fontMetrics().horizontalAdvance("0") - 4)

        self.optimise_button.clicked.connect(self._on_optimise_clicked)
        self.reset_button.clicked.connect(explorer.reset_to_optimum)
        self.keep_button.clicked.connect(explorer.add_to_candidates)
        self.curve_selector.value_selected.connect(self._on_curve_selected)
        explorer.model_replaced.connect(self._invalidate_rows)
        explorer.changed.connect(self._update_controls)

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        self._update_controls()

    def show_plug_in(self, is_plug_in: bool) -> None:
        """Indicate which fit is plotted; a slow or pinned model is always a plug-in fit."""
        self.curve_selector.set_value("plug_in" if is_plug_in else "average")

    def set_fit_plot_visible(self, is_visible: bool) -> None:
        self._has_fit_plot = is_visible
        self._update_controls()

    def _on_curve_selected(self, key: str) -> None:
        self.plug_in_selected.emit(key == "plug_in")

    def _create_button(self, text: str, tooltip: str) -> QPushButton:
        return describe_widget(QPushButton(text, autoDefault=False), text, tooltip)

    def _invalidate_rows(self) -> None:
        self._needs_rebuild = True
        for slider_row in self.rows:  # uncommitted text must not apply to the next model
            slider_row.blockSignals(True)

    def _build_rows(self) -> None:
        clear_layout(self._rows_layout)
        self.rows, self._needs_rebuild = [], False
        fit, run = self.explorer.fit, self.explorer.session.run
        if fit is None or run is None:
            self._rows_layout.addWidget(
                Label("The sliders appear with the first fit.", "muted", wrap=True)
            )
        elif reason := get_exploration_refusal(fit):
            self._rows_layout.addWidget(Label(reason, "muted", wrap=True))
        elif not fit.hyperparameters:
            self._rows_layout.addWidget(
                Label("This model has no hyperparameters.", "muted", wrap=True)
            )
        else:
            previous_widget: QWidget = self.tab_stops[0]
            for index, hyperparameter in enumerate(fit.hyperparameters):
                slider_row = SliderRow(
                    hyperparameter,
                    get_slider_range(fit, index),
                    get_hyperparameter_unit(run.result.setup, hyperparameter),
                )
                slider_row.pin_button.setEnabled(not is_known_noise(fit, index))
                slider_row.value_changed.connect(partial(self._on_value_changed, index))
                slider_row.pin_toggled.connect(partial(self.explorer.set_pinned, index))
                slider_row.value_rejected.connect(self._on_value_rejected)
                self._rows_layout.addWidget(slider_row)
                self.rows.append(slider_row)
                for control in (slider_row.slider, slider_row.edit, slider_row.pin_button):
                    QWidget.setTabOrder(previous_widget, control)
                    previous_widget = control
        self._rows_layout.addStretch()
        # The maximum height keeps the buttons directly below the sliders in a tall window.
        height = sum(
            slider_row.sizeHint().height() + self._rows_layout.spacing() for slider_row in self.rows
        )
        self._scroll_area.setMaximumHeight(
            max(height + 4, (3 if self.rows else 6) * self.fontMetrics().height())
        )

    def _on_value_changed(self, index: int, value: float) -> None:
        self.explorer.set_values({index: value})

    def _on_value_rejected(self, message: str) -> None:
        self._update_controls()
        self.banner.show_message(message)

    def _on_optimise_clicked(self) -> None:
        if self.explorer.optimisation_progress is None:
            self.explorer.optimise_unpinned()
        else:
            self.explorer.stop_optimisation()

    def _update_controls(self) -> None:
        if not self.isVisible():
            return
        if self._needs_rebuild:
            self._build_rows()
        explorer, is_optimising = self.explorer, self.explorer.optimisation_progress is not None
        for index, (slider_row, hyperparameter) in enumerate(
            zip(self.rows, explorer.hyperparameters, strict=True)
        ):
            slider_row.show_hyperparameter(hyperparameter, index in explorer.pinned_indices)
        self.setEnabled(explorer.is_usable)
        self.optimise_button.setText("Stop" if is_optimising else "Optimise the rest")
        self.optimise_button.setEnabled(explorer.can_optimise)
        self.keep_button.setEnabled(
            explorer.is_modified and not is_optimising and not explorer.error_message
        )
        self.curve_selector.buttons["average"].setEnabled(explorer.values is None)
        for widget in (self._curve_label, self.curve_selector):
            widget.setVisible(self._has_fit_plot and bool(explorer.hyperparameters))
        self.reset_button.setEnabled(explorer.is_modified)
        self.progress_bar.setVisible(is_optimising)
        self.progress_bar.setValue(round(100 * (explorer.optimisation_progress or 0)))
        if explorer.error_message != self.banner.message:
            self.banner.show_message(explorer.error_message)
        self._show_evidence()

    def _show_evidence(self) -> None:
        fit, score = self.explorer.fit, self.explorer.score
        has_score = score is not None and math.isfinite(score.log_evidence)
        evidence_text, gap_text = MISSING, ""
        if fit and self.explorer.values is None:
            evidence_text, gap_text = format_fixed(fit.max_log_evidence), "at the maximum"
            has_score = has_score and self.explorer.is_current
        elif fit and score and has_score:
            gap = score.log_evidence - fit.max_log_evidence
            evidence_text = _format_log_evidence(score.log_evidence)
            direction = "above" if gap >= 0.05 else "below"
            gap_text = f"{_format_log_evidence(abs(gap))} {direction} the maximum"
        elif score:
            gap_text = "lost in rounding at this setting"
        self.evidence_label.setText(evidence_text)
        self.gap_label.setText(gap_text)
        split_text = (
            f"fit {_format_log_evidence(score.fit)}, penalty {_format_log_evidence(score.penalty)}"
            if score
            else ""
        )
        self.split_label.setText(split_text if has_score else "")


def _format_log_evidence(value: float) -> str:
    return format_fixed(value) if abs(value) < 1e7 else format_number(value)
