"""A run as one offline HTML page."""

import html
from pathlib import Path

from evocast.runs.archive import write_atomically
from evocast.runs.run import Result


def write_report(result: Result, path: Path) -> None:
    lines = "".join(f"<p>{html.escape(line)}</p>" for line in result.summary.lines())
    write_atomically(path, f'<!doctype html><meta charset="utf-8"><title>evocast</title>{lines}'.encode())
