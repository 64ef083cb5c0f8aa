"""Sample files of every released schema must always open with the same content."""

import json
import pkgutil
import shutil
import sqlite3
from contextlib import closing
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

import evidencelab.study
from evidencelab.data.input_encoding import encode_inputs
from evidencelab.history import schema, upgrade
from evidencelab.history.store import Store
from evidencelab.study.averaging import predict_run
from evidencelab.study.run import Analysis
from evidencelab.study.summaries.json_summary import summarise_run
from evidencelab.study.summaries.run_diff import verify_run

SAMPLES = Path(__file__).parent / "samples"


@pytest.fixture(params=sorted(SAMPLES.glob("*.sqlite")), ids=lambda path: path.stem)
def sample(request, tmp_path):
    path = shutil.copy(request.param, tmp_path)
    return Store(path), json.loads(request.param.with_suffix(".json").read_text())


def select_expected_keys(actual, recorded):
    """Return `actual` without the keys that are absent from `recorded`."""
    if isinstance(recorded, dict):
        return {key: select_expected_keys(actual[key], value) for key, value in recorded.items()}
    if isinstance(recorded, list):
        return [select_expected_keys(*pair) for pair in zip(actual, recorded, strict=True)]
    return actual


def test_runs_show_the_same_numbers_and_still_predict(sample):
    store, expected = sample
    for number, recorded in enumerate(expected, 1):
        run, entry = store.load_run(number), store.get_entry(number)
        summary = summarise_run(run)
        # The stored verdict now follows the finding, which is computed on demand.
        assert summary["verdict"].startswith(f"{summary['finding']} {run.result.verdict}".strip())
        summary["verdict"] = str(run.result.verdict)
        assert select_expected_keys(summary, recorded["summary"]) == recorded["summary"]
        labels = entry.to_dict() | {"deleted": entry.deleted}
        assert select_expected_keys(labels, recorded["entry"]) == recorded["entry"]
        rows = run.table.frame.iloc[recorded["rows"]]
        assert [str(dtype) for dtype in rows.dtypes] == recorded["types"]
        assert rows.astype(str).fillna("").to_numpy().tolist() == recorded["cells"]
        prediction = predict_run(run, encode_inputs(run.result.setup.inputs, rows)[0])
        # With a log-target model the point is the mixture's median; release 0.1.0 gave a weighted
        # mean of the models' points.
        has_log_target = any("target=log" in model.spec for model in run.result.models)
        tolerance = 3e-3 if has_log_target else 1e-6
        np.testing.assert_allclose(prediction.mean, recorded["mean"], rtol=tolerance)
        np.testing.assert_allclose(prediction.interval(), recorded["interval"], rtol=1e-5)


def test_stored_analyses_decode(sample):
    store, expected = sample
    names = (
        module.name
        for module in pkgutil.walk_packages(evidencelab.study.__path__, "evidencelab.study.")
    )
    members = [vars(import_module(name)).values() for name in names]
    analyses = {
        attribute.key: attribute
        for module_members in members
        for attribute in module_members
        if isinstance(attribute, Analysis)
    }
    for number, recorded in enumerate(expected, 1):
        run = store.load_run(number)
        assert sorted(run.analysis_records) == recorded["findings"]
        for key in run.analysis_records:
            name, bracket, arguments = key.partition("[")
            assert analyses[name].get_cached(run, *json.loads(bracket + arguments)) is not None, key
    assert expected[0]["findings"]


def test_every_schema_has_a_sample():
    assert all((SAMPLES / f"v{n}.sqlite").exists() for n in range(1, schema.VERSION + 1))


def test_saving_a_reopened_run_finds_its_stored_identity(sample):
    store, expected = sample
    numbers = list(range(1, len(expected) + 1))
    assert [store.save_run(store.load_run(number)) for number in numbers] == numbers


def test_rerun_uses_stored_roles_and_candidates(sample):
    store, expected = sample
    for number in range(1, len(expected) + 1):
        run = store.load_run(number)
        # The prior on the period reaches two cycles, where release 0.1.0 stopped at three.
        has_periodic = "gp:periodic" in run.result.settings.models
        mismatches = [
            mismatch
            for mismatch in verify_run(run).mismatches
            if not has_periodic
            or (mismatch.model != "gp:periodic" and mismatch.name not in ("rank", "probability"))
        ]
        assert mismatches == []


def test_upgraded_sample_has_current_schema(sample, tmp_path):
    def read_schema(store):
        with closing(sqlite3.connect(store.path)) as connection:
            return {
                (name, pragma): sorted(
                    row[1:] for row in connection.execute(f"PRAGMA {pragma}({name})")
                )
                for name in schema.metadata.tables
                for pragma in ("table_info", "foreign_key_list", "index_list")
            }

    new_store = Store(tmp_path / "new.sqlite")
    new_store.save_run(sample[0].load_run(1))
    assert read_schema(sample[0]) == read_schema(new_store)
    assert len(list(upgrade.REVISIONS.glob("v*.py"))) == schema.VERSION
