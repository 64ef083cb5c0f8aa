import math
import os
import stat
from copy import replace

import numpy as np
import pandas as pd
import pytest

import evidencelab as el
from evidencelab.errors import InputError
from evidencelab.figures.builders.fit import build_fit_figure
from evidencelab.figures.csv_export import format_figure_csv
from evidencelab.history.entries import fold_entries, format_entries_csv
from evidencelab.history.store import Store
from evidencelab.study.averaging import predict_run
from evidencelab.study.fingerprint import compute_fingerprint
from evidencelab.study.run import AnalysisRecord, Run
from evidencelab.study.summaries.run_diff import verify_run


def get_run_numbers(entries):
    return [entry.number for entry in entries]


def test_run_loads_without_source_file(store, tmp_path):
    x = np.linspace(0, 5, 30)
    source = tmp_path / "wave.csv"
    pd.DataFrame({"x": x, "y": np.sin(x) + np.cos(17 * x) / 5}).to_csv(source, index=False)
    run = el.compare(source, models=["linear", "rbf:5", "gp"]).run
    number = store.save_run(run)
    source.unlink()
    reloaded, new_inputs = Store().load_run(number), np.array([[-1.0], [2.2]])
    assert (reloaded.result, reloaded.number, reloaded.table.path) == (
        run.result,
        1,
        run.table.path,
    )
    assert compute_fingerprint(reloaded) == compute_fingerprint(run)
    assert format_figure_csv(build_fit_figure(reloaded)) == format_figure_csv(build_fit_figure(run))
    np.testing.assert_array_equal(
        predict_run(reloaded, new_inputs).interval(), predict_run(run, new_inputs).interval()
    )
    assert store.read_versions(number)["numpy"] == np.__version__


@pytest.mark.parametrize(
    "settings",
    [
        {"target": "noise", "models": ["gp:ard", "rbf:4", "gp:periodic(x)"]},
        {"target": "exact", "models": ["linear", "linear:ard", "linear+gp", "poly:20"]},
        {"models": ["linear:target=log", "rbf:3,bandwidth=1,sigma_y=2"], "logged": ["x"]},
        {"models": ["poly:1"], "raw": True, "noise": 1, "excluded_rows": [0], "rank_by": "bic"},
        {"models": ["linear"], "inputs": ["day", "site"], "weights": "x", "priors": {"linear": 3}},
    ],
)
def test_study_round_trips(store, settings):
    x, rng = np.arange(1.0, 13), np.random.default_rng(0)
    frame = pd.DataFrame({"x": x, "z": rng.random(12), "noise": rng.normal(size=12)})
    frame = frame.assign(day=pd.date_range("2024", periods=12), site=list("abc") * 4, exact=2 * x)
    frame["y"] = x + rng.random(12)
    run = el.compare(frame, **{"inputs": ["x", "z"]} | settings).run
    reloaded = store.load_run(store.save_run(run))
    assert reloaded.result == run.result and verify_run(reloaded).matches
    if settings.get("target") == "noise":
        assert any(model.optimum.limits for model in run.result.models)


def test_infinities_round_trip(store, make_run):
    run = make_run()
    best = replace(run.result.best, optimum=replace(run.result.best.optimum, log_ratio=-math.inf))
    run = Run(run.table, replace(run.result, models=(best, *run.result.models[1:])))
    assert store.load_run(store.save_run(run)).result == run.result


def test_reading_creates_nothing_and_saving_creates_a_private_file(tmp_path, make_run):
    store = Store(tmp_path / "new folder?#" / "runs.sqlite")
    assert store.list_entries() == [] and store.empty_trash() == 0
    for operation in (
        store.load_run,
        lambda n: store.set_starred([n]),
        lambda n: store.update_tags(n, ["a"]),
    ):
        for number in (1, -1, 10**30, "one"):
            with pytest.raises(InputError, match="There is no run"):
                operation(number)
    assert not store.path.parent.exists()
    store.save_run(make_run())
    assert os.listdir(store.path.parent) == ["runs.sqlite"]
    assert os.name == "nt" or stat.S_IMODE(store.path.stat().st_mode) == 0o600


def test_duplicate_run_keeps_number_and_is_restored(store, make_run):
    assert [store.save_run(make_run(seed)) for seed in (0, 1, 0)] == [1, 2, 1]
    assert get_run_numbers(store.list_entries()) == [1, 2]
    store.delete_runs([2])
    assert store.save_run(make_run(1)) == 2 and store.list_entries(trash=True) == []
    assert store.save_run(store.load_run(1)) == 1


def test_blobs_are_deduplicated_across_table_names(store, make_run, sql):
    store.save_run(make_run())
    stored = sql("SELECT digest FROM blobs")
    (
        store.save_run(make_run(1)),
        store.save_run(make_run(name="copy.csv", path="/elsewhere/copy.csv")),
    )
    assert sql("SELECT digest FROM blobs") == stored and len(store.list_entries()) == 3


