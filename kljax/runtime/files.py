"""Write files whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from platformdirs import user_cache_dir

from kljax.errors import InputError

PathLike = str | os.PathLike[str]


def cache_folder() -> Path:
    """KLJAX_CACHE, or else the user's own cache folder."""
    return Path(os.environ.get("KLJAX_CACHE") or user_cache_dir("kljax"))


def check_writable(path: PathLike) -> None:
    """Raise now, rather than after long work, if nothing can be written at `path`."""
    target = Path(path)
    if target.is_dir():
        raise InputError(f"Cannot write {target}: it is a folder. Give a file name.")
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {target}: the folder {target.parent} does not exist.")


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Give a scratch path that takes the place of `path` only if the block succeeds."""
    check_writable(path)
    if Path(path).exists() and not Path(path).is_file():
        yield Path(path)  # A pipe or a device, such as /dev/stdout, must stay what it is.
        return
    target = Path(path).resolve()
    scratch = target.with_name(f".{secrets.token_hex(8)}.part")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            scratch.chmod(target.stat().st_mode)
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: PathLike, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", errors="backslashreplace", newline="")
