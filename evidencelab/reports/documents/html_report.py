"""The writer of self-contained HTML reports."""

from base64 import b64encode
from importlib.resources import files

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from evidencelab.figures.elements import Figure
from evidencelab.figures.palette import LIGHT
from evidencelab.figures.text import to_single_line, to_subscripted_html
from evidencelab.reports.documents.document import Bullets, Callout, Document, Paragraph
from evidencelab.reports.tables.base import ReportTable

_MACRO_NAMES = {
    Paragraph: "Paragraph",
    Callout: "Callout",
    Bullets: "Bullets",
    Figure: "Figure",
    ReportTable: "ReportTable",
}


def _escape_text(text: str) -> Markup:
    return Markup(
        "<br>".join(to_subscripted_html(to_single_line(line)) for line in text.split("\n"))
    )


def render_html_report(document: Document) -> str:
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {
        "text": _escape_text,
        "line": to_single_line,
        "kind": lambda block: _MACRO_NAMES[type(block)],
        # Embedding the SVG as an image isolates its styles and IDs from the page's.
        "svg": lambda figure: b64encode(document.render_image(figure, "svg")).decode(),
    }
    template_directory = files("evidencelab.resources") / "report"
    page, style = (
        (template_directory / name).read_text("utf-8") for name in ("page.html", "style.css")
    )
    template = environment.from_string(page)
    return template.render(document=document, palette=LIGHT, style=Markup(style))
