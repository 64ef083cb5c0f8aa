import numpy as np
import pandas as pd

from evidencelab.app.sidebar.columns_section import ColumnsSection
from evidencelab.data.readers.load import load_frame
from evidencelab.study.settings import Settings


def test_column_menu_sets_the_group_role_and_the_category_kind(qtbot, session, wait_until_idle):
    x, y = np.random.default_rng(0).normal(size=(2, 40))
    frame = pd.DataFrame({"Batch": np.arange(40) % 4, "x": x, "y": y})
    qtbot.addWidget(section := ColumnsSection(session))
    section.show()
    session.open_table(load_frame(frame), Settings(models=("linear",)))

    def get_encoding():
        wait_until_idle()
        batch = next(item for item in session.setup.inputs if item.name == "Batch")
        return bool(batch.is_group), batch.column_count

    def trigger_action(text):
        actions = section.build_context_menu("Batch").actions()
        next(action for action in actions if action.text() == text).trigger()

    assert get_encoding() == (True, 1)
    assert section.check_list.items[0].tag == "group"
    trigger_action("Use as a group")
    assert get_encoding() == (False, 1)
    trigger_action("Use as a group")
    assert get_encoding() == (True, 1)
    table = session.table
    trigger_action("Treat as category")
    qtbot.waitUntil(lambda: session.table is not table, timeout=60_000)
    assert get_encoding() == (False, 4)
    session.undo_stack.undo()
    assert get_encoding() == (True, 1)
