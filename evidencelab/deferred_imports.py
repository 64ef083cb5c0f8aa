"""Skipping imports that EvidenceLab's own processes never need. The Python API does not use it."""

import importlib
from types import ModuleType
from typing import Any

UNUSED_NUMPY_MODULES = ("testing", "f2py")


class _DeferredModule(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(importlib.import_module(self.__name__), name)


def defer_numpy_modules() -> None:
    """Import NumPy, with `UNUSED_NUMPY_MODULES` loaded on first use.

    SciPy copies every public attribute of NumPy, and `numpy.testing` imports pytest if it can.
    """
    import numpy

    for name in UNUSED_NUMPY_MODULES:
        vars(numpy).setdefault(name, _DeferredModule(f"numpy.{name}"))
