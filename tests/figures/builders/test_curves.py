import numpy as np

import evidencelab as el
from evidencelab.figures.builders.fit import build_fit_figure
from evidencelab.figures.elements import Line, Points


def build_panel(doses, spec):
    x, drug = np.tile(doses, 2), np.repeat(["a", "b"], len(doses))
    y = np.where(drug == "a", 5, 9) * x / (3 + x) + np.random.default_rng(0).normal(0, 0.1, len(x))
    run = el.compare({"x": x, "drug": drug, "y": y}, "y", models=[spec]).run
    return build_fit_figure(run, spec).panels[0]


def test_dilution_series_has_a_log_axis_that_keeps_zero_doses():
    doses = [0, 0.1, 0.3, 1, 3, 10, 30, 100]
    panel = build_panel(doses, "curve(x):michaelis_menten,by=drug,shared=K")
    assert (panel.x.scale, panel.x.label) == ("log", "x; 0 is drawn at 0.010")
    points = [mark for mark in panel.marks if isinstance(mark, Points)]
    assert [mark.label for mark in points] == ["drug = a", "drug = b"]
    np.testing.assert_allclose(points[0].x, [0.01, *doses[1:]])
    ends = [mark.y[-1] for mark in panel.marks if isinstance(mark, Line)]
    np.testing.assert_allclose(ends, [4.85, 8.74], atol=0.2)


def test_even_doses_have_a_linear_axis_and_a_grid_inside_the_domain():
    panel = build_panel(np.linspace(0, 20, 12), "curve(x):power")
    assert panel.x.scale == "linear"
    assert all(np.isfinite(mark.y).all() for mark in panel.marks if isinstance(mark, Line))
