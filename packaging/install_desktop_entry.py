"""Add EvidenceLab to this user's Linux menu. Run it with the Python that has EvidenceLab."""

import sysconfig
from importlib.resources import files
from pathlib import Path

from platformdirs import user_data_path

from evidencelab.files import write_file

program = Path(sysconfig.get_path("scripts")) / "evidencelab-gui"
entry = Path(__file__).with_name("evidencelab.desktop").read_text("utf-8")
contents = {
    "applications/evidencelab.desktop": entry.replace("=evidencelab-gui", f'="{program}"'),
    "icons/hicolor/scalable/apps/evidencelab.svg": (
        files("evidencelab.resources").joinpath("icon.svg").read_text("utf-8")
    ),
}
for name, content in contents.items():
    path = user_data_path() / name
    path.parent.mkdir(parents=True, exist_ok=True)
    print("Wrote", write_file(path, content))
