"""Bayesian model averaging over the linear models of all subsets of the inputs."""

from collections.abc import Collection, Iterator, Sequence
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import expit

from evidencelab.arrays import Floats
from evidencelab.errors import InputError
from evidencelab.formatting import format_list
from evidencelab.selection.subsets.coefficients import average_coefficients
from evidencelab.selection.subsets.design import MIN_ROWS, Inputs, SubsetDesign, reduce_rows
from evidencelab.selection.subsets.evaluators import LeastSquaresEvaluator, SubsetEvaluator
from evidencelab.selection.subsets.mcmc import sample_subsets
from evidencelab.selection.subsets.posterior import Marginals, Progress, SubsetPosterior
from evidencelab.selection.subsets.priors import (
    EXACT_FIT,
    JZS_SCALE,
    LOG_ZERO,
    MODEL_PRIORS,
    PRIORS,
    SubsetPrior,
)
from evidencelab.selection.subsets.result import InputEvidence, SubsetModel, Subsets

if TYPE_CHECKING:
    from evidencelab.models.likelihoods.base import Likelihood

MAX_INPUTS = 200
MAX_COLUMNS = 500
METHODS = ("exact", "sample")


def score_subsets(
    x: Floats,
    y: Floats,
    inputs: Inputs,
    *,
    weights: Floats | None = None,
    likelihood: Likelihood | None = None,
    prior: str = "jzs",
    model_prior: str = "beta-binomial",
    jzs_scale: float = JZS_SCALE,
    forced: Sequence[str] = (),
    method: str | None = None,
    seed: int = 0,
    progress: Progress | None = None,
) -> Subsets:
    """Compute inclusion probabilities, the top subsets and model-averaged coefficients.

    `x` is rows × columns, and `inputs` lists (name, column labels) in column order: one column for
    a numeric input, and one 0/1 column per level for a category. `y` and `weights` (relative
    precisions) have one entry per row. Every subset includes the inputs named in `forced`. `method`
    is "exact", "sample", or None for exact where feasible. `likelihood`, bound to `y` and with one
    latent value, replaces Gaussian noise. Raises InputError for invalid data or options.
    """
    x, y = np.asarray(x), np.asarray(y)
    weights = None if weights is None else np.asarray(weights, float)
    _check_data(x, y, inputs, weights)
    _check_choice("prior", prior, PRIORS)
    _check_choice("model prior", model_prior, MODEL_PRIORS)
    for name in forced:
        _check_choice("input", name, [name for name, _ in inputs])
    if not 0.01 <= jzs_scale <= 100:
        raise InputError(f"jzs_scale must be between 0.01 and 100, not {jzs_scale}.")
    if seed < 0:
        raise InputError(f"seed must be a non-negative integer, not {seed}.")

    design = reduce_rows(x, y, inputs, weights, forced)
    subset_prior = SubsetPrior.from_name(model_prior, design)
    if subset_prior.max_slopes < 0:
        raise InputError(
            f"The forced inputs need more than the {design.max_slopes} slopes that "
            f"{design.row_count} rows allow, so force fewer."
        )
    evaluator: SubsetEvaluator
    if likelihood is None:
        evaluator = LeastSquaresEvaluator(design, PRIORS[prior](design, jzs_scale))
    else:
        from evidencelab.selection.subsets.glm_evaluator import GlmEvaluator  # loads slowly

        evaluator = GlmEvaluator(design, x, inputs, likelihood, prior, jzs_scale)
    method = _select_method(evaluator, method)
    report_progress = progress or (lambda _: None)
    posterior = (
        evaluator.enumerate_subsets(subset_prior, report_progress)
        if method == "exact"
        else sample_subsets(evaluator, subset_prior, seed, report_progress)
    )

    evidence = _compute_input_evidence(design, inputs, posterior, subset_prior)
    inclusion = np.array([evidence[term.input_index].inclusion for term in design.terms])
    coefficients, confounded = average_coefficients(evaluator, inputs, posterior, inclusion)
    top_models = _build_top_models(evaluator, inputs, posterior, subset_prior)
    padding = (design.forced_count, len(inputs) - len(design.terms))
    report_progress(1.0)
    return Subsets(
        row_count=design.row_count,
        prior=prior,
        model_prior=model_prior,
        jzs_scale=float(jzs_scale),
        method=method,
        inputs=evidence,
        top_models=top_models,
        # Rounding keeps a probability of exactly one half from depending on its last digits.
        median_model=tuple(entry.name for entry in evidence if round(entry.inclusion, 6) >= 0.5),
        size_posterior=tuple(np.pad(posterior.size_probabilities, padding).tolist()),
        size_prior=tuple(np.pad(subset_prior.compute_size_probabilities(), padding).tolist()),
        coefficients=coefficients,
        convergence=posterior.primary.convergence,
        bic_convergence=posterior.bic.convergence,
        notes=(
            *_generate_data_notes(design, inputs, subset_prior, confounded, top_models[0]),
            *evaluator.list_notes(),
            *_generate_sampling_notes(posterior),
        ),
    )


