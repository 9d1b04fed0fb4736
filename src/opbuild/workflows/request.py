"""The input that the command line passes to a workflow."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from opbuild.config.load import Options
from opbuild.engine.head_start import HeadStart
from opbuild.model import Profile
from opbuild.model.report import Report, Sink
from opbuild.project.variants import Variants


@dataclass(frozen=True)
class Request:
    """A workflow's input. Results go into `report`, so that they survive an error or a signal."""

    options: Options
    sink: Sink
    report: Report
    wants_cache_key: bool = False
    """Whether to compute the CI cache key, which only --json prints."""
    verbose: bool = False
    is_offline: bool = False
    locked: bool = False
    is_strict: bool = False
    """Whether a warning fails the run."""
    wants_exact_bytes: bool = False
    """Whether each library must be byte-identical to the result of a clean build."""
    on_open: Callable[[Variants], None] | None = None
    """Called once the config has been read."""
    head_start: HeadStart | None = None

    def in_profile(self, profile: Profile) -> "Request":
        return replace(self, options=replace(self.options, profile=profile))

    def with_lock(self, locked: bool) -> "Request":
        return replace(self, locked=locked, wants_exact_bytes=locked)
