import math

import numpy as np
import pytest
from latent_designs import simulate_design
from scipy.stats import nbinom

from evidencelab.inference.discrete_prediction import CountPrediction, LatentMixture
from evidencelab.models.likelihoods.negative_binomial import NegativeBinomial


@pytest.mark.parametrize("max_count", [0, 48, 5_000])
@pytest.mark.parametrize("theta", [1e-3, 2.5, 1e6])
def test_cdf_matches_scipy(theta, max_count):
    counts, means = np.linspace(0, max_count, 7).round(), np.geomspace(1e-6, 1e12, 19)[:, None]
    cdf = NegativeBinomial.compute_cdf(counts, means, [math.log(theta)])
    np.testing.assert_allclose(cdf, nbinom.cdf(counts, theta, theta / (theta + means)), atol=1e-8)


@pytest.mark.parametrize("level", [0.025, 0.5, 0.975])
@pytest.mark.parametrize("variance", [1e-4, 4.0])
def test_quantile_is_the_least_count_that_reaches_its_level(level, variance):
    means = np.linspace(-4, 14, 10)[None, None]
    likelihood = NegativeBinomial(simulate_design("negbin")[0])
    covariances = np.full((1, 1, 1, 10), variance)
    mixture = LatentMixture(likelihood, np.ones(1), np.ones((1, 1)), means, covariances)
    prediction = CountPrediction([mixture])
    counts = prediction.compute_quantile(level)
    assert (prediction.compute_cdf(counts) >= level).all()
    assert (prediction.compute_cdf(counts - 1) < level).all()