def check_size(input_count: int, column_count: int) -> None:
    """Raise InputError if the counts exceed `MAX_INPUTS` or `MAX_COLUMNS`."""
    if input_count > MAX_INPUTS or column_count > MAX_COLUMNS:
        raise InputError(
            f"There are {input_count} inputs in {column_count} columns (one for each level of a "
            f"category), so select at most {MAX_INPUTS} inputs and {MAX_COLUMNS} columns."
        )


def _check_data(x: Floats, y: Floats, inputs: Inputs, weights: Floats | None) -> None:
    column_count = sum(len(labels) for _, labels in inputs)
    if not column_count:
        raise InputError("There are no inputs to choose among, so select at least one.")
    check_size(len(inputs), column_count)
    if len({name for name, _ in inputs}) < len(inputs):
        raise InputError("Two inputs have the same name, so rename one of them.")
    if (
        y.ndim != 1
        or x.shape != (len(y), column_count)
        or {x.dtype.kind, y.dtype.kind} - set("biuf")
    ):
        raise InputError(
            f"The inputs have shape {x.shape} and the target {y.shape}, so give {column_count} "
            "columns of numbers and one target number for each row."
        )
    if len(y) < MIN_ROWS:
        raise InputError(f"There are only {len(y)} rows, so give at least {MIN_ROWS}.")
    if weights is not None and not (
        weights.shape == y.shape and weights.min() > 0 and weights.max() < np.inf
    ):
        raise InputError(
            "Some weights are missing or not positive; give each row a weight above 0."
        )


def _check_choice(kind: str, choice: str, choices: Collection[str]) -> None:
    if choice not in choices:
        raise InputError(
            f"There is no {kind} called {choice!r}, so choose from {_join_names(choices)}."
        )


def _select_method(evaluator: SubsetEvaluator, method: str | None) -> str:
    design, feasible = evaluator.design, evaluator.can_enumerate
    if method is None:
        return "exact" if feasible else "sample"
    _check_choice("method", method, METHODS)
    if method == "exact" and not feasible:
        raise InputError(
            f"Scoring every subset of these {design.free_count} inputs would take too long; "
            'use method="sample", or force or exclude some inputs.'
        )
    return method


def _compute_input_evidence(
    design: SubsetDesign, inputs: Inputs, posterior: SubsetPosterior, prior: SubsetPrior
) -> tuple[InputEvidence, ...]:
    evidence = [InputEvidence(name, False, 0.0, 0.0, None, 0.0, None) for name, _ in inputs]
    for term in design.terms[: design.forced_count]:
        name = inputs[term.input_index][0]
        evidence[term.input_index] = InputEvidence(name, True, 1.0, 1.0, None, 1.0, None)
    log_odds = np.array(
        [prior.compute_log_inclusion_odds(), posterior.primary.log_odds, posterior.bic.log_odds]
    )
    for term, (prior_log_odds, posterior_log_odds, bic_log_odds) in zip(
        design.terms[design.forced_count :], log_odds.T, strict=True
    ):
        if np.isfinite(prior_log_odds):
            evidence[term.input_index] = InputEvidence(
                name=inputs[term.input_index][0],
                forced=False,
                prior_inclusion=float(expit(prior_log_odds)),
                inclusion=float(expit(posterior_log_odds)),
                log_bayes_factor=_compute_log_bayes_factor(prior_log_odds, posterior_log_odds),
                bic_inclusion=float(expit(bic_log_odds)),
                bic_log_bayes_factor=_compute_log_bayes_factor(prior_log_odds, bic_log_odds),
            )
    return tuple(evidence)


