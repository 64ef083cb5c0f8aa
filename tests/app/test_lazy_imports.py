from pkgutil import resolve_name

from evidencelab.app import lazy_imports


def test_resolves_every_lazy_import():
    module_names = [
        *lazy_imports.WORKER_MODULES,
        *lazy_imports.LIBRARY_MODULES,
        *lazy_imports.WINDOW_MODULES,
        lazy_imports.HISTORY_MODULE,
    ]
    assert [resolve_name(name).__name__ for name in module_names] == module_names
    for name in (*lazy_imports.TAB_CLASSES.values(), *lazy_imports.EXPORT_FUNCTIONS.values()):
        assert callable(resolve_name(name))
