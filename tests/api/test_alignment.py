import numpy as np
import pandas as pd
import pytest

import evidencelab as el
from evidencelab.sklearn import EvidenceRegressor

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(60, 2)), columns=["a", "b"])
Y = (3 * X.a + 0.1 * X.b + RNG.normal(0, 0.15, 60)).rename("t")
WEIGHTS = pd.Series(RNG.uniform(0.2, 5, 60))
IS_MASKED = np.arange(60) % 7 == 0


def shuffle_rows(values, seed=1):
    return values.sample(frac=1, random_state=seed)


def mask_rows(values):
    data = values.to_numpy(copy=True)
    data[IS_MASKED] = -999
    return np.ma.masked_equal(data, -999)


def compute_evidence(x, y, weights):
    return el.fit(x, y, weights=weights).log_evidence


def compute_slopes(x, y, weights):
    return el.subsets(x, y, weights=weights).coefficients["mean"].to_numpy()


parametrize_entry_points = pytest.mark.parametrize("compute", [compute_evidence, compute_slopes])


@parametrize_entry_points
@pytest.mark.parametrize("masked_index", range(3))
def test_excludes_masked_rows(compute, masked_index):
    arguments = [X, Y, WEIGHTS]
    expected = compute(*(values[~IS_MASKED] for values in arguments))
    arguments[masked_index] = mask_rows(arguments[masked_index])
    assert compute(*arguments) == pytest.approx(expected)


@parametrize_entry_points
def test_pandas_objects_pair_by_label(compute):
    expected = compute(X, Y, WEIGHTS)
    assert compute(X, shuffle_rows(Y), shuffle_rows(WEIGHTS, 2)) == pytest.approx(expected)
    assert compute(X.to_numpy(), Y, shuffle_rows(WEIGHTS)) == pytest.approx(expected)


@parametrize_entry_points
def test_a_subset_of_labels_selects_its_rows(compute):
    expected = compute(X[10:], Y[10:], WEIGHTS[10:])
    assert compute(X[10:], Y, WEIGHTS) == pytest.approx(expected)
    assert compute(X, shuffle_rows(Y[10:]), WEIGHTS) == pytest.approx(expected)


@pytest.mark.parametrize("entry_point", [el.fit, el.subsets])
def test_notes_report_excluded_row_count(entry_point):
    assert "Left out 9 rows with a masked value." in entry_point(list(mask_rows(X)), Y).notes
    assert entry_point(X[1:], Y).notes[0].startswith("Left out 1 row whose index label")


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (Y.set_axis(Y.index + 5), "labels that the other lacks"),
        (Y.set_axis(Y.index // 2), "repeats labels"),
        (mask_rows(Y)[1:], "each of the 60 rows"),
        (mask_rows(Y.where(Y.index != 30)), "row 31"),
    ],
)
def test_rejects_unalignable_rows(y, message):
    with pytest.raises(el.InputError, match=message):
        el.fit(X, y)


def test_an_identical_index_may_repeat_labels():
    labels = X.index // 2
    assert el.fit(X.set_axis(labels), Y.set_axis(labels)).sigma_y == el.fit(X, Y).sigma_y


def test_predict_rejects_masked_input():
    with pytest.raises(el.InputError, match="Row 1 has no prediction"):
        el.fit(X, Y).predict(mask_rows(X))
    with pytest.raises(ValueError, match="NaN"):
        EvidenceRegressor("linear").fit(X.to_numpy(), Y).predict(mask_rows(X))


def test_fixed_bandwidths_align_by_name():
    fit = el.fit(X, Y, "gp", bandwidths=pd.Series({"b": 9.0, "a": 2.0}))
    assert fit.bandwidths == pytest.approx([2, 9])


def test_compare_applies_masks_and_labels_in_dict():
    result = el.compare({"a": shuffle_rows(X.a), "t": Y}, "t", models="linear")
    assert result.best.log_evidence == pytest.approx(el.fit(X.a, Y).log_evidence)
    result = el.compare({"a": mask_rows(X.a), "t": Y.to_numpy()}, "t", models="linear")
    assert result.rows_used == 51


def test_regressor_applies_masks_and_labels():
    expected = EvidenceRegressor("linear").fit(X[~IS_MASKED], Y[~IS_MASKED])
    for y in (mask_rows(Y), shuffle_rows(Y[~IS_MASKED])):
        regressor = EvidenceRegressor("linear").fit(X, y)
        assert regressor.predict(X) == pytest.approx(expected.predict(X))
        assert regressor.score(X, y) == pytest.approx(expected.score(X[~IS_MASKED], Y[~IS_MASKED]))


def test_the_regressor_pairs_unrelated_indexes_by_position():
    assert EvidenceRegressor("linear").fit(X, Y.set_axis(Y.index + 5)).score(X, Y) > 0.99


@pytest.mark.parametrize(
    ("name", "start", "step"),
    [("timestamp", 1.7e9, 3600), ("date", 45_000, 1), ("id", 1, 1), ("", 0, 2), ("y", 0, 1)],
)
def test_the_regressor_ignores_column_names(name, start, step):
    x = start + step * np.arange(60.0)[:, None]
    y = 0.5 * np.arange(60) + X.b.to_numpy()
    frame = pd.DataFrame(x, columns=[name])
    expected = EvidenceRegressor("linear").fit(x, y).predict(x)
    assert EvidenceRegressor("linear").fit(frame, y).predict(frame) == pytest.approx(expected)
