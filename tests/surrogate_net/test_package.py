import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.slow
def test_no_module_imports_the_solver():
    script = (
        "import importlib, pkgutil, sys, surrogate_net\n"
        "for module in pkgutil.walk_packages(surrogate_net.__path__, 'surrogate_net.'):\n"
        "    importlib.import_module(module.name)\n"
        "sys.exit('solver' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[2]).returncode == 0
