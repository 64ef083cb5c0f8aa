"""The registry of likelihoods, by the name that a spec's `likelihood=` takes."""

from dataclasses import dataclass
from functools import cache
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from evidencelab.data.target_type import TargetType

if TYPE_CHECKING:
    from evidencelab.data.design import Design
    from evidencelab.models.likelihoods.base import Likelihood


@dataclass(frozen=True)
class LikelihoodFamily:
    """`location` is imported on use, because SciPy's special functions load slowly.

    `options` are the keywords that the class takes. With `uses_inputs`, the likelihood reads the
    inputs even when the model's terms do not.
    """

    title: str
    target_type: TargetType
    location: str
    options: tuple[str, ...] = ()
    uses_inputs: bool = False

    def build_likelihood(self, design: Design, **options: float | None) -> Likelihood:
        likelihood_class = resolve_name(f"{__package__}.{self.location}")
        likelihood: Likelihood = likelihood_class(design, **{k: options[k] for k in self.options})
        return likelihood


_CONTINUOUS = TargetType.CONTINUOUS
# The first likelihood of each target type is its default.
LIKELIHOODS = {
    "gaussian": LikelihoodFamily("Gaussian noise", _CONTINUOUS, "gaussian:Gaussian", ("sigma_y",)),
    "student": LikelihoodFamily(
        "robust noise", _CONTINUOUS, "student_t:StudentT", ("sigma_y", "df")
    ),
    "heteroscedastic": LikelihoodFamily(
        "varying noise",
        _CONTINUOUS,
        "heteroscedastic:Heteroscedastic",
        ("sigma_y", "noise_variation"),
        True,
    ),
    "bernoulli": LikelihoodFamily("logistic", TargetType.BINARY, "bernoulli:Bernoulli"),
    "negbin": LikelihoodFamily(
        "negative binomial", TargetType.COUNT, "negative_binomial:NegativeBinomial", ("theta",)
    ),
    "poisson": LikelihoodFamily("Poisson", TargetType.COUNT, "poisson:Poisson"),
    "softmax": LikelihoodFamily("softmax", TargetType.CATEGORY, "softmax:Softmax"),
}


@cache
def get_default_likelihood(target_type: TargetType) -> LikelihoodFamily:
    return next(family for family in LIKELIHOODS.values() if family.target_type is target_type)
