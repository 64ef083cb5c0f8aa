"""Diagnosis of the rows in which a curve is undefined."""

import numpy as np

from evidencelab.arrays import Floats, create_rng, split_rows
from evidencelab.data.formulas.expression import (
    Program,
    create_symbol,
    format_expression,
    substitute_symbols,
)
from evidencelab.errors import InputError
from evidencelab.models.curves.mean_function import MeanFunction

DRAW_COUNT = 2_000
"""The number of prior draws among which one must give a finite mean."""


def describe_domain_error(mean: MeanFunction, x: Floats, values: Floats) -> str | None:
    """Name the first subexpression that makes the mean at `values` non-finite, if there is one.

    The result is a clause, such as "log(dose) is infinite where dose = 0".
    """
    rows = np.flatnonzero(~np.isfinite(mean.compute_mean(x, values)))
    if not len(rows):
        return None
    program, symbols = Program([mean.definition.expression]), mean.bind_symbols(x[rows[:1]], values)
    results = {
        node: np.asarray(result).item()
        for node, result in zip(program.nodes, program.evaluate_nodes(symbols), strict=True)
    }
    node = mean.definition.expression
    while invalid := [operand for operand in node.operands if not np.isfinite(results[operand])]:
        node = invalid[0]
    labels = mean.inputs.labels
    names = {symbol: create_symbol(label) for symbol, label in labels.items()}
    location = " and ".join(
        f"{label} = {np.asarray(symbols[symbol]).item():g}" for symbol, label in labels.items()
    )
    state = "undefined" if np.isnan(results[node]) else "infinite"
    return f"{format_expression(substitute_symbols(node, names))} is {state} where {location}"


def create_domain_error(mean: MeanFunction, x: Floats, shapes: Floats) -> InputError:
    """Create the error for a curve that no parameters make finite, from one example `shapes`."""
    values = np.append(np.ones(mean.amplitude_count), shapes)
    reason = describe_domain_error(mean, x, values) or "its values are too large"
    remedy = "change the formula or give its parameters ranges" if mean.shape_count else "change it"
    if mean.options.curve:
        remedy = "choose another curve"
    return InputError(f"The curve cannot be computed: {reason}; {remedy}, or exclude such rows.")


def validate_domain(mean: MeanFunction) -> None:
    """Raise InputError unless some draw from the prior is finite at each input's extremes."""
    extremes = [
        index
        for summary in mean.inputs.summaries.values()
        for index in (
            summary.values.argmin(),
            summary.values.argmax(),
            abs(summary.values).argmin(),
        )
    ]
    x = mean.design.x
    x = x[[*extremes, *range(0, len(x), 1 + len(x) // 100)]]
    # Separate levels take the same value, or all of them would rarely be valid in one draw.
    levels = np.empty((DRAW_COUNT, len(mean.parameters)))
    rng = create_rng()
    for indices in mean.indices.values():
        levels[:, indices] = rng.random((DRAW_COUNT, 1))
    levels = levels[:, mean.amplitude_count :]
    levels[0] = 0.75
    for draws in split_rows(DRAW_COUNT if mean.shape_count else 1, 1, 50):
        shapes = mean.compute_prior_quantiles(levels[draws])
        values = np.hstack((np.ones((len(shapes), mean.amplitude_count)), shapes))
        if np.isfinite(mean.compute_mean(x, values)).all(axis=1).any():
            return
    raise create_domain_error(mean, x, mean.compute_prior_quantiles(levels[0]))
