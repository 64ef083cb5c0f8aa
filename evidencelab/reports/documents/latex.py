"""The LaTeX table writer. Its output requires only the booktabs package."""

import unicodedata

from evidencelab.figures.text import split_subscripts, to_single_line
from evidencelab.reports.tables.base import Cell, Heading, ReportTable, Row

UNICODE_MACRO = r"\def\unicodechar#1#2{\ifx\Umathchar\undefined[U+#2]\else#1\fi}"
"""XeLaTeX and LuaLaTeX typeset the character; pdfLaTeX cannot, so it prints the code point."""
_ALIGN = {"left": "l", "centre": "c", "right": "r"}
# Characters per line in the article class, at each font size.
_FONT_SIZES = (("small", 76), ("footnotesize", 83), ("scriptsize", 89))
_COLUMN_GAP, _MAX_UNWRAPPED_WIDTH, _PAGE_LINES = 2, 22, 40

_GREEK = dict(
    zip(
        "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ",
        """alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma
        tau upsilon varphi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega
        """.split(),  # noqa: SIM905
        strict=True,
    )
)
_MATHS = {
    **{letter: f"\\{name}" for letter, name in _GREEK.items()},
    **{
        superscript: f"^{{{sign}}}"
        for superscript, sign in zip("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-", strict=True)
    },
    **{is_subscript: f"_{digit}" for digit, is_subscript in enumerate("₀₁₂₃₄₅₆₇₈₉")},
    "−": "-",
    "<": "<",
    ">": ">",
    "|": "|",
    "ℓ": r"\ell",
    "µ": r"\mu",
    "∞": r"\infty",
    "→": r"\rightarrow",
    "←": r"\leftarrow",
    "↑": r"\uparrow",
    "↓": r"\downarrow",
    "×": r"\times",
    "·": r"\cdot",
    "±": r"\pm",
    "≈": r"\approx",
    "≤": r"\leq",
    "≥": r"\geq",
    "≠": r"\neq",
    "√": r"\surd",
    "✓": r"\surd",
    "✗": r"\times",
    "●": r"\bullet",
    "½": r"\frac{1}{2}",
    "°": r"^\circ",
    "▲": r"\uparrow",
    "▼": r"\downarrow",
}
_TEXT = {
    **{special: f"\\{special}" for special in "#$%&_{}"},
    **{symbol: f"${maths}$" for symbol, maths in _MATHS.items()},
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    # After \\, LaTeX would parse a bracket or an asterisk as an argument.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "-": "-{}",
    "`": r"\textasciigrave{}",
    '"': "''",
    "–": "--",
    "—": "---",
    "…": r"\dots{}",
    "“": "``",
    "”": "''",
    "‘": "`",
    "’": "'",
    "⚠": "!",
    "€": r"\texteuro{}",
}
# Latin letters that pdfLaTeX cannot typeset in its default font encoding.
_UNSUPPORTED_LETTERS = frozenset("«»ÐðÞþĄąĐđĘęĦħĮįĸĿŀŉŊŋŦŧŲųſ")


def _escape_character(character: str) -> str:
    if character in _TEXT:
        return _TEXT[character]
    if character.isspace():
        return " "
    if ord(character) < 0x17F and character not in _UNSUPPORTED_LETTERS:
        return character
    return rf"\unicodechar{{{character}}}{{{ord(character):04X}}}"


def escape_latex(text: str) -> str:
    """Escape `text` so that LaTeX typesets it literally and executes none of it."""
    segments = split_subscripts(unicodedata.normalize("NFC", to_single_line(text)))
    return "".join(
        f"$_{segment}$" if is_subscript else "".join(map(_escape_character, segment))
        for segment, is_subscript in segments
    ).replace("$\\sigma$$_", "$\\sigma_")


def _wrap_heading(heading: Heading, width: int) -> list[str]:
    """Split a heading longer than `width` into two balanced lines."""
    words = heading.text.split()
    splits = [[" ".join(words[:i]), " ".join(words[i:])] for i in range(1, len(words))]
    if not splits or len(heading.text) <= width:
        return [heading.text]
    return min(splits, key=lambda halves: max(map(len, halves)))


