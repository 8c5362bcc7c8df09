"""What the scripts share: where data is found, and how numbers and figures are saved."""

import json
import platform
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure

import kljax
from kljax.workflows.results import MethodResult

SEED = 0
NOT_RUN = "not run"
FOLDERS = {"Market-1501": "Market-1501*", "ORL": "orl_faces"}


@dataclass
class Study:
    data_folder: Path | None
    output: Path
    quick: bool = False
    _results: dict[str, list[MethodResult]] = field(default_factory=dict)

    def data(self, name: str) -> kljax.Dataset | None:
        """A data set, if it is present. The quick mode makes up a small one."""
        if self.quick:
            return _made_up(name)
        found = sorted(self.data_folder.glob(FOLDERS.get(name, name))) if self.data_folder else []
        folders = [path for path in found if path.is_dir()]
        return kljax.load_data(folders[0]) if folders else None

    def trials(self, count: int) -> int:
        return 2 if self.quick else count

    def benchmark(
        self, data: kljax.Dataset, method: str, features: str | None, **settings: Any
    ) -> list[MethodResult]:
        """`kljax.benchmark` for one method, run once however many tables ask for it."""
        settings = {"trials": self.trials(10), "seed": SEED} | settings
        key = repr((data.name, method, features, sorted(settings.items())))
        if key not in self._results:
            self._results[key] = kljax.benchmark(data, method, features, **settings).results
        return self._results[key]

    def save(self, name: str, table: Sequence[Sequence[Any]] = (), **numbers: Any) -> None:
        """Write `name`.json. The docs show its `table`, whose first row is the heading."""
        libraries = ("kljax", "jax", "optax", "numpy", "scikit-learn", "pillow")
        versions = {"python": platform.python_version()} | {
            name: version(name) for name in libraries
        }
        entries = {"seed": SEED, "versions": versions, "table": table, **numbers}
        lines = (
            f" {json.dumps(key)}: {json.dumps(_plain(value), ensure_ascii=False)}"
            for key, value in entries.items()
        )
        (self.output / f"{name}.json").write_text(
            "{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8"
        )

    @contextmanager
    def figure(
        self, name: str, width: float = 7, height: float = 2.7, layout: str = "constrained"
    ) -> Iterator[Figure]:
        with mpl.rc_context(kljax.report.STYLE | {"figure.constrained_layout.use": False}):
            yield (figure := Figure(figsize=(width, height), layout=layout))
            figure.savefig(self.output / f"{name}.svg", metadata={"Date": None}, facecolor="white")


def percent(result: MethodResult, rank: int = 1) -> str:
    """The matching rate with half its 95% interval."""
    return _with_reach(result.cmc[rank - 1], result.cmc_interval(rank))


def mean_ap(result: MethodResult) -> str:
    return _with_reach(result.mean_ap, result.mean_ap_interval())


def _with_reach(value: float, interval: tuple[float, float]) -> str:
    return f"{100 * value:.1f} ± {100 * max(value - interval[0], interval[1] - value):.1f}"


def _plain(value: Any) -> Any:
    if isinstance(value, MethodResult):
        return _plain(value.as_dict())
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if hasattr(value, "tolist"):
        return _plain(value.tolist())
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float):
        return float(f"{value:.5g}") if np.isfinite(value) else None
    return value


def _made_up(name: str) -> kljax.Dataset:
    """Sixteen people in bands of colour, six noisy images each."""
    rng, ids = np.random.default_rng(SEED), np.repeat(np.arange(16), 6)
    bands = rng.integers(60, 200, (16, 4, 1, 3))[ids] + rng.normal(0, 15, (96, 4, 1, 3))
    images = (np.repeat(bands, 8, axis=1) + rng.normal(0, 10, (96, 32, 12, 3))).clip(0, 255)
    roles = np.where(ids < 8, "train", np.where(np.arange(96) % 6, "gallery", "query"))
    split = roles if name in ("Market-1501", "DukeMTMC-reID") else None
    cameras = np.arange(96) % 2
    return kljax.Dataset(
        name,
        ids.astype(str),
        ids,
        cameras,
        split,
        images=images.astype(np.uint8),
        protocol="disjoint",
    )
