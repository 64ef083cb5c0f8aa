"""Escaping text that a spreadsheet would evaluate."""


def escape_formula(text: str) -> str:
    """Prefix an apostrophe to `text` if a spreadsheet could evaluate it as a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
