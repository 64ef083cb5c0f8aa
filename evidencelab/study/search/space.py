"""Every model that the search could try, and its share of its candidate's prior."""

from collections.abc import Iterator
from copy import replace
from dataclasses import dataclass

import numpy as np

from evidencelab.data.design import Design
from evidencelab.data.input_encoding import format_log_label
from evidencelab.data.target_type import TargetType
from evidencelab.formatting import capitalise_first, format_list
from evidencelab.models.likelihoods.registry import LIKELIHOODS
from evidencelab.models.spec import Spec, parse_spec
from evidencelab.models.terms.family import Term
from evidencelab.models.terms.group import GROUP
from evidencelab.models.terms.registry import FAMILIES
from evidencelab.study.search.curve_forms import CURVES, list_curve_forms
from evidencelab.study.search.forms import Form, list_general_forms
from evidencelab.study.search.scales import (
    LogOffsets,
    compute_subset_prior,
    find_loggable_inputs,
    is_dilution_series,
)
from evidencelab.study.search.time_series import list_time_series_forms
from evidencelab.study.settings import Variant

STUDENT, HETEROSCEDASTIC, POISSON = "student", "heteroscedastic", "poisson"
UNLOGGED_DILUTION_FACTOR = 1e-3
"""One bandwidth cannot span geometric steps: the curve sags where no row shows it."""
MAX_LISTED_LOGS = 2
MAX_TIED_FRACTION = 0.5
"""Beyond this, robust or varying noise could shrink onto the target's most common value."""

_LIKELIHOOD_CHANGES = {
    "": "default noise",
    STUDENT: "robust noise",
    HETEROSCEDASTIC: "varying noise",
    POISSON: "Poisson counts",
}


@dataclass(frozen=True)
class Options:
    """What varies independently of the form. An empty `likelihood` is the default one."""

    log_offsets: LogOffsets = ()
    log_target: bool = False
    likelihood: str = ""


@dataclass(frozen=True)
class Point:
    """One model. `SearchSpace.create_point` omits the options that its form ignores."""

    form: Form
    options: Options


class SearchSpace:
    """The forms and options that apply to `design`."""

    def __init__(self, design: Design) -> None:
        self.design = design
        self.forms = [
            *list_general_forms(design),
            *list_curve_forms(design),
            *list_time_series_forms(design),
        ]
        self.loggable = find_loggable_inputs(design)
        self._has_dilutions = any(
            is_dilution_series(np.unique(design.get_input_values(name))) for name in self.loggable
        )
        self.likelihoods = _list_likelihoods(design)
        is_continuous = design.target_type is TargetType.CONTINUOUS
        allows_log = is_continuous and design.noise is None and design.y.min() > 0
        self.target_scales = (False, True) if allows_log else (False,)

    def create_point(self, form: Form, options: Options) -> Point:
        return Point(form, options if _allows_logs(form) else replace(options, log_offsets=()))

    def list_likelihoods(self, form: Form) -> tuple[str, ...]:
        """A named curve gets no varying noise, which would absorb its lack of fit.

        A product with a process has too many weights for any likelihood but the default.
        """
        if any(factor.family == "gp" for factor in form.terms[-1].factors):
            return ()
        excluded = HETEROSCEDASTIC if form.candidate == CURVES else ""
        return tuple(name for name in self.likelihoods if name != excluded)

    def format_spec(self, point: Point) -> str:
        offsets = dict(point.options.log_offsets)
        terms = tuple(self._take_logs(term, offsets) for term in point.form.terms)
        likelihood = LIKELIHOODS.get(point.options.likelihood)
        return str(Spec(terms, point.options.log_target, likelihood=likelihood))

    def find_point(self, text: str) -> Point | None:
        """Return the point whose spec is `text`, or None if it is outside the space."""
        spec = parse_spec(text)
        names = {family: name for name, family in LIKELIHOODS.items()}
        offsets = tuple(item for item in self.loggable.items() if item[0] in spec.log_offsets)
        likelihood = names[spec.likelihood] if spec.likelihood else ""
        options = Options(offsets, spec.log_target, likelihood)
        forms = (form for form in self.forms if form.family == spec.terms[0].family)
        points = (Point(form, options) for form in forms)
        return next((point for point in points if self.format_spec(point) == text), None)

    def compute_prior(self, point: Point) -> float:
        """Return the share of `point`. The shares of a candidate, tried or not, sum to ≤ 1."""
        prior = point.form.prior / len(self.target_scales)
        if _allows_logs(point.form):
            offsets = point.options.log_offsets
            prior *= compute_subset_prior(len(offsets), len(self.loggable))
            if self._has_dilutions and point.form.family in ("gp", "rbf") and not offsets:
                prior *= UNLOGGED_DILUTION_FACTOR
        if likelihoods := self.list_likelihoods(point.form):
            prior *= 0.5 / (len(likelihoods) if point.options.likelihood else 1)
        return prior

    def create_variant(self, point: Point) -> Variant:
        spec, title = self.format_spec(point), _format_title(point, self.design.target_type)
        return Variant(spec, point.form.candidate, self.compute_prior(point), title)

    def _take_logs(self, term: Term, offsets: dict[str, float]) -> Term:
        if term.factors:
            factors = tuple(self._take_logs(factor, offsets) for factor in term.factors)
            return replace(term, factors=factors)
        family = FAMILIES[term.family]
        if not family.uses_inputs or family is GROUP:
            return term
        names = term.inputs or self.design.default_inputs + self.design.groups * family.uses_groups
        return term.replace_inputs(names, offsets) if offsets.keys() & names else term


def _format_title(point: Point, target_type: TargetType) -> str:
    """Counts name their default likelihood too, since readers assume Poisson."""
    options = point.options
    labels = [format_log_label(*item) for item in options.log_offsets]
    if len(labels) > MAX_LISTED_LOGS:
        labels = [f"{len(labels)} logged inputs"]
    name = options.likelihood or "negbin" * (target_type is TargetType.COUNT)
    likelihood = [LIKELIHOODS[name].title] if name else []
    return ", ".join([point.form.title, *labels, *["log target"] * options.log_target, *likelihood])


def describe_change(parent: Point, point: Point) -> str:
    text = "; ".join(_list_changes(parent, point))
    return capitalise_first(text)


def _list_changes(parent: Point, point: Point) -> Iterator[str]:
    before, after = parent.options, point.options
    if point.form.terms != parent.form.terms:
        yield point.form.change if point.form.parent else point.form.title
    if before.log_offsets != after.log_offsets and _allows_logs(point.form):
        labels = [format_log_label(*item) for item in after.log_offsets]
        yield f"use {format_list(labels, 4)}" if labels else "unlogged inputs"
    if before.log_target != after.log_target:
        yield "logged target" if after.log_target else "unlogged target"
    if before.likelihood != after.likelihood:
        yield _LIKELIHOOD_CHANGES[after.likelihood]


def _allows_logs(form: Form) -> bool:
    return form.allows_logged_inputs and form.family not in ("constant", GROUP.name)


def _list_likelihoods(design: Design) -> tuple[str, ...]:
    """List the alternatives to the default likelihood."""
    if design.target_type is TargetType.COUNT:
        return (POISSON,)
    if design.target_type is not TargetType.CONTINUOUS or design.noise is not None:
        return ()
    tied_count = np.unique(design.y, return_counts=True)[1].max()
    return () if tied_count > MAX_TIED_FRACTION * design.row_count else (STUDENT, HETEROSCEDASTIC)
