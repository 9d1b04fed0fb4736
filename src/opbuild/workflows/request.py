"""What the command line asks of a workflow."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from opbuild.config.load import Options
from opbuild.model import Profile
from opbuild.model.events import Sink
from opbuild.model.report import Report
from opbuild.project.variants import Variants


@dataclass(frozen=True)
class Request:
    """What every workflow is given. It fills in `report`, which outlives a failure or a signal."""

    options: Options
    sink: Sink
    report: Report
    wants_cache_key: bool = False
    verbose: bool = False
    is_offline: bool = False
    locked: bool = False
    wants_exact_bytes: bool = False
    """Whether each library must equal a clean build's, byte for byte."""
    on_open: Callable[[Variants], None] | None = None
    """Called once the config has been read."""

    def in_profile(self, profile: Profile) -> "Request":
        return replace(self, options=replace(self.options, profile=profile))

    def with_lock(self, locked: bool) -> "Request":
        """Apply --locked."""
        return replace(self, locked=locked, wants_exact_bytes=locked)
