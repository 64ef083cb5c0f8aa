"""The `curve` and `formula` families. Their terms are mean functions, and have no components."""

from collections.abc import Collection
from copy import replace
from functools import lru_cache

from evidencelab.data.design import Design
from evidencelab.errors import InputError
from evidencelab.models.curves.domain import validate_domain
from evidencelab.models.curves.inputs import CurveInputs
from evidencelab.models.curves.mean_function import MeanFunction
from evidencelab.models.curves.options import Constraint, CurveOptions, parse_curve_options
from evidencelab.models.terms.family import Family, FamilyOption, Term

CURVE_ENGINE = "curves"
SHAPE_PREFIX = "shape."
"""The name of a curve's hyperparameter is this, then the parameter's label."""


@lru_cache(maxsize=256)
def get_curve_options(term: Term) -> CurveOptions:
    items = ((option.key, option.value) for option in term.options)
    return parse_curve_options(items, is_named=term.family == CURVE.name)


def replace_curve_options(term: Term, options: CurveOptions) -> Term:
    """Return `term` with `options`, in their canonical form."""
    items = [FamilyOption(options.curve.name) if options.curve else FamilyOption("", options.text)]
    if options.by:
        items.append(FamilyOption("by", options.by))
    if options.shared:
        items.append(FamilyOption("shared", "/".join(options.shared)))
    items += [FamilyOption(item.name, item.format_value()) for item in options.constraints]
    return replace(term, options=tuple(items))


def is_curve_term(term: Term) -> bool:
    return term.family in (CURVE.name, FORMULA.name)


def pin_curve_parameter(term: Term, name: str, value: float) -> Term:
    """Return `term` with `name` pinned at `value`, or unchanged if it has no such parameter."""
    options = get_curve_options(term)
    constraints = {item.name: item for item in options.constraints}
    constraints[name] = Constraint(name, value, value)
    ordered = tuple(constraints[item] for item in options.names if item in constraints)
    return replace_curve_options(term, replace(options, constraints=ordered))


def build_mean_function(term: Term, design: Design, log_unit: float | None = None) -> MeanFunction:
    """Bind `term` to `design`, which may have further inputs. Raises InputError.

    `log_unit` is `Model.unit` for target=log, and otherwise None.
    """
    options = get_curve_options(term)
    if term.offsets:
        raise InputError("A curve cannot take log(x+offset) as its input; write it as a formula.")
    mean = MeanFunction(options, CurveInputs(options, design, term.inputs, term.logged), log_unit)
    validate_domain(mean)
    return mean


def _validate_options(term: Term) -> Term:
    if len(term.inputs or ()) > 1:
        raise InputError("A named curve takes one input; use by= for a category.")
    return replace_curve_options(term, get_curve_options(term))


def _get_columns(term: Term, available: Collection[str]) -> tuple[str, ...]:
    options = get_curve_options(term)
    names = [
        name
        for name in (() if options.curve else options.names)
        if name in available or name in options.formula.quoted_names
    ]
    return (*names, options.by) if options.by else tuple(names)


def _shadows_option(term: Term, key: str) -> bool:
    """A formula's parameter may have the name of a shared option, such as theta."""
    text = term.get_option("")
    return bool(text) and key in CurveOptions(text=str(text)).names


def _format_title(term: Term) -> str:
    options = get_curve_options(term)
    details = [f"by {options.by}"] if options.by else []
    if options.shared:
        details.append(f"shared {' and '.join(options.shared)}")
    details += [f"{item.name} = {item.format_value()}" for item in options.constraints]
    title = options.curve.title if options.curve else options.text
    return f"{title} ({'; '.join(details)})" if details else title


CURVE = Family(
    "curve",
    "Named curve",
    "A standard curve, such as Michaelis–Menten, a dose–response curve or a decay.",
    _format_title,
    build_components=lambda term, design, centre_rows: [],
    get_fixable_options=lambda term: (),
    validate_options=_validate_options,
    get_columns=_get_columns,
    engine=CURVE_ENGINE,
    allows_product=False,
)
FORMULA = replace(
    CURVE,
    name="formula",
    label="Formula",
    summary="A typed equation, whose parameters need no starting values.",
    uses_inputs=False,
    shadows_option=_shadows_option,
)
