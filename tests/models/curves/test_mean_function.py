from copy import replace

import numpy as np
import pytest
from curve_designs import bind_spec, create_design
from numpy.testing import assert_allclose

from evidencelab.data.design import make_design
from evidencelab.data.formulas.expression import format_expression
from evidencelab.data.input_encoding import Input
from evidencelab.data.table import Kind
from evidencelab.errors import InputError
from evidencelab.models.curves.named_curves import NAMED_CURVES

X = np.linspace(0, 1, 24)
DESIGN = create_design(X, np.cos(7 * X), np.tile(["a", "b"], 12))
ALL_FUNCTIONS = (
    'formula:"a*tanh(k*x) + erf(m*x)*atan(k + x) + log10(m + x)*sqrt(k + x)/abs(m - 9*x)'
    ' + tan(k*x/9)*log(m) + min(k*x, m)*max(sin(k*x), cos(m*x))",k=0..2,m=0..1'
)


@pytest.mark.parametrize("options", ["", ",by=g"])
@pytest.mark.parametrize("spec", [ALL_FUNCTIONS, *(f"curve:{name}" for name in NAMED_CURVES)])
def test_derivatives_match_differences_including_a_dose_of_zero(spec, options):
    mean, rng, x = bind_spec(spec + options, DESIGN), np.random.default_rng(0), DESIGN.x
    amplitudes = 1 + rng.random(mean.amplitude_count)
    shapes = mean.compute_prior_quantiles(rng.uniform(0.4, 0.7, mean.shape_count))
    values, weights = np.append(amplitudes, shapes), rng.random(len(x))
    above, below = (values + sign * 1e-6 * np.eye(len(values)) for sign in (1, -1))
    offset, features = mean.compute_basis(x, shapes)
    assert_allclose(offset + amplitudes @ features, mean.compute_mean(x, values), equal_nan=False)
    differences = (mean.compute_mean(x, above) - mean.compute_mean(x, below)) / 2e-6
    assert_allclose(mean.compute_jacobian(x, values), differences, 1e-5, 1e-6, equal_nan=False)
    differences = (mean.compute_jacobian(x, above) - mean.compute_jacobian(x, below)) / 2e-6
    assert_allclose(mean.compute_hessian(x, values, weights), differences @ weights, 1e-5, 1e-5)


@pytest.mark.parametrize("name", NAMED_CURVES)
def test_priors_give_the_same_features_in_any_units(name):
    features = []
    for factor in (1, 3_600):
        design = create_design(factor * (X + 0.1), factor**2 * np.cos(factor * X))
        mean = bind_spec(f"curve:{name}", design)
        shapes = mean.compute_prior_quantiles(np.linspace(0.3, 0.8, mean.shape_count))
        basis = mean.compute_basis(design.x, shapes)[1]
        features.append(basis / np.linalg.norm(basis, axis=1, keepdims=True))
    assert_allclose(*features, atol=1e-9)


def test_levels_have_separate_parameters_unless_shared():
    mean = bind_spec("curve:exp_decay,by=g,shared=rate,plateau=0", DESIGN)
    values = np.array([2.0, 3.0, 0.5])
    assert mean.labels == ("initial[a]", "initial[b]", "rate")
    assert_allclose(mean.compute_mean(DESIGN.x, values), np.tile([2, 3], 12) * np.exp(-X / 2))
    quantities = mean.compute_quantities(values)
    assert (mean.quantities[-1].label, quantities[-1]) == ("half_life", pytest.approx(np.log(4)))
    assert format_expression(mean.build_equation(quantities, 1)) == "3*exp(-0.5*x)"
    assert not mean.spans_constant
    assert bind_spec("curve:exp_decay,by=g", DESIGN).spans_constant


def test_exchangeable_terms_are_sorted_without_changing_the_curve():
    mean = bind_spec("curve:biexponential", DESIGN)
    values = np.array([[0.0, 1, 2, 3, 9], [0, 2, 1, 9, 3]])
    assert_allclose(mean.sort_terms(values), values[[1, 1]])
    assert_allclose(*mean.compute_mean(DESIGN.x, values))


def test_a_logged_input_is_read_in_the_units_of_the_data():
    design = replace(create_design(np.log(X + 1), X), inputs=(Input("x", logged=True),))
    assert_allclose(bind_spec('formula:"a*x"', design).compute_mean(design.x, np.ones(1)), X + 1)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ('formula:"a + b*log(x)"', r"log\(x\) is infinite where x = 0"),
        ('formula:"a*sqrt(x - c)",c=0.5..1', r"sqrt\(x - c\) is undefined where x = 0"),
        ('formula:"a*g*x"', "use by=g"),
        ('formula:"a*y*x"', "is the target"),
        ('formula:"a*X"', "names no column"),
        ('formula:"a*x",x=2', "not a parameter"),
        (f'formula:"x*{"*".join("abcdefhijklmnopqr")}"', "at most 16 parameters"),
        ("curve:hill,by=x", "needs a category"),
    ],
)
def test_mistakes_are_named(spec, message):
    with pytest.raises(InputError, match=message):
        bind_spec(spec, DESIGN)


def test_a_group_input_is_read_as_codes_and_a_new_level_has_no_curve():
    inputs = [Input("x"), Input("g", Kind.CATEGORY, levels=("a", "b"), is_group=True)]
    design = make_design(np.column_stack((X, np.tile([0, 1], 12))), X, inputs)
    x = np.array([[1.0, 0], [1, 1], [1, 2]])
    means = bind_spec('formula:"a*x",by=g', design).compute_mean(x, np.array([2.0, 3.0]))
    assert_allclose(means, [2, 3, np.nan])
