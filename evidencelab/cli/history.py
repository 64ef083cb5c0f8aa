"""`evidencelab history`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from evidencelab.cli import output
from evidencelab.cli.options import Json, ListingOptions, RunNumber, expand_option_groups
from evidencelab.formatting import format_count, format_number, format_percent
from evidencelab.terminal import replace_control_characters, show_progress

if TYPE_CHECKING:
    from evidencelab.history.entries import Entry
    from evidencelab.history.store import Store

EXIT_MISMATCH = 1

app = typer.Typer()
commands = typer.Typer(help="List, compare, label and share saved runs.")
app.add_typer(commands, name="history")

HistoryFile = Annotated[
    Path | None, typer.Option("--file", metavar="FILE", help="Another history file than your own.")
]
RunNumbers = Annotated[list[int], typer.Argument(metavar="RUN...", help="Runs' numbers.")]
SearchTerms = Annotated[
    list[str] | None,
    typer.Argument(metavar="[WORD]...", help="Such as nile, tag:paper or 'probability>0.9'."),
]


@commands.command("list")
@commands.command("search", help="The same as list.")
def list_runs(
    words: SearchTerms = None,
    trash: Annotated[bool, typer.Option("--trash", help="List the deleted runs.")] = False,
    csv: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the list here.")] = None,
    as_json: Json = False,
    file: HistoryFile = None,
) -> None:
    """List the runs that match every word, the latest first."""
    from evidencelab.history.search import build_query
    from evidencelab.history.transfer import export_list

    store = _open_store(file)
    entries = store.list_entries(build_query(words or ()), trash)
    if csv:
        export_list(entries, csv)
    if as_json:
        output.print_json([entry.to_dict() for entry in entries])
    elif csv or not entries:
        print(
            replace_control_characters(
                f"Found {format_count(len(entries), 'run')} in {store.path}."
            )
        )
    else:
        headings = ("Run", "Date", "Data", "Target", "Name and tags", "Winner", "Probability")
        output.print_table(headings, map(_format_entry, entries), text_column_count=6)


@commands.command()
@expand_option_groups
def show(
    run: RunNumber, *, listing: ListingOptions, as_json: Json = False, file: HistoryFile = None
) -> None:
    """Print a run as `compare` printed it."""
    store = _open_store(file)
    output.print_run(store.load_run(run), as_json, listing=listing)
    if not as_json:
        entry, versions = store.get_entry(run), store.read_versions(run)
        lines = {
            "Name": entry.name,
            "Tags": ", ".join(entry.tags),
            "Note": entry.note,
            "Continued from run": entry.parent,
            "In the trash": "yes" * entry.deleted,
            "Last run": entry.date,
            "Made with": ", ".join(f"{name} {version}" for name, version in versions.items()),
        }
        print(
            *(
                replace_control_characters(f"{label}: {value}")
                for label, value in lines.items()
                if value
            ),
            sep="\n",
        )


@commands.command()
def rerun(run: RunNumber, as_json: Json = False, file: HistoryFile = None) -> None:
    """Search again and say whether the numbers match; if not, the exit status is 1."""
    from msgspec import to_builtins

    from evidencelab.history.records import get_current_versions
    from evidencelab.study.summaries import run_diff
    from evidencelab.workers.pool import create_worker_pool

    store = _open_store(file)
    saved_run, saved_versions, installed_versions = (
        store.load_run(run),
        store.read_versions(run),
        get_current_versions(),
    )
    with show_progress() as report_progress:
        outcome = run_diff.verify_run(
            saved_run,
            executor_factory=create_worker_pool,
            progress=lambda fraction: report_progress(fraction, "Re-run"),
        )
    if as_json:
        versions = {"saved": saved_versions, "now": installed_versions}
        output.print_json(
            {"run": run, "matches": outcome.matches, **to_builtins(outcome), "versions": versions}
        )
    else:
        print(replace_control_characters(f"Run {run}. {outcome}"))
        rows = [
            (
                mismatch.model,
                mismatch.name,
                format_number(mismatch.saved, 9),
                format_number(mismatch.recomputed, 9),
            )
            for mismatch in outcome.mismatches
        ]
        if rows:
            output.print_table(("Model", "What", "Saved", "Now"), rows, text_column_count=2)
        for name in (
            name
            for name in installed_versions
            if saved_versions.get(name) != installed_versions[name]
        ):
            print(
                replace_control_characters(
                    f"{name} was {saved_versions.get(name)} and is now {installed_versions[name]}."
                )
            )
    if not outcome.matches:
        raise typer.Exit(EXIT_MISMATCH)


@commands.command()
def diff(
    first: RunNumber, others: RunNumbers, as_json: Json = False, file: HistoryFile = None
) -> None:
    """Print only what differs between runs, in data, settings and results."""
    from evidencelab.reports.tables.runs import build_difference_table, build_joint_ranking_table
    from evidencelab.study.summaries.run_diff import summarise_differences, validate_run_count

    validate_run_count(1 + len(others))
    store = _open_store(file)
    runs = [store.load_run(run) for run in (first, *others)]
    if as_json:
        output.print_json(summarise_differences(runs))
        return
    differences, ranking = build_difference_table(runs), build_joint_ranking_table(runs)
    if not differences.rows:
        print("Nothing differs.")
        return
    for table in filter(lambda table: table.rows, (differences, ranking)):
        rows = ([cell.text for cell in row.cells] for row in table.rows)
        text_column_count = sum(heading.align == "left" for heading in table.headings)
        output.print_table([heading.text for heading in table.headings], rows, text_column_count)
        print()
    print(*ranking.footnotes)


@commands.command()
def rename(run: RunNumber, name: str, as_json: Json = False, file: HistoryFile = None) -> None:
    """Name a run; an empty name removes it."""
    (store := _open_store(file, writable=True)).rename_run(run, name)
    _print_confirmation(store, [run], "Renamed", as_json)


@commands.command()
def note(run: RunNumber, text: str, as_json: Json = False, file: HistoryFile = None) -> None:
    """Replace a run's note."""
    (store := _open_store(file, writable=True)).set_note(run, text)
    _print_confirmation(store, [run], "Annotated", as_json)


