"""The stored summary of a posterior over structures."""

import msgspec

from evidencelab.models.terms.additive_basis import TermKind


class TermSummary(msgspec.Struct, frozen=True):
    """One candidate term. `in_structure` is whether the most probable structure has it.

    `variance_share` is the posterior mean of the term's variance over the rows, as a fraction of
    the sum of every term's variance and the noise's. It counts as 0 where the term is absent.
    """

    kind: TermKind = msgspec.field(name="kind")
    inputs: tuple[str, ...] = msgspec.field(name="inputs")
    probability: float = msgspec.field(name="probability")
    variance_share: float = msgspec.field(name="variance_share")
    in_structure: bool = msgspec.field(name="in_structure")


class InputSummary(msgspec.Struct, frozen=True):
    """The probabilities of one input's main effect, which sum to 1.

    `straight` is that of a category's or a group's term, for which `curved` is 0.
    `variance_share` is the sum over the input's main-effect terms.
    """

    name: str = msgspec.field(name="name")
    no_effect: float = msgspec.field(name="no_effect")
    straight: float = msgspec.field(name="straight")
    curved: float = msgspec.field(name="curved")
    variance_share: float = msgspec.field(name="variance_share")


class StructureSummary(msgspec.Struct, frozen=True):
    """`spec` is the most probable structure as an ordinary model.

    `terms` and `inputs` are in descending order of `variance_share`. `omitted_pair_count` pairs of
    inputs have no term.
    """

    spec: str = msgspec.field(name="spec")
    terms: tuple[TermSummary, ...] = msgspec.field(name="terms")
    inputs: tuple[InputSummary, ...] = msgspec.field(name="inputs")
    omitted_pair_count: int = msgspec.field(name="omitted_pair_count")
    probability_error: float = msgspec.field(name="probability_error", default=0.0)
    """The largest Monte Carlo standard error among the terms' probabilities."""
