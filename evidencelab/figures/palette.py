"""Light and dark palettes. Model colours remain distinguishable under colour blindness."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from evidencelab.arrays import Floats
from evidencelab.figures.elements import Colour


@dataclass(frozen=True)
class Palette:
    """Colours as #rrggbb: one per role, one per model, and the stops of the colour scales.

    `ground` is the background and `ink` the text colour. The QSS template reads these field names.
    """

    ground: str
    grid: str
    frame: str
    ink: str
    data: str
    muted: str
    accent: str
    good: str
    warning: str
    bad: str
    models: tuple[str, ...]
    sequential: tuple[str, ...]
    diverging: tuple[str, ...]

    def resolve_colour(self, colour: Colour) -> str:
        """Return the #rrggbb of `colour`; a model index is taken modulo the number of colours."""
        if isinstance(colour, str):
            return colour if colour.startswith("#") else str(getattr(self, colour))
        return self.models[colour % len(self.models)]


LIGHT = Palette(
    ground="#ffffff",
    grid="#eceef2",
    frame="#a9b0bc",
    ink="#1c2230",
    data="#394355",
    muted="#646d7e",
    accent="#2563c9",
    good="#13795b",
    warning="#a15c00",
    bad="#c2372e",
    models=(
        *("#2563c9", "#e18900", "#12977a", "#cd4335", "#9f85e8"),
        *("#5eb7e0", "#7d2d65", "#fa94b6", "#5a580e", "#0c397b"),
    ),
    sequential=("#f5f9fc", "#cfe8e6", "#8ccbcf", "#4d9fc4", "#3a6cb0"),
    diverging=("#3a6cb0", "#9cc3e0", "#f7f7f5", "#f0b98d", "#c2562e"),
)
DARK = Palette(
    ground="#1d2129",
    grid="#2a2f3a",
    frame="#566073",
    ink="#e7eaf0",
    data="#c3cad8",
    muted="#9aa4b6",
    accent="#6ba3ff",
    good="#4fcfa2",
    warning="#f0b24a",
    bad="#ff8277",
    models=(
        *("#5b93f5", "#f0a11f", "#22b591", "#e8603f", "#c6aafe"),
        *("#89e0f8", "#af5295", "#ffacc1", "#e3e07a", "#5b6ebd"),
    ),
    sequential=("#20252f", "#263a5c", "#275b80", "#2a8195", "#4aa89f"),
    diverging=("#5b93f5", "#34507f", "#262a32", "#81503a", "#e8864f"),
)


def parse_rgb(colour: str) -> tuple[int, ...]:
    """Parse #rrggbb into (red, green, blue), each from 0 to 255."""
    return tuple(bytes.fromhex(colour[1:]))


def map_to_rgba(stops: tuple[str, ...], fractions: Floats) -> NDArray[np.uint8]:
    """Map `fractions` in [0, 1] to RGBA, shape (*fractions.shape, 4); NaN is transparent."""
    is_present = ~np.isnan(fractions)
    filled_fractions = np.where(is_present, fractions, 0.0)
    stop_positions = np.linspace(0, 1, len(stops))
    rgb = [
        np.interp(filled_fractions, stop_positions, levels)
        for levels in np.transpose([*map(parse_rgb, stops)])
    ]
    return np.stack([*rgb, 255 * is_present], axis=-1).round().astype(np.uint8)
