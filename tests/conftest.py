import os

import pytest
from hypothesis import settings
from PySide6.QtCore import QSettings

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


def pytest_configure(config):
    config.addinivalue_line("markers", "search: the default comparison includes the search")


@pytest.fixture(autouse=True)
def disable_search(request, monkeypatch):
    """Act as `search=False`, except under the `search` marker and in study/search."""
    is_search_test = request.path.parent.parts[-2:] == ("study", "search")
    if not (is_search_test or request.node.get_closest_marker("search")):
        monkeypatch.setattr("evidencelab.study.settings.Settings.is_search_enabled", False)


@pytest.fixture(autouse=True)
def history_path(tmp_path, monkeypatch):
    """Keep every test away from the user's own history."""
    path = tmp_path / "history.sqlite"
    monkeypatch.setenv("EVIDENCELAB_HISTORY", str(path))
    return path


@pytest.fixture(autouse=True)
def preferences_directory(tmp_path, monkeypatch):
    """Keep every test away from the user's own preferences."""
    directory = tmp_path / "preferences"
    monkeypatch.setenv("XDG_CONFIG_HOME", str(directory))
    QSettings.setDefaultFormat(QSettings.Format.IniFormat)
    for settings_format in (QSettings.Format.IniFormat, QSettings.Format.NativeFormat):
        QSettings.setPath(settings_format, QSettings.Scope.UserScope, str(directory))
    return directory
