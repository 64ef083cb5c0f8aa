"""Starting values for shape parameters, from the structure of the formula and the data's scales.

Unlike the priors, these may depend on the target.
"""

import math

import numpy as np

from evidencelab.arrays import Flags, Floats, create_rng
from evidencelab.data.formulas.expression import (
    Expression,
    Program,
    differentiate_expression,
    list_nodes,
    list_symbols,
)
from evidencelab.inference.curves.problem import CurveProblem
from evidencelab.models.curves.mean_function import MeanFunction
from evidencelab.models.curves.priors import MagnitudePrior

FREQUENCY_OVERSAMPLING = 5
MAX_SPECTRUM_BINS = 1_000_000
SPECTRAL_PEAK_COUNT = 4
STRUCTURED_FRACTION = 0.8
"""The share of a location's or frequency's draws that come from its own distribution."""


class StartSampler:
    """Draws shapes for `problem`, with the same value in every level."""

    def __init__(self, problem: CurveProblem) -> None:
        self.mean, self.rng = problem.mean, create_rng()
        mean = self.mean
        self.columns = {
            name: indices - mean.amplitude_count
            for name, indices in mean.indices.items()
            if indices[0] >= mean.amplitude_count
        }
        """The indices among the shapes of each name."""
        self.priors = {name: mean.priors[columns[0]] for name, columns in self.columns.items()}
        self.has_open_priors = any(isinstance(prior, MagnitudePrior) for prior in mean.priors)
        self.log_magnitudes = estimate_log_magnitudes(problem) if self.has_open_priors else {}
        self._locations: dict[str, tuple[str, float]] = {}
        self._frequencies: dict[str, tuple[str, float, float]] = {}
        self._phase_slopes: list[tuple[Program, float]] = []
        for node in mean.list_parametric_nodes():
            if node.operator in ("+", "-"):
                self._register_location(node)
            elif node.operator in ("sin", "cos"):
                self._register_frequency(node.operands[0])

    @property
    def frequency_count(self) -> int:
        """The number of draws that resolves every frequency; 0 if nothing oscillates."""
        summaries = (self.mean.inputs.summaries[item[0]] for item in self._frequencies.values())
        return int(max((FREQUENCY_OVERSAMPLING * x.span / x.spacing for x in summaries), default=0))

    def draw_shapes(self, draw_count: int) -> Floats:
        """Draw a Latin hypercube (draws × shapes)."""
        shapes = np.empty((draw_count, self.mean.shape_count))
        for name, columns in self.columns.items():
            prior = self.priors[name]
            levels = (self.rng.permutation(draw_count) + 0.5) / draw_count
            if isinstance(prior, MagnitudePrior):
                values = self._draw_magnitudes(name, prior, levels)
            else:
                values = prior.compute_quantiles(levels)
            is_structured = levels < STRUCTURED_FRACTION
            structured = self._draw_structured(name, levels[is_structured] / STRUCTURED_FRACTION)
            if structured is not None:
                values[~is_structured] = self.rng.choice(values, (~is_structured).sum())
                is_inside = (structured >= prior.low) & (structured <= prior.high)
                replacements = self.rng.choice(values, len(structured))
                values[is_structured] = np.where(is_inside, structured, replacements)
            shapes[:, columns] = values[:, None]
        return shapes

    def find_aliased(self, shapes: Floats) -> Flags:
        """Flag the draws with a wave above the Nyquist frequency, where a lower one fits alike."""
        is_aliased = np.zeros(len(shapes), dtype=bool)
        for program, max_slope in self._phase_slopes:
            for level in range(max(len(columns) for columns in self.columns.values())):
                symbols = {
                    name: shapes[:, columns[level % len(columns)]]
                    for name, columns in self.columns.items()
                }
                is_aliased |= np.abs(program.evaluate(symbols)[0]) > max_slope
        return is_aliased

    def list_spectral_starts(self, problem: CurveProblem, shapes: Floats) -> Floats:
        """Copy `shapes` with each frequency at each of the periodogram's highest peaks.

        The periodogram uses all rows, so it finds a wave that is too weak to show in a sample.
        """
        starts, columns = [np.empty((0, len(shapes)))], self.mean.inputs.read_columns(problem.x)
        for name, (symbol, factor, power) in self._frequencies.items():
            x, prior, weights = (
                self.mean.inputs.summaries[symbol],
                self.priors[name],
                problem.sqrt_weights**2,
            )
            width = max(x.spacing, x.span / MAX_SPECTRUM_BINS)
            bins = np.rint((columns[symbol] - x.low) / width).astype(int)
            totals = np.bincount(
                bins, weights * (problem.y - np.average(problem.y, weights=weights))
            )
            size = 1 << (4 * len(totals)).bit_length()
            spectrum = np.abs(np.fft.rfft(totals, size))
            peaks = 1 + np.flatnonzero(
                (spectrum[1:-1] > spectrum[:-2]) & (spectrum[1:-1] >= spectrum[2:])
            )
            peaks = peaks[np.argsort(spectrum[peaks])[-SPECTRAL_PEAK_COUNT:]]
            values = (math.tau * peaks / (size * width * factor)) ** (1 / power)
            starts.append(np.tile(shapes, (len(peaks), 1)))
            starts[-1][:, self.columns[name]] = values.clip(prior.low, prior.high)[:, None]
        return np.vstack(starts)

    def _draw_magnitudes(self, name: str, prior: MagnitudePrior, levels: Floats) -> Floats:
        """Mix the magnitude that balances the formula with the prior, mostly positive."""
        draw_count = len(levels)
        spreads = self.rng.choice([1.0, 2.0, 3.0], draw_count)
        logs = self.log_magnitudes[name] - 0.3 + spreads * self.rng.standard_normal(draw_count)
        balanced = np.exp(logs) * np.where(self.rng.random(draw_count) < 0.7, 1, -1)
        return np.where(
            self.rng.random(draw_count) < 0.8, balanced, prior.compute_quantiles(levels)
        )

    def _draw_structured(self, name: str, levels: Floats) -> Floats | None:
        summaries = self.mean.inputs.summaries
        if name in self._frequencies:
            symbol, factor, power = self._frequencies[name]
            return (levels * math.pi / summaries[symbol].spacing / factor) ** (1 / power)
        if name in self._locations and isinstance(self.priors[name], MagnitudePrior):
            symbol, sign = self._locations[name]
            x = summaries[symbol]
            # Half lie among the rows, as a peak does, and half outside, as a pole does.
            distances = x.span * np.exp(2 * self.rng.standard_normal(len(levels)) - 1)
            outside = np.where(levels < 0.9, x.low - distances, x.high + distances)
            return sign * np.where(levels < 0.6, x.low + x.span * levels / 0.6, outside)
        return None

    def _register_location(self, node: Expression) -> None:
        for first, second in (node.operands, node.operands[::-1]):
            if first.name in self.mean.inputs.names and second.name in self.columns:
                self._locations[second.name] = first.name, 1.0 if node.operator == "-" else -1.0

    def _register_frequency(self, phase: Expression) -> None:
        """Record a phase that is linear in an input, with a slope of factor · parameter^power."""
        for symbol, x in self.mean.inputs.summaries.items():
            slope = differentiate_expression(phase, symbol)
            names = list_symbols(slope)
            if not names or not self.columns.keys() >= set(names):
                continue
            program = Program([slope])
            if all(isinstance(self.priors[name], MagnitudePrior) for name in names):
                self._phase_slopes.append((program, math.pi / np.diff(x.distinct_values).min()))
            if len(names) == 1:
                factor, doubled = np.abs(program.evaluate({names[0]: np.array([1.0, 2.0])})[0])
                with np.errstate(all="ignore"):
                    power = float(np.log2(doubled / factor))
                if abs(abs(power) - 1) < 1e-9:
                    self._frequencies[names[0]] = symbol, factor, power


