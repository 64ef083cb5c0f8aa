from itertools import combinations

import numpy as np
import pytest

from evidencelab.figures.palette import DARK, LIGHT, parse_rgb

# Machado, Oliveira and Fernandes (2009), at full severity, acting on linear RGB.
VISION = {
    "typical": np.eye(3),
    "protan": [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    "deutan": [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    "tritan": [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
}
TO_XYZ = np.array([[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]])


def to_linear_rgb(colour):
    rgb = np.array(parse_rgb(colour)) / 255
    return np.where(rgb <= 0.04045, rgb / 12.92, ((rgb + 0.055) / 1.055) ** 2.4)


def to_cielab(colour, vision):
    xyz = TO_XYZ @ np.clip(np.dot(VISION[vision], to_linear_rgb(colour)), 0, 1) / TO_XYZ.sum(axis=1)
    x, y, z = np.where(xyz > 0.008856, np.cbrt(xyz), 7.787 * xyz + 16 / 116)
    return np.array([116 * y - 16, 500 * (x - y), 200 * (y - z)])


@pytest.mark.parametrize("palette", [LIGHT, DARK], ids=["light", "dark"])
@pytest.mark.parametrize("vision", VISION)
def test_model_colours_are_distinguishable(palette, vision):
    assert len(palette.models) >= 10
    for first, second in combinations(palette.models, 2):
        assert np.linalg.norm(to_cielab(first, vision) - to_cielab(second, vision)) > 14, (
            first,
            second,
        )


@pytest.mark.parametrize("palette", [LIGHT, DARK], ids=["light", "dark"])
@pytest.mark.parametrize("role", ["ink", "muted", "accent", "good", "warning", "bad"])
def test_text_colours_meet_contrast_ratio(palette, role):
    dim, bright = sorted(
        TO_XYZ[1] @ to_linear_rgb(c) for c in (palette.resolve_colour(role), palette.ground)
    )
    assert (bright + 0.05) / (dim + 0.05) >= 4.5
