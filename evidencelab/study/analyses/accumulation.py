"""The evidence and BIC as functions of the row count, with a complete refit at each size."""

from copy import replace

import msgspec
import numpy as np

from evidencelab.arrays import Integers
from evidencelab.data.design import Design, make_design
from evidencelab.errors import InputError
from evidencelab.formatting import format_list
from evidencelab.inference.engines import select_engine
from evidencelab.models.model import Model
from evidencelab.models.spec import Spec, parse_spec
from evidencelab.selection.bic.expansion import expand_likelihood
from evidencelab.selection.bic.scores import Validity, classify_optimum, compute_scores
from evidencelab.selection.decisions import TIE_FACTOR
from evidencelab.selection.probabilities import compute_probabilities
from evidencelab.study.analyses.decisions import get_comparable_models, get_comparable_priors
from evidencelab.study.analyses.sequential.orders import (
    count_conditioning_rows,
    list_row_orders,
)
from evidencelab.study.ranking.verdict import format_model_name
from evidencelab.study.run import Run, register_model_analysis

MIN_ROWS = 5
SIZE_COUNT = 12

type Series = tuple[float | None, ...]


class Accumulation(msgspec.Struct, frozen=True):
    """None where the model cannot be fitted to so few rows, or has no BIC or an invalid one."""

    sizes: tuple[int, ...] = msgspec.field(name="sizes")
    log_evidence: Series = msgspec.field(name="log_evidence")
    bic: Series = msgspec.field(name="bic")


@register_model_analysis(key="growth")
def compute_accumulation(run: Run, model: str | None = None, order: str = "random") -> Accumulation:
    """Refit `model` to nested subsets of the rows, in "random", "table" or "time" `order`."""
    rows = list_row_orders(run, order)[0]
    fit, design = run.result.get_model(model), run.study.design
    steps = np.geomspace(min(MIN_ROWS, design.row_count), design.row_count, SIZE_COUNT)
    sizes = np.unique(steps.round().astype(int)).tolist()
    scores = [_score_rows(parse_spec(fit.spec), design, rows[:size]) for size in sizes[:-1]]
    scores.append((fit.log_evidence, None if fit.bic_validity is Validity.INVALID else fit.bic))
    return Accumulation(tuple(sizes), *zip(*scores, strict=True))


def _score_rows(spec: Spec, design: Design, rows: Integers) -> tuple[float | None, float | None]:
    subset = design.take_rows(np.sort(rows))
    if count_conditioning_rows(subset) is None:
        return None, None
    weights, noise = subset.weights, design.noise
    if weights is not None and noise is not None:  # preserve each row's standard error
        noise /= float(np.exp(np.log(weights).mean() / 2))
    try:
        subset_design = make_design(
            subset.x,
            subset.y,
            design.inputs,
            default_inputs=design.default_inputs,
            weights=weights,
            noise=noise,
            raw=design.raw,
        )
        subset_design = replace(
            subset_design,
            noise_floor=design.noise_floor,
            target_type=design.target_type,
            target_levels=design.target_levels,
            sizes=subset.sizes,
            censoring=subset.censoring,
        )
        fit = select_engine(Model(spec, subset_design)).fit_model()
        integral, least_squares = fit.integral, fit.least_squares
    except InputError:
        return None, None
    kind = classify_optimum(expand_likelihood(fit.solver, least_squares))
    scores = compute_scores(least_squares, len(rows), kind)
    bic = None if scores.validity is Validity.INVALID else scores.bic
    return None if integral is None else integral.log_evidence, bic


class AccumulationPath(msgspec.Struct, frozen=True):
    """One model versus the constant model at each size; `bic_error` is −ΔBIC/2 − Δ log evidence."""

    gain: Series = msgspec.field(name="gain")
    bic_error: Series = msgspec.field(name="bic_error")
    probability: Series = msgspec.field(name="probability")


def compute_paths(
    run: Run, order: str = "random"
) -> tuple[tuple[int, ...], dict[str, AccumulationPath]]:
    """Return the sizes, and by spec the path of each model that has an integrated evidence."""
    models = get_comparable_models(run.result)
    baseline, accumulations = (
        compute_accumulation(run, "constant", order),
        [compute_accumulation(run, candidate.spec, order) for candidate in models],
    )
    priors = get_comparable_priors(run.result)
    columns = zip(*(accumulation.log_evidence for accumulation in accumulations), strict=True)
    probability_rows = zip(
        *(compute_probabilities(column, priors) for column in columns), strict=True
    )
    paths_by_spec = {}
    for model, accumulation, model_probabilities in zip(
        models, accumulations, probability_rows, strict=True
    ):
        gain = _subtract_series(accumulation.log_evidence, baseline.log_evidence)
        bic_gain = tuple(
            None if gap is None else gap / 2
            for gap in _subtract_series(baseline.bic, accumulation.bic)
        )
        paths_by_spec[model.spec] = AccumulationPath(
            gain, _subtract_series(bic_gain, gain), model_probabilities
        )
    return baseline.sizes, paths_by_spec


def describe_accumulation(run: Run, order: str = "random") -> str:
    """Describe the last size at which the final leaders became `TIE_FACTOR` times as probable."""
    sizes, paths_by_spec = compute_paths(run, order)
    names = np.array([format_model_name(run.result.get_model(spec)) for spec in paths_by_spec])
    probability_table = np.array(
        [
            [probability or 0.0 for probability in path.probability]
            for path in paths_by_spec.values()
        ]
    )
    is_leader = probability_table[:, -1] * TIE_FACTOR >= probability_table[:, -1].max()
    if is_leader.all():
        return f"Even on all {sizes[-1]:,} rows, no model is clear of the others."
    leaders, is_single = format_list(names[is_leader].tolist(), 4), int(is_leader.sum()) == 1
    leader_probability, other_probability = (
        probability_table[is_leader].max(axis=0),
        probability_table[~is_leader].max(axis=0),
    )
    tied_indices = np.flatnonzero(leader_probability <= TIE_FACTOR * other_probability)
    if not len(tied_indices):
        return f"{leaders} {'is' if is_single else 'are'} clear of the others at every size tried."
    last_tied_index = tied_indices[-1]
    competitor = names[~is_leader][probability_table[~is_leader, last_tied_index].argmax()]
    verb = (
        f"overtake{'s' * is_single}"
        if leader_probability[last_tied_index] < other_probability[last_tied_index]
        else f"pull{'s' * is_single} clear of"
    )
    low, high = sizes[last_tied_index], sizes[last_tied_index + 1]
    return f"{leaders} {verb} {competitor} between {low:,} and {high:,} rows."


def _subtract_series(left: Series, right: Series) -> Series:
    pairs = zip(left, right, strict=True)
    return tuple(None if a is None or b is None else a - b for a, b in pairs)
