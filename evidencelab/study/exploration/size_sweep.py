"""A family of models at each of its sizes: the degree, or the number of RBFs."""

from copy import replace

import msgspec

from evidencelab.errors import InputError
from evidencelab.inference.engines import select_engine
from evidencelab.inference.protocols import ModelFit
from evidencelab.models.model import Model
from evidencelab.models.spec import Spec, parse_spec
from evidencelab.models.terms.family import SizeOption, Term
from evidencelab.models.terms.group import GROUP
from evidencelab.models.terms.registry import FAMILIES
from evidencelab.selection.bic.scores import Validity, compute_scores
from evidencelab.selection.leave_one_out import compute_leave_one_out
from evidencelab.study.progress import report_progress
from evidencelab.study.result import ModelResult
from evidencelab.study.run import Run, register_model_analysis

BUDGET_SECONDS = 3.0
MIN_SIZE_COUNT = 2
CANDIDATE_SIZES = (1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 12, 14, 17, 20, 25, 30, 40, 50, 70, 100)
SIZE_OPTIONS = {name: family.size for name, family in FAMILIES.items() if family.size}


class SizeScores(msgspec.Struct, frozen=True):
    """Differences from the constant model, on the scale of log evidence: `bic` is −ΔBIC/2."""

    size: int = msgspec.field(name="size")
    spec: str = msgspec.field(name="spec")
    log_evidence: float = msgspec.field(name="log_evidence")
    bic: float | None = msgspec.field(name="bic")
    leave_one_out: float = msgspec.field(name="leave_one_out")


class SizeSweep(msgspec.Struct, frozen=True):
    """`is_truncated` means that larger sizes were omitted for their time or memory."""

    family: str = msgspec.field(name="family")
    sizes: tuple[SizeScores, ...] = msgspec.field(name="sizes")
    is_truncated: bool = msgspec.field(name="cut_short")


def choose_default_family(fit: ModelResult) -> str:
    """Return the first family of `fit` that has a size option, or else the first registered."""
    sized_families = (
        term.family for term in parse_spec(fit.spec).terms if term.family in SIZE_OPTIONS
    )
    return next(sized_families, next(iter(SIZE_OPTIONS)))


@register_model_analysis(key="size_sweep")
def compute_size_sweep(run: Run, model: str | None, family: str) -> SizeSweep:
    """Fit `family` at increasing sizes with the inputs, group terms and likelihood of `model`.

    Raises InputError if `family` has no size option.
    """
    if family not in SIZE_OPTIONS:
        raise InputError(
            f"family “{family}” has no size to sweep; only {' and '.join(SIZE_OPTIONS)} have one."
        )
    fit, design = run.result.get_model(model), run.study.design
    spec = parse_spec(fit.spec)
    group_terms = [
        term for term in spec.terms if any(leaf.family == GROUP.name for leaf in term.leaves)
    ]
    group_names = {item.name for item in design.inputs if item.is_group}
    inputs = tuple(name for name in fit.inputs if name not in group_names)
    term = Term(family).replace_inputs(inputs if spec.named_inputs else (), spec.log_offsets)
    model_sizes = [
        model_term.size
        for model_term in spec.terms
        if model_term.family == family and model_term.size
    ]
    requested_sizes = _choose_sizes(SIZE_OPTIONS[family], model_sizes)
    shared_options = Spec((), spec.log_target, likelihood=spec.likelihood, df=spec.df)
    models: list[Model] = []
    seconds = [0.0]
    for size in requested_sizes:
        try:
            terms = (replace(term, size=size), *group_terms)
            candidate = Model(replace(shared_options, terms=terms), design)
            total = seconds[-1] + select_engine(candidate).estimate_seconds()
        except InputError:
            if not models:
                raise
            break
        if total > BUDGET_SECONDS and len(models) >= MIN_SIZE_COUNT:
            break
        models.append(candidate)
        seconds.append(total)
    constant = replace(shared_options, terms=(Term("constant"),), log_target=False)
    baseline = _compute_scores(select_engine(Model(constant, design)).fit_model())
    sizes = []
    for candidate, start, end in zip(models, seconds, seconds[1:], strict=False):

        def report_size_progress(fraction: float, start: float = start, end: float = end) -> None:
            report_progress((start + fraction * (end - start)) / seconds[-1])

        evidence, bic, loo_log_density = _compute_scores(
            select_engine(candidate).fit_model(report_size_progress)
        )
        sizes.append(
            SizeScores(
                size=candidate.spec.terms[0].size or 0,
                spec=str(candidate.spec),
                log_evidence=evidence - baseline[0],
                bic=None if bic is None or baseline[1] is None else (baseline[1] - bic) / 2,
                leave_one_out=loo_log_density - baseline[2],
            )
        )
    return SizeSweep(family, tuple(sizes), len(models) < len(requested_sizes))


def _choose_sizes(size: SizeOption, model_sizes: list[int]) -> list[int]:
    max_size = min(
        size.maximum,
        max(12, 5 * size.default // 2, *(3 * model_size // 2 for model_size in model_sizes)),
    )
    return sorted(
        {*(step for step in CANDIDATE_SIZES if size.minimum <= step <= max_size), *model_sizes}
    )


def _compute_scores(fit: ModelFit) -> tuple[float, float | None, float]:
    assert fit.integral is not None  # no σ is pinned
    scores = compute_scores(fit.least_squares, fit.model.design.row_count)
    bic = None if scores.validity is Validity.INVALID else scores.bic
    return (
        fit.integral.log_evidence,
        bic,
        compute_leave_one_out(fit.solver, fit.optimum).log_density,
    )
