"""Base class of the Fit and Evidence tabs: controls above plots, beside a slider panel."""

from collections.abc import Iterable, Sequence

from PySide6.QtWidgets import QHBoxLayout, QVBoxLayout, QWidget

from evidencelab.app.state.exploration_state import ExplorationState
from evidencelab.app.state.session import Session
from evidencelab.app.tabs.exploration.live_view import LiveView
from evidencelab.app.tabs.exploration.sliders import SliderPanel
from evidencelab.app.views.base_tab import BaseTab
from evidencelab.app.widgets.combo_box import ComboBox
from evidencelab.app.widgets.controls import (
    SegmentedControl,
    create_horizontal_layout,
    describe_widget,
)
from evidencelab.figures.text import to_single_line

MAX_COMBO_WIDTH = 220


class ExplorationTab(BaseTab):
    def __init__(
        self, session: Session, view_selector: SegmentedControl, parent: QWidget | None
    ) -> None:
        # Created before BaseTab connects its slots, so that the explorer receives a new run first.
        explorer = ExplorationState.get_instance(session)
        super().__init__(session, parent)
        self.explorer, self.view_selector = explorer, view_selector
        self.live_view, self.sliders = LiveView(explorer), SliderPanel(explorer)
        self.controls_layout = create_horizontal_layout(view_selector, spacing=6)
        self.plots_layout = create_horizontal_layout()
        left_layout = QVBoxLayout()
        left_layout.setSpacing(6)
        left_layout.addLayout(self.controls_layout)
        left_layout.addLayout(self.plots_layout, 1)
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 8, 0, 0)
        layout.setSpacing(8)
        layout.addLayout(left_layout, 1)
        layout.addWidget(self.sliders)
        view_selector.value_selected.connect(self.select_view)
        self.sliders.plug_in_selected.connect(self.live_view.set_plug_in)
        self.live_view.plug_in_shown.connect(self.sliders.show_plug_in)

    def select_view(self, key: str) -> None:
        self.apply_choice()

    def apply_choice(self) -> None:
        """Refresh after a control changes, unless the run is stale and a refresh is pending."""
        if self.explorer.is_usable:
            self.refresh_content()

    def add_combo_box(self, name: str, tooltip: str) -> ComboBox:
        combo = describe_widget(ComboBox(), name, tooltip)
        combo.setSizeAdjustPolicy(ComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        combo.setMinimumContentsLength(30)
        combo.setMinimumWidth(64)
        combo.activated.connect(self.apply_choice)
        self.controls_layout.addWidget(combo)
        return combo

    def set_tab_chain(self, widgets: Iterable[QWidget]) -> None:
        """Set the tab order to the view selector, then `widgets`, then the slider panel."""
        previous_widget: QWidget = list(self.view_selector.buttons.values())[-1]
        for widget in (*widgets, *self.sliders.tab_stops):
            QWidget.setTabOrder(previous_widget, widget)
            previous_widget = widget


def populate_combo_box(combo: ComboBox, texts: Sequence[str], default_index: int = 0) -> None:
    """Set the items of `combo` and select `default_index`, unless the items are unchanged."""
    texts = [to_single_line(text) for text in texts]
    if texts != [combo.itemText(index) for index in range(combo.count())]:
        combo.clear()
        combo.addItems(texts)
        combo.setCurrentIndex(default_index)
        max_text_width = max(map(combo.fontMetrics().horizontalAdvance, texts), default=0)
        combo.setMaximumWidth(min(max_text_width + 48, MAX_COMBO_WIDTH))
