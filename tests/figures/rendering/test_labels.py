import numpy as np
import pytest

from evidencelab.figures.axis_limits import compute_default_views
from evidencelab.figures.elements import Axis, Figure, Panel, Points
from evidencelab.figures.palette import LIGHT
from evidencelab.figures.rendering.layout import layout_figure
from evidencelab.figures.rendering.matplotlib_backend import measure_text_width
from evidencelab.figures.rendering.shapes import Box, Style, Text

LEVELS = ("1. < HS Grad", "2. HS Grad", "3. Some College", "4. College Grad", "5. Advanced Degree")
LONG_NAME = "concentration_of_dissolved_organic_carbon (mg/l)"


@pytest.mark.parametrize("size", [(1000, 500), (620, 300), (450, 330), (330, 420)])
@pytest.mark.parametrize("is_transposed", [False, True])
def test_every_label_is_complete(size, is_transposed):
    axes = Axis("education", categories=LEVELS), Axis(LONG_NAME)
    points = Points(np.arange(5.0), np.arange(5.0), label="Electroencephalography" * 3)
    panel = Panel((points,), *(axes[::-1] if is_transposed else axes), title=LONG_NAME)
    figure = Figure("test", (panel,) * 2, title=f"{LONG_NAME} " * 2, columns=2)
    style = Style(LIGHT, 12, measure_text_width)
    page = layout_figure(figure, compute_default_views(figure), Box(0, 0, *size), style)
    guides = [guide for plot in page.plots for guide in (plot.x, plot.y)]
    labels = [shape.lines for shape in page.shapes if isinstance(shape, Text)]
    labels += [lines for guide in guides for lines in (guide.label.lines, *guide.ticks.lines)]
    texts = {"".join(lines).replace(" ", "") for lines in labels}
    expected = (*LEVELS, LONG_NAME, figure.title, points.label)
    assert texts >= {text.replace(" ", "") for text in expected}
    assert not any("…" in text for text in texts)
