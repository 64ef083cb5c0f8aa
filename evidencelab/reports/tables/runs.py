"""Tables of a saved run's provenance and of the differences between runs."""

from collections.abc import Mapping, Sequence

from evidencelab.formatting import MISSING, format_list
from evidencelab.reports.tables.base import Cell, Heading, ReportTable, Row, build_fixed_cell
from evidencelab.study.fingerprint import compute_fingerprint
from evidencelab.study.run import Run
from evidencelab.study.summaries.run_diff import (
    compute_joint_ranking,
    create_run_labels,
    find_differences,
    get_incomparability_reason,
    list_run_properties,
)

SECTION_HEADING = Heading(
    "Part", "Whether this concerns the data, the settings or the results.", "left"
)


def get_runs_identity(runs: Sequence[Run]) -> dict[str, str]:
    """Map each run's label to its fingerprint, for file metadata."""
    return dict(zip(create_run_labels(runs), map(compute_fingerprint, runs), strict=True))


def build_difference_table(runs: Sequence[Run]) -> ReportTable:
    """Tabulate the values that differ; a footnote explains why evidence is incomparable, if so."""
    rows, section = [], ""
    for difference in find_differences(runs):
        cells = (
            Cell(text, value if isinstance(value, float) else None)
            for text, value in zip(difference.texts, difference.values, strict=True)
        )
        rows.append(
            Row((_build_section_cell(difference.section, section), Cell(difference.name), *cells))
        )
        section = difference.section
    headings = (
        SECTION_HEADING,
        Heading("What differs", "Whatever is the same in every run is left out.", "left", True),
        *(
            Heading(label, f"{run.result.setup.target} in {run.table.name}", "left", wraps=True)
            for label, run in zip(create_run_labels(runs), runs, strict=True)
        ),
    )
    footnotes = tuple(filter(None, [get_incomparability_reason(runs)]))
    return ReportTable("differences", "How the runs differ", headings, tuple(rows), footnotes)


def build_joint_ranking_table(runs: Sequence[Run]) -> ReportTable:
    """Rank the models of all `runs`; if they are incomparable, return only a footnote."""
    labels = [label.split()[1] for label in create_run_labels(runs)]
    ranked = compute_joint_ranking(runs)
    rows = tuple(
        Row(
            (
                Cell(entry.model.title),
                Cell(
                    format_list(entry.model.inputs, 4) or MISSING,
                    tooltip=", ".join(entry.model.inputs),
                ),
                Cell(", ".join(labels[index] for index in entry.run_indices)),
                build_fixed_cell(entry.log_evidence),
                build_fixed_cell(entry.log_evidence - ranked[0].log_evidence),
            )
        )
        for entry in ranked
    )
    headings = (
        Heading("Model", "A model that several runs share is listed once.", "left"),
        Heading("Inputs", "The columns that the model uses.", "left", wraps=True),
        Heading("Runs", "The runs that hold this model.", "left"),
        Heading("Log evidence", "With the hyperparameters integrated out; higher is better."),
        Heading("Δ", "The log Bayes factor against the best model of all."),
    )
    reason = get_incomparability_reason(runs) or (
        "These runs share their rows, target and weights, so their evidence can be ranked together."
    )
    return ReportTable("joint", "The models of all the runs", headings, rows, (reason,))


def build_provenance_table(run: Run, versions: Mapping[str, str]) -> ReportTable:
    """Tabulate the data, settings and package `versions` of `run`.

    The source path is omitted, because this table can be saved and copied.
    """
    unset_texts = (MISSING, "no", "none")
    lines = [
        (entry.section, entry.name, entry.text)
        for entry in list_run_properties(run)
        if entry.text not in unset_texts
    ]
    lines += [("Versions", name, version) for name, version in versions.items()]
    previous_sections = ["", *(section for section, _, _ in lines)]
    rows = tuple(
        Row((_build_section_cell(section, previous_section), Cell(name), Cell(text)))
        for (section, name, text), previous_section in zip(lines, previous_sections, strict=False)
    )
    headings = (
        SECTION_HEADING,
        Heading("What", "Settings that were left off are not listed.", "left"),
        Heading("Value", "As stored with the run.", "left", wraps=True),
    )
    return ReportTable("provenance", "How the run was made", headings, rows)


def _build_section_cell(section: str, previous: str) -> Cell:
    return Cell("" if section == previous else section, section, emphasis="strong")
