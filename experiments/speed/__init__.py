"""kljax beside its peers, and at scale: `python -m experiments.speed`."""
