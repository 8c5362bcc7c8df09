"""Every learner on VIPeR, beside the rank 1 that Liao et al. (2015) published."""

from experiments.study import Study, mean_ap, percent

PUBLISHED = {
    ("xqda", "lomo"): 40.00,
    ("xqda:eps=0.001", "lomo"): 40.00,
    ("kl", "lomo"): "",
    ("balanced-kissme", "lomo"): "",
    ("kl-discriminant", "lomo"): "",
    ("kissme:pca=100", "lomo"): 34.05,
    ("mahalanobis:covariance=pairs,pca=100", "lomo"): 30.95,
    ("lmnn:pca=100", "lomo"): 29.05,
    ("itml:pca=100", "lomo"): 18.77,
    ("euclidean:pca=100", "lomo"): 14.46,
    ("prdc", "elf"): "15.66, on similar features",
}


def run(study: Study) -> None:
    data = study.data("VIPeR")
    results = [study.benchmark(data, *row)[0] for row in PUBLISHED]
    rows = [
        [f"`{r.method}`", r.features, percent(r), quoted, mean_ap(r)]
        for r, quoted in zip(results, PUBLISHED.values(), strict=True)
    ]
    study.save(
        "baselines",
        [["Method", "Features", "Rank 1", "Published (quoted)", "mAP"], *rows],
        results=results,
    )
