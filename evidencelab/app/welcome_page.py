"""The welcome page: open actions, recent files and the example gallery."""

import re
from functools import partial
from pathlib import Path

import numpy as np
from PySide6.QtCore import QPointF, QSize, Qt, Signal
from PySide6.QtGui import QAction, QKeySequence, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import (
    QApplication,
    QFrame,
    QGridLayout,
    QHBoxLayout,
    QPushButton,
    QScrollArea,
    QSizePolicy,
    QWidget,
)

from evidencelab.app.widgets.controls import (
    ElidedLabel,
    Label,
    clear_layout,
    create_horizontal_layout,
    create_vertical_layout,
    describe_widget,
    set_font_style,
)
from evidencelab.app.widgets.icons import IconLabel
from evidencelab.app.widgets.theme import get_theme, set_style_kind
from evidencelab.data.examples.registry import EXAMPLES, Example

MAX_CONTENT_WIDTH = 1500
MAX_RECENT_CARDS = 4
GALLERY_COLUMNS = 4
THUMBNAIL_LINES = 4
LOG_AXIS_RATIO = 500
GALLERIES = {
    False: ("REAL DATA", "Published data sets that come with EvidenceLab"),
    True: ("SHORT LESSONS", "Generated data that each show one thing about the evidence"),
}


class ExampleThumbnail(QWidget):
    """Scatter plot of an example data set, without axes."""

    def __init__(self, example: Example, colour: int) -> None:
        super().__init__()
        x, y = example.get_thumbnail_points()
        if 0 < LOG_AXIS_RATIO * x.min() < x.max():
            x = np.log(x)
        self._normalised_points = (x - x.min()) / np.ptp(x), (y.max() - y) / np.ptp(y)
        self._colour = colour
        height = THUMBNAIL_LINES * self.fontMetrics().height()
        self.setFixedSize(round(1.3 * height), height)

    def paintEvent(self, event: QPaintEvent) -> None:
        x_fractions, y_fractions = self._normalised_points
        size = float(np.clip(12 / len(x_fractions) ** 0.28, 1.4, 7))
        colour = get_theme().get_colour(self._colour)
        colour.setAlphaF(0.8)
        xs, ys = 5 + x_fractions * (self.width() - 10), 5 + y_fractions * (self.height() - 10)
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(QPen(colour, size, c=Qt.PenCapStyle.RoundCap))
            painter.drawPoints(list(map(QPointF, xs.tolist(), ys.tolist(), strict=False)))


class CardButton(QPushButton):
    """A button that contains other widgets and takes its size hint from their layout."""

    def __init__(self, name: str, tooltip: str) -> None:
        super().__init__()
        set_style_kind(describe_widget(self, name, tooltip), "card")
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.body_layout = create_vertical_layout(self, spacing=3, margins=(12, 9, 12, 9))

    def add_widget(self, widget: QWidget, stretch: int = 0) -> None:
        widget.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self.body_layout.addWidget(widget, stretch)

    def sizeHint(self) -> QSize:
        return self.body_layout.sizeHint()

    def minimumSizeHint(self) -> QSize:
        return self.body_layout.minimumSize()


