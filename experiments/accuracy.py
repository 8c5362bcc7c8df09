"""The default recipe beside LOMO + XQDA, on each data set."""

import kljax
from experiments.study import Study, mean_ap, percent
from kljax.data.protocols import default_protocol

DATA_SETS = ("Market-1501", "VIPeR", "3DPeS", "CAVIAR4REID", "ORL")


def run(study: Study) -> None:
    rows, results = [], {}
    for name, data in study.data_sets(*DATA_SETS).items():
        (baseline,) = study.benchmark(data, "xqda", "lomo")
        ours = study.benchmark(data, "kl-discriminant", None, rerank=data.split is not None)
        results[name] = [baseline, *ours]
        for result in ours:
            theirs = ("", "") if result.reranked else (percent(baseline), mean_ap(baseline))
            rows.append(
                [
                    name + ", re-ranked" * result.reranked,
                    default_protocol(data),
                    percent(result),
                    mean_ap(result),
                    *theirs,
                ]
            )
    (digits,) = results["Digits"] = study.benchmark(kljax.load_digits(), "kl-discriminant", None)
    rows.append(["Digits, as vectors", "closed-set", percent(digits), mean_ap(digits), "", ""])
    study.save(
        "accuracy",
        [["Data", "Protocol", "Rank 1", "mAP", "LOMO + XQDA: rank 1", "mAP"], *rows],
        results=results,
    )
