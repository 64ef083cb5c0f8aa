import numpy as np
import pandas as pd
import pytest

import evidencelab as el

MARKUP_NAMES = ("=1+1", "<b>x</b>", "$a_%\\input{x}", 'é "q" {{7*7}}')


@pytest.fixture(scope="session")
def markup_run():
    """A run whose column names and levels are markup or formulas in at least one export format."""
    rng = np.random.default_rng(1)
    x, second_input = rng.uniform(0, 5, (2, 40))
    level = rng.choice(["=A1", "'=A1", "<i>", 'NA,"|'], 40)
    y = 2 * x + (level == "<i>") + rng.normal(0, 0.3, 40)
    frame = pd.DataFrame(dict(zip(MARKUP_NAMES, (x, second_input, level, y), strict=True)))
    return el.compare(frame, models=["linear", 'poly("=1+1"):2']).run


@pytest.fixture(scope="session")
def curve_run():
    rng = np.random.default_rng(2)
    x = np.linspace(0, 10, 50)
    frame = pd.DataFrame({"dose": x, "yield": np.sin(x) + rng.normal(0, 0.2, 50)})
    frame.loc[7, "yield"] = np.nan
    return el.compare(frame, models=["linear", "rbf:8", "gp"]).run
