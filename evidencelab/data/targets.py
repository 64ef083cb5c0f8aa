"""Rating of numeric columns as candidates for the default target."""

import re
from enum import IntEnum

import numpy as np

from evidencelab.arrays import Floats
from evidencelab.data.parsing.identifier_detection import (
    CONSTANT_REASON,
    EMPTY_REASON,
    has_identifier_name,
)
from evidencelab.data.table import Column
from evidencelab.data.tokens import split_words

MAX_EXAMINED_ROWS = 5_000
MIN_COUNTER_ROWS = 5

_CODE_NAME = re.compile(
    r"(.* )?(code|zip|zipcode|postcode|fips|id)( ?\d+)?|[spi]id|(id|seq) ?(no|nr|num)"
    r"|(subj?|pt|pat|person|indiv|individual|user|animal|rat|mouse|dog|chick|child|tree|plant"
    r"|litter|fam|family|hh|household|firm|cluster|centre|center|site|batch|block|plot|stratum"
    r"|strata|group|pair|rep|replicate|trial|study|unit|case|item|sample|run|state|county|country"
    r"|region|district) ?(id|no|nr|num|number|)"
)
_COVARIATE_NAME = re.compile(
    r"(.* )?(year|yr)|month|day|week|quarter|date|period|wave|visit|session|occasion|season"
    r"|lat|latitude|lon|long|longitude|sex|gender|male|female|treat|treatment|trt|dose"
    r"|age|nobs|trials|weights|wgt|.{3,}(sq|squared)"
)


class Suitability(IntEnum):
    MEASUREMENT = 0
    COVARIATE = 1
    """A calendar field, a coordinate, a squared term, a design factor or a group's label."""
    MOSTLY_BLANK = 2
    COUNTER = 3
    CODE = 4
    CONSTANT = 5


def rate_target(column: Column, values: Floats) -> Suitability:
    """Rate `column` from its `values` (NaN for a blank), sampling to bound the time."""
    if column.exclusion_reason in (CONSTANT_REASON, EMPTY_REASON):
        return Suitability.CONSTANT
    stride = len(values) // MAX_EXAMINED_ROWS + 1
    blank_fraction = np.isnan(values[::stride]).mean()
    head = values[:MAX_EXAMINED_ROWS]
    head = head[~np.isnan(head)]
    words = split_words(column.name)
    is_integral = not (np.nan_to_num(np.append(head, values[::stride])) % 1).any()
    if is_integral and (has_identifier_name(column.name) or _is_named_code(words, head)):
        return Suitability.CODE
    if is_integral and _is_counter(head):
        return Suitability.COUNTER
    if blank_fraction > 0.5:
        return Suitability.MOSTLY_BLANK
    if has_covariate_name(column) or _is_design_factor(head) or _is_group_label(head):
        return Suitability.COVARIATE
    return Suitability.MEASUREMENT


def has_covariate_name(column: Column) -> bool:
    return bool(_COVARIATE_NAME.fullmatch(split_words(column.name)))


def _is_named_code(words: str, values: Floats) -> bool:
    return bool(_CODE_NAME.fullmatch(words)) and len(np.unique(values)) > 2 and values.min() >= 0


def _is_counter(values: Floats) -> bool:
    """Whether integer `values` count the rows, the rows within each group, or the groups."""
    if len(values) < MIN_COUNTER_ROWS:
        return False
    steps = np.diff(values)
    if (steps == -1).all() or np.mean(steps == 1) >= 0.9:
        return True
    if len(values) < 12 or np.ptp(values) < 2:
        return False
    restarts = (steps <= 0) & (values[1:] == values.min())
    if ((steps == 1) | restarts).all() and np.mean(steps == 1) >= 0.5:
        return True
    # A count in sorted order also rises by 0 or 1, so groups must be many or of equal size.
    counts = np.unique(values, return_counts=True)[1]
    is_grouped = np.ptp(counts) == 0 or (len(counts) >= 10 and values[0] == 1)
    return bool(((steps == 0) | (steps == 1)).all() and is_grouped)


def _is_group_label(values: Floats) -> bool:
    """Whether each of many values fills one run of rows, without the column being sorted."""
    steps = np.diff(values)
    run_count = np.count_nonzero(steps) + 1
    is_sorted = (steps >= 0).all() or (steps <= 0).all()
    return not is_sorted and 6 <= len(np.unique(values)) == int(run_count) <= len(values) / 3


def _is_design_factor(values: Floats) -> bool:
    """Whether three or more levels are replicated, in runs or in a cycle.

    A level such as a control may have a multiple of the others' replicates.
    """
    levels, counts = np.unique(values, return_counts=True)
    replicate_count = counts.min()
    if len(levels) < 3 or replicate_count < 2 or (counts % replicate_count).any():
        return False
    if np.median(counts) > replicate_count:  # The counts of a sorted outcome can divide by chance.
        return False
    runs = values[np.append(True, np.diff(values) != 0)]
    is_cyclic = (runs[len(levels) :] == runs[: -len(levels)]).all()
    # A table joined to its own copy repeats every column, with few replicates of many levels.
    return bool(is_cyclic and len(levels) <= 4 * replicate_count)
