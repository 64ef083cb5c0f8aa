"""Detection of identifiers and other columns that are unusable as inputs."""

import re
from collections.abc import Sequence
from itertools import takewhile

import numpy as np
import pandas as pd

from evidencelab.data.parsing.limits import MAX_LEVELS
from evidencelab.data.table import Kind
from evidencelab.data.tokens import split_words

CONSTANT_REASON, EMPTY_REASON = "it is constant", "it is empty"

_UNNAMED = re.compile(
    r"column \d+|unnamed: ?\d+(\.\d+)?|\.\.\.\d+|level_\d+|__index_level_\d+__", re.IGNORECASE
)
_IDENTIFIER_NAME = re.compile(
    r"(.* )?(id|uid|uuid|identifier|key)|id( .*)?"
    r"|(row|record|subject|patient|participant|respondent|serial|customer|order|student)"
    r" ?(id|no|nr|num|number|names?|)"
)
_COUNTER_NAME = re.compile(
    r"(.* )?(no|nr|num|number|index|idx)|i|obs|observation|case|sample|specimen|run|item|entry"
    r"|line|seq|sn|s n|rec|person|plot|unit|"
)


def find_index_columns(names: Sequence[str]) -> set[str]:
    """Return the leading unnamed columns, where pandas and R write a row index."""
    unnamed = set(takewhile(_UNNAMED.fullmatch, names))
    return unnamed if len(unnamed) < len(names) else set()


def has_identifier_name(name: str) -> bool:
    return bool(_IDENTIFIER_NAME.fullmatch(split_words(name)))


def is_identifier(name: str, values: pd.Series, *, is_index: bool = False) -> bool:
    """Whether `values` label rows. `is_index` marks a result of `find_index_columns`."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        value_count, level_count = values.count(), len(values.cat.categories)
        return level_count == value_count >= 3 or level_count > max(20, value_count / 2)
    # A dose or a day can also be 1, 2, 3, so an integer column must have a matching name too.
    is_named_identifier = has_identifier_name(name)
    if not (
        is_index
        or is_named_identifier
        or _COUNTER_NAME.fullmatch(split_words(name))
        or name == "column 1"
    ):
        return False
    numbers = values.dropna().to_numpy()
    if numbers.dtype != float or numbers.size < 3 or (numbers % 1).any():
        return False
    if is_index:
        return True  # Filtering leaves gaps in an index, and resampling or joining repeats it.
    distinct_count = len(pd.unique(numbers))
    if is_named_identifier:
        return distinct_count >= max(3, numbers.size / 2) or distinct_count > 20
    return distinct_count == numbers.size and bool(np.ptp(numbers) < 1.5 * distinct_count)


def get_exclusion_reason(kind: Kind, values: pd.Series) -> str:
    """Return why the column is not a default input ("it is constant"), or "" if usable."""
    is_text = isinstance(values.dtype, pd.CategoricalDtype)
    is_blank = pd.isna(values.array)
    blank_count = np.count_nonzero(is_blank)
    if blank_count == len(values):
        return EMPTY_REASON
    if kind is Kind.IDENTIFIER:
        is_row_number = not is_text and values.max() - values.min() == len(values) - 1
        return "it is a row number" if is_row_number else "it is an identifier"
    present_values = (values.cat.codes if is_text else values).to_numpy()
    present_values = present_values[~is_blank] if blank_count else present_values
    if (present_values[:100] == present_values[0]).all() and (
        present_values == present_values[0]
    ).all():
        return CONSTANT_REASON
    if blank_count > len(values) / 2:
        return "it is mostly empty"
    if is_text and len(values.cat.categories) > MAX_LEVELS:
        return f"it has more than {MAX_LEVELS:,} levels"
    return ""
