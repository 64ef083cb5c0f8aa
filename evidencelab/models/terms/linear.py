"""The constant and the linear model."""

import math
from collections.abc import Sequence

import numpy as np

from evidencelab.arrays import Floats
from evidencelab.data.design import Design
from evidencelab.models.terms.base import ALL_FEATURES, Component, ShapeValues
from evidencelab.models.terms.family import Family, Term


class RawConstant(Component):
    """Raw mode's constant, which has a prior like any other weight."""

    def count_features(self, values: ShapeValues) -> float:
        return 1

    def compute_features(
        self, z: Floats, values: ShapeValues, feature_slice: slice = ALL_FEATURES
    ) -> Floats:
        return np.ones((len(z), 1))

    def get_feature_labels(self) -> list[str]:
        return ["1"]


class Linear(Component):
    def __init__(self, design: Design, per_input: bool = False) -> None:
        super().__init__(design)
        self.is_linear = not design.raw
        self.input = design.names[0] if per_input else None

    def count_features(self, values: ShapeValues) -> float:
        return int(self.design.x.shape[1])

    def compute_features(
        self, z: Floats, values: ShapeValues, feature_slice: slice = ALL_FEATURES
    ) -> Floats:
        if self.design.raw:
            return unstandardise_inputs(self.design, z)[:, feature_slice]
        return z[:, feature_slice]

    def compute_resolution(self, values: ShapeValues) -> float:
        return math.inf

    def get_feature_labels(self) -> list[str]:
        return [
            label for encoded_input in self.design.inputs for label in encoded_input.column_labels
        ]

    def find_redundant_features(self) -> list[int]:
        pairs = zip(self.design.inputs, self.design.slices, strict=True)
        return (
            []
            if self.design.raw
            else [columns.start for encoded_input, columns in pairs if encoded_input.levels]
        )


def unstandardise_inputs(design: Design, z: Floats) -> Floats:
    """Convert `z` to the inputs' units. Zeros stay exact, so that a zero column adds no rank."""
    return (z - design.standardise_inputs(np.zeros(z.shape[1]))) * design.scale


def _build_linear(term: Term, design: Design, centre_rows: Sequence[int]) -> list[Component]:
    if term.ard:
        return [Linear(design.select_inputs([name]), per_input=True) for name in design.names]
    return [Linear(design)]


CONSTANT = Family(
    name="constant",
    label="Constant",
    summary="No effect of any input: the baseline that other models must beat.",
    format_title=lambda term: "Constant",
    build_components=lambda term, design, centre_rows: [RawConstant(design)] if design.raw else [],
    uses_inputs=False,
    allows_product=False,
)
LINEAR = Family(
    name="linear",
    label="Linear",
    summary="A straight line in each input.",
    format_title=lambda term: "Linear",
    build_components=_build_linear,
    ard="one σ_w per input",
)
