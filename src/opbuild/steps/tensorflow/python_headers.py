"""`preflight:headers`: Python's headers, which only compiling the wheel needs."""

from opbuild.engine.context import Context
from opbuild.engine.node import Outcome
from opbuild.engine.step import Check
from opbuild.model.errors import Failure
from opbuild.model.findings import Code
from opbuild.project.python import TargetPython
from opbuild.steps.toolchain.source import SourceStep
from opbuild.tf.tree import SourceTree


class PythonHeadersCheck(Check[None]):
    """Checks that Python.h is there. A wheel that is fresh, or in the store, does without."""

    def __init__(
        self, python: TargetPython, tree: SourceTree, source: SourceStep | None = None
    ) -> None:
        super().__init__("preflight:headers", [source])
        self._python = python
        self._tree = tree

    def evaluate(self, context: Context) -> Outcome[None]:
        python = self._python.planned()
        header = python.include_dir / "Python.h"
        if self._tree.has_hermetic_python or context.world.exists(header):
            return Outcome(None)
        raise Failure.of(
            Code.TOOL_MISSING,
            f"The tree's build needs Python's headers, and there is no {header}.",
            f"Install them (Debian and Ubuntu: `apt install python{python.short_version}-dev`).",
        )
