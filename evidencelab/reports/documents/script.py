"""Generation of a Python script that reproduces a run through the public API."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from copy import replace
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import UNSET

from evidencelab import __version__
from evidencelab.data.censoring import get_censoring
from evidencelab.data.readers.load import load_file, load_frame
from evidencelab.data.table import ImportSettings, Table
from evidencelab.errors import InputError
from evidencelab.figures.builders.registry import FIGURES
from evidencelab.figures.styling.editing import describe_figure_style
from evidencelab.files import get_extension, write_file
from evidencelab.models.spec import parse_spec
from evidencelab.spreadsheets import escape_formula
from evidencelab.structs import to_keyed_dict
from evidencelab.study.figure_style import get_run_style
from evidencelab.study.prediction.error_costs import ErrorCosts, get_error_costs
from evidencelab.study.prediction.forecast import get_forecast_settings
from evidencelab.study.preparation import prepare_study
from evidencelab.study.privacy.redaction import (
    find_used_cells,
    list_used_columns,
    redact_result,
    redact_table,
    select_columns,
)
from evidencelab.study.run import Run
from evidencelab.study.settings import Settings

_LINE_WIDTH = 96
_KEYWORD_COMMENTS = {"excluded_rows": "counted from 0", "priors": "relative; 1 where not given"}
_DTYPES = {"f": "float64", "M": "datetime64[us]"}


@dataclass(frozen=True)
class _Source:
    """The script `lines` that define `table`, and the (name, content) of any data `copy`."""

    lines: list[str]
    copy: tuple[str, bytes] | None = None


def save_script(run: Run, path: str | Path) -> Path:
    """Write a script that reproduces `run` to `path`, a .py file; return its path.

    The script contains no directory name. It reads the run's source file if that is unchanged and
    in the directory of `path`, and otherwise a copy of the used cells, which is written there.
    """
    get_extension(path, ["py"])
    script_path = Path(path).expanduser().resolve()
    source = _reference_source_file(run, script_path) or _create_data_copy(run, script_path)
    if source.copy:
        copy_path, content = script_path.with_name(source.copy[0]), source.copy[1]
        # An identical copy may be a saved run's source by now, which write_file refuses to replace.
        if not (copy_path.is_file() and copy_path.read_bytes() == content):
            write_file(copy_path, content)
    return write_file(path, _generate_script(run, source, script_path.stem))


def _generate_script(run: Run, source: _Source, stem: str) -> str:
    settings = _get_effective_settings(run)
    keywords = {
        name: None if value is UNSET else value for name, value in to_keyed_dict(settings).items()
    }
    keywords["target_type"] = settings.get_target_type()
    keywords["groups"] = settings.groups or ()
    del keywords["revision"]  # a script uses the latest numerical methods
    del keywords["search"], keywords["variants"]  # named models are never searched
    if variants := [
        item for item in settings.variants or () if item.spec in (settings.models or ())
    ]:
        keywords["variants"] = [to_keyed_dict(item) for item in variants]
    run_name = "a comparison" if run.number is None else f"run {run.number}"
    scores = (
        f"#   {_format_literal(model.spec)}: {model.max_log_evidence:.4f}"
        for model in run.result.models
    )
    lines = [
        f'"""Repeats {run_name} of EvidenceLab {__version__}."""',
        "",
        "from pathlib import Path",
        "",
        "import evidencelab as el",
        *(["import pandas as pd"] if source.copy else []),
        "",
        "here = Path(__file__).resolve().parent",
        *source.lines,
        "",
        *_format_call("result = el.compare", "table", keywords),
        *_format_error_costs(run),
        *_format_forecast(run),
        "",
        "print(result.verdict)",
        "print(result.to_frame().to_string(index=False))",
        "",
        "# Expect these values of max_log_evidence:",
        *scores,
        *_format_figure_styles(run, stem),
    ]
    return "\n".join(lines) + "\n"


def _format_forecast(run: Run) -> list[str]:
    if not (settings := get_forecast_settings(run)):
        return []
    model, level = _format_literal(settings.model), f"level={settings.level!r}"
    return [
        f"forecast = result.forecast({settings.horizon}, model={model}, {level})",
        f"print(forecast.to_frame({level}).to_string(index=False))",
    ]


def _format_error_costs(run: Run) -> list[str]:
    if (costs := get_error_costs(run)) == ErrorCosts():
        return []
    return [
        f"result.set_error_costs(false_positive_cost={costs.false_positive!r}, "
        f"false_negative_cost={costs.false_negative!r})"
    ]


def _format_figure_styles(run: Run, stem: str) -> list[str]:
    """Format the calls that restore the run's style, and save each figure that has its own."""
    style, lines = get_run_style(run), []
    specs = [model.spec for model in run.result.models]
    model_names = {spec: name for spec, name in style.model_names.items() if spec in specs}
    if shared := {k: v for k, v in (("font", style.font), ("model_names", model_names)) if v}:
        lines += ["", *_format_call("result.style_figure", '"fit"', shared)]
    for name, figure_style in style.figures.items():
        if name in FIGURES and FIGURES[name].is_applicable(run):
            figure = FIGURES[name].build(run, styled=False)
            if changes := describe_figure_style(figure_style, figure):
                argument, file_name = _format_literal(name), _format_literal(f"{stem}-{name}.pdf")
                lines += ["", *_format_call("result.style_figure", argument, changes)]
                lines.append(f"result.save_figure({argument}, here / {file_name})")
    return lines


