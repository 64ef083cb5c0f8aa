import numpy as np
import pandas as pd
import pytest
from scipy.interpolate import CubicSpline

import evidencelab as el
from evidencelab.api.design import build_design
from evidencelab.errors import InputError
from evidencelab.inference.gaussian.objective import GaussianEvidenceObjective
from evidencelab.inference.solvers.dispatch import Solver
from evidencelab.models.model import Covariance, Model
from evidencelab.models.spec import parse_spec
from evidencelab.models.terms.smooth import SplineBasis


def make_data(row_count=120):
    rng = np.random.default_rng(0)
    x = pd.DataFrame({"a": rng.lognormal(size=row_count), "b": rng.uniform(-2, 2, row_count)})
    return x, np.log(x.a) * np.sin(x.b) + np.log(x.a) + 0.2 * rng.normal(size=row_count)


def build_model(spec, row_count=120):
    return Model(parse_spec(spec), build_design(*make_data(row_count))[1])


def test_spline_basis_is_orthogonal_with_curvature_prior():
    z = np.random.default_rng(0).lognormal(size=300)
    basis = SplineBasis(z, 9)
    features = basis.compute_features(z)
    gram = features.T @ features / len(z)
    assert gram == pytest.approx(np.diag(gram.diagonal()), abs=1e-12)
    assert gram.trace() == pytest.approx(1)
    assert np.vstack((np.ones(len(z)), z)) @ features == pytest.approx(0, abs=1e-9)
    reference = CubicSpline(basis.knots, basis.compute_features(basis.knots), bc_type="natural")
    assert reference(z) == pytest.approx(features, abs=1e-10)
    grid = np.linspace(z.min(), z.max(), 100_001)
    penalty = reference(grid, 2).T @ reference(grid, 2)
    assert penalty / penalty[0, 0] == pytest.approx(np.eye(7), abs=1e-3)
    for end, direction in ((z.min(), -3), (z.max(), 3)):
        expected = reference(end) + direction * reference(end, 1)
        assert basis.compute_features(np.array([end + direction]))[0] == pytest.approx(expected)


def test_smooth_is_a_line_for_two_values_or_a_category():
    x = pd.DataFrame({"flag": [0.0, 1.0] * 10, "kind": list("abcd") * 5})
    y = np.random.default_rng(0).normal(size=20) + 2 * x.flag
    expected = el.fit(x, y, "linear:ard").max_log_evidence
    assert el.fit(x, y, "smooth").max_log_evidence == pytest.approx(expected)


@pytest.mark.parametrize("options", ["knots=2", "knots=x", "ard", "knots=5,knots=6"])
def test_smooth_rejects_invalid_options(options):
    with pytest.raises(InputError, match="only option of smooth is knots="):
        parse_spec(f"smooth:{options}")


def test_product_of_processes_is_the_process_of_both_inputs():
    x, y = make_data()
    for bandwidth in (0.7, 9.0):  # a broad kernel is stored without its constant
        a, b = bandwidth * x.std(ddof=0)
        product = el.fit(x, y, f"gp(a):bandwidth={a}*gp(b):bandwidth={b}")
        joint = el.fit(x, y, f"gp:bandwidth={bandwidth}")
        assert product.max_log_evidence == pytest.approx(joint.max_log_evidence, abs=1e-4)
        for name in ("mean", "function_sd"):
            actual, expected = (getattr(fit.predict(2 * x[:9]), name) for fit in (product, joint))
            assert actual == pytest.approx(expected, rel=1e-3)


def test_product_of_lines_is_the_line_in_the_product():
    x, y = make_data()
    product = (x - x.mean()).prod(axis=1)
    fit, expected = el.fit(x, y, "linear(a)*linear(b)"), el.fit(product, y, "linear")
    assert (fit.log_evidence, fit.bic) == pytest.approx((expected.log_evidence, expected.bic))


@pytest.mark.parametrize(
    "spec", ["gp(b):periodic*smooth(a)", "rbf(a,b):6*gp(b)", "gp(a)*linear(log(a),b)"]
)
def test_product_features_give_its_kernel(spec):
    model = build_model(spec)
    covariance, z = Covariance(model, model.get_prior_centre()), model.design.z
    features = covariance.compute_features(z)
    assert features @ features.T == pytest.approx(covariance.compute_kernel(z, z), abs=1e-9)


@pytest.mark.parametrize(
    "spec", ["gp(b)*linear(a)", "rbf(b):4*rbf(a):3", "gp(a):matern52*gp(b)", "gp(a)+gp(log(a))"]
)
def test_gradient_matches_differences(spec):
    objective = GaussianEvidenceObjective(Solver(build_model(spec)))
    position = np.full(len(objective.low), 0.3)
    differences = [
        objective.evaluate(position + step).value - objective.evaluate(position - step).value
        for step in 1e-5 * np.eye(len(position))
    ]
    gradient = objective.evaluate(position, with_gradient=True).gradient
    assert gradient == pytest.approx(np.divide(differences, 2e-5), rel=1e-4)


@pytest.mark.parametrize(
    ("spec", "equivalent"),
    [
        ("gp(log(a))", "gp(log_a)"),
        ("smooth(log(a))+linear(a,b)", "smooth(log_a)+linear(a,b)"),
        ("linear(log(a),b):likelihood=student", "linear(log_a,b):likelihood=student"),
    ],
)
def test_logged_input_equals_logged_column(spec, equivalent):
    x, y = make_data()
    x = x.assign(log_a=np.log(x.a))
    fit, expected = el.fit(x, y, spec), el.fit(x, y, equivalent)
    assert fit.max_log_evidence == pytest.approx(expected.max_log_evidence, abs=1e-6)
    assert fit.predict(x, True).mean == pytest.approx(expected.predict(x, True).mean, abs=1e-4)


def test_logged_input_must_be_positive():
    x, y = make_data()
    with pytest.raises(InputError, match=r"“b” is zero or negative in \d+ of 120 rows"):
        el.fit(x, y, "linear(log(b))")
    with pytest.raises(InputError, match="Row 1 has no prediction: a has no logarithm"):
        el.fit(x, y, "linear(log(a))").predict(x.assign(a=0.0))
