"""The results of named curves and formulas, and the inversion of a model."""

from collections.abc import Sequence

import pandas as pd

from evidencelab.errors import InputError
from evidencelab.inference.prediction import Band
from evidencelab.reports.tables.curves import select_level_model
from evidencelab.study.analyses.curves.parameters import (
    CurveSummary,
    select_curve_model,
    summarise_curve,
)
from evidencelab.study.analyses.curves.sharing import Sharing, compare_sharing
from evidencelab.study.prediction.inversion import invert_model
from evidencelab.study.run import Run


def tabulate_inversion(
    run: Run,
    values: Sequence[float],
    model: str | None = None,
    level: float = 0.95,
    band: Band | None = None,
) -> pd.DataFrame:
    """Find the input that gives each of the target's `values`, or each probability if binary.

    `model` is a spec with one numeric input (default: the best), or "average". The columns are the
    target, any categories (a row for each level), `estimate`, `lower`, `upper` and `reason`. The
    numbers are NaN if a value is out of range or has several solutions, and a bound is infinite
    if it lies beyond the data. The interval has probability `level`; it includes the noise of one
    measurement unless `band` is "function".
    """
    return invert_model(run, values, model, level, band).to_frame()


def tabulate_correlations(
    run: Run, model: str | None = None, *, least_squares: bool = False
) -> pd.DataFrame:
    """Return the correlations of a curve's parameters: posterior, or of `least_squares`.

    `model` is a spec (default: the best with a curve).
    """
    summary = _get_summary(run, model)
    matrix = summary.least_squares_correlations if least_squares else summary.correlations
    labels = list(summary.parameters)
    return pd.DataFrame(list(matrix), labels, labels, dtype=float)


def format_equation(run: Run, model: str | None = None) -> str:
    """Return the fitted equation of `model` (default: the best with a curve), a line per level."""
    return "\n".join(_get_summary(run, model).equations)


def get_sharing(run: Run, model: str | None = None) -> Sharing:
    """Rank every choice of shared and separate parameters for `model` (default: the best with by=).

    The result has the answer as `sentence`, the ranked `choices`, and for each of its `parameters`
    the probability that it differs between the levels.
    """
    return compare_sharing(run, select_level_model(run, model))


def _get_summary(run: Run, model: str | None) -> CurveSummary:
    summary = summarise_curve(run, select_curve_model(run, model).spec)
    if not summary.equations:
        raise InputError(f"{summary.notes[0].removesuffix('.')}; name another model.")
    return summary
