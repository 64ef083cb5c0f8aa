"""Options that several commands share.

A new shared option is one field of an option group, named like its field of `Settings` or
`ImportSettings`. The study options form three groups so that `--help` can list a command's own
options between them.
"""

import inspect
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

from evidencelab.errors import InputError

if TYPE_CHECKING:
    from evidencelab.data.table import ImportSettings, Table
    from evidencelab.study.settings import Settings

File = Annotated[Path, typer.Argument(metavar="FILE", help="A data file.")]
RunNumber = Annotated[int, typer.Argument(metavar="RUN", help="A run's number in the history.")]
Json = Annotated[bool, typer.Option("--json", help="Print strict JSON.")]
NoSave = Annotated[bool, typer.Option("--no-save", help="Do not save the run to the history.")]


def _to_row_indices(row_numbers: list[int] | None) -> list[int]:
    return sorted({number - 1 for number in row_numbers or ()})


class ColumnOptions(NamedTuple):
    target: Annotated[
        str | None,
        typer.Option(metavar="COL", help="The column to predict [default: last measurement]."),
    ] = None
    inputs: Annotated[
        list[str] | None,
        typer.Option(
            "--input", metavar="COL", help="An input; repeat for more [default: all usable]."
        ),
    ] = None
    target_type: Annotated[
        str | None,
        typer.Option(
            metavar="TYPE", help="continuous, binary, count or category [default: detected]."
        ),
    ] = None
    trials: Annotated[
        str | None, typer.Option(metavar="COL", help="The trials, if the target counts successes.")
    ] = None
    exposure: Annotated[
        str | None, typer.Option(metavar="COL", help="The column that a count is proportional to.")
    ] = None
    groups: Annotated[
        list[str] | None,
        typer.Option(
            "--group",
            metavar="COL",
            help='A column of group labels; repeat for more, "" for none [default: detected].',
        ),
    ] = None


class PreprocessingOptions(NamedTuple):
    logged: Annotated[
        list[str] | None,
        typer.Option("--log", metavar="COL", help="Use the logarithm of this input."),
    ] = None
    excluded_rows: Annotated[
        list[int] | None,
        typer.Option(
            "--exclude",
            metavar="ROW",
            min=1,
            callback=_to_row_indices,
            help="Leave out this row, counted from 1.",
        ),
    ] = None


class WeightOptions(NamedTuple):
    weights: Annotated[
        str | None, typer.Option(metavar="COL", help="A column of relative precisions.")
    ] = None
    errors: Annotated[
        str | None, typer.Option(metavar="COL", help="A column of standard errors.")
    ] = None


class ListingOptions(NamedTuple):
    all_models: Annotated[
        bool, typer.Option("--all-models", help="List every variant, not one row per candidate.")
    ] = False
    trail: Annotated[
        bool, typer.Option("--trail", help="List what the search tried, and each step's gain.")
    ] = False


class ReadingOptions(NamedTuple):
    sheet: Annotated[
        str | None, typer.Option(metavar="NAME", help="A workbook's sheet, or its number.")
    ] = None
    encoding: Annotated[
        str | None, typer.Option(metavar="NAME", help="Such as utf-8 or cp1252.")
    ] = None
    delimiter: Annotated[
        str | None, typer.Option(metavar="CHAR", help="A character, tab or space.")
    ] = None
    decimal: Annotated[str | None, typer.Option(metavar="MARK", help="point or comma.")] = None
    header_row: Annotated[
        int | None, typer.Option(metavar="N", help="The row of names; 0 if none.")
    ] = None
    date_order: Annotated[
        str | None, typer.Option(metavar="ORDER", help="day-first, month-first or year-first.")
    ] = None
    kinds: Annotated[
        list[str] | None,
        typer.Option("--kind", metavar="COL=KIND", help="numeric, date, category or identifier."),
    ] = None
    missing: Annotated[
        list[str] | None,
        typer.Option(
            metavar="CODES", help="Missing-value codes, such as 9999,-99; none keeps every number."
        ),
    ] = None
    stack: Annotated[
        bool | None,
        typer.Option(
            "--stack/--no-stack", help="Stack replicates that lie side by side [default: detected]."
        ),
    ] = None
    skip_hidden: Annotated[
        bool | None, typer.Option("--skip-hidden", help="Leave out a workbook's hidden rows.")
    ] = None
    computed: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=FORMULA", help="Add a column, such as ratio=a/b; repeat for more."
        ),
    ] = None


def expand_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Expose the fields of each `NamedTuple` parameter of `command` to typer as options.

    The options take the position of the group in `--help`, and `command` receives the group.
    """
    groups: dict[str, Any] = {}
    parameters: list[inspect.Parameter] = []
    for parameter in inspect.signature(command).parameters.values():
        group = parameter.annotation
        if isinstance(group, type) and issubclass(group, tuple):
            groups[parameter.name] = group
            parameters += (
                field.replace(kind=parameter.kind, annotation=group.__annotations__[name])
                for name, field in inspect.signature(group).parameters.items()
            )
        else:
            parameters.append(parameter)

    def invoke_command(**arguments: Any) -> None:
        values = {name: group(*map(arguments.pop, group._fields)) for name, group in groups.items()}
        command(**arguments, **values)

    invoke_command.__name__, invoke_command.__doc__ = command.__name__, command.__doc__
    invoke_command.__annotations__ = {}  # typer then takes them from the signature
    vars(invoke_command)["__signature__"] = inspect.Signature(parameters)
    return invoke_command


def parse_assignments(items: Sequence[str] | None, option: str, example: str) -> dict[str, str]:
    """Parse the NAME=VALUE `items` of a repeated `option`. NAME may contain an equals sign."""
    assignments = {}
    for item in items or ():
        name, _, value = item.rpartition("=")
        if not name:
            raise InputError(f"{option} “{item}” has no equals sign; write it like {example}.")
        assignments[name] = value
    return assignments


def build_settings(*groups: NamedTuple, **values: Any) -> Settings:
    """Combine the fields of `groups` with `values`. None leaves a setting at its default."""
    from evidencelab.study.settings import Settings

    for group in groups:
        values |= group._asdict()
    fields: dict[str, Any] = {
        name: tuple(value) if isinstance(value, list) else value
        for name, value in values.items()
        if value is not None
    }
    if "groups" in fields:
        fields["groups"] = tuple(filter(None, fields["groups"]))
    return Settings(**fields)


def build_import_settings(reading: ReadingOptions) -> ImportSettings:
    from evidencelab.data.table import ImportSettings

    values = reading._asdict()
    values["kinds"] = parse_assignments(reading.kinds, "--kind", "site=category")
    return ImportSettings(**values)


def read_table(file: Path, reading: ReadingOptions) -> Table:
    from evidencelab.data.readers.load import load_file

    return load_file(file, build_import_settings(reading))
