"""What a run records of each candidate."""

import msgspec


class Candidate(msgspec.Struct):
    """A line of the history. Its fitness is whatever the strategy minimises."""

    id: int
    operator: str
    parents: str = ""
    """Ids, with spaces between."""
    island: int = 0
    status: str = "kept"
    """kept, rejected, duplicate or diverged."""
    fitness: float | None = None
    error: float | None = None
    """On the validation rows, in the data's units; None if it was not trained."""
    weights: int = 0
    network: str = ""
    """Its cell counts (gru:2 simple:5) or its architecture (20:50,50)."""
    log_p: float | None = None
    cost: float = 0.0
    """Multiply-adds spent on it."""
    seconds: float = 0.0
    """When it was told, from the start of the run. The loop sets this."""
