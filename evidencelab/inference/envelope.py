"""Bounds on how far a model's function may leave the observed targets, in a model average.

The evidence says nothing about a model beyond the data, where a polynomial, or anything under a log
link, can grow without limit. A function that leaves the envelope is scaled back towards its value
at the nearest point within the inputs' ranges. One inside the envelope is unchanged.
"""

import math
from copy import replace
from dataclasses import dataclass

import numpy as np

from evidencelab.arrays import Floats, Integers
from evidencelab.data.design import Design
from evidencelab.data.target_type import TargetType
from evidencelab.inference.discrete_prediction import CountPrediction, LatentMixture
from evidencelab.inference.prediction import MixtureComponents, Prediction
from evidencelab.inference.protocols import Predictor
from evidencelab.models.model import Model
from evidencelab.models.terms.group import GROUP
from evidencelab.models.terms.linear import CONSTANT, LINEAR
from evidencelab.models.terms.polynomial import POLYNOMIAL

BASE_MARGIN = 0.5
"""The envelope's margin about the observed targets, in ranges of the target."""
MARGIN_SLOPE = 1.5
"""The margin's growth per range of an input beyond the data. A straight line needs at most 1."""
MAX_DISTANCE = 1e6
"""In ranges of an input. Beyond it the margin stops growing, so that its square is finite."""
MAX_STANDARDISED_DISTANCE = 3.0
"""In standard deviations of an input: how far a precise fit is followed."""
PRECISE_LOG_SD = 0.75
"""A smaller predictive standard deviation on a log scale is precise, whatever the target's own."""
CENSORED_MARGIN = 3.0
"""How far the function may lie beyond a detection limit, in ranges of the target."""
BAND_WIDTH = 2.0
"""The number of standard deviations of the function that must lie within the envelope."""
MAX_LOG_WIDENING = math.log(4)
COUNT_NOISE = 1.0
"""The standard deviation of a log rate that one count leaves."""

type Moments = tuple[Floats, Floats]
"""The function's means and variances, each components × rows."""


