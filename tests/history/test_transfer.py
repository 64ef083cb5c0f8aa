from copy import replace

import pytest

import evidencelab as el
from evidencelab.errors import InputError
from evidencelab.history.store import Store
from evidencelab.history.transfer import export_list, export_runs, import_runs
from evidencelab.study.run import AnalysisRecord, Run


@pytest.fixture
def populated_store(store, make_run):
    frame = make_run().table.frame
    store.save_run(secret := make_run(name="payroll.csv", frame=frame * 3))
    store.save_run(first := make_run(path="/home/ada/nile.csv"), secret)
    store.save_run(second := make_run(1, path="/home/ada/nile.csv"), first)
    store.add_analyses(second, {"new[]": AnalysisRecord(b"{}", "linear", {"waic": 1.0})})
    store.set_note(3, "first thoughts"), store.set_note(3, "Final"), store.update_tags(3, ["paper"])
    return store


def test_export_contains_only_selected_runs(populated_store, tmp_path, sql):
    path = export_runs(populated_store, [3, 2], tmp_path / "out.sqlite")
    assert not any(text in path.read_bytes() for text in (b"payroll", b"/home/ada", b"thoughts"))
    exported_store = Store.open_existing(path)
    assert [(entry.number, entry.parent) for entry in exported_store.list_entries()] == [
        (3, 2),
        (2, None),
    ]
    assert len(sql("SELECT * FROM blobs", path=path)) == 2
    exported_run, original_run = exported_store.load_run(3), populated_store.load_run(3)
    assert (exported_run.result, exported_run.analysis_records, exported_run.table.path) == (
        original_run.result,
        original_run.analysis_records,
        None,
    )
    assert [entry.exported for entry in populated_store.list_entries()] == [True, True, False]


def test_importing_renumbers_keeps_labels_and_adds_no_copies(populated_store, make_run, tmp_path):
    exported_store = Store.open_existing(
        export_runs(populated_store, [2, 3], tmp_path / "out.sqlite")
    )
    original = exported_store.path.read_bytes()
    (target_store := Store(tmp_path / "colleague.sqlite")).save_run(make_run(9))
    target_store.save_run(make_run(8))
    assert import_runs(target_store, exported_store) == {2: 3, 3: 4}
    entry = target_store.get_entry(4)
    assert (entry.parent, entry.note, entry.tags) == (3, "Final", ["paper"])
    target_store.set_note(4, "Mine")
    assert (
        import_runs(target_store, exported_store) == {2: 3, 3: 4}
        and target_store.get_entry(4).note == "Mine"
    )
    assert (
        import_runs(populated_store, exported_store) == {2: 2, 3: 3}
        and exported_store.path.read_bytes() == original
    )


def test_export_requires_replace_and_never_overwrites_history(populated_store, tmp_path):
    (path := tmp_path / "out.sqlite").write_text("mine")
    for operation, cause in (
        (lambda: export_runs(populated_store, [1], path), "exists already"),
        (lambda: export_runs(populated_store, [1, 7], path, replace=True), "no run 7"),
        (
            lambda: export_runs(populated_store, [1], populated_store.path, replace=True),
            "history itself",
        ),
        (lambda: export_list([], populated_store.path), "history itself"),
        (lambda: import_runs(populated_store, Store()), "history itself"),
    ):
        with pytest.raises(InputError, match=cause):
            operation()
    assert path.read_text() == "mine" and len(populated_store.list_entries()) == 3


def test_colours_are_saved_but_excluded_from_identity(tmp_path):
    plain = el.compare(el.example("nile"), models=["linear"]).run
    coloured = Run(plain.table, replace(plain.result, colours={"linear": 5}))
    target_store, source_store = Store(tmp_path / "a.sqlite"), Store(tmp_path / "b.sqlite")
    assert (
        target_store.save_run(coloured)
        == target_store.save_run(plain)
        == source_store.save_run(plain)
        == 1
    )
    assert import_runs(target_store, source_store) == {1: 1}
    assert target_store.load_run(1).result.get_colour_index("linear") == 5
