"""The numeric design matrix and target that models are fitted to."""

from collections.abc import Sequence
from copy import replace
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from evidencelab.arrays import Flags, Floats, Integers, create_rng, split_rows
from evidencelab.data.input_encoding import Input
from evidencelab.data.target_type import TargetType
from evidencelab.errors import InputError

LATEST_REVISION = 2
MIN_ROWS = 3
CACHE_CELLS = 30_000


@dataclass(frozen=True, eq=False)
class Design:
    """Inputs `x` (n, d) in their original units and target `y` (n,); see `make_design`.

    `centre` and `scale` (d,) standardise `x` to `z`. `scatter` (d + 1, d + 1) is the centred Gram
    matrix of [x y], or None if it was not computed. `weights` (n,) are relative precisions with
    geometric mean 1, so that they add no constant to the evidence. `noise` is σ_y if it is known.
    `default_inputs` are used by a spec that names no inputs, and `groups` are the shared inputs
    with the group role, whose level codes are the same in `x` and `z`. `noise_floor` is the
    standard deviation of the rounding error in y, a lower bound on every model's residual scale.
    """

    inputs: tuple[Input, ...]
    x: Floats
    y: Floats
    centre: Floats
    scale: Floats
    scatter: Floats | None
    default_inputs: tuple[str, ...]
    constant_inputs: tuple[str, ...] = ()
    target: str = "y"
    weights: Floats | None = None
    noise: float | None = None
    raw: bool = False
    noise_floor: float = 0.0
    target_type: TargetType = TargetType.CONTINUOUS
    target_levels: tuple[str, ...] = ()
    """The names of the classes that `y` indexes. Of two, the second is the positive one."""
    sizes: Floats | None = None
    """Each row's number of trials for a binary target, or its exposure for a count."""
    censoring: Integers | None = None
    """−1 where the target lies below `y`, 1 where it lies above, and 0 where it is `y`."""
    groups: tuple[str, ...] = ()
    revision: int = LATEST_REVISION
    """Selects the numerical methods. Revision 1 reproduces release 0.1.0 to the last digit."""

    @property
    def row_count(self) -> int:
        return len(self.y)

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(input_column.name for input_column in self.inputs)

    @cached_property
    def slices(self) -> tuple[slice, ...]:
        """The column slice of `x` for each input."""
        edges = accumulate((input_column.column_count for input_column in self.inputs), initial=0)
        return tuple(slice(*pair) for pair in pairwise(edges))

    @cached_property
    def z(self) -> Floats:
        return self.standardise_inputs(self.x)

    @cached_property
    def extent(self) -> tuple[Floats, Floats]:
        """The minimum and maximum of each column of `z`."""
        return self.z.min(axis=0), self.z.max(axis=0)

    @cached_property
    def total_weight(self) -> float:
        return float(self.row_count if self.weights is None else self.weights.sum())

    @cached_property
    def offset(self) -> float:
        """The weighted mean that is subtracted from `y` before fitting; 0 if `raw`."""
        if self.raw:
            return 0.0
        total = self.y.sum() if self.weights is None else self.weights @ self.y
        return float(total / self.total_weight)

    @property
    def noise_floor_squares(self) -> float:
        """The term added to every model's Q, so that Q/m ≥ `noise_floor`²."""
        return self.noise_floor**2 * self.total_weight * (1 - 1 / self.row_count)

    @property
    def is_curve(self) -> bool:
        """Whether there is a single input, and it is not a category."""
        return self.x.shape[1] == 1 and not self.inputs[0].levels

    @cached_property
    def signatures(self) -> Floats:
        """A sort key per input, invariant to units, row order and level names."""
        squares = ((self.y - self.y.mean()) @ self.clear_group_codes(self.z)) ** 2
        return np.array([squares[columns].sum() for columns in self.slices])

    @cached_property
    def canonical_order(self) -> Integers:
        """A row permutation with the invariances of `signatures`, for seeded sampling."""
        y = (self.y - self.y.mean()) / (self.y.std() or 1.0)
        direction = -1.0 if (y * y) @ y < -1e-5 * self.row_count else 1.0
        z = self.clear_group_codes(self.z)
        correlations = direction * (y @ z) / self.row_count
        tie_break = np.einsum("ij,ij->i", z, z) + 0.618 * (z @ correlations)
        return np.lexsort((tie_break, direction * self.y))

    def sample_rows(self, row_count: int) -> Integers:
        """Return at most `row_count` row indices, sampled in `canonical_order`."""
        return self.canonical_order[create_rng().permutation(self.row_count)[:row_count]]

    def standardise_inputs(self, x: Floats) -> Floats:
        z = x - self.centre
        z /= self.scale
        return z

    def clear_group_codes(self, z: Floats) -> Floats:
        """Return `z` with zeros for the level codes, whose order and distances mean nothing."""
        is_code = _flag_code_columns(self.inputs)
        return np.where(is_code, 0.0, z) if is_code.any() else z

    def get_column_indices(self, names: Sequence[str]) -> Integers:
        slices = dict(zip(self.names, self.slices, strict=True))
        ranges = (range(slices[name].start, slices[name].stop) for name in names)
        return np.array([column for columns in ranges for column in columns], dtype=int)

    def get_input_values(self, name: str) -> Floats:
        """Return the first column of `x` that encodes the input `name`."""
        return self.x[:, self.get_column_indices([name])[0]]

    def select_inputs(self, names: Sequence[str]) -> Design:
        """Return a design with the same rows and only the inputs in `names`, in that order."""
        names = tuple(names)
        if names == self.names:
            return self
        columns = self.get_column_indices(names)
        indices = np.append(columns, self.x.shape[1])
        by_name = dict(zip(self.names, self.inputs, strict=True))
        return replace(
            self,
            inputs=tuple(by_name[name] for name in names),
            x=self.x[:, columns],
            centre=self.centre[columns],
            scale=self.scale[columns],
            scatter=None if self.scatter is None else self.scatter[indices][:, indices],
        )

    def take_rows(self, rows: Integers) -> Design:
        """Return a design of `rows`. `centre` and `scale` are kept, so hyperparameters transfer."""
        weights, sizes, censoring = (
            None if values is None else values[rows]
            for values in (self.weights, self.sizes, self.censoring)
        )
        x, y = self.x[rows], self.y[rows]
        return replace(
            self, x=x, y=y, weights=weights, sizes=sizes, censoring=censoring, scatter=None
        )

    def replace_target(self, y: Floats) -> Design:
        return replace(self, y=y, scatter=None)


