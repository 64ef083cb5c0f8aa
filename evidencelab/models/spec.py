"""Model specs: validation of the parsed syntax, the canonical text and the title."""

import math
import re
from collections.abc import Callable, Collection
from copy import replace
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from evidencelab.data.input_encoding import format_log_label
from evidencelab.data.target_type import TargetType
from evidencelab.errors import InputError
from evidencelab.models.likelihoods.registry import (
    LIKELIHOODS,
    LikelihoodFamily,
    get_default_likelihood,
)
from evidencelab.models.parser import OptionNode, TermNode, format_position, parse_terms
from evidencelab.models.terms.family import Family, FamilyOption, Term
from evidencelab.models.terms.registry import FAMILIES

MAX_TERMS = 100
MAX_FACTORS = 4
MAX_LISTED_INPUTS = 3
PRODUCT = "product"
FIXED_VALUE_SYMBOLS = {"sigma_w": "σ_w", "bandwidth": "ℓ", "period": "period"}


@dataclass(frozen=True)
class SharedOption:
    """An option that any term may carry, and that sets `field` of the whole `Spec`.

    `choices` maps each accepted word to the field's value; without it the value is a positive
    number. `title` is a format string for that value. A falsy field is not written.
    """

    key: str
    field: str
    title: str
    choices: dict[str, Any] | None = None

    def parse_value(self, text: str) -> Any:
        """Convert `text` to the field's value, or to None if it is not among `choices`."""
        return self.choices.get(text) if self.choices else parse_positive_number(text, self.key)

    def format_option(self, value: Any) -> str:
        words = {choice: word for word, choice in (self.choices or {}).items()}
        return f"{self.key}={words[value] if words else _format_number(value)}"


# The canonical text, which stored runs use as a key, lists the options in this order.
SHARED_OPTIONS = (
    SharedOption(
        "likelihood",
        "likelihood",
        "{.title}",
        choices=dict(LIKELIHOODS),
    ),
    SharedOption("theta", "theta", "θ = {:.3g}"),
    SharedOption("noise_variation", "noise_variation", "Var h = {:.3g}"),
    SharedOption("df", "df", "{:.3g} degrees of freedom"),
    SharedOption("target", "log_target", "log target", choices={"log": True}),
    SharedOption("sigma_y", "sigma_y", "σ_y = {:.3g}"),
)


@dataclass(frozen=True)
class Spec:
    """A sum of terms and their shared options. `parse_spec(str(spec))` equals `spec`."""

    terms: tuple[Term, ...]
    log_target: bool = False
    sigma_y: float | None = None
    likelihood: LikelihoodFamily | None = None
    """None stands for the default of the study's target type."""
    df: float | None = None
    theta: float | None = None
    noise_variation: float | None = None

    def __str__(self) -> str:
        options = [option.format_option(value) for option, value in self._get_shared_options()]
        leading_terms = [_format_term(term, []) for term in self.terms[:-1]]
        return "+".join([*leading_terms, _format_term(self.terms[-1], options)])

    @property
    def title(self) -> str:
        options = [option.title.format(value) for option, value in self._get_shared_options()]
        return ", ".join([" + ".join(map(_format_term_title, self.terms)), *reversed(options)])

    @property
    def named_inputs(self) -> tuple[str, ...]:
        """The columns that the spec requires by name."""
        return self.get_named_inputs(())

    @property
    def logged_inputs(self) -> tuple[str, ...]:
        """The inputs that at least one term writes as `log(name)`."""
        return tuple(dict.fromkeys(name for term in self.leaves for name in term.logged))

    @property
    def log_offsets(self) -> dict[str, float]:
        """`Term.log_offsets` of all the terms."""
        return {name: offset for term in self.leaves for name, offset in term.log_offsets.items()}

    @property
    def leaves(self) -> tuple[Term, ...]:
        """The terms, with each product replaced by its factors."""
        return tuple(leaf for term in self.terms for leaf in term.leaves)

    @property
    def engine(self) -> str:
        """The `Family.engine` of the terms that have one, or an empty string."""
        return max(FAMILIES[term.family].engine for term in self.leaves)

    @property
    def likelihood_options(self) -> dict[str, float | None]:
        """The options that only some likelihoods take, other than `sigma_y`."""
        return {"df": self.df, "theta": self.theta, "noise_variation": self.noise_variation}

    def get_named_inputs(self, available: Collection[str]) -> tuple[str, ...]:
        """Return `named_inputs`, and the columns in `available` that a family's options name."""
        return tuple(
            dict.fromkeys(
                name
                for term in self.leaves
                for name in (
                    *(term.inputs or ()),
                    *FAMILIES[term.family].get_columns(term, available),
                )
            )
        )

    def get_likelihood(self, target_type: TargetType) -> LikelihoodFamily:
        return self.likelihood or get_default_likelihood(target_type)

    def omit_default_likelihood(self, target_type: TargetType) -> Spec:
        """Return the form in which two specs of one model of this `target_type` are equal."""
        is_default = self.likelihood == get_default_likelihood(target_type)
        return replace(self, likelihood=None) if is_default else self

    def replace_term(self, index: int, **changes: Any) -> Spec:
        """Return a copy in which the fields in `changes` are replaced in term `index`."""
        terms = list(self.terms)
        terms[index] = replace(terms[index], **changes)
        return replace(self, terms=tuple(terms))

    def _get_shared_options(self) -> list[tuple[SharedOption, Any]]:
        return [
            (option, value) for option in SHARED_OPTIONS if (value := getattr(self, option.field))
        ]


