"""The models to add, or the settings to change, in response to a failed check."""

from collections.abc import Callable, Iterator
from copy import replace
from dataclasses import dataclass, field
from typing import Any

from evidencelab.data.design import Design
from evidencelab.data.statistics.skew import find_skewed_inputs
from evidencelab.data.target_type import TargetType
from evidencelab.errors import InputError
from evidencelab.formatting import format_count
from evidencelab.inference.engines import select_engine
from evidencelab.models.likelihoods.registry import LIKELIHOODS
from evidencelab.models.model import Model
from evidencelab.models.spec import Spec, parse_spec
from evidencelab.models.terms.family import Term
from evidencelab.models.terms.registry import FAMILIES
from evidencelab.study.analyses.checks import Check, run_model_checks
from evidencelab.study.run import Run
from evidencelab.study.search.space import SearchSpace
from evidencelab.study.settings import Variant

MAX_CURES_PER_CHECK = 3
MAX_FIT_SECONDS = 120.0
HEAVY_TAIL_DF = 2.0


@dataclass(frozen=True)
class Cure:
    """A model to add (`spec`), or else new values for fields of `Settings` (`changes`).

    If the run has that model, `is_compared` is set and `spec` has the run's spelling.
    After a search, `variant` gives it a share of a candidate's prior instead of a whole one.
    """

    label: str
    spec: str | None = None
    changes: dict[str, Any] = field(default_factory=dict)
    is_compared: bool = False
    variant: Variant | None = None


@dataclass(frozen=True)
class _Failure:
    run: Run
    spec: Spec
    check: Check

    @property
    def design(self) -> Design:
        return self.run.study.design

    def has_likelihood(self, name: str) -> bool:
        return self.spec.get_likelihood(self.design.target_type) == LIKELIHOODS[name]

    def create_cure(self, label: str, **changes: Any) -> Cure:
        """Return a cure whose spec is the checked one with `changes` to its fields."""
        return Cure(label, str(replace(self.spec, **changes)))

    def replace_likelihood(self, label: str, name: str) -> Cure:
        options = dict.fromkeys(self.spec.likelihood_options)
        return self.create_cure(label, likelihood=LIKELIHOODS[name], **options)

    def replace_mean_terms(self, label: str, term: Term) -> Cure:
        """Return a cure that has `term` for all but the group terms, and keeps the logarithms."""
        group_terms = [item for item in self.spec.terms if _has_family(item, "group")]
        if offsets := self.spec.log_offsets:
            term = term.replace_inputs(self.design.default_inputs, offsets)
        return self.create_cure(
            label, terms=(term, *group_terms * FAMILIES[term.family].allows_sum)
        )

    def add_term(self, label: str, term: Term) -> Cure:
        terms = [item for item in self.spec.terms if item.family != "constant"]
        return self.create_cure(label, terms=tuple(dict.fromkeys([*terms, term])))


def list_model_cures(run: Run, model: str | None = None) -> dict[str, tuple[Cure, ...]]:
    """Map the name of each failed check of `model` (default: the best) to its cures."""
    failed_checks = run_model_checks(run, model).failed
    return {check.name: list_cures(run, model, check) for check in failed_checks}


def list_cures(run: Run, model: str | None, check: Check) -> tuple[Cure, ...]:
    """List the cures of the failed `check` of `model`, most specific first.

    Every spec is valid for the run's data and differs from `model`.
    """
    settings = run.result.settings
    spec = settings.parse_spec(run.result.get_model(model).spec)
    failure = _Failure(run, spec, check)
    ranked_specs = {settings.parse_spec(fit.spec): fit.spec for fit in run.result.models}
    cures: dict[str, Cure] = {}
    # A more flexible model is the fallback if the model already has every specific cure.
    for propose_cures in (_PROPOSERS.get(check.name, _propose_flexibility), _propose_flexibility):
        for cure in propose_cures(failure):
            if cure.spec is None:
                cures[cure.label] = cure
            elif _is_usable_spec(failure, cure.spec):
                text = ranked_specs.get(settings.parse_spec(cure.spec))
                variant = None if text else _create_variant(run, model, cure.spec, cure.label)
                cures.setdefault(
                    cure.spec,
                    replace(cure, spec=text or cure.spec, is_compared=bool(text), variant=variant),
                )
            if len(cures) == MAX_CURES_PER_CHECK:
                break
        if cures:
            break
    return tuple(cures.values())


