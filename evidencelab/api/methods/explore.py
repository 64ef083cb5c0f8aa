"""The evidence away from the optimum, as tables."""

from collections.abc import Mapping
from numbers import Real
from typing import TYPE_CHECKING

import numpy as np

from evidencelab.errors import InputError
from evidencelab.inference.numerics.blas_threads import limit_blas_threads
from evidencelab.models.spec import parse_positive_number
from evidencelab.models.terms.curve import SHAPE_PREFIX
from evidencelab.structs import to_keyed_dict
from evidencelab.study.exploration import coordinates, evaluators, evidence_grids, size_sweep
from evidencelab.study.exploration.scales import is_curve_shape
from evidencelab.study.result import ModelResult
from evidencelab.study.run import Run

if TYPE_CHECKING:
    import pandas as pd


def evaluate_evidence(
    run: Run, values: Mapping[str, float], model: str | None = None
) -> coordinates.Score:
    """Return the log evidence, fit and penalty of `model` (default: the best) at `values`.

    `values` maps hyperparameter names to numbers; the others stay at the optimum. Raises
    InputError for an unknown name.
    """
    fit = run.result.get_model(model)
    settings = list(coordinates.get_settings(fit.hyperparameters))
    for name, value in values.items():
        index = _find_hyperparameter_index(fit, name)
        is_signed = is_curve_shape(fit.hyperparameters[index]) and isinstance(value, Real)
        settings[index] = float(value) if is_signed else parse_positive_number(value, name)
    with limit_blas_threads():
        return evaluators.compute_score(run, fit.spec, tuple(settings))


def tabulate_profile(run: Run, name: str, model: str | None = None) -> pd.DataFrame:
    """Return the log evidence along hyperparameter `name`, with the free σ_w and σ_y optimised."""
    import pandas as pd

    fit = run.result.get_model(model)
    profile = evidence_grids.compute_evidence_profile(
        run, fit.spec, _find_hyperparameter_index(fit, name)
    )
    columns = {
        name: profile.settings,
        "log_evidence": profile.log_evidence,
        "penalty": profile.penalty,
    }
    return pd.DataFrame(columns, dtype=float)


def tabulate_surface(
    run: Run, across: str, up: str, model: str | None = None, whole: bool = False
) -> pd.DataFrame:
    """Return the log evidence with hyperparameter `across` as the columns and `up` as the index."""
    import pandas as pd

    fit = run.result.get_model(model)
    axes = _find_hyperparameter_index(fit, across), _find_hyperparameter_index(fit, up)
    surface = evidence_grids.compute_evidence_surface(run, fit.spec, *axes, whole)
    values = np.array(surface.log_evidence, dtype=float)
    return pd.DataFrame(values, pd.Index(surface.y, name=up), pd.Index(surface.x, name=across))


def tabulate_size_sweep(
    run: Run, family: str | None = None, model: str | None = None
) -> pd.DataFrame:
    """Return the gains over the constant model by degree (`family` "poly") or size ("rbf")."""
    import pandas as pd

    fit = run.result.get_model(model)
    sweep = size_sweep.compute_size_sweep(
        run, fit.spec, family or size_sweep.choose_default_family(fit)
    )
    return pd.DataFrame(map(to_keyed_dict, sweep.sizes)).astype({"bic": float}).set_index("size")


def _find_hyperparameter_index(fit: ModelResult, name: str) -> int:
    """`name` is like "sigma_y", or like "bandwidth (age)" if there is one per input."""
    hyperparameters = fit.hyperparameters
    names = [
        f"{hyperparameter.name} {hyperparameter.label.partition(' ')[2]}"
        if len(fit.get_hyperparameters(hyperparameter.name)) > 1
        else hyperparameter.name.removeprefix(SHAPE_PREFIX)
        for hyperparameter in hyperparameters
    ]
    if name not in names:
        remedy = f"choose from {', '.join(names)}" if names else "choose a model that has some"
        raise InputError(f"{fit.title} has no hyperparameter “{name}”; {remedy}.")
    return names.index(name)
