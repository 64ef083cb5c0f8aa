import runpy
import subprocess
import sys
from copy import replace

import numpy as np
import pandas as pd
import pytest

import evidencelab as el
from evidencelab.data.examples.registry import load_example
from evidencelab.data.readers.load import convert_column_kinds, load_frame
from evidencelab.reports.documents.script import save_script
from evidencelab.study.ranking.order import rank_models
from evidencelab.study.run import Run
from evidencelab.study.settings import Settings


@pytest.fixture
def frame():
    rng = np.random.default_rng(3)
    x = rng.uniform(1, 9, 30)
    return pd.DataFrame(
        {
            "dose": x,
            "when": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 10**7, 30), "s"),
            "site": rng.choice([1, 2, 3], 30),
            "private": rng.normal(size=30),
            "se": rng.uniform(0.5, 1, 30),
            "yield": 3 + np.log(x) + rng.normal(0, 0.1, 30),
        }
    )


def assert_script_reproduces_run(run, path):
    reproduced = runpy.run_path(str(save_script(run, path)))["result"].run.result
    assert reproduced.setup.rows_used == run.result.setup.rows_used
    assert [model.spec for model in reproduced.models] == [
        model.spec for model in run.result.models
    ]
    for new_model, old_model in zip(reproduced.models, run.result.models, strict=True):
        actual, expected = (
            np.array([*model.scores.values()], dtype=float) for model in (new_model, old_model)
        )
        np.testing.assert_allclose(actual, expected, rtol=1e-9)
    return reproduced


def test_script_runs_from_another_directory(curve_run, tmp_path):
    script = save_script(curve_run, tmp_path / "again.py")
    process = subprocess.run(
        [sys.executable, "-X", "utf8", script], capture_output=True, check=True, cwd=tmp_path.parent
    )
    assert curve_run.result.verdict.headline in process.stdout.decode()
    assert f"{curve_run.result.best.max_log_evidence:.4f}" in script.read_text("utf-8")


def test_reproduces_settings_and_import_options(frame, tmp_path):
    frame.to_csv(tmp_path / "trial.csv", sep=";", decimal=",", index=False)
    table = el.load(tmp_path / "trial.csv", kinds={"site": "category"}, decimal="comma")
    run = el.compare(
        table,
        "yield",
        ["dose", "site", "when"],
        ["linear", "poly(dose):2"],
        rank_by="bic",
        priors={"linear": 3},
        logged=["dose"],
        excluded_rows=[0, 4],
        keep_copies=True,
        errors="se",
        known_errors=True,
    ).run
    assert assert_script_reproduces_run(run, tmp_path / "again.py").settings == run.result.settings
    text = (tmp_path / "again.py").read_text("utf-8")
    keys = set(Settings.__struct_encode_fields__) - {"search", "variants", "revision"}
    assert all(f"{key}=" in text for key in keys)
    assert str(tmp_path) not in text
    assert len(list(tmp_path.glob("*.csv"))) == 1


@pytest.mark.parametrize("source_state", ["deleted", "edited", "spoiled"])
def test_copies_data_when_source_file_changed(frame, tmp_path, source_state):
    source = tmp_path / "trial.csv"
    frame.loc[3, "when"] = pd.NaT
    frame.to_csv(source, index=False)
    table = el.load(source, kinds={"site": "category"})
    run = el.compare(table, inputs=["dose", "when", "site"], models=["linear"], weights="se").run
    source.unlink()
    if source_state != "deleted":
        source.write_text(
            frame.assign(dose=frame.dose + 1e-9).to_csv() * (source_state == "edited")
        )
    assert_script_reproduces_run(run, tmp_path / "again.py")
    (copy,) = tmp_path.glob("again-data-*.csv")
    assert "private" not in copy.read_text()


def test_reproduces_example_run(tmp_path):
    assert_script_reproduces_run(
        el.compare(load_example("penguins"), models=["linear"]).run, tmp_path / "a.py"
    )


def test_preserves_overridden_column_kind(frame, tmp_path):
    table = convert_column_kinds(
        load_frame(frame.assign(site=np.arange(30) % 25)), {"site": "category"}
    )
    run = el.compare(table, inputs=["dose", "site"], models=["linear"]).run
    assert (
        assert_script_reproduces_run(run, tmp_path / "again.py").setup.inputs[1].column_count == 25
    )


def test_escapes_names_in_script_and_data(markup_run, tmp_path):
    reproduced = assert_script_reproduces_run(markup_run, tmp_path / "again.py")
    assert reproduced.setup.inputs == markup_run.result.setup.inputs
    cells = pd.read_csv(next(tmp_path.glob("*.csv")), header=None, dtype=str).to_numpy().ravel()
    assert not any(cell.startswith("=") for cell in cells)


def test_reproduces_stopped_run_with_same_rows(frame, tmp_path):
    frame.loc[:4, "private"] = np.nan
    models = ["linear", "linear(private)"]
    complete_run = el.compare(frame, inputs=["dose"], models=models, priors={models[1]: 2}).run
    fitted = [model for model in complete_run.result.models if model.spec != models[1]]
    stopped = Run(complete_run.table, rank_models(complete_run.result.setup, fitted))
    assert assert_script_reproduces_run(stopped, tmp_path / "again.py").setup.rows_used == 25


def test_escapes_line_breaks_and_quotes_in_names(frame, tmp_path):
    name = 'a"""\nraise SystemExit #\u2028\\'
    table = replace(load_frame(frame.rename(columns={"dose": name})), name=name)
    run = el.compare(table, inputs=[table.columns[0].name], models=["linear"]).run
    assert_script_reproduces_run(run, tmp_path / "again.py")
