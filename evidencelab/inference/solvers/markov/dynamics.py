"""The state-space form of a sum of Matérn processes on one input.

A process with p states has x_k = (1 + d/ds)ᵏ f, where s is the distance times its decay rate. In
this basis the transition over s is e⁻ˢ times a triangular Taylor matrix, and the process noise is
an incomplete gamma function, so neither loses precision as s → 0.

Stacks of matrices are states × states × …, which keeps NumPy's inner loops long.
"""

import itertools
import math
from collections.abc import Sequence
from functools import reduce

import numpy as np
from scipy.linalg import lapack

from evidencelab.arrays import Floats

MAX_DISTANCE = 150.0
"""Larger values of s are clipped, since products of smaller exponentials would be subnormal."""
MAX_SERIES_ARGUMENT = 0.5


class Dynamics:
    """Independent unit-variance processes with these `state_sizes` and decay `rates`.

    A rate may be an array that broadcasts against the gaps.
    """

    def __init__(self, state_sizes: Sequence[int], rates: Sequence[float | Floats]) -> None:
        self.state_sizes, self.rates = state_sizes, rates
        edges = list(itertools.accumulate(state_sizes, initial=0))
        self.blocks = [slice(*pair) for pair in itertools.pairwise(edges)]
        self.size = edges[-1]
        self.observation = np.zeros(self.size)
        self.observation[edges[:-1]] = 1.0

    def observe_states(self, states: Floats) -> Floats:
        """Sum the processes' values, which lie along the first axis of `states`."""
        return reduce(np.add, (states[block.start] for block in self.blocks))

    def compute_steps(self, gaps: Floats) -> tuple[Floats, Floats]:
        """Compute the transition and the process noise over each of `gaps`, which may be inf."""
        shape = self.size, self.size, *np.broadcast_shapes(gaps.shape, np.shape(self.rates[0]))
        transitions, noises = np.zeros(shape), np.zeros(shape)
        for block, size, rate in zip(self.blocks, self.state_sizes, self.rates, strict=True):
            distances = np.minimum(gaps * rate, MAX_DISTANCE)
            taylor_terms = _compute_poisson_terms(distances, size)
            integrals = _compute_gamma_integrals(2 * distances, 2 * size - 1)
            for row, column in itertools.combinations_with_replacement(range(size), 2):
                index = block.start + row, block.start + column
                transitions[index] = taylor_terms[column - row]
                degree = 2 * size - 2 - row - column
                weight = math.comb(degree, size - 1 - row) / 2 ** (degree + 1)
                noises[index] = compute_diffusion(size) * weight * integrals[degree]
                noises[index[::-1]] = noises[index]
        return transitions, noises

    def scale_noises(self, noises: Floats, ratios: Floats) -> Floats:
        """Scale `noises` (states × states × batch × rows) by `ratios` (processes × batch)."""
        return noises * np.repeat(ratios, self.state_sizes, axis=0)[:, None, :, None]


def compute_diffusion(state_size: int) -> float:
    """Compute the intensity of the white noise on the last state that gives f unit variance."""
    return 2.0 ** (2 * state_size - 1) / math.comb(2 * state_size - 2, state_size - 1)


def compute_trace(distances: Floats, weights: Floats, state_size: int, centred: bool) -> Floats:
    """Compute the trace of the centred, weighted kernel, and its derivative by log ℓ.

    `distances` holds s from each row to the next.
    """
    total_weight = float(weights.sum())
    if not centred:
        return np.array([total_weight, 0.0])
    # moments[k][i] is Σ w_j e⁻ˢ sᵏ/k! over the rows j ≤ i, with s measured from j to i.
    terms = _compute_poisson_terms(np.minimum(distances, MAX_DISTANCE), state_size + 1)
    band = np.zeros((len(weights), 2))
    band[:-1, 1] = -terms[0]
    moments: list[Floats] = []
    for degree in range(state_size + 1):
        source = np.zeros(len(weights)) if degree else weights.copy()
        for lower, moment in enumerate(moments):
            source[1:] += terms[degree - lower] * moment[:-1]
        moments.append(lapack.dtbtrs(band.T, source, "L", "N", "U", True)[0])
    sums = 2 * np.array([moment @ weights for moment in moments]) / total_weight
    coefficients = np.array([1.0, 1.0, 2 / 3][:state_size])
    degrees = np.arange(state_size)
    trace = total_weight + weights @ weights / total_weight - coefficients @ sums[:-1]
    return np.array([trace, coefficients @ (degrees * sums[:-1] - (degrees + 1) * sums[1:])])


def _compute_poisson_terms(x: Floats, term_count: int) -> list[Floats]:
    """Compute e⁻ˣ xᵏ/k! for each k below `term_count`."""
    terms = [np.exp(-x)]
    for degree in range(1, term_count):
        terms.append(terms[-1] * x / degree)
    return terms


def _compute_gamma_integrals(x: Floats, count: int) -> list[Floats]:
    """Compute the regularised lower incomplete gamma function P(k, x) for k = 1 … `count`.

    It is five times faster than `scipy.special.gammainc`, and has the same relative precision.
    """
    if count == 1:
        return [-np.expm1(-x)]
    terms = _compute_poisson_terms(x, count + 1)
    is_small = x < MAX_SERIES_ARGUMENT
    largest, coefficients = float((x * is_small).max(initial=0)), [1.0]
    while coefficients[-1] * largest ** len(coefficients) > 1e-16:
        coefficients.append(coefficients[-1] / (count + len(coefficients)))
    series = np.full(x.shape, coefficients.pop())
    for coefficient in reversed(coefficients):
        series *= x
        series += coefficient
    integrals = [np.where(is_small, series * terms[-1], 1 - reduce(np.add, terms[:-1]))]
    for term in terms[-2:0:-1]:
        integrals.append(integrals[-1] + term)
    return integrals[::-1]
