"""A recursive-descent parser for formulas. The text is never executed.

sum     = product {("+" | "-") product}
product = unary {("*" | "/") unary}
unary   = {"+" | "-"} atom [("^" | "**") unary]
atom    = number | name | function "(" sum {"," sum} ")" | "(" sum ")"
name    = an identifier, which may contain dots | text in backticks, doubled inside it

The formula of a computed column also has `lag`, texts in quotes, and conditions in place of a sum:

condition   = conjunction {"or" conjunction}
conjunction = comparison {"and" comparison}
comparison  = {"not"} sum {("<" | "<=" | ">" | ">=" | "==" | "!=") sum}
"""

import difflib
import math
import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache, reduce

from evidencelab.data.formulas.expression import (
    FUNCTIONS,
    OPERATORS,
    ZERO,
    Expression,
    apply_operator,
    create_node,
    create_number,
    create_symbol,
)
from evidencelab.errors import InputError

MAX_LENGTH = 1_000
MAX_DEPTH = 30
MAX_PARAMETERS = 16
MAX_LAG = 1_000_000
TEXT_PREFIX = "\0"
"""Marks a symbol that is a quoted text rather than a name."""

_TOKEN = re.compile(
    r"(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)"
    r"|(?P<name>[^\W\d][\w.]*)|(?P<quoted>`(?:[^`]|``)+`)"
    r"""|(?P<text>"[^"]*"|'[^']*'|“[^”]*”)|(?P<symbol>\*\*|[<>=!]=|\S)"""
)
_SYMBOL_ALIASES = {"**": "^", "−": "-", "×": "*", "·": "*", "≤": "<=", "≥": ">=", "≠": "!="}
_FUNCTION_HINTS = {"ln": "log", "arctan": "atan", "pow": "^", "power": "^"}


class FormulaError(InputError):
    """An error at the offset `position` of a formula, counted from 0."""

    position = 0


def create_formula_error(message: str, text: str, position: int) -> FormulaError:
    error = FormulaError(f"{message} (at character {position + 1} of “{text}”).")
    error.position = position
    return error


@dataclass(frozen=True, eq=False)
class Formula:
    """`positions` maps each name to its first offset in `text`. `quoted_names` must be columns."""

    text: str
    expression: Expression
    positions: dict[str, int]
    quoted_names: frozenset[str]


@dataclass(frozen=True)
class _Token:
    kind: str
    text: str
    position: int


@lru_cache(maxsize=256)
def parse_formula(text: str, allow_internal: bool = False) -> Formula:
    """Parse `text`, or raise FormulaError. `allow_internal` adds the named curves' functions."""
    return _Parser(text, OPERATORS if allow_internal else FUNCTIONS).parse_text()


@lru_cache(maxsize=256)
def parse_column_formula(text: str) -> Formula:
    """Parse the formula of a computed column, or raise FormulaError."""
    return _ColumnParser(text, FUNCTIONS).parse_text()


