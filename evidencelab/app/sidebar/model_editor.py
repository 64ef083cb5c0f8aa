"""Dialog for creating or editing a model spec."""

from collections.abc import Hashable, Sequence
from copy import replace
from functools import partial
from typing import Any

from PySide6.QtCore import QTimer, Signal
from PySide6.QtWidgets import (
    QCheckBox,
    QDialog,
    QDialogButtonBox,
    QFormLayout,
    QLineEdit,
    QPushButton,
    QScrollArea,
    QVBoxLayout,
    QWidget,
)

from evidencelab.app.sidebar.curve_preview import build_curve_preview
from evidencelab.app.sidebar.preview_pane import PreviewPane
from evidencelab.app.sidebar.term_form import TermForm, align_labels
from evidencelab.app.state.session import Session
from evidencelab.app.widgets.combo_box import ComboBox
from evidencelab.app.widgets.controls import (
    Banner,
    Label,
    NumberEdit,
    add_field,
    create_horizontal_layout,
    create_vertical_layout,
    describe_widget,
    set_font_style,
)
from evidencelab.app.widgets.scroll_fade import ScrollFade
from evidencelab.app.widgets.theme import get_theme, set_style_kind
from evidencelab.errors import InputError
from evidencelab.formatting import capitalise_first
from evidencelab.models.likelihoods.registry import LIKELIHOODS, LikelihoodFamily
from evidencelab.models.spec import MAX_TERMS, Spec, parse_positive_number, parse_spec
from evidencelab.models.terms.family import Term
from evidencelab.study.editing import updates

VALIDATION_DELAY_MS = 150
CARD_INSET = 10
FORM_WIDTH, PREVIEW_WIDTH, DIALOG_HEIGHT = 470, 450, 650
DEFAULT_TERM = Term("linear")
LOG_TOOLTIP = (
    "For a positive target whose noise grows with it. It is ranked fairly beside the others."
)
SIGMA_TOOLTIP = (
    "The noise of this model alone. Pinned, it leaves no integrated evidence or probability."
)
LIKELIHOOD_TOOLTIP = (
    "How the target scatters about the function. The choices follow the target type, and are "
    "ranked fairly beside each other."
)
DF_TOOLTIP = "The degrees of freedom of Student's t. Fewer give heavier tails."
PRIOR_TOOLTIP = "How probable the model is before seeing the data, relative to the usual 1."
TEXT_TOOLTIP = "The model as the command line and Python take it. You can type one here too."


def _multiply_factors(factors: Sequence[Term]) -> Term:
    """Return the product of `factors`; the parser raises InputError if it is not allowed."""
    if len(factors) == 1:
        return factors[0]
    return parse_spec("*".join(str(Spec((factor,))) for factor in factors)).terms[0]


def _cancel_validation(session: Session, job_key: Hashable, *_: object) -> None:
    session.dispatcher.cancel_job(job_key)


