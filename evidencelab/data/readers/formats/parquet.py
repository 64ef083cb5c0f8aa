"""Apache Parquet files."""

import pandas as pd

from evidencelab.data.parsing import limits
from evidencelab.data.readers.formats.source import TypedSource
from evidencelab.data.table import ImportSettings
from evidencelab.errors import InputError


def read_parquet(data: bytes, _settings: ImportSettings, max_rows: int | None) -> TypedSource:
    try:
        import pyarrow as pa
        import pyarrow.parquet as pq
    except ImportError:
        raise InputError("Reading Parquet needs pyarrow; run: pip install pyarrow") from None
    file = pq.ParquetFile(pa.BufferReader(data))
    metadata = file.metadata
    limits.check_shape(metadata.num_rows, metadata.num_columns)
    groups = range(metadata.num_row_groups)
    limits.check_size(sum(metadata.row_group(group).total_byte_size for group in groups))
    rows = next(file.iter_batches(max_rows)) if max_rows and metadata.num_rows else file.read()
    frame = rows.to_pandas()
    index_is_data = any(frame.index.names) or isinstance(frame.index, pd.DatetimeIndex)
    return TypedSource(frame.reset_index(allow_duplicates=True) if index_is_data else frame)
