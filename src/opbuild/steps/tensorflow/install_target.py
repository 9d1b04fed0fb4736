"""The settings shared by all steps that install Python packages."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from opbuild.engine.api import Context, Job
from opbuild.project.downloads import Downloads
from opbuild.project.layout import Layout
from opbuild.project.pins import Pins
from opbuild.project.python import TargetPython

_NUMPY_NOTE = "numpy-moved"


@dataclass(frozen=True)
class InstallTarget:
    """The Python to install into, the versions that the lock pins, and where packages come from."""

    layout: Layout
    python: TargetPython
    pins: Pins
    downloads: Downloads

    def installed_numpy(self) -> str:
        return self.python.version_of("numpy") or "none"

    def numpy_for_key(self, context: Context) -> str:
        """Return the numpy version for the key of the TensorFlow wheel.

        TensorFlow is compiled against numpy's headers, so another numpy needs another wheel. But
        installing the wheel may itself change numpy. A clean build does the same, so that is no
        reason to rebuild: in that case, return the version from before the install.
        """
        before, _, after = context.world.text(self.layout.notes_dir / _NUMPY_NOTE).partition(" ")
        if after == self.installed_numpy():
            return before
        return self.installed_numpy()

    @contextmanager
    def recording_numpy_change(self, job: Job) -> Iterator[None]:
        """Record any change to numpy's version during a `with` block, for `numpy_for_key`."""
        before = self.numpy_for_key(job)
        try:
            yield
        finally:
            if self.downloads.tree:
                note = self.layout.notes_dir / _NUMPY_NOTE
                job.gate.write(note, f"{before} {self.installed_numpy()}")
