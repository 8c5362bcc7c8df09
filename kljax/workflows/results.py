"""Scores over trials, with their intervals, and their JSON form."""

import json
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kljax.features import Extractor
from kljax.retrieval.scoring import APRule
from kljax.retrieval.verification import ROC, verification_roc
from kljax.runtime.files import PathLike, write_text
from kljax.workflows.embedding import Embedded
from kljax.workflows.matcher import Matcher
from kljax.workflows.ranking import Ranking, check_rerankable, rank


def interval(values: np.ndarray) -> tuple[float, float]:
    """Student's 95% interval for the mean of some fractions."""
    from scipy.special import stdtrit  # Slow to import, and `classify` loads this module.

    if len(values) < 2:
        return 0.0, 1.0
    reach = stdtrit(len(values) - 1, 0.975) * np.std(values, ddof=1) / len(values) ** 0.5
    return float(max(values.mean() - reach, 0)), float(min(values.mean() + reach, 1))


@dataclass
class MethodResult:
    """One method's ranking in each trial. Scores are fractions, averaged over the trials."""

    method: str
    features: str
    reranked: bool = False
    rankings: list[Ranking] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)
    chosen: list[dict[str, Any]] = field(default_factory=list)  # The automatic settings.

    def add_trial(
        self,
        matcher: Matcher,
        queries: Embedded,
        gallery: Embedded,
        ap_rule: APRule,
        examples: bool,
    ) -> None:
        if self.reranked:  # Only a fit shows whether a user's M is indefinite.
            check_rerankable(matcher.metric.is_euclidean, self.method)
        self.rankings.append(
            rank(matcher.metric, queries, gallery, self.reranked, ap_rule, examples)
        )
        self.chosen.append(matcher.model.chosen)

    @property
    def label(self) -> str:
        return self.method + (" + re-ranking" if self.reranked else "")

    @property
    def cmc(self) -> np.ndarray:
        return np.mean([ranking.scores.cmc for ranking in self.rankings], axis=0)

    @property
    def mean_ap(self) -> float:
        return float(np.mean([ranking.scores.mean_ap for ranking in self.rankings]))

    @property
    def mean_inp(self) -> float:
        return float(np.mean([ranking.scores.mean_inp for ranking in self.rankings]))

    @property
    def fit_seconds(self) -> float:
        return float(np.mean(self.seconds or [0]))

    @property
    def roc(self) -> ROC | None:
        """The verification ROC of the first trial, if its pairs were kept."""
        first = self.rankings[0]
        if first.right is None or first.wrong is None or not len(first.wrong):
            return None
        return verification_roc(first.right, first.wrong)

    def cmc_interval(self, rank: int = 1) -> tuple[float, float]:
        """Over the trials, or over the queries where there is one trial."""
        if len(self.rankings) > 1:
            return interval(np.array([ranking.scores.cmc[rank - 1] for ranking in self.rankings]))
        ranks = self.rankings[0].scores.first_ranks
        return interval(ranks[ranks > 0] <= rank)

    def mean_ap_interval(self) -> tuple[float, float]:
        if len(self.rankings) > 1:
            return interval(np.array([ranking.scores.mean_ap for ranking in self.rankings]))
        scores = self.rankings[0].scores
        return interval(scores.average_precisions[scores.first_ranks > 0])

    def as_dict(self) -> dict[str, Any]:
        summary = {
            "method": self.method,
            "features": self.features,
            "reranked": self.reranked,
            "cmc": self.cmc.tolist(),
            "mean_ap": self.mean_ap,
            "mean_inp": self.mean_inp,
            "rank1_interval": self.cmc_interval(),
            "mean_ap_interval": self.mean_ap_interval(),
            "fit_seconds": self.fit_seconds,
            "chosen": self.chosen,
        }
        if roc := self.roc:
            rates = [0.001, 0.01, 0.05, 0.1]
            summary["verification"] = {
                "area": roc.area,
                "equal_error_rate": roc.equal_error_rate,
                "false_accept": rates,
                "true_accept": roc.true_accept_at(rates).tolist(),
            }
        return summary


def method_results(label: str, extractor: Extractor | None, rerank: bool) -> list[MethodResult]:
    """A method's empty result, and then its re-ranked one if that is wanted."""
    names = label, extractor.name if extractor else "given"
    return [MethodResult(*names), *([MethodResult(*names, reranked=True)] if rerank else [])]


@dataclass
class Results:
    """What `benchmark` and `evaluate_model` give. The counts are the first trial's."""

    data: str
    protocol: str
    results: list[MethodResult]
    seed: int | None = None
    queries_in_training: int = 0  # Samples that the model was fitted on, and then scored on.
    copies_left_out: int = 0  # Training samples that were left out as copies of test samples.

    @property
    def trials(self) -> int:
        return len(self.results[0].rankings)

    @property
    def gallery(self) -> int:
        return self.results[0].rankings[0].gallery_size

    def describe(self) -> str:
        scores = self.results[0].rankings[0].scores
        skipped = f" ({scores.skipped} without a match, skipped)" if scores.skipped else ""
        trials = f"{self.trials} trials" if self.trials > 1 else "1 trial"
        trials += "" if self.seed is None else f", seed {self.seed}"
        cautions = {
            "query samples were in the model's training data": self.queries_in_training,
            "training samples were left out as copies of test samples": self.copies_left_out,
        }
        return (
            f"{self.data}: {self.protocol} protocol, {trials}, "
            f"{len(scores.first_ranks)} queries{skipped}, gallery of {self.gallery}, "
            f"features: {self.results[0].features}, {scores.ap_rule} AP"
        ) + "".join(f"; {count} {caution}" for caution, count in cautions.items() if count)

    def as_dict(self) -> dict[str, Any]:
        scores = self.results[0].rankings[0].scores
        return {
            "data": self.data,
            "protocol": self.protocol,
            "trials": self.trials,
            "seed": self.seed,
            "queries": len(scores.first_ranks),
            "skipped": scores.skipped,
            "gallery": self.gallery,
            "ap_rule": scores.ap_rule,
            "queries_in_training": self.queries_in_training,
            "copies_left_out": self.copies_left_out,
            "results": [result.as_dict() for result in self.results],
        }

    def write_json(self, path: PathLike) -> None:
        write_text(path, json.dumps(self.as_dict(), indent=1) + "\n")
