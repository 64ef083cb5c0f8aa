"""Detection of columns that label groups of rows, such as subjects or batches."""

import re

import numpy as np

from evidencelab.arrays import Integers
from evidencelab.data.table import HIDDEN_REASON, Column, Kind, Table
from evidencelab.data.tokens import split_words

MIN_ROWS_PER_LEVEL = 1.5
MIN_TEXT_LEVELS = MIN_PANEL_LEVELS = 5
MAX_BLANK_FRACTION = 0.2
MAX_IMBALANCE = 0.4

_SUFFIX = r"( ?(id|no|nr|num|number|code))?"
_INDIVIDUAL_NAME = re.compile(
    rf"(subject|subj|participant|patient|person|individual|respondent){_SUFFIX}|(.* )?id"
)
_CLUSTER_NAME = re.compile(
    r"(run|batch|lot|plot|subplot|block|group|cluster|site|centre|center|school|classroom|clinic"
    r"|hospital|lab|operator|rater|animal|rat|mouse|dog|chick|litter|tree|plant|plate|cage|tank"
    rf"|herd|wafer){_SUFFIX}"
)
_PANEL_NAME = re.compile(
    r"(firm|company|store|state|county|country|region|district|town|village|station|household"
    r"|mother|sire|dam|pig|cow|sheep|horse|bird|fish|nest|brood|seed|clone|strain|genotype|variety"
    r"|worker|teacher|student|pupil|player|team|judge|item|device|machine|specimen|sample|rail"
    rf"|field|farm|lake|pond|transect|quadrat|study|donor|doctor){_SUFFIX}"
)
"""With few values, these names also suit ordinary variables."""


def is_group_column(table: Table, column: Column) -> bool:
    """Whether `column` has the name of a grouping, and labels that repeat.

    The labels must be whole numbers, unless they name individuals or are too many for a category.
    A column whose kind the user set is never detected.
    """
    words = split_words(column.name)
    is_individual = bool(_INDIVIDUAL_NAME.fullmatch(words))
    is_panel = column.kind is Kind.NUMERIC and bool(_PANEL_NAME.fullmatch(words))
    if (
        not (is_individual or is_panel or _CLUSTER_NAME.fullmatch(words))
        or column.kind is Kind.DATE
    ):
        return False
    if column.name in table.settings.kinds or column.exclusion_reason == HIDDEN_REASON:
        return False
    cells = table.frame[column.name].dropna()
    labels = np.asarray(cells.unique())
    if len(cells) < (1 - MAX_BLANK_FRACTION) * len(table.frame) or column.unit:
        return False
    if not 2 <= len(labels) <= len(cells) / MIN_ROWS_PER_LEVEL:
        return False
    if is_panel and not _is_balanced(cells.value_counts().to_numpy()):
        return False
    if cells.dtype.kind == "f":
        return bool(labels.min() >= 0 and not (labels % 1).any())
    if column.exclusion_reason or (is_individual and len(labels) >= MIN_TEXT_LEVELS):
        return True
    return all(str(label).isdecimal() for label in labels)


def _is_balanced(row_counts: Integers) -> bool:
    """Labels have similar numbers of rows, whereas a count, such as of fish, has rare values."""
    is_even = row_counts.std() < MAX_IMBALANCE * row_counts.mean()
    return bool(len(row_counts) >= MIN_PANEL_LEVELS and row_counts.mean() >= 3 and is_even)