@lru_cache(maxsize=512)
def parse_spec(text: str) -> Spec:
    """Parse a spec such as "linear(wt)+gp:ard"; `parser.py` has the grammar.

    Raises InputError, with the position in `text`, for invalid syntax, families or options.
    """
    nodes = parse_terms(text)
    if len(nodes) > MAX_TERMS:
        raise InputError(f"A sum can have at most {MAX_TERMS} terms, not {len(nodes)}; use fewer.")
    builder = _TermBuilder(text)
    terms = tuple(map(builder.build_product, nodes))
    spec = Spec(terms, **builder.shared_fields)
    for term in spec.leaves:
        for name, offset in term.log_offsets.items() - spec.log_offsets.items():
            raise InputError(f"“{name}” is logged with {offset:g} and another offset; use one.")
    families = [FAMILIES[term.family] for term in spec.leaves]
    for family in families:
        if len(terms) > 1 and not family.allows_sum:
            raise InputError(f"{family.name} cannot be part of a sum; fit it as its own model.")
        if family.engine not in ("", spec.engine):
            names = dict.fromkeys(other.name for other in families if other.engine)
            raise InputError(f"{' and '.join(names)} cannot be in one sum; fit them separately.")
    return spec


def parse_positive_number(value: Any, name: str) -> float:
    """Convert `value` to a float in (1e-100, 1e100), or raise InputError naming `name`."""
    try:
        number = float(value)
    except TypeError, ValueError:
        number = math.nan
    if not 1e-100 < number < 1e100:
        raise InputError(f"{name} must be a positive number, not “{value}”.")
    return number


