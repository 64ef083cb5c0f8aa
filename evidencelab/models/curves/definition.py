"""A curve's expression, amplitudes and priors for given inputs, before `by=` expands them."""

import math
from collections.abc import Mapping
from copy import replace
from dataclasses import dataclass

from evidencelab.data.formulas.expression import (
    ONE,
    ZERO,
    Expression,
    apply_operator,
    create_number,
    create_symbol,
    find_amplitudes,
    remove_amplitudes,
    substitute_symbols,
)
from evidencelab.data.formulas.parser import (
    MAX_PARAMETERS,
    create_formula_error,
    parse_formula,
)
from evidencelab.errors import InputError
from evidencelab.models.curves.named_curves import NamedCurve
from evidencelab.models.curves.options import CurveOptions
from evidencelab.models.curves.priors import InputSummary, IntervalPrior, MagnitudePrior, Prior


@dataclass(frozen=True, eq=False)
class CurveDefinition:
    """`expression` is the mean on the scale of the design's target, in the fitted parameters.

    `priors` has the fitted parameters as keys, with None for an amplitude; those in `shared` are
    common to all levels. `equation` is the curve in the user's parameters, and `quantities` gives
    each of those, then each derived quantity, in terms of the fitted ones. The two sets of
    parameters differ only for a named curve with target=log.
    """

    expression: Expression
    priors: dict[str, Prior | None]
    shared: frozenset[str]
    equation: Expression
    quantities: dict[str, Expression]
    derived_names: tuple[str, ...] = ()
    exchangeable: tuple[tuple[str, ...], ...] = ()


def define_curve(
    options: CurveOptions, inputs: Mapping[str, InputSummary], log_unit: float | None = None
) -> CurveDefinition:
    """Define the curve on `inputs`, which is keyed by symbol: "x" for a named curve.

    With target=log, the design's target is `log_unit` · log y. A typed formula then models log y,
    as every other term does. A named curve still models y, so that its parameters keep their
    meaning, and only the noise becomes multiplicative.
    """
    formula, curve = options.formula, options.curve
    constants = {"pi": math.pi} | ({"x0": inputs["x"].origin} if curve else {})
    names = [name for name in options.names if name not in inputs and name not in constants]
    for name in (*options.shared, *(constraint.name for constraint in options.constraints)):
        if name not in names:
            raise InputError(f"“{name}” is not a parameter; choose from {', '.join(names)}.")
    if len(names) > MAX_PARAMETERS:
        message = f"A formula can have at most {MAX_PARAMETERS} parameters, not {len(names)}"
        raise create_formula_error(message, formula.text, formula.positions[names[MAX_PARAMETERS]])
    constants |= {item.name: item.low for item in options.constraints if item.is_pin}
    numbers = {name: create_number(constants[name]) for name in constants if name not in inputs}
    expression = substitute_symbols(formula.expression, numbers)
    priors: dict[str, Prior | None] = {name: None for name in names if name not in constants}
    ranges = {
        item.name: IntervalPrior(item.low, item.high)
        for item in options.constraints
        if not item.is_pin
    }
    if curve:
        priors |= {name: curve.priors[name](inputs["x"]) for name in priors if name in curve.priors}
    else:
        amplitudes = find_amplitudes(expression, [name for name in priors if name not in ranges])
        scales = [math.log(summary.values.std()) for summary in inputs.values()]
        prior = MagnitudePrior((*[0.0] * len(scales), *scales, *(-scale for scale in scales)))
        priors |= {name: prior for name in priors if name not in amplitudes}
    derived = {
        name: substitute_symbols(parse_formula(text, True).expression, numbers)
        for name, text in (curve.derived if curve else {}).items()
    }
    definition = CurveDefinition(
        expression,
        priors | ranges,
        frozenset(options.shared),
        expression,
        {name: create_symbol(name) for name in priors} | derived,
        tuple(derived),
        _get_exchangeable_groups(options),
    )
    if log_unit is None:
        return definition
    if curve:
        definition = _take_logarithm(definition, curve, inputs["x"])
    return replace(definition, expression=create_number(log_unit) * definition.expression)


def _get_exchangeable_groups(options: CurveOptions) -> tuple[tuple[str, ...], ...]:
    """Return the curve's groups, unless a constraint or `shared` distinguishes them."""
    groups = options.curve.exchangeable if options.curve else ()
    constrained = {constraint.name for constraint in options.constraints}
    patterns = {tuple(name in options.shared for name in group) for group in groups}
    return groups if len(patterns) == 1 and all(map(constrained.isdisjoint, groups)) else ()


def _take_logarithm(
    definition: CurveDefinition, curve: NamedCurve, x: InputSummary
) -> CurveDefinition:
    """Model log y by the log of the curve, in which the amplitudes are no longer linear.

    The log of a reference amplitude is an intercept. The others become ratios to the reference,
    which are shape parameters whose priors do not depend on the target's units.
    """
    expression, priors = definition.expression, dict(definition.priors)
    amplitudes = [name for name in curve.amplitudes if name in priors and priors[name] is None]
    if not amplitudes:
        return replace(definition, expression=apply_operator("log", expression))
    levels = [name for name in amplitudes if name not in curve.slopes]
    is_homogeneous = remove_amplitudes(expression, amplitudes) is ZERO
    shared_names = [name for name in amplitudes if name in definition.shared]
    references = [name for name in levels if name in shared_names or not shared_names]
    if not is_homogeneous or not references:
        raise InputError(
            f"With target=log, {curve.name} cannot have these of {', '.join(curve.amplitudes)} "
            "pinned, bounded or shared; pin them only at 0, give all of them values or ranges, or "
            "leave out target=log."
        )
    reference = references[0]
    fitted_names = {name: f"{name}/{reference}" for name in amplitudes} | {
        reference: f"log {reference}"
    }
    ratios = {name: create_symbol(fitted_names[name]) for name in amplitudes} | {reference: ONE}
    intercept = create_symbol(fitted_names[reference])
    values = {name: apply_operator("exp", intercept) * ratio for name, ratio in ratios.items()}
    for name in amplitudes:
        if name != reference:
            priors[name] = MagnitudePrior((-math.log(x.span) if name in curve.slopes else 0.0,))
    return replace(
        definition,
        expression=intercept + apply_operator("log", substitute_symbols(expression, ratios)),
        priors={fitted_names.get(name, name): prior for name, prior in priors.items()},
        shared=frozenset(fitted_names.get(name, name) for name in definition.shared),
        quantities={
            name: substitute_symbols(quantity, values)
            for name, quantity in definition.quantities.items()
        },
        exchangeable=(),
    )
