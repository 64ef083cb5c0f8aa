"""The sparse backend against the dense formulas."""

import numpy as np
import pytest

from evidencelab.data.design import make_design
from evidencelab.data.input_encoding import POPULATION_CODE, Input
from evidencelab.data.table import Kind
from evidencelab.inference.gaussian.objective import GaussianEvidenceObjective
from evidencelab.inference.results import Optimum
from evidencelab.inference.solvers.dispatch import Solver
from evidencelab.inference.solvers.partial_dependence import Averaging
from evidencelab.inference.solvers.sparse import gram
from evidencelab.inference.solvers.sparse.layout import SparseLayout
from evidencelab.models.model import Covariance, Model
from evidencelab.models.spec import parse_spec

ROW_COUNT = 240
LEVEL_COUNTS = {"pupil": 70, "school": 9, "rater": 25}
SPECS = [
    "group(pupil)",
    "linear+group(pupil)+linear*group(pupil)",
    "linear+group(school)+group(pupil)+linear*group(school)",
    "poly:2+group(rater)+group(pupil)+linear*group(rater)",
    "group(school)+group(rater)*group(school)",
    "rbf:6+group(pupil)+group(rater)",
    "gp+group(pupil)+poly:2*group(pupil)",
]


def create_design(is_weighted=False, raw=False, noise=0.5):
    rng = np.random.default_rng(0)
    x = rng.normal(3, 2, ROW_COUNT)
    pupils = rng.permutation(np.append(np.arange(70), rng.integers(70, size=ROW_COUNT - 70)))
    raters = rng.permutation(np.arange(ROW_COUNT) % 25)
    y = 5 + x + rng.normal(size=70)[pupils] + noise * rng.normal(size=ROW_COUNT)
    inputs = [Input("x")] + [
        Input(name, Kind.CATEGORY, levels=tuple(map(str, range(level_count))), is_group=True)
        for name, level_count in LEVEL_COUNTS.items()
    ]
    weights = rng.uniform(0.3, 3, ROW_COUNT) if is_weighted else None
    columns = np.column_stack((x, pupils, pupils % 9, raters))
    return make_design(columns, y, inputs, weights=weights, raw=raw)


def create_case(spec, design):
    model = Model(parse_spec(spec), design)
    log_ratios = np.linspace(0, -1.5, len(model.components)).tolist()
    point = model.create_point([0.2] * len(model.free_indices), log_ratios)
    solver = Solver(model)
    assert solver.create_plan(point, needs_gradient=True).backend.name == "sparse"
    return model, point, solver


def solve_dense(model, point, ratio, z):
    """Return Q, D and the posterior mean and covariance at `z`, with a flat intercept."""
    design, covariance = model.design, Covariance(model, point)
    weights = np.ones(ROW_COUNT) if design.weights is None else design.weights
    total = ratio * covariance.compute_kernel(design.z, design.z) + np.diag(1 / weights)
    inverse, cross = np.linalg.inv(total), ratio * covariance.compute_kernel(z, design.z)
    y, log_determinant = design.y - design.offset, np.linalg.slogdet(total)[1]
    variance = ratio * covariance.compute_kernel(z, z) - cross @ inverse @ cross.T
    intercept = 0.0
    if not design.raw:
        intercept, remainder = inverse.sum(0) @ y / inverse.sum(), 1 - cross @ inverse.sum(1)
        log_determinant += np.log(inverse.sum() / weights.sum())
        variance += np.outer(remainder, remainder) / inverse.sum()
    dual = inverse @ (y - intercept)
    return y @ dual, log_determinant, intercept + cross @ dual, variance


