"""`el.load`, `el.example`, and conversion of the API's data arguments to `Table`."""

import os
from copy import replace
from typing import Any

import pandas as pd

from evidencelab.data.examples.registry import load_example
from evidencelab.data.readers import load as loader
from evidencelab.data.table import ImportSettings, Table
from evidencelab.errors import InputError


def load(source: str | os.PathLike[str] | pd.DataFrame, **options: Any) -> Table:
    """Read a file, or infer a DataFrame's column types. `options` are `ImportSettings` fields."""
    if isinstance(source, pd.DataFrame):
        return loader.load_frame(source, settings=ImportSettings(**options))
    return loader.load_file(os.fspath(source), ImportSettings(**options))


def example(name: str) -> Table:
    """Load the bundled example `name`, such as "nile" or "penguins"."""
    return load_example(name)


def to_table(data: Any, computed: Any = None) -> Table:
    """Convert `data`, and add the `computed` columns, given as for `ImportSettings`."""
    table = _convert_data(data)
    if not (added := ImportSettings(computed=computed).computed):
        return table
    formulas = (table.settings.computed or {}) | added
    return loader.set_computed_columns(table, replace(table.settings, computed=formulas))


def _convert_data(data: Any) -> Table:
    if isinstance(data, Table):
        return data
    if isinstance(data, str | os.PathLike):
        return load(data)
    if isinstance(data, dict):
        data = pd.DataFrame(data)
    if not isinstance(data, pd.DataFrame):
        raise InputError(
            "data must be a path, a DataFrame, a dict of columns or a table from el.load, "
            f"not {type(data).__name__}."
        )
    return loader.load_frame(data)
