import math

import pytest

from evidencelab.data.formulas.expression import Program, find_amplitudes, format_expression
from evidencelab.data.formulas.parser import FormulaError, parse_formula
from evidencelab.errors import InputError
from evidencelab.models.spec import parse_spec


def evaluate_text(text):
    return Program([parse_formula(text).expression]).evaluate({"a": 2.0, "b": 3.0, "x y": 5.0})[0]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-a^2", -4),
        ("a^b^2", 512),
        ("(a^b)^2", 64),
        ("a**-1", 0.5),
        ("a - (b - 1) - -1.5e1", 15),
        ("a - (-a*b + b)", 5),
        ("a/b/(a*b)", 1 / 9),
        ("(-a)^2 + `x y`", 9),
        ("max(a, b, 1) - min(a, .5)", 2.5),
        ("erf(a) + log10(50*a)", math.erf(2) + 2),
        ("+".join(["a"] * 500), 1_000),
    ],
    ids=lambda value: str(value)[:20],
)
def test_precedence_survives_parsing_and_formatting(text, expected):
    assert evaluate_text(text) == pytest.approx(expected)
    assert evaluate_text(format_expression(parse_formula(text).expression).replace(" + ", "+")) == (
        pytest.approx(expected)
    )


@pytest.mark.parametrize(
    ("text", "position", "message"),
    [
        ("a*ln(x)", 2, "no function “ln”; use log"),
        ("a*heaviside(x)", 2, "no function"),
        ("__import__('os')", 0, "no function"),
        ("a*(x", 4, "“\\)”, not the end"),
        ("2x", 1, "expected an operator"),
        ("a + * x", 4, "a number, a name"),
        ("y = a*x", 2, "right-hand side"),
        ("a*`x", 2, "closing backtick"),
        ("a + exp(x, 2)", 4, "1 argument"),
        ("1e999*x", 0, "too large"),
        ("(" * 40 + "x" + ")" * 40, 31, "30 levels"),
        ("x" * 1_001, 0, "1,000 characters"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_errors_give_their_position(text, position, message):
    with pytest.raises(FormulaError, match=message) as error:
        parse_formula(text)
    assert error.value.position == position


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a + (b - a)/(1 + c/x)", "ab"),
        ("(x + b)*a", "a"),
        ("a + b*(x - c)", "ab"),
        ("(a/b)*exp(-x/b)", "a"),
        ("exp(-a*x)/(b + c*x)", ""),
    ],
)
def test_amplitudes_are_the_jointly_linear_parameters(text, expected):
    candidates = [name for name in "abc" if name in text]
    assert "".join(find_amplitudes(parse_formula(text).expression, candidates)) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("curve(x):Hill,shared=hill/k,by=g", "curve(x):hill,by=g,shared=K/hill"),
        (
            'formula:"a*exp(-theta*x)",theta=0.0..1e1,a=-2',
            'formula:"a*exp(-theta*x)",a=-2,theta=0..10',
        ),
    ],
)
def test_specs_have_a_canonical_text(text, expected):
    assert str(parse_spec(text)) == expected
    assert parse_spec(expected) == parse_spec(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("curve:sigmoid", "choose from michaelis_menten"),
        ("curve:hill,n=2", "no parameter “n”"),
        ("curve:hill,K=3..1", "ascending range"),
        ("curve:hill,shared=K", "needs by="),
        ("curve:hill,by=g,shared=K,hill", "shared=a/b"),
        ("formula", "in quotes"),
    ],
)
def test_invalid_options_are_refused(text, message):
    with pytest.raises(InputError, match=message):
        parse_spec(text)
