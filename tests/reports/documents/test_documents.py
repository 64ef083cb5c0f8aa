import io
import re
import zipfile
from base64 import b64decode
from html.parser import HTMLParser
from xml.etree import ElementTree

import docx
import numpy as np
import pandas as pd
import pytest

import evidencelab as el
from evidencelab.figures.elements import Figure
from evidencelab.formatting import format_fixed
from evidencelab.reports.documents.builders import build_comparison_document, build_run_document
from evidencelab.reports.documents.methods import describe_methods
from evidencelab.reports.exporting import build_named_figure, build_named_table, export_report
from evidencelab.study.run import Run

NOTE = "Zoë's <script>alert(1)</script> & {{7*7}}\x00\n\n=HYPERLINK(1)"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def extract_text(path):
    if path.suffix == ".html":
        return Page(path).text
    body = docx.Document(str(path)).element.body
    return "".join(node.text or "" for node in body.iter("{*}t"))


def get_methods_text(frame, **options):
    return " ".join(part.text for part in describe_methods(el.compare(frame, **options).run.result))


@pytest.fixture
def frame():
    rng = np.random.default_rng(4)
    x = rng.uniform(1, 9, 24)
    return pd.DataFrame({"x": x, "se": 1 / x, "y": 9 + x + rng.normal(size=24)})


@pytest.mark.parametrize("extension", ["html", "docx"])
def test_report_contains_verdict_scores_and_notes(curve_run, tmp_path, extension):
    text = extract_text(export_report([curve_run], tmp_path / f"r.{extension}", ["Checked twice."]))
    result = curve_run.result
    expected = [
        result.verdict.headline,
        "49 of the 50 rows",
        "Checked twice.",
        "Outliers",
        "Priors.",
    ]
    expected += [
        format_fixed(score)
        for model in result.models
        for score in (model.log_evidence, model.bic)
        if score
    ]
    assert [fragment for fragment in expected if fragment not in text] == []
    assert "Figure 5" in text


@pytest.mark.parametrize("extension", ["html", "docx"])
def test_escapes_names_and_notes(markup_run, tmp_path, extension):
    path = export_report([markup_run], tmp_path / f"r.{extension}", [NOTE])
    text = extract_text(path)
    assert "Zoë's <script>alert(1)</script> & {{7*7}}" in text
    assert all(column.name in text for column in markup_run.table.columns)
    if extension == "html":
        assert not Page(path).tags & {"script", "b"}


def test_html_is_self_contained_with_svg_text(markup_run, tmp_path):
    page = Page(export_report([markup_run], tmp_path / "r.html"))
    assert {link.partition(",")[0] for link in page.links} == {"data:image/svg+xml;base64"}
    drawings = [ElementTree.fromstring(b64decode(link.partition(",")[2])) for link in page.links]
    assert any("<b>x</b>" in drawing.itertext() for drawing in drawings)


def test_reports_omit_source_directory(frame, tmp_path):
    data_directory = tmp_path / "secret-folder"
    data_directory.mkdir()
    frame.to_csv(data_directory / "trial.csv", index=False)
    frame[1:].to_csv(tmp_path / "other.csv", index=False)
    runs = [
        el.compare(path, models=["linear"]).run
        for path in (data_directory / "trial.csv", tmp_path / "other.csv")
    ]
    for selected_runs in (runs[:1], runs):
        html = export_report(selected_runs, data_directory / "r.html").read_bytes()
        docx_archive = zipfile.ZipFile(
            io.BytesIO(export_report(selected_runs, data_directory / "r.docx").read_bytes())
        )
        figures = map(b64decode, re.findall(rb'base64,([^"]+)', html))
        all_content = b"".join([html, *figures, *map(docx_archive.read, docx_archive.namelist())])
        assert b"trial.csv" in all_content
        assert b"secret-folder" not in all_content


@pytest.mark.parametrize("extension", ["html", "docx"])
def test_comparison_includes_each_verdict_and_note(frame, tmp_path, extension):
    runs = [el.compare(frame, models=["linear"], excluded_rows=rows).run for rows in ([], [1])]
    runs[0].number, runs[1].number = 3, 8
    text = extract_text(
        export_report(runs, tmp_path / f"r.{extension}", ["first note", "second note"])
    )
    assert "Comparison of runs 3 and 8" in text
    assert "use different rows" in text
    assert text.index("first note") < text.rindex("Run 8: y") < text.index("second note")
    assert text.count("Priors.") == 1
    assert "Data (Run 8). All models use the same 23 rows" in text


def test_reports_expensive_analysis_only_when_cached(curve_run):
    run = Run(curve_run.table, curve_run.result)

    def get_figures():
        blocks = (block for section in build_run_document(run).sections for block in section.blocks)
        return {block.name: block for block in blocks if isinstance(block, Figure)}

    assert "surface" not in get_figures()
    build_named_figure(run, "surface", "linear")
    assert get_figures()["surface"].title.startswith("Linear")


