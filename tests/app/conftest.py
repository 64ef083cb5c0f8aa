import multiprocessing

import pytest

from evidencelab.app.state.dispatcher import Dispatcher
from evidencelab.app.state.gc_timer import GarbageCollectionTimer
from evidencelab.app.state.session import Session


@pytest.fixture(scope="module", autouse=True)
def gc_timer(qapp):
    """Collect garbage on the GUI thread only, as the application does."""
    gc_timer = GarbageCollectionTimer(qapp)
    yield
    gc_timer.close()


@pytest.fixture(scope="module", autouse=True)
def clipboard(qapp):
    """Clear the clipboard: offscreen, Qt frees its data after interpreter exit and crashes."""
    yield
    qapp.clipboard().clear()


@pytest.fixture(scope="module")
def dispatcher(qapp):
    """Real worker processes, shared by the tests of one module."""
    existing_children = set(multiprocessing.active_children())
    dispatcher = Dispatcher()
    yield dispatcher
    dispatcher.close()
    assert set(multiprocessing.active_children()) <= existing_children


@pytest.fixture
def session(dispatcher):
    session = Session(dispatcher)
    yield session
    session.stop_study()
    dispatcher.cancel_all_jobs()


@pytest.fixture
def wait_until_idle(qtbot, session):
    """Wait until the study and every pending job have finished."""

    def wait_for_session():
        qtbot.waitUntil(lambda: not session.is_busy and session.dispatcher.is_idle, timeout=120_000)

    return wait_for_session
