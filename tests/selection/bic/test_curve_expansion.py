from copy import replace

import numpy as np
import pytest
from curve_designs import create_design
from numpy.testing import assert_allclose
from statsmodels.tools.numdiff import approx_fprime, approx_hess

from evidencelab.data.target_type import TargetType
from evidencelab.inference.curves.estimates import maximise_curve_likelihood
from evidencelab.inference.engines import select_engine
from evidencelab.models.model import Model
from evidencelab.models.spec import parse_spec
from evidencelab.selection.bic.curve_expansion import CurveExpansion
from evidencelab.selection.bic.expansion import expand_likelihood
from evidencelab.selection.bic.scores import OptimumKind, Validity, classify_optimum, compute_scores

X = np.linspace(0, 10, 80)
NOISE = np.random.default_rng(0).normal(0, 0.05, 80)


def expand_spec(spec, y, **options):
    model = Model(parse_spec(spec), create_design(X, y, **options))
    return CurveExpansion(model, maximise_curve_likelihood(model))


def score_spec(spec, y):
    expansion = expand_spec(spec, y)
    return compute_scores(expansion.fit, len(y), classify_optimum(expansion))


@pytest.mark.parametrize("likelihood", ["gaussian", "student", "negbin"])
def test_a_linear_formula_has_the_matrices_of_the_linear_model(likelihood):
    y = np.random.default_rng(0).negative_binomial(3, 1 / (2 + X))
    target_type = TargetType.COUNT if likelihood == "negbin" else TargetType.CONTINUOUS
    actual = expand_spec(f'formula:"a+b*x",likelihood={likelihood}', y, target_type=target_type)
    model = Model(parse_spec(f"linear:likelihood={likelihood}"), actual.model.design)
    fit = select_engine(model).fit_model()
    expected = expand_likelihood(fit.solver, fit.least_squares)
    assert actual.fit.parameters == expected.fit.parameters
    assert actual.fit.deviance == pytest.approx(expected.fit.deviance)
    assert_allclose(actual.matrices.ratios, expected.matrices.ratios, rtol=1e-4)
    assert actual.matrices.leverage == pytest.approx(expected.matrices.leverage, rel=1e-4)


def test_matrices_of_a_misspecified_curve_match_numerical_derivatives():
    y = np.sqrt(X) + NOISE
    expansion = expand_spec("curve:michaelis_menten", y)

    def compute_losses(v):
        return 0.5 * ((y - v[0] * X / (v[1] + X)) * np.exp(-v[2])) ** 2 + v[2]

    fit = expansion.fit
    values = np.append(fit.curve.weights, 0.5 * np.log(fit.residual_squares / 80))
    a = approx_hess(values, lambda v: compute_losses(v).sum())
    gradients = approx_fprime(values, compute_losses, centered=True)
    ratios = np.linalg.eigvals(np.linalg.solve(a, gradients.T @ gradients))
    assert_allclose(expansion.matrices.ratios, np.sort(ratios), rtol=1e-4)


@pytest.mark.parametrize(
    ("spec", "y", "reason"),
    [
        ("curve:biexponential", 5 * np.exp(-X / 2), "cannot identify rate"),
        ('formula:"a*exp(-k*x)+b*exp(-m*x)"', 5 * np.exp(-X / 2), "ridge"),
        ('formula:"a*b*x+c"', X, "cannot identify a and b"),
        ('formula:"a*exp(-k*x)",k=1..2', 5 * np.exp(-X / 2), "k at a limit"),
        ("curve:step", X > 4, "jumps as change varies"),
    ],
)
def test_irregular_fits_have_an_invalid_bic(spec, y, reason):
    scores = score_spec(spec, y + NOISE)
    assert scores.validity is Validity.INVALID
    assert reason in scores.reasons[0]


def test_two_real_exponentials_have_a_valid_bic():
    y = 5 * np.exp(-3 * X) + 3 * np.exp(-0.3 * X) + NOISE
    assert score_spec("curve:biexponential", y).validity is Validity.VALID


def test_a_stationary_point_with_negative_curvature_is_a_saddle():
    expansion = expand_spec('formula:"a*cos(k*x)"', np.cos(3 * X) + NOISE)
    # Between two side lobes the residual sum of squares has a local maximum in k.
    frequencies = np.linspace(3.2, 3.45, 2_001)
    features, y = np.cos(np.outer(frequencies, X)), expansion.model.design.y
    index = np.abs(features @ y).argmin() + 20
    weights = (features[index] @ y / (features[index] @ features[index]), frequencies[index])
    fit = replace(expansion.fit, curve=replace(expansion.fit.curve, weights=weights))
    assert classify_optimum(CurveExpansion(expansion.model, fit)) is OptimumKind.SADDLE


def test_a_parameter_that_is_bounded_on_one_side_only_is_not_valid():
    assert score_spec('formula:"V*x/(K+x)"', 2 * X + NOISE).validity is not Validity.VALID
