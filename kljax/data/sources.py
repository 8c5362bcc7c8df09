"""Where each research data set comes from, and whom to cite."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Source:
    name: str
    citation: str
    where: str  # The owners' archive if `digest` is set, and otherwise advice.
    digest: str | None = None  # Of the images, as `images_digest` computes it.


SOURCES = (
    Source(
        "VIPeR",
        "Gray, Brennan and Tao, Evaluating appearance models for recognition, reacquisition, and "
        "tracking, PETS 2007",
        "http://users.soe.ucsc.edu/~manduchi/VIPeR.v1.0.zip",
        "ab7f21c92f2a02578f7b0e7883a953721d04675790a1142b941ebb955fad28d0",
    ),
    Source(
        "CAVIAR4REID",
        "Cheng et al., Custom pictorial structures for re-identification, BMVC 2011",
        "http://lorisbaz.github.io/datasets/CAVIAR4REID.zip",
        "8a098df8e50911fba16632abdde7b06a117feddccec539557380b308a208ee2c",
    ),
    Source(
        "3DPeS",
        "Baltieri et al., 3DPeS: 3D people dataset for surveillance and forensics, 2011",
        "http://imagelab.ing.unimore.it/3DPeS/3dPES_data/3DPeS_ReId_Snap.zip",
        "2c3c95fa4cd6ab6b520bc787e4c74116a8a15142647d93cdb5265408b4524935",
    ),
    Source(
        "Market-1501",
        "Zheng et al., Scalable person re-identification: a benchmark, ICCV 2015",
        "Get it from http://www.liangzheng.org/Project/project_reid.html",
    ),
    Source(
        "DukeMTMC-reID",
        "Zheng, Zheng and Yang, 2017",
        "Its owners withdrew it, so kljax only reads a copy that you already hold",
    ),
    Source(
        "CUHK01", "Li, Zhao and Wang, 2012", "Ask its owners at the Chinese University of Hong Kong"
    ),
    Source("MSMT17", "Wei et al., 2018", "Ask its owners at Peking University"),
)


def find_source(name: str) -> Source | None:
    """The data set that a folder's name stands for, whatever its case or version."""

    def bare(text: str) -> str:
        return re.sub(r"[^a-z0-9]", "", text.lower())

    return next((source for source in SOURCES if bare(name).startswith(bare(source.name))), None)
