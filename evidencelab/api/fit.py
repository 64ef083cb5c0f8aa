"""`el.fit`: fit one model to arrays or pandas objects."""

from collections.abc import Sequence
from copy import replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from evidencelab.api.alignment import is_pandas
from evidencelab.api.design import (
    build_design,
    convert_to_positive,
    encode_new_rows,
    require_target_type,
)
from evidencelab.arrays import Floats
from evidencelab.data.design import Design
from evidencelab.data.input_encoding import (
    Input,
)
from evidencelab.data.target_type import TargetType
from evidencelab.errors import InputError
from evidencelab.inference.engines import select_engine
from evidencelab.inference.numerics.blas_threads import limit_blas_threads
from evidencelab.inference.prediction import Prediction
from evidencelab.inference.protocols import ModelFit, OptimumSummary, WeightPosterior
from evidencelab.inference.results import Hyperparameter
from evidencelab.memory import require_memory
from evidencelab.models.logged_inputs import take_logs
from evidencelab.models.model import Model
from evidencelab.models.spec import Spec, parse_positive_number, parse_spec
from evidencelab.models.terms.registry import FAMILIES
from evidencelab.selection.bic.scores import compute_scores
from evidencelab.study.defaults.groups import list_grouping_names
from evidencelab.study.fitting import build_model_result
from evidencelab.study.result import ModelResult, SecondaryOptimum


def fit(
    X: Any,
    y: Any,
    model: str = "linear",
    *,
    sigma_w: float | Sequence[float | None] | None = None,
    sigma_y: float | None = None,
    bandwidths: float | Sequence[float | None] | None = None,
    raw: bool = False,
    weights: Any = None,
    noise: float | None = None,
    trials: Any = None,
    exposure: Any = None,
) -> FittedModel:
    """Fit the spec `model` by maximising its evidence over the hyperparameters not pinned.

    `X` is rows × inputs (1-D for one input); `y` and `weights` (relative precisions) have one value
    per row. Pandas objects are aligned by index label, and rows with a masked value are dropped.

    `sigma_w` and `sigma_y` pin those values, in the target's units; `noise` is a known σ_y. A
    scalar `bandwidths` is in the input's units, or in standard deviations if there are several
    inputs. A sequence has one value per input, in that input's units, with None for a free one.
    `raw` turns off standardisation and the intercept.

    The noise is Gaussian unless the spec has `likelihood=`, which also sets the type of `y`.
    `trials` (for bernoulli) and `exposure` (for poisson and negbin) have one value per row.

    Raises InputError for an invalid spec, keyword value or array.
    """
    spec = parse_spec(model)
    with limit_blas_threads():
        target_type = spec.get_likelihood(TargetType.CONTINUOUS).target_type
        inputs, design, row_notes = build_design(
            X,
            y,
            raw=raw,
            weights=weights,
            noise=noise,
            target_type=target_type,
            trials=trials,
            exposure=exposure,
            groups=list_grouping_names([model]),
        )
        if not (sigma_w is None and sigma_y is None and bandwidths is None):
            spec = _fix_hyperparameters(spec, design, inputs, sigma_w, sigma_y, bandwidths)
        return FittedModel(select_engine(Model(spec, design)).fit_model(), inputs, row_notes)


