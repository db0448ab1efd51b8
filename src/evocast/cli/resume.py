from typing import Any

import click

from evocast.cli.fit import announce
from evocast.cli.options import settings_options


@click.command()
@click.argument("folder", metavar="DIR")
@settings_options(["workers", "cluster", "progress"])
def resume(folder: str, **options: Any) -> None:
    """Go on with a stopped run."""
    from evocast import forecaster

    announce(lambda: forecaster.resume(folder, **options | {"progress": options["progress"] is not False}), folder)
