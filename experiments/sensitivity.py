"""How rank 1 on 3DPeS moves with λ, γ and ε, as printed and after whitening."""

import numpy as np

import kljax
from experiments.chen_tables import CONSTANTS, EPS
from experiments.study import SEED, Study


def run(study: Study) -> None:
    data, (_, gamma, lam) = kljax.extract(study.data("3DPeS"), features="elf"), CONSTANTS["3DPeS"]
    centres = {
        "Eq. 20 around Chen's constants": {"lam": lam, "gamma": gamma, "eps": EPS, "whiten": False},
        "Whitened, around λ = 0.01, γ = 0.5, ε = 0.001": {"lam": 0.01, "gamma": 0.5, "eps": 1e-3},
    }
    factors = np.logspace(-6, 6, 3 if study.quick else 7)
    symbols = {"lam": "λ", "gamma": "γ", "eps": "ε"}
    scores = {(name, key): [] for name in centres for key in symbols}
    for split in kljax.make_splits(data, trials=study.trials(10), seed=SEED):
        train, query, gallery = data[split.train], data[split.query], data[split.gallery]
        pca = kljax.Euclidean(pca=0.95).fit(train.features, train.ids)
        rows, queries, items = (pca.transform(part.features) for part in (train, query, gallery))
        for (name, key), trials in scores.items():
            models = (
                kljax.KLMetric(**centres[name] | {key: centres[name][key] * f}).fit(rows, train.ids)
                for f in factors
            )
            trials.append(
                [
                    100
                    * kljax.evaluate(
                        m.pairwise_distances(queries, items), query.ids, gallery.ids
                    ).cmc[0]
                    for m in models
                ]
            )
    means = {pair: np.mean(trials, axis=0) for pair, trials in scores.items()}
    with study.figure("sensitivity") as figure:
        for ax, (key, symbol) in zip(
            axes := figure.subplots(1, 3, sharey=True), symbols.items(), strict=True
        ):
            lines = [
                ax.semilogx(factors, means[name, key], marker="o", markersize=3)[0]
                for name in centres
            ]
            ax.set(xlabel=f"Factor on {symbol}", xticks=[1e-6, 1e-3, 1, 1e3, 1e6])
        axes[0].set_ylabel("Rank 1 (%)")
        figure.legend(lines, centres, loc="outside upper center", ncols=2)
    study.save(
        "sensitivity",
        factors=factors,
        rank_1={f"{name}: {key}": values for (name, key), values in means.items()},
    )
