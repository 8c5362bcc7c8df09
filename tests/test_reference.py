"""Every public name is documented in its docstring, and docs/api.md shows those docstrings."""

import inspect

import pytest

import kljax
from experiments import docs, reference

PUBLIC = reference.public_names()
DOCUMENTED = PUBLIC | {
    f"{name}.{key}": member
    for name, value in PUBLIC.items()
    for key, member in reference.members(value).items()
}


@pytest.mark.parametrize("name", DOCUMENTED)
def test_a_docstring_names_every_parameter_and_has_an_example(name):
    value = DOCUMENTED[name]
    assert inspect.getdoc(value)
    if reference.is_property(value):
        return
    sections = reference.sections(value)
    entries = reference.ENTRY.findall(f"{sections.get('Args')}\n{sections.get('Attributes')}")
    named = {word.lstrip("*") for names, _ in entries for word in names.split(", ")}
    assert {parameter.name for parameter in reference.parameters(value) or []} - named == set()
    example = sections.get("Example", "")
    assert example.startswith((">>> import ", ">>> from ")), "An example starts with its imports."
    assert "+SKIP" not in example or name == "download"


def test_the_reference_is_up_to_date():
    page = docs.REFERENCE.read_text(encoding="utf-8")
    is_current = reference.with_reference(page) == page
    assert is_current, "Run `python -m experiments.docs`."


def test_a_public_name_without_a_topic_is_refused(monkeypatch):
    monkeypatch.setattr(kljax, "novelty", len, raising=False)
    monkeypatch.setattr(kljax, "__all__", [*kljax.__all__, "novelty"])
    with pytest.raises(LookupError, match="no place for novelty"):
        reference.with_reference(docs.REFERENCE.read_text(encoding="utf-8"))
