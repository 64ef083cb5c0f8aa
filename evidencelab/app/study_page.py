"""The main page: the sidebar beside the verdict, the tabs and the ranking."""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import TYPE_CHECKING, cast

from PySide6.QtCore import QEvent, Qt
from PySide6.QtGui import QHideEvent, QResizeEvent
from PySide6.QtWidgets import QScrollArea, QSplitter, QTabWidget, QWidget

from evidencelab.app import lazy_imports
from evidencelab.app.ranking.ranking_view import RankingView
from evidencelab.app.ranking.verdict_bar import VerdictBar
from evidencelab.app.sidebar.sidebar import Sidebar
from evidencelab.app.state.check_scheduler import CheckScheduler
from evidencelab.app.state.session import Session
from evidencelab.app.views.base_tab import BaseTab
from evidencelab.app.widgets import preferences
from evidencelab.app.widgets.controls import create_vertical_layout, describe_widget
from evidencelab.app.widgets.theme import get_theme
from evidencelab.figures.text import to_rich_text

if TYPE_CHECKING:
    from evidencelab.app.tabs.compare.tab import CompareTab

TAB_TOOLTIPS = {
    "data": "The table, its columns, and the rows left out",
    "fit": "The data beside the fitted model",
    "evidence": "How the evidence depends on the hyperparameters",
    "compare": "The estimates, and the models under every criterion",
    "checks": "Whether the model's assumptions hold",
    "inputs": "Which inputs matter",
    "predict": "Predictions for new rows",
}
INITIAL_TAB = "fit"
SIDEBAR_FRACTION, SIDEBAR_WIDTH_RANGE = 0.2, (250, 330)
RANKING_FRACTION, EMPTY_RANKING_HEIGHT = 0.32, 168
HANDLE_WIDTH = 6


class PersistentSplitter(QSplitter):
    """Two-pane splitter that stores the size of pane `pane_index` in the preference `key`.

    Until the user drags the handle, that size is `get_default_size(available_size)`.
    """

    def __init__(
        self,
        key: str,
        orientation: Qt.Orientation,
        pane_index: int,
        get_default_size: Callable[[int], int],
    ) -> None:
        super().__init__(orientation, childrenCollapsible=False, handleWidth=HANDLE_WIDTH)
        self._key, self._pane_index, self._get_default_size = key, pane_index, get_default_size
        self._user_size: int = preferences.get_preference(key, 0)
        self.splitterMoved.connect(self._on_splitter_moved)

    def reset_size(self) -> None:
        self._user_size = 0
        self.apply_sizes()

    def apply_sizes(self) -> None:
        is_horizontal = self.orientation() == Qt.Orientation.Horizontal
        available_size = (self.width() if is_horizontal else self.height()) - HANDLE_WIDTH
        size = self._user_size or self._get_default_size(available_size)
        self.setSizes(
            [available_size - size, size] if self._pane_index else [size, available_size - size]
        )

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self.apply_sizes()

    def hideEvent(self, event: QHideEvent) -> None:
        super().hideEvent(event)
        # Saved here instead of during the drag, because the write blocks on disk I/O.
        preferences.set_preference(self._key, self._user_size)

    def _on_splitter_moved(self) -> None:
        self._user_size = self.sizes()[self._pane_index]


class TabScrollArea(QScrollArea):
    """Scrolls `tab` only if its minimum size exceeds the viewport, as on a small screen.

    With `widgetResizable`, Qt would scroll as soon as wrapped text lacked its preferred height.
    """

    def __init__(self, tab: BaseTab) -> None:
        super().__init__()
        self._tab = tab
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setWidget(tab)

    def viewportEvent(self, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.Resize, QEvent.Type.LayoutRequest):
            min_size = self._tab.minimumSizeHint()
            fits = self.maximumViewportSize().expandedTo(min_size) == self.maximumViewportSize()
            self._tab.resize(
                self.maximumViewportSize() if fits else self.viewport().size().expandedTo(min_size)
            )
        return super().viewportEvent(event)


class StudyPage(PersistentSplitter):
    def __init__(self, session: Session) -> None:
        super().__init__("sidebar", Qt.Orientation.Horizontal, 0, _compute_sidebar_width)
        self.setAccessibleName("Workbench")
        self.session = session
        self.tabs_by_name: dict[str, BaseTab] = {}
        self.check_scheduler = CheckScheduler(session, self)
        self.sidebar = Sidebar(session)
        self.verdict_bar = VerdictBar(session, self.check_scheduler)
        self.tab_widget = describe_widget(QTabWidget(), "Views of the run")
        self.ranking_view = RankingView(session, self.check_scheduler)
        self._vertical_splitter = PersistentSplitter(
            "ranking", Qt.Orientation.Vertical, 1, self._compute_ranking_height
        )
        self._vertical_splitter.addWidget(self.tab_widget)
        main_pane = QWidget()
        layout = create_vertical_layout(main_pane, spacing=0, margins=(0, 8, 10, 6))
        layout.addWidget(self.verdict_bar)
        layout.addWidget(self._vertical_splitter, 1)
        self.addWidget(self.sidebar)
        self.addWidget(main_pane)
        self.ranking_view.rows_changed.connect(self._vertical_splitter.apply_sizes)
        self.verdict_bar.checks_requested.connect(self._show_best_model_checks)
        self.verdict_bar.estimates_requested.connect(self._show_best_model_estimates)

    @property
    def current_tab_name(self) -> str:
        return list(self.tabs_by_name)[self.tab_widget.currentIndex()]

    def add_tab(self, name: str) -> BaseTab:
        tab_class: type[BaseTab] = resolve_name(lazy_imports.TAB_CLASSES[name])
        tab = self.tabs_by_name[name] = tab_class(self.session)
        self.tab_widget.setTabToolTip(
            self.tab_widget.addTab(TabScrollArea(tab), tab.title), to_rich_text(TAB_TOOLTIPS[name])
        )
        if name == INITIAL_TAB:
            self.show_tab(name)
        return tab

    def add_ranking(self) -> None:
        """Add the ranking view. Call this last, because the tab order follows insertion order."""
        self._vertical_splitter.addWidget(self.ranking_view)

    def show_tab(self, name: str, view: str = "") -> None:
        """Show the tab `name`, and its `view` if it is the Compare tab."""
        if view:
            cast("CompareTab", self.tabs_by_name[name]).show_view(view)
        self.tab_widget.setCurrentIndex(list(self.tabs_by_name).index(name))

    def reset_layout(self) -> None:
        self.reset_size()
        self._vertical_splitter.reset_size()

    def _compute_ranking_height(self, available_size: int) -> int:
        """Return the largest height within `RANKING_FRACTION` that shows only whole rows."""
        max_height = round(RANKING_FRACTION * available_size)
        heights = map(self.ranking_view.compute_height, range(3, 25))
        allowed_heights = [height for height in heights if height <= max_height]
        return (
            max(allowed_heights)
            if allowed_heights and self.session.run
            else min(max_height, EMPTY_RANKING_HEIGHT)
        )

    def _show_best_model_checks(self) -> None:
        self.session.set_focus(None)
        self.show_tab("checks")

    def _show_best_model_estimates(self) -> None:
        self.session.set_focus(None)
        self.show_tab("compare", "estimates")


def _compute_sidebar_width(available_size: int) -> int:
    min_width, max_width = map(get_theme().scale_length, SIDEBAR_WIDTH_RANGE)
    return min(max(round(SIDEBAR_FRACTION * available_size), min_width), max_width)
