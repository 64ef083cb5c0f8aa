"""Blanking of the numbers that are not measurements: infinities and missing-value codes."""

from collections.abc import Sequence
from copy import replace

import numpy as np
from msgspec import UNSET

from evidencelab.arrays import Floats
from evidencelab.data.parsing.cells import FormatConventions, ParsedColumn
from evidencelab.data.parsing.identifier_detection import has_identifier_name
from evidencelab.data.parsing.missing_codes import find_outlying_codes
from evidencelab.data.tokens import format_cell, quote_text
from evidencelab.formatting import format_count, format_list


def mask_invalid_numbers(
    name: str, parsed: ParsedColumn, conventions: FormatConventions
) -> ParsedColumn:
    numbers = parsed.values.to_numpy()
    low, high = np.fmin.reduce(numbers), np.fmax.reduce(numbers)
    if np.isinf(low) or np.isinf(high):
        rows = np.flatnonzero(np.isinf(numbers))
        note = (
            f"{quote_text(name)} has {format_count(rows.size, 'infinite value')} (first in row "
            f"{rows[0] + 1}), left blank because no model can fit infinity."
        )
        finite = replace(
            parsed, values=parsed.values.mask(np.isinf(numbers)), notes=(*parsed.notes, note)
        )
        return mask_invalid_numbers(name, finite, conventions)
    if (option := conventions.settings.missing) is not UNSET:
        codes = [code for code in option if not isinstance(code, str)]
        return _mask_codes(name, parsed, codes, "as requested")
    if fitted_column := conventions.fitted_columns.get(name):
        parsed = _mask_codes(
            name,
            parsed,
            fitted_column.missing_codes or (),
            "being a code outside the fitted values",
        )
    if (declared := conventions.declared_codes.get(name)) and not _is_counter(numbers):
        parsed = _mask_codes(name, parsed, sorted(declared), "as the file declares")
    if fitted_column or parsed.cell_format or has_identifier_name(name):
        return parsed
    if parsed.missing_codes:
        numbers = parsed.values.to_numpy()
        low, high = np.fmin.reduce(numbers), np.fmax.reduce(numbers)
    reason = "being a common code far outside the other values; set missing to none to keep it"
    return _mask_codes(name, parsed, find_outlying_codes(numbers, low, high), reason)


def _is_counter(numbers: Floats) -> bool:
    """Whether `numbers` rise in equal steps, so that a 0 or a 99 among them is no code."""
    steps = np.diff(numbers)
    return bool(steps.size > 2 and steps[0] > 0 and np.allclose(steps, steps[0]))


def _mask_codes(
    name: str, parsed: ParsedColumn, codes: Sequence[float], reason: str
) -> ParsedColumn:
    if not codes:
        return parsed
    numbers = parsed.values.to_numpy()
    with np.errstate(over="ignore"):
        is_code = np.isin(numbers, [*codes, *(np.float32(code) for code in codes if code % 1)])
    if not is_code.any():
        return parsed
    found_codes = np.unique(numbers[is_code]).tolist()
    note = (
        f"In {quote_text(name)}, {format_codes(found_codes)} "
        f"({format_count(int(is_code.sum()), 'cell')}, first in row {is_code.argmax() + 1}) "
        f"{'was' if len(found_codes) == 1 else 'were'} read as missing, {reason}."
    )
    return replace(
        parsed,
        values=parsed.values.mask(is_code),
        notes=(*parsed.notes, note),
        missing_codes=(*parsed.missing_codes, *found_codes),
    )


def format_codes(codes: Sequence[float]) -> str:
    texts = [format_cell(code if code % 1 == 0 else float(f"{code:.7g}")) for code in codes]
    return format_list([text.replace("-", "−") for text in texts])
