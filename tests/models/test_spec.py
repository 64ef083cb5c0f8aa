import re
from copy import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import datasets
from evidencelab.api.design import build_design
from evidencelab.errors import InputError
from evidencelab.models.spec import Spec, parse_spec
from evidencelab.models.terms.centres import select_centre_rows
from evidencelab.models.terms.family import Term
from evidencelab.models.terms.polynomial import Polynomial, count_polynomial_features
from evidencelab.models.terms.registry import FAMILIES


@pytest.mark.parametrize(
    "text",
    [
        "constant",
        "poly:3",
        "rbf:20,ard",
        "gp:matern52",
        "linear:target=log",
        "rbf:20,bandwidth=0.5",
        "linear(wt,hp)+gp(wt):periodic,period=12,sigma_y=1e-09",
        'linear("a, (b)","say ""x""")',
        "gp:ard,bandwidth=1/auto/2",
        'linear(log(a),log,log("b c"),"log(d)")',
        "linear(a)+gp(a):bandwidth=2*linear(log(b)):sigma_w=3,target=log",
    ],
)
def test_canonical_spec_round_trips(text):
    assert str(parse_spec(text)) == text


def test_family_options_keep_order_and_case(monkeypatch):
    family = replace(
        FAMILIES["linear"],
        name="custom",
        validate_options=lambda term: term,
        get_columns=lambda term, available: (term.get_option("by"),),
    )
    monkeypatch.setitem(FAMILIES, "custom", family)
    text = 'custom(x):"A*(x+1)",K=-1..10,Word,by="a, b",target=log'
    spec = parse_spec(text)
    assert str(spec) == text
    assert [option.key for option in spec.terms[0].options] == ["", "K", "Word", "by"]
    assert spec.log_target
    assert spec.named_inputs == ("x", "a, b")


def test_equivalent_syntax_parses_equal():
    assert parse_spec(" RBF:ard, 20 (a, 'b c') ") == parse_spec('rbf(a,"b c"):20,ard')
    assert parse_spec("gp:bandwidth=1e+3+linear") == parse_spec("gp:bandwidth=1000+linear")


def test_shared_options_apply_to_whole_spec():
    spec = parse_spec("linear:sigma_y=2+gp:TARGET = log")
    assert spec == Spec((Term("linear"), Term("gp")), log_target=True, sigma_y=2.0)
    assert str(spec) == "linear+gp:target=log,sigma_y=2"
    assert spec.title == "Linear + Gaussian process, σ_y = 2, log target"


@pytest.mark.parametrize(
    ("text", "message", "position"),
    [
        ("", "expected a model name", 1),
        ("linear+", "expected a model name", 8),
        ("linear(a", "expected “,” or “)”", 9),
        ("linear(a,)", "expected an input name", 10),
        ("linear('a)", "expected a closing '", 11),
        ('linear("a"b)', "expected “,” or “)”", 11),
        ("gp(a):ard(b)", "expected “+”, “*” or the end", 10),
        ("linear gp", "expected “+”, “*” or the end", 8),
        ("linear + spline", "no model “spline”", 10),
        ("gp:ard, bandwidth=-1", "not “-1”", 9),
    ],
)
def test_error_gives_position(text, message, position):
    with pytest.raises(InputError, match=re.escape(message)) as error:
        parse_spec(text)
    assert f"at character {position} of “{text}”" in str(error.value)


@given(st.lists(st.text(min_size=1), min_size=1, max_size=4, unique=True))
def test_arbitrary_column_names_round_trip(names):
    spec = Spec((Term("linear", inputs=tuple(names)), Term("gp")))
    assert parse_spec(str(spec)) == spec


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("spline", "no model “spline”"),
        ("+".join(["gp"] * 101), "at most 100 terms, not 101"),
        ("constant*linear", "cannot be a factor"),
        ("linear(x,log(x))", "both logged and not"),
        ('linear:"a"', "cannot take the option"),
        ("gp:sigma_w=1*linear:sigma_w=2", "one sigma_w"),
        ("gp:target=sqrt", "option “target=sqrt”.* sigma_y=, target=log"),
        ("poly", "whole number"),
        ("rbf:1", "from 2"),
        ("rbf:99999999999", "whole number"),
        ("gp:7", "option “7”"),
        ("poly:2,ard", "option “ard”"),
        ("gp:period=3", "option “period=3”"),
        ("gp:bandwidth=-1", "positive"),
        ("gp:sigma_y=nan", "positive"),
        ("constant(a)", "no inputs"),
    ],
)
def test_rejects_invalid_spec(text, message):
    with pytest.raises(InputError, match=message):
        parse_spec(text)


def test_two_valued_inputs_enter_a_polynomial_only_linearly():
    design = build_design(*datasets.to_arrays(datasets.load_mtcars()))[1]
    features = Polynomial(design, 2).compute_features(design.z, ())
    assert features.shape[1] == count_polynomial_features(design, 2) == 65 - 2
    assert features.std(axis=0) == pytest.approx(1)


def test_centres_are_distinct_and_invariant_to_order_and_units():
    rng = np.random.default_rng(0)
    x = np.array(np.meshgrid(range(6), range(6), range(3))).reshape(3, -1).T.repeat(2, axis=0) * 1.0
    y, order = rng.normal(size=len(x)), rng.permutation(len(x))
    centres = x[list(select_centre_rows(build_design(x, y)[1], 20))]
    transformed_design = build_design(x[order, ::-1] * [1e-6, -3, 1] + [0, 0, 1e9], 5 - y[order])[1]
    assert (x[order][list(select_centre_rows(transformed_design, 20))] == centres).all()
    assert len(np.unique(centres, axis=0)) == 20
    assert len(select_centre_rows(transformed_design, 500)) == 108
