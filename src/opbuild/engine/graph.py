"""The graph of one run: its goals, and every node that they wait for."""

from collections.abc import Iterable
from typing import Any

from opbuild.engine.node import Node

Nodes = Iterable[Node[Any] | None]
"""None stands for a node that the project does not have, and is ignored."""


class Graph:
    """A node waits for those that it needs, and for those that it has been put after.

    It is skipped if one of either kind fails. In a dry run only those that it needs hold it back.
    """

    def __init__(self) -> None:
        self.after: dict[Node[Any], list[Node[Any]]] = {}

    def add(self, nodes: Nodes, *, after: Nodes = ()) -> None:
        """Add these nodes, and all that they need or are to come after."""
        earlier = [node for node in after if node]
        for node in nodes:
            if node:
                self._include(earlier)
                self._include([node])
                self.after[node] += earlier

    def waits_for(self, node: Node[Any]) -> list[Node[Any]]:
        return [*node.needs, *self.after[node]]

    def _include(self, nodes: Iterable[Node[Any]]) -> None:
        for node in nodes:
            if node not in self.after:
                self._include(node.needs)
                self.after[node] = []
