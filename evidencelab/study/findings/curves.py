"""The finding of a named curve or a formula: its direction and its main parameters."""

import numpy as np

from evidencelab.arrays import Floats
from evidencelab.formatting import format_list
from evidencelab.models.curves.mean_function import MeanFunction
from evidencelab.study.analyses.curves.draws import get_curve_draws
from evidencelab.study.analyses.curves.parameters import summarise_curve
from evidencelab.study.findings.contrasts import LEVEL, Estimate
from evidencelab.study.findings.wording import VERBS, format_estimate
from evidencelab.study.run import Run

MAX_PARAMETERS, MAX_LEVELS, MAX_DRAWS, DIRECTION_STEPS = 3, 3, 400, 24
PHRASES = {
    "michaelis_menten": ("a saturating Michaelis–Menten curve", "Vmax", "K"),
    "hill": ("a saturating Hill curve", "Vmax", "K"),
    "logistic4": ("a four-parameter logistic curve", "ec50", "hill"),
    "logistic5": ("a five-parameter logistic curve", "ec50", "hill"),
    "exp_growth": ("an exponential curve", "rate"),
    "exp_decay": ("an exponential approach to a plateau", "half_life", "plateau"),
    "biexponential": ("a sum of two exponentials", "half_life1", "half_life2"),
    "power": ("a power law", "exponent"),
    "logistic_growth": ("a logistic growth curve", "capacity", "midpoint"),
    "gompertz": ("a Gompertz growth curve", "capacity", "inflection"),
    "gaussian_peak": ("a Gaussian peak", "centre", "height", "fwhm"),
    "lorentzian_peak": ("a Lorentzian peak", "centre", "height", "fwhm"),
    "sine": ("a sine wave", "period", "amplitude"),
    "step": ("a step", "change", "jump"),
    "hinge": ("two joined lines", "change", "slope_before", "slope_after"),
}
"""For a named curve, its noun phrase and then the parameters that the finding quotes."""


def describe_curve_effect(run: Run, spec: str) -> str:
    """Return the predicate for the first curve of model `spec`; "" if it has no posterior."""
    if not (curves := get_curve_draws(run, spec)):
        return ""
    mean = curves[0].mean
    curve_name = mean.options.curve.name if mean.options.curve else ""
    phrase, *names = PHRASES.get(curve_name, (f"the curve {curve_name or mean.options.text}",))
    pairs = zip(mean.quantities, summarise_curve(run, spec).rows, strict=False)
    by_name: dict[str, list[tuple[int | None, Estimate]]] = {}
    for quantity, row in pairs:
        estimate = Estimate(row.mean, row.low, row.high)
        by_name.setdefault(quantity.name, []).append((quantity.level, estimate))
    names = [name for name in names or by_name if name in by_name][:MAX_PARAMETERS]
    inputs = format_list(list(mean.inputs.labels.values()))
    sign = _find_direction(mean, curves[0].values[:: -(-len(curves[0].values) // MAX_DRAWS)])
    if curve_name == "step" and len(by_name) == len(mean.quantities) and "change" in by_name:
        jump, (change, limits) = by_name["jump"][0][1], format_estimate(by_name["change"][0][1])
        if jump.sign:
            size, interval = format_estimate(jump.multiply_by(jump.sign))
            position = f"{inputs} = {change} ({limits})"
            return f"{VERBS[jump.sign]} by {size} ({interval}) in a step at {position}"
    if curve_name == "power" and sign and len(by_name.get("exponent", ())) == 1:
        exponent, interval = format_estimate(by_name["exponent"][0][1])
        return f"{'grows' if sign > 0 else 'falls'} as {inputs}^{exponent} ({interval})"
    text = (
        f"{VERBS[sign]} with {inputs} along {phrase}" if sign else f"follows {phrase} in {inputs}"
    )
    text += f" for each {mean.options.by}" * bool(mean.levels)
    # With a value for each level, one parameter already fills the sentence.
    names = names[:1] if names and len(by_name[names[0]]) > 1 else names
    values = [_format_parameter(mean, name, by_name[name]) for name in names]
    return f"{text}, with {format_list(values)}" if values else text


def _format_parameter(
    mean: MeanFunction, name: str, estimates: list[tuple[int | None, Estimate]]
) -> str:
    if len(estimates) > MAX_LEVELS:
        means = [estimate.mean for _, estimate in estimates]
        return f"{name} from {format_estimate(Estimate(max(means), min(means), max(means)))[1]}"
    texts = [
        "{} ({})".format(*format_estimate(estimate))
        + ("" if level is None else f" for “{mean.levels[level]}”")
        for level, estimate in estimates
    ]
    return f"{name} = {format_list(texts)}"


def _find_direction(mean: MeanFunction, draws: Floats) -> int:
    """Return ±1 if the curve of one input is credibly monotone in every level, and otherwise 0."""
    design = mean.design
    if len(mean.inputs.names) != 1 or not mean.is_continuous:
        return 0
    column = design.get_column_indices(list(mean.inputs.names.values()))[0]
    by_columns = design.get_column_indices([mean.options.by] if mean.options.by else [])
    level_rows = np.unique(design.x[:, by_columns], axis=0, return_index=True)[1]
    x = design.x[level_rows].repeat(DIRECTION_STEPS, axis=0)
    grid = np.quantile(design.x[:, column], np.linspace(0, 1, DIRECTION_STEPS))
    x[:, column] = np.tile(grid, len(level_rows))
    with np.errstate(all="ignore"):
        steps = np.diff(mean.compute_mean(x, draws).reshape(len(draws), -1, DIRECTION_STEPS))
    for sign in (1, -1):
        is_monotone = (sign * steps >= 0).all(axis=(1, 2)) & steps.any(axis=(1, 2))
        if is_monotone.mean() >= (1 + LEVEL) / 2:
            return sign
    return 0
