"""The registry of file formats. Importing it imports no reader and no third-party library."""

import re
import warnings
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING

from evidencelab.data.table import ImportSettings
from evidencelab.errors import InputError

if TYPE_CHECKING:
    from evidencelab.data.readers.formats.source import TypedSource
    from evidencelab.data.readers.raw_grid import RawGrid

SIGNATURE_BYTES = 1 << 18
"""The number of leading bytes that are matched against the signatures."""


@dataclass(frozen=True)
class FileFormat:
    name: str
    extensions: tuple[str, ...]
    """Used only by file dialogs."""
    signature: bytes
    """A regular expression that matches the start of the decompressed content."""
    reader: str
    """The reader's `module:function`, relative to `evidencelab.data.readers`."""

    def read_source(
        self, data: bytes, settings: ImportSettings, max_rows: int | None
    ) -> RawGrid | TypedSource:
        """Parse `data`; a reader may stop after `max_rows`. Raises InputError if it is invalid."""
        module, function = self.reader.split(":")
        read = getattr(import_module(f"evidencelab.data.readers.{module}"), function)
        try:
            with warnings.catch_warnings(action="ignore"):
                source: RawGrid | TypedSource = read(data, settings, max_rows)
        except InputError, ImportError, MemoryError:
            raise
        except Exception as error:  # The parsers raise arbitrary exception types on corrupt input.
            raise InputError(
                f"The {self.name} file is damaged or truncated; get a new copy, or save it as CSV."
            ) from error
        return source


_BOM = rb"(?:\xef\xbb\xbf)?"
_HAS_NUL = rb"(?=[^\0]{0,1000}\0)"
FORMATS = (
    FileFormat(
        "workbook",
        ("xlsx", "xlsm", "xls", "ods"),
        rb"PK\x03\x04|\xd0\xcf\x11\xe0",
        "workbook:read_workbook",
    ),
    FileFormat("Parquet", ("parquet",), rb"PAR1" + _HAS_NUL, "formats.parquet:read_parquet"),
    FileFormat("SPSS", ("sav", "zsav"), rb"\$FL[23]@\(#\)", "formats.readstat:read_spss"),
    FileFormat(
        "Stata",
        ("dta",),
        rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01" + _HAS_NUL,
        "formats.readstat:read_stata",
    ),
    FileFormat("SAS", ("sas7bdat",), rb"\0{12}\xc2\xea\x81\x60", "formats.readstat:read_sas"),
    FileFormat(
        "SAS transport",
        ("xpt",),
        rb"HEADER RECORD\*{7}LIB",
        "formats.readstat:read_sas_transport",
    ),
    FileFormat(
        "R",
        ("rds", "RData", "rdata", "rda"),
        rb"RD[XAB][23]\r?\n[XAB]\r?\n|X\n\0\0\0[\2\3]|B\n[\2\3]\0\0\0|A\r?\n[23]\r?\n\d{6}\r?\n\d{6}\r?\n",
        "formats.r_data:read_r_data",
    ),
    FileFormat("NumPy", ("npy",), rb"\x93NUMPY", "formats.npy:read_npy"),
    FileFormat(
        "Prism",
        ("pzfx",),
        _BOM + rb"\s*(?:<\?[^>]*>\s*|<!--[^>]*>\s*)*+<(?:!DOCTYPE )?GraphPadPrismFile",
        "formats.prism:read_prism",
    ),
    FileFormat(
        "ARFF",
        ("arff",),
        _BOM + rb"(?:\s*+%[^\r\n]*+)*+\s*+@(?i:relation)\s",
        "formats.arff:read_arff",
    ),
    FileFormat(
        "JSON",
        ("json", "jsonl", "ndjson"),
        # The lookahead excludes delimited text below one line of JSON metadata.
        _BOM + rb'\s*+(?:\[\s*+(?:\{\s*+["}]|\[\s*+["\d\-n]|\]\s*+\Z)'
        rb'|(?!\{[^\n]*\}\r?\n[\w#])\{\s*+"(?:[^"\\]|\\.)*+"\s*+:)',
        "formats.json_records:read_json",
    ),
)
TEXT_EXTENSIONS = ("csv", "tsv", "txt", "dat")
COMPRESSED_EXTENSIONS = ("gz", "bz2", "xz")


def detect_format(data: bytes) -> FileFormat | None:
    """Return the format whose signature starts `data`, or None for delimited or spaced text."""
    head = data[:SIGNATURE_BYTES]
    return next((entry for entry in FORMATS if re.match(entry.signature, head)), None)


def list_extensions() -> list[str]:
    registered = (extension for entry in FORMATS for extension in entry.extensions)
    return [*TEXT_EXTENSIONS, *registered, *COMPRESSED_EXTENSIONS]
