"""Seeded k-means centres, each moved to its nearest row."""

import numpy as np

from evidencelab.arrays import Floats, Integers, create_rng, split_rows
from evidencelab.data.design import Design
from evidencelab.data.statistics.duplicates import group_equal_rows
from evidencelab.models.terms.radial import compute_exponents

SAMPLE_ROWS = 10_000
LLOYD_STEPS = 12
# Gridded data have many exact ties. A bias above rounding error and below any real difference
# breaks them independently of the units and the order of the columns.
TIE_BIAS = 1e-5


def select_centre_rows(design: Design, centre_count: int) -> tuple[int, ...]:
    """Return at most `centre_count` row indices of `design`, with distinct inputs, by k-means."""
    rows = design.sample_rows(max(SAMPLE_ROWS, 5 * centre_count))
    first_rows, groups = group_equal_rows(design.z[rows])
    if len(first_rows) <= centre_count and len(rows) < design.row_count:
        rows = design.sample_rows(design.row_count)
        first_rows, groups = group_equal_rows(design.z[rows])
    order = np.argsort(first_rows)
    rows, multiplicities = rows[first_rows[order]], np.bincount(groups)[order].astype(float)
    if len(rows) > centre_count:
        z = design.z[rows]
        rows = rows[
            _assign_nearest_rows(
                z,
                _run_lloyd_iterations(
                    z, multiplicities, _seed_centres(z, multiplicities, centre_count)
                ),
            )
        ]
    return tuple(rows.tolist())


def _seed_centres(z: Floats, multiplicities: Floats, centre_count: int) -> Floats:
    """Run k-means++, sampling by exponential keys so that rounding cannot change a draw."""
    rng = create_rng()
    centre_rows = np.empty(centre_count, dtype=int)
    squared_distances, squared_norms = np.full(len(z), 1e12), np.einsum("ij,ij->i", z, z)
    for index in range(centre_count):
        centre_rows[index] = row = np.argmax(
            squared_distances * multiplicities / rng.exponential(size=len(z))
        )
        np.minimum(
            squared_distances,
            squared_norms + squared_norms[row] - 2 * (z @ z[row]),
            out=squared_distances,
        )
    return z[centre_rows]


def _run_lloyd_iterations(z: Floats, multiplicities: Floats, centres: Floats) -> Floats:
    centre_count = len(centres)
    bias = TIE_BIAS * np.arange(centre_count)
    labels = np.full(len(z), -1)
    for _ in range(LLOYD_STEPS):
        previous_labels, offsets = labels, 0.5 * np.einsum("ij,ij->i", centres, centres) + bias
        labels = np.concatenate(
            [
                (z[rows] @ centres.T - offsets).argmax(axis=1)
                for rows in split_rows(len(z), centre_count)
            ]
        )
        if np.array_equal(labels, previous_labels):
            break
        cluster_sizes = np.bincount(labels, multiplicities, centre_count)[:, None]
        sums = np.column_stack(
            [np.bincount(labels, multiplicities * column, centre_count) for column in z.T]
        )
        centres = np.where(cluster_sizes > 0, sums / np.maximum(cluster_sizes, 1), centres)
    return centres


def _assign_nearest_rows(z: Floats, centres: Floats) -> Integers:
    bias = TIE_BIAS * 100 * np.arange(len(z)) / len(z)
    centre_rows: list[int] = []
    for centre_slice in split_rows(len(centres), len(z)):
        for similarity in compute_exponents(centres[centre_slice], z):
            centre_rows.append(int(np.argmax(similarity - bias)))
            bias[centre_rows[-1]] = np.inf
    return np.array(centre_rows)
