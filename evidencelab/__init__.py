"""Which model do my data support, and how sure can I be?"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from evidencelab.errors import InputError

__version__ = "0.2.0"
__all__ = ["History", "InputError", "compare", "example", "fit", "load", "subsets"]

if TYPE_CHECKING:
    from evidencelab.api.comparison import compare
    from evidencelab.api.fit import fit
    from evidencelab.api.history import History
    from evidencelab.api.subsets import subsets
    from evidencelab.api.tables import example, load

# Imported on first use, so that the window and `--help` do not wait for SciPy and pandas.
_API_MODULES = {
    "compare": "comparison",
    "example": "tables",
    "fit": "fit",
    "load": "tables",
    "subsets": "subsets",
    "History": "history",
}


def __getattr__(name: str) -> Any:
    if name not in _API_MODULES:
        raise AttributeError(f"module 'evidencelab' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"evidencelab.api.{_API_MODULES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