def _get_effective_settings(run: Run) -> Settings:
    """Return the run's settings without the models that failed or were cancelled."""
    result, original_settings = run.result, redact_result(run).settings
    fitted_specs = {parse_spec(model.spec) for model in result.models}
    settings = replace(
        original_settings,
        models=tuple(
            spec for spec in original_settings.models or () if parse_spec(spec) in fitted_specs
        ),
        priors={
            spec: prior
            for spec, prior in original_settings.priors.items()
            if parse_spec(spec) in fitted_specs
        },
    )
    if settings.models == original_settings.models:
        return settings
    # Missing values in a removed model's inputs excluded those rows from every model.
    rows = prepare_study(run.table, settings, result.setup.get_repeat_policy()).rows
    dropped_rows = np.setdiff1d(rows, run.study.rows).tolist()
    return replace(
        settings, excluded_rows=tuple(sorted({*original_settings.excluded_rows, *dropped_rows}))
    )


def _matches_run_data(table: Table, run: Run) -> bool:
    kinds = {column.name: column.kind for column in table.columns}
    return all(
        kinds.get(name) == run.table.get_column(name).kind
        and table.frame[name].equals(run.table.frame[name])
        for name in list_used_columns(run)
    )


def _reference_source_file(run: Run, script: Path) -> _Source | None:
    if run.table.path is None:
        return None
    if not (file := Path(run.table.path)).is_file() or file.parent != script.parent:
        return None
    settings = select_columns(run.table, list_used_columns(run)).settings
    try:
        if not _matches_run_data(load_file(file, settings), run):
            return None
    except InputError:
        return None
    import_options = to_keyed_dict(settings)
    options = {
        name: value for name, value in import_options.items() if value not in (None, {}, UNSET)
    }
    return _Source(_format_call("table = el.load", f"here / {_format_literal(file.name)}", options))


