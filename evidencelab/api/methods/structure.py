"""The terms of an `additive` model, as DataFrames."""

import pandas as pd

from evidencelab.structs import to_keyed_dict
from evidencelab.study.analyses.structure import get_structure
from evidencelab.study.run import Run


def tabulate_terms(run: Run, model: str | None = None) -> pd.DataFrame:
    """Return each candidate term's `kind`, `inputs`, `probability` and `variance_share`.

    `model` is a spec (default: the best additive model). The largest share comes first. Raises
    InputError if `model` does not average over terms.
    """
    frame = pd.DataFrame(map(to_keyed_dict, get_structure(run, model).terms))
    return frame.assign(kind=frame["kind"].map(str)).drop(columns="in_structure")


def tabulate_input_terms(run: Run, model: str | None = None) -> pd.DataFrame:
    """Return each input's probabilities of `no_effect`, a `straight` one and a `curved` one.

    They concern main effects only; `straight` is the term of a category or a group.
    """
    return pd.DataFrame(map(to_keyed_dict, get_structure(run, model).inputs)).set_index("name")


def get_most_probable_structure(run: Run, model: str | None = None) -> str:
    """Return the most probable sum of terms of the additive `model`, as an ordinary spec."""
    return get_structure(run, model).spec
