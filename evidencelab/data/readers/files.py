"""File reading and decompression."""

import bz2
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from evidencelab.data.parsing import limits
from evidencelab.data.tokens import quote_text
from evidencelab.errors import InputError

_DECOMPRESSORS: dict[str, tuple[bytes, Callable[[Any], Any]]] = {
    "gzip": (rb"\x1f\x8b", gzip.open),
    "bzip2": (rb"BZh[1-9]1AY&SY", bz2.open),
    "xz": (rb"\xfd7zXZ\x00", lzma.open),
}


def read_bytes(path: Path, max_bytes: int | None = None) -> bytes:
    """Return the decompressed content of `path`, or its first `max_bytes` bytes.

    Raises InputError if the file is missing, unreadable, corrupt or too large.
    """
    compression = None
    try:
        if path.is_dir():
            raise InputError(f"{quote_text(path.name)} is a directory; choose a file in it.")
        limits.check_size(path.stat().st_size)
        with path.open("rb") as file:
            compression = _detect_compression(file.peek(10))
            stream = _DECOMPRESSORS[compression][1](file) if compression else file
            if max_bytes:
                return bytes(stream.read(max_bytes))
            if stream is file and path.is_file():
                return path.read_bytes()
            content = io.BytesIO()
            while block := stream.read(1 << 24):
                limits.check_size(content.tell() + len(block))
                content.write(block)
            return content.getvalue()
    except FileNotFoundError:
        raise InputError(f"There is no file “{path}”; check its name and directory.") from None
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        # The decompressors raise OSError without an errno.
        if isinstance(error, OSError) and error.errno:
            raise InputError(
                f"{quote_text(path.name)} cannot be read ({error.strerror}); "
                "check its permissions, and close any program that has it open."
            ) from None
        raise InputError(
            f"The {compression} file is damaged or truncated; get a new copy."
        ) from None


def is_uncompressed_file(path: Path) -> bool:
    """Whether `path` is a regular, uncompressed file, so that pandas can read it directly."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return _detect_compression(file.read(10)) is None


def _detect_compression(head: bytes) -> str | None:
    matches = (name for name, (signature, _) in _DECOMPRESSORS.items() if re.match(signature, head))
    return next(matches, None)
