"""Fill the docs' tables from the saved results: `python -m experiments.docs`."""

import json
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
RESULTS = ROOT / "paper_figures"
PAGES = sorted(ROOT.glob("docs/*.md"))


def with_tables(page: str) -> str:
    """Replace what stands between `<!-- table: NAME -->` and `<!-- end -->`."""

    def fill(match: re.Match) -> str:
        if not (path := RESULTS / f"{match[1]}.json").exists():
            return f"<!-- table: {match[1]} -->\n\nNot run.\n\n<!-- end -->"
        heading, *rows = json.loads(path.read_text(encoding="utf-8"))["table"]
        lines = [
            f"| {' | '.join(map(str, row))} |\n" for row in (heading, ["---"] * len(heading), *rows)
        ]
        return f"<!-- table: {match[1]} -->\n\n{''.join(lines)}\n<!-- end -->"

    return re.sub(r"<!-- table: (\w+) -->.*?<!-- end -->", fill, page, flags=re.DOTALL)


def refresh() -> None:
    for path in PAGES:
        path.write_text(with_tables(path.read_text(encoding="utf-8")), encoding="utf-8")


if __name__ == "__main__":
    refresh()
