import itertools
import math

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy.special import logsumexp

from evidencelab.selection.switch import compute_switch_log_joints


def enumerate_joints(predictives, priors):
    """Sum over every set of switch times and every model of each segment."""
    row_count, model_count = predictives.shape
    joints = np.zeros(model_count)
    for is_switch in itertools.product((0, 1), repeat=row_count):
        prior, previous_time = 1.0, 0
        for time in np.flatnonzero(is_switch) + 1:
            prior *= 0.5 * (previous_time + 1) / (time * (time + 1))
            previous_time = time
        # The last segment is final, or else its switch comes after the last row.
        prior *= 0.5 + 0.5 * (previous_time + 1) / (row_count + 1)
        segments = np.cumsum((0, *is_switch))[:-1]
        for models in itertools.product(range(model_count), repeat=sum(is_switch) + 1):
            likelihood = predictives[np.arange(row_count), np.take(models, segments)].prod()
            joints[models[-1]] += prior * priors[list(models)].prod() * likelihood
    return joints


def test_recursion_matches_enumeration_on_eight_rows():
    predictives, priors = np.random.default_rng(0).uniform(0.01, 3, (8, 2)), np.array([0.7, 0.3])
    actual = np.exp(compute_switch_log_joints(np.log(predictives), np.log(priors)))
    for row_count in (1, 3, 8):
        expected = enumerate_joints(predictives[:row_count], priors)
        np.testing.assert_allclose(actual[row_count - 1], expected, rtol=1e-12)


@given(
    arrays(float, array_shapes(min_dims=2, max_dims=2, max_side=30), elements=st.floats(-1e3, 50)),
    st.integers(0, 1000),
)
def test_log_probability_is_at_most_log_two_below_model_average(log_predictives, seed):
    log_priors = np.log(np.random.default_rng(seed).dirichlet(np.ones(log_predictives.shape[1])))
    switch = logsumexp(compute_switch_log_joints(log_predictives, log_priors), axis=1)
    model_average = logsumexp(log_predictives.cumsum(axis=0) + log_priors, axis=1)
    assert (switch >= model_average - math.log(2) - 1e-9).all()
    assert (switch <= log_predictives.max(axis=1).cumsum() + 1e-9).all()
