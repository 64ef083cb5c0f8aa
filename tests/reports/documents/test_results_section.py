"""The order of a report, its model names, and the LaTeX format."""

import zipfile

import numpy as np
import pandas as pd
import pytest

import evidencelab as el
from evidencelab.reports.documents.builders import build_run_document
from evidencelab.reports.documents.methods import describe_methods
from evidencelab.reports.exporting import export_report
from evidencelab.study.figure_style import RunStyle, set_run_style
from evidencelab.study.run import Run

LONG_SPEC = "linear(temperature)+linear(concentration)+linear(temperature)*linear(concentration)"


@pytest.fixture(scope="module")
def result():
    rng = np.random.default_rng(5)
    a, b = rng.uniform(1, 3, (2, 40))
    table = pd.DataFrame(
        {"temperature": a, "concentration": b, "y": a * b + rng.normal(0, 0.1, 40)}
    )
    return el.compare(table, "y", models=["linear", LONG_SPEC])


def test_reads_as_results_section_with_short_names(result):
    sections = dict(build_run_document(result.run).number_blocks())
    assert list(sections) == ["Finding", "Estimates", "Comparison of models", "Checks", "Methods"]
    callout = sections["Finding"][0][0]
    assert callout.headline == result.finding
    assert callout.details[0].startswith("Linear + Interaction is the most probable")
    assert sections["Finding"][-1][1] == "Figure 1"
    assert f"Linear + Interaction ({LONG_SPEC})" in sections["Methods"][0][0].text
    assert result.run.result.best.title not in repr(sections)


def test_uses_the_users_name_for_a_model(result):
    run = Run(result.run.table, result.run.result)
    set_run_style(run, RunStyle(model_names={LONG_SPEC: "Synergy"}))
    sections = dict(build_run_document(run).number_blocks())
    ranking = next(block for block, label in sections["Comparison of models"] if "Table" in label)
    assert [row.cells[0].text for row in ranking.rows] == ["Synergy", "Linear", "Constant"]
    assert sections["Finding"][-1][0].caption.startswith("Synergy")


@pytest.mark.search
def test_methods_describe_search_only_if_it_ran(result):
    assert "Search." not in [paragraph.lead for paragraph in describe_methods(result.run.result)]
    searched = el.compare({"x": np.arange(1, 13), "y": np.sin(np.arange(12) * 2.4)}, "y").run.result
    paragraph = describe_methods(searched)[0]
    assert paragraph.lead == "Search."
    assert f"fitted {len(searched.models)} models of {len(searched.candidates)}" in paragraph.text


def test_latex_report_escapes_text_and_holds_its_figures(markup_run, tmp_path):
    with zipfile.ZipFile(
        export_report([markup_run], tmp_path / "r.zip", ["100% \\input{x}"])
    ) as archive:
        source = archive.read("report.tex").decode()
        figure_names = [name for name in archive.namelist() if name != "report.tex"]
        assert all(archive.read(name).startswith(b"%PDF") for name in figure_names)
    assert source.count("\\includegraphics") == len(figure_names) > 0
    assert all(f"{{{name}}}" in source for name in figure_names)
    assert "\\input" not in source and "100\\% " in source
