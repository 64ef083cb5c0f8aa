"""The candidates and the trail of the automatic search, as DataFrames."""

from collections.abc import Iterable, Mapping
from dataclasses import astuple, fields
from typing import Any

import msgspec
import pandas as pd

from evidencelab.errors import InputError
from evidencelab.study.run import Run
from evidencelab.study.search.trail import TrailStep, list_trail
from evidencelab.study.settings import Variant


def tabulate_candidates(run: Run) -> pd.DataFrame:
    """Return each candidate's summed `probability`, its `best` spec and its number of variants."""
    rows = [
        (candidate.name, candidate.probability, candidate.best.spec, len(candidate.models))
        for candidate in run.result.candidates
    ]
    frame = pd.DataFrame(rows, columns=["candidate", "probability", "best", "variant_count"])
    return frame.astype({"probability": float}).set_index("candidate")


def tabulate_trail(run: Run) -> pd.DataFrame:
    """Return the search's steps in the order tried; it is empty if there was no search.

    A step made `spec` from `parent` by `change`. `gain` is the change in integrated log evidence,
    and NaN if either model has none.
    """
    columns = [field.name for field in fields(TrailStep)]
    frame = pd.DataFrame(list(map(astuple, list_trail(run.result))), columns=columns)
    return frame.astype({"gain": float, "round_index": int})


def parse_variants(variants: Iterable[Mapping[str, Any]]) -> tuple[Variant, ...]:
    """Convert the `variants` of an exported script. Raises InputError for an invalid entry."""
    try:
        parsed = msgspec.convert(list(variants), tuple[Variant, ...])
    except msgspec.ValidationError as error:
        raise InputError(f"variants has an invalid entry: {error}.") from None
    for variant in parsed:
        if not 0 <= variant.prior <= 1:
            raise InputError(
                f"The prior of {variant.spec} in variants must be from 0 to 1, not {variant.prior}."
            )
    return parsed
