"""The named curves as the forms of one candidate."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from copy import replace

import numpy as np

from evidencelab.arrays import Floats
from evidencelab.data.design import Design
from evidencelab.data.table import Kind
from evidencelab.data.target_type import TargetType
from evidencelab.data.tokens import split_words
from evidencelab.errors import InputError
from evidencelab.inference.curves.least_squares import find_least_squares
from evidencelab.models.curves.named_curves import NAMED_CURVES, NamedCurve
from evidencelab.models.spec import Spec, parse_spec
from evidencelab.models.terms.curve import build_mean_function
from evidencelab.models.terms.family import FamilyOption, Term
from evidencelab.models.terms.group import GROUP
from evidencelab.study.search.forms import Form
from evidencelab.study.search.scales import is_dilution_series

CURVES = "Named curves"
MAX_CURVE_LEVELS = 6
MAX_SCREENED_ROWS = 1_000
MIN_DISTINCT_VALUES = 4
DOSE_RESPONSE_CURVES = ("michaelis_menten", "hill", "logistic4")
DOSE_RESPONSE_WEIGHT = 30.0
"""The prior of such a curve, relative to any other, where the input is a dose."""

_DOSE_NAME = re.compile(r"(.* )?(dose|conc|concentration|substrate|ligand|agonist)( .*)?")


def list_curve_forms(design: Design) -> list[Form]:
    """List each curve, if there is one numeric input and at most one small category."""
    inputs = design.select_inputs(design.default_inputs).inputs
    axes = [item for item in inputs if not item.levels]
    categories = [item for item in inputs if item.levels]
    if design.target_type is not TargetType.CONTINUOUS or len(axes) != 1 or len(categories) > 1:
        return []
    values = np.unique(design.get_input_values(axes[0].name))
    if len(values) < MIN_DISTINCT_VALUES or any(
        len(item.levels) > MAX_CURVE_LEVELS for item in categories
    ):
        return []
    is_dose = axes[0].kind is Kind.NUMERIC and _is_dose(axes[0].name, values)
    weights = {
        name: DOSE_RESPONSE_WEIGHT if is_dose and name in DOSE_RESPONSE_CURVES else 1.0
        for name in NAMED_CURVES
    }
    group_terms = tuple(Term(GROUP.name, inputs=(name,)) for name in design.groups)
    forms = []
    for name, curve in NAMED_CURVES.items():
        terms = [
            parse_spec(str(Spec((Term("curve", inputs=(axes[0].name,), options=options),)))).terms
            for options in _list_options(curve, categories[0].name if categories else None)
        ]
        prior = weights[name] / sum(weights.values()) / len(terms) / (1 + bool(group_terms))
        title = Spec((Term("curve", options=(FamilyOption(name),)),)).title
        title += "".join(f" by {item.name}" for item in categories)
        ungrouped = [Form(CURVES, title, terms[0], prior, allows_logged_inputs=False)]
        ungrouped += [ungrouped[0].extend(item, "one shape") for item in terms[1:]]
        forms += ungrouped
        if group_terms:
            forms += [
                form.extend(form.terms + group_terms, "random intercepts") for form in ungrouped
            ]
    return forms


def screen_curves(forms: Sequence[Form], design: Design, log_target: bool) -> dict[Form, float]:
    """Estimate the log evidence plus the log prior, by BIC, of each of `forms` that applies."""
    row_count = design.row_count
    design = design.take_rows(np.sort(design.sample_rows(MAX_SCREENED_ROWS)))
    if log_target:  # relative errors keep the amplitudes linear, which a logarithm would not
        weights = (1.0 if design.weights is None else design.weights) / design.y**2
        design = replace(design, weights=weights / np.exp(np.log(weights).mean()))
        # A sine's many minima take seconds to search without linear amplitudes.
        forms = [form for form in forms if form.terms[0].options[0].key != "sine"]
    scores = {}
    for form in forms:
        with suppress(InputError):
            mean = build_mean_function(form.terms[0], design)
            penalty = (mean.amplitude_count + mean.shape_count) * math.log(row_count)
            deviance = find_least_squares(mean, design)[0].deviance * row_count / design.row_count
            # The flat prior of the intercept gives every evidence a factor in the target's units.
            scores[form] = math.log(form.prior * design.y.std()) - (deviance + penalty) / 2
    return scores


def _list_options(curve: NamedCurve, by_name: str | None) -> list[tuple[FamilyOption, ...]]:
    plain = (FamilyOption(curve.name),)
    if by_name is None:
        return [plain]
    separate = (*plain, FamilyOption("by", by_name))
    shape_names = [name for name in curve.example if name not in curve.amplitudes]
    return [separate, (*separate, FamilyOption("shared", "/".join(shape_names)))]


def _is_dose(name: str, values: Floats) -> bool:
    has_dose_name = values[0] >= 0 and bool(_DOSE_NAME.fullmatch(split_words(name)))
    return has_dose_name or is_dilution_series(values)
