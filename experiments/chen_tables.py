"""Chen's Tables 1 to 4, with every method under both protocols, beside the printed values."""

from experiments.study import NOT_RUN, Study, percent
from kljax.data.protocols import default_protocol

RANKS = (1, 10, 20, 30)
EPS = 1e-6  # The paper gives none.
# Chen §5.2: the step s, γ and λ.
CONSTANTS = {
    "3DPeS": (1e-7, 1e5, 1e4),
    "CAVIAR4REID": (1e-10, 1e9, 1e4),
    "DukeMTMC-reID": (1e-8, 1e7, 1e2),
    "Market-1501": (1e-10, 1e9, 1e4),
}
PRINTED = {
    "3DPeS": {
        "LMNN (ELF)": (8.4, 26.7, 50.9, 57.3),
        "PRDC (ELF)": (17.3, 50, 61.7, 73.6),
        "KISSME (ELF)": (7.5, 29, 46.3, 58.7),
        "Chen (ELF)": (35, 68.3, 78.3, 83.3),
    },
    "CAVIAR4REID": {
        "LMNN (ELF)": (14.2, 56.6, 75.6, 82.7),
        "PRDC (ELF)": (23.8, 74.6, 86.7, 95.4),
        "KISSME (ELF)": (16.6, 58.5, 77.5, 86.6),
        "Chen (ELF)": (55, 90, 97.5, 100),
    },
    "DukeMTMC-reID": {
        "XQDA (LOMO)": (30.7, 56.6, 76.6, 83.3),
        "LMNN (ELF)": (28.6, 54.8, 70, 80.3),
        "PRDC (ELF)": (22, 46.3, 66.6, 78.8),
        "KISSME (ELF)": (25.1, 36.5, 73.3, 80.5),
        "MMFA": (45.3,),
        "PAUL": (72.0, 86.0),
        "Chen (ELF)": (45, 83.3, 91.6, 95),
        "Chen (LOMO)": (60, 85, 85, 88.3),
    },
    "Market-1501": {
        "CAMEL": (54.5,),
        "MAR": (67.7,),
        "PAUL": (68.5,),
        "MMFA": (56.7,),
        "XQDA (LOMO)": (68.5,),
        "Chen (ELF)": (71.6,),
    },
}


def methods(name: str) -> dict[str, tuple[str, str]]:
    step, gamma, lam = CONSTANTS[name]
    chen = f"kl:solver=paper,whiten=false,step={step},gamma={gamma},lam={lam},eps={EPS},pca=0.95"
    return {
        "XQDA (LOMO)": ("xqda", "lomo"),
        "LMNN (ELF)": ("lmnn:pca=0.95", "elf"),
        "PRDC (ELF)": ("prdc", "elf"),
        "KISSME (ELF)": ("kissme:pca=0.95,shrinkage=0", "elf"),
        "Chen (ELF)": (chen, "elf"),
        "Chen (LOMO)": (chen, "lomo"),
        "M₀ alone (ELF)": (f"mahalanobis:eps={EPS},pca=0.95", "elf"),
    }


def run(study: Study) -> None:
    for number, name in enumerate(PRINTED, 1):
        with study.publishing(f"Chen's Table {number}"):
            _table(study, number, name)


def _table(study: Study, number: int, name: str) -> None:
    data, runnable = study.data_if_present(name), methods(name)
    rows, results = [["Method", "Protocol", *(f"Rank {rank}" for rank in RANKS)]], {}
    for row, printed in (PRINTED[name] | {"M₀ alone (ELF)": ()}).items():
        if printed:
            rows.append([row, "printed (quoted)", *printed, *[""] * (len(RANKS) - len(printed))])
        if row not in runnable:
            continue
        if data is None:
            rows.append([row, NOT_RUN, "", "", "", ""])
            continue
        # One probe for each class, since the paper's figures suggest so few.
        closed = {
            "protocol": "closed-set",
            "probes": 1,
            "trials": 1 if data.split is not None else study.trials(10),
        }
        for protocol, settings in (("closed-set", closed), (default_protocol(data), {})):
            (result,) = study.benchmark(data, *runnable[row], **settings)
            rows.append([row, protocol, *(percent(result, rank) for rank in RANKS)])
            results[f"{row}, {protocol}"] = result
    study.save(f"chen_table_{number}", rows, data=name, results=results)
