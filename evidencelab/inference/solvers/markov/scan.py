"""The covariance recursion of a Kalman filter as a prefix scan, in log₂ n array operations.

A step maps P to A (P⁻¹ + UᵀU)⁻¹ Aᵀ + Q, and two steps compose to one of the same form. Nothing is
inverted, so Q may be singular, as it is between coincident inputs. Every array has its matrix axes
first and the steps last.
"""

from typing import NamedTuple

import numpy as np

from evidencelab.arrays import Floats, split_rows

CHUNK_STEPS = 16_384
"""Steps scanned at once, so that the temporary arrays stay in the processor's cache."""
MIN_RELATIVE_PIVOT = 1e-15


class Steps(NamedTuple):
    """A, Q and U, whose rows are observation vectors with unit noise. U may have no rows."""

    transitions: Floats
    noises: Floats
    observations: Floats

    def select_steps(self, steps: slice) -> Steps:
        return Steps(*(np.ascontiguousarray(array[..., steps]) for array in self))


def scan_covariances(steps: Steps, initial: Floats) -> Floats:
    """Return `initial` (states × states × batch × 1), followed by P after each of `steps`."""
    *_, batch_size, step_count = steps.noises.shape
    covariances = np.empty((*initial.shape[:-1], step_count + 1))
    covariances[..., :1] = initial
    for chunk in split_rows(step_count, batch_size, max(CHUNK_STEPS, 2048 * batch_size)):
        _fill_covariances(
            Steps(*(array[..., chunk] for array in steps)),
            covariances[..., chunk.start : chunk.stop + 1],
        )
    return covariances


def multiply_matrices(left: Floats, right: Floats) -> Floats:
    return np.asarray(np.einsum("ij...,jk...->ik...", left, right))


def multiply_vectors(matrices: Floats, vectors: Floats) -> Floats:
    return np.asarray(np.einsum("ij...,j...->i...", matrices, vectors))


def transform_covariances(transforms: Floats, covariances: Floats) -> Floats:
    """Compute A P Aᵀ for each A in `transforms` and P in `covariances`."""
    return multiply_matrices(multiply_matrices(transforms, covariances), transforms.swapaxes(0, 1))


def compute_roots(matrices: Floats) -> Floats:
    """Compute U with UᵀU equal to each of the positive semidefinite `matrices`."""
    roots = np.zeros_like(matrices)
    for index in range(len(matrices)):
        row = matrices[index, index:]
        for previous in roots[:index]:
            row = row - previous[index] * previous[index:]
        is_positive = row[0] > MIN_RELATIVE_PIVOT * matrices[index, index]
        roots[index, index:] = row / np.sqrt(np.where(is_positive, row[0], np.inf))
    return roots


def update_covariances(covariances: Floats, observations: Floats) -> Floats:
    """Condition on each row of `observations`, in Joseph's form, since a prior can reach 1e19."""
    for vector in observations:
        gain = multiply_vectors(covariances, vector)
        gain /= 1 + np.einsum("i...,i...->...", vector, gain)
        covariances = covariances - gain[:, None] * multiply_vectors(
            covariances.swapaxes(0, 1), vector
        )
        covariances -= (multiply_vectors(covariances, vector) - gain)[:, None] * gain
    return covariances


def _fill_covariances(steps: Steps, covariances: Floats) -> None:
    """Fill `covariances`, which has one more entry than `steps`, from its first entry."""
    even = steps.select_steps(slice(0, None, 2))
    if pair_count := steps.noises.shape[-1] // 2:
        first = Steps(*(array[..., :pair_count] for array in even))
        pairs = _compose_steps(first, steps.select_steps(slice(1, None, 2)))
        _fill_covariances(pairs, covariances[..., ::2])
    previous = np.ascontiguousarray(covariances[..., :-1:2])
    filtered = update_covariances(previous, even.observations)
    covariances[..., 1::2] = transform_covariances(even.transitions, filtered) + even.noises


def _compose_steps(first: Steps, second: Steps) -> Steps:
    transitions, noises, observations = first
    for vector in second.observations:
        gain = multiply_vectors(noises, vector)
        scale = 1 / np.sqrt(1 + np.einsum("i...,i...->...", vector, gain))
        gain *= scale
        observation = multiply_vectors(transitions.swapaxes(0, 1), vector) * scale
        transitions = transitions - gain[:, None] * observation
        noises = noises - gain[:, None] * gain
        observations = np.concatenate((observations, observation[None]))
    if len(observations) > len(noises):
        observations = compute_roots(multiply_matrices(observations.swapaxes(0, 1), observations))
    return Steps(
        multiply_matrices(second.transitions, transitions),
        transform_covariances(second.transitions, noises) + second.noises,
        observations,
    )
