"""A curve bound to a design, with one parameter for each level of `by=` unless it is shared."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np

from evidencelab.arrays import Floats, Integers, create_rng, split_rows
from evidencelab.data.design import Design
from evidencelab.data.formulas.expression import (
    ZERO,
    Expression,
    Program,
    Value,
    create_number,
    create_symbol,
    differentiate_expression,
    list_nodes,
    list_symbols,
    remove_amplitudes,
    substitute_symbols,
)
from evidencelab.errors import InputError
from evidencelab.models.curves.definition import CurveDefinition, define_curve
from evidencelab.models.curves.inputs import CurveInputs
from evidencelab.models.curves.options import CurveOptions
from evidencelab.models.curves.priors import Prior

MAX_EXPANDED_PARAMETERS = 200
BLOCK_CELLS = 60_000
SPAN_TEST_ROWS = 2_000


@dataclass(frozen=True)
class CurveParameter:
    """`label` is `name`, or "name[level]" if `level` indexes a level. An amplitude has no prior."""

    name: str
    label: str
    level: int | None = None
    prior: Prior | None = None


@dataclass(frozen=True, eq=False)
class Quantity:
    """A user's parameter or a derived value, for one `level` or for all."""

    name: str
    label: str
    level: int | None
    is_derived: bool
    expression: Expression