class _Parser:
    def __init__(self, text: str, functions: Collection[str]) -> None:
        if (length := len(text)) > MAX_LENGTH:
            raise FormulaError(
                f"A formula can have at most {MAX_LENGTH:,} characters, not {length:,}; shorten it."
            )
        self.text, self.functions = text, functions
        self.tokens = [
            _Token(str(match.lastgroup), _SYMBOL_ALIASES.get(match[0], match[0]), match.start())
            for match in _TOKEN.finditer(text)
        ] + [_Token("end", "", len(text))]
        self.index = self.depth = 0
        self.positions: dict[str, int] = {}
        self.quoted_names: set[str] = set()

    def parse_text(self) -> Formula:
        expression = self._parse_expression()
        if self.tokens[self.index].text == "=":
            raise self._create_error("A formula has no “=”; write only its right-hand side")
        if self.tokens[self.index].kind != "end":
            raise self._create_syntax_error("an operator such as * or +")
        return Formula(self.text, expression, self.positions, frozenset(self.quoted_names))

    def _parse_expression(self) -> Expression:
        return self._parse_sum()

    def _parse_sum(self) -> Expression:
        result = self._parse_product()
        while operator := self._accept_symbol("+", "-"):
            result = apply_operator(operator, result, self._parse_product())
        return result

    def _parse_product(self) -> Expression:
        result = self._parse_unary()
        while operator := self._accept_symbol("*", "/"):
            result = apply_operator(operator, result, self._parse_unary())
        return result

    def _parse_unary(self) -> Expression:
        if self.depth > MAX_DEPTH:
            raise self._create_error(
                f"A formula can be nested at most {MAX_DEPTH} levels deep; simplify it"
            )
        self.depth += 1
        is_negative = False
        while sign := self._accept_symbol("+", "-"):
            is_negative ^= sign == "-"
        result = self._parse_atom()
        if self._accept_symbol("^"):
            result **= self._parse_unary()
        self.depth -= 1
        return -result if is_negative else result

    def _parse_atom(self) -> Expression:
        token = self.tokens[self.index]
        if self._accept_symbol("("):
            result = self._parse_expression()
            self._require_closing_bracket()
            return result
        if token.text == "`":
            raise self._create_error("A backtick needs a name and a closing backtick")
        if token.kind in ("symbol", "text", "end"):
            raise self._create_syntax_error("a number, a name or “(”")
        if token.kind == "name" and self.tokens[self.index + 1].text == "(":
            return self._parse_call(token)
        if token.kind == "number" and math.isinf(float(token.text)):
            raise self._create_error(f"The number {token.text} is too large; use one below 1e308")
        self.index += 1
        if token.kind == "number":
            return create_number(float(token.text))
        name = token.text
        if token.kind == "quoted":
            name = name[1:-1].replace("``", "`")
            self.quoted_names.add(name)
        self.positions.setdefault(name, token.position)
        return create_symbol(name)

    def _parse_call(self, token: _Token) -> Expression:
        name = token.text
        if name not in self.functions:
            matches = difflib.get_close_matches(name.lower(), FUNCTIONS, 1)
            hint = _FUNCTION_HINTS.get(name.lower(), "".join(matches))
            remedy = (
                f"use {hint}"
                if hint
                else f"write {name}*(…) for a product, or choose from {', '.join(FUNCTIONS)}"
            )
            raise self._create_error(f"There is no function “{name}”; {remedy}")
        arguments = self._parse_arguments()
        is_unary = OPERATORS[name].arity == 1
        if is_unary != (len(arguments) == 1):
            expected = "1 argument" if is_unary else "at least 2 arguments"
            message = f"{name} takes {expected}, not {len(arguments)}"
            raise create_formula_error(message, self.text, token.position)
        if is_unary:
            return apply_operator(name, arguments[0])
        return reduce(lambda a, b: apply_operator(name, a, b), arguments)

    def _parse_arguments(self) -> list[Expression]:
        self.index += 2
        arguments = [self._parse_expression()]
        while self._accept_symbol(","):
            arguments.append(self._parse_expression())
        self._require_closing_bracket()
        return arguments

    def _require_closing_bracket(self) -> None:
        if not self._accept_symbol(")"):
            raise self._create_syntax_error("an operator or “)”")

    def _accept_symbol(self, *symbols: str) -> str:
        """Consume and return the next token if it is one of `symbols`; else return ""."""
        text = self.tokens[self.index].text
        if text not in symbols:
            return ""
        self.index += 1
        return text

    def _create_syntax_error(self, expected: str) -> FormulaError:
        text = self.tokens[self.index].text
        token_text = f"“{text}”" if text else "the end"
        return self._create_error(
            f"The formula cannot be read: expected {expected}, not {token_text}"
        )

    def _create_error(self, message: str) -> FormulaError:
        return create_formula_error(message, self.text, self.tokens[self.index].position)


class _ColumnParser(_Parser):
    def _parse_expression(self) -> Expression:
        result = self._parse_conjunction()
        while self._accept_symbol("or", "|"):
            result = apply_operator("or", result, self._parse_conjunction())
        return result

    def _parse_conjunction(self) -> Expression:
        result = self._parse_comparison()
        while self._accept_symbol("and", "&"):
            result = apply_operator("and", result, self._parse_comparison())
        return result

    def _parse_comparison(self) -> Expression:
        negation_count = 0
        while self._accept_symbol("not"):
            negation_count += 1
        operand, tests = self._parse_sum(), []
        while operator := self._accept_symbol("<", "<=", ">", ">=", "==", "!="):
            tests.append(apply_operator(operator, operand, operand := self._parse_sum()))
        if self.tokens[self.index].text == "=":
            raise self._create_error("A formula has no “=”; write == to compare")
        result = reduce(lambda a, b: apply_operator("and", a, b), tests) if tests else operand
        for _ in range(negation_count):
            result = apply_operator("==", result, ZERO)
        return result

    def _parse_atom(self) -> Expression:
        token = self.tokens[self.index]
        if token.kind == "text":
            self.index += 1
            return create_symbol(TEXT_PREFIX + token.text[1:-1])
        if self._accept_symbol("pi"):
            return create_number(math.pi)
        return super()._parse_atom()

    def _parse_call(self, token: _Token) -> Expression:
        """`lag(x, rows, group)` is x that many rows earlier, among the rows of the same group."""
        if token.text != "lag":
            return super()._parse_call(token)
        values, *options = self._parse_arguments()
        row_count, *group = options or [create_number(1)]
        if len(group) > 1 or row_count.number % 1 or not 1 <= row_count.number <= MAX_LAG:
            message = "Write lag(x), lag(x, 12) or lag(x, 1, group), with a positive row count"
            raise create_formula_error(message, self.text, token.position)
        return create_node("lag", values, row_count, *group)
