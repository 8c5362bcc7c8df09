import subprocess
import sys


def python(script):
    return subprocess.check_output([sys.executable, "-c", script], text=True).strip()


def test_imports_point_one_way():
    script = (
        "from importlinter.cli import lint_imports; raise SystemExit(lint_imports(no_cache=True))"
    )
    assert "1 kept, 0 broken" in python(script)


def test_the_command_line_starts_without_the_heavy_libraries():
    assert (
        python("import sys, kljax.cli; print({'jax', 'sklearn', 'numpy'} & set(sys.modules))")
        == "set()"
    )


def test_importing_starts_no_backend_and_changes_no_setting():
    script = """
import jax
before = dict(jax.config.values)
from kljax import *
from kljax.core import *
from jax._src.xla_bridge import backends_are_initialized
print(backends_are_initialized(), [key for key in before if before[key] != jax.config.values[key]])
"""
    assert python(script) == "False []"
