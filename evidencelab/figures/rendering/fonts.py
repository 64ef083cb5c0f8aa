"""The choice of font families for exported text, by glyph coverage."""

import unicodedata
from functools import cache, lru_cache

from matplotlib.font_manager import FontEntry, FontProperties, fontManager
from matplotlib.ft2font import FT2Font

PRIMARY_FAMILY = "DejaVu Sans"
# These map code points to other glyphs: placeholder boxes, and TeX's 8-bit encodings.
_EXCLUDED_PREFIXES = ("lastresort", ".", "cmb", "cmex", "cmmi", "cmr", "cmss", "cmsy", "cmtt")
_SYMBOL_PREFIXES = ("STIXSize", "STIXNonUnicode", "DejaVu Sans Display", "DejaVu Serif Display")


def list_font_families() -> list[str]:
    """List the installed families that can set text, in alphabetical order."""
    return sorted(name for name in _select_faces(False) if not name.startswith(_SYMBOL_PREFIXES))


@lru_cache(maxsize=16)
def select_families(font: str) -> tuple[str, ...]:
    """Return `font`, if it is installed, followed by `PRIMARY_FAMILY`."""
    is_installed = font and font != PRIMARY_FAMILY and font in list_font_families()
    return (font, PRIMARY_FAMILY) if is_installed else (PRIMARY_FAMILY,)


def find_fallback_families(text: str, bold: bool) -> tuple[str, ...]:
    """Installed families that together have the glyphs of `text` that `PRIMARY_FAMILY` lacks."""
    return _cover_text(text, choose_bold(text, bold))[0]


def _cover_text(text: str, bold: bool) -> tuple[tuple[str, ...], int]:
    """The fallback families, and the number of characters that no font has."""
    if text.isascii():
        return (), 0
    covered = _read_primary_code_points(bold)
    missing = frozenset(
        ord(character)
        for character in set(text)
        if ord(character) not in covered and unicodedata.category(character) not in ("Cc", "Cf")
    )
    return _cover_code_points(missing, bold, len(fontManager.ttflist)) if missing else ((), 0)


def choose_bold(text: str, bold: bool) -> bool:
    """`bold`, unless regular faces have glyphs of `text` that the bold ones lack."""
    return bold and _cover_text(text, True)[1] <= _cover_text(text, False)[1]


@lru_cache(maxsize=1024)
def _cover_code_points(
    missing: frozenset[int], bold: bool, font_count: int
) -> tuple[tuple[str, ...], int]:
    """A greedy set cover. `font_count` invalidates the cache when a font is registered."""
    coverage = {
        family: missing & _read_code_points(entry.fname, entry.index)
        for family, entry in _select_faces(bold).items()
    }
    families = []
    while missing and coverage:
        family = max(coverage, key=lambda name: len(coverage[name] & missing))
        if not coverage[family] & missing:
            break
        families.append(family)
        missing -= coverage[family]
    return tuple(families), len(missing)


def _select_faces(bold: bool) -> dict[str, FontEntry]:
    """The face that matplotlib would use for each family; sans-serif families come first."""

    def score_face(entry: FontEntry) -> float:
        return (
            fontManager.score_style("normal", entry.style)
            + fontManager.score_variant("normal", entry.variant)
            + fontManager.score_weight("bold" if bold else "normal", entry.weight)
            + fontManager.score_stretch("normal", entry.stretch)
        )

    faces: dict[str, FontEntry] = {}
    for entry in sorted(fontManager.ttflist, key=score_face):
        if not entry.name.replace(" ", "").lower().startswith(_EXCLUDED_PREFIXES):
            faces.setdefault(entry.name, entry)
    names = sorted(faces, key=lambda name: ("Sans" not in name, "Mono" in name, len(name), name))
    return {name: faces[name] for name in names}


@lru_cache(maxsize=2)
def _read_primary_code_points(bold: bool) -> frozenset[int]:
    properties = FontProperties(family=[PRIMARY_FAMILY], weight="bold" if bold else "normal")
    path = fontManager.findfont(properties)
    return _read_code_points(path.path, path.face_index)


@cache
def _read_code_points(path: str, face_index: int) -> frozenset[int]:
    try:
        font = FT2Font(path, face_index=face_index)
    except OSError, RuntimeError:
        return frozenset()  # matplotlib's font cache can list a file that has been removed
    return frozenset(font.get_charmap() if font.scalable else ())
