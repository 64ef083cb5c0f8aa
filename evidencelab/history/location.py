"""The history path, and detection of history files by header, without SQLAlchemy."""

import os
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from weakref import WeakKeyDictionary

from evidencelab.errors import InputError

APPLICATION_ID = int.from_bytes(b"EvLb")
SUFFIX = ".sqlite"
_SQLITE = b"SQLite format 3\0"

# On POSIX, closing any handle on a file drops all of this process's locks on it. So the header of
# a file is never read while SQLite has it open here.
_lock = threading.RLock()
_in_use: Counter[tuple[int, int]] = Counter()
_open_histories: WeakKeyDictionary[object, Path] = WeakKeyDictionary()


class HistoryError(InputError):
    """A history file cannot be read or written."""


def get_default_path() -> Path:
    if configured_path := os.environ.get("EVIDENCELAB_HISTORY"):
        return Path(configured_path).expanduser().absolute()
    from platformdirs import user_data_path

    return user_data_path("EvidenceLab", appauthor=False) / f"history{SUFFIX}"


def is_history_file(path: str | os.PathLike[str]) -> bool:
    try:
        with _lock:
            return bool(_in_use[_get_inode(path)]) or _is_history_header(_read_header(path))
    except OSError:
        return False


def is_same_file(first_path: str | Path, second_path: str | Path) -> bool:
    """Compare by device and inode, or by resolved path if either file is inaccessible."""
    try:
        return os.path.samefile(first_path, second_path)
    except OSError:
        return os.path.realpath(first_path) == os.path.realpath(second_path)
    except ValueError:  # a stored path with a null byte
        return False


def register_open_history(owner: object, path: Path) -> None:
    """List `path` in `get_open_histories` for the lifetime of `owner`."""
    with _lock:
        _open_histories[owner] = path


def get_open_histories() -> set[Path]:
    with _lock:
        return set(_open_histories.values())


def create_private_file(path: Path) -> None:
    """Create an empty file with mode 0o600, unless `path` exists."""
    path = Path(os.path.realpath(path))
    with _lock:
        if not path.exists():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.touch(mode=0o600)


@contextmanager
def mark_in_use(path: Path) -> Iterator[None]:
    """Mark `path` as open in SQLite. Raises HistoryError unless it is a history or is empty."""
    with _lock:
        inode = _get_inode(path)
        if not (
            _in_use[inode]
            or _is_history_header(header := _read_header(path))
            or _is_unused_header(header)
        ):
            raise HistoryError(
                f"{path} is not an EvidenceLab history, and was left untouched; use another file."
            )
        _in_use[inode] += 1
    try:
        yield
    finally:
        with _lock:
            _in_use.subtract([inode])


def _get_inode(path: str | os.PathLike[str]) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_dev, status.st_ino


def _read_header(path: str | os.PathLike[str]) -> bytes:
    if not os.path.isfile(path):
        raise OSError(0, "it is not a regular file")
    with open(path, "rb") as stream:
        return stream.read(72)


def _is_history_header(header: bytes) -> bool:
    return header.startswith(_SQLITE) and header[68:] == APPLICATION_ID.to_bytes(4)


def _is_unused_header(header: bytes) -> bool:
    """Whether the file is empty, or a new database with no schema or application ID."""
    header_fields = header[40:44] + header[60:64] + header[68:]
    return not header or (
        header.startswith(_SQLITE) and header[18:19] == b"\1" and not any(header_fields)
    )
