import re
import subprocess
import sys
from pathlib import Path

PAGE = Path(__file__).parent.parent / "docs/extending.md"
CHECKS = """
assert list(forecaster.model_.network.cell_counts()) == ["leaky"]
assert any("add_self_loop" in candidate.operator for candidate in forecaster.history_)
assert forecaster.summary_.verdict.skill
forecaster.save("leaky.evocast")
"""


def test_the_pages_cell_and_mutation_work_and_the_model_names_its_cell(tmp_path):
    program = "\n".join(re.findall(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL))
    subprocess.run([sys.executable, "-c", program + CHECKS], cwd=tmp_path, check=True)
    load = [sys.executable, "-m", "evocast", "predict", "leaky.evocast", "any.csv"]
    assert "uses the cell 'leaky'" in subprocess.run(load, cwd=tmp_path, capture_output=True, text=True).stderr
