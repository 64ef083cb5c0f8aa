"""The registry of bundled examples. Listing them does not import pandas."""

import csv
from collections.abc import Callable
from copy import replace
from dataclasses import dataclass
from functools import partial
from importlib.resources import files

import numpy as np

from evidencelab.data.examples.synthetic import (
    SYNTHETIC_DATASETS,
    Points,
    Simulation,
    SyntheticDataset,
)
from evidencelab.data.table import Table
from evidencelab.errors import InputError


@dataclass(frozen=True)
class Example:
    key: str
    title: str
    description: str
    credit: str
    build_table: Callable[[], Table]
    get_thumbnail_points: Callable[[], Points]
    models: tuple[str, ...] | None = None
    """The specs to compare; None for the default candidates."""
    focus: str | None = None
    """The spec to select initially; None for the best model."""
    view: str = "fit"
    """The "tab" or "tab/view" to show with `focus`."""
    simulation: Simulation | None = None
    groups: tuple[str, ...] | None = None
    """The columns with the group role; None to detect them."""

    @property
    def target(self) -> str | None:
        """The column to model; None for the default target."""
        return self.simulation.columns[1] if self.simulation else None

    @property
    def generated(self) -> bool:
        return self.simulation is not None


def _read_csv_text(key: str) -> str:
    return (files("evidencelab.resources") / f"examples/{key}.csv").read_text("utf-8")


def _load_bundled_table(key: str, **units: str) -> Table:
    from evidencelab.data.readers.load import load_text

    table = load_text(_read_csv_text(key))
    columns = tuple(replace(column, unit=units.get(column.name, "")) for column in table.columns)
    return replace(table, columns=columns)


def _read_thumbnail_points(
    key: str, x_column: str | None = None, y_column: str | None = None
) -> Points:
    """Return `x_column` (by default the row index) and `y_column` (by default the last)."""
    names, *rows = csv.reader(_read_csv_text(key).splitlines())
    y_index = names.index(y_column) if y_column else -1
    points = [
        (row[names.index(x_column)] if x_column else index, row[y_index])
        for index, row in enumerate(rows)
        if row[y_index]
    ]
    x, y = np.array(points, dtype=float).T
    return x, y


def _create_synthetic_example(dataset: SyntheticDataset) -> Example:
    simulation = dataset.simulation

    def build_table() -> Table:
        import pandas as pd

        from evidencelab.data.readers.load import load_frame

        x, y = simulation.generate_points()
        target = np.take(simulation.classes, y.astype(int)) if simulation.classes else y
        return load_frame(pd.DataFrame(dict(zip(simulation.columns, (x, target), strict=True))))

    return Example(
        dataset.key,
        dataset.title,
        dataset.description,
        "Generated with a fixed seed",
        build_table,
        simulation.generate_points,
        dataset.models,
        dataset.focus,
        dataset.view,
        simulation,
    )


EXAMPLES: dict[str, Example] = {
    example.key: example
    for example in (
        Example(
            "co2",
            "Carbon dioxide at Mauna Loa",
            "Weekly carbon dioxide in the air above Hawaii, from 1958 to 2001. "
            "A slow rise and a yearly cycle compete to set the bandwidth.",
            "Keeling and Whorf, Scripps Institution of Oceanography; public domain",
            partial(_load_bundled_table, "co2", co2="ppm"),
            partial(_read_thumbnail_points, "co2"),
        ),
        Example(
            "nile",
            "Flow of the Nile",
            "The yearly flow of the Nile at Aswan, from 1871 to 1970. "
            "It drops just before 1900, as a step describes better than any smooth curve.",
            "Cobb 1978; public domain",
            partial(_load_bundled_table, "nile", volume="10⁸ m³"),
            partial(_read_thumbnail_points, "nile"),
        ),
        Example(
            "penguins",
            "Palmer penguins",
            "The body mass of 344 penguins of three species, with their bills and flippers. "
            "It mixes numbers with categories, and some cells are blank.",
            "Gorman, Palmer Station LTER; Horst and Hill; CC0",
            partial(_load_bundled_table, "penguins"),
            partial(_read_thumbnail_points, "penguins", "flipper_length_mm"),
        ),
        Example(
            "concrete",
            "Strength of concrete",
            "The compressive strength of 1,030 samples of concrete, by recipe and age. "
            "Its eight inputs act on different scales, which rewards one bandwidth for each.",
            "Yeh 1998, UCI Machine Learning Repository, doi:10.24432/C5PK67; CC BY 4.0",
            partial(_load_bundled_table, "concrete", age="days", compressive_strength="MPa"),
            partial(_read_thumbnail_points, "concrete", "cement"),
        ),
        Example(
            "rain",
            "Rain in Seattle",
            "Will it rain tomorrow, given today's weather, from 2012 to 2015? "
            "The target is yes or no, so each model predicts a probability.",
            "NOAA, through vega-datasets (seattle-weather); public domain",
            partial(
                _load_bundled_table,
                "rain",
                precipitation="mm",
                temp_max="°C",
                temp_min="°C",
                wind="m/s",
            ),
            partial(_read_thumbnail_points, "rain", "temp_max", "precipitation"),
        ),
        Example(
            "grunfeld",
            "Investment by firm",
            "The yearly investment of 11 US firms from 1935 to 1954, in 1947 dollars. "
            "Each firm is measured 20 times, so its rows form a group.",
            "Grunfeld, as recreated by Kleiber and Zeileis 2008; public domain",
            partial(_load_bundled_table, "grunfeld"),
            partial(_read_thumbnail_points, "grunfeld", "value"),
            groups=("firm",),
        ),
        *map(_create_synthetic_example, SYNTHETIC_DATASETS),
    )
}


def load_example(key: str) -> Table:
    """Load the example named `key`. Raises InputError if it is not in `EXAMPLES`."""
    if key not in EXAMPLES:
        raise InputError(f"There is no example “{key}”; choose from {', '.join(EXAMPLES)}.")
    return replace(EXAMPLES[key].build_table(), name=key)


def find_example(table: Table) -> Example | None:
    """Return the example that `table` was loaded from, or None."""
    return None if table.path else EXAMPLES.get(table.name)
