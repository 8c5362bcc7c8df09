"""The command line: arguments and printing only."""

from kljax.cli.commands import app
from kljax.cli.running import run


def main() -> None:
    run(app)
