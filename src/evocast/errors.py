"""The errors that users are meant to read."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """A mistake in the data or the options. The message gives the cause and the fix; the command exits with 2."""


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest of `known`, with a leading space, or nothing if none is near."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    near = difflib.get_close_matches(name.casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[near[0]]!r}?" if near else ""
