"""The numpy version that a wheel's key holds.

A tree is compiled against numpy's headers, so another numpy means another wheel. But installing
the wheel may itself move numpy, to a version that the wheel requires. A clean build does just the
same, so that move is no reason to build again. It is noted, and the key looks through it.
"""

from dataclasses import dataclass

from opbuild.engine.api import Context, Job
from opbuild.project.layout import Layout
from opbuild.project.python import TargetPython

_NOTE = "numpy-moved"
_NONE = "none"


@dataclass(frozen=True)
class BuildNumpy:
    layout: Layout
    python: TargetPython

    def installed(self) -> str:
        return self.python.version_of("numpy") or _NONE

    def keyed(self, context: Context) -> str:
        """Return the installed version, or the one that the wheel's install moved it from."""
        before, _, after = context.world.text(self.layout.notes_dir / _NOTE).partition(" ")
        if after == self.installed():
            return before
        return self.installed()

    def note_move(self, job: Job, keyed_before: str) -> None:
        """Take note that whatever has happened to numpy since then was the install's doing."""
        job.gate.write(self.layout.notes_dir / _NOTE, f"{keyed_before} {self.installed()}")
