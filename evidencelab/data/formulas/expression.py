"""Arithmetic expressions as a directed acyclic graph, with exact derivatives.

Nodes are interned, so equal subexpressions are one object and are evaluated once. No function here
is recursive, because second derivatives are far deeper than the formula.
"""

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from weakref import WeakValueDictionary

import numpy as np

from evidencelab.arrays import Floats

type Value = Floats | float


@dataclass(frozen=True, eq=False, repr=False)
class Expression:
    """`operator` is "number", "symbol", "lag" or a key of `OPERATORS`. Equality is identity."""

    operator: str
    operands: tuple[Expression, ...] = ()
    number: float = 0.0
    name: str = ""

    def __add__(self, other: Expression) -> Expression:
        return apply_operator("+", self, other)

    def __sub__(self, other: Expression) -> Expression:
        return apply_operator("-", self, other)

    def __mul__(self, other: Expression) -> Expression:
        return apply_operator("*", self, other)

    def __truediv__(self, other: Expression) -> Expression:
        return apply_operator("/", self, other)

    def __pow__(self, other: Expression) -> Expression:
        return apply_operator("^", self, other)

    def __neg__(self) -> Expression:
        return apply_operator("negate", self)


_NODES: WeakValueDictionary[object, Expression] = WeakValueDictionary()


def create_number(number: float) -> Expression:
    return _NODES.setdefault(number, Expression("number", number=float(number) + 0.0))


def create_symbol(name: str) -> Expression:
    return _NODES.setdefault(name, Expression("symbol", name=name))


ZERO, ONE, TWO = map(create_number, (0, 1, 2))


@dataclass(frozen=True)
class Operator:
    """`differentiate` maps a node and its operands to the partial derivative by each operand."""

    evaluate: Callable[..., Value]
    differentiate: Callable[..., tuple[Expression, ...]]
    arity: int = 1


def _compute_erf(x: Value) -> Value:
    from scipy.special import erf

    return erf(x)


def _call(operator: str, *operands: Expression) -> Expression:
    return apply_operator(operator, *operands)


def _differentiate_maximum(a: Expression, b: Expression) -> tuple[Expression, Expression]:
    is_first = _call("heaviside", a - b)
    return is_first, ONE - is_first


FUNCTIONS = {
    "exp": Operator(np.exp, lambda f, a: (f,)),
    "log": Operator(np.log, lambda f, a: (ONE / a,)),
    "log10": Operator(np.log10, lambda f, a: (create_number(1 / math.log(10)) / a,)),
    "sqrt": Operator(np.sqrt, lambda f, a: (create_number(0.5) / f,)),
    "abs": Operator(np.abs, lambda f, a: (TWO * _call("heaviside", a) - ONE,)),
    "sin": Operator(np.sin, lambda f, a: (_call("cos", a),)),
    "cos": Operator(np.cos, lambda f, a: (-_call("sin", a),)),
    "tan": Operator(np.tan, lambda f, a: (ONE + f * f,)),
    "atan": Operator(np.arctan, lambda f, a: (ONE / (ONE + a * a),)),
    "tanh": Operator(np.tanh, lambda f, a: (ONE - f * f,)),
    "erf": Operator(
        _compute_erf, lambda f, a: (create_number(2 / math.sqrt(math.pi)) * _call("exp", -(a * a)),)
    ),
    "min": Operator(np.minimum, lambda f, a, b: _differentiate_maximum(b, a), 2),
    "max": Operator(np.maximum, lambda f, a, b: _differentiate_maximum(a, b), 2),
}
"""The functions that a typed formula may call."""
_TESTS: dict[str, Callable[..., Value]] = {
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": np.not_equal,
    "and": np.logical_and,
    "or": np.logical_or,
}
CONDITIONS = {
    name: Operator(test, lambda f, a, b: (ZERO, ZERO), 2) for name, test in _TESTS.items()
}
"""The operators that give 0 or 1, which only the formula of a computed column has."""
OPERATORS = FUNCTIONS | {
    "heaviside": Operator(lambda a: np.heaviside(a, 1.0), lambda f, a: (ZERO,)),
    "atan2": Operator(
        np.arctan2, lambda f, a, b: (b / (a * a + b * b), -a / (a * a + b * b)), arity=2
    ),
    "negate": Operator(np.negative, lambda f, a: (-ONE,)),
    "+": Operator(np.add, lambda f, a, b: (ONE, ONE), 2),
    "-": Operator(np.subtract, lambda f, a, b: (ONE, -ONE), 2),
    "*": Operator(np.multiply, lambda f, a, b: (b, a), 2),
    "/": Operator(np.divide, lambda f, a, b: (ONE / b, -(f / b)), 2),
    "^": Operator(np.power, lambda f, a, b: (b * a ** (b - ONE), f * _call("log", a)), 2),
    **CONDITIONS,
}