class ModelEditor(QDialog):
    model_accepted = Signal(str, float)
    """Emitted with the spec and its relative prior probability."""

    def __init__(
        self, session: Session, spec: str, other_specs: Sequence[str], is_new: bool, parent: QWidget
    ) -> None:
        super().__init__(parent)
        self._job_key = ("editor", object())
        # A dialog that is deleted with its parent never reaches `done`.
        self.destroyed.connect(partial(_cancel_validation, session, self._job_key))
        self.setWindowTitle("Add a model" if is_new else "Edit the model")
        assert session.table
        self.session = session
        target, self._inputs = updates.resolve_roles(session.table, session.settings, session.setup)
        self._target_type = updates.get_target_type(session.table, session.settings, session.setup)
        reserved_names = (target, *session.settings.reserved_columns)
        self._columns = [
            column for column in session.table.columns if column.name not in reserved_names
        ]
        self._other_specs = {
            parse_spec(text).omit_default_likelihood(self._target_type) for text in other_specs
        }
        self._valid_model: tuple[str, float] | None = None
        self._is_populating = False
        self.term_forms: list[TermForm] = []
        self.title_label = set_font_style(Label(wrap=True), 1.25, bold=True)
        self.add_term_button = describe_widget(
            set_style_kind(QPushButton("Add a term", autoDefault=False), "link"),
            "Add a term",
            "Make the model a sum, such as a trend plus a cycle, or a product",
        )
        self.add_term_button.setIcon(get_theme().get_icon("mdi6.plus", "accent"))
        self.log_target_box = describe_widget(
            QCheckBox("Model the logarithm of the target"), "Log target", LOG_TOOLTIP
        )
        self.likelihood_box = describe_widget(ComboBox(), "Likelihood", LIKELIHOOD_TOOLTIP)
        self.df_edit = NumberEdit("The degrees of freedom", DF_TOOLTIP, "4")
        self.sigma_y_edit = NumberEdit("The pinned σ_y", SIGMA_TOOLTIP, "optimised")
        self.prior_edit = NumberEdit("The prior weight", PRIOR_TOOLTIP, "1")
        self.prior_edit.set_value(updates.get_prior(session.settings, spec))
        self.spec_edit = describe_widget(QLineEdit(), "The model as text", TEXT_TOOLTIP)
        self.error_banner, self.preview = Banner(), PreviewPane()
        self.button_box = QDialogButtonBox(QDialogButtonBox.StandardButton.Cancel)
        self.ok_button = self.button_box.addButton(
            "Add" if is_new else "Apply", QDialogButtonBox.ButtonRole.AcceptRole
        )
        set_style_kind(self.ok_button, "primary").setDefault(True)
        self._validation_timer = QTimer(self, singleShot=True, interval=VALIDATION_DELAY_MS)
        self._validation_timer.timeout.connect(self._validate_on_data)
        self._build_layout()
        self.button_box.accepted.connect(self.accept)
        self.button_box.rejected.connect(self.reject)
        self.add_term_button.clicked.connect(lambda: self._add_term(DEFAULT_TERM))
        self.spec_edit.textEdited.connect(self._on_text_edited)
        for signal in (
            self.log_target_box.toggled,
            self.likelihood_box.activated,
            self.df_edit.textChanged,
            self.sigma_y_edit.textChanged,
            self.prior_edit.textChanged,
        ):
            signal.connect(self._on_controls_changed)
        session.table_changed.connect(self.reject)
        self._populate_controls(parse_spec(spec))
        self._on_controls_changed()
        self.term_forms[0].family_box.setFocus()

    def accept(self) -> None:
        if self._valid_model:
            self.model_accepted.emit(*self._valid_model)
            super().accept()

    def done(self, result: int) -> None:
        self._validation_timer.stop()
        self.session.dispatcher.cancel_job(self._job_key)
        self.preview.shutdown()
        super().done(result)

    def _build_layout(self) -> None:
        page = QWidget()
        page_layout, self._term_layout = QVBoxLayout(page), QVBoxLayout()
        page_layout.setContentsMargins(0, 0, 0, 0)
        page_layout.addLayout(self._term_layout)
        page_layout.addLayout(create_horizontal_layout(self.add_term_button, None))
        page_layout.addStretch()
        self._scroll_area = describe_widget(QScrollArea(widgetResizable=True), "Terms")
        self._scroll_area.setWidget(page)
        ScrollFade(self._scroll_area, on_window=True)
        form = self._form = QFormLayout(verticalSpacing=6)
        form.addRow(self.log_target_box)
        add_field(form, "Likelihood", self.likelihood_box)
        add_field(form, "Student's t df", self.df_edit)
        add_field(form, "Pin σ_y at", self.sigma_y_edit)
        add_field(form, "Prior weight", self.prior_edit)
        add_field(form, "Spec", self.spec_edit)
        form.setContentsMargins(CARD_INSET, 0, CARD_INSET, 0)
        align_labels(form)
        layout = create_vertical_layout(self, spacing=10, margins=(16, 14, 16, 14))
        layout.addWidget(self.title_label)
        controls, columns = create_vertical_layout(spacing=10), create_horizontal_layout(spacing=14)
        controls.addWidget(self._scroll_area, 1)
        controls.addLayout(form)
        columns.addLayout(controls, 1)
        columns.addWidget(self.preview, 1)
        layout.addLayout(columns, 1)
        layout.addWidget(self.error_banner)
        layout.addWidget(self.button_box)
        self.preview.hide()
        self.resize(FORM_WIDTH, DIALOG_HEIGHT)

    def _populate_controls(self, spec: Spec) -> None:
        self._is_populating = True
        for form in list(self.term_forms):
            self._remove_term(form)
        for term in spec.terms:
            # The one σ_w of a product is shown on its first factor.
            self._add_term(replace(term.leaves[0], sigma_w=term.sigma_w))
            for factor in term.leaves[1:]:
                self._add_term(factor)
                self.term_forms[-1].product_box.setChecked(True)
        self.log_target_box.setChecked(spec.log_target)
        selected = spec.get_likelihood(self._target_type)
        choices = {
            name: capitalise_first(family.title)
            for name, family in LIKELIHOODS.items()
            if family.target_type is self._target_type or family is selected
        }
        self.likelihood_box.show_choices(
            choices, next(name for name in choices if LIKELIHOODS[name] is selected)
        )
        self.df_edit.set_value(spec.df)
        self.sigma_y_edit.set_value(spec.sigma_y)
        self._is_populating = False

    def _add_term(self, term: Term) -> None:
        inputs = self.session.setup.inputs if self.session.setup else ()
        groups = [item.name for item in inputs if item.levels]
        form = TermForm(term, self._columns, self._inputs, groups)
        form.changed.connect(self._on_controls_changed)
        form.remove_button.clicked.connect(partial(self._remove_term, form))
        self.term_forms.append(form)
        self._term_layout.addWidget(form)
        if not self._is_populating:
            form.family_box.setFocus()
            QTimer.singleShot(20, form, partial(self._scroll_area.ensureWidgetVisible, form))
        self._on_controls_changed()

    def _remove_term(self, form: TermForm, _checked: bool = False) -> None:
        self.term_forms.remove(form)
        form.hide()
        form.deleteLater()
        self._on_controls_changed()

    def _on_text_edited(self, text: str) -> None:
        try:
            self._populate_controls(parse_spec(text))
        except InputError as error:
            self._show_error(error)
        else:
            self._validate_controls(update_text=False)

    def _on_controls_changed(self) -> None:
        if not self._is_populating:
            self._validate_controls(update_text=True)

    def _validate_controls(self, update_text: bool) -> None:
        self.add_term_button.setEnabled(len(self.term_forms) < MAX_TERMS)
        for form in self.term_forms:
            form.remove_button.setVisible(len(self.term_forms) > 1)
            form.show_product_box(form is not self.term_forms[0])
        self._update_preview_visibility()
        options = self._get_likelihood().options
        self._form.setRowVisible(self.df_edit, "df" in options)
        self._form.setRowVisible(self.sigma_y_edit, "sigma_y" in options)
        self._form.setRowVisible(self.log_target_box, "sigma_y" in options)
        try:
            spec = self._build_spec()
            self.title_label.set_text(spec.title)
            if update_text:
                self.spec_edit.setText(str(spec))
            if spec in self._other_specs:
                raise InputError("This model is already being compared; change something in it.")
            if (prior := self.prior_edit.value()) is not None and prior < 0:
                raise InputError(
                    f"The prior weight must be zero or a positive number, not {prior:g}."
                )
        except InputError as error:
            self._show_error(error)
            return
        self._valid_model = str(spec), 1.0 if prior is None else prior
        self.ok_button.setEnabled(True)
        self.error_banner.clear()
        self._mark_error(None)
        self.session.dispatcher.cancel_job(self._job_key)
        self._validation_timer.start()

    def _update_preview_visibility(self) -> None:
        has_curve = any(form.curve_form for form in self.term_forms)
        if has_curve == self.preview.isHidden():
            self.preview.setVisible(has_curve)
            width_change = PREVIEW_WIDTH if has_curve else -PREVIEW_WIDTH
            self.setGeometry(self.geometry().adjusted(-width_change // 2, 0, width_change // 2, 0))

    def _mark_error(self, error: Exception | None) -> None:
        """Mark `error` in the formulas, and dim the preview, which no longer matches them."""
        self.preview.mark_stale()
        for form in self.term_forms:
            if form.curve_form:
                form.curve_form.mark_error(error)

    def _build_spec(self) -> Spec:
        likelihood = self._get_likelihood()
        values = {"sigma_y": self.sigma_y_edit, "df": self.df_edit}
        options: dict[str, Any] = {
            name: parse_positive_number(value, edit.accessibleName())
            for name, edit in values.items()
            if name in likelihood.options and (value := edit.value()) is not None
        }
        products: list[list[Term]] = []
        for form in self.term_forms:
            if not (products and form.product_box.isChecked()):
                products.append([])
            products[-1].append(form.build_term())
        terms = tuple(map(_multiply_factors, products))
        is_logged = self.log_target_box.isChecked() and "sigma_y" in likelihood.options
        spec = Spec(terms, is_logged, likelihood=likelihood, **options)
        return spec.omit_default_likelihood(self._target_type)

    def _get_likelihood(self) -> LikelihoodFamily:
        return LIKELIHOODS[self.likelihood_box.currentData()]

    def _validate_on_data(self) -> None:
        session = self.session
        if self._valid_model:
            arguments = (session.shared_table, session.settings, self._valid_model[0])
            has_curve = not self.preview.isHidden()
            session.dispatcher.submit_job(
                self._job_key,
                build_curve_preview if has_curve else updates.validate_model,
                *arguments,
                on_success=self.preview.show_preview if has_curve else lambda _: None,
                on_failure=self._show_error,
                urgent=True,
            )

    def _show_error(self, error: Exception) -> None:
        self._valid_model = None
        self.session.dispatcher.cancel_job(self._job_key)
        self.ok_button.setEnabled(False)
        self.error_banner.show_message(str(error))
        self._mark_error(error)
