import runpy

import numpy as np
import pandas as pd

import evidencelab as el
from evidencelab.data.censoring import get_censoring
from evidencelab.reports.documents.script import save_script


def test_script_keeps_limits_and_undetected_codes(tmp_path):
    y = np.linspace(0.1, 3, 12) + np.random.default_rng(0).normal(0, 0.1, 12)
    cells = ["<0.5" if value < 0.5 else f"{value:.3f}" for value in y]
    table = el.load(pd.DataFrame({"x": [*range(11), 9999], "y": cells}), missing=[])
    result = el.compare(table, target="y", models=["linear"])
    repeated = runpy.run_path(str(save_script(result.run, tmp_path / "repeat.py")))["table"]
    assert repeated.frame[["x", "y"]].equals(table.frame)
    assert get_censoring(repeated, "y").tolist() == [-1] * 2 + [0] * 10
