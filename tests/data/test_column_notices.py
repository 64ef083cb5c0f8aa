import pandas as pd
import pytest

import evidencelab as el
from evidencelab.errors import InputError


def test_error_gives_a_reason_for_each_unusable_input():
    frame = pd.DataFrame({"name": list("abcdef"), "k": 1.5, "y": [0.1, 0.7, 0.2, 0.9, 0.4, 0.3]})
    with pytest.raises(InputError, match=r"“name” is an identifier.*“a”\. “k” is constant"):
        el.compare(frame)


def test_error_gives_a_reason_for_each_unusable_target():
    frame = pd.DataFrame({"name": list("abcdef"), "day": pd.date_range("2024", periods=6)})
    with pytest.raises(InputError, match=r"“name” is an identifier.* “day” holds dates"):
        el.compare(frame)
