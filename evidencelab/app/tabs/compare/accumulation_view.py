"""The Compare tab's view of the models as rows are added."""

from typing import Any

from evidencelab.app.state.session import Session
from evidencelab.app.tabs.compare.score_views import CompareView, is_cheap_to_refit
from evidencelab.app.views.figure_view import FigureView
from evidencelab.app.widgets.combo_box import ComboBox
from evidencelab.app.widgets.controls import Label, create_horizontal_layout, describe_widget
from evidencelab.figures.builders.comparison import reliability, sequential
from evidencelab.study.analyses.accumulation import compute_accumulation, describe_accumulation
from evidencelab.study.analyses.sequential.orders import ORDERS, get_default_order
from evidencelab.study.analyses.sequential.scores import compute_sequential_scores
from evidencelab.study.analyses.sequential.switch import describe_switch, find_cached_order
from evidencelab.study.run import Analysis, Run

ANALYSES: dict[str, Analysis[..., Any]] = {
    "Prediction": compute_sequential_scores,
    "BIC's error": compute_accumulation,
}


class AccumulationView(CompareView):
    title = "As rows grow"
    tooltip = "When a model starts to predict better, and when the evidence and BIC follow."
    start_prompt = (
        "See when a richer model starts to predict better as rows are added, and when the evidence "
        "and BIC follow.\nEvery model is scored again on ever more rows."
    )
    needs_comparable_models = True

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.analysis_combo = describe_widget(
            ComboBox(),
            "Analysis",
            "Predict each row from those before it, or refit at a dozen sizes to compare with BIC.",
        )
        self.analysis_combo.addItems(list(ANALYSES))
        self.order_combo = describe_widget(
            ComboBox(),
            "Order of the rows",
            "Add the rows in seeded random orders, from the top of the table down, or by date.",
        )
        for combo in (self.analysis_combo, self.order_combo):
            combo.setSizeAdjustPolicy(ComboBox.SizeAdjustPolicy.AdjustToContents)
            combo.activated.connect(self.refresh_content)
        self.toolbar.setLayout(create_horizontal_layout(self.analysis_combo, self.order_combo))
        self.summary_label = Label(wrap=True)
        self.evidence_plot, self.bic_error_plot = FigureView(session), FigureView(session)
        self.body_layout.addWidget(self.summary_label)
        self.body_layout.addLayout(
            create_horizontal_layout(self.evidence_plot, self.bic_error_plot), 1
        )
        session.data_opened.connect(self.order_combo.clear)

    def request_analyses(self, run: Run) -> None:
        self._populate_orders(run)
        self.progress_stack.require_analysis(
            ANALYSES[self.analysis_combo.currentText()],
            self.order_combo.currentData(),
            auto_start=is_cheap_to_refit(run),
        )

    def populate_view(self, run: Run) -> None:
        order = self.order_combo.currentData()
        shows_bic = ANALYSES[self.analysis_combo.currentText()] is compute_accumulation
        self.bic_error_plot.setVisible(shows_bic)
        if shows_bic:
            self.summary_label.set_text(describe_accumulation(run, order))
            self.evidence_plot.build_figure(reliability.build_accumulation_figure, None, order)
            self.bic_error_plot.build_figure(reliability.build_bic_error_figure, None, order)
            return
        self.summary_label.set_text("")
        self.evidence_plot.build_figure(sequential.build_switch_figure, None, order)
        self.session.submit_job(
            (id(self), "summary"),
            describe_switch,
            order,
            on_success=self.summary_label.set_text,
            on_failure=lambda error: self.progress_stack.show_message(str(error)),
        )

    def _populate_orders(self, run: Run) -> None:
        """Offer time order only for a table with dates, and keep the selection if it is offered."""
        default_order = get_default_order(run)
        orders = [order for order in ORDERS if order != "time" or order == default_order]
        selected_order = self.order_combo.currentData() or find_cached_order(run)
        self.order_combo.clear()
        for order in orders:
            self.order_combo.addItem(ORDERS[order], order)
        self.order_combo.setCurrentIndex(
            orders.index(selected_order if selected_order in orders else default_order)
        )
