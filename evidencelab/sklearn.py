"""A scikit-learn regressor and classifier. They need the `sklearn` extra."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from evidencelab.api.alignment import align_rows, fill_masked_cells, is_pandas
from evidencelab.api.comparison import compare
from evidencelab.api.tables import load
from evidencelab.arrays import Floats
from evidencelab.data.design import MIN_ROWS
from evidencelab.data.parsing.type_inference import deduplicate_names
from evidencelab.data.table import Kind
from evidencelab.data.target_type import TargetType
from evidencelab.errors import InputError
from evidencelab.inference.discrete_prediction import ClassPrediction
from evidencelab.inference.prediction import Prediction
from evidencelab.study.averaging import AVERAGE, predict_run


class _EvidenceEstimator(BaseEstimator):
    """The parameters, fitting and prediction that do not depend on the target type."""

    def __init__(self, models: str | Sequence[str] | None = None, *, average: bool = True) -> None:
        self.models = models
        self.average = average

    def _validate_samples(self, X: Any, y: Any, **options: Any) -> tuple[Floats, Floats]:
        X, y, _ = _align_samples(X, y)
        x, y = validate_data(self, X, y, dtype=float, ensure_min_samples=MIN_ROWS, **options)
        return x, y

    def _compare_models(self, x: Floats, y: Floats, target_type: TargetType) -> None:
        names = self._get_input_names()
        target = "y" * (1 + max(map(len, names))) if "y" in names else "y"
        frame = pd.DataFrame(x, columns=names).assign(**{target: np.asarray(y, dtype=float)})
        # Without explicit kinds, a name such as timestamp or id would change a column's type.
        table = load(frame, kinds=dict.fromkeys(frame, Kind.NUMERIC))
        self.comparison_ = compare(table, target, names, self.models, target_type=target_type)
        self.best_spec_ = self.comparison_.best.spec
        self.log_evidence_ = self.comparison_.best.log_evidence

    def _get_input_names(self) -> list[str]:
        default_names = [f"x{index + 1}" for index in range(self.n_features_in_)]
        return deduplicate_names(getattr(self, "feature_names_in_", default_names))[0]

    def _predict_distribution(self, X: Any, return_variance: bool = True) -> Prediction:
        check_is_fitted(self)
        x = validate_data(self, fill_masked_cells(X), dtype=float, reset=False)
        run, names = self.comparison_.run, self._get_input_names()
        columns = [names.index(name) for name in run.study.design.names]
        return predict_run(
            run, x[:, columns], AVERAGE if self.average else None, return_variance=return_variance
        )


class EvidenceRegressor(RegressorMixin, _EvidenceEstimator):
    """Compares `models` by their evidence, and predicts with their average or with the best.

    `models` is one spec, several, or None for the default candidates. A spec names inputs by the
    DataFrame's columns, or as x1, x2 … for an array. The target is always continuous. After `fit`,
    `comparison_` is the whole result, `best_spec_` the most probable model and `log_evidence_` its
    evidence.
    """

    def fit(self, X: Any, y: Any) -> Self:
        self._compare_models(*self._validate_samples(X, y, y_numeric=True), TargetType.CONTINUOUS)
        return self

    def predict(self, X: Any, return_std: bool = False) -> Floats | tuple[Floats, Floats]:
        """Return the mean per row of `X`, and with `return_std` the observation's standard
        deviation.
        """
        prediction = self._predict_distribution(X, return_variance=return_std)
        return (prediction.mean, prediction.observation_sd) if return_std else prediction.mean

    def predict_interval(self, X: Any, level: float = 0.95) -> tuple[Floats, Floats]:
        """Return the lower and upper limits, per row of `X`, for an observation at `level`."""
        return self._predict_distribution(X).interval(level)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² on the rows of `X` and `y`, paired as in `fit`."""
        return float(super().score(*_align_samples(X, y, sample_weight)))


class EvidenceClassifier(ClassifierMixin, _EvidenceEstimator):
    """Compares logistic or softmax `models` by their evidence, and predicts class probabilities.

    The parameters and fitted attributes are those of `EvidenceRegressor`. `comparison_` names each
    class by its index in `classes_`.
    """

    def fit(self, X: Any, y: Any) -> Self:
        x, y = self._validate_samples(X, y)
        check_classification_targets(y)
        self.classes_, indices, row_counts = np.unique(y, return_inverse=True, return_counts=True)
        if len(self.classes_) < 2:
            raise InputError(f"y has only one class, “{y[0]}”; a classifier needs at least 2.")
        if row_counts.min() < 2:
            raise InputError(
                f"The class “{self.classes_[row_counts.argmin()]}” of y has only one row; "
                "each class needs at least 2."
            )
        is_binary = len(self.classes_) == 2
        self._compare_models(x, indices, TargetType.BINARY if is_binary else TargetType.CATEGORY)
        return self

    def predict_proba(self, X: Any) -> Floats:
        """Return the probabilities, with a row per row of `X` and a column per `classes_` item."""
        prediction = self._predict_distribution(X)
        assert isinstance(prediction, ClassPrediction)
        return prediction.level_probabilities.T

    def predict(self, X: Any) -> Floats:
        """Return the most probable class per row of `X`."""
        indices = self.predict_proba(X).argmax(axis=1)
        return self.classes_[indices]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy on the rows of `X` and `y`, paired as in `fit`."""
        return float(super().score(*_align_samples(X, y, sample_weight)))


def _align_samples(X: Any, y: Any, sample_weight: Any = None) -> tuple[Any, ...]:
    """Equally long indexes with different labels pair by position, as scikit-learn's splits do."""

    def drop_foreign_index(values: Any) -> Any:
        same_length = is_pandas(X) and is_pandas(values) and len(values) == len(X)
        return values.to_numpy() if same_length and not X.index.isin(values.index).all() else values

    y, sample_weight = drop_foreign_index(y), drop_foreign_index(sample_weight)
    return align_rows(X=X, y=y, sample_weight=sample_weight).arrays
