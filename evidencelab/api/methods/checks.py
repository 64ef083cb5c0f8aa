"""A model's checks and coefficients, as DataFrames."""

import pandas as pd
from msgspec import to_builtins

from evidencelab.errors import InputError
from evidencelab.structs import to_keyed_dict
from evidencelab.study.analyses.checks import run_model_checks
from evidencelab.study.analyses.classification import compute_rootogram, has_counts
from evidencelab.study.analyses.coefficients import compute_model_coefficients
from evidencelab.study.run import Run
from evidencelab.study.search.cures import list_model_cures


def tabulate_checks(run: Run, model: str | None = None) -> pd.DataFrame:
    """Return one row per check of the spec `model` (default: the best), indexed by name.

    `passed` is missing where a check does not apply. `rows` holds row indices, counted from 0.
    `cures` holds the specs to add in response to a failure.
    """
    frame = pd.DataFrame([to_keyed_dict(check) for check in run_model_checks(run, model).checks])
    cures = list_model_cures(run, model)
    frame["cures"] = [
        [cure.spec for cure in cures.get(name, ()) if cure.spec] for name in frame["name"]
    ]
    return frame.astype({"passed": "boolean", "p_value": float}).set_index("name")


def tabulate_coefficients(run: Run, model: str | None = None, level: float = 0.95) -> pd.DataFrame:
    """Return each term's posterior mean, credible interval at `level` and least-squares estimate.

    `model` is a spec (default: the best). Raises InputError if it has no coefficients. With another
    likelihood, `least_squares` is the maximum-likelihood estimate. Classes and counts add `ratio`
    and its bounds, and a category is indexed by level and term.
    """
    summary = compute_model_coefficients(run, model, level)
    if not summary.rows:
        raise InputError(f"{summary.notes[0].removesuffix('.')}; name another model.")
    frame = pd.DataFrame(to_builtins(summary.rows))
    index = ["level", "term"] if "level" in frame else "term"
    return frame.set_index(index).drop(columns="spread").astype(float)


def tabulate_rootogram(run: Run, model: str | None = None) -> pd.DataFrame:
    """Return the observed and expected frequencies of the counts from `low` to `high`.

    Raises InputError if the target is not a count.
    """
    if not has_counts(run):
        raise InputError(
            f"“{run.result.setup.target}” is not read as a count; set the target type to count."
        )
    return pd.DataFrame(to_builtins(compute_rootogram(run, model).bins))
