import re
from pathlib import Path

from workbench.passes.pipeline import PIPELINE

DOCS = Path(__file__).parents[2] / "docs"


def test_the_examples_of_the_api_page_run(capsys):
    blocks = re.findall(r"```python\n(.*?)```", (DOCS / "api.md").read_text(), re.DOTALL)
    exec("\n".join(blocks), {"__name__": "__main__"})
    assert "__global__" in capsys.readouterr().out


def test_the_architecture_page_lists_the_pipeline():
    table = (DOCS / "architecture.md").read_text().split("## Passes")[1].split("Each opens")[0]
    assert re.findall(r"(\*\*)?`(\w+)`", table) == [("" if each.optional else "**", each.name) for each in PIPELINE]