def _create_data_copy(run: Run, script: Path) -> _Source:
    """Export the used cells as CSV with formulas escaped; the script reverses the escaping."""
    table = redact_table(run.table, find_used_cells([run]))
    formulas = table.settings.computed or {}
    frame = table.frame.drop(columns=list(formulas))
    types = {name: _DTYPES.get(column.dtype.kind, "category") for name, column in frame.items()}
    escaped, restore_maps = frame.copy(deep=False), {}
    for name in (name for name, dtype in types.items() if dtype == "category"):
        levels = frame[name].cat.categories
        escaped_levels = {
            level: _escape_level(level) for level in levels if _escape_level(level) != level
        }
        escaped[name] = frame[name].cat.rename_categories(escaped_levels)
        if escaped_levels:
            restore_maps[name] = {
                escaped_level: level for level, escaped_level in escaped_levels.items()
            }
    for name in frame:  # A detection limit is written as in the source, so that it is parsed again.
        if (directions := get_censoring(run.table, name)) is not None:
            text = np.array(["", ">", "<"])[directions] + frame[name].map("{:.17e}".format)
            escaped[name], types[name] = text.where(frame[name].notna()), "str"
    header = [escape_formula(name) for name in frame.columns]
    content = escaped.to_csv(index=False, header=header, lineterminator="\r\n").encode()
    # The content hash in the name prevents overwriting a different file.
    file = f"{script.stem}-data-{hashlib.sha256(content).hexdigest()[:8]}.csv"
    options: dict[str, Any] = {"header": 0, "names": list(types), "na_values": [""]}
    options["keep_default_na"] = False
    if texts := {name: "str" for name, dtype in types.items() if dtype in ("category", "str")}:
        options["dtype"] = texts
    lines = _format_call("table = pd.read_csv", f"here / {_format_literal(file)}", options)
    if restore_maps:
        lines.append(f"table = table.replace({_format_literal(restore_maps)})")
    lines.append(f"table = table.astype({_wrap_literal(types, 0)})")
    # The copy's values are final, so no missing-value code may be detected again.
    inferred = load_frame(frame, settings=ImportSettings(missing=())).columns
    inferred_kinds = {(item.name, item.kind) for item in inferred if types[item.name] != "str"}
    required_kinds = ((name, run.table.get_column(name).kind) for name in types)
    kinds = dict(pair for pair in required_kinds if pair not in inferred_kinds)
    kinds |= {name: kind for name, kind in table.settings.kinds.items() if name in formulas}
    optional = {"kinds": kinds, "computed": formulas}
    keywords = {"missing": [], **{name: value for name, value in optional.items() if value}}
    lines += _format_call("table = el.load", "table", keywords)
    return _Source(lines, (file, content))


def _escape_level(level: str) -> str:
    """Escape formulas; double a leading apostrophe to avoid collisions with escaped levels."""
    return f"'{level}" if level.startswith("'") else escape_formula(level)


def _format_call(call_prefix: str, first_argument: str, keywords: Mapping[str, Any]) -> list[str]:
    if not keywords:
        return [f"{call_prefix}({first_argument})"]
    lines = [f"{call_prefix}(", f"    {first_argument},"]
    for name, value in keywords.items():
        comment = f"  # {_KEYWORD_COMMENTS[name]}" if name in _KEYWORD_COMMENTS else ""
        lines.append(f"    {name}={_wrap_literal(value, 4)},{comment}")
    return [*lines, ")"]


def _format_items(value: Any) -> Iterable[str]:
    if isinstance(value, Mapping):
        return (f"{_format_literal(key)}: {_format_literal(item)}" for key, item in value.items())
    return map(_format_literal, value)


def _format_literal(value: Any) -> str:
    """Format a scalar, list, tuple or mapping as a single-line Python literal."""
    if isinstance(value, str):
        text = str(value)
        return json.dumps(text, ensure_ascii=False) if text.isprintable() else repr(text)
    if isinstance(value, Mapping | list | tuple):
        opening, closing = "{}" if isinstance(value, Mapping) else "[]"
        return opening + ", ".join(_format_items(value)) + closing
    return repr(value.item() if isinstance(value, np.generic) else value)


def _wrap_literal(value: Any, indent: int) -> str:
    """Format `value` as a literal, wrapping a long list or dict at `_LINE_WIDTH`."""
    literal = _format_literal(value)
    if len(literal) < _LINE_WIDTH - 30 or isinstance(value, str):
        return literal
    margin = " " * (indent + 3)
    lines = [margin]
    for item in _format_items(value):
        if len(lines[-1]) + len(item) > _LINE_WIDTH and lines[-1] != margin:
            lines.append(margin)
        lines[-1] += f" {item},"
    return "\n".join([literal[0], *lines, " " * indent + literal[-1]])
