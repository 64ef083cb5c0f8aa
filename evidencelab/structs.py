"""Access to a stored record by its explicit keys, which no Python rename changes."""

from typing import Any

import msgspec


def to_keyed_dict(record: msgspec.Struct) -> dict[str, Any]:
    """Map each field's stored key to its value, in order, without converting nested records."""
    return dict(zip(record.__struct_encode_fields__, msgspec.structs.astuple(record), strict=True))
