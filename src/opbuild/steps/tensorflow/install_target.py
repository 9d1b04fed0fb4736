"""What every step that installs packages is given."""

from dataclasses import dataclass

from opbuild.project.downloads import Downloads
from opbuild.project.layout import Layout
from opbuild.project.pins import Pins
from opbuild.project.python import TargetPython


@dataclass(frozen=True)
class InstallTarget:
    """The Python to install into, the versions that the lock pins, and where packages come from."""

    layout: Layout
    python: TargetPython
    pins: Pins
    downloads: Downloads
