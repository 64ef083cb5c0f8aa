"""Serialisable results of a study."""

from collections.abc import Sequence
from copy import replace
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec import UNSET, UnsetType

from evidencelab.arrays import SEED
from evidencelab.data.input_encoding import Input
from evidencelab.data.repeat_policy import RepeatPolicy
from evidencelab.data.target_type import TargetType
from evidencelab.errors import InputError
from evidencelab.formatting import MISSING
from evidencelab.inference.additive.records import StructureSummary
from evidencelab.inference.results import Approximation, Hyperparameter, LeastSquares, Node, Optimum
from evidencelab.selection.bic.scores import Validity
from evidencelab.structs import to_keyed_dict
from evidencelab.study.settings import Settings

NO_WEIGHTS = "The constant model has no weights, and so no σ_w."
PER_COMPONENT_SIGMA_W = "Each part has its own σ_w, listed with the hyperparameters."
SCORES = (
    "log_evidence",
    "log_evidence_error",
    "max_log_evidence",
    "probability",
    "sigma_w",
    "sigma_y",
    "effective_weights",
    "aic",
    "bic",
    "bic_probability",
)


class Leakage(msgspec.Struct, frozen=True):
    """Columns that determine the target exactly: inputs in use, and those omitted by default."""

    used: tuple[str, ...] = msgspec.field(name="used")
    omitted: tuple[str, ...] = msgspec.field(name="omitted")


class StudySetup(msgspec.Struct, frozen=True):
    """The rows and inputs that all the models share. `dropped` counts rows by reason."""

    settings: Settings = msgspec.field(name="settings")
    inputs: tuple[Input, ...] = msgspec.field(name="inputs")
    target_unit: str = msgspec.field(name="target_unit")
    rows_used: int = msgspec.field(name="rows_used")
    dropped: dict[str, int] = msgspec.field(name="dropped")
    merged_copies: bool = msgspec.field(name="merged_copies")
    optional_models: tuple[str, ...] = msgspec.field(name="other_models")
    notes: tuple[str, ...] = msgspec.field(name="notes")
    leakage: Leakage | UnsetType = msgspec.field(name="leakage", default=UNSET)
    repeat_policy: RepeatPolicy | UnsetType = msgspec.field(name="repeat_policy", default=UNSET)
    target_levels: tuple[str, ...] | UnsetType = msgspec.field(name="target_levels", default=UNSET)
    """The classes of the target. Of two, the second is the positive class."""
    censored_rows: int | UnsetType = msgspec.field(name="censored_rows", default=UNSET)
    missing_notice: str | UnsetType = msgspec.field(name="missing_notice", default=UNSET)
    """A sentence for the verdict on the missing-value codes in the columns used."""

    def __post_init__(self) -> None:
        # A continuous type and empty groups are not stored, and must not be detected again.
        settings = replace(self.settings, groups=self.settings.groups or UNSET)
        if settings.search is True:
            settings = replace(settings, search=UNSET)
        if settings.target_type in (None, TargetType.CONTINUOUS):
            settings = replace(settings, target_type=UNSET)
        msgspec.structs.force_setattr(self, "settings", settings)

    @property
    def target_type(self) -> TargetType:
        return self.settings.get_target_type()

    @property
    def positive_class(self) -> str | None:
        """The class whose probability a binary target's models predict."""
        is_binary = self.target_type is TargetType.BINARY
        return self.target_levels[1] if is_binary and self.target_levels else None

    @property
    def target_label(self) -> str:
        """The target's name, with its positive class or its trials or exposure."""
        if size_column := self.settings.size_column:
            return f"{self.target} {'out of' if self.settings.trials else 'per'} {size_column}"
        return f"{self.target} = {self.positive_class}" if self.positive_class else self.target

    @property
    def latent_unit(self) -> str:
        """The unit of σ_w. Log odds and log rates have none."""
        return self.target_unit if self.target_type is TargetType.CONTINUOUS else ""

    def get_repeat_policy(self) -> RepeatPolicy:
        """Return the stored policy, or the one implied by `merged_copies` if none is stored."""
        return self.repeat_policy or RepeatPolicy(merge_exact=self.merged_copies)

    @property
    def target(self) -> str:
        return self.settings.target or ""

    @property
    def rows_dropped(self) -> int:
        return sum(self.dropped.values())


