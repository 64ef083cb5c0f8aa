"""The options of a `curve` or `formula` term, independent of any data."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from evidencelab.data.formulas.parser import Formula, parse_formula
from evidencelab.errors import InputError
from evidencelab.models.curves.named_curves import NAMED_CURVES, NamedCurve


@dataclass(frozen=True)
class Constraint:
    """A range for the parameter `name`, which is pinned if `low` equals `high`."""

    name: str
    low: float
    high: float

    @property
    def is_pin(self) -> bool:
        return self.low == self.high

    def format_value(self) -> str:
        bounds = dict.fromkeys((self.low, self.high))
        return "..".join(repr(bound).removesuffix(".0").replace("e+", "e") for bound in bounds)


@dataclass(frozen=True)
class CurveOptions:
    """Either `curve` or `text` is set. With `by`, parameters are separate unless `shared`."""

    curve: NamedCurve | None = None
    text: str = ""
    by: str | None = None
    shared: tuple[str, ...] = ()
    constraints: tuple[Constraint, ...] = ()

    @property
    def formula(self) -> Formula:
        return parse_formula(self.curve.formula, True) if self.curve else parse_formula(self.text)

    @property
    def names(self) -> tuple[str, ...]:
        """A named curve's parameters, or every name in a typed formula."""
        return tuple(self.curve.example if self.curve else self.formula.positions)

    def resolve_name(self, name: str) -> str:
        """Return the item of `names` that `name` means. Case matters only if it is ambiguous."""
        matches = [item for item in self.names if item.lower() == name.lower()]
        if name in self.names or len(matches) == 1:
            return name if name in self.names else matches[0]
        subject = self.curve.name if self.curve else "The formula"
        raise InputError(
            f"{subject} has no parameter “{name}”; choose from {', '.join(self.names)}."
        )


def parse_curve_options(items: Iterable[tuple[str, str | None]], is_named: bool) -> CurveOptions:
    """Interpret a term's (key, value) options, and order them canonically. Raises InputError."""
    settings, subjects = [], []
    for key, value in items:
        if key and value is not None:
            settings.append((key, value))
        else:
            subjects.append(key or value or "")
    base = _parse_subject(subjects, is_named)
    by, shared_names, constraints = None, set[str](), dict[str, Constraint]()
    for key, value in settings:
        if key.lower() == "by" and key not in base.names:
            if by or not value:
                raise InputError("by= takes one column, as in by=state.")
            by = value
        elif key.lower() == "shared" and key not in base.names:
            shared_names.update(base.resolve_name(name.strip()) for name in value.split("/"))
        elif (name := base.resolve_name(key)) in constraints:
            raise InputError(f"{name} is given twice; give one value or one range.")
        else:
            constraints[name] = _parse_constraint(name, value)
    if shared_names and not by:
        raise InputError("shared= needs by=, the column whose levels share the parameter.")
    return CurveOptions(
        base.curve,
        base.text,
        by,
        tuple(name for name in base.names if name in shared_names),
        tuple(constraints[name] for name in base.names if name in constraints),
    )


def _parse_subject(subjects: list[str], is_named: bool) -> CurveOptions:
    if len(subjects) > 1:
        remedy = (
            "write shared parameters as shared=a/b" if is_named else "put the formula in quotes"
        )
        raise InputError(f"The option “{subjects[1]}” has no value; {remedy}.")
    subject = "".join(subjects).strip()
    if not is_named:
        if not subject:
            raise InputError('formula needs its text in quotes, as in formula:"a*exp(-k*t)".')
        return CurveOptions(text=subject)
    if subject.lower() not in NAMED_CURVES:
        problem = f"There is no curve “{subject}”" if subject else "curve needs a name"
        raise InputError(f"{problem}; choose from {', '.join(NAMED_CURVES)}.")
    return CurveOptions(NAMED_CURVES[subject.lower()])


def _parse_constraint(name: str, text: str) -> Constraint:
    try:
        bounds = [float(item) + 0.0 for item in text.split("..", 1)]
    except ValueError:
        bounds = [math.nan]
    if not all(abs(bound) < 1e100 for bound in bounds) or bounds[0] > bounds[-1]:
        raise InputError(
            f"{name} must be a finite number or an ascending range such as 0..10, not “{text}”."
        )
    return Constraint(name, bounds[0], bounds[-1])
