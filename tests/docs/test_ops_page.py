import runpy
from pathlib import Path


def test_the_page_of_ops_is_current():
    generator = runpy.run_path(Path(__file__).parents[2] / "docs" / "generate_ops.py")
    assert generator["PAGE"].read_text("utf-8") == generator["page"](), "run docs/generate_ops.py"
