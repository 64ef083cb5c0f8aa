"""The forms of each candidate: its sums of terms, before any logarithm or other likelihood."""

import math
from collections import Counter
from copy import replace
from dataclasses import dataclass

from evidencelab.data.design import Design
from evidencelab.inference.additive.schedule import MAX_EXTENDED_BLOCKS
from evidencelab.models.spec import Spec, parse_spec
from evidencelab.models.terms.family import Term
from evidencelab.models.terms.group import GROUP
from evidencelab.study.defaults.candidates import choose_default_models, drop_redundant_models

LINEAR = "Linear"
SHORT_CHAIN_SWEEPS = 200
SLOPES_FACTOR = 3
ROOT_WEIGHT = 3
"""The prior of a form of the first stage, relative to that of its extension."""


@dataclass(frozen=True)
class Form:
    """`terms` have the fraction `prior` of the prior of `candidate`.

    `change` describes the step from `parent`. A form without one is a starting point.
    """

    candidate: str
    title: str
    terms: tuple[Term, ...]
    prior: float = 1.0
    allows_logged_inputs: bool = True
    parent: Form | None = None
    change: str = ""

    @property
    def family(self) -> str:
        return self.terms[0].family

    def extend(self, terms: tuple[Term, ...], change: str, title: str = "") -> Form:
        """Return a child with the same prior. Its `title` defaults to this one plus `change`."""
        title = title or f"{self.title}, {change}"
        return replace(self, title=title, terms=terms, parent=self, change=change)


def list_general_forms(design: Design) -> list[Form]:
    """List the forms of the first stage, their extensions, and `additive`."""
    first_stage = drop_redundant_models(design, choose_default_models(design))
    forms = list(map(_create_form, dict.fromkeys(parse_spec(text).terms for text in first_stage)))
    for form in list(forms):
        if form.family == "gp" and not any(term.factors for term in form.terms):
            forms.append(_extend_process(form, design))
    forms += _list_additive_forms(design)
    totals: Counter[str] = Counter()
    for form in forms:
        totals[form.candidate] += _get_weight(form)
    return [replace(form, prior=_get_weight(form) / totals[form.candidate]) for form in forms]


def _get_weight(form: Form) -> int:
    """With repeated measures, slopes that differ between the levels are the rule."""
    return 1 if form.parent else ROOT_WEIGHT * (SLOPES_FACTOR if form.terms[-1].factors else 1)


def _create_form(terms: tuple[Term, ...]) -> Form:
    if terms[0].family == GROUP.name:
        return Form("Groups alone", Spec(terms).title, terms)
    title = candidate = Spec(terms[:1]).title
    if factors := terms[-1].factors:
        title += ", random slopes" if factors[0].family == "linear" else ", a curve per level"
    elif len(terms) > 1:
        title += ", random intercepts"
    return Form(candidate, title, terms)


def _list_additive_forms(design: Design) -> list[Form]:
    """With few terms the chain would be extended for seconds, which a ranking does not need."""
    inputs = design.select_inputs(design.default_inputs + design.groups).inputs
    if len(inputs) == 1 and inputs[0].levels:  # its one term is in the first stage
        return []
    term_count = math.comb(len(inputs) + 1, 2) + sum(not item.levels for item in inputs)
    text = "additive" + f":sweeps={SHORT_CHAIN_SWEEPS}" * (term_count <= MAX_EXTENDED_BLOCKS)
    return [Form("Additive", "Additive", parse_spec(text).terms)]


def _extend_process(form: Form, design: Design) -> Form:
    if len(design.default_inputs) == 1:
        term, change = replace(form.terms[0], variant="matern32"), "rougher function"
    else:
        term, change = replace(form.terms[0], variant="matern52", ard=True), "a bandwidth per input"
    terms = (term, *form.terms[1:])
    return form.extend(terms, change, _create_form(terms).title)