def estimate_log_magnitudes(problem: CurveProblem) -> dict[str, float]:
    """Estimate log|parameter| by dimensional analysis, as a linear least-squares problem.

    The terms of each sum should be of one size, each function's argument near 1, and the whole
    formula of the target's size.
    """
    mean: MeanFunction = problem.mean
    nodes = list_nodes([mean.definition.expression])
    # A node's log magnitude is linear in one unknown per node, and in a constant, which is last.
    axes = np.eye(len(nodes) + 1)
    forms: dict[Expression, Floats] = {}
    equations = []
    for node, unknown in zip(nodes, axes, strict=False):
        operands = [forms[operand] for operand in node.operands]
        match node.operator:
            case "number":
                form = axes[-1] * math.log(abs(node.number)) if node.number else unknown
            case "symbol" if node.name in mean.inputs.summaries:
                form = axes[-1] * _compute_log_size(mean.inputs.summaries[node.name].values)
            case "symbol":
                form = unknown
            case "+" | "-" | "min" | "max":
                form = (operands[0] + operands[1]) / 2
                equations.append(operands[0] - operands[1])
            case "*" | "/":
                form = operands[0] + (operands[1] if node.operator == "*" else -operands[1])
            case "negate" | "abs" | "sqrt":
                form = operands[0] / (2 if node.operator == "sqrt" else 1)
            case "^" if node.operands[1].operator == "number":
                form = operands[0] * np.clip(node.operands[1].number, -20, 20)
            case "^":
                form = unknown
                equations.append(operands[1])
            case _:
                form = 0 * unknown
                equations.append(operands[0] * (0.01 if "log" in node.operator else 1))
        forms[node] = form
    equations.append(forms[nodes[-1]] - axes[-1] * _compute_log_size(problem.y))
    matrix = np.array(equations)
    solution = np.linalg.lstsq(matrix[:, :-1], -matrix[:, -1])[0].clip(-200, 200)
    magnitudes = {node.name: float(value) for node, value in zip(nodes, solution, strict=True)}
    return {name: magnitudes.get(name, 0.0) for name in mean.indices}


def _compute_log_size(values: Floats) -> float:
    return math.log(np.abs(values).mean() or 1.0)
