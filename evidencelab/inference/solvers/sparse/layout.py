"""The partition of a model's weights into independent blocks and a dense border.

The weights of one grouping, and of every grouping nested in it, interact only within one of its
levels, so their Gram matrix is block diagonal. All other weights form the border.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from evidencelab.arrays import Floats, Integers
from evidencelab.models.model import Model
from evidencelab.models.terms.group import Group


@dataclass(frozen=True, eq=False)
class BlockPartition:
    """`positions` maps a component's index to `block · block_size + slot` for each feature."""

    block_count: int
    block_size: int
    positions: dict[int, Integers]

    @property
    def slot_count(self) -> int:
        return self.block_count * self.block_size


class SparseLayout:
    """The cheapest partition of `model`, which must have a `Group` component.

    The group features are in the order of the components. `crossed_count` of them are in the
    border, and `slot_components` and `crossed_components` give each weight's component index.
    """

    def __init__(self, model: Model) -> None:
        self.model = model
        self.groups = {
            index: bound.component
            for index, bound in enumerate(model.components)
            if isinstance(bound.component, Group)
        }
        codes = {
            index: group.compute_codes(self._select_columns(model.design.z, index))
            for index, group in self.groups.items()
        }
        sizes = {index: int(group.count_features(())) for index, group in self.groups.items()}

        def estimate_cost(partition: BlockPartition) -> float:
            border_size = sum(sizes[index] for index in sizes if index not in partition.positions)
            return partition.block_count * float(partition.block_size) ** 3 + border_size**3

        outer_indices = {group.group_names: index for index, group in self.groups.items()}.values()
        self.partition = min(
            (self._partition_by(index, codes) for index in outer_indices), key=estimate_cost
        )
        # A padding slot has no data, so it keeps its prior and adds nothing to any sum.
        self.slot_components = np.zeros(self.partition.slot_count, np.intp)
        for index, positions in self.partition.positions.items():
            self.slot_components[positions] = index
        self.crossed_indices = [index for index in sizes if index not in self.partition.positions]
        self.crossed_components = np.repeat(
            np.array(self.crossed_indices, np.intp), [sizes[i] for i in self.crossed_indices]
        )
        self.crossed_count = len(self.crossed_components)

    def compute_features(self, z: Floats) -> tuple[sparse.csr_array, sparse.csr_array]:
        """Compute the block features (rows × slots) and the crossed groups' features at `z`."""
        blocks = sparse.csr_array((len(z), self.partition.slot_count))
        crossed = [sparse.csr_array((len(z), 0))]
        for index, group in self.groups.items():
            features = group.compute_sparse_features(self._select_columns(z, index))
            if (positions := self.partition.positions.get(index)) is None:
                crossed.append(features)
            else:
                arrays = features.data, positions[features.indices], features.indptr
                blocks += sparse.csr_array(arrays, shape=blocks.shape)
        return blocks, sparse.hstack(crossed, format="csr")

    def _select_columns(self, z: Floats, index: int) -> Floats:
        return z[:, self.model.components[index].columns]

    def _partition_by(self, outer_index: int, codes: dict[int, Integers]) -> BlockPartition:
        """Make a block of each level of component `outer_index`, with the levels nested in it."""
        block_count = self.groups[outer_index].level_count
        used_counts = np.zeros(block_count, np.intp)
        placements = {}
        for index, group in self.groups.items():
            level_blocks = np.arange(group.level_count) % block_count  # for levels without rows
            level_blocks[codes[index]] = codes[outer_index]
            if (level_blocks[codes[index]] != codes[outer_index]).any():
                continue
            blocks = np.repeat(level_blocks, group.base_count)
            order = np.argsort(blocks, kind="stable")
            ranks = np.empty(len(blocks), np.intp)
            ranks[order] = np.arange(len(blocks)) - np.searchsorted(blocks[order], blocks[order])
            placements[index] = blocks, used_counts[blocks] + ranks
            used_counts += np.bincount(blocks, minlength=block_count)
        size = int(used_counts.max())
        positions = {index: blocks * size + slots for index, (blocks, slots) in placements.items()}
        return BlockPartition(block_count, size, positions)
