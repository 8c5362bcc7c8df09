"""What Nyström's approximation costs on Market-1501. The result without it is in `accuracy`."""

from experiments.study import Study, mean_ap, percent


def run(study: Study) -> None:
    data = study.data("Market-1501")
    count = 20 if study.quick else 8192
    (result,) = study.benchmark(data, f"kl-discriminant:landmarks={count}", None)
    row = [f"{count:,} of {len(data.part('train')):,}", percent(result), mean_ap(result)]
    study.save("landmarks", [["Landmarks", "Rank 1", "mAP"], row], results=[result])
