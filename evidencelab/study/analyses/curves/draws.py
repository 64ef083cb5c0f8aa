"""Posterior draws of a model's curve parameters, stored with the run."""

from typing import TYPE_CHECKING

import msgspec
import numpy as np

from evidencelab.arrays import Floats
from evidencelab.study.progress import report_progress
from evidencelab.study.run import Run, register_model_analysis

if TYPE_CHECKING:
    from evidencelab.inference.curves.evidence.draws import CurveDraws

STORED_TYPE = np.dtype("<f2")


class PackedDraws(msgspec.Struct, frozen=True):
    """Draws × parameters in two bytes each: asinh((value − `centres`) / `scales`).

    That keeps three digits of a deviation from the median, however narrow or heavy-tailed.
    """

    centres: tuple[float, ...] = msgspec.field(name="centres")
    scales: tuple[float, ...] = msgspec.field(name="scales")
    deviations: bytes = msgspec.field(name="deviations")
    draw_count: int = msgspec.field(name="draw_count")

    @staticmethod
    def from_values(values: Floats) -> PackedDraws:
        centres = np.median(values, axis=0)
        scales = np.median(np.abs(values - centres), axis=0) + 1e-15 * np.abs(centres) + 1e-200
        # A positive parameter is measured from 0 if rounding could otherwise change its sign.
        is_wide = (values.min(axis=0) > 0) & (values.min(axis=0) < centres / 10)
        centres = np.where(is_wide, 0.0, centres)
        scales = np.where(is_wide, values.min(axis=0), scales)
        deviations = np.arcsinh((values - centres) / scales).astype(STORED_TYPE)
        return PackedDraws(
            tuple(centres.tolist()), tuple(scales.tolist()), deviations.tobytes(), len(values)
        )

    def to_values(self) -> Floats:
        deviations = np.frombuffer(self.deviations, STORED_TYPE).reshape(self.draw_count, -1)
        return np.sinh(deviations.astype(float)) * self.scales + self.centres


class StoredDraws(msgspec.Struct, frozen=True):
    """One item for each curve, in the order of the spec's terms."""

    curves: tuple[PackedDraws, ...] = msgspec.field(name="curves")


@register_model_analysis(key="curve_draws")
def compute_stored_draws(run: Run, spec: str | None = None) -> StoredDraws:
    """Repeat the seeded fit of the model `spec`, and draw its curves' parameters."""
    from evidencelab.inference.curves.evidence.draws import sample_parameters

    draws = sample_parameters(run.get_engine(spec).fit_model(report_progress))
    return StoredDraws(tuple(PackedDraws.from_values(item.values) for item in draws))


def get_curve_draws(run: Run, spec: str | None = None) -> list[CurveDraws]:
    """Return the draws of each curve of the model `spec`, computing them on first use.

    The list is empty if the model has no curve, or if σ_y is pinned.
    """
    from evidencelab.inference.curves.evidence.curve_model import CurveModel
    from evidencelab.inference.curves.evidence.draws import CurveDraws

    model = run.get_engine(spec).model
    if not isinstance(model, CurveModel) or run.result.get_model(spec).log_evidence is None:
        return []
    pairs = zip(model.curves, compute_stored_draws(run, spec).curves, strict=True)
    return [
        CurveDraws(bound.term_index, curve.mean, packed.to_values())
        for (curve, bound), packed in pairs
    ]
