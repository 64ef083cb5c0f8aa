"""Text summary of a ranking: the best model or ties, and agreement with BIC."""

import math
from collections.abc import Sequence
from copy import replace

from evidencelab.formatting import (
    capitalise_first,
    format_count,
    format_list,
    format_number,
    format_percent,
)
from evidencelab.models.spec import parse_spec
from evidencelab.models.terms.group import GROUP
from evidencelab.selection.bic.scores import ROWS_PER_PARAMETER, Validity
from evidencelab.selection.decisions import is_tie
from evidencelab.study.ranking.refinement import compute_difference_error
from evidencelab.study.result import ModelResult, StudySetup, Verdict

REJECTION_THRESHOLD = 0.01
MIN_CONTENDER_PROBABILITY = 0.05
RANKING_PREFIXES = {"integrated": "", "maximised": "By maximised evidence", "bic": "By BIC"}

type ScoredModel = tuple[ModelResult, float]


def build_verdict(models: Sequence[ModelResult], rank_by: str, setup: StudySetup) -> Verdict:
    """Build the verdict for `models`, which must be in ranked order and not equivalent."""
    verdict = _build_ranking_verdict(models, rank_by, setup)
    sentences = [verdict.headline, *describe_leakage(setup), setup.missing_notice or ""]
    return replace(verdict, headline=" ".join(filter(None, sentences)))


def describe_leakage(setup: StudySetup) -> list[str]:
    """Return one sentence each for the used and the omitted columns that determine the target."""
    if not (leakage := setup.leakage):
        return []

    def describe_columns(names: tuple[str, ...]) -> str:
        verb = "determines" if len(names) == 1 else "determine"
        return f"{format_list([f'“{name}”' for name in names], 12)} {verb} “{setup.target}” exactly"

    sentences = []
    if leakage.used:
        sentences.append(
            f"{describe_columns(leakage.used)}, so the fit may only restate a formula."
        )
    if leakage.omitted:
        subject = "it is" if len(leakage.omitted) == 1 else "they are"
        sentences.append(f"{describe_columns(leakage.omitted)}, so {subject} left out.")
    return sentences


def _build_ranking_verdict(
    models: Sequence[ModelResult], rank_by: str, setup: StudySetup
) -> Verdict:
    best, variants = models[0], setup.settings.get_variants()
    # After a search, only the winner's first mention lists the options; the ranking has the rest.
    models = [
        replace(model, title=model.title.partition(", ")[0]) if model.spec in variants else model
        for model in models
    ]
    if len(models) == 1:
        return Verdict(f"{format_model_name(best)} is the only model fitted.", "", (best.spec,))
    if rank_by == "bic" and best.bic_probability is None:
        rank_by = "integrated"
    probabilities = [
        model.bic_probability if rank_by == "bic" else model.probability for model in models
    ]
    if probabilities[0] is None:
        return Verdict(_describe_missing_probability(models), "", (best.spec,))
    scored = [
        (model, probability)
        for model, probability in zip(models, probabilities, strict=True)
        if probability is not None
    ]
    leaders = [
        entry for entry in scored if _is_tied(scored[0], entry, is_sampled=rank_by == "integrated")
    ]
    has_custom_priors = any(prior != 1 for prior in setup.settings.priors.values())
    basis = " and ".join(
        filter(None, [RANKING_PREFIXES[rank_by], "with your priors" * has_custom_priors])
    )
    prefix = f"{capitalise_first(basis)}, " if basis else ""
    is_continuous = not setup.settings.target_type
    named_leaders = [(replace(leaders[0][0], title=best.title), leaders[0][1]), *leaders[1:]]
    headline = prefix + _format_headline(named_leaders, scored, rank_by, len(models), is_continuous)
    specs = tuple(model.spec for model, _ in leaders)
    return Verdict(headline, _compare_with_bic(models, specs, setup, rank_by), specs)


def format_model_name(model: ModelResult) -> str:
    """Format the title for use in a sentence, enclosing its commas in brackets or quotes."""
    head, _, details = model.title.partition(", ")
    if details and (" in " in head or " + " in details):
        return f"“{model.title}”"
    return f"{head} ({details})" if details else head


def _describe_missing_probability(models: Sequence[ModelResult]) -> str:
    if all(model.log_evidence is not None for model in models):
        return "No model has a probability, because every prior is 0."
    consequence = "it has none" if models[0].log_evidence is None else "the others have none"
    return (
        f"{format_model_name(models[0])} has the highest maximised evidence. "
        f"A probability needs σ_w and σ_y left free, so {consequence}."
    )


def _is_tied(best: ScoredModel, other: ScoredModel, is_sampled: bool) -> bool:
    error = compute_difference_error(best[0], other[0]) * is_sampled
    return other[1] > 0 and is_tie(max(math.log(best[1]) - math.log(other[1]), 0), error)


