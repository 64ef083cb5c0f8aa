import subprocess
import sys

SCRIPT = """
import sys
import evidencelab.cli.main
assert "typer" not in sys.modules, "the window and its workers do not need the parser"
from evidencelab.deferred_imports import defer_numpy_modules
defer_numpy_modules()
import numpy, scipy.special
assert "numpy.testing" not in sys.modules
numpy.testing.assert_equal(1, 1)
assert numpy.testing is sys.modules["numpy.testing"]
"""


def test_deferred_modules_load_on_first_use_only():
    completed = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert completed.returncode == 0, completed.stderr