class MeanFunction:
    """mean = offset(x, shapes) + Σ amplitude · feature(x, shapes), on the scale of `design.y`.

    Every `x` is rows × columns of `design.x`. Every `values` is (..., parameters), with the
    amplitudes first, and `shapes` is its remainder; the leading axes are a batch. Results are NaN
    or infinite outside the curve's domain. `log_unit` is `Model.unit` for target=log, else None.
    """

    def __init__(
        self,
        options: CurveOptions,
        inputs: CurveInputs,
        log_unit: float | None = None,
    ) -> None:
        self.options, self.inputs, self.log_unit = options, inputs, log_unit
        self.design: Design = inputs.design
        self.levels = inputs.levels
        self.definition: CurveDefinition = define_curve(options, inputs.summaries, log_unit)
        priors = self.definition.priors
        self._amplitude_names = [name for name in priors if priors[name] is None]
        self._shape_names = [name for name in priors if priors[name] is not None]
        self._names = self._amplitude_names + self._shape_names
        self.parameters = tuple(
            CurveParameter(name, self._format_label(name, level), level, priors[name])
            for name in self._names
            for level in self._list_levels([name])
        )
        if len(self.parameters) > MAX_EXPANDED_PARAMETERS:
            raise InputError(
                f"by={options.by} gives {len(self.parameters):,} parameters, and the limit is "
                f"{MAX_EXPANDED_PARAMETERS}; share some, or use fewer levels."
            )
        self.labels = tuple(parameter.label for parameter in self.parameters)
        self.priors = tuple(item.prior for item in self.parameters if item.prior is not None)
        self.shape_count = len(self.priors)
        self.amplitude_count = len(self.parameters) - self.shape_count
        self.indices: dict[str, Integers] = {
            name: np.flatnonzero([item.name == name for item in self.parameters])
            for name in self._names
        }
        """The indices in `parameters` of each name: one, or one for each level."""
        self._offset = remove_amplitudes(self.definition.expression, self._amplitude_names)
        self.has_offset = self._offset is not ZERO

    @cached_property
    def features(self) -> list[Expression]:
        """The expression that each amplitude's name multiplies."""
        return [self._derivatives[name] for name in self._amplitude_names]

    @cached_property
    def jump_names(self) -> frozenset[str]:
        """The parameters in which the mean is discontinuous."""
        jumps = (node for node in self.list_parametric_nodes() if node.operator == "heaviside")
        return frozenset(
            name for node in jumps for name in list_symbols(node) if name in self.indices
        )

    @property
    def is_continuous(self) -> bool:
        """False if the mean jumps as a shape parameter varies, as for `step`."""
        return not self.jump_names

    @cached_property
    def spans_constant(self) -> bool:
        """Whether a combination of the features is 1, at every value of the shapes."""
        x, rng = self.design.x, create_rng()
        x = x[rng.integers(len(x), size=SPAN_TEST_ROWS)] if len(x) > SPAN_TEST_ROWS else x
        shapes = self.compute_prior_quantiles(rng.uniform(0.55, 0.95, (8, self.shape_count)))
        errors = []
        for features in self.compute_basis(x, shapes)[1]:
            if np.isfinite(features).all():
                matrix = features.T / np.abs(features).max(axis=1, initial=1e-300)
                errors.append(
                    np.abs(matrix @ np.linalg.lstsq(matrix, np.ones(len(x)))[0] - 1).max()
                )
        return bool(max(errors, default=1.0) < 1e-9)

    @cached_property
    def quantities(self) -> tuple[Quantity, ...]:
        """What is reported: the user's free parameters in their order, then the derived values."""
        return tuple(
            Quantity(
                name,
                self._format_label(name, level),
                level,
                name in self.definition.derived_names,
                expression,
            )
            for name, expression in self.definition.quantities.items()
            for level in self._list_levels(list_symbols(expression))
        )

    def list_parametric_nodes(self) -> list[Expression]:
        """List the nodes of the expression that depend on a free parameter."""
        nodes: dict[Expression, None] = {}
        for node in list_nodes([self.definition.expression]):
            if node.name in self.indices or any(operand in nodes for operand in node.operands):
                nodes[node] = None
        return list(nodes)

    def compute_basis(self, x: Floats, shapes: Floats) -> tuple[Floats, Floats]:
        """Compute the offset (..., rows) and the features (..., amplitudes, rows)."""
        amplitudes = np.zeros((*np.shape(shapes)[:-1], self.amplitude_count))
        results = self.evaluate_program(
            self._basis_program, x, np.concatenate((amplitudes, shapes), -1)
        )
        return results[..., 0, :], self._expand_levels(results[..., 1:, :], x, self.amplitude_count)

    def compute_mean(self, x: Floats, values: Floats) -> Floats:
        """Compute the mean (..., rows)."""
        return self.evaluate_program(self._mean_program, x, values)[..., 0, :]

    def compute_jacobian(self, x: Floats, values: Floats) -> Floats:
        """Compute ∂mean/∂`values` (..., parameters, rows)."""
        results = self.evaluate_program(self._jacobian_program, x, values, take_limits=True)
        return self._expand_levels(results, x, len(self.parameters))

    def compute_hessian(self, x: Floats, values: Floats, row_weights: Floats) -> Floats:
        """Compute Σ `row_weights` · ∂²mean/∂`values`² over the rows (parameters × parameters).

        `values` is a single vector.
        """
        hessian = np.zeros((len(values), len(values)))
        pairs, program = self._hessian_program
        for rows in split_rows(len(x), len(pairs)):
            results = self.evaluate_program(program, x[rows], values, take_limits=True)
            totals = (results * row_weights[rows]) @ self.inputs.get_indicators(x[rows])
            for (first, second), level_totals in zip(pairs, totals, strict=True):
                indices = [
                    np.resize(self.indices[name], len(level_totals)) for name in (first, second)
                ]
                np.add.at(hessian, tuple(indices), level_totals * (0.5 if first == second else 1))
        return hessian + hessian.T

    def compute_quantities(self, values: Floats) -> Floats:
        """Compute `quantities` (..., quantities)."""
        results = np.empty((*values.shape[:-1], len(self.quantities)))
        for index, quantity in enumerate(self.quantities):
            symbols = self._select_level(values, quantity.level)
            results[..., index] = Program([quantity.expression]).evaluate(symbols)[0]
        return results

    def compute_quantity_jacobian(self, values: Floats) -> Floats:
        """Compute ∂`quantities`/∂`values` at one vector (quantities × parameters)."""
        jacobian = np.zeros((len(self.quantities), len(values)))
        for row, quantity in zip(jacobian, self.quantities, strict=True):
            symbols = self._select_level(values, quantity.level)
            for name in list_symbols(quantity.expression):
                program = Program([differentiate_expression(quantity.expression, name)])
                row[self._get_index(name, quantity.level)] = program.evaluate(symbols)[0]
        return jacobian

    def build_equation(self, quantities: Floats | None = None, level: int = 0) -> Expression:
        """Build the curve in the input's name, with the values `quantities` of `level` if given."""
        symbols = {symbol: create_symbol(name) for symbol, name in self.inputs.labels.items()}
        if quantities is not None:
            symbols |= {
                quantity.name: create_number(value)
                for quantity, value in zip(self.quantities, quantities.tolist(), strict=True)
                if quantity.level in (None, level) and not quantity.is_derived
            }
        return substitute_symbols(self.definition.equation, symbols)

    def sort_terms(self, values: Floats) -> Floats:
        """Relabel a named curve's exchangeable terms into their canonical order."""
        if not (groups := self.definition.exchangeable):
            return values
        values = values.copy()
        keys = np.stack([values[..., self.indices[group[0]]] for group in groups])
        if any(len(self.indices[name]) == 1 for name in groups[0]):  # all levels swap together
            keys = keys.mean(axis=-1, keepdims=True)
        order = np.argsort(-keys, axis=0, kind="stable")
        for names in zip(*groups, strict=True):
            members = np.stack([values[..., self.indices[name]] for name in names])
            for name, member in zip(names, np.take_along_axis(members, order, 0), strict=True):
                values[..., self.indices[name]] = member
        return values

    def compute_prior_quantiles(self, levels: Floats) -> Floats:
        """Map `levels` (..., shapes) in (0, 1) to shape values."""
        shapes = np.empty(np.shape(levels))
        for index, prior in enumerate(self.priors):
            shapes[..., index] = prior.compute_quantiles(levels[..., index])
        return shapes

    def compute_log_prior(self, shapes: Floats) -> Floats:
        """Compute the joint log density of `shapes` (..., shapes), in the parameters' units."""
        densities = (
            prior.compute_log_density(shapes[..., i]) for i, prior in enumerate(self.priors)
        )
        return sum(densities, np.zeros(np.shape(shapes)[:-1]))

    def bind_symbols(self, x: Floats, values: Floats) -> dict[str, Value]:
        """Map every symbol to an array that broadcasts to (..., rows)."""
        symbols: dict[str, Value] = dict(self.inputs.read_columns(x))
        codes: Integers | int = 0
        if self.levels:
            indicators = self.inputs.get_indicators(x)
            codes = indicators.argmax(axis=1)
            if (is_unknown := ~indicators.any(axis=1)).any():  # a new level has no parameters
                symbols = {
                    name: np.where(is_unknown, np.nan, item) for name, item in symbols.items()
                }
        for name, indices in self.indices.items():
            symbols[name] = values[..., indices if len(indices) == 1 else indices[codes]]
        return symbols

    def evaluate_program(
        self, program: Program, x: Floats, values: Floats, take_limits: bool = False
    ) -> Floats:
        """Evaluate `program` in blocks of rows, as (..., outputs, rows)."""
        batch_shape = values.shape[:-1]
        results = np.empty((*batch_shape, program.output_count, len(x)))
        for rows in split_rows(len(x), min(values[..., :1].size, 200), BLOCK_CELLS):
            symbols, block = self.bind_symbols(x[rows], values), results[..., rows]
            for index, result in enumerate(program.evaluate(symbols)):
                block[..., index, :] = result
            if take_limits and np.isnan(block).any():
                for index, result in enumerate(program.evaluate(symbols, take_limits=True)):
                    block[..., index, :] = result
        return results

    @cached_property
    def _derivatives(self) -> dict[str, Expression]:
        expression = self.definition.expression
        return {name: differentiate_expression(expression, name) for name in self._names}

    @cached_property
    def _mean_program(self) -> Program:
        return Program([self.definition.expression])

    @cached_property
    def _basis_program(self) -> Program:
        return Program([self._offset, *self.features])

    @cached_property
    def _jacobian_program(self) -> Program:
        return Program(list(self._derivatives.values()))

    @cached_property
    def _hessian_program(self) -> tuple[list[tuple[str, str]], Program]:
        pairs = list(combinations_with_replacement(self._names, 2))
        outputs = [differentiate_expression(self._derivatives[a], b) for a, b in pairs]
        return pairs, Program(outputs)

    def _expand_levels(self, results: Floats, x: Floats, parameter_count: int) -> Floats:
        """Expand one row of `results` per name to one per parameter, 0 outside its level."""
        if results.shape[-2] == parameter_count:
            return results
        indicators = self.inputs.get_indicators(x).T > 0.5
        expanded = np.zeros((*results.shape[:-2], parameter_count, len(x)))
        for index, name in enumerate(self._names[: results.shape[-2]]):
            indices, result = self.indices[name], results[..., index : index + 1, :]
            target = expanded[..., indices[0] : indices[-1] + 1, :]
            np.copyto(target, result, where=indicators if len(indices) > 1 else True)
        return expanded

    def _list_levels(self, names: Sequence[str]) -> Sequence[int | None]:
        is_shared = self.definition.shared.issuperset(names)
        return range(len(self.levels)) if self.levels and not is_shared else [None]

    def _format_label(self, name: str, level: int | None) -> str:
        return name if level is None else f"{name}[{self.levels[level]}]"

    def _get_index(self, name: str, level: int | None) -> int:
        return int(self.indices[name][(level or 0) if len(self.indices[name]) > 1 else 0])

    def _select_level(self, values: Floats, level: int | None) -> Mapping[str, Value]:
        return {name: values[..., self._get_index(name, level)] for name in self._names}
