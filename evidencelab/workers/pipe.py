"""Interprocess transfer of values, with out-of-band array buffers."""

import pickle
from typing import Any


def send_value(connection: Any, value: Any) -> None:
    """Send `value`. Array buffers are sent without a copy, which would hold the GIL."""
    buffers: list[pickle.PickleBuffer] = []
    header = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
    views = [buffer.raw() for buffer in buffers]
    connection.send((header, [view.nbytes for view in views]))
    for view in views:
        connection.send_bytes(view)


def receive_value(connection: Any) -> Any:
    header, sizes = connection.recv()
    buffers = [bytearray(size) for size in sizes]
    for buffer in buffers:
        connection.recv_bytes_into(buffer)
    return pickle.loads(header, buffers=buffers)
