"""NumPy's .npy arrays. An array of Python objects is a pickle, and is refused."""

import io
import math

import numpy as np
import pandas as pd

from evidencelab.data.parsing import limits
from evidencelab.data.readers.formats.source import TypedSource, describe_skipped_columns
from evidencelab.data.table import ImportSettings
from evidencelab.errors import InputError

_SUPPORTED_DTYPE_KINDS = "biufMmSU"


def read_npy(data: bytes, _settings: ImportSettings, max_rows: int | None) -> TypedSource:
    stream = io.BytesIO(data)
    is_version_1 = np.lib.format.read_magic(stream)[0] == 1
    read_header = (
        np.lib.format.read_array_header_1_0 if is_version_1 else np.lib.format.read_array_header_2_0
    )
    shape, _, dtype = read_header(stream)
    if dtype.hasobject:
        raise InputError(
            "The array holds pickled Python objects, which can run code when they are loaded; "
            "save it with a numeric or structured dtype."
        )
    if len(shape) not in ((1,) if dtype.names else (1, 2)):
        raise InputError(f"The array has shape {shape}; save one with rows and columns only.")
    if not dtype.names and dtype.kind not in _SUPPORTED_DTYPE_KINDS:
        raise InputError(f"The array has dtype {dtype}; save one of real numbers, dates or text.")
    limits.check_shape(shape[0], len(dtype.names) if dtype.names else math.prod(shape[1:]))
    limits.check_size(math.prod(shape) * max(dtype.itemsize, 8))
    if math.prod(shape) * dtype.itemsize > len(data) - stream.tell():
        raise EOFError
    array = np.load(io.BytesIO(data), allow_pickle=False)[:max_rows]
    if array.dtype.names:
        columns = {name: array[name] for name in array.dtype.names}
    else:
        vectors = array.T if array.ndim == 2 else [array]
        columns = {f"column {number}": vector for number, vector in enumerate(vectors, 1)}
    supported = {
        name: np.strings.decode(vector, errors="replace")
        if vector.dtype.kind == "S"
        else vector.astype(vector.dtype.newbyteorder("="))
        for name, vector in columns.items()
        if vector.ndim == 1 and vector.dtype.kind in _SUPPORTED_DTYPE_KINDS
    }
    notes = describe_skipped_columns([name for name in columns if name not in supported])
    return TypedSource(pd.DataFrame(supported, copy=False), notes)
