"""The strategies, by the name that `--strategy` takes."""

from evocast.search.cluster.units import UnitSearch
from evocast.search.contract import Strategy
from evocast.search.graph.fixed import FixedSearch
from evocast.search.stack.strategy import StackSearch

STRATEGIES: dict[str, type[Strategy]] = {"graph": UnitSearch, "stack": StackSearch, "fixed": FixedSearch}