class WelcomePage(QScrollArea):
    example_selected = Signal(str)
    recent_file_selected = Signal(str)

    def __init__(
        self, open_action: QAction, paste_action: QAction, history_action: QAction
    ) -> None:
        super().__init__(widgetResizable=True)
        self.setAccessibleName("Welcome")
        self.cards: dict[str, CardButton] = {}
        self.recent_cards: list[CardButton] = []
        self.buttons: dict[str, QPushButton] = {}
        content_layout = create_vertical_layout(spacing=7)
        content_layout.addStretch(1)
        content_layout.addLayout(self._build_header(open_action, paste_action, history_action))
        self._recent_heading = _create_heading("RECENT FILES", "Files you have opened lately")
        self._recent_layout = create_horizontal_layout(spacing=12)
        content_layout.addWidget(self._recent_heading)
        content_layout.addLayout(self._recent_layout)
        for generated, (title, tooltip) in GALLERIES.items():
            content_layout.addWidget(_create_heading(title, tooltip))
            content_layout.addLayout(self._build_gallery(generated))
        content_layout.addStretch(1)
        content = QWidget(maximumWidth=MAX_CONTENT_WIDTH)
        content.setLayout(content_layout)
        page = QWidget()
        QHBoxLayout(page).addWidget(content)
        content_layout.setContentsMargins(22, 4, 22, 6)
        self.setWidget(page)
        paste_shortcut = QAction(self, shortcut=QKeySequence(QKeySequence.StandardKey.Paste))
        paste_shortcut.triggered.connect(paste_action.trigger)
        self.addAction(paste_shortcut)

    def show_recent_files(self, paths: list[str]) -> None:
        clear_layout(self._recent_layout)
        self._recent_heading.setVisible(bool(paths))
        self.recent_cards = []
        for path in paths[:MAX_RECENT_CARDS]:
            card = CardButton(f"Open {Path(path).name}", path)
            card.add_widget(set_font_style(ElidedLabel(Path(path).name), bold=True))
            card.add_widget(ElidedLabel(str(Path(path).parent), "muted"))
            card.body_layout.setSpacing(0)
            card.clicked.connect(partial(self._on_recent_file_clicked, path))
            self._recent_layout.addWidget(card, 1)
            self.recent_cards.append(card)
        for _ in range(MAX_RECENT_CARDS - len(paths) if paths else 0):
            self._recent_layout.addWidget(QWidget(), 1)

    def _on_recent_file_clicked(self, path: str, _checked: bool = False) -> None:
        self.recent_file_selected.emit(path)

    def _on_example_clicked(self, key: str, _checked: bool = False) -> None:
        self.example_selected.emit(key)

    def _build_header(
        self, open_action: QAction, paste_action: QAction, history_action: QAction
    ) -> QHBoxLayout:
        icon = IconLabel(60, QApplication.windowIcon())
        title_layout = create_vertical_layout(spacing=1)
        title_layout.addStretch()
        title_layout.addWidget(set_font_style(Label("EvidenceLab"), 2, bold=True))
        title_layout.addWidget(
            Label("Which model do my data support, and how sure can I be?", "muted", wrap=True)
        )
        title_layout.addStretch()
        for text, action in (
            ("Open a file…", open_action),
            ("Paste", paste_action),
            ("History", history_action),
        ):
            self.buttons[text] = describe_widget(QPushButton(text), text, action.toolTip())
            self.buttons[text].clicked.connect(action.trigger)
        set_style_kind(self.buttons["Open a file…"], "primary")
        drop_frame = set_style_kind(QFrame(), "info")
        drop_label = Label("Drop a CSV, workbook or other data file anywhere")
        drop_frame.setLayout(
            create_horizontal_layout(drop_label, *self.buttons.values(), spacing=10)
        )
        drop_frame.setSizePolicy(QSizePolicy.Policy.Maximum, QSizePolicy.Policy.Fixed)
        layout = create_horizontal_layout(icon, spacing=14)
        layout.addLayout(title_layout, 1)
        layout.addWidget(drop_frame)
        return layout

    def _build_gallery(self, generated: bool) -> QGridLayout:
        grid = QGridLayout()
        grid.setSpacing(12)
        examples = [example for example in EXAMPLES.values() if example.generated == generated]
        for index, example in enumerate(examples):
            card = self.cards[example.key] = CardButton(
                f"Open the example {example.title}", example.credit
            )
            card.setAccessibleDescription(example.description)
            card.add_widget(set_font_style(ElidedLabel(example.title), bold=True))
            first_sentence = re.split(r"(?<=[.?]) ", example.description)[0]
            description = set_font_style(Label(first_sentence, "muted", wrap=True), 0.92)
            description.setAlignment(Qt.AlignmentFlag.AlignTop)
            row = QWidget()
            row.setLayout(create_horizontal_layout(ExampleThumbnail(example, index), description))
            card.add_widget(row, 1)
            card.clicked.connect(partial(self._on_example_clicked, example.key))
            grid.addWidget(card, *divmod(index, GALLERY_COLUMNS))
            grid.setColumnStretch(index % GALLERY_COLUMNS, 1)
        return grid


def _create_heading(text: str, tooltip: str) -> Label:
    label = Label(text, "heading", tooltip)
    label.setContentsMargins(2, 8, 0, 0)
    return label
