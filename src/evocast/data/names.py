"""Column names match whatever their case, padding, or space for underscore."""

import unicodedata
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache

from evocast.errors import InputError, suggestion


@lru_cache(maxsize=65_536)
def key(name: str) -> str:
    """What two spellings of one name have in common."""
    return "_".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


def positions(names: Iterable[str], columns: Sequence[str]) -> list[int | None]:
    """Where each name is among `columns`. The exact spelling wins, so that `p` and `P` can be two columns."""
    exact = {column: at for at, column in enumerate(columns)}
    loose: dict[str, int | None] = {}
    for at, column in enumerate(columns):
        loose[key(column)] = None if key(column) in loose else at
    return [exact.get(name.strip(), loose.get(key(name))) for name in names]


def position(name: str | None, columns: Sequence[str]) -> int | None:
    """Where one name is among `columns`."""
    return None if name is None else positions([name], columns)[0]


def match(patterns: Iterable[str], columns: Sequence[str], option: str) -> list[str]:
    """The columns that names or patterns such as `C-*` stand for, without repeats. `option` is for the message."""
    patterns = list(patterns)
    found: list[str] = []
    for pattern, at in zip(patterns, positions(patterns, columns), strict=True):
        if at is not None:
            found.append(columns[at])
        elif hits := [column for column in columns if fnmatchcase(key(column), key(pattern))]:
            found += hits
        else:
            hint = suggestion(pattern, columns) or f" The columns are {listing(columns)}."
            raise InputError(f"{option} {pattern!r} matches no column.{hint}")
    return list(dict.fromkeys(found))


def listing(names: Sequence[str], most: int = 8) -> str:
    """The first few names, for a message."""
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + rest
