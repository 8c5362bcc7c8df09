import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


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


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name
)
def test_links_and_named_tests_exist(page):
    text = page.read_text(encoding="utf-8")
    assert [
        link
        for link in re.findall(r"\]\((?!http)([^)#]+)", text)
        if not (page.parent / link).exists()
    ] == []
    tests = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("tests/**/test_*.py"))
    assert [name for name in re.findall(r"`(test_\w+)`", text) if f"def {name}(" not in tests] == []
