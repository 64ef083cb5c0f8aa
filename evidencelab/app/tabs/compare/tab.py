"""The Compare tab: a stack of views, with the current view's toolbar beside the selector."""

from PySide6.QtWidgets import QSizePolicy, QStackedWidget, QVBoxLayout, QWidget

from evidencelab.app.state.session import Session
from evidencelab.app.tabs.compare.accumulation_view import AccumulationView
from evidencelab.app.tabs.compare.classifier_view import ClassifierView
from evidencelab.app.tabs.compare.decision_view import DecisionView
from evidencelab.app.tabs.compare.estimates_view import EstimatesView
from evidencelab.app.tabs.compare.score_views import (
    CriteriaView,
    ProbabilityView,
    SensitivityView,
    ValidityView,
)
from evidencelab.app.views.base_tab import BaseTab
from evidencelab.app.widgets.controls import SegmentedControl, create_horizontal_layout
from evidencelab.study.analyses.classifiers import has_classifiers

VIEW_CLASSES = {
    "probabilities": ProbabilityView,
    "estimates": EstimatesView,
    "criteria": CriteriaView,
    "validity": ValidityView,
    "growth": AccumulationView,
    "sensitivity": SensitivityView,
    "decide": DecisionView,
    "classifiers": ClassifierView,
}


class CompareTab(BaseTab):
    title = "Compare"

    def __init__(self, session: Session, parent: QWidget | None = None) -> None:
        super().__init__(session, parent)
        self.views = {key: view_class(session) for key, view_class in VIEW_CLASSES.items()}
        self.view_selector = SegmentedControl(
            "Show",
            {key: view.title for key, view in self.views.items()},
            {key: view.tooltip for key, view in self.views.items()},
        )
        self.view_selector.value_selected.connect(self.show_view)
        self._stack = QStackedWidget()
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 8, 0, 0)
        layout.addLayout(
            create_horizontal_layout(
                self.view_selector, None, *(view.toolbar for view in self.views.values())
            )
        )
        layout.addWidget(self._stack, 1)
        for view in self.views.values():
            self._stack.addWidget(view)
        self.view_selector.buttons["classifiers"].hide()
        self.show_view(self.view_selector.value)

    def show_view(self, key: str) -> None:
        self.view_selector.set_value(key)
        for view_key in sorted(self.views, key=lambda view_key: view_key == key):
            self.views[view_key].toolbar.setVisible(view_key == key)
            # QStackedWidget's size hint includes hidden pages unless their policy is Ignored.
            policy = QSizePolicy.Policy.Preferred if view_key == key else QSizePolicy.Policy.Ignored
            self.views[view_key].setSizePolicy(policy, policy)
        self._stack.setCurrentWidget(self.views[key])

    def refresh_content(self) -> None:
        """Offer the views that suit the run. Each is a `BaseTab` that refreshes itself."""
        run = self.session.run
        is_offered = run is not None and has_classifiers(run)
        self.view_selector.buttons["classifiers"].setVisible(is_offered)
        if run and not is_offered and self.view_selector.value == "classifiers":
            self.show_view("probabilities")

    def mark_stale(self) -> None:
        """Do nothing: each view marks itself stale."""
