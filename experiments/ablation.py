"""What each part of the default recipe adds: take it away, and score the same splits."""

from dataclasses import replace

import numpy as np

import kljax
from experiments.study import SEED, Study
from kljax.features.recipes import RECIPES

# The fused set's blocks, in order.
BLOCKS = [
    "LOMO's colour",
    "LOMO's texture",
    "colour without Retinex",
    "ELF",
    *["GOG"] * 4,
    "fine texture",
]
BASE = {"kernel": "linear", "shrinkage": 0.06, "normalize": 0.7}


def run(study: Study) -> None:
    scores = {}
    for name, data in study.data_sets("Market-1501", "VIPeR", "3DPeS", "CAVIAR4REID").items():
        if data.split is not None:
            train = data.part("train")
            data, name = replace(train[:2000], split=None), f"{name}, part of its training set"
        scores[name] = {row: _mean_aps(study, *variant) for row, variant in _variants(data).items()}

    def cell(by_row: dict[str, np.ndarray], row: str) -> str:
        base = next(iter(by_row.values()))
        change = by_row[row] - base
        return (
            f"{base.mean():.1f}"
            if by_row[row] is base
            else f"{change.mean():+.1f} ± {change.std(ddof=1) / len(change) ** 0.5:.1f}"
        )

    rows = [
        [row, *(cell(by_row, row) for by_row in scores.values())]
        for row in next(iter(scores.values()))
    ]
    study.save("ablation", [["mAP", *scores], *rows], mean_ap=scores)


def _variants(data: kljax.Dataset) -> dict[str, tuple]:
    fused = kljax.features.Extractor("fused")
    pieces = _pieces(kljax.extract(data, features=fused).features, np.array(fused.blocks))
    plain = kljax.features.Extractor(RECIPES["fused"].replace("+mirror", ""))
    mirrored = kljax.features.Extractor(RECIPES["fused"])
    unfolded = [
        _pieces(kljax.extract(data, features=e.features).features, np.array([e.blocks]))
        for e in (mirrored, plain)
    ]
    without = {
        name: [
            [piece for piece, block in zip(region, BLOCKS, strict=True) if block != name]
            for region in pieces
        ]
        for name in BLOCKS
    }
    return {
        "Linear kernel, equal weights": (data, pieces, {}),
        "With weights validated": (data, pieces, {"weights": "auto"}),
        "With an RBF kernel": (data, pieces, {"kernel": "rbf", "sharpness": 0.5}),
        "With full unit length": (data, pieces, {"normalize": True}),
        "Without normalising": (data, pieces, {"normalize": False}),
        "Without regions": (data, [[np.hstack(pair) for pair in zip(*pieces, strict=True)]], {}),
        "Without regions, LOMO as one block": (data, unfolded[0], {}),
        "The same without mirror averaging": (data, unfolded[1], {}),
        **{f"Without {name}": (data, kept, {}) for name, kept in without.items()},
    }


def _pieces(features: np.ndarray, blocks: np.ndarray) -> list[list[np.ndarray]]:
    """Each block of each region, rotated into as few columns as its distances need."""

    def rotated(piece: np.ndarray) -> np.ndarray:
        piece = piece - piece.mean(axis=0, dtype=np.float32)
        values, vectors = np.linalg.eigh(piece @ piece.T)
        return (vectors * np.sqrt(values.clip(0)))[:, -piece.shape[1] :]

    pieces = [rotated(piece) for piece in np.split(features, blocks.cumsum()[:-1], axis=1)]
    return [
        pieces[start : start + blocks.shape[1]] for start in range(0, blocks.size, blocks.shape[1])
    ]


def _mean_aps(
    study: Study, data: kljax.Dataset, pieces: list[list[np.ndarray]], settings: dict
) -> np.ndarray:
    blocks = [[piece.shape[1] for piece in region] for region in pieces]
    learner = kljax.KLDiscriminant(
        blocks=blocks, **BASE | {"weights": [1] * len(blocks[0])} | settings
    )
    data = replace(data, features=np.hstack([piece for region in pieces for piece in region]))
    (result,) = kljax.benchmark(
        data, [learner], protocol="disjoint", trials=study.trials(5), seed=SEED
    ).results
    return np.array([100 * ranking.scores.mean_ap for ranking in result.rankings])