def _compute_log_bayes_factor(prior_log_odds: float, posterior_log_odds: float) -> float | None:
    """Return None if the slope limit excluded the input from every sampled subset."""
    return float(posterior_log_odds - prior_log_odds) if posterior_log_odds > LOG_ZERO / 2 else None


def _build_top_models(
    evaluator: SubsetEvaluator, inputs: Inputs, posterior: SubsetPosterior, prior: SubsetPrior
) -> tuple[SubsetModel, ...]:
    design, sizes = evaluator.design, posterior.top_subsets.sum(axis=1)
    slope_counts, unexplained = evaluator.summarise_fits(posterior.top_subsets)
    log_factors = evaluator.score_subsets(posterior.top_subsets)[0]
    bic = evaluator.with_bic().score_subsets(posterior.top_subsets)[0]
    log_prior = prior.log_by_size[sizes]
    probabilities = _compute_probabilities(log_prior + log_factors, posterior.primary)
    bic_probabilities = _compute_probabilities(log_prior + bic, posterior.bic)
    names = [name for name, _ in inputs]
    included = np.zeros((len(sizes), len(inputs)), bool)
    included[:, [term.input_index for term in design.terms]] = design.prepend_forced(
        posterior.top_subsets
    )
    return tuple(
        SubsetModel(
            inputs=tuple(compress(names, included[i].tolist())),
            slope_count=int(slope_counts[i]),
            r_squared=float(1 - unexplained[i]) if slope_counts[i] else 0.0,
            probability=probabilities[i],
            log_bayes_factor=float(log_factors[i]),
            bic_probability=bic_probabilities[i],
            bic_log_bayes_factor=float(bic[i]),
        )
        for i in np.lexsort((sizes, -np.round(log_prior + log_factors, 6)))
    )


def _compute_probabilities(log_weights: Floats, marginals: Marginals) -> list[float | None]:
    if marginals.log_total is None:
        return [None] * len(log_weights)
    log_total = max(marginals.log_total, np.logaddexp.reduce(log_weights))
    return list(map(float, np.exp(log_weights - log_total)))


def _generate_data_notes(
    design: SubsetDesign,
    inputs: Inputs,
    prior: SubsetPrior,
    confounded: list[str],
    best: SubsetModel,
) -> Iterator[str]:
    varying = {term.input_index for term in design.terms}
    if constant := [name for i, (name, _) in enumerate(inputs) if i not in varying]:
        yield f"Left out for being the same in every row: {_join_names(constant)}."
    if prior.is_truncated:
        yield (
            f"{design.row_count} rows allow at most {design.max_slopes} slopes, "
            "so larger subsets are ruled out. BIC flatters the subsets near that limit."
        )
    if confounded:
        yield (
            f"The effects of {format_list(confounded)} cannot be told apart, because some of their "
            "columns are copies or combinations of others. They share their evidence, and those "
            "columns have no coefficient; leave one of the inputs out to get them."
        )
    if best.r_squared >= 1 - EXACT_FIT:
        yield (
            "The best subset fits to six digits or better. The order of such subsets is "
            "meaningful; the size of their Bayes factors and the width of the intervals are not."
        )


def _generate_sampling_notes(posterior: SubsetPosterior) -> Iterator[str]:
    for subject, marginals in (("The", posterior.primary), ("BIC's", posterior.bic)):
        if (convergence := marginals.convergence) and not convergence.converged:
            yield (
                f"{subject} inclusion probabilities did not settle (standard error up to "
                f"{convergence.standard_error:.3f}, R-hat {convergence.r_hat:.2f}), "
                "so treat them as rough, or force or leave out some inputs."
            )
        if marginals.log_total is None:
            yield f"{subject} probability is spread too thinly to estimate that of any one subset."


def _join_names(names: Collection[str]) -> str:
    return ", ".join(map(str, names))