def make_design(
    x: Floats,
    y: Floats,
    inputs: Sequence[Input],
    *,
    target: str = "y",
    default_inputs: Sequence[str] | None = None,
    weights: Floats | None = None,
    noise: float | None = None,
    raw: bool = False,
    target_type: TargetType = TargetType.CONTINUOUS,
    target_levels: tuple[str, ...] = (),
    sizes: Floats | None = None,
    censoring: Integers | None = None,
) -> Design:
    """Validate and standardise `x` (n, d) and `y` (n,), dropping constant inputs unless `raw`.

    `inputs` describes the columns of `x` in order, and `weights` (n,) must be positive. Raises
    InputError for too few rows, a constant target, a non-finite value, or a non-zero variance
    outside (1e-250, 1e250).
    """
    row_count, min_row_count = len(y), 1 if raw else MIN_ROWS
    if row_count < min_row_count:
        row_phrase = "is only 1 usable row" if row_count == 1 else f"are {row_count} usable rows"
        raise InputError(
            f"There {row_phrase}, which is too few; a fit needs at least {min_row_count}."
        )
    with np.errstate(all="ignore"):
        centre, variance, scatter = _compute_moments(x, y)
    labels = [label for input_column in inputs for label in input_column.column_labels] + [target]
    for column in np.flatnonzero(~((variance > 1e-250) & (variance < 1e250))):
        _require_constant_column(y if column == x.shape[1] else x[:, column], labels[column])
    # Equal counts from unequal trials or exposures are rates that vary.
    allows_constant = raw or (sizes is not None and np.ptp(sizes) > 0)
    if not variance[-1] > 0 and not (allows_constant and y.any()):
        raise InputError(f"The target “{target}” is constant; choose a column that varies.")

    if censoring is not None and np.count_nonzero(censoring == 0) < MIN_ROWS:
        raise InputError(
            f"“{target}” has fewer than {MIN_ROWS} values that are not detection limits; "
            "add measured rows."
        )

    column_counts = [input_column.column_count for input_column in inputs]
    starts = list(accumulate(column_counts, initial=0))[:-1]
    input_sd = np.sqrt(np.add.reduceat(variance[:-1], starts)) if inputs else np.empty(0)
    constants = () if raw else tuple(inputs[i].name for i in np.flatnonzero(input_sd == 0).tolist())
    names = [input_column.name for input_column in inputs]
    shared_names = names if default_inputs is None else default_inputs
    shared_names = [name for name in shared_names if name not in constants]
    group_names = {input_column.name for input_column in inputs if input_column.is_group}
    is_code = _flag_code_columns(inputs)
    scale = np.repeat(np.where(input_sd > 0, input_sd, 1.0), column_counts)
    design = Design(
        inputs=tuple(inputs),
        x=x,
        y=y,
        centre=np.where(is_code, 0.0, centre[:-1]),
        scale=np.where(is_code, 1.0, scale),
        scatter=scatter,
        default_inputs=tuple(name for name in shared_names if name not in group_names),
        groups=tuple(name for name in shared_names if name in group_names),
        constant_inputs=constants,
        target=target,
        weights=None if weights is None else weights / np.exp(np.log(weights).mean()),
        noise=noise,
        raw=raw,
        target_type=target_type,
        target_levels=target_levels,
        sizes=sizes,
        censoring=censoring,
    )
    return design.select_inputs([name for name in names if name not in constants])


