"""The Methods section, limited to the models, priors and settings that a run used."""

import math
from collections.abc import Callable, Mapping
from copy import replace

from evidencelab import __version__
from evidencelab.data.table import Kind
from evidencelab.data.target_type import TargetType
from evidencelab.formatting import format_count, format_exponents, format_list, format_number
from evidencelab.inference.search.base_objective import MAX_LOG_SIGNAL
from evidencelab.models.likelihoods.bernoulli import MAX_CLASS_SIGNAL
from evidencelab.models.spec import parse_spec
from evidencelab.models.terms.base import BANDWIDTH_PRIOR_SD, LOG_BANDWIDTH_RADIUS
from evidencelab.models.terms.curve import is_curve_term
from evidencelab.models.terms.registry import FAMILIES
from evidencelab.reports.documents.curve_methods import describe_curve_priors, describe_curves
from evidencelab.reports.documents.document import Paragraph
from evidencelab.reports.documents.likelihood_methods import (
    REFERENCE_VARIANCES,
    describe_approximation,
    describe_censoring,
    describe_likelihoods,
)
from evidencelab.reports.documents.search_methods import describe_search
from evidencelab.study.ranking.order import get_model_priors
from evidencelab.study.result import Result

_MAX_LISTED = 1_000
# Keyed by (family, variant); a family with no entry falls back to its registry summary.
_DEFINITIONS = {
    ("constant", ""): "The constant model has no f, and serves as the baseline.",
    ("linear", ""): "A linear model has one feature for each input or level.",
    ("poly", ""): "A polynomial's features are standardised products of Legendre polynomials, "
    "up to the stated total degree.",
    ("smooth", ""): "A smooth term is a line plus a natural cubic spline orthogonal to it, each "
    "with its own σ_w; the spline has knots at quantiles of the distinct values, and a prior that "
    "penalises its integrated squared second derivative.",
    ("additive", ""): "The additive model averages over which terms are present: a line and a "
    "cubic spline for each numeric input, a term for each category or group, and an interaction "
    "for each pair. It has its own priors: each term's log g is standard logistic on a grid from "
    "−14 to 16, and beta-binomial inclusion priors expect fewer than 3 main effects, 2 curves and "
    "1 interaction. Structures were drawn by collapsed Gibbs sampling and the evidence was "
    "estimated by bridge sampling; its maximised evidence, checks and BIC are those of its most "
    "probable structure.",
    ("group", ""): "A group term has a random effect for each level of its column.",
    ("rbf", ""): "Radial basis functions (RBFs) are exp(−r²/2), where r is the distance from a "
    "centre in units of the bandwidth ℓ; the centres are evenly spaced on one numeric input, "
    "and are otherwise the rows nearest to seeded k-means centres.",
    ("gp", ""): "A Gaussian process has covariance σ_w² exp(−r²/2), where r is the distance "
    "between two rows in units of the bandwidth ℓ.",
    ("gp", "matern52"): "A Matérn 5/2 process has covariance σ_w² (1 + s + s²/3) exp(−s), where "
    "s is √5 times the distance between two rows in units of the bandwidth ℓ.",
    ("gp", "matern32"): "A Matérn 3/2 process has covariance σ_w² (1 + s) exp(−s), where s is "
    "√3 times the distance between two rows in units of the bandwidth ℓ.",
    ("gp", "matern12"): "A Matérn 1/2 process has covariance σ_w² exp(−r), where r is the "
    "distance between two rows in units of the bandwidth ℓ; on evenly spaced rows it is a "
    "first-order autoregression.",
    ("gp", "periodic"): "A periodic process has covariance σ_w² exp(−2 sin²(πδ/p)/ℓ²) at a "
    "separation δ, with period p.",
}
_RAW_DEFINITIONS = {
    ("constant", ""): "The constant model's one feature is a column of ones.",
    ("poly", ""): "A polynomial's features are the plain powers 1, x, x² and so on.",
}
_ESTIMATE_SENTENCES = [
    "Intervals are central 95% credible intervals.",
    "The finding names the best model's strongest effects whose intervals exclude zero, each with "
    "the other inputs held fixed; it describes associations, not causes.",
    "R² is one minus the ratio of the fit's squared error to that of the target's mean, with the "
    "hyperparameters at the evidence maximum.",
]
_RANKING_SENTENCES = {
    "integrated": "Models are ranked by the integrated evidence.",
    "maximised": "Models are ranked by the maximised evidence.",
    "bic": "Models are ranked by BIC.",
}


def describe_methods(result: Result) -> tuple[Paragraph, ...]:
    return describe_joint_methods({"": result})


