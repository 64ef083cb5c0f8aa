"""A recursive-descent parser for the syntax of specs; `spec.py` checks names and values.

    spec    = product {"+" product}
    product = term {"*" term}
    term    = word [inputs] [":" options] | word ":" options inputs
    inputs  = "(" input {"," input} ")"
    input   = name | "log" "(" name ["+" number] ")"
    name    = string | text without , ( ) " '
    options = [option] {"," [option]}
    option  = string | key ["=" (string | text without , + * ( ))]
    string  = quoted text, with the quote doubled inside it

Whitespace around a token is ignored. Positions are offsets into the text, counted from 0.
"""

import re
from dataclasses import dataclass

from evidencelab.errors import InputError

QUOTES = ('"', "'")
_WITH_OFFSET = re.compile(r"(.*?)\s*\+\s*([0-9]+\.?[0-9]*(?:e-?[0-9]+)?)")


@dataclass(frozen=True)
class OptionNode:
    """`value` is None if there is no equals sign, and `key` is empty for a bare quoted string."""

    key: str
    value: str | None
    text: str
    position: int


@dataclass(frozen=True)
class InputNode:
    name: str
    is_logged: bool = False
    offset: float = 0.0


@dataclass(frozen=True)
class TermNode:
    family: str
    inputs: tuple[InputNode, ...] | None
    options: tuple[OptionNode, ...]
    position: int


def parse_terms(text: str) -> list[list[TermNode]]:
    """Parse `text` into the factors of each term. Raises InputError at the first syntax error."""
    return _Parser(text).parse_sum()


def format_position(text: str, position: int) -> str:
    """Describe the offset `position` in `text` for an error message, counting from 1."""
    return f"character {position + 1} of “{text}”"


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.position = 0

    def parse_sum(self) -> list[list[TermNode]]:
        terms = [self._parse_product()]
        while self._accept_token("+"):
            terms.append(self._parse_product())
        if self._peek_character():
            raise self._create_error("“+”, “*” or the end")
        return terms

    def _parse_product(self) -> list[TermNode]:
        factors = [self._parse_term()]
        while self._accept_token("*"):
            factors.append(self._parse_term())
        return factors

    def _parse_term(self) -> TermNode:
        start = self._skip_whitespace()
        family = self._parse_word()
        inputs = self._parse_inputs()
        options = self._parse_options() if self._accept_token(":") else ()
        return TermNode(family, inputs or self._parse_inputs(), options, start)

    def _parse_word(self) -> str:
        start = self.position
        while self._peek_character().isalnum() or self._peek_character() == "_":
            self.position += 1
        if self.position == start:
            raise self._create_error("a model name")
        return self.text[start : self.position]

    def _parse_inputs(self) -> tuple[InputNode, ...] | None:
        if not self._accept_token("("):
            return None
        inputs = [self._parse_input()]
        while self._accept_token(","):
            inputs.append(self._parse_input())
        if not self._accept_token(")"):
            raise self._create_error("“,” or “)”")
        return tuple(inputs)

    def _parse_input(self) -> InputNode:
        name = self._parse_name()
        if name.lower() != "log" or not self._accept_token("("):
            return InputNode(name)
        self._skip_whitespace()
        quoted = self._parse_string() if self._peek_character() in QUOTES else ""
        start = self.position
        text = self._read_until(",()\"'") if quoted else self._parse_name()
        name, offset = match.groups() if (match := _WITH_OFFSET.fullmatch(text)) else (text, "0")
        if bool(quoted) == bool(name):
            self.position = start
            raise self._create_error("“)”" if quoted else "an input name")
        if not self._accept_token(")"):
            raise self._create_error("“)”")
        return InputNode(quoted or name, is_logged=True, offset=float(offset))

    def _parse_name(self) -> str:
        start = self.position
        self._skip_whitespace()
        if self._peek_character() in QUOTES:
            return self._parse_string()
        name = self._read_until(",()\"'")
        if self.position == start:
            raise self._create_error("an input name")
        return name

    def _parse_string(self) -> str:
        quote = self._peek_character()
        segments = []
        while self._peek_character() == quote:  # a doubled quote starts another segment
            end = self.text.find(quote, self.position + 1)
            if end < 0:
                self.position = len(self.text)
                raise self._create_error(f"a closing {quote}")
            segments.append(self.text[self.position + 1 : end])
            self.position = end + 1
        return quote.join(segments)

    def _parse_options(self) -> tuple[OptionNode, ...]:
        options = [self._parse_option()]
        while self._accept_token(","):
            options.append(self._parse_option())
        return tuple(option for option in options if option.text)

    def _parse_option(self) -> OptionNode:
        start = self._skip_whitespace()
        value: str | None
        if self._peek_character() in QUOTES:
            key, value = "", self._parse_string()
        else:
            key = self._read_until("=,+*()")
            if not key and self._peek_character() == "=":
                raise self._create_error("an option name")
            value = self._parse_value() if self._accept_token("=") else None
        return OptionNode(key, value, self.text[start : self.position].strip(), start)

    def _parse_value(self) -> str:
        start = self._skip_whitespace()
        if self._peek_character() in QUOTES:
            return self._parse_string()
        self._read_until(",+*()")
        while self._is_exponent_sign():
            self.position += 1
            self._read_until(",+*()")
        return self.text[start : self.position].strip()

    def _is_exponent_sign(self) -> bool:
        """Whether the next character is the plus of a number such as 1e+3, and not of a sum."""
        return (
            self._peek_character(-2).isdecimal()
            and self._peek_character(-1) + self._peek_character() in ("e+", "E+")
            and self._peek_character(1).isdecimal()
        )

    def _read_until(self, delimiters: str) -> str:
        """Consume and strip the text up to one of `delimiters`, or to the end."""
        start = self.position
        while self.position < len(self.text) and self.text[self.position] not in delimiters:
            self.position += 1
        return self.text[start : self.position].strip()

    def _accept_token(self, token: str) -> bool:
        """Skip whitespace, then consume the character `token` if it is next."""
        self._skip_whitespace()
        if self._peek_character() != token:
            return False
        self.position += 1
        return True

    def _skip_whitespace(self) -> int:
        while self._peek_character().isspace():
            self.position += 1
        return self.position

    def _peek_character(self, offset: int = 0) -> str:
        """The character at `position` + `offset`, or an empty string beyond the end."""
        return self.text[self.position + offset : self.position + offset + 1]

    def _create_error(self, expected: str) -> InputError:
        return InputError(
            f"The model cannot be read: expected {expected} at "
            f"{format_position(self.text, self.position)}; "
            "write it like linear, rbf:20,ard, linear(wt,hp) or linear+gp."
        )
