"""The strategies, by the name that `--strategy` takes."""

from evocast.search.contract import Strategy
from evocast.search.graph.fixed import FixedSearch
from evocast.search.graph.strategy import GraphSearch
from evocast.search.stack.strategy import StackSearch

STRATEGIES: dict[str, type[Strategy]] = {"graph": GraphSearch, "stack": StackSearch, "fixed": FixedSearch}
