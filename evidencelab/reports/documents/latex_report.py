"""The writer of LaTeX reports: a ZIP archive of report.tex and its figures as PDF files."""

from collections.abc import Iterator
from io import BytesIO
from zipfile import ZIP_DEFLATED, ZipFile

from evidencelab.figures.elements import Figure
from evidencelab.reports.documents.document import (
    TEXT_WIDTH_MM,
    Block,
    Bullets,
    Callout,
    Document,
    Paragraph,
)
from evidencelab.reports.documents.latex import UNICODE_MACRO, escape_latex, format_latex_table

PREAMBLE = rf"""\documentclass[a4paper]{{article}}
\usepackage[textwidth={TEXT_WIDTH_MM:g}mm,textheight=245mm]{{geometry}}
\usepackage{{booktabs,float,graphicx}}
\floatplacement{{figure}}{{H}}
\floatplacement{{table}}{{H}}
\setlength{{\parindent}}{{0pt}}
\setlength{{\parskip}}{{0.6em}}
\sloppy\raggedbottom
{UNICODE_MACRO}"""


def render_latex_report(document: Document) -> bytes:
    lines = [
        PREAMBLE,
        rf"\title{{{escape_latex(document.title)}}}",
        rf"\author{{}}\date{{{escape_latex(document.subtitle)}}}",
        "\\begin{document}\n\\maketitle",
    ]
    buffer = BytesIO()
    with ZipFile(buffer, "w", ZIP_DEFLATED) as archive:
        for title, blocks in document.number_blocks():
            lines.append(rf"\section*{{{escape_latex(title)}}}")
            for block, label in blocks:
                file_name = f"{label.lower().replace(' ', '-')}.pdf"
                if isinstance(block, Figure):
                    archive.writestr(file_name, document.render_image(block, "pdf"))
                lines += _format_block(block, file_name)
        lines += [rf"{{\footnotesize {escape_latex(document.identity_text)}}}", "\\end{document}\n"]
        archive.writestr("report.tex", "\n\n".join(lines))
    return buffer.getvalue()


def _format_block(block: Block, file_name: str) -> Iterator[str]:
    match block:
        case Paragraph():
            lead = rf"\textbf{{{escape_latex(block.lead)}}} " if block.lead else ""
            yield lead + "\\newline\n".join(
                map(escape_latex, filter(None, block.text.splitlines()))
            )
        case Callout():
            yield rf"{{\large\bfseries {escape_latex(block.headline)}\par}}"
            yield from map(escape_latex, block.details)
        case Bullets():
            items = (rf"\item {escape_latex(item)}" for item in block.items)
            yield "\n".join([r"\begin{itemize}", *items, r"\end{itemize}"])
        case Figure():
            yield (
                f"\\begin{{figure}}\\centering\n\\includegraphics[width=\\linewidth]{{{file_name}}}\n"
                f"\\caption{{{escape_latex(block.caption or block.title)}}}\n\\end{{figure}}"
            )
        case _:
            yield format_latex_table(block)