def _flag_code_columns(inputs: Sequence[Input]) -> Flags:
    is_group = np.array([bool(input_column.is_group) for input_column in inputs], dtype=bool)
    return is_group.repeat([input_column.column_count for input_column in inputs])


def _require_constant_column(values: Floats, label: str) -> None:
    if not np.isfinite(values).all():
        row = np.flatnonzero(~np.isfinite(values))[0] + 1
        raise InputError(f"“{label}” is missing or infinite in row {row}; remove or fill that row.")
    if values.min() < values.max():
        raise InputError(f"“{label}” is too large or too small to compute with; change its units.")


def _compute_moments(x: Floats, y: Floats) -> tuple[Floats, Floats, Floats | None]:
    """Return the means, variances and (if d ≤ n) centred Gram matrix of [x y], in one pass."""
    row_count, column_count = x.shape
    # Subtracting a sample median avoids cancellation, and makes a constant column exactly zero.
    stride = max(1, row_count // 15)
    sorted_sample = np.sort(np.column_stack((x[::stride], y[::stride])), axis=0)
    shift = sorted_sample[len(sorted_sample) // 2]
    if column_count > row_count:
        shifted = np.column_stack((x, y)) - shift
        return shift + shifted.mean(axis=0), shifted.var(axis=0), None
    row_slices = split_rows(row_count, column_count + 2, max(CACHE_CELLS, 512 * column_count))
    buffer = np.empty(
        (row_slices[0].stop, column_count + 2), order="F" if x.flags.f_contiguous else "C"
    )
    buffer[:, -1] = 1.0
    gram = np.zeros((column_count + 2, column_count + 2))
    for rows in row_slices:
        block = buffer[: rows.stop - rows.start]
        np.subtract(x[rows], shift[:-1], out=block[:, :column_count])
        np.subtract(y[rows], shift[-1], out=block[:, column_count])
        gram += block.T @ block
    mean = gram[-1, :-1] / row_count
    scatter = gram[:-1, :-1] - row_count * mean[:, None] * mean
    return shift + mean, scatter.diagonal() / row_count, scatter
