"""The Data tab's header, which shows each column's role, histogram and range."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from PySide6.QtCore import QEvent, QRect, QRectF, QSize, Qt
from PySide6.QtGui import QColor, QFont, QFontMetrics, QHelpEvent, QPainter
from PySide6.QtWidgets import QHeaderView, QToolTip

from evidencelab.app.views.data_model import REASON_COLUMN, DataModel
from evidencelab.app.widgets.theme import get_theme
from evidencelab.data.row_formatting import format_cell_value
from evidencelab.data.table import Kind
from evidencelab.figures.elements import Role
from evidencelab.figures.text import to_rich_text
from evidencelab.formatting import format_count, format_number

if TYPE_CHECKING:
    from evidencelab.data.statistics.summary import ColumnSummary

PADDING = 7
HISTOGRAM_HEIGHT = 20
MAX_LISTED_LEVELS = 6
ROLE_COLOURS: dict[str, Role] = {"target": "good", "input": "accent", "logged input": "accent"}


def format_summary_lines(summary: ColumnSummary) -> list[str]:
    blanks_text = format_count(summary.blank_count, "blank") if summary.blank_count else "no blanks"
    lines = [f"{format_count(summary.value_count, 'value')}, {blanks_text}"]
    if summary.levels:
        level_counts = zip(summary.levels[:MAX_LISTED_LEVELS], summary.histogram, strict=False)
        levels_text = ", ".join(
            f"{level[:40]} ({level_count:,})" for level, level_count in level_counts
        )
        ellipsis = ", …" if summary.level_count > MAX_LISTED_LEVELS else ""
        lines.append(f"{format_count(summary.level_count, 'level')}: {levels_text}{ellipsis}")
    elif summary.value_count:
        lines.append(f"From {_format_range(summary, 6)}")
        if isinstance(summary.mean, float):
            lines.append(f"Mean {format_number(summary.mean, 4)}, sd {format_number(summary.sd)}")
        else:
            lines.append(f"Mean {str(summary.mean)[:10]}, sd {format_number(summary.sd)} days")
    return lines


def _format_range(summary: ColumnSummary, digits: int) -> str:
    """Format the minimum and maximum to `digits`, or in full if they would look equal."""
    bounds = (summary.low, summary.high)
    full_texts = [format_cell_value(bound) for bound in bounds]
    short_texts = [
        min(text, format_number(bound, digits), key=len) if isinstance(bound, float) else text[:10]
        for bound, text in zip(bounds, full_texts, strict=True)
    ]
    return " to ".join(short_texts if short_texts[0] != short_texts[1] else full_texts)


def _format_extent(summary: ColumnSummary) -> str:
    if summary.levels:
        return format_count(summary.level_count, "level")
    if not summary.value_count:
        return "empty"
    low_text, high_text = format_cell_value(summary.low), format_cell_value(summary.high)
    if summary.kind is Kind.DATE and low_text[:4] != high_text[:4]:
        return f"{low_text[:4]} to {high_text[:4]}"
    return "constant" if summary.low == summary.high else _format_range(summary, 3)


class DataHeader(QHeaderView):
    def __init__(self, model: DataModel) -> None:
        super().__init__(Qt.Orientation.Horizontal)
        self._model = model
        self.summaries: Mapping[str, ColumnSummary] = {}
        self.roles: Mapping[str, str] = {}
        self.current_section = REASON_COLUMN
        self.setSectionsClickable(True)
        self.setAccessibleName("Columns")

    def measure_section_width(self, section: int) -> int:
        """Return the width in pixels required by the three text lines of `section`."""
        lines = enumerate(self._format_section_lines(section))
        widths = (
            QFontMetrics(self._create_line_font(line_index)).horizontalAdvance(text)
            for line_index, text in lines
        )
        return max(widths) + 2 * PADDING + 2

    def sizeHint(self) -> QSize:
        return QSize(0, 3 * self.fontMetrics().height() + HISTOGRAM_HEIGHT + 2 * PADDING)

    def viewportEvent(self, event: QEvent) -> bool:
        if not (
            isinstance(event, QHelpEvent) and (section := self.logicalIndexAt(event.pos())) >= 0
        ):
            return super().viewportEvent(event)
        summary = self._get_summary(section)
        lines = [
            *self._format_section_lines(section)[:2],
            *(format_summary_lines(summary) if summary else ()),
        ]
        text = "Why the row is not fitted." if section == REASON_COLUMN else "\n".join(lines)
        QToolTip.showText(event.globalPos(), to_rich_text(text), self)
        return True

    def paintSection(self, painter: QPainter, rect: QRect, section: int) -> None:
        current_theme, line_height = get_theme(), self.fontMetrics().height()
        painter.save()
        if section == self.current_section != REASON_COLUMN:
            painter.fillRect(rect, QColor(current_theme.colours.hover))
        painter.setPen(QColor(current_theme.colours.line))
        painter.drawLine(rect.bottomLeft(), rect.bottomRight())
        painter.drawLine(rect.topRight(), rect.bottomRight())
        left, top = rect.left() + PADDING, rect.top() + PADDING // 2 + 1
        width = rect.width() - 2 * PADDING
        line_tops = (top, top + line_height, top + 2 * line_height + HISTOGRAM_HEIGHT + PADDING - 2)
        for line_index, (text, y) in enumerate(
            zip(self._format_section_lines(section), line_tops, strict=True)
        ):
            painter.setFont(self._create_line_font(line_index))
            painter.setPen(current_theme.get_colour("muted" if line_index else "ink"))
            elided_text = painter.fontMetrics().elidedText(
                text, Qt.TextElideMode.ElideMiddle, width
            )
            painter.drawText(
                QRect(left, y, width, line_height), Qt.AlignmentFlag.AlignVCenter, elided_text
            )
        if (summary := self._get_summary(section)) and summary.histogram:
            colour = current_theme.get_colour(
                ROLE_COLOURS.get(self.roles.get(summary.name, ""), "muted")
            )
            colour.setAlphaF(0.75)
            bin_width, max_count = width / len(summary.histogram), max(summary.histogram)
            baseline = top + 2 * line_height + HISTOGRAM_HEIGHT + 3
            for bin_index, bin_count in enumerate(summary.histogram):
                height = bin_count and max(1.0, HISTOGRAM_HEIGHT * bin_count / max_count)
                bar = QRectF(
                    left + bin_index * bin_width, baseline - height, max(bin_width - 1, 1), height
                )
                painter.fillRect(bar, colour)
        painter.restore()

    def _create_line_font(self, line_index: int) -> QFont:
        font = QFont(self.font())
        font.setWeight(QFont.Weight.Normal if line_index else QFont.Weight.DemiBold)
        font.setPointSizeF(font.pointSizeF() * (0.92 if line_index else 1))
        return font

    def _get_summary(self, section: int) -> ColumnSummary | None:
        column = self._model.get_column(section)
        return self.summaries.get(column.name) if column else None

    def _format_section_lines(self, section: int) -> tuple[str, str, str]:
        column, summary = self._model.get_column(section), self._get_summary(section)
        descriptors = (column.kind, self.roles.get(column.name, "")) if column else ("because",)
        return (
            self._model.headerData(section, Qt.Orientation.Horizontal) or "",
            " · ".join(filter(None, descriptors)),
            _format_extent(summary) if summary else "",
        )
