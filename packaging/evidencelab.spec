# PyInstaller: a folder that runs without Python, with one program for the terminal and one without.
import sys
from pathlib import Path

from PyInstaller.utils.hooks import collect_submodules, copy_metadata

root = Path(SPECPATH).parent
migrations = root / "evidencelab" / "history" / "migrations"  # Alembic reads these as files
analysis = Analysis(
    [str(root / "evidencelab" / "__main__.py")],
    pathex=[str(root)],
    datas=[
        (str(root / "evidencelab" / "resources"), "evidencelab/resources"),
        (str(migrations), str(migrations.relative_to(root))),
        (str(root / "LICENSE"), "."),
        # xarray, which rdata imports, reads these versions at import.
        *copy_metadata("xarray"),
        *copy_metadata("numpy"),
    ],
    # Workers are sent functions by name, and the file renderers are chosen by name.
    hiddenimports=[
        *collect_submodules("evidencelab", lambda name: "sklearn" not in name),
        *collect_submodules("chardet"),
        *collect_submodules("pyreadstat"),  # Its compiled modules import the others.
        *(f"matplotlib.backends.backend_{name}" for name in ("agg", "pdf", "svg")),
    ],
    # python-docx reaches its templates by a path through its own source folders.
    module_collection_mode={"docx": "pyz+py"},
    excludes=["tkinter", "IPython", "pytest", "sklearn", "statsmodels", "mypy", "GPy"],
)
archive = PYZ(analysis.pure)
icon = None if sys.platform == "linux" else str(root / "evidencelab" / "resources" / "icon.png")
programs = [
    EXE(archive, analysis.scripts, exclude_binaries=True, name=name, console=console, icon=icon)
    for name, console in (("evidencelab", True), ("evidencelab-gui", False))
]
COLLECT(*programs, analysis.binaries, analysis.datas, name="evidencelab")