def _create_variant(run: Run, model: str | None, spec: str, label: str) -> Variant | None:
    """Use the search's own share if it has one for `spec`, and else half the checked model's."""
    parent = run.result.settings.get_variants().get(run.result.get_model(model).spec)
    if parent is None:
        return None
    space = SearchSpace(run.study.design)
    if point := space.find_point(spec):
        return space.create_variant(point)
    if (cured := parse_spec(spec)).terms[0].family != parse_spec(parent.spec).terms[0].family:
        return Variant(spec, cured.title, parent.prior / 2)  # it is no variant of that candidate
    title = f"{parent.title}, with {label.removeprefix('Add ')}"
    return Variant(spec, parent.candidate, parent.prior / 2, title)


def _is_usable_spec(failure: _Failure, text: str) -> bool:
    try:
        result = failure.run.result
        if result.settings.parse_spec(text) == failure.spec or text in result.failures:
            return False
        engine = select_engine(Model(parse_spec(text), failure.design))
        return engine.estimate_seconds() <= MAX_FIT_SECONDS
    except InputError:
        return False


def _has_family(term: Term, family: str) -> bool:
    return any(leaf.family == family for leaf in term.leaves)


def _propose_flexibility(failure: _Failure) -> Iterator[Cure]:
    inputs = failure.design.select_inputs(failure.design.default_inputs)
    has_process = any(_has_family(term, "gp") for term in failure.spec.terms)
    is_curve_model = failure.spec.engine == FAMILIES["curve"].engine
    if inputs.is_curve:
        if is_curve_model and not has_process:
            yield failure.add_term("Add a smooth deviation", Term("gp"))
        if not has_process:
            yield failure.replace_mean_terms("Add a Gaussian process", Term("gp"))
        if failure.check.name == "correlated_residuals":
            yield failure.add_term("Add autocorrelation", Term("gp", variant="matern12"))
        yield failure.replace_mean_terms("Add a rougher process", Term("gp", variant="matern32"))
    else:
        yield failure.replace_mean_terms("Add an additive model", Term("additive"))
        yield failure.replace_mean_terms("Add a bandwidth per input", Term("gp", ard=True))
        yield failure.add_term("Add a rough process", Term("gp", variant="matern32"))
    yield failure.replace_mean_terms("Add splines", Term("smooth"))


def _propose_logged_inputs(failure: _Failure) -> Iterator[Cure]:
    design, spec = failure.design, failure.spec
    names = [item.name for item in design.inputs if not (item.logged or item.is_group)]
    skewed = find_skewed_inputs(failure.run.table, names)

    def log_inputs(term: Term) -> Term:
        if term.factors:
            return replace(term, factors=tuple(map(log_inputs, term.factors)))
        inputs = term.inputs or design.default_inputs
        if term.family in ("constant", "group") or set(skewed).isdisjoint(inputs):
            return term
        return term.replace_inputs(inputs, dict.fromkeys(skewed, 0.0) | term.log_offsets)

    yield failure.create_cure("Add logged inputs", terms=tuple(map(log_inputs, spec.terms)))


def _propose_for_pattern(failure: _Failure) -> Iterator[Cure]:
    for item in failure.design.inputs:
        if item.is_group and item.name not in failure.spec.named_inputs:
            yield failure.add_term(
                f"Add {item.name} as a group", Term("group", inputs=(item.name,))
            )
    yield from _propose_logged_inputs(failure)
    yield from _propose_flexibility(failure)


