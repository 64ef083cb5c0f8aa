import pkgutil
from annotationlib import Format
from importlib import import_module
from inspect import getmembers, isfunction, signature

import numpy as np
import pandas as pd
import pytest

import evidencelab as el
from evidencelab.api.methods import exports
from evidencelab.figures.builders.curves import build_parameters_figure
from evidencelab.figures.builders.registry import FIGURES
from evidencelab.figures.export_options import PRESETS
from evidencelab.figures.rendering.render import compute_size_mm
from evidencelab.reports import exporting
from evidencelab.reports.documents.builders import is_empty
from evidencelab.reports.tables.registry import TABLES
from evidencelab.study.run import Run


@pytest.fixture(scope="module")
def small_runs():
    """Runs of several kinds, so that every figure and table applies to one of them."""
    rng = np.random.default_rng(5)
    x = rng.normal(size=(30, 2))
    frame = pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "y": x @ [2, 1] + rng.normal(size=30)})
    frame = frame.assign(
        dose=np.exp(frame.a),
        level=np.tile(list("pqrstu"), 5),
        sign=np.where(frame.y + rng.logistic(0, 2, 30) > 0, "yes", "no"),
        events=rng.poisson(np.exp(frame.a / 2)),
    )
    studies = [
        ("y", ["a", "b"], ["linear", "linear(a)+poly(b):2"]),
        ("sign", ["a", "b"], ["linear"]),
        ("events", ["a"], ["linear:likelihood=poisson"]),
        ("y", ["a"], ["linear:likelihood=heteroscedastic"]),
        ("y", ["a"], ["linear(a)+group(level)"]),
        ("y", ["dose"], ["curve(dose):michaelis_menten,by=level,shared=K"]),
        ("y", ["a", "b"], ["additive"]),
    ]
    searched = el.compare(
        frame.assign(step=np.arange(30.0), y=np.exp(np.arange(30) / 6 + frame.a / 4)), "y", ["step"]
    )
    searched.forecast(3)
    return [*(el.compare(frame, *study).run for study in studies), searched.run]


@pytest.fixture(scope="module")
def small_run(small_runs):
    return small_runs[0]


@pytest.mark.parametrize(
    ("package", "suffix", "registry"),
    [("figures", "_figure", FIGURES), ("reports", "_table", TABLES)],
)
def test_registers_every_run_builder(package, suffix, registry):
    builders, root = set(), import_module(f"evidencelab.{package}")
    for info in pkgutil.walk_packages(root.__path__, f"{root.__name__}."):
        module = import_module(info.name)
        for name, function in getmembers(module, isfunction):
            parameters = signature(function, annotation_format=Format.STRING).parameters
            required_parameters = [
                parameter.name
                for parameter in parameters.values()
                if parameter.default is parameter.empty
            ]
            if (
                name.endswith(suffix)
                and not name.startswith("_")
                and required_parameters == ["run"]
            ):
                builders.add(function)
    # The `coefficients` figure delegates to this one for a curve.
    builders.discard(build_parameters_figure)
    assert builders == {entry.builder for entry in registry.values()}


@pytest.mark.parametrize(
    "entry", [*FIGURES.values(), *TABLES.values()], ids=lambda entry: entry.name
)
def test_entry_builds_and_reports_availability(small_runs, entry):
    applicable = next(filter(entry.is_applicable, small_runs))
    records = applicable.analysis_records if entry.name == "forecast" else None  # its horizon
    run = Run(applicable.table, applicable.result, records)
    assert bool(entry.list_available_models(run)) != entry.is_expensive
    assert not is_empty(entry.build(run))
    cached_keys = set(run.analysis_records)
    entry.build(run, entry.list_available_models(run)[0])
    assert set(run.analysis_records) == cached_keys


def test_export_all_creates_new_directory(curve_run, tmp_path):
    first = exporting.export_all(curve_run, tmp_path)
    (first / "figure-fit.png").write_text("retouched")
    second = exporting.export_all(curve_run, tmp_path, "linear")
    assert (first / "figure-fit.png").read_text() == "retouched"
    names = {path.name for path in second.iterdir()}
    assert {f"figure-fit.{suffix}" for suffix in ("png", "svg", "pdf", "csv")} <= names
    assert {f"table-coefficients.{suffix}" for suffix in ("csv", "xlsx", "md", "tex")} <= names
    assert "figure-surface.png" not in names
    assert "figure-fit\nLinear" in (second / "captions.txt").read_text("utf-8")


@pytest.mark.parametrize(
    ("name", "model", "message"),
    [
        ("fitt", None, "choose from ranking, "),
        ("effects", None, "has no “effects”"),
        ("fit", "poly:9", "no model “poly:9”"),
        ("ranking", "gp", "whole run"),
        ("coefficients", "gp", "weights"),
    ],
)
def test_rejected_figure_preserves_existing_file(curve_run, tmp_path, name, model, message):
    path = tmp_path / "old.png"
    path.write_text("old")
    with pytest.raises(el.InputError, match=message):
        exports.save_figure(curve_run, name, path, model)
    assert path.read_text() == "old"


def test_rejects_empty_table_with_reason(curve_run):
    with pytest.raises(el.InputError, match="infinitely many weights"):
        exports.get_table(curve_run, "coefficients", "gp")


def test_never_overwrites_source_file(small_run, tmp_path):
    path = tmp_path / "trial.csv"
    small_run.table.frame.to_csv(path, index=False)
    original_content, run = path.read_bytes(), el.compare(path, models=["linear"]).run
    for save in (exports.save_table, exports.save_figure):
        with pytest.raises(el.InputError, match="own data"):
            save(run, "ranking", path)
    assert path.read_bytes() == original_content


def test_api_returns_matplotlib_figure_and_data_frame(curve_run):
    figure = exports.create_figure(curve_run, "fit", width_mm=85)
    assert figure.get_figwidth() * 25.4 == pytest.approx(85, abs=0.1)
    assert figure.axes[0].get_xlabel() == "dose"
    integrated = exports.get_table(curve_run)["Integrated"].tolist()
    assert integrated == [model.log_evidence for model in curve_run.result.models]


def test_html_and_text_rankings_preserve_names(markup_run):
    name = "<b>x</b>"
    run = el.compare(markup_run.table, inputs=[name], models=[f"linear({name})"]).run
    assert "Linear in &lt;b&gt;x&lt;/b&gt;" in exports.format_ranking_html(run)
    assert name not in exports.format_ranking_html(run)
    assert f"Linear in {name}" in exports.format_ranking_text(run)


def test_stacks_heat_maps_only_for_one_column_preset(small_run):
    figure = exporting.build_named_figure(small_run, "response")
    columns = [preset.apply_to_figure(figure).columns for preset in PRESETS.values()]
    assert columns == [1, 2, 2]
    assert compute_size_mm(figure, PRESETS["One column"])[1] > 85
