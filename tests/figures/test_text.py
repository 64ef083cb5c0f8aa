import pytest

from evidencelab.figures.text import to_rich_text, wrap_text
from evidencelab.formatting import format_exponents


@pytest.mark.parametrize(
    ("text", "max_lines", "expected"),
    [
        ("short", 2, ("short",)),
        ("two short lines", 2, ("two short", "lines")),
        ("bill_length_mm", 2, ("bill_", "length_mm")),
        ("scale of σ_w", 2, ("scale of", "σ_w")),
        ("temperature2024", 2, ("tempera…024",)),
        ("long input name 17", 1, ("long inp…17",)),
        ("  ", 2, ()),
    ],
)
def test_wrapping_preserves_words_and_suffixes(text, max_lines, expected):
    assert wrap_text(text, 11, len, max_lines) == expected


def test_rich_text_escapes_markup_and_adds_subscripts():
    assert to_rich_text("σ_y <b> σ_wide") == "<qt>σ<sub>y</sub> &lt;b&gt; σ_wide</qt>"


def test_subscripts_squared_sigma():
    assert to_rich_text("σ_w² σ_width") == "<qt>σ<sub>w</sub>² σ_width</qt>"


def test_prefers_breaking_at_spaces():
    assert wrap_text("What matters for body_mass_g?", 27, len, 2) == (
        "What matters for",
        "body_mass_g?",
    )
    assert wrap_text("A very_long_column_name", 14, len, 2) == ("A very_long_", "column_name")


def test_formats_powers_of_ten():
    assert format_exponents("5.7e14 to −1e−9, v2e3") == "5.7×10¹⁴ to −1×10⁻⁹, v2e3"
