"""The model editor's preview of a curve's fit."""

from typing import TYPE_CHECKING

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QWidget

from evidencelab.app.sidebar.curve_preview import CurvePreview
from evidencelab.app.widgets.controls import Label, create_vertical_layout

if TYPE_CHECKING:
    from evidencelab.app.views.plot_view import PlotView


class PreviewPane(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.plot: PlotView | None = None
        self.equation_label = Label("The fit appears here.")
        self.equation_label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.warning_label = Label(kind="warning", wrap=True)
        self._layout = create_vertical_layout(self)
        self._layout.addWidget(self.equation_label, alignment=Qt.AlignmentFlag.AlignHCenter)
        self._layout.addWidget(self.warning_label)
        self.warning_label.hide()

    def show_preview(self, preview: CurvePreview) -> None:
        if self.plot is None:
            from evidencelab.app.views.plot_view import PlotView  # pyqtgraph is slow to import

            self.plot = PlotView()
            self._layout.insertWidget(0, self.plot, 1)
            self.equation_label.setWordWrap(True)
            self._layout.setAlignment(self.equation_label, Qt.AlignmentFlag(0))
        self.plot.show_figure(preview.figure)
        self.equation_label.set_text("\n".join(preview.equations))
        self.warning_label.set_text(preview.warning)
        self.warning_label.setVisible(bool(preview.warning))
        self.equation_label.setEnabled(True)

    def mark_stale(self) -> None:
        self.equation_label.setEnabled(False)
        self.warning_label.hide()
        if self.plot:
            self.plot.set_stale(True)

    def shutdown(self) -> None:
        if self.plot:
            self.plot.shutdown()
