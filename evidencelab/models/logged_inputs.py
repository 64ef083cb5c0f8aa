"""Inputs that a spec writes as `log(x)`, although the study holds them unlogged."""

from collections.abc import Mapping
from copy import replace
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
from msgspec import UNSET

from evidencelab.arrays import Floats, Integers
from evidencelab.data.design import Design
from evidencelab.data.table import Kind
from evidencelab.errors import InputError
from evidencelab.models.terms.base import ALL_FEATURES, Component, ShapeValues


@dataclass(frozen=True, eq=False)
class LoggingDesign(Design):
    """A design whose `x` has the study's units, and whose `z` standardises the logs of `logged`.

    `centre` and `scale` are those of the logs. `z` is NaN where an input without an offset is not
    positive.
    """

    logged: tuple[tuple[str, float], ...] = ()
    """The name and offset of each input."""

    @staticmethod
    def from_designs(original: Design, logged_design: Design) -> LoggingDesign:
        """Combine the `x` of `original` with the `z` of `transformed`, from `take_logs`."""
        values = {field.name: getattr(original, field.name) for field in fields(Design)}
        values |= {"centre": logged_design.centre, "scale": logged_design.scale, "scatter": None}
        return LoggingDesign(**values, logged=_list_newly_logged(original, logged_design))

    @cached_property
    def _logged_columns(self) -> tuple[Integers, Floats]:
        return _get_log_columns(self, self.logged)

    def standardise_inputs(self, x: Floats) -> Floats:
        x = x.astype(float)
        columns, offsets = self._logged_columns
        # With an offset, a negative value is outside the data, and is treated as zero.
        values = np.maximum(x[..., columns], 0) + offsets
        x[..., columns] = np.log(np.where(values > 0, values, np.nan))
        return super().standardise_inputs(x)


def take_logs(design: Design, offsets: Mapping[str, float]) -> Design:
    """Return `design` with log(x + offset) for each of `offsets` that the study has not logged.

    Raises InputError for a category, a date, or a value outside the domain.
    """
    indices = [
        index
        for index, item in enumerate(design.inputs)
        if item.name in offsets and not item.logged
    ]
    if not indices:
        return design
    inputs, x = list(design.inputs), design.x.copy(order="K")
    centre, scale = design.centre.copy(), design.scale.copy()
    for index in indices:
        name, column = inputs[index].name, design.slices[index].start
        if inputs[index].kind is not Kind.NUMERIC:
            raise InputError(f"“{name}” is not a number, so it has no logarithm; remove log().")
        if (offset := offsets[name]) and x[:, column].min() < 0:
            raise InputError(f"“{name}” has negative values, so it cannot be logged; remove log().")
        x[:, column] += offset
        if invalid_count := np.count_nonzero(x[:, column] <= 0):
            raise InputError(
                f"“{name}” is zero or negative in {invalid_count:,} of {len(x):,} rows, "
                f"so log({name}) "
                "is undefined; remove log() or exclude those rows."
            )
        x[:, column] = values = np.log(x[:, column])
        centre[column], scale[column] = values.mean(), values.std() or 1.0
        inputs[index] = replace(inputs[index], logged=True, log_offset=offset or UNSET)
    return replace(design, inputs=tuple(inputs), x=x, centre=centre, scale=scale, scatter=None)


class Unlogged(Component):
    """Adapts `inner` to a `design` in which another term has logged some of its inputs."""

    def __init__(self, design: Design, inner: Component) -> None:
        super().__init__(design)
        self.inner, self.shapes, self.centre_rows = inner, inner.shapes, inner.centre_rows
        self.input, self.role, self.has_weights = inner.input, inner.role, inner.has_weights
        logged = _list_newly_logged(inner.design, design)
        self.columns, self.offsets = _get_log_columns(design, logged)

    def convert_inputs(self, z: Floats) -> Floats:
        """Convert rows of `design.z` to rows of `inner.design.z`."""
        outer, inner, columns = self.design, self.inner.design, self.columns
        x = np.exp(z[:, columns] * outer.scale[columns] + outer.centre[columns]) - self.offsets
        z = z.copy()
        z[:, columns] = (x - inner.centre[columns]) / inner.scale[columns]
        return z

    def count_features(self, values: ShapeValues) -> float:
        return self.inner.count_features(values)

    def compute_features(
        self, z: Floats, values: ShapeValues, feature_slice: slice = ALL_FEATURES
    ) -> Floats:
        return self.inner.compute_features(self.convert_inputs(z), values, feature_slice)

    def compute_feature_gradient(
        self,
        z: Floats,
        values: ShapeValues,
        features: Floats,
        adjoint: Floats,
        feature_slice: slice = ALL_FEATURES,
    ) -> Floats:
        z = self.convert_inputs(z)
        return self.inner.compute_feature_gradient(z, values, features, adjoint, feature_slice)

    def compute_kernel(self, a: Floats, b: Floats, values: ShapeValues) -> Floats:
        return self.inner.compute_kernel(self.convert_inputs(a), self.convert_inputs(b), values)

    def compute_variance(self, z: Floats, values: ShapeValues) -> Floats:
        return self.inner.compute_variance(self.convert_inputs(z), values)

    def compute_kernel_gradient(
        self, z: Floats, values: ShapeValues, kernel: Floats, adjoint: Floats
    ) -> Floats:
        return self.inner.compute_kernel_gradient(self.convert_inputs(z), values, kernel, adjoint)

    def compute_truncated_variance(self, z: Floats, values: ShapeValues) -> Floats:
        return self.inner.compute_truncated_variance(self.convert_inputs(z), values)

    def generate_start_points(self, rng: np.random.Generator, start_count: int) -> list[Floats]:
        return self.inner.generate_start_points(rng, start_count)

    def get_step_sizes(self, values: ShapeValues) -> Floats:
        return self.inner.get_step_sizes(values)

    def compute_bandwidths(self, values: ShapeValues) -> dict[str, tuple[int, float]]:
        return self.inner.compute_bandwidths(values)

    def get_feature_labels(self) -> list[str]:
        return self.inner.get_feature_labels()

    def find_redundant_features(self) -> list[int]:
        return self.inner.find_redundant_features()

    def restore_constant(self) -> None:
        self.inner.restore_constant()


def adapt_component(component: Component, design: Design) -> Component:
    """Return `component` as a function of the z of `design`, which may have more inputs logged."""
    inputs = dict(zip(design.names, design.inputs, strict=True))
    if all(inputs[item.name].logged == item.logged for item in component.design.inputs):
        return component
    return Unlogged(design.select_inputs(component.design.names), component)


def _list_newly_logged(original: Design, logged_design: Design) -> tuple[tuple[str, float], ...]:
    pairs = zip(original.inputs, logged_design.inputs, strict=True)
    return tuple(
        (before.name, after.log_offset or 0.0)
        for before, after in pairs
        if after.logged and not before.logged
    )


def _get_log_columns(
    design: Design, logged: tuple[tuple[str, float], ...]
) -> tuple[Integers, Floats]:
    """Return the column index and the offset of each item of `logged` that `design` has."""
    offsets = {name: offset for name, offset in logged if name in design.names}
    return design.get_column_indices(list(offsets)), np.array(list(offsets.values()))
