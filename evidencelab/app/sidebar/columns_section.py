"""Sidebar section with the row count and the kind and role of each column."""

from collections.abc import Sequence
from copy import replace
from functools import partial

from msgspec.structs import asdict
from PySide6.QtCore import QPoint
from PySide6.QtWidgets import QCheckBox, QLineEdit, QMenu, QPushButton

from evidencelab.app.sidebar.base_section import SidebarSection
from evidencelab.app.state.session import Session, SessionState
from evidencelab.app.widgets.check_list import CheckList
from evidencelab.app.widgets.column_items import build_column_item
from evidencelab.app.widgets.controls import (
    ElidedLabel,
    Label,
    create_horizontal_layout,
    describe_widget,
    set_font_style,
)
from evidencelab.app.widgets.theme import get_theme, set_style_kind
from evidencelab.data.statistics.skew import find_skewed_inputs
from evidencelab.data.table import Kind, Table
from evidencelab.formatting import format_count
from evidencelab.models.spec import parse_spec
from evidencelab.study.defaults.target_resolution import is_possible_target
from evidencelab.study.editing import updates
from evidencelab.workers import reading

SEARCH_COLUMN_THRESHOLD = 15
MAX_SKEW_TEST_COLUMNS = 200
DROPPED_WARNING_FRACTION = 0.1
SKEW_TOOLTIP = (
    "Most rows crowd at the low end of a wide range. Logarithms spread them out, and the "
    "evidence before and after can be compared."
)


def set_target(session: Session, name: str) -> None:
    if session.table is None:
        return
    old_settings = session.settings
    new_settings = updates.set_target(session.table, session.settings, name)
    session.change_settings("Change the target", **asdict(new_settings))
    if (old_settings.noise, old_settings.errors) != (new_settings.noise, new_settings.errors):
        session.message_posted.emit(
            "The noise settings described the old target, so they were cleared."
        )


