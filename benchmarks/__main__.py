"""Run the named benchmarks or packages of them (default: all), each in a separate process."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent
VIRTUAL_SCREEN = ("xvfb-run", "-a", "-s", "-screen 0 1920x1080x24")


def find_benchmarks():
    """List the dotted names of the modules that can be run as scripts."""
    return [
        ".".join(path.relative_to(ROOT).with_suffix("").parts)
        for path in sorted(ROOT.rglob("[!_]*.py"))
        if 'if __name__ == "__main__":' in path.read_text(encoding="utf-8")
    ]


def select_benchmarks(available, name):
    return [module for module in available if f"{module}.".startswith(f"{name}.")]


def main(names):
    available = find_benchmarks()
    if unknown := [name for name in names if not select_benchmarks(available, name)]:
        return f"There is no benchmark {unknown[0]}; try {', '.join(available)}."
    selected = [module for name in names for module in select_benchmarks(available, name)]
    has_screen = sys.platform != "linux" or os.environ.get("DISPLAY")
    failed = []
    for name in selected or available:
        print(f"\n## {name}\n", flush=True)
        screen = VIRTUAL_SCREEN if name.startswith("window.") and not has_screen else ()
        if subprocess.run([*screen, sys.executable, "-m", f"benchmarks.{name}"]).returncode:
            failed.append(name)
    return f"These failed: {', '.join(failed)}." if failed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
