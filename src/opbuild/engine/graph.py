"""The graph of one run: its goals, and every node that they need."""

from collections.abc import Iterable, Mapping
from typing import Any

from opbuild.engine.node import Node

Order = Mapping[type[Node[Any]], tuple[type[Node[Any]], ...]]
"""For each kind of node, the kinds that it comes after when a run has both."""


class Graph:
    """A node waits for those that it needs, and for those that it comes after.

    It is skipped if one of either sort fails. In a dry run only those that it needs hold it back.
    """

    def __init__(self, goals: Iterable[Node[Any]], order: Order) -> None:
        self.after: dict[Node[Any], list[Node[Any]]] = {}
        """Has every node as a key."""
        self._include(goals)
        for later_kind, earlier_kinds in order.items():
            earlier = [node for node in self.after if isinstance(node, earlier_kinds)]
            for node, after in self.after.items():
                if isinstance(node, later_kind):
                    after += earlier

    def waits_for(self, node: Node[Any]) -> list[Node[Any]]:
        return [*node.needs, *self.after[node]]

    def _include(self, nodes: Iterable[Node[Any]]) -> None:
        for node in nodes:
            if node not in self.after:
                self._include(node.needs)
                self.after[node] = []