class _TermBuilder:
    """Validates the terms of `text` against their families, and collects the shared options."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.shared_fields: dict[str, Any] = {}

    def build_product(self, nodes: list[TermNode]) -> Term:
        factors = tuple(map(self._build_term, nodes))
        if len(factors) == 1:
            return factors[0]
        if len(factors) > MAX_FACTORS:
            message = f"A product can have at most {MAX_FACTORS} factors, not {len(factors)}"
            raise self._create_error(message, nodes[MAX_FACTORS])
        for node, factor in zip(nodes, factors, strict=True):
            if not FAMILIES[factor.family].allows_product:
                message = f"{factor.family} cannot be a factor of a product; remove it"
                raise self._create_error(message, node)
        # A product has one σ_w, which may be written on any factor.
        fixed_values = {factor.sigma_w for factor in factors if factor.sigma_w}
        if len(fixed_values) > 1:
            raise self._create_error("A product has one sigma_w; give it once", nodes[0])
        return Term(
            PRODUCT,
            sigma_w=next(iter(fixed_values), ()),
            factors=tuple(replace(factor, sigma_w=()) for factor in factors),
        )

    def _build_term(self, node: TermNode) -> Term:
        family = FAMILIES.get(node.family.lower())
        if family is None:
            message = f"There is no model “{node.family}”; choose from {_format_examples()}"
            raise self._create_error(message, node)
        if node.inputs and not family.uses_inputs:
            message = f"The {family.name} model takes no inputs; remove the brackets"
            raise self._create_error(message, node)
        inputs = dict.fromkeys(node.inputs or ())
        names = tuple(item.name for item in inputs)
        log_offsets = {item.name: item.offset for item in inputs if item.is_logged}
        for name in log_offsets:
            if names.count(name) > 1:
                message = f"“{name}” is both logged and not in one term; use a sum of two terms"
                raise self._create_error(message, node)
        term = Term(family.name).replace_inputs(names, log_offsets)
        # Variants come first, since they determine which values can be fixed.
        for option in sorted(
            node.options, key=lambda option: option.key.lower() not in filter(None, family.variants)
        ):
            try:
                term = self._apply_option(term, family, option)
            except InputError as error:
                raise self._create_error(str(error).removesuffix("."), option) from None
        size = family.size
        if size and not (term.size and size.minimum <= term.size <= size.maximum):
            message = (
                f"{family.name} needs a whole number from {size.minimum} to {size.maximum:,}, "
                f"as in {family.name}:{size.default}"
            )
            raise self._create_error(message, node)
        try:
            return family.validate_options(term) if family.validate_options else term
        except InputError as error:
            raise self._create_error(str(error).removesuffix("."), node) from None

    def _apply_option(self, term: Term, family: Family, option: OptionNode) -> Term:
        key, value = option.key.lower(), option.value and option.value.lower()
        with_option = replace(term, options=(*term.options, FamilyOption(option.key, option.value)))
        if family.shadows_option(term, option.key):
            return with_option
        if not value:
            if family.size and re.fullmatch(r"-?[0-9]{1,12}", key) and term.size is None:
                return replace(term, size=int(key))
            if key == "ard" and family.ard:
                return replace(term, ard=True)
            if key and key in family.variants and not term.variant:
                return replace(term, variant=key)
        elif key in family.get_fixable_options(term):
            fixed_values = tuple(
                None if item == "auto" else parse_positive_number(item, key)
                for item in value.split("/")
            )
            changes: dict[str, Any] = {key: fixed_values if any(fixed_values) else ()}
            return replace(term, **changes)
        else:
            for shared_option in SHARED_OPTIONS:
                if (
                    shared_option.key == key
                    and (parsed := shared_option.parse_value(value)) is not None
                ):
                    self.shared_fields[shared_option.field] = parsed
                    return term
        if family.validate_options and key not in (
            shared_option.key for shared_option in SHARED_OPTIONS
        ):
            return with_option
        raise InputError(
            f"{family.name} cannot take the option “{option.text}”; "
            f"it takes {_format_valid_options(term, family)}."
        )

    def _create_error(self, message: str, node: TermNode | OptionNode) -> InputError:
        return InputError(f"{message} (at {format_position(self.text, node.position)}).")


def _format_valid_options(term: Term, family: Family) -> str:
    options = [
        *(["a whole number"] if family.size else []),
        *filter(None, family.variants),
        *(["ard"] if family.ard else []),
        *(f"{key}=" for key in family.get_fixable_options(term)),
        *(f"{option.key}={'|'.join(option.choices or ())}" for option in reversed(SHARED_OPTIONS)),
    ]
    return f"{', '.join(options[:-1])} and {options[-1]}"


def _format_term(term: Term, shared_options: list[str]) -> str:
    if term.factors:
        leading_factors = [_format_term(factor, []) for factor in term.factors[:-1]]
        last_factor = replace(term.factors[-1], sigma_w=term.sigma_w)
        return "*".join([*leading_factors, _format_term(last_factor, shared_options)])
    options = [str(term.size or ""), term.variant, "ard" if term.ard else ""]
    options += map(_format_family_option, term.options)
    options += map("=".join, _format_fixed_values(term, _format_number).items())
    suffix = ",".join(filter(None, options + shared_options))
    patterns = dict.fromkeys(term.logged, "log({})")
    patterns |= {name: f"log({{}}+{_format_number(offset)})" for name, offset in term.offsets}
    names = [
        patterns.get(name, "{}").format(_quote_unless(r"[\w.]+", name))
        for name in term.inputs or ()
    ]
    return term.family + (f"({','.join(names)})" if names else "") + (suffix and f":{suffix}")


def _format_family_option(option: FamilyOption) -> str:
    if option.value is None:
        return option.key
    if not option.key:
        return _quote_text(option.value)
    return f"{option.key}={_quote_unless(r'[\w./|-]+', option.value)}"


def _quote_unless(pattern: str, text: str) -> str:
    return text if re.fullmatch(pattern, text) else _quote_text(text)


def _quote_text(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def _format_term_title(term: Term) -> str:
    if term.factors:
        text = " × ".join(map(_format_term_title, term.factors))
    else:
        text = FAMILIES[term.family].format_title(term)
    if term.inputs:
        text += f" in {_format_input_labels(term)}"
    if term.ard:
        text += f", {FAMILIES[term.family].ard}"
    for key, values in _format_fixed_values(term, "{:.3g}".format).items():
        text += f", {FIXED_VALUE_SYMBOLS[key]} = {values}"
    return text


def _format_input_labels(term: Term) -> str:
    """List the inputs of `term`, or count them if there are many and some are logged."""
    names, log_offsets = term.inputs or (), term.log_offsets
    labels = {name: format_log_label(name, offset) for name, offset in log_offsets.items()}
    if len(names) <= MAX_LISTED_INPUTS or not labels:
        return ", ".join(labels.get(name, name) for name in names)
    if len(labels) == 1:
        return f"{len(names)} inputs with {next(iter(labels.values()))}"
    return f"{len(names)} inputs with {len(labels)} logged"


def _format_fixed_values(term: Term, format_value: Callable[[float], str]) -> dict[str, str]:
    """Map each option of `term` that has a fixed value to text such as "1/auto"."""
    return {
        key: "/".join(format_value(value) if value else "auto" for value in fixed_values)
        for key in FIXED_VALUE_SYMBOLS
        if any(fixed_values := getattr(term, key))
    }


def _format_number(value: float) -> str:
    return repr(float(value)).removesuffix(".0").replace("e+", "e")


def _format_examples() -> str:
    return ", ".join(
        f"{family.name}:{family.size.default}" if family.size else family.name
        for family in FAMILIES.values()
    )
