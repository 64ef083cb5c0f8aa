"""Bayesian variable selection over the linear models of all input subsets."""

from collections.abc import Callable, Mapping
from copy import replace
from dataclasses import dataclass
from functools import partial

from PySide6.QtCore import QModelIndex, Qt, QTimer
from PySide6.QtWidgets import (
    QCheckBox,
    QMenu,
    QPushButton,
    QSplitter,
    QVBoxLayout,
    QWidget,
)

from evidencelab.app.state.session import Session, SessionState
from evidencelab.app.tabs.inputs.structure_view import rank_model
from evidencelab.app.views.base_tab import MIN_STACKED_HEIGHT, BaseTab
from evidencelab.app.views.figure_view import FigureView
from evidencelab.app.views.table_view import TableView
from evidencelab.app.widgets.combo_box import ComboBox
from evidencelab.app.widgets.controls import (
    Banner,
    ElidedLabel,
    Label,
    SegmentedControl,
    create_horizontal_layout,
    describe_widget,
    escape_mnemonics,
)
from evidencelab.app.widgets.progress_bar import ProgressBar
from evidencelab.data.target_type import TargetType
from evidencelab.figures.builders import subsets as figures
from evidencelab.figures.elements import Figure
from evidencelab.formatting import format_count
from evidencelab.reports.tables import subsets as tables
from evidencelab.reports.tables.base import Cell, Heading, ReportTable
from evidencelab.selection.subsets.averaging import MAX_INPUTS
from evidencelab.selection.subsets.evaluators import MAX_EXACT_INPUTS
from evidencelab.study.analyses.subsets import (
    MODEL_PRIOR_NAMES,
    PRIOR_NAMES,
    SubsetAnalysis,
    SubsetOptions,
    get_cached_subset_analysis,
    get_last_options,
    get_subset_analysis,
    is_best_model_logged,
    is_cheap,
)
from evidencelab.study.progress import run_with_progress
from evidencelab.study.run import Run

JOB_KEY = "subsets"
HORIZONTAL_SPLIT_SIZES = [4200, 5800]
PLOT_MARGIN_LINES = 7.5
MIN_FONT_SCALE = 0.72
ADD_HEADING = Heading("Ranking", "Add the subset to the main ranking, as a linear model.", "centre")


@dataclass(frozen=True)
class SubsetPage:
    label: str
    tooltip: str
    build_figure: Callable[[Run, None, SubsetOptions, int], Figure]
    build_table: Callable[[Run, None, SubsetOptions], ReportTable]
    has_add_column: bool = False


PAGES = {
    "inclusion": SubsetPage(
        "Inclusion",
        "How probable it is that each input belongs in the model.",
        figures.build_inclusion_figure,
        tables.build_inclusion_table,
    ),
    "subsets": SubsetPage(
        "Top subsets",
        "The most probable subsets, any of which can join the main ranking.",
        figures.build_subsets_figure,
        tables.build_subsets_table,
        has_add_column=True,
    ),
    "size": SubsetPage(
        "Size",
        "How many inputs the model needs.",
        lambda run, model, options, _max_lines: figures.build_subset_size_figure(
            run, model, options
        ),
        tables.build_subset_size_table,
    ),
    "coefficients": SubsetPage(
        "Coefficients",
        "Each input's effect, averaged over the subsets.",
        figures.build_averaged_effects_figure,
        tables.build_averaged_effects_table,
    ),
}


