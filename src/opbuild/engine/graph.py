"""The dependency graph of one run: its goals and all their dependencies."""

from collections.abc import Iterable, Mapping
from typing import Any

from opbuild.engine.context import Context
from opbuild.engine.node import Node

Order = Mapping[type[Node[Any]], tuple[type[Node[Any]], ...]]
"""For each node class, the classes whose nodes must finish first if they are in the same run."""


class Graph:
    """A node waits for its dependencies (`needs`) and for its order-only dependencies.

    The node is skipped if any of them fails. A dry run ignores order-only dependencies.
    """

    def __init__(self) -> None:
        self.contexts: dict[Node[Any], Context] = {}
        """The context of every node in the graph."""
        self.order_only: dict[Node[Any], list[Node[Any]]] = {}
        self.follows: dict[Node[Any], list[Node[Any]]] = {}
        """For each node, the nodes that use the same files and must end first, even by failing."""

    def add(
        self, goals: Iterable[Node[Any]], context: Context, order: Order | None = None
    ) -> list[Node[Any]]:
        """Add goals and their dependencies, and return the new nodes.

        `order` adds order-only dependencies among the new nodes only.
        """
        nodes = [node for node in with_dependencies(goals) if node not in self.contexts]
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

    def run_last_and_alone(self, kinds: tuple[type[Node[Any]], ...]) -> None:
        """Make the nodes of these classes wait for all other nodes, and then run one at a time."""
        earlier = [node for node in self.contexts if not isinstance(node, kinds)]
        for node in self.contexts:
            if isinstance(node, kinds):
                self.follows[node] += earlier
                earlier = [node]

    def waits_for(self, node: Node[Any]) -> list[Node[Any]]:
        return [*node.needs, *self.order_only[node], *self.follows[node]]


def with_dependencies(goals: Iterable[Node[Any]]) -> list[Node[Any]]:
    """Return the goals and all their dependencies without duplicates, dependencies first."""
    found: dict[Node[Any], None] = {}

    def visit(nodes: Iterable[Node[Any]]) -> None:
        for node in nodes:
            if node not in found:
                visit(node.needs)
                found[node] = None

    visit(goals)
    return list(found)