def test_verdict_lists_failed_checks_of_best_model(frame):
    frame.loc[5, "y"] = 9876
    verdict = build_run_document(el.compare(frame, models=["linear"]).run).sections[0].blocks[0]
    assert re.search(r"fails \d+ checks?\..*[Rr]ow 6", verdict.details[-1])


def test_the_columns_are_summarised_over_the_rows_used(frame):
    run = el.compare(frame, inputs=["x"], models=["linear"], excluded_rows=range(9)).run
    means = {row.key: row.cells[3].raw_value for row in build_named_table(run, "columns").rows}
    assert means == pytest.approx(frame[9:][["y", "x"]].mean().to_dict())


def test_methods_omit_unused_features(frame):
    text = get_methods_text(frame, models=["linear"])
    assert "standard logistic" in text
    assert "equally probable" in text
    assert not re.search("Gaussian process|Legendre|log bandwidth|sampling|were fixed", text)


@pytest.mark.parametrize(
    ("options", "expected", "unexpected"),
    [
        ({"models": ["gp:matern32"]}, "√3", "√5"),
        ({"models": ["gp:periodic"]}, "the period is log-uniform between", "Matérn"),
        ({"models": ["rbf:4,bandwidth=2"]}, "ℓ = 2.00 in rbf:4", "log bandwidth"),
        ({"models": ["linear:target=log"]}, "geometric mean", "logarithms were taken"),
        ({"models": ["linear+rbf:3"]}, "Importance sampling with seed", "Legendre"),
        ({"models": ["poly:2"], "raw": True}, "plain powers", "flat prior"),
        ({"priors": {"linear": 4}}, "4 for linear", "equally probable"),
        ({"noise": 0.5}, "known: σ_y = 0.5", "density 1/σ_y"),
        ({"errors": "se", "known_errors": True}, "given by se", "were fixed"),
        ({"logged": ["x"], "rank_by": "bic"}, "taken of x", "ranked by the integrated"),
    ],
)
def test_methods_reflect_settings(frame, options, expected, unexpected):
    text = get_methods_text(frame, **{"inputs": ["x"], "models": ["linear"], **options})
    assert expected in text
    assert unexpected not in text


@pytest.mark.parametrize(
    ("other_spec", "expected"),
    [("poly:6", r"\) leads .* by \d"), ("linear(x)+linear(x)", "about tied")],
)
def test_comparison_distinguishes_tie_from_lead(frame, other_spec, expected):
    runs = [el.compare(frame, inputs=["x"], models=[spec]).run for spec in ("linear", other_spec)]
    assert re.search(
        expected, build_comparison_document(runs, ["", ""]).sections[0].blocks[0].headline
    )


def test_truncates_long_table_with_footnote(tmp_path):
    wide = pd.DataFrame(np.random.default_rng(6).normal(size=(8, 70))).add_prefix("v")
    text = extract_text(
        export_report([el.compare(wide, models=["constant"]).run], tmp_path / "r.html")
    )
    assert "the first 60 of 70 rows" in text


def test_a_comparison_repeats_neither_shared_data_nor_shared_methods(frame, tmp_path):
    runs = [el.compare(frame, inputs=["x"], models=[spec]).run for spec in ("linear", "rbf:4")]
    text = extract_text(export_report(runs, tmp_path / "r.html"))
    assert text.count("The columns, in the rows used") == text.count("standard logistic") == 1
    assert "Priors (Run B). Each log bandwidth" in text


@pytest.mark.parametrize("extension", ["html", "docx"])
def test_formats_exponents_in_numbers_but_not_names(frame, tmp_path, extension):
    tiny = (frame * 1e-9).rename(columns={"x": "3e5"})
    run = el.compare(tiny, inputs=["3e5"], models=["linear"]).run
    text = extract_text(export_report([run], tmp_path / f"r.{extension}"))
    assert "×10⁻⁹" in text and "3×10⁵" not in text
    assert not re.search(r"\de[−-]\d|1e12", text)


def test_gives_no_coefficients_of_a_rival(curve_run):
    run = el.compare(curve_run.table, models=["linear", "gp", "curve:exp_decay"]).run
    sections = {section.title: section.blocks for section in build_run_document(run).sections}
    outputs = [block for block in sections["Estimates"] if hasattr(block, "title")]
    assert [block.title for block in outputs] == ["Estimates: Gaussian process"]
    assert not any(
        getattr(block, "lead", "").endswith("not shown.") for block in sections["Estimates"]
    )
    with pytest.raises(el.InputError, match="Choose another of the run's models"):
        build_named_table(run, "coefficients")


def test_report_omits_basis_weights(curve_run, tmp_path):
    run = el.compare(curve_run.table, models=["rbf:8"]).run
    assert "Basis" in build_named_table(run, "coefficients").rows[-1].cells[0].text
    assert "Basis 1" not in extract_text(export_report([run], tmp_path / "r.html"))