def test_mutated_frame_is_saved_as_new_dataset(store, make_run):
    run = make_run(frame=make_run().table.frame.copy())
    store.save_run(run)
    run.table.frame.loc[0, "volume"] = 7.0
    assert store.load_run(store.save_run(Run(run.table, run.result))).table.frame.volume[0] == 7
    assert store.load_run(1).table.frame.volume[0] == 1120


def test_a_new_criterion_appears_in_the_wide_view(store, make_run, sql):
    store.save_run(run := make_run())
    analyses = {
        "new[]": AnalysisRecord(b"{}", "linear", {"waic": 12.5, 'odd" name': 1.0, "bic": 0.0})
    }
    store.add_analyses(run, analyses)
    store.add_analyses(run, {"new[]": AnalysisRecord(b"[]")})
    assert store.load_run(1).analysis_records == analyses
    row = sql("SELECT data, waic, bic FROM model_scores WHERE model = 'linear'")
    assert row == [("nile", 12.5, run.result.get_model("linear").bic)]
    assert sql("SELECT model FROM model_scores WHERE rank = 1") == [(run.result.best.spec,)]


def test_analyses_are_matched_by_identity_not_number(store, make_run, tmp_path):
    store.save_run(make_run(1))
    (other_store := Store(tmp_path / "other.sqlite")).save_run(make_run(2))
    store.add_analyses(other_store.load_run(1), {"new[]": AnalysisRecord(b"{}")})
    assert store.load_run(1).analysis_records == {}


def test_unmarked_edits_fold_under_latest_run(store, make_run):
    previous = None
    for seed in range(6):
        store.save_run(run := make_run(seed), previous, "edits")
        previous = run
    store.rename_run(1, "Start"), store.set_starred([2]), store.mark_exported([3])
    folded = {
        head.number: get_run_numbers(earlier_edits)
        for head, earlier_edits in fold_entries(store.list_entries())
    }
    assert folded == {6: [5, 4], 3: [], 2: [], 1: []}
    assert [store.get_entry(number).parent for number in (1, 2, 6)] == [None, 1, 5]
    store.save_run(make_run(3), chain="another day")
    assert [
        (head.number, get_run_numbers(earlier_edits))
        for head, earlier_edits in fold_entries(store.list_entries())
    ][:2] == [
        (4, []),
        (6, [5]),
    ]


def test_emptying_trash_shrinks_file_and_erases_data(store, make_run):
    store.save_run(make_run())
    initial_size = store.path.stat().st_size
    frame = pd.DataFrame(np.random.default_rng(0).random((50_000, 2)), columns=["year", "volume"])
    store.save_run(large_run := make_run(frame=frame, name="confidential.csv", originals={}))
    store.save_run(make_run(1), large_run)
    store.delete_runs([2, 3]), store.restore_runs([3])
    assert (
        get_run_numbers(store.list_entries()),
        get_run_numbers(store.list_entries(trash=True)),
    ) == ([3, 1], [2])
    assert store.path.stat().st_size > initial_size + 700_000 and store.empty_trash() == 1
    assert store.path.stat().st_size < initial_size + 50_000
    assert b"confidential" not in store.path.read_bytes()
    assert store.get_entry(3).parent is None and len(store.load_run(3).table.frame) == 100
    store.delete_runs([3]), store.empty_trash()
    assert store.save_run(make_run(2)) == 4


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("", [3, 2, 1]),
        ("ÜBER", [1]),
        ("100%", [2]),
        ("%", [2]),
        ("_", []),
        ("'; DROP TABLE runs; --", []),
        ("volume rbf:5 trial", [3]),
        ('tag:"first try"', [2]),
        ("tag:first", []),
        ("note:über", []),
        ("column:year model:linear", [3, 2, 1]),
        ("winner:constant", []),
        ("is:starred", [3]),
        ("run>=2 rows=100 probability>10%", [3, 2]),
        ("date:2020-03", [1]),
        ("2020-03-15", [1]),
        ("date>2020-03", [3, 2]),
    ],
)
def test_search_returns_matching_runs(store, make_run, sql, query, expected):
    (
        store.save_run(make_run(1)),
        store.save_run(make_run(2)),
        store.save_run(make_run(name="trial.csv")),
    )
    store.rename_run(1, "über alles"), store.set_note(2, "100% sure"), store.set_starred([3])
    store.update_tags(2, ["First  try, spare"])
    sql("UPDATE runs SET last_run_at = '2020-03-15T11:00:00.0Z' WHERE number = 1")
    assert get_run_numbers(store.list_entries(query)) == expected


def test_labels_stay_text_and_have_limits(store, make_run):
    store.save_run(make_run())
    (
        store.rename_run(1, "=1+1"),
        store.update_tags(1, ["b", "a", "c"], []),
        store.update_tags(1, remove=["c"]),
    )
    assert ",'=1+1," in format_entries_csv(store.list_entries()) and store.get_entry(1).tags == [
        "a",
        "b",
    ]
    with pytest.raises(InputError, match="at most 60"):
        store.update_tags(1, ["x" * 61], ["a"])
    assert store.get_entry(1).tags == ["a", "b"]
    with pytest.raises(InputError, match="“many” is not a number"):
        store.list_entries("rows>many")