class SubsetsView(BaseTab):
    title = "Linear subsets"

    def __init__(self, session: Session, parent: QWidget | None = None) -> None:
        super().__init__(session, parent)
        self.subset_analysis: SubsetAnalysis | None = None
        self._is_stale = False
        self._forced_inputs: set[str] = set()
        self._log_target: bool | None = None  # None uses the best model's target transform.
        self.prior_combo = self._create_combo_box(
            "Prior on the slopes",
            "How large the slopes are expected to be. JZS is the usual default, as in JASP.",
            {key: f"{name} prior" for key, name in PRIOR_NAMES.items()},
        )
        self.model_prior_combo = self._create_combo_box(
            "Prior on the subsets",
            "Beta-binomial makes every number of inputs equally likely, which guards against "
            "trying many inputs. Uniform makes every subset equally likely.",
            MODEL_PRIOR_NAMES,
        )
        self.forced_button = describe_widget(
            QPushButton(), "Always in", "Inputs that every subset holds."
        )
        self.forced_menu = QMenu(self.forced_button)
        self.forced_menu.aboutToShow.connect(self._populate_forced_menu)
        self.forced_button.setMenu(self.forced_menu)
        self.log_target_checkbox = describe_widget(
            QCheckBox("Log target"),
            "Log target",
            "Use the logarithm of the target. Until you choose, this follows the best model.",
        )
        self.log_target_checkbox.clicked.connect(self._on_log_target_toggled)
        self.page_selector = SegmentedControl(
            "Show",
            {key: page.label for key, page in PAGES.items()},
            {key: page.tooltip for key, page in PAGES.items()},
        )
        self.page_selector.value_selected.connect(self._show_page)
        self.headline_label, self.method_label = Label(wrap=True), ElidedLabel(kind="muted")
        self.median_button = describe_widget(
            QPushButton("Rank the median model"),
            "Rank the median model",
            "Add to the main ranking the linear model in the inputs at 50% or more.",
        )
        self.median_button.clicked.connect(self._add_median_model)
        self.banner, self.progress_bar = Banner(), describe_widget(ProgressBar(), "Progress")
        self.progress_bar.hide()
        self.plot, self.table = FigureView(session), TableView(footnotes=False)
        self.table.view.clicked.connect(self._on_cell_clicked)
        self.table.row_activated.connect(self._add_subset)

        self._splitter = splitter = QSplitter(childrenCollapsible=False, handleWidth=8)
        splitter.addWidget(self.plot)
        splitter.addWidget(self.table)
        splitter.setSizes(HORIZONTAL_SPLIT_SIZES)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 6, 0, 0)
        controls = (
            self.prior_combo,
            self.model_prior_combo,
            self.forced_button,
            self.log_target_checkbox,
        )
        layout.addLayout(create_horizontal_layout(self.page_selector, None, *controls))
        layout.addWidget(self.headline_label)
        layout.addWidget(self.banner)
        layout.addWidget(self.progress_bar)
        layout.addWidget(splitter, 1)
        layout.addWidget(self.method_label)
        self._redraw_timer = QTimer(self, singleShot=True, interval=50)
        self._redraw_timer.timeout.connect(self._draw_figure)
        self.plot.resized.connect(self._redraw_timer.start)
        # The analysis is independent of the focused model, so a focus change must not cancel it.
        session.focus_changed.disconnect(self._invalidate_content)
        session.data_opened.connect(self._on_data_opened)
        self._on_data_opened()

    @property
    def options(self) -> SubsetOptions:
        run, log_target = self.session.run, self._log_target if self._is_continuous else False
        return SubsetOptions(
            self.prior_combo.currentData(),
            self.model_prior_combo.currentData(),
            tuple(name for name in self._get_input_names() if name in self._forced_inputs),
            bool(run and is_best_model_logged(run.result)) if log_target is None else log_target,
        )

    @property
    def _is_continuous(self) -> bool:
        run = self.session.run
        return run is None or run.result.setup.target_type is TargetType.CONTINUOUS

    def refresh_content(self) -> None:
        session, options = self.session, self.options
        run = session.run
        self._cancel_job()
        self.log_target_checkbox.setChecked(options.log_target)
        self.log_target_checkbox.setVisible(self._is_continuous)
        self.forced_button.setText(f"Always in: {len(options.forced) or 'none'}")
        if run is None:
            self._show_message("Fitting…" if session.is_busy else "Nothing has been fitted.")
        elif subset_analysis := get_cached_subset_analysis(run, options):
            self._show_analysis(subset_analysis)
        elif session.state is SessionState.WAITING:
            self.mark_stale()
        elif is_cheap(run.result.setup, options.forced):
            self.score_subsets()
        else:
            free_input_count = len(self._get_input_names()) - len(options.forced)
            method_verb = "sampled" if free_input_count > MAX_EXACT_INPUTS else "scored"
            self._show_message("The subsets have not been scored yet.")
            self.banner.show_message(
                f"The subsets of {format_count(free_input_count, 'input')} "
                f"take a while to be {method_verb}.",
                "info",
                {"Score the subsets": self.score_subsets},
            )

    def mark_stale(self) -> None:
        super().mark_stale()
        self._is_stale = True
        self.table.set_stale(True)
        for widget in (self.headline_label, self.median_button):
            widget.setEnabled(False)

    def score_subsets(self) -> None:
        if self.subset_analysis is None:
            self._show_message("Scoring the subsets…")
        self.mark_stale()
        if (run := self.session.run) and not is_cheap(run.result.setup, self.options.forced):
            self.banner.show_message("Scoring the subsets…", "info", {"Stop": self.refresh_content})
            self.progress_bar.setValue(0)
            self.progress_bar.show()
        self.session.submit_job(
            JOB_KEY,
            run_with_progress,
            get_subset_analysis,
            self.options,
            on_success=self._show_analysis,
            on_failure=self._show_error,
            on_progress=lambda fraction: self.progress_bar.setValue(round(100 * fraction)),
        )

    def _create_combo_box(self, name: str, tooltip: str, choices: Mapping[str, str]) -> ComboBox:
        combo = describe_widget(ComboBox(), name, tooltip)
        for key, text in choices.items():
            combo.addItem(text, key)
        combo.activated.connect(lambda: self.refresh_content())
        return combo

    def _on_data_opened(self) -> None:
        """Reset the controls to a saved run's last subset options, or to the defaults."""
        saved_options = get_last_options(self.session.run) if self.session.run else None
        options = saved_options or SubsetOptions()
        self.prior_combo.setCurrentIndex(self.prior_combo.findData(options.prior))
        self.model_prior_combo.setCurrentIndex(self.model_prior_combo.findData(options.model_prior))
        self._forced_inputs = set(options.forced)
        self._log_target = saved_options.log_target if saved_options else None
        self._show_message("Fitting…")

    def _get_input_names(self) -> tuple[str, ...]:
        run = self.session.run
        return (run.result.settings.inputs or ()) if run else ()

    def _populate_forced_menu(self) -> None:
        self.forced_menu.clear()
        for name in self._get_input_names()[:MAX_INPUTS]:
            action = self.forced_menu.addAction(escape_mnemonics(name))
            action.setCheckable(True)
            action.setChecked(name in self._forced_inputs)
            action.triggered.connect(partial(self._toggle_forced, name))

    def _toggle_forced(self, name: str, _checked: bool = False) -> None:
        self._forced_inputs ^= {name}
        self.refresh_content()

    def _on_log_target_toggled(self, log_target: bool) -> None:
        self._log_target = log_target
        self.refresh_content()

    def _cancel_job(self) -> None:
        self.session.dispatcher.cancel_job(("run", JOB_KEY))
        self.progress_bar.hide()

    def _show_message(self, message: str) -> None:
        self.subset_analysis = None
        self.progress_bar.hide()
        self.banner.clear()
        self.method_label.clear()
        self.median_button.setEnabled(False)
        self.headline_label.hide()
        self.table.hide()
        self.plot.show_message(message)

    def _show_error(self, error: Exception) -> None:
        self._show_message(str(error))

    def _show_analysis(self, subset_analysis: SubsetAnalysis) -> None:
        self.subset_analysis = subset_analysis
        self.progress_bar.hide()
        self.headline_label.set_text(subset_analysis.headline)
        is_auto_logged = subset_analysis.options.log_target and self._log_target is None
        log_note = " The target is logged because a log-target model ranks first." * is_auto_logged
        self.method_label.setText(subset_analysis.method + log_note)
        self.banner.show_message(" ".join(subset_analysis.subsets.notes), "warning")
        for widget in (self.headline_label, self.median_button, self.table):
            widget.setEnabled(True)
        self.headline_label.show()
        self.table.show()
        self._is_stale = self.session.is_busy
        self._show_page()

    def _show_page(self) -> None:
        if not (page_context := self._get_page_context()):
            return
        run, options, page = page_context
        table = page.build_table(run, None, options)
        self.table.show_table(self._append_add_column(table, run) if page.has_add_column else table)
        self._draw_figure()

    def _draw_figure(self) -> None:
        """Draw the page's figure with as many inputs as fit the plot's height."""
        if page_context := self._get_page_context():
            run, options, page = page_context
            self._update_splitter()
            line_height = self.fontMetrics().height()
            max_lines = int(
                (self.plot.height() - PLOT_MARGIN_LINES * line_height)
                / (MIN_FONT_SCALE * line_height)
            )
            self.plot.show_built_figure(page.build_figure(run, None, options, max(max_lines, 3)))
            if self._is_stale:
                self.mark_stale()

    def _update_splitter(self) -> None:
        """Put a short table below the plot in a tall window, and otherwise beside it."""
        splitter, available_height = self._splitter, self._splitter.height()
        table_height = self.table.compute_height_for_rows(len(self.table.table.rows)) + 4
        if available_height >= MIN_STACKED_HEIGHT and table_height < 0.4 * available_height:
            splitter.setOrientation(Qt.Orientation.Vertical)
            splitter.setSizes(
                [available_height - splitter.handleWidth() - table_height, table_height]
            )
        elif splitter.orientation() == Qt.Orientation.Vertical:
            splitter.setOrientation(Qt.Orientation.Horizontal)
            splitter.setSizes(HORIZONTAL_SPLIT_SIZES)

    def _get_page_context(self) -> tuple[Run, SubsetOptions, SubsetPage] | None:
        """Return None if the analysis is not cached: a builder would block the GUI thread."""
        run, subset_analysis = self.session.run, self.subset_analysis
        if run and subset_analysis and get_cached_subset_analysis(run, subset_analysis.options):
            return run, subset_analysis.options, PAGES[self.page_selector.value]
        return None

    def _append_add_column(self, table: ReportTable, run: Run) -> ReportTable:
        ranked_specs = {
            run.result.settings.parse_spec(spec) for spec in run.result.settings.models or ()
        }

        def create_add_cell(spec: object) -> Cell:
            if run.result.settings.parse_spec(str(spec)) in ranked_specs:
                return Cell("Ranked", emphasis="muted")
            return Cell("+ Add", tooltip=ADD_HEADING.tooltip, emphasis="strong")

        rows = (
            replace(table_row, cells=(*table_row.cells, create_add_cell(table_row.key)))
            for table_row in table.rows
        )
        return replace(table, headings=(*table.headings, ADD_HEADING), rows=tuple(rows))

    def _on_cell_clicked(self, index: QModelIndex) -> None:
        if self.table.table.headings[index.column()] is ADD_HEADING:
            self._add_subset(self.table.table.rows[index.row()].key)

    def _add_subset(self, spec: object) -> None:
        if ADD_HEADING in self.table.table.headings and spec:
            rank_model(self.session, str(spec))

    def _add_median_model(self) -> None:
        if self.subset_analysis:
            rank_model(
                self.session,
                self.subset_analysis.build_spec(self.subset_analysis.subsets.median_model),
            )