class FittedModel:
    """The result of `el.fit`. Expensive attributes are computed on first access.

    A hyperparameter at a limit reads 0, inf or (at the cap on g) NaN; `notes` explains it.
    """

    def __init__(
        self, fit: ModelFit, inputs: tuple[Input, ...], row_notes: tuple[str, ...]
    ) -> None:
        self._fit, self._inputs, self._row_notes = fit, inputs, row_notes

    def __repr__(self) -> str:
        return f"<{self.spec}: max log evidence {self.max_log_evidence:.3f}>"

    @property
    def spec(self) -> str:
        return str(self._fit.model.spec)

    @property
    def max_log_evidence(self) -> float:
        return self._fit.optimum.value

    @property
    def log_evidence(self) -> float | None:
        """With the hyperparameters integrated out; None if σ_w or σ_y is pinned."""
        integral = self._fit.integral
        return None if integral is None else integral.log_evidence

    @property
    def log_evidence_error(self) -> float | None:
        """The standard error from sampling; 0 where the integral is by quadrature."""
        integral = self._fit.integral
        return None if integral is None else integral.standard_error

    @property
    def sigma_w(self) -> float | Floats | None:
        """An array if the model has several components; None for the constant model."""
        values = [sigma_w.limiting_value for sigma_w in self._summary.sigma_w]
        return np.array(values) if len(values) > 1 else next(iter(values), None)

    @property
    def sigma_y(self) -> float | None:
        """None if the likelihood has no σ_y."""
        return self._get_likelihood_parameter("sigma_y")

    @property
    def theta(self) -> float | None:
        """The negative binomial's θ, in the variance μ + μ²/θ; None for other likelihoods."""
        return self._get_likelihood_parameter("theta")

    @property
    def classes(self) -> tuple[str, ...]:
        """The classes of a binary or category target. Of two, the second is the positive class."""
        return self._fit.model.design.target_levels

    @property
    def bandwidths(self) -> Floats:
        """One per input, in its units; inf for an unused input. Empty if the model has none."""
        bandwidths_by_name = self._summary.get_bandwidths()
        return np.array(
            [
                bandwidths_by_name.get(model_input.name, np.inf)
                for model_input in self._inputs
                if bandwidths_by_name
            ]
        )

    @property
    def period(self) -> float | None:
        shapes = self._summary.shapes
        return next((shape.value for shape in shapes if shape.name == "period"), None)

    @property
    def relevance(self) -> dict[str, float]:
        return self._summary.compute_relevance()

    @property
    def effective_weights(self) -> float:
        return self._fit.effective_weights

    @property
    def aic(self) -> float | None:
        return compute_scores(self._fit.least_squares, self._fit.model.design.row_count).aic

    @property
    def bic(self) -> float | None:
        return compute_scores(self._fit.least_squares, self._fit.model.design.row_count).bic

    @property
    def residual_sd(self) -> float | None:
        """√(RSS/(n − p)) of the least-squares fit; None if there is no such fit."""
        fit = self._fit.least_squares
        return None if isinstance(fit, str) else fit.residual_sd

    @cached_property
    def details(self) -> ModelResult:
        """Everything that `el.compare` records about a model."""
        with limit_blas_threads():
            return build_model_result(self._fit, self.spec)

    @property
    def hyperparameters(self) -> tuple[Hyperparameter, ...]:
        return self.details.hyperparameters

    @property
    def rivals(self) -> tuple[SecondaryOptimum, ...]:
        return self.details.rivals

    @property
    def notes(self) -> tuple[str, ...]:
        constants = self._fit.model.design.constant_inputs
        return (
            *self._row_notes,
            *(f"“{name}” is constant, so it is left out." for name in constants),
            *self.details.notes,
        )

    @property
    def weights(self) -> Floats | None:
        """The posterior mean of w at the optimum; None for a Gaussian process or a softmax."""
        posterior = self._posterior
        return None if posterior is None else posterior.weights[0] / self._fit.model.unit

    @property
    def weight_covariance(self) -> Floats | None:
        if self._posterior is None:
            return None
        require_memory(32.0 * len(self._posterior.means) ** 2, "This covariance", "use fewer bases")
        variance = self._fit.optimum.variance / self._fit.model.unit**2
        return variance * self._posterior.compute_weight_covariance()

    def predict(self, X: Any, at_optimum: bool = False, *, exposure: Any = None) -> Prediction:
        """Predict the rows of `X`, averaging over the hyperparameter posterior.

        With `at_optimum`, treat the optimal hyperparameters as known. A count is for `exposure`,
        which is one number or one per row, and 1 by default. Raises InputError if `X` does not
        match the fitted inputs or has a missing value.
        """
        fit = self._fit
        predictor = fit.create_plug_in() if at_optimum else fit.predictor
        x = encode_new_rows(X, self._inputs, predictor.design)
        for name in fit.model.spec.logged_inputs:
            if name in predictor.design.names:
                values = x[:, predictor.design.get_column_indices([name])[0]]
                for row in np.flatnonzero(values <= 0)[:1] + 1:
                    raise InputError(f"Row {row} has no prediction: {name} has no logarithm.")
        prediction: Any = predictor.predict(x)
        if exposure is not None:
            require_target_type("exposure", predictor.design.target_type)
            values = np.full(len(x), exposure) if np.ndim(exposure) == 0 else exposure
            prediction = prediction.with_exposure(convert_to_positive(values, "exposure", len(x)))
        return cast(Prediction, prediction)

    def _get_likelihood_parameter(self, name: str) -> float | None:
        parameters = self._summary.likelihood_parameters
        return next((item.limiting_value for item in parameters if item.name == name), None)

    @property
    def _summary(self) -> OptimumSummary:
        return self._fit.summarise_optimum(self._fit.optimum)

    @cached_property
    def _posterior(self) -> WeightPosterior | None:
        # A softmax has a vector of weights for each class; `el.compare` tabulates those.
        model = self._fit.model
        if not model.has_weights or model.design.target_type is TargetType.CATEGORY:
            return None
        predictor = self._fit.create_plug_in()
        with limit_blas_threads():
            return predictor.build_weight_posterior(predictor.nodes[0])


