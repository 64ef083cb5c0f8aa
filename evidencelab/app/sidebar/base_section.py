"""Base class of the sidebar sections."""

from collections.abc import Callable

from msgspec.structs import asdict
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QMenu, QSizePolicy, QWidget

from evidencelab.app.state.session import Session
from evidencelab.app.widgets.controls import create_vertical_layout
from evidencelab.errors import InputError
from evidencelab.study.settings import Settings


class SidebarSection(QWidget):
    """Controls for a subset of the settings; `settings_changed` calls `update_view`."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session
        self.body_layout = create_vertical_layout(self, spacing=4)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Maximum)
        session.settings_changed.connect(self.update_view)

    def update_view(self) -> None:
        raise NotImplementedError

    def apply_edit(self, label: str, edit: Callable[[], Settings]) -> None:
        """Apply the settings that `edit` returns as one undo step, or post its InputError."""
        try:
            self.session.change_settings(label, **asdict(edit()))
        except InputError as error:
            self.session.message_posted.emit(str(error))
            self.update_view()

    def create_menu(self) -> QMenu:
        """Return a menu that closes when the session's table changes."""
        menu = QMenu(self)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.session.table_changed.connect(menu.close)
        return menu
