"""The sentences of the Methods section that describe a run's target and likelihoods."""

from evidencelab.data.target_type import TargetType
from evidencelab.formatting import format_count, format_list
from evidencelab.models.likelihoods.registry import LIKELIHOODS
from evidencelab.models.spec import parse_spec
from evidencelab.study.result import Result, StudySetup

_DEFINITIONS = {
    "gaussian": "Gaussian noise is independent, with standard deviation σ_y.",
    "student": "Robust noise is σ_y times Student's t, with 4 degrees of freedom unless the model "
    "states otherwise.",
    "heteroscedastic": "Varying noise is Gaussian with standard deviation σ_y exp h(x), where h is "
    "centred over the rows, and the log of its prior variance is standard logistic.",
    "negbin": "Unless a model states otherwise, a count with mean μ is negative binomial with "
    "variance μ + μ²/θ, and log θ is standard logistic.",
    "poisson": "In a Poisson model the variance of a count equals its mean.",
}
REFERENCE_VARIANCES = {
    TargetType.BINARY: "π²/3, the variance of the logistic distribution",
    TargetType.COUNT: "1",
    TargetType.CATEGORY: "π²/3, the variance of the logistic distribution",
}
"""The denominator of g for each discrete target type."""


def list_likelihood_names(result: Result) -> list[str]:
    target_type = result.setup.target_type
    used = {parse_spec(model.spec).get_likelihood(target_type) for model in result.models}
    return [name for name, family in LIKELIHOODS.items() if family in used]


def describe_likelihoods(result: Result) -> list[str]:
    """Describe the form that all models share, and each likelihood that one of them uses."""
    setup, names = result.setup, list_likelihood_names(result)
    if names == ["gaussian"]:
        return [
            f"Each has the form y = {'' if result.settings.raw else 'b + '}f(x) + noise, with "
            "independent Gaussian noise of standard deviation σ_y, and f a weighted sum of "
            "features."
        ]
    definitions = [_DEFINITIONS[name] for name in names if name in _DEFINITIONS]
    return [f"{_describe_link(setup)}, with f a weighted sum of features.", *definitions]


def describe_censoring(setup: StudySetup) -> list[str]:
    if not setup.censored_rows:
        return []
    return [
        f"The target is censored in {format_count(setup.censored_rows, 'row')}, which contribute "
        "the probability of lying beyond their limit."
    ]


def describe_approximation(result: Result) -> list[str]:
    if list_likelihood_names(result) == ["gaussian"] and not result.setup.censored_rows:
        return []
    return [
        "Where the integral over the weights has no closed form, it was computed by Laplace's "
        "method and corrected by sampling."
    ]


def _describe_link(setup: StudySetup) -> str:
    settings = setup.settings
    match setup.target_type:
        case TargetType.BINARY if settings.trials:
            return (
                f"In each, {setup.target} is binomial out of {settings.trials}, and the log odds "
                "of a success are b + f(x)"
            )
        case TargetType.BINARY:
            return (
                f"Each is a logistic model: the log odds that {setup.target} is "
                f"{setup.positive_class} are b + f(x)"
            )
        case TargetType.COUNT:
            factor = f"{settings.exposure} times " if settings.exposure else ""
            return f"In each, the mean count is {factor}exp(b + f(x))"
        case TargetType.CATEGORY:
            return (
                "Each is a softmax model: the probability of each of "
                f"{format_list(setup.target_levels or (), 20)} is proportional to its own "
                "exp(b + f(x)), where the exponents sum to 0 and share their hyperparameters"
            )
    return "Each has the form y = b + f(x) + noise"