def apply_operator(operator: str, *operands: Expression) -> Expression:
    """Create the node `operator`(*`operands`), with constants folded and identities removed."""
    if all(operand.operator == "number" for operand in operands):
        with np.errstate(all="ignore"):
            number = float(OPERATORS[operator].evaluate(*(node.number for node in operands)))
        if math.isfinite(number):
            return create_number(number)
    a, b = operands[0], operands[-1]
    match operator:
        case "+" | "-" if b is ZERO:
            return a
        case "+" if a is ZERO:
            return b
        case "-" if a is ZERO:
            return -b
        case "*" if ZERO in operands:
            return ZERO
        case "/" if a is ZERO and b is not ZERO:
            return ZERO
        case "*" | "/" | "^" if b is ONE:
            return a
        case "*" if a is ONE:
            return b
        case "^" if b is ZERO:
            return ONE
        case "negate" if a.operator == "negate":
            return a.operands[0]
        case "log" if a.operator == "exp":
            return a.operands[0]
    return create_node(operator, *operands)


def create_node(operator: str, *operands: Expression) -> Expression:
    return _NODES.setdefault((operator, operands), Expression(operator, operands))


def list_nodes(roots: Iterable[Expression]) -> list[Expression]:
    """List each node below `roots` once, after its operands and from left to right."""
    ordered: dict[Expression, None] = {}
    stack = [(root, False) for root in roots][::-1]
    while stack:
        node, is_expanded = stack.pop()
        if is_expanded:
            ordered[node] = None
        elif node not in ordered:
            stack += [(node, True), *((operand, False) for operand in reversed(node.operands))]
    return list(ordered)


def list_symbols(expression: Expression) -> list[str]:
    return [node.name for node in list_nodes([expression]) if node.operator == "symbol"]


def substitute_symbols(expression: Expression, values: Mapping[str, Expression]) -> Expression:
    results: dict[Expression, Expression] = {}
    for node in list_nodes([expression]):
        if node.operands:
            results[node] = apply_operator(node.operator, *map(results.__getitem__, node.operands))
        else:
            results[node] = values.get(node.name, node)
    return results[expression]


def differentiate_expression(expression: Expression, name: str) -> Expression:
    """Differentiate `expression` with respect to the symbol `name`."""
    results: dict[Expression, Expression] = {}
    for node in list_nodes([expression]):
        total = ONE if node.name == name else ZERO
        if any(results[operand] is not ZERO for operand in node.operands):
            partials = OPERATORS[node.operator].differentiate(node, *node.operands)
            for partial, operand in zip(partials, node.operands, strict=True):
                is_negation = partial.number == -1
                total = (
                    total - results[operand] if is_negation else total + partial * results[operand]
                )
        results[node] = total
    return results[expression]


def is_affine(expression: Expression, names: Collection[str]) -> bool:
    """Return whether `expression` is jointly affine in the symbols `names`."""
    degrees: dict[Expression, int] = {}
    for node in list_nodes([expression]):
        operands = [degrees[operand] for operand in node.operands]
        match node.operator:
            case "+" | "-" | "negate":
                degrees[node] = max(operands)
            case "*":
                degrees[node] = sum(operands)
            case "/":
                degrees[node] = operands[0] + 2 * operands[1]
            case _:
                degrees[node] = 2 if any(operands) else int(node.name in names)
    return degrees[expression] <= 1


