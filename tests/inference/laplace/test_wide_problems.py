import numpy as np
import pytest
from latent_designs import create_engine, simulate_design

from evidencelab.inference.laplace import newton
from evidencelab.inference.laplace.newton import LatentFeatures


@pytest.mark.parametrize("unit", [1e-25, 1.0, 1e25])
def test_single_precision_products_match_double_precision_in_any_units(unit):
    rng = np.random.default_rng(0)
    matrices = [rng.normal(size=(size, 600)) for size in (70, 20)]
    single, double = LatentFeatures(matrices, allows_single=True), LatentFeatures(matrices)
    assert single.is_wide
    curvature = rng.uniform(0.1, 1, (2, 2, 600)) * unit**2
    inverse_factor = np.tril(rng.normal(size=(90, 90))) * unit
    expected = double.compute_gram(curvature)
    np.testing.assert_allclose(single.compute_gram(curvature), expected, atol=1e-6 * expected.max())
    whitened = [inverse_factor[:, s] @ m for s, m in zip(double.slices, matrices, strict=True)]
    expected = np.einsum("jin,kin->jkn", whitened, whitened)
    for features in (single, double):
        covariances = features.compute_covariances(inverse_factor)
        np.testing.assert_allclose(covariances, expected, atol=1e-5 * expected.max())


@pytest.mark.parametrize("case", ["bernoulli", "student", "heteroscedastic", "softmax"])
def test_quasi_newton_mode_gives_the_evidence_and_gradient_of_newtons_method(case, monkeypatch):
    design, likelihood = simulate_design(case, row_count=350, input_count=4)
    engine, evaluations = create_engine(design, "gp", likelihood), []
    for is_wide in (True, False):
        monkeypatch.setattr(newton, "MIN_WIDE_FLOPS", 0 if is_wide else np.inf)
        objective = engine.create_objective(engine.model.design)
        position = objective.create_start(np.array(engine.model.get_prior_centre().shapes))
        evaluations.append(evaluation := objective.evaluate(position, with_gradient=True))
        system = objective.builder.build_at_point(evaluation.point, evaluation.log_ratio)
        assert system.problem.features.is_wide == is_wide
    assert evaluations[0].value == pytest.approx(evaluations[1].value, abs=1e-3)
    np.testing.assert_allclose(evaluations[0].gradient, evaluations[1].gradient, atol=1e-2)
