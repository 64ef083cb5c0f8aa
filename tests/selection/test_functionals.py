import numpy as np
import pandas as pd
import pytest

import evidencelab as el
from evidencelab.figures.builders.parts import build_parts_figure
from evidencelab.figures.elements import Band
from evidencelab.models.model import Covariance
from evidencelab.selection.functionals import PartContrasts, WeightFunctionals, predict_functionals


def make_frame(row_count=160):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": rng.lognormal(size=row_count), "b": rng.uniform(-3, 3, row_count)})
    return frame.assign(y=2 * np.log(frame.a) + np.sin(frame.b) + 0.3 * rng.normal(size=row_count))


def compare_model(spec, frame):
    return el.compare(frame, target="y", models=[spec])


@pytest.mark.parametrize("process", ["gp(b)", "gp(b):matern32"], ids=["features", "kernel"])
def test_functionals_match_the_dense_posterior(process):
    spec = f"linear(log(a))+{process}"
    predictor = compare_model(spec, make_frame()).run.get_predictor(spec, at_optimum=True)
    (node,), z, y = predictor.nodes, predictor.design.z, predictor.design.y
    covariance = Covariance(predictor.model, node.point)
    ratios = np.exp(node.log_ratios[0]) * covariance.variance_ratios
    kernels = ratios[:, None, None] * np.array(list(covariance.compute_component_kernels(z, z)))
    centring = np.eye(len(y)) - 1 / len(y)
    precision = centring @ np.linalg.inv(np.eye(len(y)) + centring @ kernels.sum(0) @ centring)
    functionals = [WeightFunctionals({0: np.eye(1)}, 1), PartContrasts([1], z, z)]
    cross_covariances = [ratios[0] * z[:, :1].T, centring @ kernels[1]]
    priors = [ratios[0], (centring @ kernels[1] @ centring).diagonal()]
    predictions = predict_functionals(predictor, functionals)
    for actual, cross, prior in zip(predictions, cross_covariances, priors, strict=True):
        variance = predictor.variance * (prior - (cross @ precision @ cross.T).diagonal())
        assert actual.expectation == pytest.approx(cross @ precision @ y, abs=1e-6)
        assert actual.function_sd == pytest.approx(np.sqrt(variance), rel=1e-4)


@pytest.mark.parametrize(
    "spec",
    [
        "linear(log(a))+gp(b)",
        "linear(log(a))+smooth(b)",
        "linear(log(a))+gp(b):bandwidth=1.5,likelihood=student",
    ],
)
def test_sum_has_coefficients_and_bands(spec):
    result = compare_model(spec, make_frame())
    slope = result.coefficients(spec).loc["(log a)"]
    assert slope.iloc[1] < 2 < slope.iloc[2] < slope.iloc[1] + 0.15
    line, curve = build_parts_figure(result.run, spec).panels
    assert line.x.scale == "log"
    (band,) = (mark for mark in curve.marks if isinstance(mark, Band))
    expected = np.sin(band.x) - np.sin(make_frame().b).mean()
    assert np.mean((band.low < expected) & (expected < band.high)) > 0.8
    assert np.median(band.high - band.low) < 0.3


def test_product_coefficients_match_least_squares():
    frame, spec = make_frame(), "linear(log(a),b)+linear(a)+linear(log(a))*linear(b)"
    a, b = frame.a, frame.b
    columns = {"Intercept": a * 0 + 1, "(log a)": np.log(a), "a": a, "b": b}
    matrix = pd.DataFrame(columns | {"(log a) × b": np.log(a) * b})
    estimates = compare_model(spec, frame).coefficients(spec)["least_squares"]
    assert estimates[matrix.columns].to_numpy() == pytest.approx(
        np.linalg.lstsq(matrix, frame.y)[0]
    )


def test_prediction_gives_a_reason_for_a_value_without_logarithm():
    result = compare_model("linear(log(a))", make_frame())
    predictions = result.predict(pd.DataFrame({"a": [1.0, 0.0]}), "linear(log(a))")
    assert np.isnan(predictions.mean).tolist() == [False, True]
    assert predictions.reasons == ["", "a “0.0” has no logarithm"]
