"""`el.History`: saved runs from Python."""

import os
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from evidencelab.api.comparison import Comparison
from evidencelab.errors import InputError
from evidencelab.history import transfer
from evidencelab.history.entries import FIELDS
from evidencelab.history.store import Store
from evidencelab.study.summaries import run_diff

type FilePath = str | os.PathLike[str]
type RunNumbers = int | Iterable[int]


class History:
    """The history that the window and the command line use, or the one in another file.

    The file is created when a run is first saved. With `read_only` it is never changed.
    """

    def __init__(self, path: FilePath | None = None, *, read_only: bool = False) -> None:
        self._store = Store(path, read_only)
        self.path = self._store.path

    def __repr__(self) -> str:
        return f"History({str(self.path)!r})"

    def save(self, comparison: Comparison, *, parent: Comparison | None = None) -> int:
        """Save `comparison` and return its run number. Saving again only adds new analyses."""
        if not isinstance(comparison, Comparison):
            raise InputError(
                f"comparison must be the result of el.compare, not {type(comparison).__name__}."
            )
        run = comparison.run
        run.number = number = self._store.save_run(run, parent.run if parent else None)
        return number

    def open(self, run: int) -> Comparison:
        """Load run number `run` with its data, without refitting."""
        return Comparison(self._store.load_run(run))

    def runs(self, search: str = "", *, trash: bool = False) -> pd.DataFrame:
        """Return one row per run that matches `search`, latest first; deleted runs if `trash`."""
        rows = [entry.to_dict() for entry in self._store.list_entries(search, trash)]
        return pd.DataFrame(rows, columns=FIELDS).astype({"date": "M8[s]", "parent": "Int64"})

    def to_csv(self, path: FilePath, search: str = "") -> Path:
        return transfer.export_list(self._store.list_entries(search), path)

    def versions(self, run: int) -> dict[str, str]:
        """Return the versions of EvidenceLab and the libraries that computed `run`."""
        return self._store.read_versions(run)

    def rerun(self, run: int) -> run_diff.Rerun:
        """Refit from the stored data and settings; `.matches` says whether the results agree."""
        return run_diff.verify_run(self._store.load_run(run))

    def diff(self, *runs: int) -> pd.DataFrame:
        """Return the differences between `runs`, with one column per run.

        `attrs["reason"]` is None, or says why their evidence is not comparable. If it is
        comparable, `attrs["ranking"]` ranks the models of all the runs.
        """
        run_diff.validate_run_count(len(runs))
        summary = run_diff.summarise_differences([self._store.load_run(run) for run in runs])
        rows = [
            (difference["section"], difference["name"], *difference["values"])
            for difference in summary["differences"]
        ]
        frame = pd.DataFrame(rows, columns=["section", "name", *runs], dtype=object)
        frame.attrs = {"reason": summary["reason"], "ranking": summary["ranking"]}
        return frame

    def rename(self, run: int, name: str) -> None:
        self._store.rename_run(run, name)

    def note(self, run: int, text: str) -> None:
        self._store.set_note(run, text)

    def star(self, runs: RunNumbers, starred: bool = True) -> None:
        self._store.set_starred(_to_run_numbers(runs), starred)

    def tag(self, run: int, *tags: str) -> None:
        self._store.update_tags(run, add=tags)

    def untag(self, run: int, *tags: str) -> None:
        self._store.update_tags(run, remove=tags)

    def delete(self, runs: RunNumbers) -> None:
        """Move `runs` to the trash."""
        self._store.delete_runs(_to_run_numbers(runs))

    def restore(self, runs: RunNumbers) -> None:
        self._store.restore_runs(_to_run_numbers(runs))

    def empty_trash(self) -> int:
        """Permanently remove the deleted runs, and return their count."""
        return self._store.empty_trash()

    def export(
        self, runs: RunNumbers, path: FilePath, all_columns: bool = False, *, replace: bool = False
    ) -> Path:
        """Write a new history file with these runs and the cells that they used.

        With `all_columns`, it holds their whole tables, unused columns and excluded rows included.
        """
        return transfer.export_runs(self._store, _to_run_numbers(runs), path, replace, all_columns)

    def import_file(self, path: FilePath) -> dict[int, int]:
        """Copy the runs of the history at `path`; return a map from old to new run numbers."""
        return transfer.import_runs(self._store, Store.open_existing(path))


def _to_run_numbers(runs: RunNumbers) -> list[int]:
    return list(runs) if isinstance(runs, Iterable) else [runs]
