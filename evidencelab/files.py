"""Atomic file output."""

import os
import secrets
import shutil
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from evidencelab.errors import InputError
from evidencelab.history.output_guard import check_output_path


def write_file(
    path: str | Path, content: bytes | str, *, allow_inactive_history: bool = False
) -> Path:
    """Write all of `content` (text as UTF-8), or raise InputError and leave `path` as it was.

    Every output goes through here, so that `check_output_path` guards them all.
    """
    check_output_path(Path(path).expanduser(), allow_inactive_history)
    # Following links first replaces the file that a link points to, and keeps the link.
    target = Path(os.path.realpath(Path(path).expanduser()))
    temporary_path = target.parent / f".evidencelab-{secrets.token_hex(6)}.part"
    try:
        if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
            raise OSError(0, "it is read-only or not a regular file")
        with temporary_path.open("xb") as stream:
            if target.exists():
                shutil.copymode(target, temporary_path)
            stream.write(content.encode() if isinstance(content, str) else content)
            stream.flush()
            os.fsync(stream.fileno())
        temporary_path.replace(target)
    except OSError as error:
        reason = (error.strerror or str(error)).lower()
        raise InputError(f"Cannot write {path} ({reason}); choose another path.") from error
    finally:
        with suppress(OSError):
            temporary_path.unlink()
    return Path(path)


def get_extension(path: str | Path, extensions: Collection[str]) -> str:
    """Return the lower-case extension of `path`. Raises InputError unless it is in `extensions`."""
    extension = Path(path).suffix.lower().removeprefix(".")
    if extension not in extensions:
        *leading, last = (f".{name}" for name in extensions)
        extension_list = " or ".join(filter(None, [", ".join(leading), last]))
        raise InputError(
            f"Cannot infer the output format of {path}; end its name in {extension_list}."
        )
    return extension
