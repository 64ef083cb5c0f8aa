import numpy as np
import pandas as pd
import pytest

import evidencelab as el
from evidencelab.errors import InputError
from evidencelab.models.spec import parse_spec


@pytest.mark.parametrize("text", ["linear(log(x+0.5),z)", 'gp(log("a+b"+1e-05))', 'gp(log("a+1"))'])
def test_spec_round_trips(text):
    assert str(parse_spec(text)) == text


@pytest.mark.parametrize(
    "text", ["linear(log(+1))", 'linear(log("x"y))', "linear(log(x+1))+gp(log(x+2))"]
)
def test_invalid_offset_is_refused(text):
    with pytest.raises(InputError):
        parse_spec(text)


@pytest.mark.parametrize("pattern", ["linear({})", "gp({})+linear(x)", "additive({},z)"])
def test_offset_equals_a_precomputed_column(pattern):
    rng = np.random.default_rng(0)
    x, z = np.floor(rng.lognormal(size=40)), rng.normal(size=40)
    frame = pd.DataFrame({"x": x, "u": np.log(x + 2), "z": z, "y": np.log(x + 2) + 0.2 * z**2})
    shifted, expected = (
        el.compare(frame, "y", models=[pattern.format(name)]) for name in ("log(x+2)", "u")
    )
    assert shifted.best.max_log_evidence == pytest.approx(expected.best.max_log_evidence, abs=1e-3)
    assert shifted.predict(frame).mean == pytest.approx(expected.predict(frame).mean, abs=0.02)
