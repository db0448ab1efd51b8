"""Options of stack search."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class StackSettings:
    """Stack search"""
