"""Fetch the small research data sets from their owners."""

import hashlib
import tempfile
import zipfile
from pathlib import Path

from kljax.data.benchmarks import read_benchmark
from kljax.data.dataset import Dataset
from kljax.data.sources import SOURCES, Source, find_source
from kljax.errors import InputError
from kljax.runtime.files import PathLike
from kljax.runtime.progress import progress_bar

MOST_UNPACKED_BYTES = 2 * 10**9


def download(name: str | Source, folder: PathLike = ".") -> tuple[Path, str]:
    """Fetch a research data set from its owners, and check its images against a recorded digest.

    A copy that is already there and passes the check is left as it is. If the fetched images fail
    it, nothing is unpacked: the archive is kept in `folder`, and `InputError` says so.

    Args:
        name: "VIPeR", "CAVIAR4REID" or "3DPeS".
        folder: where to put it. It goes in a subfolder of its name.

    Returns:
        The data set's folder, and the paper to cite.

    Example:
        >>> import kljax
        >>> folder, citation = kljax.download("VIPeR", "data")  # doctest: +SKIP
    """
    source = name if isinstance(name, Source) else find_source(name)
    if source is None:
        offered = ", ".join(source.name for source in SOURCES if source.digest)
        raise InputError(f"Unknown data set {name!r}. These can be downloaded: {offered}.")
    if source.digest is None:
        raise InputError(f"kljax does not download {source.name}. {source.where}.")
    target = Path(folder) / source.name
    if target.exists():
        if not _matches_digest(target, source):
            raise InputError(
                f"{target} exists, and does not match {source.name}'s digest. Move it away."
            )
        return target, source.citation

    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".") as scratch:
        archive, unpacked = _fetch(source, Path(scratch), target)
        places = [unpacked, *(path for path in sorted(unpacked.iterdir()) if path.is_dir())]
        sound = [place for place in places if _matches_digest(place, source)]
        if not sound:
            raise InputError(
                f"The images from {source.where} do not match {source.name}'s digest. That digest "
                "came from another copy, so the archive may still be right. It is kept as "
                f"{_keep_archive(archive, target)}. If you trust it, unpack it as {target}."
            )
        sound[-1].rename(target)
    return target, source.citation


def images_digest(data: Dataset) -> str:
    """SHA-256 over the images' names and bytes, so that it survives a repacked archive."""
    digest = hashlib.sha256()
    for name, path in zip(data.names, data.files, strict=True):
        digest.update(name.encode() + hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()


def _matches_digest(folder: Path, source: Source) -> bool:
    try:
        data = read_benchmark(folder)
    except InputError:  # Its files are named or laid out otherwise.
        return False
    return data is not None and images_digest(data) == source.digest


def _keep_archive(archive: Path, target: Path) -> Path:
    """Move the archive beside `target`, named by its bytes so that it replaces no other file."""
    with archive.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return archive.replace(target.with_name(f"{target.name}-{digest[:12]}.zip"))


def _fetch(source: Source, scratch: Path, target: Path) -> tuple[Path, Path]:
    """The archive, and the folder that it was unpacked in."""
    import pooch  # It takes a while to import, and only this needs it.

    archive, unpacked = scratch / "archive.zip", scratch / "unpacked"
    unpacked.mkdir()
    try:
        with progress_bar(f"Downloading {source.name}"):
            pooch.HTTPDownloader(timeout=60)(source.where, str(archive), None)
        with zipfile.ZipFile(archive) as packed:
            if sum(member.file_size for member in packed.infolist()) > MOST_UNPACKED_BYTES:
                raise zipfile.BadZipFile("the archive is far too large")
            packed.extractall(unpacked)
    except (OSError, zipfile.BadZipFile) as error:
        raise InputError(
            f"Could not fetch {source.where}: {error}. If the link has died, get {source.name} "
            f"from its owners and unpack it as {target}."
        ) from None
    return archive, unpacked
