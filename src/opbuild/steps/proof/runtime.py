"""What a library is loaded into."""

from dataclasses import dataclass
from pathlib import Path

from opbuild.diagnose.sanitizer import memory_error
from opbuild.engine.context import Context
from opbuild.engine.key import Key
from opbuild.engine.process import Command
from opbuild.model.findings import Finding
from opbuild.project.python import TargetPython
from opbuild.steps.tensorflow.inspection import TensorFlowStep
from opbuild.steps.toolchain.sanitizer import SanitizerStep
from opbuild.tools.python.preloading import OPTIONS_VARIABLE, Sanitizer

_BAZELS_OWN_FOLDER = "/proc/self/cwd/"


@dataclass(frozen=True)
class Runtime:
    python: TargetPython
    tensorflow: TensorFlowStep
    gpu_suffices: bool
    """Whether an op may have kernels for the GPU alone."""
    source_dir: Path
    """Where the compiler ran, from which debug information names the sources."""
    sanitizer: SanitizerStep | None = None
    """For a library that is built with AddressSanitizer."""

    def prepared(self, command: Command, context: Context, reports: Path | None = None) -> Command:
        """Return a command whose Python can load the library."""
        if not self.sanitizer:
            return command
        sanitizer = Sanitizer(context.result(self.sanitizer), self.python.executable, context.world)
        return sanitizer.applied_to(command, reports)

    def add_sanitizer_to(self, key: Key, context: Context) -> None:
        if self.sanitizer:
            key.add_files(context.world.files([context.result(self.sanitizer)]))
            key.add_variables(context.world.variables(OPTIONS_VARIABLE))

    def memory_error(self, output: str, during: str, context: Context) -> Finding | None:
        """Return the finding for a sanitizer's report, if some output holds one."""
        world = context.world

        def locate(file: str) -> str | None:
            path = Path(world.absolute(self.source_dir / file.removeprefix(_BAZELS_OWN_FOLDER)))
            is_installed = "site-packages" in path.parts or "/include/c++/" in file
            if is_installed:
                return None
            return world.name(path) if path.is_file() else None

        return memory_error(output, during, locate)
