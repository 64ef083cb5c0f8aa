import numpy as np
import pandas as pd

from evidencelab.app.ranking.verdict_bar import VerdictBar
from evidencelab.app.sidebar.columns_section import ColumnsSection, set_target
from evidencelab.app.state.check_scheduler import CheckScheduler
from evidencelab.data.readers.load import load_frame
from evidencelab.study.settings import Settings


def test_shows_and_edits_default_roles(qtbot, session, wait_until_idle):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 3)), columns=list("abc"))
    columns_section = ColumnsSection(session)
    verdict_bar = VerdictBar(session, CheckScheduler(session, session))
    for widget in (columns_section, verdict_bar):
        qtbot.addWidget(widget)
        widget.show()
    session.open_table(load_frame(frame.assign(y=np.exp(frame.a))), Settings(models=("linear",)))
    wait_until_idle()
    assert [item.key for item in columns_section.check_list.items if not item.checked] == ["a"]
    assert "“a” determines “y” exactly" in verdict_bar.headline_label.plain_text
    assert verdict_bar.guess_link.isVisible()
    columns_section.toggle_input("b")
    assert session.settings.inputs == ("c",)
    set_target(session, "b")
    wait_until_idle()
    assert not verdict_bar.guess_link.isVisible()