def _get_log_score(model: ModelResult, rank_by: str) -> float:
    """Return the `rank_by` score on the log evidence scale, excluding the model prior."""
    if rank_by == "bic":
        return -(model.bic or 0.0) / 2
    return model.max_log_evidence if rank_by == "maximised" else model.log_evidence or 0.0


def _format_headline(
    leaders: list[ScoredModel],
    scored: list[ScoredModel],
    rank_by: str,
    fitted_count: int,
    is_continuous: bool,
) -> str:
    best, probability = leaders[0]
    if len(scored) == 1:
        return f"{format_model_name(best)} is the only model that can be given a probability."
    if len(leaders) == 1:
        candidates_text = f"{len(scored)} models"
        if len(scored) < fitted_count:
            qualifier = "that BIC can judge" if rank_by == "bic" else "with no σ pinned"
            candidates_text = f"the {candidates_text} {qualifier}"
        percentage = format_percent(probability)
        text = f"{format_model_name(best)} is the most probable of {candidates_text} ({percentage})"
    elif len(leaders) == len(scored) > 3:
        text = f"{len(scored)} models all fit about equally well"
    else:
        names = format_list([format_model_name(model) for model, _ in leaders], max_items=4)
        total_probability = format_percent(sum(probability for _, probability in leaders))
        text = f"{names} fit about equally well"
        text += f" (together {total_probability})" * (len(leaders) < len(scored))
    max_score = max(_get_log_score(model, rank_by) for model, _ in scored)
    rejected_specs = {
        model.spec
        for model, probability in scored
        if probability < REJECTION_THRESHOLD
        and _get_log_score(model, rank_by) < max_score + math.log(REJECTION_THRESHOLD)
    }
    constant_models = [model for model, _ in scored if not model.inputs]
    is_sampled = rank_by == "integrated"
    if any(
        is_tie(
            max_score - _get_log_score(model, rank_by),
            is_sampled * compute_difference_error(best, model),
        )
        for model in constant_models
    ):
        effect = f"{text}; the data show no clear effect of the inputs."
        return effect if len(constant_models) < len(scored) else f"{text}."
    linear_models = [
        model
        for model, _ in scored
        if {term.family for term in parse_spec(model.spec).terms} == {"linear"}
        and not parse_spec(model.spec).logged_inputs
    ]
    if linear_models and all(model.spec in rejected_specs for model in linear_models):
        is_line = is_continuous and len(linear_models[0].inputs) == 1
        linear_name = "a straight line" if is_line else "the linear model"
        if any(leaf.family == GROUP.name for leaf in parse_spec(scored[0][0].spec).leaves):
            linear_name += " without groups"
        return f"{text}; {linear_name} is ruled out."
    if constant_models and all(model.spec in rejected_specs for model in constant_models):
        return f"{text}; a constant is ruled out."
    return f"{text}."


def _compare_with_bic(
    models: Sequence[ModelResult], leaders: tuple[str, ...], setup: StudySetup, rank_by: str
) -> str:
    row_count, is_folded = setup.rows_used, bool(setup.settings.variants)
    evidence = "maximised" if rank_by == "maximised" else "integrated"
    scored = [model for model in models if model.probability is not None]
    scored.sort(
        key=lambda model: (
            -round(model.probability or 0.0, 9),
            -round(_get_log_score(model, evidence), 6),
        )
    )
    comparable = [model for model in scored if model.bic_probability is not None]
    if not scored:
        return ""
    prefix = _describe_missing_bic(scored[0], leaders, rank_by)
    if prefix and rank_by != "bic" and not any(map(_is_contender, comparable[:1])):
        return prefix
    if len(comparable) < 2:
        return prefix or "No other model has a BIC to set against it."
    evidence_best = comparable[0]
    bic_best = max(comparable, key=lambda model: model.bic_probability or 0.0)
    if is_folded and rank_by != "bic":  # the BIC probabilities include shares that no row shows
        bic_best = min(comparable, key=lambda model: round(model.bic or 0.0, 6))
    evidence_name, bic_name = format_model_name(evidence_best), format_model_name(bic_best)
    ratio = (evidence_best.bic_probability or 0.0) / (bic_best.bic_probability or 1.0)
    if bic_best is evidence_best or (not is_folded and ratio >= 1 - 1e-9):
        if prefix:
            return f"{prefix} Among the rest, evidence and BIC agree on {evidence_name}."
        criterion = "The evidence" if rank_by == "bic" else "BIC"
        return (
            f"{criterion} agrees."
            if len(leaders) == 1
            else f"{criterion} also puts {evidence_name} first."
        )
    if prefix:
        text = (
            f"{prefix} Among the rest, the evidence prefers {evidence_name} "
            f"and BIC prefers {bic_name}"
        )
    elif rank_by == "bic":
        text = f"The evidence prefers {evidence_name}"
    else:
        text = f"BIC prefers {bic_name}"
    subject = "BIC" if rank_by == "bic" and not prefix else "it"
    return (
        f"{text}: {_explain_disagreement(evidence_best, bic_best, row_count, evidence, subject)}."
    )


