"""Does the threshold hold its rate? ORL's faces, with a quarter of the people as strangers."""

import numpy as np

import kljax
from experiments.study import SEED, Study

FALSE_ACCEPT = 0.05


def run(study: Study) -> None:
    data, rng = kljax.extract(study.data("ORL")), np.random.default_rng(SEED)
    rates = {"All known people fitted": [], "A third of them enrolled after the fit": []}
    for split in kljax.make_splits(data, "closed-set", study.trials(20), SEED):
        groups = np.array_split(rng.permutation(np.unique(data.ids)), 4)
        train, query = data[split.train], data[split.query]
        strangers, known = data[np.isin(data.ids, groups[0])], query[~np.isin(query.ids, groups[0])]
        whole, part = (
            kljax.fit(
                train[np.isin(train.ids, np.concatenate(groups[first:]))], false_accept=FALSE_ACCEPT
            )
            for first in (1, 2)
        )
        for trials, model in zip(
            rates.values(),
            (whole, kljax.enrol(part, train[np.isin(train.ids, groups[1])])),
            strict=True,
        ):
            answers = kljax.classify(model, known)
            trials.append(
                [
                    kljax.classify(model, strangers).known.mean(),
                    np.mean(answers.known & (answers.ids == known.ids)),
                ]
            )
    rows = [
        [name, *(f"{100 * rate:.1f}" for rate in np.mean(trials, axis=0))]
        for name, trials in rates.items()
    ]
    study.save(
        "open_set",
        [["", "Strangers accepted, %", "Known queries accepted and right, %"], *rows],
        trials=rates,
    )
