"""The columns of a design that a curve reads, in the data's units."""

from collections.abc import Collection, Sequence

import numpy as np

from evidencelab.arrays import Floats
from evidencelab.data.design import Design
from evidencelab.data.formulas.parser import Formula, create_formula_error
from evidencelab.errors import InputError
from evidencelab.models.curves.named_curves import NamedCurve
from evidencelab.models.curves.options import CurveOptions
from evidencelab.models.curves.priors import InputSummary


class CurveInputs:
    """Resolves a curve's symbols to columns of `design`, or raises InputError.

    `requested` is the term's input list, and `logged` its items written log(name). The study's own
    logging of a column is undone, because a curve's parameters are in the data's units. `names`
    and `labels` map each symbol to its column's name and to its text in an equation.
    """

    def __init__(
        self,
        options: CurveOptions,
        design: Design,
        requested: Sequence[str] | None = None,
        logged: Collection[str] = (),
    ) -> None:
        self.design, self._logged = design, logged
        self._inputs = dict(zip(design.names, design.inputs, strict=True))
        self._slices = dict(zip(design.names, design.slices, strict=True))
        self.levels = self._resolve_levels(options.by) if options.by else ()
        self._level_columns = self._slices[options.by] if options.by else None
        self._is_coded = bool(options.by and self._inputs[options.by].is_group)
        self.names = (
            {"x": self._resolve_curve_input(options.curve, requested)}
            if options.curve
            else {name: name for name in self._resolve_formula_inputs(options.formula)}
        )
        self.labels = {
            symbol: f"log({name})" if name in logged else name
            for symbol, name in self.names.items()
        }
        self.summaries = {
            symbol: InputSummary(values) for symbol, values in self.read_columns(design.x).items()
        }
        for symbol, summary in self.summaries.items():
            self._validate_values(options.curve, self.labels[symbol], summary)

    def read_columns(self, x: Floats) -> dict[str, Floats]:
        """Map each symbol to its values in the rows `x`."""
        columns = {}
        for symbol, name in self.names.items():
            values = x[:, self._slices[name].start]
            if (is_logged := name in self._logged) != self._inputs[name].logged:
                with np.errstate(all="ignore"):
                    values = np.log(values) if is_logged else np.exp(values)
            columns[symbol] = np.ascontiguousarray(values)
        return columns

    def get_indicators(self, x: Floats) -> Floats:
        """Return the indicators of the levels (rows × levels), or one column of ones."""
        if not self._level_columns:
            return np.ones((len(x), 1))
        columns = x[:, self._level_columns]
        # A group input is one column of level codes.
        return 1.0 * (columns == np.arange(len(self.levels))) if self._is_coded else columns

    def _resolve_levels(self, name: str) -> tuple[str, ...]:
        if name not in self._inputs:
            raise InputError(f"by={name} needs a column with at least two levels; leave it out.")
        if not self._inputs[name].levels:
            raise InputError(
                f"by={name} needs a category, but “{name}” is read as numbers; "
                "set its type to category."
            )
        return self._inputs[name].levels

    def _resolve_curve_input(self, curve: NamedCurve, requested: Sequence[str] | None) -> str:
        names = [
            name
            for name in requested or self.design.default_inputs
            if name in self._inputs and not self._inputs[name].levels
        ]
        if len(names) != 1:
            raise InputError(
                f"{curve.name} needs one numeric input that varies, not {len(names)}; "
                f"name it, as in curve({next(iter(names), 'dose')}):{curve.name}."
            )
        return names[0]

    def _resolve_formula_inputs(self, formula: Formula) -> list[str]:
        for name, position in formula.positions.items():
            if name in self.design.constant_inputs:
                message = f"“{name}” is constant; write its value instead"
            elif name in self._inputs and self._inputs[name].levels:
                message = f"“{name}” is a category; use by={name} for separate parameters"
            elif name not in self._inputs and name == self.design.target:
                message = f"“{name}” is the target; write only the right-hand side"
            elif name not in self._inputs and name in formula.quoted_names:
                message = f"There is no column “{name}”; backticks are only for columns"
            else:
                continue
            raise create_formula_error(message, formula.text, position)
        if not (names := [name for name in formula.positions if name in self._inputs]):
            raise InputError(
                f"The formula “{formula.text}” names no column; names are case-sensitive."
            )
        return names

    @staticmethod
    def _validate_values(curve: NamedCurve | None, label: str, summary: InputSummary) -> None:
        if not np.isfinite(summary.values).all():
            raise InputError(f"{label} is undefined for values of zero or below; remove the log.")
        if not summary.span > 0:
            raise InputError(f"“{label}” is constant; choose an input that varies.")
        if curve and curve.needs_nonnegative_input and summary.low < 0:
            raise InputError(
                f"{curve.name} needs values of 0 or more, but “{label}” goes down to "
                f"{summary.low:g}; if that is a logarithm, use the original values."
            )
