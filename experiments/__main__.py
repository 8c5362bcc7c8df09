"""Run every script for which data is present, or the ones named."""

import argparse
import os
from importlib import import_module
from pathlib import Path

import kljax
from experiments import docs
from experiments.study import Study

SCRIPTS = (
    "chen_figures",
    "chen_cost",
    "chen_tables",
    "gradient_gap",
    "solvers",
    "sensitivity",
    "li_table",
    "li_gamma",
    "baselines",
    "accuracy",
    "ablation",
    "open_set",
    "landmarks",
)


def main() -> None:
    parser = argparse.ArgumentParser("python -m experiments", description=__doc__)
    parser.add_argument("scripts", nargs="*", metavar="SCRIPT", help=", ".join(SCRIPTS))
    parser.add_argument(
        "--data", type=Path, default=os.environ.get("KLJAX_DATA"), help="the folder of data sets"
    )
    parser.add_argument("--output", type=Path, help="where to write, in place of paper_figures/")
    parser.add_argument(
        "--quick", action="store_true", help="use a little made-up data; needs --output"
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.scripts) - set(SCRIPTS):
        parser.error(f"there is no script {min(unknown)}")
    if arguments.quick and not arguments.output:
        parser.error("--quick needs --output, so that it cannot replace the real results")
    study = Study(arguments.data, arguments.output or docs.RESULTS, arguments.quick)
    study.output.mkdir(parents=True, exist_ok=True)
    with kljax.show_progress():
        for name in arguments.scripts or SCRIPTS:
            print(name, flush=True)
            import_module(f"experiments.{name}").run(study)
    if not arguments.output:
        docs.refresh()


if __name__ == "__main__":
    main()