class SecondaryOptimum(msgspec.Struct, frozen=True):
    """A strict local maximum of the evidence other than the global one."""

    max_log_evidence: float = msgspec.field(name="max_log_evidence")
    hyperparameters: tuple[Hyperparameter, ...] = msgspec.field(name="hyperparameters")


class ModelResult(msgspec.Struct, frozen=True):
    """Result of one model. Undefined or boundary values are None, and `notes` gives the reason.

    `bandwidths` and `bic_bandwidths` follow the order and units of `inputs`. `optimum`, `nodes` and
    `centres` suffice to restore the posterior without a new search.
    """

    spec: str = msgspec.field(name="spec")
    title: str = msgspec.field(name="title")
    inputs: tuple[str, ...] = msgspec.field(name="inputs")
    max_log_evidence: float = msgspec.field(name="max_log_evidence")
    log_evidence: float | None = msgspec.field(name="log_evidence")
    log_evidence_error: float | None = msgspec.field(name="log_evidence_error")
    hyperparameters: tuple[Hyperparameter, ...] = msgspec.field(name="hyperparameters")
    bandwidths: tuple[float | None, ...] = msgspec.field(name="bandwidths")
    relevance: dict[str, float] = msgspec.field(name="relevance")
    effective_weights: float = msgspec.field(name="effective_weights")
    rivals: tuple[SecondaryOptimum, ...] = msgspec.field(name="rivals")
    least_squares: LeastSquares | None = msgspec.field(name="least_squares")
    aic: float | None = msgspec.field(name="aic")
    bic: float | None = msgspec.field(name="bic")
    bic_bandwidths: tuple[float, ...] = msgspec.field(name="bic_bandwidths")
    bic_validity: Validity = msgspec.field(name="bic_validity")
    bic_reasons: tuple[str, ...] = msgspec.field(name="bic_reasons")
    method: str = msgspec.field(name="method")
    notes: tuple[str, ...] = msgspec.field(name="notes")
    optimum: Optimum = msgspec.field(name="optimum")
    nodes: tuple[Node, ...] = msgspec.field(name="nodes")
    centres: tuple[tuple[int, ...], ...] = msgspec.field(name="centres")
    probability: float | None = msgspec.field(name="probability", default=None)
    bic_probability: float | None = msgspec.field(name="bic_probability", default=None)
    covariance_signature: tuple[float, ...] | UnsetType = msgspec.field(
        name="covariance_signature", default=UNSET
    )
    equivalent_to: str | UnsetType = msgspec.field(name="equivalent_to", default=UNSET)
    """Spec of the equivalent model that represents this one in the ranking."""
    structure: StructureSummary | UnsetType = msgspec.field(name="structure", default=UNSET)
    """The terms' probabilities, if the model averages over structures."""
    approximation: Approximation | UnsetType = msgspec.field(name="approximation", default=UNSET)
    """The solver and its errors, if the model was fitted by the large-table engine."""

    @property
    def sigma_w(self) -> float | None:
        """None also if there are several components; `hyperparameters` then has each σ_w."""
        parameters = self.get_hyperparameters("sigma_w")
        return parameters[0].value if len(parameters) == 1 else None

    @property
    def sigma_y(self) -> float | None:
        """None also if the likelihood has no σ_y."""
        return next((parameter.value for parameter in self.get_hyperparameters("sigma_y")), None)

    @property
    def scores(self) -> dict[str, float | None]:
        fields = to_keyed_dict(self) | {"sigma_w": self.sigma_w, "sigma_y": self.sigma_y}
        return {name: fields[name] for name in SCORES}

    def get_hyperparameters(self, name: str) -> tuple[Hyperparameter, ...]:
        return tuple(parameter for parameter in self.hyperparameters if parameter.name == name)

    def format_hyperparameters(self, name: str) -> str:
        """Format the hyperparameters called `name` for one table cell."""
        parameters = self.get_hyperparameters(name)
        if len(parameters) > 2:
            return f"{len(parameters)} values"
        return ", ".join(map(str, parameters)) or MISSING

    @property
    def specific_notes(self) -> tuple[str, ...]:
        """`notes` without the generic explanations of a missing σ_w."""
        return tuple(note for note in self.notes if note not in (NO_WEIGHTS, PER_COMPONENT_SIGMA_W))


