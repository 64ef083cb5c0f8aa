"""Functionals under the linear-time solvers, against the dense solver."""

import numpy as np
import pytest

import evidencelab as el
from evidencelab.inference.solvers.backends.kernel import KernelBackend
from evidencelab.inference.solvers.banded import BandedPosterior
from evidencelab.inference.solvers.markov.posterior import MarkovPosterior
from evidencelab.models.model import Covariance
from evidencelab.selection.functionals import PartContrasts, RowContrasts, _compute_moments


@pytest.mark.parametrize(
    ("spec", "posterior_type"),
    [
        ("linear+gp:matern32,bandwidth=0.5+gp:matern12,bandwidth=3", MarkovPosterior),
        ("gp:bandwidth=0.02", BandedPosterior),
    ],
)
def test_moments_match_dense_solver(spec, posterior_type):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 20, 900)
    y = x / 10 + np.sin(3 * x) + rng.normal(0, 0.2, len(x))
    run = el.compare({"x": x, "y": y}, "y", models=[spec]).run
    solver, optimum = run.get_engine(spec).solver, run.result.get_model(spec).optimum
    log_ratios, z = optimum.log_ratio + np.array([0.0, -1.0]), np.linspace(-1.9, 1.5, 4)[:, None]
    posterior = solver.build_posterior(optimum.point, log_ratios)
    assert isinstance(posterior, posterior_type)
    covariance = Covariance(solver.model, optimum.point)
    dense = KernelBackend(solver.model, solver.source).build_posterior(covariance, log_ratios)
    indices = range(len(solver.model.components))
    functionals = [RowContrasts(indices, z, np.eye(4) - 0.25)]
    functionals += [PartContrasts([index], z, z[:2]) for index in indices if len(indices) > 1]
    for item in functionals:
        np.testing.assert_allclose(
            _compute_moments(posterior, item), _compute_moments(dense, item), rtol=1e-4, atol=1e-6
        )
