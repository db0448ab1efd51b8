"""Small recurrent forecasters for sensor logs, designed by neuro-evolution."""

import importlib
from typing import TYPE_CHECKING, Any

from evocast.errors import InputError

if TYPE_CHECKING:
    from evocast.forecaster import Forecaster, load, resume
    from evocast.ranking import rank
    from evocast.studies.comparing import compare

__all__ = ["Forecaster", "InputError", "compare", "load", "rank", "resume"]

# Imported on first use, so that `import evocast` and `evocast --help` are quick.
_HOMES = {
    "Forecaster": "forecaster",
    "load": "forecaster",
    "resume": "forecaster",
    "rank": "ranking",
    "compare": "studies.comparing",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("evocast")
    if name not in _HOMES:
        raise AttributeError(f"module 'evocast' has no attribute {name!r}")
    return getattr(importlib.import_module(f"evocast.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
