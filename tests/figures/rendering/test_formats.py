import io
from copy import replace

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from PIL import Image

from benchmarks.gallery import make_fit_figure
from evidencelab.figures.export_options import ExportOptions
from evidencelab.figures.rendering.render import render_figure, save_figure, to_matplotlib

OPTIONS = ExportOptions(dpi=80, metadata={"run": "12", "data": "é.csv"})


def test_tiff_has_the_pixels_of_the_png_without_alpha(tmp_path):
    figure = make_fit_figure()
    with Image.open(save_figure(figure, tmp_path / "fit.tif", OPTIONS)) as tiff:
        png = Image.open(io.BytesIO(render_figure(figure, "png", OPTIONS)))
        assert (tiff.mode, tiff.info) == ("RGB", {"compression": "tiff_lzw", "dpi": (80, 80)})
        assert tiff.tobytes() == png.convert("RGB").tobytes()
        assert tiff.tag_v2[270].startswith("run: 12")


def test_eps_is_a_reproducible_drawing(caplog):
    content = render_figure(make_fit_figure(), "eps", OPTIONS)
    assert content.startswith(b"%!PS-Adobe-3.0 EPSF-3.0") and b"%%Subject: run: 12" in content
    assert b"%%CreationDate" not in content and b"colorimage" not in content
    assert "transparency" not in caplog.text


@pytest.mark.parametrize("point_count", [40, 60_000])
def test_opaque_figure_looks_like_the_translucent_one(point_count):
    figure, images = replace(make_fit_figure(point_count), show_grid=False), []
    for opaque in (False, True):
        rendered = to_matplotlib(figure, OPTIONS, opaque)
        canvas = FigureCanvasAgg(rendered)
        canvas.draw()
        images.append(np.asarray(canvas.buffer_rgba(), int))
    artists = (artist for axes in rendered.axes for artist in axes.get_children())
    assert {artist.get_alpha() for artist in artists} <= {None, 1.0}
    is_coloured = (images[0] < 250).any(axis=2)
    differences = np.abs(images[0] - images[1]).max(axis=2)[is_coloured]
    assert np.quantile(differences, 0.8) <= 8
