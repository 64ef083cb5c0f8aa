"""Figures that compare models by probability and by score."""

from collections.abc import Sequence

import numpy as np

from evidencelab.arrays import Floats
from evidencelab.figures.elements import (
    Axis,
    Bars,
    Figure,
    Panel,
    Points,
    Rule,
    Shape,
    Span,
    build_message_figure,
)
from evidencelab.formatting import format_exponents, format_percent
from evidencelab.selection.bic.scores import Validity
from evidencelab.selection.criteria import get_criterion
from evidencelab.study.analyses.criteria import get_score, is_ranked, sort_by_criterion
from evidencelab.study.analyses.decisions import NO_BASELINE, find_baseline
from evidencelab.study.result import ModelResult
from evidencelab.study.run import Run

MAX_MODELS = 12
MISSING_BIC_LABELS = {Validity.NONE: "no BIC", Validity.INVALID: "invalid BIC"}


def build_ranking_figure(
    run: Run, model: str | None = None, max_models: int = MAX_MODELS
) -> Figure:
    """Plot the probabilities, by evidence and by BIC, of the best `max_models` models."""
    title = "Which model is most probable?"
    summaries = [candidate.summary for candidate in run.result.candidates]
    models = tuple(fit for fit in summaries if not fit.equivalent_to)[:max_models]
    if all(fit.probability is None and fit.bic_probability is None for fit in models):
        return build_message_figure("ranking", run.result.verdict.headline, title)
    evidence = "maximised" if run.result.settings.rank_by == "maximised" else "integrated"
    sources = (
        (f"From {evidence} evidence", [fit.probability for fit in models], False),
        ("From BIC", [fit.bic_probability for fit in models], True),
    )
    marks = tuple(
        Bars(
            np.arange(len(models)) + (0.21 if pale else -0.21),
            np.nan_to_num(to_float_array(probabilities)),
            horizontal=True,
            width=0.4,
            texts=tuple(
                _format_probability(fit, probability, pale)
                for fit, probability in zip(models, probabilities, strict=True)
            ),
            colours=_get_colours(run, models),
            colour="muted",
            pale=pale,
            label=label,
        )
        for label, probabilities, pale in sources
    )
    panel = Panel(
        marks, Axis("Probability of the model", "percent", (0, 1)), _build_model_axis(models)
    )
    caption = (
        f"The probability of each model of {run.result.setup.target}, from its {evidence} "
        "evidence (solid) and from BIC (pale), shared among the models that BIC can judge."
    )
    return Figure(
        "ranking",
        (panel,),
        title + _describe_truncation(run, summaries[:max_models]),
        caption,
    )


def build_scores_figure(run: Run, model: str | None = None, max_models: int = MAX_MODELS) -> Figure:
    """Plot integrated evidence, maximised evidence and −BIC/2 relative to the constant model."""
    title, top_models = "Three scores on one scale", run.result.best_variants[:max_models]
    if (base := find_baseline(run.result)) is None:
        return build_message_figure("scores", NO_BASELINE, title)
    # The constant model's row is zero by definition, and would compress the axis.
    models = tuple(fit for fit in top_models if fit.spec != base.spec) or top_models
    series: tuple[tuple[str, str, float, Shape], ...] = (
        ("log_evidence", "Integrated evidence", 1, "circle"),
        ("max_log_evidence", "Maximised evidence", 1, "ring"),
        ("bic", "−BIC/2", -0.5, "diamond"),
    )
    marks = []
    for index, (name, label, factor, shape) in enumerate(series):
        scores = factor * _get_ranked_scores(run, (base, *models), name)
        rows = np.arange(len(models)) + 0.22 * (index - 1)
        marks.append(
            Points(
                scores[1:] - scores[0],
                rows,
                shape=shape,
                size=1.2,
                colour="warning" if factor < 0 else "ink",
                label=label,
            )
        )
    x_axis = Axis("Gain over the constant model (log evidence)")
    caption = (
        "Integrated evidence, maximised evidence and −BIC/2, each as a difference from the "
        "constant model. A gap of 1.1 is a factor of 3 in probability."
    )
    gains = np.concatenate([mark.x for mark in marks])
    include_zero = not np.fmin.reduce(gains) > np.fmax.reduce(gains) / 3
    stripes = (Span(y=(row - 0.5, row + 0.5), colour="muted") for row in range(1, len(models), 2))
    panel = Panel(
        (*stripes, Rule(x=0, sets_view=include_zero), *marks), x_axis, _build_model_axis(models)
    )
    return Figure("scores", (panel,), title + _describe_truncation(run, top_models), caption)


def build_criterion_figure(
    run: Run, model: str | None = None, name: str = "loo_log_density"
) -> Figure:
    """Plot each model's difference from the best score on the criterion `name`."""
    criterion, models = get_criterion(name), sort_by_criterion(run, name)[:MAX_MODELS]
    title, scores = f"{criterion.label}, best first", _get_ranked_scores(run, models, name)
    if np.isnan(scores[0]):
        return build_message_figure("criterion", "No model has this score.", title)
    gaps = np.abs(scores - scores[0])
    texts = (
        "best",
        *("none" if np.isnan(gap) else criterion.format_value(gap) for gap in gaps[1:]),
    )
    bars = Bars(
        np.arange(len(models), dtype=float),
        np.nan_to_num(gaps),
        horizontal=True,
        texts=tuple(map(format_exponents, texts)),
        colours=_get_colours(run, models),
    )
    panel = Panel((bars,), Axis("Difference from the best"), _build_model_axis(models))
    caption = f"Differences from the best model. {criterion.label}: {criterion.description}"
    return Figure("criterion", (panel,), title + _describe_truncation(run, models), caption)


def to_float_array(values: Sequence[float | None]) -> Floats:
    """Convert `values` to floats, with NaN for None; renderers skip NaN."""
    return np.array(values, dtype=float)


def _format_probability(model: ModelResult, probability: float | None, by_bic: bool) -> str:
    if probability is not None:
        return format_percent(probability)
    return MISSING_BIC_LABELS.get(model.bic_validity, "none") if by_bic else "none"


def _get_ranked_scores(run: Run, models: Sequence[ModelResult], name: str) -> Floats:
    return to_float_array(
        [get_score(run, fit, name) if is_ranked(run, fit, name) else None for fit in models]
    )


def _get_colours(run: Run, models: Sequence[ModelResult]) -> tuple[int, ...]:
    return tuple(run.result.get_colour_index(fit.spec) for fit in models)


def _build_model_axis(models: Sequence[ModelResult]) -> Axis:
    return Axis(categories=tuple(fit.title for fit in models))


def _describe_truncation(run: Run, top_models: Sequence[ModelResult]) -> str:
    model_count = len(run.result.candidates)
    return f" (best {len(top_models)} of {model_count})" * (model_count > len(top_models))
