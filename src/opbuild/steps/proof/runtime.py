"""What a library is loaded into."""

from dataclasses import dataclass
from pathlib import Path

from opbuild import __version__
from opbuild.diagnose.sanitizer import memory_error
from opbuild.engine.api import Command, Context, Key
from opbuild.model import Finding
from opbuild.project.python import TargetPython
from opbuild.steps.tensorflow.inspection import TensorFlowStep
from opbuild.steps.toolchain.op_tools import SanitizerStep
from opbuild.tools import machine
from opbuild.tools.bazel.actions import WORKING_FOLDER
from opbuild.tools.python import pip
from opbuild.tools.python.startup import OPTIONS_VARIABLE, Sanitizer


def loading_key(tensorflow: TensorFlowStep, context: Context) -> Key:
    """Return the key of all that bears on loading any library into a TensorFlow."""
    installed = context.result(tensorflow)
    key = Key()
    key.add("tensorflow", installed.digest, label="the installed TensorFlow")
    key.add("environment", installed.environment, label="the Python environment")
    key.add("processor", machine.cpu_digest(), label="the processor")
    key.add("opbuild", __version__)
    key.add_variables(context.world.variables("LD_LIBRARY_PATH|LD_PRELOAD"))
    return key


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
            path = Path(world.absolute(self.source_dir / file.removeprefix(f"{WORKING_FOLDER}/")))
            is_installed = any(map(pip.is_site_dir, path.parents)) or "/include/c++/" in file
            if is_installed:
                return None
            return world.name(path) if path.is_file() else None

        return memory_error(output, during, locate)