def describe_joint_methods(results: Mapping[str, Result]) -> tuple[Paragraph, ...]:
    """Describe `results`, keyed by run label. Each sentence appears once, with its runs."""
    paragraphs = []
    describers: dict[str, Callable[[Result], list[str]]] = {
        "Search": describe_search,
        "Models": _describe_models,
        "Data": _describe_data,
        "Priors": _describe_priors,
        "Scores": _describe_scores,
        "Estimates": lambda result: _ESTIMATE_SENTENCES,
    }
    for lead, describe in describers.items():
        labels_by_sentence: dict[str, list[str]] = {}
        for label, result in results.items():
            # Only the search's paragraph counts the variants that the ranking folds away.
            listed = result if lead == "Search" else replace(result, models=result.best_variants)
            for sentence in describe(listed):
                labels_by_sentence.setdefault(sentence, []).append(label)
        groups: dict[str, list[str]] = {lead: []}
        for sentence, labels in labels_by_sentence.items():
            heading = (
                lead
                if len(labels) == len(results)
                else f"{lead} ({format_list(labels, _MAX_LISTED)})"
            )
            groups.setdefault(heading, []).append(sentence)
        paragraphs += [
            Paragraph(" ".join(sentences), f"{key}.")
            for key, sentences in groups.items()
            if sentences
        ]
    return tuple(paragraphs)


def _describe_models(result: Result) -> list[str]:
    raw = result.settings.raw
    models = sorted(result.models, key=lambda model: result.get_colour_index(model.spec))
    specs = [parse_spec(model.spec) for model in models]
    model_list = "; ".join(f"{model.title} ({model.spec})" for model in models)
    definitions = _DEFINITIONS | (_RAW_DEFINITIONS if raw else {})
    subject = (
        f"The candidates' best models of {result.setup.target} were"
        if result.settings.variants
        else f"{format_count(len(models), 'model')} of {result.setup.target} "
        + ("was" if len(models) == 1 else "were")
    )
    sentences = [
        f"{subject} fitted with EvidenceLab {__version__}: {model_list}.",
        *describe_likelihoods(result),
        *dict.fromkeys(
            definitions.get((term.family, term.variant), FAMILIES[term.family].summary)
            for spec in specs
            for term in spec.leaves
            if not is_curve_term(term)
        ),
        *describe_curves(result),
    ]
    if any(term.factors for spec in specs for term in spec.terms):
        sentences.append("A product's covariance is that of its factors multiplied, with one σ_w.")
    if any(spec.log_target for spec in specs):
        sentences.append(
            "A model of the log target is fitted to log y times the geometric mean of y, "
            "so that its scores can be compared with the others'."
        )
    return sentences


def _describe_data(result: Result) -> list[str]:
    setup, settings = result.setup, result.settings
    sentences = [f"All models use the same {format_count(setup.rows_used, 'row')}."]
    sentences += describe_censoring(setup)
    if logged := [column.name for column in setup.inputs if column.logged]:
        sentences.append(f"Natural logarithms were taken of {format_list(logged, _MAX_LISTED)}.")
    if settings.raw:
        sentences.append("Nothing was centred or scaled, and there is no intercept.")
    elif any(column.kind is not Kind.CATEGORY for column in setup.inputs):
        sentences.append("Numeric and date inputs were standardised to mean 0 and variance 1.")
    if groups := [column.name for column in setup.inputs if column.is_group]:
        sentences.append(
            f"Group terms in {format_list(groups, _MAX_LISTED)} give each level independent normal "
            "effects of mean 0, with one variance for each term."
        )
    if any(column.kind is Kind.CATEGORY and not column.is_group for column in setup.inputs):
        scaled = "" if settings.raw else ", centred and scaled together to a total variance of 1"
        sentences.append(f"A categorical input has one indicator for each level{scaled}.")
    policy = setup.get_repeat_policy()
    if policy.merge_rounded:
        sentences.append("Rows that are copies, to their recorded precision, count once.")
    elif policy.merge_exact:
        sentences.append("Rows that are exact copies count once.")
    if policy.noise_floor:
        sentences.append(
            "The target's rounding error has standard deviation "
            f"{format_exponents(format_number(policy.noise_floor, 2))}, and its variance is "
            "added to the noise variance of every model."
        )
    if settings.weights:
        sentences.append(
            f"The noise variance of each row is inversely proportional to {settings.weights}."
        )
    if settings.errors:
        relation = "given by" if settings.known_errors else "proportional to"
        sentences.append(
            f"The noise standard deviation of each row is {relation} {settings.errors}."
        )
    return sentences


