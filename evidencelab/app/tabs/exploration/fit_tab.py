"""The Fit tab: the focused model plotted against the data."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QMenu, QPushButton, QWidget

from evidencelab.app.state.session import Session
from evidencelab.app.tabs.exploration.base import ExplorationTab, populate_combo_box
from evidencelab.app.widgets.controls import SegmentedControl, describe_widget
from evidencelab.app.widgets.theme import set_style_kind
from evidencelab.data.target_type import TargetType
from evidencelab.figures.builders import effects, groups, parts
from evidencelab.figures.builders.fit import (
    DEFAULT_LAYERS,
    Layers,
    build_fit_figure,
    build_observed_figure,
    has_partial_fit,
)
from evidencelab.figures.builders.panels.true_curve import has_true_curve
from evidencelab.figures.elements import Figure
from evidencelab.formatting import format_count
from evidencelab.models.spec import parse_spec
from evidencelab.study.exploration.curve_levels import is_plotted_by_level
from evidencelab.study.exploration.curves import select_axis_inputs
from evidencelab.study.exploration.noise import has_varying_noise
from evidencelab.study.result import ModelResult, StudySetup

LAYER_LABELS = {
    "function_band": "Credible band",
    "observation_band": "Prediction band",
    "posterior_draws": "Posterior draws",
    "prior_draws": "Prior draws",
    "bases": "Weighted basis functions",
    "residuals": "Residuals",
    "other_models": "Other models",
    "true_curve": "True curve",
}
TITLE_LINES, EFFECT_LINES = 4, 11
EFFECT_LAYERS = ("function_band", "observation_band", "residuals", "other_models")
UNAVAILABLE_LAYERS = {
    TargetType.BINARY: {"observation_band"},
    TargetType.CATEGORY: set(LAYER_LABELS) - {"function_band"},
}


@dataclass(frozen=True)
class FitView:
    label: str
    tooltip: str
    builder: Callable[..., Figure]
    is_applicable: Callable[[StudySetup, ModelResult], bool]
    layers: tuple[str, ...] = ()


def _is_curve(setup: StudySetup, fit: ModelResult) -> bool:
    return len(select_axis_inputs(setup.inputs, fit.inputs)) == 1


def _is_plotted_by_group(setup: StudySetup, fit: ModelResult) -> bool:
    inputs = select_axis_inputs(setup.inputs, fit.inputs)
    return (
        any(item.is_group and item.name in fit.inputs for item in setup.inputs)
        and any(not item.levels for item in inputs)
        and setup.target_type is not TargetType.CATEGORY
    )


def _get_numeric_inputs(setup: StudySetup, fit: ModelResult) -> list[str]:
    return [
        model_input.name
        for model_input in setup.inputs
        if model_input.name in fit.inputs and not model_input.levels
    ]


VIEWS = {
    "fit": FitView(
        "Fit", "The model against the data.", build_fit_figure, lambda *_: True, tuple(LAYER_LABELS)
    ),
    "observed": FitView(
        "Observed",
        "Each row against its prediction.",
        build_observed_figure,
        lambda setup, fit: (
            _is_curve(setup, fit)
            or _is_plotted_by_group(setup, fit)
            or is_plotted_by_level(setup, fit)
            or has_partial_fit(setup, fit)
        ),
        ("residuals",),
    ),
    "levels": FitView(
        "Levels",
        "A panel for each level of the group.",
        groups.build_levels_figure,
        _is_plotted_by_group,
    ),
    "group_effects": FitView(
        "Groups",
        "Each level's random effects.",
        groups.build_group_effects_figure,
        lambda setup, fit: groups.has_group_term(fit),
    ),
    "effects": FitView(
        "Effects",
        "The fit along each input, averaged over the rows' values of the others.",
        effects.build_effects_figure,
        lambda setup, fit: len(fit.inputs) > 1,
        EFFECT_LAYERS,
    ),
    "response": FitView(
        "Surface",
        "The fit over two inputs, and its uncertainty; for classes, their regions.",
        effects.build_response_figure,
        lambda setup, fit: len(_get_numeric_inputs(setup, fit)) > 1,
    ),
    "noise": FitView(
        "Noise",
        "The standard deviation of the noise along each input.",
        effects.build_noise_figure,
        lambda setup, fit: has_varying_noise(fit),
    ),
    "parts": FitView(
        "Parts",
        "What each part of the sum contributes.",
        parts.build_parts_figure,
        lambda setup, fit: len(parse_spec(fit.spec).terms) > 1,
    ),
}


class FitTab(ExplorationTab):
    title = "Fit"
    waits_for_all_models = False

    def __init__(self, session: Session, parent: QWidget | None = None) -> None:
        labels = {key: view.label for key, view in VIEWS.items()}
        tooltips = {key: view.tooltip for key, view in VIEWS.items()}
        super().__init__(session, SegmentedControl("View", labels, tooltips), parent)
        self.x_axis_combo = self.add_combo_box(
            "First input", "The input along the surface's width."
        )
        self.y_axis_combo = self.add_combo_box(
            "Second input", "The input along the surface's height."
        )
        self.effect_combo = self.add_combo_box("Input", "The input whose effect is shown.")
        self._drawn_effect_count = 0
        self._chosen_view = "fit"
        """The user's choice, which is shown again as soon as it applies to the focused model."""
        self.exclude_button = describe_widget(
            QPushButton(), "Exclude rows", "Refit without the selected rows, or put them back."
        )
        self.show_button = describe_widget(QPushButton("Show"), "Show", "Choose what is drawn.")
        menu = QMenu(self.show_button)
        self.layer_actions = {
            key: self._add_checkable_action(menu, text, getattr(DEFAULT_LAYERS, key))
            for key, text in LAYER_LABELS.items()
        }
        menu.addSeparator()
        self.average_action = self._add_checkable_action(menu, "Model average", False)
        self.show_button.setMenu(menu)
        self.controls_layout.addStretch()
        self.controls_layout.addWidget(set_style_kind(self.exclude_button, "link"))
        self.controls_layout.addWidget(self.show_button)
        self.plots_layout.addWidget(self.live_view)
        combos = (self.x_axis_combo, self.y_axis_combo, self.effect_combo)
        self.set_tab_chain((*combos, self.exclude_button, self.show_button, self.live_view))
        self.live_view.resized.connect(self._on_view_resized)

        self.exclude_action = QAction(self.live_view)
        self.exclude_action.triggered.connect(self._toggle_exclusion)
        self.live_view.addAction(self.exclude_action)
        self.exclude_button.clicked.connect(self._toggle_exclusion)
        session.data_opened.connect(self._reset_view)
        session.selection_changed.connect(self._update_exclude_controls)
        session.settings_changed.connect(self._update_exclude_controls)
        self._update_exclude_controls()

    def select_view(self, key: str) -> None:
        self._chosen_view = key
        super().select_view(key)

    def refresh_content(self) -> None:
        run, fit = self.session.run, self.explorer.fit
        applicable_keys = [
            key
            for key, view in VIEWS.items()
            if (view.is_applicable(run.result.setup, fit) if run and fit else key == "fit")
        ]
        for key, button in self.view_selector.buttons.items():
            button.setVisible(key in applicable_keys)
        is_applicable = self._chosen_view in applicable_keys
        self.view_selector.set_value(self._chosen_view if is_applicable else "fit")
        view = VIEWS[self.view_selector.value]
        is_surface = view.builder is effects.build_response_figure
        self.x_axis_combo.setVisible(is_surface)
        self.y_axis_combo.setVisible(is_surface)
        self.effect_combo.setVisible(view.builder is effects.build_effects_figure)
        self.show_button.setEnabled(fit is not None)
        arguments: tuple[Any, ...] = ()
        if run and fit:
            self._enable_layers(view, run.result.setup, fit)
            self.layer_actions["true_curve"].setVisible(has_true_curve(run))
            if is_surface:
                arguments = (self._get_surface_inputs(_get_numeric_inputs(run.result.setup, fit)),)
        if view.layers:
            layer_flags = {
                key: action.isChecked() and action.isEnabled()
                for key, action in self.layer_actions.items()
            }
            arguments = (Layers(**layer_flags),)
        if fit and view.builder is effects.build_effects_figure:
            self._drawn_effect_count = self._compute_effect_capacity()
            arguments += (self._get_effect_inputs(fit), self._drawn_effect_count)
        use_average = self.average_action.isChecked() and self.average_action.isEnabled()
        self.live_view.track_builder(view.builder, *arguments, use_average=use_average)
        self.explorer.precompute_table()

    def _reset_view(self) -> None:
        self._chosen_view = "fit"

    def _add_checkable_action(self, menu: QMenu, text: str, checked: bool) -> QAction:
        action = QAction(text, menu, checkable=True, checked=checked)
        action.triggered.connect(self.apply_choice)
        menu.addAction(action)
        return action

    def _enable_layers(self, view: FitView, setup: StudySetup, fit: ModelResult) -> None:
        available_layers = set(view.layers)
        has_levels = _is_plotted_by_group(setup, fit) or is_plotted_by_level(setup, fit)
        if view.builder is build_fit_figure and (has_levels or has_partial_fit(setup, fit)):
            available_layers = {"function_band"}
        elif view.builder is build_fit_figure and not _is_curve(setup, fit):
            available_layers = {"residuals"}
        if view.layers is EFFECT_LAYERS and not self.layer_actions["residuals"].isChecked():
            available_layers.discard("observation_band")
        available_layers -= UNAVAILABLE_LAYERS.get(setup.target_type, set())
        for key, action in self.layer_actions.items():
            action.setEnabled(key in available_layers)
        self.average_action.setEnabled(view.builder is not parts.build_parts_figure)

    def _get_surface_inputs(self, input_names: list[str]) -> tuple[str | None, str | None]:
        """Return the x and y input names; None lets the figure builder select one."""
        selected_inputs = []
        for combo, default_label in (
            (self.x_axis_combo, "Strongest"),
            (self.y_axis_combo, "Next strongest"),
        ):
            populate_combo_box(combo, [default_label, *input_names])
            selected_inputs.append([None, *input_names][combo.currentIndex()])
        return selected_inputs[0], selected_inputs[1]

    def _get_effect_inputs(self, fit: ModelResult) -> tuple[str, ...]:
        populate_combo_box(self.effect_combo, ["Strongest inputs", *fit.inputs])
        index = self.effect_combo.currentIndex()
        return (fit.inputs[index - 1],) if index else ()

    def _compute_effect_capacity(self) -> int:
        """Return the number of legible effect panels: one row of three, or rows of four."""
        available_lines = self.live_view.height() // self.fontMetrics().height() - TITLE_LINES
        row_count = available_lines // EFFECT_LINES
        return min(4 * row_count, effects.MAX_EFFECTS) if row_count > 1 else 3

    def _on_view_resized(self) -> None:
        if (
            self.effect_combo.isVisible()
            and self._compute_effect_capacity() != self._drawn_effect_count
        ):
            self.apply_choice()

    def _is_selection_excluded(self) -> bool:
        session = self.session
        return bool(session.selection) and set(session.settings.excluded_rows).issuperset(
            session.selection
        )

    def _update_exclude_controls(self) -> None:
        selected_count = len(self.session.selection)
        verb = "Restore" if self._is_selection_excluded() else "Exclude"
        self.exclude_button.setText(f"{verb} {format_count(selected_count, 'row')}")
        self.exclude_button.setVisible(bool(selected_count))
        self.exclude_action.setText(f"{verb} the selected rows")
        self.exclude_action.setEnabled(bool(selected_count))

    def _toggle_exclusion(self) -> None:
        session = self.session
        if self._is_selection_excluded():
            still_excluded = set(session.settings.excluded_rows).difference(session.selection)
            session.change_settings("Restore rows", excluded_rows=tuple(sorted(still_excluded)))
            session.select_rows(())
        else:
            session.exclude_rows(session.selection)
