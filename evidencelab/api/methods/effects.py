"""The effect of one input, for Python users."""

import numpy as np
import pandas as pd

from evidencelab.data.table import Kind
from evidencelab.inference.numerics.blas_threads import limit_blas_threads
from evidencelab.study.averaging import AVERAGE
from evidencelab.study.exploration.curves import PlotModel
from evidencelab.study.exploration.effect_curves import compute_effects, get_input
from evidencelab.study.run import Run


def tabulate_effect(run: Run, name: str, model: str | None = AVERAGE) -> pd.DataFrame:
    """Return the prediction along the input `name`, averaged over the rows' other inputs.

    The columns are `name`, "mean", and the 95% bounds "lower" and "upper", in the target's units:
    a probability for classes, and a rate with an exposure. Three or more classes add a "class"
    column. `model` is a spec (default: the model average). Raises InputError for an unknown `name`
    or `model`.
    """
    with limit_blas_threads():
        plot_model = PlotModel(run, model or AVERAGE)
        (effect,), _ = compute_effects(plot_model, [get_input(plot_model, name)])
    arrays = map(np.ravel, (effect.curve.mean, *effect.curve.function))
    frame = pd.DataFrame(dict(zip(("mean", "lower", "upper"), arrays, strict=True)))
    grid = np.resize(effect.grid, len(frame))
    values = pd.Index(grid)
    if effect.input.levels:
        values = pd.Index(effect.input.levels)[grid.astype(int)]
    elif effect.input.kind is Kind.DATE:
        values = pd.to_datetime(np.round(grid * 86_400), unit="s")
    frame.insert(0, name, values, allow_duplicates=True)
    if plot_model.target.has_level_curves:
        classes = np.repeat(plot_model.target.levels, len(effect.grid))
        frame.insert(frame.shape[1], "class", classes, allow_duplicates=True)
    return frame
