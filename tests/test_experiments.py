import json
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from experiments import docs


def test_the_quick_mode_writes_every_table_and_figure(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "experiments", "--quick", "--output", tmp_path], check=True
    )
    committed = {path.name for path in docs.RESULTS.iterdir() if not path.name.startswith("speed")}
    assert {path.name for path in tmp_path.iterdir()} == committed
    for path in tmp_path.glob("*.svg"):
        assert len(list(ElementTree.parse(path).iter())) > 10
    saved = {
        path.stem: json.loads(path.read_text(encoding="utf-8")) for path in tmp_path.glob("*.json")
    }
    for numbers in saved.values():
        assert "jax" in numbers["versions"]
        assert len({len(row) for row in numbers["table"]}) <= 1
    assert saved["gradient_gap"]["residual"] < 1e-9
    assert saved["chen_figure_3"]["new_pairs"] == {"within A": 3, "between classes": 9}
    for number in (1, 2, 3, 4):
        results = saved[f"chen_table_{number}"]["results"]
        assert len(results) >= 6
        assert all(result["cmc"][0] > 0.3 for result in results.values())


@pytest.mark.parametrize("page", docs.PAGES, ids=lambda page: page.name)
def test_the_docs_show_the_saved_tables(page):
    text = page.read_text(encoding="utf-8")
    assert docs.with_tables(text) == text
