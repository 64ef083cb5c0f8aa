"""Create .venv, install EvidenceLab into it, and install Qt's missing system libraries."""

import argparse
import ctypes
import hashlib
import importlib.util
import os
import shlex
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
ENVIRONMENT = ROOT / ".venv"
MIN_PYTHON = (3, 14)
# Later Pythons may have no wheels for the pinned versions, and get the newest libraries instead.
MAX_PINNED_PYTHON = (3, 15)
# In the order of the columns of system-libraries.txt.
INSTALLERS = {
    "apt-get": ["install", "-y", "--no-install-recommends"],
    "dnf": ["install", "-y"],
    "pacman": ["-S", "--needed", "--noconfirm"],
}


def is_library_present(library):
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True


def find_missing_libraries(window):
    lines = (ROOT / "packaging" / "system-libraries.txt").read_text().splitlines()
    rows = [line.split() for line in lines if line and not line.startswith("#")]
    return [
        row[1:] for row in rows if (window or row[0] == "always") and not is_library_present(row[1])
    ]


def find_missing_debian_extras(peers):
    packages = [] if importlib.util.find_spec("ensurepip") else ["python3-venv"]
    if not any(Path("/usr/share/fonts").rglob("*.[ot]tf")):
        packages.append("fonts-dejavu-core")
    for package in ("r-cran-mgcv", "r-cran-bms", "r-cran-lme4", "xvfb", "xauth") if peers else ():
        if subprocess.run(["dpkg", "-s", package], capture_output=True).returncode:
            packages.append(package)
    return packages


def install_system_packages(window, peers):
    """Install as root or through password-less sudo; otherwise stop with the exact command."""
    missing = find_missing_libraries(window)
    manager = next((name for name in INSTALLERS if shutil.which(name)), None)
    if manager is None:
        if missing:
            sys.exit("Please install these libraries: " + " ".join(row[0] for row in missing))
        return
    packages = sorted({row[1 + list(INSTALLERS).index(manager)] for row in missing})
    commands = []
    if manager == "apt-get":
        packages += find_missing_debian_extras(peers)
        commands.append([manager, "update", "-qq"])
    if not packages:
        return
    commands.append([manager, *INSTALLERS[manager], *packages])
    prefix = [] if os.geteuid() == 0 else ["sudo", "-n"]
    environment = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
    if not prefix or shutil.which("sudo"):
        statuses = [
            subprocess.run(prefix + command, env=environment).returncode for command in commands
        ]
        if statuses[-1] == 0:
            return
    manual_command = " && ".join(shlex.join(["sudo", *command]) for command in commands)
    sys.exit(
        f"Some system packages are missing. Run this, then try again:\n\n    {manual_command}\n"
    )


def install_project(extra):
    """Install the project with `extra`, unless it is installed from the same requirements."""
    files = (ROOT / "pyproject.toml", ROOT / "constraints.txt")
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()
    stamp, python = ENVIRONMENT / f"installed-{extra or 'core'}", ENVIRONMENT / "bin" / "python"
    # The versioned name of pip is absent if another Python created the environment.
    if not (ENVIRONMENT / "bin" / "pip{}.{}".format(*sys.version_info)).exists():
        venv.create(ENVIRONMENT, clear=True, with_pip=True, symlinks=True)
    if python.exists() and stamp.exists() and stamp.read_text() == digest:
        return
    print("Installing EvidenceLab and its libraries into .venv ...", flush=True)
    project = f".[{extra}]" if extra else "."
    constraint_options = (
        ["-c", "constraints.txt"] if sys.version_info[:2] <= MAX_PINNED_PYTHON else []
    )
    command = [
        python,
        "-m",
        "pip",
        "install",
        "-q",
        "--prefer-binary",
        *constraint_options,
        "-e",
        project,
    ]
    if subprocess.run(command, cwd=ROOT).returncode:
        sys.exit("pip could not install the libraries; its message is above.")
    # pip compiles what it copies, but not an editable project, whose first start would be slow.
    subprocess.run([python, "-m", "compileall", "-q", "evidencelab"], cwd=ROOT)
    stamp.write_text(digest)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--extra", default="", help="an extra of pyproject.toml")
    parser.add_argument("--window", action="store_true", help="also what a real window needs")
    parser.add_argument("--peers", action="store_true", help="also R and Xvfb, for the benchmarks")
    arguments = parser.parse_args()
    if sys.version_info < MIN_PYTHON:
        sys.exit("EvidenceLab needs Python 3.14 or later; try: make PYTHON=python3.14 run")
    if sys.platform == "linux":
        install_system_packages(arguments.window, arguments.peers)
    install_project(arguments.extra)


if __name__ == "__main__":
    main()
