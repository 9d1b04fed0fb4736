"""The graph of one run: its goals, and every node that they need."""

from collections.abc import Iterable, Mapping
from typing import Any

from opbuild.engine.context import Context
from opbuild.engine.node import Node

Order = Mapping[type[Node[Any]], tuple[type[Node[Any]], ...]]
"""For each kind of node, the kinds that it comes after when a run has both."""


class Graph:
    """A node waits for those that it needs, and for those that it comes after.

    It is skipped if one of either sort fails. In a dry run only those that it needs hold it back.
    """

    def __init__(self) -> None:
        self.contexts: dict[Node[Any], Context] = {}
        """Has every node as a key."""
        self.order_only: dict[Node[Any], list[Node[Any]]] = {}
        self.follows: dict[Node[Any], list[Node[Any]]] = {}
        """Nodes that must have ended first, however they end: they use the same files."""

    def add(
        self, goals: Iterable[Node[Any]], context: Context, order: Order | None = None
    ) -> list[Node[Any]]:
        """Add goals and what they need, and return the new nodes. `order` holds among those."""
        nodes = [node for node in with_needs(goals) if node not in self.contexts]
        for node in nodes:
            self.contexts[node] = context
            self.order_only[node] = []
        for node in nodes:
            self.follows[node] = [earlier for earlier in node.follows if earlier in self.contexts]
        for later_kind, earlier_kinds in (order or {}).items():
            earlier = [node for node in nodes if isinstance(node, earlier_kinds)]
            for node in nodes:
                if isinstance(node, later_kind):
                    self.order_only[node] += earlier
        return nodes

    def waits_for(self, node: Node[Any]) -> list[Node[Any]]:
        return [*node.needs, *self.order_only[node], *self.follows[node]]


def with_needs(goals: Iterable[Node[Any]]) -> list[Node[Any]]:
    """Return some nodes and all that they need, each once, and after those that it needs."""
    found: dict[Node[Any], None] = {}

    def visit(nodes: Iterable[Node[Any]]) -> None:
        for node in nodes:
            if node not in found:
                visit(node.needs)
                found[node] = None

    visit(goals)
    return list(found)