@dataclass(frozen=True, eq=False)
class Envelope:
    """The bounds for one model at some rows, on its latent scale, which is logarithmic if `is_log`.

    `observed` holds the fitted targets on that scale. Each row lies `distances` ranges beyond the
    inputs' ranges, or `standardised_distances` standard deviations on the model's input scale.
    """

    observed: Floats
    is_log: bool
    censoring: tuple[bool, bool]
    """Whether the target can lie below, and above, the observed values."""
    distances: Floats
    standardised_distances: Floats
    is_polynomial: bool
    """Whether the margin also bounds the change from the edge, since a polynomial can reverse."""

    @property
    def margins(self) -> Floats:
        """Each row's margin, in ranges of the target."""
        return BASE_MARGIN + MARGIN_SLOPE * self.distances

    def limit_moments(self, moments: Moments, edge_means: Floats, noise: Floats | float) -> Moments:
        """Scale `moments` towards `edge_means` until the band lies within the envelope.

        `noise` is the noise's standard deviation. The function's is at most that at a fitted row,
        so only the excess counts. Moments that are not finite are replaced by the edge's.
        """
        means, variances = moments
        is_defined = np.isfinite(means) & np.isfinite(variances)
        sd = np.sqrt(np.where(is_defined, np.maximum(variances, 0), 0))
        low, high, max_change = self._compute_bounds(np.hypot(sd, noise))
        # A curve of one level can be undefined inside the range that the other levels cover.
        edges = np.ma.masked_invalid(edge_means)
        edge_means = edges.filled(edges.mean(axis=0).filled(np.median(self.observed)))
        anchors = np.clip(edge_means, self.observed.min(), self.observed.max())
        changes, excess_sd = np.where(is_defined, means - anchors, 0), np.maximum(sd - noise, 0)
        overshoot = np.maximum(
            (changes + BAND_WIDTH * excess_sd) / (high - anchors),
            (changes - BAND_WIDTH * excess_sd) / (low - anchors),
        )
        if self.is_polynomial:
            overshoot = np.fmax(overshoot, np.abs(means - edge_means) / max_change)
        factors = 1 / np.maximum(overshoot, 1)
        # The model may yet be right, so the interval widens by part of what was removed.
        max_widening = np.minimum(max_change, MAX_LOG_WIDENING) if self.is_log else max_change
        removed = np.where(
            is_defined, np.minimum((1 - factors) * np.abs(changes), max_widening), max_widening
        )
        limited_sd = np.hypot(np.minimum(sd, noise) + factors * excess_sd, removed / BAND_WIDTH)
        is_inside = is_defined & (overshoot <= 1)
        return (
            np.where(is_inside, means, anchors + factors * changes),
            np.where(is_inside, variances, limited_sd**2),
        )

    def _compute_bounds(self, predictive_sd: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the lower and upper bounds, and the margin as a change of the function."""
        low, high = self.observed.min(), self.observed.max()
        extent = (high - low) or 1.0
        margins = self.margins
        below, above = (extent * CENSORED_MARGIN * flag for flag in self.censoring)
        # Exponential growth and power laws pass the linear margin, and are followed if precise.
        sd = self.observed.std() or 1.0
        max_sd = max(sd / BAND_WIDTH, self.is_log * PRECISE_LOG_SD)
        trusted_distances = self.standardised_distances * np.fmax(1 - predictive_sd / max_sd, 0)
        if not self.is_log:
            margins = extent * np.maximum(margins, np.expm1(trusted_distances))
            return low - below - margins, high + above + margins, margins
        upper = np.maximum(np.log1p(-math.expm1(-extent) * margins), 2 * sd * trusted_distances)
        lower = np.maximum(extent * np.minimum(margins, 1), 2 * sd * trusted_distances)
        return low - below - lower, high + above + upper, np.log1p(margins)


def predict_within_envelope(predictor: Predictor, x: Floats, return_variance: bool) -> Prediction:
    """Predict at `x` (rows × columns of `predictor.design`), with the function in its envelope.

    A value that has no logarithm is replaced by the nearest fitted one. Class probabilities are
    bounded already, and a straight line keeps its definition.
    """
    design = predictor.design
    if not x.size or _is_straight_line(predictor.model):
        return predictor.predict(x, return_variance)
    low, high = design.x.min(axis=0), design.x.max(axis=0)
    is_numeric = design.clear_group_codes(np.ones(len(low))) > 0
    edge_x = np.where(is_numeric, np.clip(x, low, high), x)
    x = np.where(np.isnan(design.standardise_inputs(x)), edge_x, x)
    if design.target_type not in (TargetType.CONTINUOUS, TargetType.COUNT):
        return predictor.predict(x, return_variance)
    distances = np.abs(x - edge_x) @ (1 / np.where(high > low, high - low, 1))
    distances = np.minimum(distances, MAX_DISTANCE)
    outside_rows = np.flatnonzero(distances)
    with np.errstate(all="ignore"):
        prediction = predictor.predict(
            np.vstack([x, edge_x[outside_rows]]) if len(outside_rows) else x,
            return_variance or bool(len(outside_rows)),
        )
        envelope = _build_envelope(predictor, x, edge_x, distances)
        edge_rows = np.arange(len(x))
        edge_rows[outside_rows] = len(x) + np.arange(len(outside_rows))
        if isinstance(prediction, CountPrediction):
            return CountPrediction(
                [_limit_rates(mixture, envelope, edge_rows) for mixture in prediction.mixtures]
            )
        return Prediction(
            [_limit_components(member, envelope, edge_rows) for member in prediction.members]
        )


def _is_straight_line(model: Model) -> bool:
    spec, families = model.spec, (CONSTANT.name, LINEAR.name, GROUP.name)
    return (
        model.design.target_type is TargetType.CONTINUOUS
        and not (spec.log_target or spec.logged_inputs)
        and all(term.family in families for term in spec.terms)
    )


def _build_envelope(predictor: Predictor, x: Floats, edge_x: Floats, distances: Floats) -> Envelope:
    model, design = predictor.model, predictor.design
    is_count = design.target_type is TargetType.COUNT
    steps = np.abs(design.standardise_inputs(x) - design.standardise_inputs(edge_x)).sum(axis=1)
    families = {leaf.family for leaf in model.spec.leaves}
    if POLYNOMIAL.name in families:  # a local approximation, invalid far from the data
        distances, steps = np.log1p(distances), np.zeros(len(x))
    censoring = () if design.censoring is None else design.censoring
    return Envelope(
        observed=_compute_log_rates(design) if is_count else design.y / model.unit,
        is_log=is_count or model.spec.log_target,
        censoring=(-1 in censoring or (is_count and not design.y.all()), 1 in censoring),
        distances=distances,
        standardised_distances=np.minimum(steps, MAX_STANDARDISED_DISTANCE),
        is_polynomial=POLYNOMIAL.name in families and model.has_weights,
    )


def _compute_log_rates(design: Design) -> Floats:
    """Compute each row's log rate, taking a count of zero as one half."""
    return np.log(np.maximum(design.y, 0.5) / (1 if design.sizes is None else design.sizes))


def _limit_components(
    member: MixtureComponents, envelope: Envelope, edge_rows: Integers
) -> MixtureComponents:
    """`member` has the rows of `envelope` first, and `edge_rows` indexes each one's edge."""
    rows = slice(len(edge_rows))
    noise_scales = member.noise_scales[:, rows] if member.noise_scales.ndim > 1 else None
    # A component's own noise can be one node of a heavy tail, so the typical noise is used.
    noise = np.exp(np.average(np.log(member.noise_scales), 0, member.weights) / 2)
    centres, function_scales = envelope.limit_moments(
        (member.centres[:, rows], member.function_scales[:, rows]),
        member.centres[:, edge_rows],
        noise if noise_scales is None else noise[rows],
    )
    return replace(
        member,
        centres=centres,
        function_scales=function_scales,
        noise_scales=member.noise_scales if noise_scales is None else noise_scales,
    )


def _limit_rates(mixture: LatentMixture, envelope: Envelope, edge_rows: Integers) -> LatentMixture:
    rows = slice(len(edge_rows))
    means, variances = envelope.limit_moments(
        (mixture.means[:, 0, rows], mixture.covariances[:, 0, 0, rows]),
        mixture.means[:, 0, edge_rows],
        COUNT_NOISE,
    )
    # A rate's standard deviation grows as exp(mean + variance), far faster than its band.
    headroom = envelope.observed.max() + np.log1p(envelope.margins) - means
    max_variances = np.where(envelope.distances > 0, np.maximum(headroom, COUNT_NOISE**2), np.inf)
    variances = np.minimum(variances, max_variances)
    return replace(mixture, means=means[:, None], covariances=variances[:, None, None])
