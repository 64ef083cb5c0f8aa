"""The data files that this process has used as input, which `write_file` must not replace."""

import os

_paths: set[str] = set()


def register_input_file(path: str | os.PathLike[str] | None) -> None:
    """Protect `path` until the process exits. None, for data without a file, is ignored."""
    if path:
        _paths.add(os.path.abspath(os.path.expanduser(path)))


def get_input_files() -> set[str]:
    return _paths.copy()
