"""User-configurable settings of a study."""

import msgspec
from msgspec import UNSET, UnsetType

from evidencelab.data.target_type import TargetType, parse_target_type
from evidencelab.models.spec import Spec, parse_spec

RANKINGS = {
    "integrated": "Integrated evidence",
    "maximised": "Maximised evidence",
    "bic": "BIC",
}


class Variant(msgspec.Struct, frozen=True):
    """A model that the automatic search ranks under `candidate`, with `prior` of its prior.

    The search made it from the spec `parent` by `change`, in round `round_index`. The first stage
    is round 0. `title` is shorter than the spec's own, and replaces it.
    """

    spec: str = msgspec.field(name="spec")
    candidate: str = msgspec.field(name="candidate")
    prior: float = msgspec.field(name="prior")
    title: str = msgspec.field(name="title", default="")
    parent: str = msgspec.field(name="parent", default="")
    change: str = msgspec.field(name="change", default="")
    round_index: int = msgspec.field(name="round_index", default=0)
    estimated_seconds: float = msgspec.field(name="estimated_seconds", default=0.0)
    """What the fit took from the search's budget."""

    @property
    def work_limit(self) -> float:
        """The nominal seconds after which the fit is abandoned."""
        return 1 + 1.5 * self.estimated_seconds


class Settings(msgspec.Struct, frozen=True):
    """Study settings. `target`, `inputs` and `models` are resolved from the table if None.

    `priors` gives models (by spec) a relative prior probability other than 1. `excluded_rows`
    count from 0. `weights` names a column of relative precisions, and `errors` one of standard
    errors, which are taken as relative unless `known_errors`. `noise` is a known σ_y.
    `trials` names the column of trials of a binary target, and `exposure` that of a count.
    """

    target: str | None = msgspec.field(name="target", default=None)
    inputs: tuple[str, ...] | None = msgspec.field(name="inputs", default=None)
    models: tuple[str, ...] | None = msgspec.field(name="models", default=None)
    priors: dict[str, float] = msgspec.field(name="priors", default_factory=dict)
    rank_by: str = msgspec.field(name="rank_by", default="integrated")
    raw: bool = msgspec.field(name="raw", default=False)
    logged: tuple[str, ...] = msgspec.field(name="logged", default=())
    excluded_rows: tuple[int, ...] = msgspec.field(name="excluded_rows", default=())
    keep_copies: bool = msgspec.field(name="keep_copies", default=False)
    weights: str | None = msgspec.field(name="weights", default=None)
    errors: str | None = msgspec.field(name="errors", default=None)
    known_errors: bool = msgspec.field(name="known_errors", default=False)
    noise: float | None = msgspec.field(name="noise", default=None)
    target_type: str | UnsetType | None = msgspec.field(name="target_type", default=None)
    """A `TargetType`, or None to detect it. UNSET is the stored form of continuous."""
    trials: str | UnsetType = msgspec.field(name="trials", default=UNSET)
    exposure: str | UnsetType = msgspec.field(name="exposure", default=UNSET)
    groups: tuple[str, ...] | UnsetType | None = msgspec.field(name="groups", default=None)
    """The inputs with the group role, or None to detect them. UNSET is the stored form of ()."""
    search: bool | UnsetType = msgspec.field(name="search", default=UNSET)
    """False stops after the first stage of the default comparison."""
    variants: tuple[Variant, ...] | UnsetType = msgspec.field(name="variants", default=UNSET)
    """The models of the automatic search. An entry whose spec is not in `models` has no effect."""
    revision: int | UnsetType = msgspec.field(name="revision", default=UNSET)
    """The revision of the numerical methods; the latest if UNSET. Release 0.1.0 stored none."""

    @property
    def is_search_enabled(self) -> bool:
        """False for resolved settings, which name their models and so refit without searching."""
        return self.models is None and self.search is not False

    def get_variants(self) -> dict[str, Variant]:
        return {variant.spec: variant for variant in self.variants or ()}

    def get_candidate(self, spec: str) -> str:
        """Return the title of the candidate that `spec` is a variant of, or else `spec` itself."""
        return next((item.candidate for item in self.variants or () if item.spec == spec), spec)

    def get_target_type(self) -> TargetType:
        """Return the type of resolved settings. Raises InputError for an unknown `target_type`."""
        return parse_target_type(self.target_type or TargetType.CONTINUOUS)

    def parse_spec(self, text: str) -> Spec:
        """Parse `text` without the default likelihood, so that a model's spellings are equal."""
        return parse_spec(text).omit_default_likelihood(self.get_target_type())

    @property
    def size_column(self) -> str | None:
        """The column of trials or of exposures."""
        return self.trials or self.exposure or None

    @property
    def reserved_columns(self) -> tuple[str, ...]:
        """The columns of weights, errors or sizes, which take no other role by default."""
        return tuple(filter(None, (self.weights, self.errors, self.size_column)))