def find_amplitudes(expression: Expression, candidates: Sequence[str]) -> tuple[str, ...]:
    """Find a maximal subset of `candidates` that enters `expression` linearly.

    A subset that leaves no offset is preferred, then a larger one: in a*(x + b), it is a.
    """
    linear = [name for name in candidates if is_affine(expression, [name])]
    subsets = []
    for first in linear:
        names = {first}
        for name in linear:
            if is_affine(expression, names | {name}):
                names.add(name)
        subsets.append(tuple(name for name in linear if name in names))
    return max(
        subsets,
        key=lambda names: (remove_amplitudes(expression, names) is ZERO, len(names)),
        default=(),
    )


def remove_amplitudes(expression: Expression, names: Iterable[str]) -> Expression:
    return substitute_symbols(expression, dict.fromkeys(names, ZERO))


class Program:
    """Evaluates `outputs` together. The values of the symbols broadcast against each other."""

    def __init__(self, outputs: Sequence[Expression]) -> None:
        self.nodes = list_nodes(outputs)
        indices = {node: index for index, node in enumerate(self.nodes)}
        self._output_indices = [indices[node] for node in outputs]
        self.output_count = len(outputs)
        self._steps = [
            (index, node.operator, [indices[operand] for operand in node.operands])
            for index, node in enumerate(self.nodes)
            if node.operands
        ]

    def evaluate(self, symbols: Mapping[str, Value], take_limits: bool = False) -> list[Value]:
        """Evaluate the outputs. With `take_limits`, 0·∞, 0/0 and ∞/∞ are 0.

        That is the limit of a derivative where the function saturates, as at a dose of 0.
        """
        values = self.evaluate_nodes(symbols, take_limits)
        return [values[index] for index in self._output_indices]

    def evaluate_nodes(
        self, symbols: Mapping[str, Value], take_limits: bool = False
    ) -> list[Value]:
        values = [symbols[node.name] if node.name else node.number for node in self.nodes]
        with np.errstate(all="ignore"):
            for index, operator, operands in self._steps:
                result = OPERATORS[operator].evaluate(*[values[item] for item in operands])
                if take_limits and operator in "*/":
                    result = np.where(np.isnan(result), 0.0, result)
                values[index] = result
        return values


_PRECEDENCE = {"+": 1, "-": 1, "*": 2, "/": 2, "negate": 3, "^": 4}
_ATOM_PRECEDENCE = 5


def format_expression(expression: Expression, digits: int = 6) -> str:
    """Format `expression` in the syntax of formulas, with numbers to `digits` digits."""
    results: dict[Expression, tuple[str, int]] = {}

    def format_operand(node: Expression, min_precedence: int) -> str:
        text, precedence = results[node]
        return text if precedence >= min_precedence else f"({text})"

    for node in list_nodes([expression]):
        operator, precedence = node.operator, _PRECEDENCE.get(node.operator, _ATOM_PRECEDENCE)
        if operator == "number":
            text = "pi" if node.number == math.pi else f"{node.number:.{digits}g}"
            precedence = _PRECEDENCE["negate"] if node.number < 0 else precedence
        elif operator == "symbol":
            text = node.name if node.name.isidentifier() else f"`{node.name.replace('`', '``')}`"
        elif operator == "negate":
            text = "-" + format_operand(node.operands[0], precedence + 1)
        elif operator in _PRECEDENCE:
            left = format_operand(node.operands[0], precedence + (operator == "^"))
            right = format_operand(node.operands[1], precedence + (operator != "+"))
            if precedence == 1 and right.startswith("-"):
                operator, right = "-" if operator == "+" else "+", right[1:]
            text = f"{left} {operator} {right}" if precedence == 1 else left + operator + right
        else:
            text = f"{operator}({', '.join(results[item][0] for item in node.operands)})"
        results[node] = text, precedence
    return results[expression][0]
