"""The Inputs tab: which inputs matter, under the additive model and among the linear subsets."""

from PySide6.QtWidgets import QVBoxLayout, QWidget

from evidencelab.app.state.session import Session
from evidencelab.app.tabs.inputs.structure_view import PAGES, StructureView
from evidencelab.app.tabs.inputs.subsets_view import SubsetsView
from evidencelab.app.views.base_tab import BaseTab
from evidencelab.app.widgets.controls import SegmentedControl, create_horizontal_layout

SUBSETS_TOOLTIP = "Every subset of the inputs as a linear model, with no curves or interactions."


class InputsTab(BaseTab):
    title = "Inputs"

    def __init__(self, session: Session, parent: QWidget | None = None) -> None:
        super().__init__(session, parent)
        self.structure_view, self.subsets_view = StructureView(session), SubsetsView(session)
        self.view_selector = SegmentedControl(
            "View",
            {key: page.label for key, page in PAGES.items()} | {"subsets": "Linear subsets"},
            {key: page.tooltip for key, page in PAGES.items()} | {"subsets": SUBSETS_TOOLTIP},
        )
        self.view_selector.value_selected.connect(self.show_view)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 8, 0, 0)
        layout.setSpacing(0)
        buttons = (self.structure_view.rank_button, self.subsets_view.median_button)
        layout.addLayout(create_horizontal_layout(self.view_selector, None, *buttons))
        layout.addWidget(self.structure_view, 1)
        layout.addWidget(self.subsets_view, 1)
        self.show_view(self.view_selector.value)

    def show_view(self, key: str) -> None:
        self.view_selector.set_value(key)
        views = {
            self.structure_view: self.structure_view.rank_button,
            self.subsets_view: self.subsets_view.median_button,
        }
        shown_view = self.structure_view if key in PAGES else self.subsets_view
        for view in sorted(views, key=lambda view: view is shown_view):
            view.setVisible(view is shown_view)
            views[view].setVisible(view is shown_view)
        if key in PAGES:
            self.structure_view.show_page(key)

    def refresh_content(self) -> None:
        """Do nothing: each view is a `BaseTab` that refreshes itself."""

    def mark_stale(self) -> None:
        """Do nothing: each view marks itself stale."""
