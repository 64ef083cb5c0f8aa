"""The confusion table of a model of classes."""

from evidencelab.formatting import format_fixed, format_number
from evidencelab.reports.tables.base import (
    Cell,
    Heading,
    ReportTable,
    Row,
)
from evidencelab.study.analyses.classification import Classification, assess_classification
from evidencelab.study.run import Run


def build_confusion_table(run: Run, model: str | None = None) -> ReportTable:
    """Count leave-one-out predictions by observed level (rows) and predicted level (columns)."""
    result = assess_classification(run, model)
    headings = (
        Heading("Observed", "The level in the data.", "left"),
        *(
            Heading(f"Predicted {level}", "Predicted from the other rows.")
            for level in result.levels
        ),
        Heading("Correct", "The share of this level that is predicted correctly."),
    )
    rows = []
    for index, (level, counts) in enumerate(zip(result.levels, result.confusion, strict=True)):
        cells = (
            Cell(f"{count:,}", count, emphasis="strong" if column == index else "")
            for column, count in enumerate(counts)
        )
        share = counts[index] / max(sum(counts), 1)
        rows.append(Row((Cell(level), *cells, Cell(f"{share:.1%}", share))))
    title = f"Confusion table: {run.result.get_model(model).title}"
    footnotes = (_describe_decision(result), _describe_scores(result))
    return ReportTable("confusion", title, headings, tuple(rows), footnotes)


def _describe_decision(result: Classification) -> str:
    if (costs := result.costs) is None:
        return "Each row is predicted from the others, as its most probable level."
    return (
        f"Each row is predicted from the others, as “{result.levels[1]}” above a probability of "
        f"{costs.format_threshold()}. That has the least expected cost when a false "
        f"positive costs {costs.false_positive:g} and a false negative {costs.false_negative:g}; "
        f"the mean cost here is {format_number(result.mean_cost)}."
    )


def _describe_scores(result: Classification) -> str:
    totals = list(map(sum, result.confusion))
    return (
        f"Accuracy {result.accuracy:.1%}, against "
        f"{max(totals) / sum(totals):.1%} for always predicting the commonest level. "
        f"{'Area' if result.costs else 'Mean area'} under the ROC curve "
        f"{format_fixed(result.auc, 3)}; Brier score {format_number(result.brier_score)}."
    )
