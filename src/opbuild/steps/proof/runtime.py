"""The runtime that loads a library: a Python, its TensorFlow and an optional sanitizer."""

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
from opbuild.tools.python.startup import OPTIONS_VARIABLE, with_sanitizer


def loading_key(tensorflow: TensorFlowStep, context: Context) -> Key:
    """Return a key with every input that affects loading any library into this TensorFlow."""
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
    allows_gpu_only: bool
    """Whether an op is allowed to have only GPU kernels."""
    source_dir: Path
    """The compiler's working folder. Source paths in debug information are relative to it."""
    sanitizer: SanitizerStep | None = None
    """Set only for a library that is built with AddressSanitizer."""

    def prepared(self, command: Command, context: Context, reports: Path | None = None) -> Command:
        """Return `command`, set up to load the sanitizer's runtime if the library needs it."""
        if not self.sanitizer:
            return command
        runtime = context.result(self.sanitizer)
        return with_sanitizer(command, runtime, self.python.executable, context.world, reports)

    def add_sanitizer_to(self, key: Key, context: Context) -> None:
        if self.sanitizer:
            key.add_files(context.world.files([context.result(self.sanitizer)]))
            key.add_variables(context.world.variables(OPTIONS_VARIABLE))

    def memory_error(self, output: str, during: str, context: Context) -> Finding | None:
        """Return the finding for a sanitizer report in `output`, or None if there is no report."""
        world = context.world

        def locate(file: str) -> str | None:
            path = Path(world.absolute(self.source_dir / file.removeprefix(f"{WORKING_FOLDER}/")))
            is_installed = any(map(pip.is_site_dir, path.parents)) or "/include/c++/" in file
            if is_installed:
                return None
            return world.name(path) if path.is_file() else None

        return memory_error(output, during, locate)
