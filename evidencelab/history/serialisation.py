"""JSON and zlib encoding of stored values, with size limits on decoding."""

import hashlib
import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec

from evidencelab.errors import InputError
from evidencelab.memory import require_memory

MAX_JSON_BYTES = 200_000_000
"""Applies separately to a result, a table description, and the total of a run's analyses."""
JSON_EXPANSION_FACTOR = 25
"""The maximum ratio of a decoded value's memory size to its JSON size."""

type Bytes = bytes | memoryview


class CorruptRecordError(Exception):
    """Stored content failed to decode or validate."""


@contextmanager
def translate_decode_errors() -> Iterator[None]:
    """Convert decoding errors to CorruptRecordError; InputError passes through."""
    try:
        yield
    except InputError:
        raise
    except (ValueError, TypeError, LookupError, OverflowError, RecursionError, zlib.error) as error:
        raise CorruptRecordError from error


def compute_digest(content: Bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def compress_bytes(content: Bytes) -> bytes:
    return zlib.compress(content, 6 if len(content) < 1_000_000 else 1)


def decompress_bytes(content: bytes, max_bytes: int = MAX_JSON_BYTES) -> bytes:
    """Decompress `content`. Raises CorruptRecordError if truncated or over `max_bytes`."""
    decompressor = zlib.decompressobj()
    decompressed = decompressor.decompress(content, max(max_bytes, 0) + 1)
    if not decompressor.eof or len(decompressed) > max_bytes:
        raise CorruptRecordError
    return decompressed


def to_json(value: Any) -> bytes:
    """Encode `value` as JSON, preserving the infinities that msgspec's encoder would lose."""
    text = json.dumps(msgspec.to_builtins(value), separators=(",", ":")).encode()
    check_json_size(len(text))
    return text


def from_json[Value](text: bytes | str, value_type: type[Value]) -> Value:
    """Decode `text` as `value_type`, ignoring unknown keys and defaulting missing ones."""
    require_memory(JSON_EXPANSION_FACTOR * len(text), "Opening this run", "close other programs")
    return msgspec.convert(json.loads(text), value_type, str_keys=True)


def check_json_size(size: int) -> None:
    if size > MAX_JSON_BYTES:
        raise InputError(
            f"The run's results exceed the history's limit of {MAX_JSON_BYTES / 1e6:g} MB; "
            "compare fewer models at a time."
        )


def remove_surrogates(text: str) -> str:
    """Replace the lone surrogates that represent undecodable bytes in paths and arguments."""
    return text.encode(errors="replace").decode()
