"""One term of a model's spec, and the description of the family it belongs to."""

from collections.abc import Callable, Collection, Mapping, Sequence
from copy import replace
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from evidencelab.errors import InputError

if TYPE_CHECKING:
    from evidencelab.data.design import Design
    from evidencelab.models.terms.base import Component

type FixedValues = tuple[float | None, ...]
"""Empty if all are free, one shared value, or one value per input with None where it is free."""


@dataclass(frozen=True)
class FamilyOption:
    """An option as typed: `key=value`, a bare word (`value` is None) or a string (`key` is "")."""

    key: str
    value: str | None = None


@dataclass(frozen=True)
class Term:
    family: str
    size: int | None = None
    variant: str = ""
    ard: bool = False
    inputs: tuple[str, ...] | None = None
    bandwidth: FixedValues = ()
    period: FixedValues = ()
    sigma_w: FixedValues = ()
    logged: tuple[str, ...] = ()
    """The items of `inputs` that are written `log(name)`."""
    options: tuple[FamilyOption, ...] = ()
    """The options that `Family.validate_options` interprets, in the order typed."""
    factors: tuple[Term, ...] = ()
    """The factors of a product, whose `family` is "product". None of them is a product."""
    offsets: tuple[tuple[str, float], ...] = ()
    """The items of `inputs` that are written `log(name+offset)`. They are not in `logged`."""

    @property
    def log_offsets(self) -> dict[str, float]:
        """Map each input in `logged` or `offsets` to what is added before its logarithm."""
        return dict.fromkeys(self.logged, 0.0) | dict(self.offsets)

    def replace_inputs(self, names: Sequence[str], log_offsets: Mapping[str, float]) -> Term:
        """Return a copy with the inputs `names`, of which those in `log_offsets` are logged."""
        pairs = [(name, log_offsets[name]) for name in names if name in log_offsets]
        return replace(
            self,
            inputs=tuple(names) or None,
            logged=tuple(name for name, offset in pairs if not offset),
            offsets=tuple((name, offset) for name, offset in pairs if offset),
        )

    @property
    def leaves(self) -> tuple[Term, ...]:
        """The factors of a product, or else the term itself."""
        return self.factors or (self,)

    def get_option(self, key: str) -> str | None:
        """Return the value of the first of `options` with this `key`, or None."""
        return next((option.value for option in self.options if option.key == key), None)


@dataclass(frozen=True)
class SizeOption:
    """A family's integer option, such as a polynomial's degree."""

    label: str
    minimum: int
    maximum: int
    default: int


@dataclass(frozen=True)
class Family:
    """The description of a kind of term, used by `parse_spec`, the model editor and `Model`.

    `build_components` takes the term, the design of its inputs and any stored centre rows.
    `get_fixable_options` returns the keys of the hyperparameters that a spec may fix.
    """

    name: str
    label: str
    summary: str
    format_title: Callable[[Term], str]
    build_components: Callable[[Term, Design, Sequence[int]], list[Component]]
    size: SizeOption | None = None
    variants: dict[str, str] = field(default_factory=dict)
    ard: str = ""
    """The description of the `ard` option, or empty if the family does not accept it."""
    get_fixable_options: Callable[[Term], tuple[str, ...]] = lambda term: ("sigma_w",)
    uses_inputs: bool = True
    """Whether the term takes an input list, which defaults to the study's inputs."""
    validate_options: Callable[[Term], Term] | None = None
    """Checks `Term.options` and returns the canonical term, or raises InputError.

    Without it, the family accepts no options of its own.
    """
    shadows_option: Callable[[Term, str], bool] = lambda term, key: False
    """Whether `key` is the family's although a shared option has it, given the earlier options."""
    get_columns: Callable[[Term, Collection[str]], tuple[str, ...]] = lambda term, available: ()
    """Returns the columns read besides `Term.inputs`; an optional one only if it is `available`."""
    engine: str = ""
    """A key of `ENGINES` in `inference/engines.py`, or empty to select one by likelihood."""
    allows_sum: bool = True
    allows_product: bool = True
    uses_groups: bool = False
    """Whether the default input list includes the study's group columns, and may name them."""


def broadcast_fixed_values(
    fixed_values: FixedValues, parameter_count: int, option_name: str
) -> FixedValues:
    """Broadcast `fixed_values` to length `parameter_count`; None marks a free hyperparameter.

    Raises InputError if the length of `fixed_values` is not 0, 1 or `parameter_count`.
    """
    if len(fixed_values) <= 1:
        return (fixed_values or (None,)) * parameter_count
    if len(fixed_values) != parameter_count:
        raise InputError(
            f"Option {option_name} has {len(fixed_values)} values; expected one per "
            f"hyperparameter ({parameter_count}) or a single shared value."
        )
    return fixed_values
