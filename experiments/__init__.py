"""One script for each table, figure and study. `python -m experiments --help` runs them."""
