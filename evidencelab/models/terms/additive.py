"""The family of `additive`: the average over all sums of its candidate terms."""

from collections.abc import Sequence
from copy import replace

from evidencelab.data.design import Design
from evidencelab.errors import InputError
from evidencelab.models.terms.additive_basis import AdditiveBasis
from evidencelab.models.terms.base import Component
from evidencelab.models.terms.family import Family, FamilyOption, Term

MIN_SWEEPS, MAX_SWEEPS = 40, 5_000


def _validate_options(term: Term) -> Term:
    match term.options:
        case ():
            return term
        case (FamilyOption(key, str(value)),) if key.lower() == "sweeps" and value.isdecimal():
            if MIN_SWEEPS <= float(value) <= MAX_SWEEPS:
                return replace(term, options=(FamilyOption("sweeps", str(int(float(value)))),))
    raise InputError(
        f"The only option of additive is sweeps=, a whole number from {MIN_SWEEPS} to "
        f"{MAX_SWEEPS:,}."
    )


def _build_additive(term: Term, design: Design, centre_rows: Sequence[int]) -> list[Component]:
    if design.raw:
        raise InputError("additive needs an intercept and scaled inputs; turn raw mode off.")
    return [AdditiveBasis(design, centre_rows)]


ADDITIVE = Family(
    name="additive",
    label="Additive",
    summary="Averages over which inputs have a straight effect, a curved one or an interaction.",
    format_title=lambda term: (
        f"Additive ({sweeps} sweeps)" if (sweeps := term.get_option("sweeps")) else "Additive"
    ),
    validate_options=_validate_options,
    build_components=_build_additive,
    get_fixable_options=lambda term: (),
    engine="additive",
    allows_sum=False,
    allows_product=False,
    uses_groups=True,
)