def _is_contender(model: ModelResult) -> bool:
    """BIC's order among models that the evidence rules out is not worth a comment."""
    return (model.probability or 0.0) >= MIN_CONTENDER_PROBABILITY


def _describe_missing_bic(winner: ModelResult, leaders: tuple[str, ...], rank_by: str) -> str:
    if winner.bic_probability is not None:
        return ""
    bic_status = "an invalid BIC" if winner.bic_validity is Validity.INVALID else "no BIC"
    if rank_by == "bic":
        return f"The evidence prefers {format_model_name(winner)}, which has {bic_status}."
    return f"{'The winner' if len(leaders) == 1 else format_model_name(winner)} has {bic_status}."


def _explain_disagreement(
    evidence_best: ModelResult, bic_best: ModelResult, row_count: int, evidence: str, bic_label: str
) -> str:
    """Explain why BIC ranks `bic_best` above `evidence_best`; `bic_label` is the clause's subject.

    A cause is named only if it accounts for at least half of the gap between the two criteria.
    """
    assert evidence_best.least_squares is not None and bic_best.least_squares is not None
    score_differences = [
        _get_log_score(evidence_best, kind) - _get_log_score(bic_best, kind)
        for kind in (evidence, "bic")
    ]
    gap = score_differences[0] - score_differences[1]
    if gap < 1:
        gap_text = format_number(gap, 1)
        return f"the two scores differ by only {gap_text} in log evidence, so either could win"
    if bic_best.structure:
        return f"{bic_label} does not charge {format_model_name(bic_best)} for choosing its terms"
    unused, overfit = (
        compute_effect(evidence_best, row_count) - compute_effect(bic_best, row_count)
        for compute_effect in (_compute_unused_weight_penalty, _compute_overfit_gain)
    )
    if unused >= max(gap / 2, -overfit):
        weights = format_count(evidence_best.least_squares.rank, "weight")
        effective_count = evidence_best.effective_weights
        amount = "none" if effective_count < 0.05 else f"only {format_number(effective_count, 2)}"
        penalty_text = f"{bic_label} charges {format_model_name(evidence_best)} for {weights}"
        return f"{penalty_text}, but the data determine {amount}"
    rows_per_parameter = row_count / bic_best.least_squares.parameters
    if -overfit >= gap / 2 and rows_per_parameter < ROWS_PER_PARAMETER:
        return (
            f"{bic_label} assumes many rows per parameter, and is too kind to "
            f"{format_model_name(bic_best)}, which has only {format_number(rows_per_parameter, 2)}"
        )
    text = _describe_penalties(evidence_best, bic_best, row_count, gap, bic_label)
    for model in (bic_best, evidence_best):
        if model.bic_reasons:
            return (
                f"{text}. BIC is doubtful for {format_model_name(model)}: {model.bic_reasons[-1]}"
            )
    return text


def _compute_unused_weight_penalty(model: ModelResult, row_count: int) -> float:
    """Return BIC's penalty for undetermined weights, net of their expected gain of ½ each."""
    assert model.least_squares is not None
    return (
        max(model.least_squares.rank - model.effective_weights, 0) * (math.log(row_count) - 1) / 2
    )


def _compute_overfit_gain(model: ModelResult, row_count: int) -> float:
    """Return the log-likelihood gain of K parameters on n rows of noise, minus its limit K/2."""
    assert model.least_squares is not None
    # Rows with many trials, or a softmax, can have a BIC with as many parameters as rows.
    parameter_count = min(model.least_squares.parameters, row_count - 0.5)
    return -(row_count * math.log1p(-parameter_count / row_count) + parameter_count) / 2


def _describe_penalties(
    evidence_best: ModelResult, bic_best: ModelResult, row_count: int, gap: float, bic_label: str
) -> str:
    """Describe each criterion's penalty for the extra parameters of the larger model."""
    assert evidence_best.least_squares is not None and bic_best.least_squares is not None
    extra_parameter_count = (
        evidence_best.least_squares.parameters - bic_best.least_squares.parameters
    )
    bic_penalty = abs(extra_parameter_count) * math.log(row_count) / 2
    evidence_penalty = bic_penalty - math.copysign(gap, extra_parameter_count)
    if not extra_parameter_count or evidence_penalty <= 0:
        return (
            f"{bic_label} ignores how well the weights suit their prior, which is worth "
            f"{format_number(gap, 2)} in log evidence to {format_model_name(evidence_best)}"
        )
    larger = format_model_name(evidence_best if extra_parameter_count > 0 else bic_best)
    added = format_count(abs(extra_parameter_count), "extra parameter").removeprefix("1 ")
    return (
        f"{bic_label} takes {format_number(bic_penalty, 2)} off the log evidence "
        f"for the {added} of {larger}, "
        f"where the full calculation takes {format_number(evidence_penalty, 2)}"
    )
