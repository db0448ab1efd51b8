from pathlib import Path
from typing import Any

import click

from evocast.cli import options, tables


@click.command()
@options.model_and_files
@click.option("--future", metavar="FILE", help="The coming values of the --known columns.")
@options.out
def predict(
    model: Path, files: tuple[str, ...], level: float | None, future: str | None, out: Path | None, **forms: Any
) -> None:
    """The next steps after each series' last row.

    MODEL is a run folder, or the model.evocast in it.
    """
    from evocast.forecaster import load
    from evocast.model.tables import predict as predicted

    forecaster = load(model)
    data = tables.read_aloud(forecaster, files, **forms)
    tables.protect(out, model, data, future)
    coming = None if future is None else forecaster.read(future, **forms)
    tables.write([predicted(forecaster.model_, data, level, coming)], out)