class _Layout:
    """Column widths, in characters, and the largest font size at which the table fits."""

    def __init__(self, table: ReportTable) -> None:
        columns = zip(*(row.cells for row in table.rows), strict=True)
        body_widths = [max(len(cell.text) for cell in column) for column in columns]
        pairs = list(zip(table.headings, body_widths or [0] * len(table.headings), strict=True))
        self.headings = table.headings
        self.titles = [_wrap_heading(heading, body_width) for heading, body_width in pairs]
        self.wraps = [
            heading.align == "left" and body_width > _MAX_UNWRAPPED_WIDTH
            for heading, body_width in pairs
        ]
        fixed_width = sum(
            _COLUMN_GAP + (not wraps) * max(body_width, *map(len, title))
            for (_, body_width), title, wraps in zip(pairs, self.titles, self.wraps, strict=True)
        )
        required_width = fixed_width + _MAX_UNWRAPPED_WIDTH * sum(self.wraps)
        self.size, page_width = next(
            (font_size for font_size in _FONT_SIZES if required_width <= font_size[1]),
            _FONT_SIZES[-1],
        )
        self.wrapped_width = max(
            (page_width - fixed_width) / max(sum(self.wraps), 1), _MAX_UNWRAPPED_WIDTH / 2
        )
        self.width_fraction = self.wrapped_width / page_width

    def format_column_spec(self) -> str:
        return "".join(
            f"p{{{self.width_fraction:.2f}\\linewidth}}" if wraps else _ALIGN[heading.align]
            for heading, wraps in zip(self.headings, self.wraps, strict=True)
        )

    def format_header(self) -> str:
        def format_heading(heading: Heading, lines: list[str]) -> str:
            text = r"\\".join(map(escape_latex, lines))
            start = rf"\begin{{tabular}}[b]{{@{{}}{_ALIGN[heading.align]}@{{}}}}"
            return rf"{start}{text}\end{{tabular}}" if len(lines) > 1 else text

        return " & ".join(map(format_heading, self.headings, self.titles, strict=False)) + r" \\"

    def format_row(self, row: Row) -> str:
        def format_cell(cell: Cell, wraps: bool) -> str:
            text = escape_latex(cell.text)
            text = rf"\textbf{{{text}}}" if cell.emphasis == "strong" else text
            return rf"\raggedright {text}" if wraps else text

        end = r" \tabularnewline" if self.wraps[-1] else r" \\"  # \raggedright redefines \\
        return " & ".join(map(format_cell, row.cells, self.wraps, strict=False)) + end

    def paginate_rows(self, rows: tuple[Row, ...]) -> list[list[Row]]:
        """Split `rows` into pages, because a LaTeX float cannot span a page break."""
        pages: list[list[Row]] = [[]]
        line_total = 0.0
        for row in rows:
            max_length = max(
                len(cell.text) * wraps for cell, wraps in zip(row.cells, self.wraps, strict=True)
            )
            line_count = 1 + 1.2 * max_length // self.wrapped_width
            if pages[-1] and line_total + line_count > _PAGE_LINES:
                pages, line_total = [*pages, []], 0
            pages[-1].append(row)
            line_total += line_count
        return pages


def format_latex_table(table: ReportTable) -> str:
    layout = _Layout(table := table.format_for_print())
    pages, lines = layout.paginate_rows(table.rows), []
    for rows in pages:
        notes = table.footnotes if rows is pages[-1] else ()
        lines += [
            r"\begin{table}",
            *[r"\addtocounter{table}{-1}"] * (rows is not pages[0]),
            rf"\caption{{{escape_latex(table.title)}{'' if rows is pages[0] else ' (continued)'}}}",
            rf"\smallskip\{layout.size}\setlength{{\tabcolsep}}{{4pt}}",
            rf"\centerline{{\begin{{tabular}}{{{layout.format_column_spec()}}}",
            r"\toprule",
            layout.format_header(),
            r"\midrule",
            *map(layout.format_row, rows),
            r"\bottomrule",
            r"\end{tabular}}",
            *(rf"\par\smallskip{{\raggedright {escape_latex(note)}\par}}" for note in notes),
            r"\end{table}",
        ]
    if any(r"\unicodechar{" in line for line in lines):
        lines.insert(0, UNICODE_MACRO)
    return "\n".join([r"% Needs \usepackage{booktabs}", *lines, ""])
