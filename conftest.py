"""Fixtures for the tests and for the docstrings' examples alike."""

from pathlib import Path

import pytest

from tests.references.dinov2 import write_model


@pytest.fixture(scope="session")
def tiny_dinov2(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return write_model(tmp_path_factory.mktemp("dinov2"))


@pytest.fixture(autouse=True)
def nothing_is_downloaded(tiny_dinov2: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    """The default features get tiny random weights, unless a test asks for `real_dinov2`."""
    monkeypatch.setenv("KLJAX_DINOV2", str(tiny_dinov2))


@pytest.fixture(autouse=True)
def private_cache(
    tmp_path_factory: pytest.TempPathFactory, monkeypatch: pytest.MonkeyPatch
) -> Path:
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("KLJAX_CACHE", str(folder))
    return folder


@pytest.fixture(autouse=True)
def examples_write_to_a_scratch_folder(
    request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch
) -> None:
    if isinstance(request.node, pytest.DoctestItem):
        monkeypatch.chdir(request.getfixturevalue("tmp_path"))
