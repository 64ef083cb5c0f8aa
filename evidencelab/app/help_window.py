"""Viewer for the bundled Markdown help pages."""

from importlib.resources import files

from PySide6.QtCore import QRegularExpression, Qt, QUrl
from PySide6.QtGui import QColor, QTextCharFormat, QTextCursor, QTextDocument
from PySide6.QtWidgets import (
    QDialog,
    QHBoxLayout,
    QLineEdit,
    QListWidget,
    QTextBrowser,
    QVBoxLayout,
    QWidget,
)

from evidencelab import __version__
from evidencelab.app.widgets.controls import describe_widget
from evidencelab.app.widgets.theme import get_theme

TOPICS = (
    "welcome",
    "ranking",
    "hyperparameters",
    "bic",
    "models",
    "curves",
    "data",
    "fit",
    "evidence",
    "compare",
    "findings",
    "checks",
    "inputs",
    "predict",
    "history",
    "keyboard",
    "about",
)


def read_topic(name: str) -> str:
    text = (files("evidencelab.resources") / f"help/{name}.md").read_text("utf-8")
    return text.replace("{version}", __version__)


class HelpWindow(QDialog):
    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("EvidenceLab help")
        self._texts = {name: read_topic(name) for name in TOPICS}
        self.search_edit = describe_widget(
            QLineEdit(placeholderText="Search", clearButtonEnabled=True), "Search"
        )
        self.topic_list = describe_widget(QListWidget(), "Topics")
        self.topic_list.ensurePolished()  # row heights must include the style sheet's padding
        self.topic_list.addItems([text.partition("\n")[0][2:] for text in self._texts.values()])
        self.browser = describe_widget(QTextBrowser(openLinks=False), "Help page")
        self.browser.document().setDocumentMargin(14)
        left_pane = QWidget(maximumWidth=220)
        left_layout = QVBoxLayout(left_pane)
        left_layout.setContentsMargins(0, 0, 0, 0)
        left_layout.addWidget(self.search_edit)
        left_layout.addWidget(self.topic_list)
        layout = QHBoxLayout(self)
        layout.addWidget(left_pane)
        layout.addWidget(self.browser, 1)
        self.resize(900, 620)
        self.topic_list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.topic_list.currentRowChanged.connect(self._show_page)
        self.search_edit.textChanged.connect(self._filter_topics)
        self.browser.anchorClicked.connect(self._on_link_clicked)
        get_theme().changed.connect(self._show_page)

    @property
    def topic(self) -> str:
        return TOPICS[self.topic_list.currentRow()]

    def show_topic(self, name: str) -> None:
        self.search_edit.clear()
        self.topic_list.setCurrentRow(TOPICS.index(name))
        self.show()
        self.raise_()

    def _on_link_clicked(self, link: QUrl) -> None:
        self.show_topic(link.path().removesuffix(".md"))

    def _filter_topics(self, query: str) -> None:
        matches = [query.casefold() in text.casefold() for text in self._texts.values()]
        for index, is_match in enumerate(matches):
            self.topic_list.setRowHidden(index, not is_match)
        if any(matches) and not matches[self.topic_list.currentRow()]:
            self.topic_list.setCurrentRow(matches.index(True))
        self._show_page()

    def _show_page(self) -> None:
        self.browser.setMarkdown(self._texts[self.topic])
        document = self.browser.document()
        _format_subscripts(document)
        _set_block_spacing(document)
        self.browser.find(self.search_edit.text())


def _format_subscripts(document: QTextDocument) -> None:
    subscript_format = QTextCharFormat()
    subscript_format.setVerticalAlignment(QTextCharFormat.VerticalAlignment.AlignSubScript)
    while not (cursor := document.find(QRegularExpression(r"(?<=σ)_[wy]"))).isNull():
        cursor.mergeCharFormat(subscript_format)
        cursor.insertText(cursor.selectedText()[1])


def _set_block_spacing(document: QTextDocument) -> None:
    """Add paragraph margins and cell padding, which Qt's Markdown importer omits."""
    block = document.begin()
    while block.isValid():
        cursor, block_format = QTextCursor(block), block.blockFormat()
        if table := cursor.currentTable():
            table_format = table.format()
            table_format.setCellPadding(5)
            table_format.setTopMargin(8)
            table_format.setBorderStyle(table_format.BorderStyle.BorderStyle_Solid)
            table_format.setBorderBrush(QColor(get_theme().colours.line))
            table.setFormat(table_format)
        else:
            block_format.setTopMargin(12 if block_format.headingLevel() > 1 else 0)
            block_format.setBottomMargin(4 if block.textList() else 9)
            cursor.setBlockFormat(block_format)
        block = block.next()
