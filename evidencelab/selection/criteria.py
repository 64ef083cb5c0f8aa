"""Every score that models can be ranked by, and the question that each answers."""

from dataclasses import dataclass
from enum import StrEnum

from evidencelab.errors import InputError
from evidencelab.formatting import format_fixed, format_list, format_number


class Question(StrEnum):
    PROBABILITY = "Probability of these data"
    PREDICTION = "Error on new data"


@dataclass(frozen=True)
class Criterion:
    """`name` is the JSON key. `digits` is set if the magnitude matters, not only differences.

    `asymptotic` marks criteria that require the likelihood to have a strict maximum.
    """

    name: str
    label: str
    question: Question
    description: str
    higher_is_better: bool = False
    digits: int | None = None
    asymptotic: bool = True

    @property
    def direction(self) -> str:
        return f"{'higher' if self.higher_is_better else 'lower'} is better"

    @property
    def explanation(self) -> str:
        return f"{self.description} {self.direction.capitalize()}."

    def format_value(self, value: float | None) -> str:
        if value is not None and abs(value) >= 1e9:
            return format_number(value)
        return format_fixed(value) if self.digits is None else format_number(value, self.digits)


CRITERIA = {
    criterion.name: criterion
    for criterion in (
        Criterion(
            "log_evidence",
            "Integrated evidence",
            Question.PROBABILITY,
            "The log probability of these data, averaged over the weights and hyperparameters.",
            higher_is_better=True,
            asymptotic=False,
        ),
        Criterion(
            "max_log_evidence",
            "Maximised evidence",
            Question.PROBABILITY,
            "The log evidence at the best hyperparameters, which flatters models that have many.",
            higher_is_better=True,
            asymptotic=False,
        ),
        Criterion(
            "bic",
            "BIC",
            Question.PROBABILITY,
            "The best fit's deviance plus log n for each parameter: roughly −2 log evidence.",
        ),
        Criterion(
            "normalised_bic",
            "Normalised BIC",
            Question.PROBABILITY,
            "BIC over twice the number of rows, which settles as rows are added.",
            digits=4,
        ),
        Criterion(
            "gbic",
            "GBIC",
            Question.PROBABILITY,
            "BIC less log det(A⁻¹B), which allows for a model that is not quite right.",
        ),
        Criterion(
            "gbic_p",
            "GBICp",
            Question.PROBABILITY,
            "GBIC plus tr(A⁻¹B), which also charges a model for being wrong.",
        ),
        Criterion(
            "laplace",
            "Laplace",
            Question.PROBABILITY,
            "−2 log evidence from a Gaussian about the best fit, with the prior that BIC drops.",
        ),
        Criterion(
            "xbic",
            "XBIC",
            Question.PROBABILITY,
            "Laplace plus tr(A⁻¹B), which allows for a model that is not quite right.",
        ),
        Criterion(
            "loo_log_density",
            "Leave-one-out log density",
            Question.PREDICTION,
            "The summed log density of each row when predicted from all the others.",
            higher_is_better=True,
            asymptotic=False,
        ),
        Criterion(
            "loo_rmse",
            "Leave-one-out RMSE",
            Question.PREDICTION,
            "The typical error, in the target's units, of predicting each row from all the others. "
            "For classes it is the root of the Brier score.",
            digits=4,
            asymptotic=False,
        ),
        Criterion(
            "aic",
            "AIC",
            Question.PREDICTION,
            "The best fit's deviance plus 2 for each parameter: its expected deviance on new data.",
        ),
        Criterion(
            "aicc",
            "AICc",
            Question.PREDICTION,
            "AIC with a further charge for having few rows per parameter.",
        ),
        Criterion(
            "gaic",
            "GAIC",
            Question.PREDICTION,
            "AIC with tr(A⁻¹B) as the number of parameters, so the model need not be right.",
        ),
    )
}


def get_criterion(name: str) -> Criterion:
    """Return the criterion with the key `name`; raises InputError if there is none."""
    if name not in CRITERIA:
        choices = format_list(list(CRITERIA), max_items=len(CRITERIA))
        raise InputError(f"There is no criterion “{name}”; the choices are {choices}.")
    return CRITERIA[name]


def list_criteria(question: Question) -> list[Criterion]:
    return [criterion for criterion in CRITERIA.values() if criterion.question is question]