def _describe_priors(result: Result) -> list[str]:
    settings = result.settings
    model_parameters = [
        (model, parameter) for model in result.models for parameter in model.hyperparameters
    ]
    free_names = {parameter.name for _, parameter in model_parameters if not parameter.pinned}
    is_noise_known = settings.known_errors or settings.noise is not None
    sentences = [] if settings.raw else ["The intercept b has a flat prior and is integrated out."]
    if any(parameter.name == "sigma_w" for _, parameter in model_parameters):
        sentences.append("The weights are independent and normal, with standard deviation σ_w.")
    sentences += describe_curve_priors(result)
    if settings.noise is not None:
        sentences.append(f"The noise is known: σ_y = {settings.noise:g}.")
    if "sigma_y" in free_names:
        sentences.append("σ_y has the density 1/σ_y in every model.")
    if "sigma_w" in free_names and (variance := REFERENCE_VARIANCES.get(result.setup.target_type)):
        cap = MAX_CLASS_SIGNAL if result.setup.target_levels else math.exp(MAX_LOG_SIGNAL)
        sentences.append(
            "The prior on σ_w is set through g, the prior variance of f divided by "
            f"{variance}: log g is standard logistic, and g is at most "
            f"{format_exponents(format_number(cap, 1))}."
        )
    elif "sigma_w" in free_names:
        sentences.append(
            "The prior on σ_w is set through g, the prior ratio of the variance of f to that of "
            "the noise: log g is standard logistic, which makes the share of variance explained "
            "uniform, and g is at most "
            f"{format_exponents(format_number(math.exp(MAX_LOG_SIGNAL), 1))}."
        )
    if any(len(model.get_hyperparameters("sigma_w")) > 1 for model in result.models):
        sentences.append(
            "A model with k separate σ_w has a g for each, and log kg is standard logistic."
        )
    if "bandwidth" in free_names:
        sentences.append(
            "Each log bandwidth, in standardised units, is normal with mean ½ log d, for a term "
            f"with d inputs, and standard deviation {BANDWIDTH_PRIOR_SD:g}, truncated at "
            f"{LOG_BANDWIDTH_RADIUS / BANDWIDTH_PRIOR_SD:g} standard deviations."
        )
    for model, parameter in model_parameters:
        if parameter.name == "period" and parameter.searched and not parameter.pinned:
            low, high = (format_exponents(format_number(end)) for end in parameter.searched)
            span = f"{low} and {high} {parameter.unit}".strip()
            sentences.append(f"In {model.spec}, the period is log-uniform between {span}.")
    fixed_values = [
        f"{parameter.label} = {parameter} in {model.spec}"
        for model, parameter in model_parameters
        if parameter.pinned
        and not (is_noise_known and parameter.name == "sigma_y" and "sigma_y" not in model.spec)
    ]
    if fixed_values:
        sentences.append(f"These values were fixed: {'; '.join(fixed_values)}.")
    distinct_models = [model for model in result.models if not model.equivalent_to]
    if len(distinct_models) < len(result.models):
        sentences.append("Models that are the same on these data count once.")
    if settings.variants and not settings.priors:
        return [*sentences, "All candidates are equally probable beforehand."]
    weights = get_model_priors(settings, distinct_models)
    if len(set(weights)) == 1:
        return [*sentences, "All models are equally probable beforehand."]
    pairs = (
        f"{weight:g} for {model.spec}"
        for model, weight in zip(distinct_models, weights, strict=True)
    )
    return [*sentences, f"The models' relative prior probabilities are {'; '.join(pairs)}."]


def _describe_scores(result: Result) -> list[str]:
    sentences = [
        "The evidence is the marginal likelihood, given as a natural logarithm. The integrated "
        "evidence averages it over the priors of the hyperparameters, and the maximised evidence "
        "is its highest value; the hyperparameters reported are those at that maximum."
    ]
    sentences += describe_approximation(result)
    sentences += [
        f"{model.title} was approximated with {model.method}."
        for model in result.best_variants
        if model.approximation and model.approximation.inducing_count
    ]
    if sampled := [model for model in result.models if model.log_evidence_error]:
        errors = [
            f"{format_number(model.log_evidence_error, 1)} for {model.title}" for model in sampled
        ]
        sentences.append(
            f"Importance sampling with seed {result.seed} was used where quadrature could not "
            f"be; its standard error is {format_list(errors, _MAX_LISTED)}."
        )
    if unscored := [model.spec for model in result.models if model.log_evidence is None]:
        sentences.append(
            "With a σ fixed, there is no integrated evidence for "
            f"{format_list(unscored, _MAX_LISTED)}."
        )
    noise_term = {TargetType.CONTINUOUS: ", the noise", TargetType.COUNT: ", any θ"}
    sentences.append(
        "BIC is −2 times the maximum log likelihood plus K log n, for n rows, where K counts "
        f"the coefficients{noise_term.get(result.setup.target_type, '')} and any fitted bandwidths."
    )
    if titles := [model.title for model in result.models if model.bic is None]:
        sentences.append(f"There is no BIC for {format_list(titles, _MAX_LISTED)}.")
    return [*sentences, _RANKING_SENTENCES[result.settings.rank_by]]
