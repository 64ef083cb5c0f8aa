import json
from functools import cache

import numpy as np
import pandas as pd
import pytest

import evidencelab as el
from evidencelab.errors import InputError

MODELS = ("linear", "poly:3", "rbf:5", "gp", "linear:target=log")
SCALES = [(1e-60, 1), (1e60, 1), (1, 1e-120), (1, 1e120), (1e-120, 1e120), (1e120, 1e-120)]


@cache
def compare_scaled(x_scale, y_scale):
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 3, 40)
    y = 2 + x**3 + 0.3 * rng.standard_normal(40)
    return el.compare(pd.DataFrame({"x": x * x_scale, "y": y * y_scale}), "y", models=MODELS)


def list_unitless_values(result):
    values = {}
    for model in json.loads(json.dumps(result.to_dict(), allow_nan=False))["models"]:
        values[model["spec"]] = model["probability"]
        for check in model["checks"]:
            values[model["spec"], check["name"], check["passed"]] = check["p_value"]
    return values


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(("x_scale", "y_scale"), SCALES)
def test_summary_and_predictions_do_not_depend_on_units(x_scale, y_scale):
    result, reference = compare_scaled(x_scale, y_scale), compare_scaled(1, 1)
    expected = list_unitless_values(reference)
    assert list_unitless_values(result) == pytest.approx(expected, abs=1e-3)
    interval = np.array(result.predict({"x": 2 * x_scale}).interval()) / y_scale
    assert interval == pytest.approx(np.array(reference.predict({"x": 2}).interval()), 1e-4)


@pytest.mark.parametrize(("x_scale", "y_scale"), SCALES[:4])
def test_coefficients_scale_with_the_units(x_scale, y_scale):
    units = y_scale / float(x_scale) ** np.arange(4)
    actual = compare_scaled(x_scale, y_scale).coefficients("poly:3").to_numpy() / units[:, None]
    assert actual == pytest.approx(compare_scaled(1, 1).coefficients("poly:3").to_numpy(), 1e-5)


@pytest.mark.parametrize(("x_scale", "y_scale"), [*SCALES[4:], (1e-80, 1e100), (1e80, 1e-100)])
def test_unrepresentable_coefficients_raise_with_remedy(x_scale, y_scale):
    with pytest.raises(InputError, match="Rescale"):
        compare_scaled(x_scale, y_scale).coefficients("poly:3")


def test_raw_mode_overflow_gives_a_summary_or_a_clear_error():
    x = np.linspace(1, 3, 20)
    frame = pd.DataFrame({"x": x * 1e-120, "y": (x + np.sin(9 * x)) * 1e120})
    summary = el.compare(frame, "y", models=["poly:2"], raw=True).to_dict()
    assert json.loads(json.dumps(summary, allow_nan=False))["rows_used"] == 20
    with pytest.raises(InputError, match="overflows at degree 2"):
        el.compare(frame.assign(x=x * 1e120), "y", models=["poly:2"], raw=True)
