"""Sidebar section with the candidate models and their fitting progress."""

from copy import replace
from functools import partial
from typing import Any

from msgspec import UNSET
from PySide6.QtWidgets import QCheckBox, QMenu

from evidencelab.app.sidebar.base_section import SidebarSection
from evidencelab.app.sidebar.model_editor import ModelEditor
from evidencelab.app.state.session import Session, SessionState
from evidencelab.app.widgets.check_list import CheckList, CheckListItem
from evidencelab.app.widgets.controls import (
    Banner,
    Label,
    create_horizontal_layout,
    create_icon_button,
    describe_widget,
)
from evidencelab.formatting import format_count, format_number
from evidencelab.models.spec import parse_spec
from evidencelab.study.editing import updates
from evidencelab.study.editing.candidates import group_specs, list_reported_failures
from evidencelab.study.settings import Settings

DEFAULT_NEW_SPEC = "rbf:20"
SEARCH_TOOLTIP = (
    "After the default models, try logarithms, other kinds of noise, curves, groups and seasons. "
    "Editing the list of models turns this off; ticking it restores them."
)


class ModelsSection(SidebarSection):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.editor: ModelEditor | None = None
        self._removed_specs: set[str] = set()
        self.check_list = CheckList(
            "Models; a tick includes a model in the comparison", word_wrap=True
        )
        self.add_button = create_icon_button("mdi6.plus", "Add a model")
        self.defaults_button = create_icon_button("mdi6.restore", "Use the default models")
        heading = Label(
            "MODELS", "heading", "Ticked models are compared. Double-click to edit one."
        )
        self.body_layout.addLayout(
            create_horizontal_layout(
                heading, None, self.defaults_button, self.add_button, spacing=0
            )
        )
        self.error_banner = Banner()
        self.search_box = describe_widget(
            QCheckBox("Search for better models"), "Search for better models", SEARCH_TOOLTIP
        )
        self.search_box.clicked.connect(self._set_search_enabled)
        self.body_layout.addWidget(self.check_list)
        self.body_layout.addWidget(self.search_box)
        self.body_layout.addWidget(self.error_banner)
        self.add_button.clicked.connect(lambda: self.edit_model())
        self.defaults_button.clicked.connect(lambda: self._use_default_models())
        self.check_list.item_toggled.connect(self.toggle_model)
        self.check_list.item_clicked.connect(self._focus_model)
        self.check_list.item_activated.connect(
            lambda key: self.edit_model(self._get_best_spec(key))
        )
        self.check_list.removal_requested.connect(self.remove_model)
        self.check_list.menu_requested.connect(
            lambda spec, position: self.build_context_menu(spec).popup(position)
        )
        session.data_opened.connect(self._reset_state)
        for signal in (session.run_changed, session.progressed, session.focus_changed):
            signal.connect(self.update_view)

    @property
    def checked_specs(self) -> tuple[str, ...]:
        session, setup = self.session, self.session.setup
        default_specs = setup.settings.models if setup else None
        return updates.add_baseline(session.settings.models or default_specs or ())

    @property
    def _variant_settings(self) -> Settings:
        """The settings whose `variants` describe `checked_specs`."""
        settings, setup = self.session.settings, self.session.setup
        return setup.settings if setup and settings.models is None else settings

    @property
    def _checked_groups(self) -> dict[str, list[str]]:
        """The specs of each checked row, by the row's key."""
        return group_specs(self._variant_settings, self.checked_specs)

    @property
    def _failures(self) -> dict[str, str]:
        session = self.session
        current_run = session.run if session.state is not SessionState.WAITING else None
        return list_reported_failures(current_run.result) if current_run else {}

    def update_view(self) -> None:
        groups, setup = self._checked_groups, self.session.setup
        suggested_specs = [
            spec
            for spec in (setup.optional_models if setup else ())
            if spec not in self._removed_specs
        ]
        parsed_specs = set(map(parse_spec, [*self.checked_specs, *groups]))
        unchecked_specs = [
            spec
            for spec in dict.fromkeys([*self.session.unchecked_specs, *suggested_specs])
            if parse_spec(spec) not in parsed_specs
        ]
        # An unchecked model keeps its index, so that the rows do not move under the pointer.
        index_by_spec = {item.key: index for index, item in enumerate(self.check_list.items)}
        items = [
            self._build_item(key, groups[key], colour)
            for key, colour in self.session.colours.assign_colours(list(groups)).items()
        ]
        is_same_list = index_by_spec.keys() >= groups.keys()
        for spec in sorted(
            unchecked_specs, key=lambda spec: index_by_spec.get(spec, len(index_by_spec))
        ):
            index = index_by_spec.get(spec, len(items)) if is_same_list else len(items)
            items.insert(
                index, CheckListItem(spec, self._get_title(spec), checked=False, tooltip=spec)
            )
        self.check_list.show_items(items)
        focused_key = next((key for key in groups if self.session.focus in groups[key]), None)
        if self.check_list.highlighted_key != focused_key:
            self.check_list.highlighted_key = focused_key
            self.check_list.scroll_to_item(self.check_list.highlighted_key)
        reasons = [f"{parse_spec(spec).title}: {reason}" for spec, reason in self._failures.items()]
        if (first_reason := next(iter(reasons), "")) != self.error_banner.message:
            self.error_banner.show_message(first_reason)
        self.defaults_button.setVisible(self.session.settings.models is not None)
        self.search_box.setChecked(self.session.settings.is_search_enabled)

    def toggle_model(self, spec: str) -> None:
        self.session.unchecked_specs[spec] = None
        items = self.check_list.items
        self._set_checked_rows(
            "Tick a model", [item.key for item in items if item.checked != (item.key == spec)]
        )

    def remove_model(self, spec: str) -> None:
        if updates.is_baseline(spec):
            self.session.message_posted.emit(
                "The constant model is the baseline, so it always stays."
            )
            return
        self.session.unchecked_specs.pop(spec, None)
        self._removed_specs.add(spec)
        if spec in (groups := self._checked_groups):
            self._set_checked_rows("Remove a model", [key for key in groups if key != spec])
        self.update_view()

    def edit_model(self, spec: str | None = None, as_new: bool = False) -> None:
        """Open the editor on `spec`; add a new candidate if `as_new` or `spec` is None.

        A variant from the search stays in its candidate, and the edited copy is added.
        """
        self._close_editor()
        groups = self._checked_groups.values()
        as_new = as_new or any(spec in specs and len(specs) > 1 for specs in groups)
        old_spec = None if as_new else spec
        other_specs = [candidate for candidate in self.checked_specs if candidate != old_spec]
        self.editor = ModelEditor(
            self.session, spec or DEFAULT_NEW_SPEC, other_specs, old_spec is None, self
        )
        self.editor.model_accepted.connect(partial(self._on_model_accepted, old_spec))
        self.editor.finished.connect(self._close_editor)
        self.editor.open()

    def build_context_menu(self, spec: str) -> QMenu:
        menu = self.create_menu()
        best_spec = self._get_best_spec(spec)
        menu.addAction("Edit…", partial(self.edit_model, best_spec))
        menu.addAction("Add one like it…", partial(self.edit_model, best_spec, True))
        compare_only = partial(self._compare_one_model, spec)
        for action in (
            menu.addAction("Untick the others", compare_only),
            menu.addAction("Remove", partial(self.remove_model, spec)),
        ):
            action.setEnabled(not updates.is_baseline(spec))
        return menu

    def _get_title(self, key: str) -> str:
        variant = self._variant_settings.get_variants().get(key)
        return variant.candidate if variant else parse_spec(key).title

    def _get_best_spec(self, key: str) -> str:
        specs, run = self._checked_groups.get(key, [key]), self.session.run
        ranked_specs = (model.spec for model in (run.result.models if run else ()))
        return next((spec for spec in ranked_specs if spec in specs), specs[0])

    def _build_item(self, spec: str, specs: list[str], colour: int) -> CheckListItem:
        session, runner = self.session, self.session.runner
        is_baseline, prior = updates.is_baseline(spec), updates.get_prior(session.settings, spec)
        tooltip = "The baseline, which is always compared." if is_baseline else spec
        tag = "" if prior == 1 else f"prior ×{format_number(prior, 2)}"
        if len(specs) > 1:
            tooltip = f"{format_count(len(specs), 'variant')}, listed in the ranking."
        item = CheckListItem(
            spec, self._get_title(spec), True, is_baseline, colour=colour, tag=tag, tooltip=tooltip
        )
        if reason := self._failures.get(spec):
            return replace(item, tag="refused", tag_colour="bad", tooltip=reason)
        fractions = [
            runner.pending_progress[key] for key in specs if key in runner.pending_progress
        ]
        if session.is_busy and fractions:
            return replace(item, tag="fitting", progress=min(fractions))
        is_fitted = session.run and any(model.spec in specs for model in session.run.result.models)
        is_stopped = session.state is SessionState.STOPPED and not is_fitted
        return replace(item, tag="stopped") if is_stopped else item

    def _compare_one_model(self, key: str) -> None:
        self.session.unchecked_specs |= dict.fromkeys(self._checked_groups)
        self._set_checked_rows("Compare one model", [key])

    def _set_checked_rows(self, label: str, keys: list[str]) -> None:
        """Compare the models of the rows `keys`. A row that is checked again gets its variants."""
        settings = self._variant_settings
        groups = group_specs(settings, settings.get_variants()) | self._checked_groups
        baseline_keys = [key for key in groups if updates.is_baseline(key) and key not in keys]
        models = [spec for key in [*baseline_keys, *keys] for spec in groups.get(key, [key])]
        self.apply_edit(label, partial(updates.set_models, self.session.settings, models))

    def _on_model_accepted(self, old_spec: str | None, spec: str, prior: float) -> None:
        models = list(self.checked_specs)
        if old_spec in models and not updates.is_baseline(old_spec):
            models[models.index(old_spec)] = spec
        else:
            models.append(spec)
        self.session.unchecked_specs.pop(old_spec or spec, None)
        settings = updates.set_models(self.session.settings, models)
        label = "Edit a model" if old_spec else "Add a model"
        self.apply_edit(label, partial(updates.set_prior, settings, spec, prior))
        self.session.set_focus(spec)

    def _focus_model(self, spec: str) -> None:
        if spec in self._checked_groups:
            self.session.set_focus(self._get_best_spec(spec))

    def _use_default_models(self, **changes: Any) -> None:
        self._reset_state()
        self.session.unchecked_specs = {}
        self.session.change_settings("Use the default models", models=None, priors={}, **changes)

    def _set_search_enabled(self, is_enabled: bool) -> None:
        if is_enabled and self.session.settings.models is not None:
            self._use_default_models(search=UNSET)
        else:
            self.session.change_settings("Switch the search", search=UNSET if is_enabled else False)
        self.update_view()

    def _reset_state(self) -> None:
        self._removed_specs = set()
        self.check_list.show_items([])
        self._close_editor()

    def _close_editor(self) -> None:
        editor, self.editor = self.editor, None
        if editor:
            editor.close()
            editor.deleteLater()
