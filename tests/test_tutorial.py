import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
from export_models import needs_gcc

import evocast

TUTORIAL = Path(__file__).parents[1] / "docs" / "tutorial.md"


@needs_gcc
def test_the_tutorial_ends_in_a_program_that_matches_backtest(tmp_path):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for language, text in re.findall(r"```(\w+)\n(.*?)```", TUTORIAL.read_text(encoding="utf-8"), re.DOTALL):
        if language == "c":
            (tmp_path / "main.c").write_text(text)
        else:
            done = subprocess.run(["sh", "-ec", text], cwd=tmp_path, env=environment, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr

    forecaster, later = evocast.load(tmp_path / "run"), pl.read_csv(tmp_path / "later.csv")
    made, exact = pl.read_csv(tmp_path / "forecasts.csv"), forecaster.backtest(later, level=90).filter(step=5)
    assert np.abs(made.to_numpy() - exact[made.columns].to_numpy()).max() < 1e-3 * later["outlet_temp"].std()
    errors = forecaster.evaluate(later)
    assert (errors["mse"] < errors["persistence_mse"]).all()
