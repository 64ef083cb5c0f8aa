"""Predicting new rows from a run."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from evidencelab.data.table import Table
from evidencelab.errors import InputError
from evidencelab.study.analyses.classifier_predictions import create_predictions, get_input_model
from evidencelab.study.averaging import AVERAGE
from evidencelab.study.prediction.new_rows import read_new_rows, select_rows_without_target
from evidencelab.study.prediction.predictions import Predictions
from evidencelab.study.run import Run


def predict_new_rows(
    run: Run, new_rows: Any = None, model: str | None = None, *, at_optimum: bool = False
) -> Predictions:
    """Predict from the model average, or from the `model` with this spec.

    `new_rows` is a DataFrame, a dict of columns, a table or a path, matched by column name.
    Without it, the rows of the run's own table that lack a target are predicted. For classes,
    `model` may also name a Bayes classifier, such as "bayes" or "bayes:shared".
    """
    model = model or AVERAGE
    if new_rows is None:
        return create_predictions(run, select_rows_without_target(run), model, at_optimum)
    if isinstance(new_rows, Mapping):
        new_rows = _to_frame(new_rows)
    if not isinstance(new_rows, pd.DataFrame | Table | str | os.PathLike):
        raise InputError(
            "new_rows must be a DataFrame, a dict of columns, a table or a path, "
            f"not {type(new_rows).__name__}."
        )
    rows, notes = read_new_rows(run, new_rows, get_input_model(run, model))
    if isinstance(new_rows, pd.DataFrame):
        rows.index = new_rows.index
    return create_predictions(run, rows, model, at_optimum, notes)


def _to_frame(columns: Mapping[str, Any]) -> pd.DataFrame:
    """Scalars in `columns` are broadcast to every row."""
    all_scalars = not any(np.ndim(values) for values in columns.values())
    try:
        return pd.DataFrame(dict(columns), index=[0] if all_scalars else None)
    except ValueError:
        shapes = {name: np.shape(values) for name, values in columns.items()}
        raise InputError(
            f"The columns of new_rows have shapes {shapes}; "
            "give each column one value, or one for every row."
        ) from None
