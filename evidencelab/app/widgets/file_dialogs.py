"""File dialog for selecting a table."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFileDialog, QTreeView, QWidget

from evidencelab.data.readers.formats.registry import list_extensions

_PATTERNS = " ".join(f"*.{extension}" for extension in list_extensions())
FILE_TYPES = f"Tables ({_PATTERNS});;All files (*)"


def prompt_table_path(
    parent: QWidget | None,
    title: str,
    sibling_path: Path | None,
    on_selected: Callable[[str], object],
) -> None:
    """Open a dialog in the directory of `sibling_path`; pass the selection to `on_selected`."""
    dialog = QFileDialog(
        parent, title, str(sibling_path.parent) if sibling_path else "", FILE_TYPES
    )
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    dialog.setOption(QFileDialog.Option.HideNameFilterDetails)
    dialog.setFileMode(QFileDialog.FileMode.ExistingFile)
    dialog.fileSelected.connect(on_selected)
    # Qt's non-native dialog truncates the size and date columns by default.
    if file_view := dialog.findChild(QTreeView):
        header = file_view.header()
        header.setStretchLastSection(False)
        header.setSectionResizeMode(header.ResizeMode.ResizeToContents)
        header.setSectionResizeMode(0, header.ResizeMode.Stretch)
        dialog.resize(820, 500)
    dialog.open()
