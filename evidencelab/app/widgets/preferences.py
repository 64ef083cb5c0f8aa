"""User preferences, persisted with `QSettings`."""

from typing import Any, cast, get_args

from PySide6.QtCore import QByteArray, QSettings

from evidencelab.app.widgets.text_scale import TEXT_SCALES
from evidencelab.app.widgets.theme import ThemeMode

MAX_RECENT_FILES = 8


def set_preference(key: str, value: Any) -> None:
    QSettings().setValue(f"window/{key}", value)


def get_preference[Value](key: str, default: Value) -> Value:
    """Return the value of `key` converted to the type of `default`, or `default` if it is unset."""
    return cast(Value, QSettings().value(f"window/{key}", default, type(default)))


def get_geometry() -> QByteArray:
    return get_preference("geometry", QByteArray())


def get_theme_mode() -> ThemeMode:
    mode = get_preference("theme", "system")
    return cast(ThemeMode, mode) if mode in get_args(ThemeMode.__value__) else "system"


def get_text_scale() -> float:
    text_scale = get_preference("text_scale", 1.0)
    return text_scale if text_scale in TEXT_SCALES else 1.0


def get_recent_files() -> list[str]:
    paths: list[object] = get_preference("recent", [])
    return [path for path in paths if isinstance(path, str) and path]


def add_recent_file(path: str) -> None:
    set_preference("recent", list(dict.fromkeys([path, *get_recent_files()]))[:MAX_RECENT_FILES])
