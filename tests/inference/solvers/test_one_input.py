"""The lag table, the local features and the kernel band against the general solvers."""

from copy import replace

import numpy as np
import pandas as pd
import pytest

from evidencelab.api.fit import build_design
from evidencelab.inference.gaussian.objective import GaussianEvidenceObjective
from evidencelab.inference.solvers.backends.kernel import KernelBackend
from evidencelab.inference.solvers.dispatch import Solver
from evidencelab.inference.solvers.one_input.kernel_band import KernelBand
from evidencelab.inference.solvers.one_input.lag_system import LagSystem
from evidencelab.inference.solvers.one_input.local_system import LocalSystem
from evidencelab.models.model import Covariance, Model
from evidencelab.models.spec import parse_spec

MONTH_STARTS = np.array((pd.date_range("2001", periods=90, freq="MS") - pd.Timestamp(0)).days)
UNEVEN_INPUTS = np.random.default_rng(0).uniform(0, 100, 600)


def create_solver(x, spec, options, revision=2):
    rng = np.random.default_rng(1)
    y = np.sin(20 * x / x.std()) + rng.normal(size=len(x))
    if options == "weights":
        design = build_design(x, y, weights=rng.uniform(0.5, 3, len(x)))[1]
    else:
        design = build_design(x, y, raw=options == "raw")[1]
    return Solver(Model(parse_spec(spec), replace(design, revision=revision)))


@pytest.mark.parametrize("options", ["", "raw", "weights"])
@pytest.mark.parametrize(
    ("x", "spec", "shapes", "system_type"),
    [
        (MONTH_STARTS, "linear+gp+gp:periodic+gp:matern12", [-1, -0.5, -1.2, 2], LagSystem),
        (MONTH_STARTS[::2], "gp:matern12*gp:periodic", [-1, 0.2, -1.2], LagSystem),
        (UNEVEN_INPUTS, "linear+gp+gp:periodic", [-2.6, 0.2, -2.5], LocalSystem),
        (UNEVEN_INPUTS, "gp+gp:periodic", [5.0, -1.0, -2.5], LocalSystem),
    ],
    ids=["sum", "product", "narrow", "broad"],
)
def test_system_matches_general_system(x, spec, shapes, system_type, options):
    general, special = (
        GaussianEvidenceObjective(create_solver(x, spec, options, revision)) for revision in (1, 2)
    )
    position = np.append(np.ones(special.signal_slice.stop), shapes)
    plan = special.solver.create_plan(special.to_point(position), needs_gradient=True)
    assert isinstance(plan.backend.build_gradient_system(plan.covariance, True), system_type)
    expected, actual = (item.evaluate(position, with_gradient=True) for item in (general, special))
    assert actual.value == pytest.approx(expected.value, abs=1e-7)
    assert actual.gradient == pytest.approx(expected.gradient, rel=1e-5, abs=1e-5)


@pytest.mark.parametrize("options", ["", "raw", "weights"])
def test_kernel_band_matches_dense_decomposition(options):
    solver = create_solver(np.append(UNEVEN_INPUTS, UNEVEN_INPUTS[:9]), "gp", options)
    point, log_ratios = solver.model.create_point([-4.5]), np.array([-3.0, 2.0, 9.0])
    actual = solver.decompose_covariance(point)
    dense = KernelBackend(solver.model, solver.source)
    expected = dense.decompose_covariance(Covariance(solver.model, point))
    assert isinstance(actual, KernelBand)
    assert actual.trace == pytest.approx(expected.trace)
    np.testing.assert_allclose(
        actual.compute_terms(log_ratios), expected.compute_terms(log_ratios), rtol=1e-8
    )
