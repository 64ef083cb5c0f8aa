import numpy as np
import pytest
from numpy.testing import assert_allclose

from evidencelab.models.curves.priors import (
    IntervalPrior,
    MagnitudePrior,
    create_log_normal_prior,
    create_normal_prior,
)


@pytest.mark.parametrize(
    "prior",
    [
        IntervalPrior(-1, 3),
        IntervalPrior(2, 50, is_logarithmic=True),
        create_normal_prior(1, 2),
        create_log_normal_prior(5, 1.5, minimum=1),
        MagnitudePrior((0.0, 4.0, -4.0)),
    ],
)
def test_density_quantiles_and_cdf_describe_one_distribution(prior):
    levels = np.linspace(0.01, 0.99, 30)
    values = prior.compute_quantiles(levels)
    assert_allclose(prior.compute_cdf(values), levels, atol=1e-8)
    steps = 1e-5 * np.abs(values)
    slopes = (prior.compute_cdf(values + steps) - prior.compute_cdf(values - steps)) / (2 * steps)
    assert_allclose(np.exp(prior.compute_log_density(values)), slopes, rtol=1e-5)
    assert prior.compute_log_density(np.array([1e90]))[0] == -np.inf
