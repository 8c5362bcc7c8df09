from . import core, features, report
from .errors import InputError
from .learners.euclidean import Euclidean
from .learners.kissme import KISSME, BalancedKISSME
from .learners.kl_metric import KLMetric
from .learners.mahalanobis import Mahalanobis
from .learners.discriminant.estimator import KLDiscriminant
from .learners.itml import ITML
from .learners.lmnn import LMNN
from .learners.prdc import PRDC
from .learners.xqda import XQDA
from .learners.scorer import retrieval_scorer
from .retrieval.search import search
from .retrieval.rerank import rerank
from .retrieval.verification import open_set_rate, verification_roc
from .data.dataset import Dataset
from .data.loading import load_data, load_digits
from .data.download import download
from .data.protocols import make_splits
from .runtime.progress import show_progress
from .workflows.benchmarking import benchmark, demo
from .workflows.distributed import fit_across_hosts, search_across_hosts
from .workflows.extraction import extract
from .workflows.matcher import Matcher
from .workflows.matching import classify, enrol, evaluate_model, fit, search_gallery
from .workflows.model_file import load, load_matcher, save
from .retrieval.scoring import Scores, evaluate, evaluate_vectors

__all__ = [
    "BalancedKISSME",
    "Dataset",
    "Euclidean",
    "ITML",
    "InputError",
    "KISSME",
    "KLDiscriminant",
    "KLMetric",
    "LMNN",
    "Mahalanobis",
    "Matcher",
    "PRDC",
    "Scores",
    "XQDA",
    "benchmark",
    "classify",
    "core",
    "demo",
    "download",
    "enrol",
    "evaluate",
    "evaluate_model",
    "evaluate_vectors",
    "extract",
    "features",
    "fit",
    "fit_across_hosts",
    "load",
    "load_data",
    "load_digits",
    "load_matcher",
    "make_splits",
    "open_set_rate",
    "report",
    "rerank",
    "retrieval_scorer",
    "save",
    "search",
    "search_across_hosts",
    "search_gallery",
    "show_progress",
    "verification_roc",
]
