"""The table of the Bayes classifiers beside the regression models."""

from evidencelab.formatting import format_list
from evidencelab.reports.tables.base import (
    Cell,
    Heading,
    ReportTable,
    Row,
    build_fixed_cell,
    build_percent_cell,
)
from evidencelab.reports.tables.criteria import MODEL_HEADING
from evidencelab.study.analyses.classifiers import (
    LOG_LOSS_DECIMALS,
    compare_classifiers,
    describe_classifiers,
    list_log_losses,
)
from evidencelab.study.run import Run

_HEADINGS = (
    MODEL_HEADING,
    Heading(
        "Log loss",
        "The mean of −log P(class) when each row is predicted from the others. Lower is better.",
    ),
    Heading("Joint log evidence", "The log evidence of the standardised inputs and the classes."),
    Heading("Among classifiers", "The probability of each Bayes classifier, if one is right."),
)


def build_classifiers_table(run: Run, model: str | None = None) -> ReportTable:
    analysis, rows = compare_classifiers(run), []
    for index, entry in enumerate(list_log_losses(run)):
        spec = entry.name if entry.name in analysis.model_log_losses else None
        colour = None if spec is None else run.result.get_colour_index(spec)
        cells = (
            Cell(entry.title, tooltip=entry.name, colour=colour),
            build_fixed_cell(entry.log_loss, LOG_LOSS_DECIMALS, emphasis="" if index else "strong"),
            build_fixed_cell(entry.joint_log_evidence),
            build_percent_cell(entry.classifier_probability),
        )
        rows.append(Row(cells, spec))
    method = (
        f"The Bayes classifiers model {format_list(analysis.inputs)} given the class, with "
        "conjugate priors. Their evidence covers those inputs too, so only leave-one-out log loss "
        "compares them with the other models."
    )
    footnotes = (describe_classifiers(run), " ".join([method, *analysis.notes]))
    title = "Bayes classifiers beside the regression models"
    return ReportTable("classifiers", title, _HEADINGS, tuple(rows), footnotes)