@pytest.mark.parametrize("options", [{}, {"is_weighted": True}, {"raw": True}], ids=str)
@pytest.mark.parametrize("spec", SPECS)
def test_evidence_posterior_and_leverages_match_dense(spec, options):
    model, point, solver = create_case(spec, create_design(**options))
    design, log_ratios = model.design, np.log([2.0])
    new_z = design.z[:6].copy()
    new_z[:3, -1], new_z[3:, -1] = 500, POPULATION_CODE
    z = np.vstack((design.z, new_z))
    quadratic_form, log_determinant, means, covariance = solve_dense(model, point, 2.0, z)

    terms = solver.decompose_covariance(point).compute_terms(log_ratios)
    assert np.ravel(terms) == pytest.approx([quadratic_form, log_determinant], rel=1e-8)
    posterior = solver.build_posterior(point, log_ratios)
    actual_means, actual_variances = posterior.predict_moments(z)
    assert actual_means[0] == pytest.approx(means, abs=1e-7)
    assert actual_variances[0] == pytest.approx(covariance.diagonal(), abs=1e-7)
    assert np.ptp(posterior.predict_component_means(z).sum(axis=0) - means) < 1e-7
    optimum = Optimum(0.0, point, log_ratios[0], 1.0)
    complements = solver.create_plan(point).backend.compute_residuals(posterior, optimum)[1]
    leverages = covariance.diagonal()[:ROW_COUNT] * solver.source.all.precisions
    assert complements == pytest.approx(1 - leverages, abs=1e-7)


@pytest.mark.parametrize("max_dense_cells", [0, 200_000])
@pytest.mark.parametrize("spec", SPECS)
def test_gradient_matches_the_kernel_backend(spec, max_dense_cells, monkeypatch):
    monkeypatch.setattr(gram, "MAX_DENSE_COUPLING_CELLS", max_dense_cells)
    model, _, solver = create_case(spec, create_design(is_weighted=True))
    objective = GaussianEvidenceObjective(solver)
    position = np.linspace(0.5, -0.4, len(objective.low))
    actual = objective.evaluate(position, with_gradient=True)
    dense_solver = Solver(model)
    monkeypatch.setattr(dense_solver, "_backends", [])
    expected = GaussianEvidenceObjective(dense_solver).evaluate(position, with_gradient=True)
    assert actual.value == pytest.approx(expected.value, abs=1e-7)
    assert actual.gradient == pytest.approx(expected.gradient, abs=1e-6)


def test_averages_and_samples_match_dense():
    model, point, solver = create_case(SPECS[3], create_design())
    posterior, z = solver.build_posterior(point, np.zeros(1)), model.design.z[:20]
    varied, weights = np.array([True, False, False]), np.full(20, 0.05)
    averaging = Averaging(np.array([[0.7, 0, 0]]), z * ~varied, weights, varied)
    _, _, means, covariance = solve_dense(model, point, 1.0, averaging.grid + averaging.background)
    actual = np.ravel(posterior.predict_average_moments(averaging, None, True))
    assert actual == pytest.approx([weights @ means, weights @ covariance @ weights])

    rng = np.random.default_rng(1)
    samples = np.array([posterior.sample_deviation(z, rng) for _ in range(200)])
    whitened = np.linalg.solve(np.linalg.cholesky(solve_dense(model, point, 1.0, z)[3]), samples.T)
    assert np.mean(whitened**2) == pytest.approx(1, abs=0.07)


def test_quadratic_form_is_accurate_for_a_nearly_exact_fit():
    _, point, solver = create_case("linear+group(pupil)", create_design(noise=1e-6))
    log_ratios = np.log([1e10])
    expected = solver.features.decompose_covariance(Covariance(solver.model, point))
    actual = solver.decompose_covariance(point).compute_terms(log_ratios)
    assert np.ravel(actual) == pytest.approx(np.ravel(expected.compute_terms(log_ratios)), rel=1e-4)


def test_nested_groups_share_blocks_when_that_is_cheaper():
    pupils = np.arange(3_000) // 2
    inputs = [
        Input(name, Kind.CATEGORY, levels=tuple(map(str, range(level_count))), is_group=True)
        for name, level_count in (("pupil", 1_500), ("school", 500))
    ]
    design = make_design(np.column_stack((pupils, pupils // 3)) * 1.0, np.sin(pupils), inputs)
    layout = SparseLayout(Model(parse_spec("group(pupil)+group(school)"), design))
    assert (layout.partition.block_count, layout.partition.block_size) == (500, 4)
    assert layout.crossed_count == 0
