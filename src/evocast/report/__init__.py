"""A run as one offline HTML page."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from evocast.runs.run import Result


def write_report(result: Result, path: Path) -> None:
    from evocast.report.page import write_page
    from evocast.report.story import run_page

    write_page(lambda: run_page(result), path)