@dataclass(frozen=True)
class Candidate:
    """A row of the ranking: a model, and any variants of it from the search, best first."""

    name: str
    models: tuple[ModelResult, ...]

    @property
    def best(self) -> ModelResult:
        return self.models[0]

    @property
    def probability(self) -> float | None:
        return self.summary.probability

    @property
    def summary(self) -> ModelResult:
        """`best`, with the probabilities summed over `models`."""
        totals: dict[str, Any] = {
            field: min(sum(getattr(model, field) or 0.0 for model in self.models), 1.0)
            for field in ("probability", "bic_probability")
            if getattr(self.best, field) is not None
        }
        return replace(self.best, **totals)


def fold_variants(
    settings: Settings, models: Sequence[ModelResult], rank_by: str
) -> tuple[Candidate, ...]:
    """Group `models`, which must be in ranked order, into candidates, best first."""
    variants = settings.get_variants()
    members: dict[str, list[ModelResult]] = {}
    for model in models:
        members.setdefault(settings.get_candidate(model.spec), []).append(model)
    candidates = [
        Candidate(name if group[0].spec in variants else group[0].title, tuple(group))
        for name, group in members.items()
    ]
    if len(candidates) < len(models):
        field = "bic_probability" if rank_by == "bic" else "probability"
        # The sort is stable, so probabilities that underflow keep the order of `models`.
        candidates.sort(key=lambda item: -float(f"{getattr(item.summary, field) or 0.0:.6g}"))
    return tuple(candidates)


class Verdict(msgspec.Struct, frozen=True):
    """Text summary of a ranking.

    `leaders` are the specs tied for first, which `headline` names. `bic` states whether BIC agrees,
    and explains any disagreement.
    """

    headline: str = msgspec.field(name="headline")
    bic: str = msgspec.field(name="bic")
    leaders: tuple[str, ...] = msgspec.field(name="leaders")

    def __str__(self) -> str:
        return f"{self.headline} {self.bic}".strip()


class Result(msgspec.Struct, frozen=True):
    """Ranked `models`, best first. `failures` maps each unfitted spec to its error message."""

    setup: StudySetup = msgspec.field(name="footing")
    models: tuple[ModelResult, ...] = msgspec.field(name="models")
    verdict: Verdict = msgspec.field(name="verdict")
    failures: dict[str, str] = msgspec.field(name="failures", default_factory=dict)
    seed: int = msgspec.field(name="seed", default=SEED)
    colours: dict[str, int] = msgspec.field(name="colours", default_factory=dict)
    """Colour index by spec, set by the GUI to keep colours stable across edits."""

    def __eq__(self, other: object) -> bool:
        """Compare every field except `colours`."""
        if not isinstance(other, Result):
            return NotImplemented
        return to_keyed_dict(self) | {"colours": None} == to_keyed_dict(other) | {"colours": None}

    @property
    def settings(self) -> Settings:
        return self.setup.settings

    @property
    def best(self) -> ModelResult:
        return self.models[0]

    @property
    def candidates(self) -> tuple[Candidate, ...]:
        """The rows of the ranking."""
        return fold_variants(self.settings, self.models, self.settings.rank_by)

    @property
    def best_variants(self) -> tuple[ModelResult, ...]:
        """The best model of each of `candidates`; equal to `models` if there was no search."""
        return tuple(candidate.best for candidate in self.candidates)

    def get_model(self, spec: str | None) -> ModelResult:
        """Return the model for any spelling of `spec`, or the best model for None.

        Raises InputError if the run has no such model.
        """
        if spec is None:
            return self.best
        requested = self.settings.parse_spec(spec)
        for model in self.models:
            if self.settings.parse_spec(model.spec) == requested:
                return model
        available_specs = ", ".join(model.spec for model in self.models)
        raise InputError(f"This run has no model “{spec}”; choose from {available_specs}.")

    def get_colour_index(self, spec: str) -> int:
        """Return the stored colour index of `spec`, or else the index of its candidate."""
        spec = self.get_model(spec).spec
        keys = list(dict.fromkeys(map(self.settings.get_candidate, self.settings.models or ())))
        return self.colours.get(spec, keys.index(self.settings.get_candidate(spec)))
