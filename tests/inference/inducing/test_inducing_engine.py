"""The large-table engine against the dense solver, and through a saved study."""

from copy import replace

import msgspec
import numpy as np
import pytest

import evidencelab as el
from benchmarks.datasets import to_frame
from benchmarks.scaling.several_inputs import make_interaction
from evidencelab.inference.engines import select_engine
from evidencelab.inference.gaussian.engine import GaussianEngine
from evidencelab.inference.gaussian.evidence import GaussianNoise
from evidencelab.inference.inducing import effort
from evidencelab.inference.inducing.engine import InducingEngine
from evidencelab.inference.solvers.backends.kernel import KernelBackend
from evidencelab.inference.solvers.dispatch import Solver
from evidencelab.models.model import Model
from evidencelab.models.spec import parse_spec
from evidencelab.selection.leave_one_out import compute_leave_one_out
from evidencelab.study.defaults.candidates import choose_default_models
from evidencelab.study.preparation import prepare_study
from evidencelab.study.result import Result
from evidencelab.study.run import Run
from evidencelab.study.settings import Settings
from evidencelab.study.summaries.run_diff import verify_run


def create_design(x, y):
    settings = Settings(target="y", models=("constant",))
    return prepare_study(el.load(to_frame(x, y)), settings, None).design


def compute_dense_evidence(model, optimum):
    solver = Solver(model)
    posterior = solver.build_posterior(optimum.point, np.array([optimum.log_ratio]))
    terms = posterior.quadratic_form, posterior.compute_log_determinants()
    return GaussianNoise.from_solver(solver).compute_max_log_evidence(*terms)[0]


def test_agrees_with_dense_solver_on_2000_rows():
    model = Model(parse_spec("gp:ard"), create_design(*make_interaction(2_000)))
    fit = select_engine(model).fit_model()
    assert fit.approximation.solver == "inducing"
    error = abs(fit.optimum.value - compute_dense_evidence(model, fit.optimum))
    assert error < fit.approximation.truncation_error < fit.integral.standard_error < 0.5
    x, y = make_interaction(500, seed=1)
    assert np.std(fit.predictor.predict(x).mean - y) < 0.11
    approximate, exact = (
        compute_leave_one_out(solver, fit.optimum) for solver in (fit.solver, Solver(model))
    )
    assert approximate.log_density == pytest.approx(exact.log_density, abs=1)


def test_error_covers_shortfall_at_insufficient_rank(monkeypatch):
    monkeypatch.setattr(effort, "MAX_DENSE_ROWS", (0,))
    model = Model(parse_spec("gp"), create_design(*make_interaction(600)))
    fit = InducingEngine(model).fit_model()
    shortfall = compute_dense_evidence(model, fit.optimum) - fit.optimum.value
    assert 1 < shortfall < fit.approximation.truncation_error
    assert fit.approximation.is_refinable


@pytest.mark.parametrize("signal", [1.0, 0.0], ids=["signal", "noise"])
def test_integral_agrees_with_quadrature(signal):
    x, y = make_interaction(300)
    y = signal * y + 0.3 * np.random.default_rng(1).normal(size=len(y))
    model = Model(parse_spec("gp"), create_design(x, y))
    actual, expected = (engine(model).fit_model() for engine in (InducingEngine, GaussianEngine))
    assert actual.optimum.value == pytest.approx(expected.optimum.value, abs=0.02 if signal else 1)
    difference = actual.integral.log_evidence - expected.integral.log_evidence
    assert abs(difference) < 3 * actual.integral.standard_error < 1.5
    if signal:
        for name in ("shapes", "log_ratios"):
            intervals = [
                np.quantile(getattr(fit.integral.samples, name), [0.025, 0.975])
                for fit in (actual, expected)
            ]
            assert intervals[0] == pytest.approx(intervals[1], abs=0.15 * np.ptp(intervals[1]))


def test_grouped_log_model_reopens_and_reruns_without_full_kernel(monkeypatch):
    def estimate_memory(backend, covariance, row_count):
        assert row_count < 1_000
        return 0.0

    monkeypatch.setattr(KernelBackend, "estimate_memory", estimate_memory)
    rng = np.random.default_rng(0)
    x, codes = rng.normal(size=(3_000, 2)), rng.integers(80, size=3_000)
    y = np.sin(x[:, 0]) * x[:, 1] + rng.normal(0, 0.5, 80)[codes] + 0.2 * rng.normal(size=3_000)
    frame = to_frame(np.column_stack((x[:, 0], np.exp(x[:, 1]))), np.exp(y))
    frame["site"] = [f"site {code}" for code in codes]
    spec = "gp(x1,log(x2))+group(site):target=log"
    comparison = el.compare(frame, "y", models=[spec], groups=["site"])
    run = comparison.run
    assert run.result.best.approximation.inducing_count == len(run.result.best.centres[0]) > 0
    assert run.result.best.sigma_y == pytest.approx(0.2, rel=0.05)
    assert comparison.checks()["passed"].all()
    assert np.isfinite(comparison.effect("x1")[["lower", "upper"]]).all(axis=None)
    reopened = Run(run.table, msgspec.json.decode(msgspec.json.encode(run.result), type=Result))
    rows = run.get_engine().model.design.x[:500]
    low, high = reopened.get_predictor().predict(rows).interval()
    assert low == pytest.approx(run.get_predictor().predict(rows).interval()[0])
    assert np.mean((low < frame.y[:500]) & (frame.y[:500] < high)) == pytest.approx(0.95, abs=0.025)
    assert verify_run(reopened).matches


def test_first_revision_and_few_distinct_rows_use_exact_engine():
    x, y = make_interaction(2_000)
    design, spec = create_design(x, y), parse_spec("gp:ard")
    for exact_design in (replace(design, revision=1), create_design(np.sign(x), y)):
        assert type(select_engine(Model(spec, exact_design))) is GaussianEngine


@pytest.mark.parametrize("row_count", [2_000, 2_001, 30_000])
def test_default_models_include_gp_at_any_size(row_count):
    assert "gp" in choose_default_models(create_design(*make_interaction(row_count)))
