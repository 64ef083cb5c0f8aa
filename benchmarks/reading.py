"""Loading 1,000,000 x 10 tables, against pandas.read_csv with an explicit dialect.

Pass --no-pyarrow to measure an installation without that extra.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

if "--no-pyarrow" in sys.argv:
    sys.modules["pyarrow"] = None

import numpy as np
import pandas as pd

from benchmarks.timing import format_duration, measure_best_time, print_heading, print_row
from evidencelab.data.readers.load import load_file, load_frame, preview_file
from evidencelab.data.statistics.summary import summarise_columns

ROW_COUNT, ROUND_COUNT = 1_000_000, 5


def main():
    rng = np.random.default_rng(0)
    numbers = pd.DataFrame(rng.normal(0, 50, (ROW_COUNT, 10)).round(4)).add_prefix("x")
    mixed = numbers.assign(
        x0=pd.date_range("2020-01-01", periods=ROW_COUNT, freq="min"),
        x1=rng.choice(["north", "south", "east", "west"], ROW_COUNT),
        x2=numbers["x2"].mask(rng.random(ROW_COUNT) < 0.01),
    )
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "table.csv")
        print_heading("1,000,000 × 10 CSV", "`el.load`", "`pandas.read_csv`", "Ratio")
        for name, frame, dialect in (
            ("Numbers", numbers, {}),
            ("Decimal commas", numbers, {"sep": ";", "decimal": ","}),
            ("A text identifier", numbers.assign(x0=[f"S{row}" for row in range(ROW_COUNT)]), {}),
            ("Times, levels, blanks", mixed, {}),
        ):
            frame.to_csv(path, index=False, **dialect)
            # Interleaved, so that background load affects both equally.
            loaders = partial(load_file, path), partial(pd.read_csv, path, **dialect)
            times = [
                [measure_best_time(job, budget_seconds=0)[0] for job in loaders]
                for _ in range(ROUND_COUNT)
            ]
            load_seconds, pandas_seconds = np.min(times, axis=0)
            print_row(
                name,
                format_duration(load_seconds),
                format_duration(pandas_seconds),
                f"{load_seconds / pandas_seconds:.2f}",
            )
        print()
        print_heading("On the same size of table", "Time")
        for name, job in (
            ("The import preview", partial(preview_file, path)),
            ("Typing a DataFrame", partial(load_frame, numbers)),
            ("Summarising every column", partial(summarise_columns, load_file(path))),
        ):
            print_row(name, format_duration(measure_best_time(job)[0]))


if __name__ == "__main__":
    main()