@commands.command()
def star(
    runs: RunNumbers,
    remove: Annotated[bool, typer.Option("--remove", help="Take the star away.")] = False,
    as_json: Json = False,
    file: HistoryFile = None,
) -> None:
    """Mark runs as favourites."""
    (store := _open_store(file, writable=True)).set_starred(runs, not remove)
    _print_confirmation(store, runs, "Unstarred" if remove else "Starred", as_json)


@commands.command()
def tag(
    run: RunNumber,
    tags: Annotated[list[str], typer.Argument(metavar="TAG...")],
    remove: Annotated[bool, typer.Option("--remove", help="Take these tags away.")] = False,
    as_json: Json = False,
    file: HistoryFile = None,
) -> None:
    """Add tags to a run."""
    (store := _open_store(file, writable=True)).update_tags(
        run, () if remove else tags, tags if remove else ()
    )
    _print_confirmation(store, [run], "Changed the tags of", as_json)


@commands.command()
def delete(runs: RunNumbers, as_json: Json = False, file: HistoryFile = None) -> None:
    """Move runs to the trash."""
    (store := _open_store(file, writable=True)).delete_runs(runs)
    _print_confirmation(store, runs, "Moved to the trash:", as_json)


@commands.command()
def restore(runs: RunNumbers, as_json: Json = False, file: HistoryFile = None) -> None:
    """Take runs out of the trash."""
    (store := _open_store(file, writable=True)).restore_runs(runs)
    _print_confirmation(store, runs, "Restored", as_json)


@commands.command()
def empty_trash(as_json: Json = False, file: HistoryFile = None) -> None:
    """Remove the deleted runs permanently, and free their space."""
    removed_count = _open_store(file, writable=True).empty_trash()
    _print_result(
        {"removed": removed_count},
        f"Removed {format_count(removed_count, 'run')} permanently.",
        as_json,
    )


@commands.command()
def export(
    runs: RunNumbers,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The new history file.")],
    replace: Annotated[
        bool, typer.Option("--replace", help="Overwrite an earlier export.")
    ] = False,
    all_columns: Annotated[
        bool, typer.Option("--all-columns", help="Include unused columns and rows.")
    ] = False,
    as_json: Json = False,
    file: HistoryFile = None,
) -> None:
    """Write runs, with their data, to one file that a colleague can open or import."""
    from evidencelab.history.transfer import export_runs

    path, runs = export_runs(_open_store(file), runs, out, replace, all_columns), sorted(set(runs))
    scope = "the whole tables" if all_columns else "only the cells used"
    message = f"Exported {format_count(len(runs), 'run')}, with {scope}, to {path}."
    _print_result({"runs": runs, "file": str(path), "all_columns": all_columns}, message, as_json)


@commands.command("import")
def import_file(
    source: Annotated[Path, typer.Argument(metavar="FILE", help="A history file.")],
    as_json: Json = False,
) -> None:
    """Copy the runs of another history file into your own."""
    from evidencelab.history.transfer import import_runs

    renumbered = import_runs(_open_store(None), _open_store(source))
    lines = [
        f"Its run {source_number} is your run {imported_number}."
        for source_number, imported_number in renumbered.items()
    ]
    if as_json:
        output.print_json(
            [
                {"run": imported_number, "was": source_number}
                for source_number, imported_number in renumbered.items()
            ]
        )
    else:
        print("\n".join(lines) or "That file holds no runs.")


def _open_store(file: Path | None, writable: bool = False) -> Store:
    from evidencelab.history.store import Store
    from evidencelab.history.transfer import import_recovery_files

    if file is not None:
        return Store.open_existing(file, read_only=not writable)
    import_recovery_files(store := Store())
    return store


def _format_entry(entry: Entry) -> tuple[str, ...]:
    labels = " ".join(filter(None, (entry.name, *(f"[{tag}]" for tag in entry.tags))))
    run = f"{entry.number}{'*' * entry.starred}"
    winner = f"{entry.winner} ({entry.tie})" if entry.tied else entry.winner
    cells = (entry.date[:16], entry.data, entry.target, labels, winner)
    return run, *cells, format_percent(entry.probability)


def _print_confirmation(store: Store, runs: list[int], action: str, as_json: bool) -> None:
    message = f"{action} run{'s' * (len(runs) > 1)} {', '.join(map(str, runs))}."
    _print_result([store.get_entry(run).to_dict() for run in runs if as_json], message, as_json)


def _print_result(value: Any, message: str, as_json: bool) -> None:
    output.print_json(value) if as_json else print(replace_control_characters(message))
