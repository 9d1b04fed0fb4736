"""The engine's most used classes and functions, for the higher layers to import.

They are not in `__init__.py`, because the quick no-op imports a few light engine modules and must
not spend time on importing the rest.
"""

from opbuild.engine.context import Context
from opbuild.engine.digests import digest_of, hash_file
from opbuild.engine.execution import reuse_parts, run_parts
from opbuild.engine.folders import Folder
from opbuild.engine.gate import Gate, Output
from opbuild.engine.job import Job
from opbuild.engine.key import Key
from opbuild.engine.node import CheckedInputs, Discovered, Node, Outcome
from opbuild.engine.process import Command, Completed, Run
from opbuild.engine.runner import query
from opbuild.engine.stat_cache import Snapshot
from opbuild.engine.state import BuildState
from opbuild.engine.step import Check, Step, UncachedStep
from opbuild.engine.world import World

__all__ = [
    "BuildState",
    "Check",
    "CheckedInputs",
    "Command",
    "Completed",
    "Context",
    "Discovered",
    "Folder",
    "Gate",
    "Job",
    "Key",
    "Node",
    "Outcome",
    "Output",
    "Run",
    "Snapshot",
    "Step",
    "UncachedStep",
    "World",
    "digest_of",
    "hash_file",
    "query",
    "reuse_parts",
    "run_parts",
]
