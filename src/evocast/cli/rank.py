import json
from typing import Any

import click

from evocast import ranking
from evocast.cli.options import GroupedHelp, settings_options


@click.command(cls=GroupedHelp)
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@click.option(
    "--architecture",
    multiple=True,
    metavar="20:50,50",
    help="A look-back, and the width of each LSTM layer. Repeatable.",
)
@settings_options(ranking.OPTIONS)
@click.option("--config", metavar="FILE", help="A TOML file of options. Those given here win.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, in the order given.")
def rank(files: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Compare stacked LSTMs without training them.

    Each architecture's error is sampled with random weights. log p is the logarithm of the chance of an error below
    --threshold; the table begins with the greatest. For example:

    evocast rank sine.csv --target y --architecture 10:16 --architecture 20:50,50
    """
    lines = ranking.rank(list(files), **options)
    if as_json:
        click.echo(json.dumps(lines, indent=2))
        return
    width = max(len("architecture"), *(len(line["architecture"]) for line in lines))
    click.echo(f"{'architecture':{width}} {'mean':>10} {'sd':>10} {'log p':>12}")
    for line in sorted(lines, key=lambda line: -line["log_p"]):
        click.echo(f"{line['architecture']:{width}} {line['mean']:10.4g} {line['sd']:10.4g} {line['log_p']:12.5g}")
