"""The effects of each level of a group, as a DataFrame."""

import pandas as pd

from evidencelab.errors import InputError
from evidencelab.selection.group_effects import estimate_group_effects
from evidencelab.study.run import Run


def tabulate_group_effects(run: Run, model: str | None = None, level: float = 0.95) -> pd.DataFrame:
    """Return each level's random intercept and slopes, with intervals of probability `level`.

    The columns are group, term, level, mean, low and high. Raises InputError if `model` has none.
    """
    if not 0 < level < 1:
        raise InputError(f"level must be between 0 and 1, not {level}.")
    if not (effects := estimate_group_effects(run.get_predictor(model), level)):
        spec = run.result.get_model(model).spec
        raise InputError(
            f"{spec} has no random intercepts or slopes; choose a model with group(…)."
        )
    frames = [pd.DataFrame(vars(item)).rename(columns={"levels": "level"}) for item in effects]
    return pd.concat(frames, ignore_index=True)
