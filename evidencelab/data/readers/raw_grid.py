"""The untyped grid that the text and workbook readers return."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import pandas as pd

from evidencelab.data.parsing.cells import FormatConventions
from evidencelab.data.readers.cell_classes import Row
from evidencelab.data.readers.header_detection import Layout
from evidencelab.data.readers.header_rows import MergedRanges
from evidencelab.data.table import ImportSettings


@dataclass(frozen=True)
class Body:
    frame: pd.DataFrame
    """All rows from `Layout.first_data_row`, with columns numbered from 0."""
    layout: Layout
    """The layout of `frame`, which gains a blank name if the rows start with row names."""
    notes: tuple[str, ...] = ()
    comments: Sequence[Row] = ()
    """The comment lines that were removed from between the rows."""
    hidden_rows: Collection[int] = ()
    """Index labels of `frame`."""
    hidden_columns: Collection[int] = ()


@dataclass(frozen=True)
class RawGrid:
    head: list[Row]
    """The first rows, including any preamble and header."""
    read_body: Callable[[Layout, FormatConventions], Body]
    detected: ImportSettings
    sheets: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    merged_ranges: MergedRanges = ()