def _propose_log_target(failure: _Failure) -> Iterator[Cure]:
    yield failure.create_cure("Add a log target", log_target=True, sigma_y=None)


def _propose_for_uneven_noise(failure: _Failure) -> Iterator[Cure]:
    if not failure.has_likelihood("heteroscedastic"):
        yield failure.replace_likelihood("Add varying noise", "heteroscedastic")
    yield from _propose_log_target(failure)
    yield failure.create_cure("Add an unlogged target", log_target=False, sigma_y=None)


def _propose_robust_noise(failure: _Failure) -> Iterator[Cure]:
    if not failure.has_likelihood("student"):
        yield failure.replace_likelihood("Add robust noise", "student")
    elif (failure.spec.df or HEAVY_TAIL_DF + 1) > HEAVY_TAIL_DF:
        yield failure.create_cure("Add heavier tails", df=HEAVY_TAIL_DF)


def _propose_for_heavy_tails(failure: _Failure) -> Iterator[Cure]:
    yield from _propose_robust_noise(failure)
    yield from _propose_log_target(failure)


def _propose_exclusion(failure: _Failure) -> Iterator[Cure]:
    if rows := failure.check.rows:
        label = f"row {rows[0] + 1:,}" if len(rows) == 1 else format_count(len(rows), "row")
        excluded_rows = tuple(sorted({*failure.run.result.settings.excluded_rows, *rows}))
        yield Cure(f"Exclude {label}", changes={"excluded_rows": excluded_rows})


def _propose_for_outliers(failure: _Failure) -> Iterator[Cure]:
    yield from _propose_robust_noise(failure)
    yield from _propose_negative_binomial(failure)
    yield from _propose_exclusion(failure)


def _propose_negative_binomial(failure: _Failure) -> Iterator[Cure]:
    if failure.has_likelihood("poisson") or failure.spec.theta:
        yield failure.replace_likelihood("Add a negative binomial", "negbin")


def _propose_for_counts(failure: _Failure) -> Iterator[Cure]:
    # A stored check records the direction of its failure only in its message.
    is_too_regular = any(
        phrase in failure.check.message for phrase in ("underdispersed", "too few zeros")
    )
    if not is_too_regular:
        yield from list(_propose_negative_binomial(failure)) or _propose_for_pattern(failure)
    elif failure.design.target_type is TargetType.COUNT:
        changes = {"target_type": str(TargetType.CONTINUOUS)}
        yield Cure("Read the target as continuous", changes=changes)


def _propose_for_narrow_bases(failure: _Failure) -> Iterator[Cure]:
    terms = tuple(replace(term, bandwidth=()) for term in failure.spec.terms)
    yield failure.create_cure("Add a free bandwidth", terms=terms)
    yield from _propose_logged_inputs(failure)
    yield failure.replace_mean_terms("Add splines", Term("smooth"))


def _propose_estimated_noise(failure: _Failure) -> Iterator[Cure]:
    if failure.spec.sigma_y:
        yield failure.create_cure("Add estimated noise", sigma_y=None)
    else:
        yield Cure("Estimate the noise", changes={"noise": None, "known_errors": False})


def _propose_bounded_function(failure: _Failure) -> Iterator[Cure]:
    """Unlike a line, a stationary process does not grow without bound where classes separate."""
    yield failure.replace_mean_terms("Add a Gaussian process", Term("gp"))


_PROPOSERS: dict[str, Callable[[_Failure], Iterator[Cure]]] = {
    "duplicated_rows": _propose_exclusion,
    "narrow_bases": _propose_for_narrow_bases,
    "separation": _propose_bounded_function,
    "overdispersion": _propose_for_counts,
    "excess_zeros": _propose_for_counts,
    "correlated_residuals": _propose_for_pattern,
    "calibration": _propose_for_pattern,
    "uneven_noise": _propose_for_uneven_noise,
    "outliers": _propose_for_outliers,
    "heavy_tails": _propose_for_heavy_tails,
    "given_noise": _propose_estimated_noise,
}
