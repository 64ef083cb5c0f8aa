"""A fitted model written as an equation, with numbers for its coefficients."""

import math
import re
from collections.abc import Sequence

from evidencelab.data.input_encoding import format_log_label
from evidencelab.data.target_type import TargetType
from evidencelab.formatting import format_prose_number
from evidencelab.models.spec import parse_spec
from evidencelab.models.terms.family import Term
from evidencelab.models.terms.group import GROUP
from evidencelab.selection.coefficients import Coefficient
from evidencelab.study.analyses.curves.response import format_response
from evidencelab.study.result import ModelResult
from evidencelab.study.run import Run

MAX_TERMS, MAX_ARGUMENTS, MAX_CLASSES, DIGITS = 12, 4, 4, 4
FUNCTION_NAMES = {"periodic": "cycle", "matern12": "ar"}
PARAMETRIC_FAMILIES = ("constant", "linear", "poly")


def format_equations(run: Run, fit: ModelResult, rows: Sequence[Coefficient]) -> list[str]:
    """Write `fit`, which has no curve term, with one equation per class of a category target.

    A term without coefficients in `rows` is f(…), and a group's effect is u[…].
    """
    spec, setup = parse_spec(fit.structure.spec if fit.structure else fit.spec), run.result.setup
    symbols = [
        " × ".join(_format_symbol(run, leaf) for leaf in term.leaves)
        for term in spec.terms
        if not all(
            leaf.family in PARAMETRIC_FAMILIES[: None if rows else 1] for leaf in term.leaves
        )
    ]
    response = format_response(setup, spec.log_target)
    rows_by_response = {response: list(rows)}
    if setup.target_type is TargetType.CATEGORY and setup.target_levels:
        reference, *levels = setup.target_levels
        rows_by_response = {
            f"log(P({level})/P({reference}))": [row for row in rows if row.level == level]
            for level in (levels[:MAX_CLASSES] if rows else ["class"])
        }
    equations = [
        f"{response} = {_format_sum(level_rows, symbols)}"
        for response, level_rows in rows_by_response.items()
    ]
    return [*equations, *_format_power_law(setup.target, rows if spec.log_target else (), symbols)]


def _format_symbol(run: Run, leaf: Term) -> str:
    design = run.study.design
    if leaf.family == GROUP.name:
        return f"u[{', '.join(leaf.inputs or design.groups)}]"
    names, offsets = leaf.inputs or design.default_inputs, leaf.log_offsets
    labels = [format_log_label(n, offsets[n]) if n in offsets else n for n in names]
    arguments = ", ".join(
        labels if len(labels) <= MAX_ARGUMENTS else [*labels[:2], "…", labels[-1]]
    )
    if leaf.family == "linear":
        item = design.inputs[design.names.index(names[0])] if names[0] in design.names else None
        return f"b[{arguments}]" if item and item.levels else f"b·{arguments}"
    return f"{FUNCTION_NAMES.get(leaf.variant, 'f')}({arguments})"


def _format_sum(rows: Sequence[Coefficient], symbols: Sequence[str]) -> str:
    has_intercept = bool(rows) and rows[0].term_scale is None
    terms = [format_prose_number(rows[0].mean, DIGITS) if has_intercept else "b₀"]
    for row in rows[has_intercept:]:
        factor = re.sub(r"^(.*): (.*) \(vs .*\)$", r"[\1 = \2]", row.term)  # a level's indicator
        sign = "−" if row.mean < 0 else "+"
        terms.append(f"{sign} {format_prose_number(abs(row.mean), DIGITS)} × {factor}")
    terms += [f"+ {symbol}" for symbol in symbols]
    if len(terms) > MAX_TERMS:
        terms[MAX_TERMS - 1 :] = [f"+ {len(terms) - MAX_TERMS + 1:,} more terms"]
    return " ".join(terms)


def _format_power_law(
    target: str, rows: Sequence[Coefficient], symbols: Sequence[str]
) -> list[str]:
    """Rewrite a straight line of the log target on one logged input."""
    match = len(rows) == 2 and re.fullmatch(r"\(log (.*)\)", rows[1].term)
    if symbols or not match or abs(rows[0].mean) > 700:
        return []
    scale, exponent = (
        format_prose_number(v, DIGITS) for v in (math.exp(rows[0].mean), rows[1].mean)
    )
    return [f"{target} = {scale} × {match[1]}^{exponent}"]
