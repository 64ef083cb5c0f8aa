"""Controls beside the target, for its type and its column of trials or exposure."""

from msgspec.structs import asdict
from PySide6.QtWidgets import QWidget

from evidencelab.app.state.session import Session, SessionState
from evidencelab.app.widgets.combo_box import ComboBox
from evidencelab.app.widgets.controls import create_horizontal_layout, describe_widget
from evidencelab.data.table import Kind
from evidencelab.data.target_type import TargetType
from evidencelab.study.editing import updates

MAX_BOX_WIDTH, ARROW_WIDTH = 170, 44
TYPE_TOOLTIP = (
    "How the target is read: a measurement, one of two outcomes (the positive class is named), "
    "a count of events, or one of several classes. Every model uses the same type."
)
SIZE_TOOLTIP = (
    "Trials: the target counts successes out of this column. Exposure: the expected count is "
    "proportional to this column, such as time at risk. The column then stops being an input."
)
SIZE_LABELS = {TargetType.BINARY: ("No trials", "out of"), TargetType.COUNT: ("No exposure", "per")}


class TargetTypeControls(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session
        self.type_box = describe_widget(ComboBox(), "Target type", TYPE_TOOLTIP)
        self.size_box = describe_widget(ComboBox(), "Trials or exposure", SIZE_TOOLTIP)
        self.setLayout(layout := create_horizontal_layout(self.type_box, self.size_box, spacing=4))
        layout.setContentsMargins(0, 0, 0, 0)
        self.type_box.activated.connect(self._change_type)
        self.size_box.activated.connect(self._change_size_column)
        for signal in (session.settings_changed, session.run_changed):
            signal.connect(self.update_view)

    def update_view(self) -> None:
        session, settings = self.session, self.session.settings
        if (table := session.table) is None:
            return
        target = updates.resolve_roles(table, settings)[0]
        self.setVisible(target in table.frame)
        if target is None or target not in table.frame:
            return
        setup = None if session.state is SessionState.FAILED else session.setup
        target_type = updates.get_target_type(table, settings, setup)
        is_numeric = table.frame[target].dtype.kind == "f"
        types = list(TargetType) if is_numeric else [TargetType.BINARY, TargetType.CATEGORY]
        labels = {str(option): option.capitalize() for option in [*types, target_type]}
        if setup and setup.target == target and setup.positive_class and not settings.trials:
            labels[TargetType.BINARY] += f": {setup.positive_class}"
        _show_choices(self.type_box, labels, target_type)
        # A column of two values needs no trials, so only a chosen binary type offers them.
        is_plain_binary = target_type is TargetType.BINARY and setup and not settings.trials
        has_sizes = is_numeric and target_type in SIZE_LABELS and not is_plain_binary
        choices = {}
        if has_sizes:
            none_label, preposition = SIZE_LABELS[target_type]
            choices = {
                column.name: f"{preposition} {column.name}"
                for column in table.columns
                if column.name == settings.size_column
                or (column.kind is Kind.NUMERIC and column.name != target)
            }
            _show_choices(self.size_box, {"": none_label} | choices, settings.size_column or "")
        self.size_box.setVisible(bool(choices))

    def _change_type(self) -> None:
        session, target_type = self.session, TargetType(self.type_box.currentData())
        if (table := session.table) is None:
            return
        if target_type is not updates.get_target_type(table, session.settings, session.setup):
            self._apply_type("Change the target type", target_type, None)

    def _change_size_column(self) -> None:
        target_type = TargetType(self.type_box.currentData())
        self._apply_type("Change trials or exposure", target_type, self.size_box.currentData())

    def _apply_type(self, label: str, target_type: TargetType, size_column: str | None) -> None:
        session = self.session
        assert session.table
        settings = updates.set_target_type(
            session.table, session.settings, target_type, size_column
        )
        session.change_settings(label, **asdict(settings))


def _show_choices(box: ComboBox, choices: dict[str, str], current_key: str) -> None:
    box.show_choices(choices, str(current_key))
    box.setFixedWidth(
        min(box.fontMetrics().horizontalAdvance(box.currentText()) + ARROW_WIDTH, MAX_BOX_WIDTH)
    )
