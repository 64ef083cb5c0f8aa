"""The order of the Gibbs updates, which does not depend on units or on the order of columns."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evidencelab.arrays import Integers
from evidencelab.models.model import Model
from evidencelab.models.terms.additive import MIN_SWEEPS
from evidencelab.models.terms.additive_basis import TermKind, get_basis

UPDATE_BUDGET = 4_200
MAX_DEFAULT_SWEEPS = 300
MAX_EXTENDED_BLOCKS, EXTENDED_UPDATE_BUDGET = 30, 20_000
MAX_SWAP_WEIGHTS = 400
"""The limit on the total size of a swap group, whose blocks are scored together."""


@dataclass(frozen=True, eq=False)
class UpdateSchedule:
    """`order` lists every block. The blocks of each of `swap_groups` have one size and prior."""

    order: list[int]
    sweep_count: int
    max_sweep_count: int
    """The chain is extended up to this length while its probabilities are imprecise."""
    swap_groups: Sequence[Integers] = ()


def count_sweeps(model: Model) -> int:
    """Return the spec's `sweeps`, or else a number that keeps the total of updates constant."""
    block_count = len(get_basis(model.components[0].component).blocks)
    default = min(max(UPDATE_BUDGET // block_count, MIN_SWEEPS), MAX_DEFAULT_SWEEPS)
    return int(model.spec.terms[0].get_option("sweeps") or default)


def build_schedule(model: Model) -> UpdateSchedule:
    """Order the inputs by strength, with each curve directly before its line, and the pairs last.

    Main effects can swap with those of their kind, and pairs with those that share an input.
    """
    basis = get_basis(model.components[0].component)
    blocks, signatures = basis.blocks, basis.design.signatures
    strengths = np.round(signatures / (signatures.max() or 1.0), 9)
    keys = list(zip((-strengths).tolist(), basis.design.names, strict=True))
    input_keys = [sorted(keys[index] for index in block.inputs) for block in blocks]
    order = sorted(
        range(len(blocks)),
        key=lambda i: (len(input_keys[i]), input_keys[i], blocks[i].kind is not TermKind.CURVE),
    )
    groups: defaultdict[object, list[int]] = defaultdict(list)
    for index in order:
        kind, size = blocks[index].kind, int(basis.sizes[index])
        for shared_input in input_keys[index] if kind is TermKind.INTERACTION else [None]:
            block_indices = groups[kind, size, shared_input]
            if (len(block_indices) + 1) * size <= MAX_SWAP_WEIGHTS:
                block_indices.append(index)
    swap_groups = [np.array(group) for group in groups.values() if len(group) > 1]
    is_extended = len(blocks) <= MAX_EXTENDED_BLOCKS and not model.spec.terms[0].options
    max_sweep_count = is_extended * EXTENDED_UPDATE_BUDGET // len(blocks)
    return UpdateSchedule(order, count_sweeps(model), max_sweep_count, swap_groups)