def _fix_hyperparameters(
    spec: Spec,
    design: Design,
    inputs: tuple[Input, ...],
    sigma_w: Any,
    sigma_y: Any,
    bandwidths: Any,
) -> Spec:
    if sigma_y is not None:
        spec = replace(spec, sigma_y=parse_positive_number(sigma_y, "sigma_y"))
    if len(spec.terms) > 1 and not (sigma_w is None and bandwidths is None):
        raise InputError("Pin a sum's terms in its spec, as in linear:sigma_w=2+gp:bandwidth=1.")
    if sigma_w is not None:
        spec = spec.replace_term(0, sigma_w=_parse_fixed_values(sigma_w, "sigma_w"))
    if bandwidths is None:
        return spec
    term = spec.terms[0]
    if term.factors:
        raise InputError(
            "Pin a product's bandwidths in its spec, as in gp(a):bandwidth=1*linear(b)."
        )
    if "bandwidth" not in FAMILIES[term.family].get_fixable_options(term):
        raise InputError(f"The {term.family} model has no bandwidth to pin.")
    if is_pandas(bandwidths):
        by_name = bandwidths.rename(index=str)
        if set(by_name.index) == {model_input.name for model_input in inputs}:
            bandwidths = by_name.loc[[model_input.name for model_input in inputs]]
    fixed_values = _parse_fixed_values(bandwidths, "A bandwidth")
    names = term.inputs or design.names
    if len(fixed_values) == 1:
        return spec.replace_term(0, bandwidth=fixed_values)
    if len(fixed_values) != len(inputs):
        raise InputError(f"{len(fixed_values)} bandwidths were given for {len(inputs)} inputs.")
    values_by_name = {
        model_input.name: fixed_value
        for model_input, fixed_value in zip(inputs, fixed_values, strict=True)
    }
    design = take_logs(design, term.log_offsets)
    scales = {
        name: design.scale[columns.start]
        for name, columns in zip(design.names, design.slices, strict=True)
    }
    value_scale_pairs = [
        (values_by_name[name], scales[name] if len(names) > 1 else 1.0)
        for name in names
        if name in scales
    ]
    return spec.replace_term(
        0,
        ard=True,
        bandwidth=tuple(fixed_value and fixed_value / sd for fixed_value, sd in value_scale_pairs),
    )


def _parse_fixed_values(values: Any, name: str) -> tuple[float | None, ...]:
    """Validate pinned values. inf, which a fit reports for an unused input, becomes 1e99."""
    elements = np.atleast_1d(np.asarray(values, dtype=object)).ravel()
    return tuple(
        None if value is None else parse_positive_number(1e99 if value == np.inf else value, name)
        for value in elements
    )