class ColumnsSection(SidebarSection):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.name_label = set_font_style(ElidedLabel(), 1.1, bold=True)
        self.row_count_label = Label(kind="muted")
        self.search_edit = describe_widget(QLineEdit(clearButtonEnabled=True), "Find a column")
        self.check_list = CheckList("Columns; a tick makes a column an input")
        self.keep_copies_box = describe_widget(
            QCheckBox("Keep duplicate rows"),
            "Keep duplicate rows",
            "Copied rows let a flexible model claim zero noise, so by default each counts once.",
        )
        self._skewed_inputs: list[str] = []
        self.log_skewed_button = describe_widget(
            set_style_kind(QPushButton(), "link"), "Log skewed inputs", SKEW_TOOLTIP
        )
        self.log_skewed_button.setIcon(get_theme().get_icon("mdi6.lightbulb-on-outline", "accent"))
        self.log_skewed_button.setStyleSheet("padding: 2px 4px; text-align: left")
        heading = Label("DATA", "heading", "A tick makes a column an input; its menu has more.")
        self.body_layout.addLayout(create_horizontal_layout(heading, None, self.row_count_label))
        for widget in (
            self.name_label,
            self.search_edit,
            self.check_list,
            self.log_skewed_button,
            self.keep_copies_box,
        ):
            self.body_layout.addWidget(widget)
        self.search_edit.textChanged.connect(self.update_view)
        self.check_list.item_toggled.connect(self.toggle_input)
        self.check_list.item_activated.connect(self._open_menu_at_row)
        self.check_list.menu_requested.connect(
            lambda name, position: self.build_context_menu(name).popup(position)
        )
        self.keep_copies_box.clicked.connect(
            lambda checked: session.change_settings("Keep duplicates", keep_copies=checked)
        )
        self.log_skewed_button.clicked.connect(lambda: self._toggle_log(*self._skewed_inputs))
        session.data_opened.connect(self.search_edit.clear)
        session.run_changed.connect(self._update_row_count)

    @property
    def table(self) -> Table:
        assert self.session.table
        return self.session.table

    def update_view(self) -> None:
        session, settings = self.session, self.session.settings
        if (table := session.table) is None:
            return
        self.name_label.setText(table.name)
        self.search_edit.setPlaceholderText(
            f"Find among {format_count(len(table.columns), 'column')}"
        )
        self.search_edit.setVisible(
            len(table.columns) > SEARCH_COLUMN_THRESHOLD or bool(self.search_edit.text())
        )
        has_merged_copies = session.setup is not None and session.setup.merged_copies
        self.keep_copies_box.setVisible(has_merged_copies or settings.keep_copies)
        self.keep_copies_box.setChecked(settings.keep_copies)
        target, inputs = self._get_roles()
        specs = map(parse_spec, settings.models or ())
        tags = {name: "some models" for spec in specs for name in spec.named_inputs}
        tags |= dict.fromkeys(inputs, "input")
        setup = session.setup
        if setup and setup.target == target and (leakage := setup.leakage):
            tags |= dict.fromkeys((*leakage.used, *leakage.omitted), "leakage")
        groups = updates.get_groups(settings, self.session.setup)
        tags |= dict.fromkeys(groups, "group")
        self._update_log_suggestion(
            [name for name in inputs if name not in (*settings.logged, *groups)]
        )
        tags |= dict.fromkeys(self._skewed_inputs, "skewed")
        tags |= {name: "log input" for name in settings.logged if name in tags}
        reserved_roles = {
            settings.weights: "weights",
            settings.errors: "errors",
            settings.size_column: "trials" if settings.trials else "exposure",
            target: "target",
        }
        tags |= {name: role for name, role in reserved_roles.items() if name}
        input_names, query = set(inputs), self.search_edit.text().casefold()
        items = [
            build_column_item(column, column.name in input_names, tags.get(column.name, ""))
            for column in table.columns
            if query in column.name.casefold()
        ]
        self.check_list.show_items(items)
        self._update_row_count()

    def toggle_input(self, name: str) -> None:
        inputs = set(self._get_roles()[1])
        self._set_inputs(list(inputs ^ {name}))

    def build_context_menu(self, name: str) -> QMenu:
        session, settings, menu = self.session, self.session.settings, self.create_menu()
        unlocked_names = [item.key for item in self.check_list.items if not item.locked]
        target, inputs = self._get_roles()
        is_numeric = self.table.frame[name].dtype.kind == "f"
        target_action = menu.addAction("Use as the target", partial(set_target, session, name))
        is_possible = is_numeric or is_possible_target(self.table, self.table.get_column(name))
        target_action.setEnabled(is_possible and name != target)
        only_input_action = menu.addAction(
            "Use as the only input", partial(self._set_inputs, [name])
        )
        only_input_action.setEnabled(name in unlocked_names)
        log_action = menu.addAction("Take its logarithm", partial(self._toggle_log, name))
        log_action.setCheckable(True)
        log_action.setChecked(name in settings.logged)
        is_group = name in updates.get_groups(settings, self.session.setup)
        can_log = is_numeric and name in inputs and not is_group
        log_action.setEnabled(log_action.isChecked() or can_log)
        group_action = menu.addAction(
            "Use as a group", partial(self._set_group_role, name, not is_group)
        )
        group_action.setCheckable(True)
        group_action.setChecked(is_group)
        group_action.setEnabled(name in unlocked_names)
        is_category = self.table.get_column(name).kind is Kind.CATEGORY
        category_action = menu.addAction("Treat as category", partial(self._set_category, name))
        category_action.setEnabled(name in unlocked_names and (is_group or not is_category))
        menu.addSeparator()
        menu.addAction(
            "Tick every column listed", partial(self._set_inputs, [*inputs, *unlocked_names])
        )
        menu.addAction(
            "Use only the columns listed", partial(self._set_inputs, unlocked_names)
        ).setVisible(bool(self.search_edit.text()))
        reset_inputs = partial(session.change_settings, "Use the default inputs", inputs=None)
        menu.addAction("Use the default inputs", reset_inputs).setEnabled(
            settings.inputs is not None
        )
        return menu

    def _get_roles(self) -> tuple[str | None, tuple[str, ...]]:
        session = self.session
        setup = None if session.state is SessionState.FAILED else session.setup
        return updates.resolve_roles(self.table, session.settings, setup)

    def _set_group_role(self, name: str, is_group: bool) -> None:
        arguments = self.table, self.session.settings, self.session.setup, name, is_group
        self.apply_edit("Change a group", partial(updates.set_group_role, *arguments))

    def _set_category(self, name: str) -> None:
        """Convert column `name` to a category without the group role, as one undo step."""
        session, table, settings = self.session, self.table, self.session.settings

        def apply_converted_table(converted: reading.ReloadedTable) -> None:
            if session.table is table and session.settings == settings:
                changes = asdict(converted.settings)
                session.change_settings("Treat as category", table=converted.table, **changes)

        ungrouped = updates.set_group_role(table, settings, self.session.setup, name, False)
        session.dispatcher.submit_job(
            ("category", id(self)),
            reading.change_column_kind,
            *(table, table.settings, name, Kind.CATEGORY, ungrouped),
            on_success=apply_converted_table,
            on_failure=lambda error: session.message_posted.emit(str(error)),
        )

    def _open_menu_at_row(self, name: str) -> None:
        position: QPoint = self.check_list.visualRect(self.check_list.currentIndex()).center()
        self.build_context_menu(name).popup(self.check_list.viewport().mapToGlobal(position))

    def _set_inputs(self, names: Sequence[str]) -> None:
        edit = partial(updates.set_inputs, self.table, self.session.settings, names)
        self.apply_edit("Change the inputs", edit)

    def _update_log_suggestion(self, names: Sequence[str]) -> None:
        self._skewed_inputs = (
            find_skewed_inputs(self.table, names) if len(names) <= MAX_SKEW_TEST_COLUMNS else []
        )
        skewed_count = len(self._skewed_inputs)
        self.log_skewed_button.setText(
            f"Log the {f'{skewed_count} skewed inputs' if skewed_count > 1 else 'skewed input'}"
        )
        settings = self.session.settings
        has_search = settings.is_search_enabled or settings.variants  # which tries the logarithms
        self.log_skewed_button.setVisible(bool(skewed_count) and not has_search)

    def _toggle_log(self, *names: str) -> None:
        settings = self.session.settings
        logged = tuple(sorted(set(settings.logged) ^ set(names)))
        self.apply_edit("Change a logarithm", partial(replace, settings, logged=logged))

    def _update_row_count(self) -> None:
        session = self.session
        if session.table is None:
            return
        text = format_count(len(session.table.frame), "row")
        tooltip = "Every row of the table is used."
        setup = None if session.state is SessionState.FAILED else session.setup
        if setup and setup.dropped:
            text = f"{setup.rows_used:,} of {text}"
            reasons = (
                f"{format_count(row_count, 'row')}: {reason}"
                for reason, row_count in setup.dropped.items()
            )
            tooltip = "\n".join(["Left out", *reasons])
        min_row_count = (1 - DROPPED_WARNING_FRACTION) * len(session.table.frame)
        exceeds_threshold = setup and setup.rows_used < min_row_count
        set_style_kind(self.row_count_label, "caution" if exceeds_threshold else "muted")
        self.row_count_label.set_text(text)
        describe_widget(self.row_count_label, text, tooltip if setup else "")
