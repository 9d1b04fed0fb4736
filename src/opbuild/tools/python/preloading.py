"""Running the target Python, and no other program, under AddressSanitizer."""

from dataclasses import dataclass
from pathlib import Path

from opbuild.engine.process import Command
from opbuild.engine.world import World
from opbuild.tools.python import startup

OPTIONS_VARIABLE = "ASAN_OPTIONS"
_OPTIONS = (
    "detect_leaks=0",  # Python and TensorFlow free little at exit.
    "allocator_may_return_null=1",  # TensorFlow makes an error of that.
    "allow_addr2line=1",  # For clang without llvm-symbolizer.
)


@dataclass(frozen=True)
class Sanitizer:
    runtime: Path
    python: Path
    world: World

    def applied_to(self, command: Command, reports: Path | None = None) -> Command:
        """Return a command whose Python gets the runtime. Its reports may go to files."""
        options = [*_OPTIONS, self.world.variable(OPTIONS_VARIABLE)]
        if reports:
            options.append(f'log_path="{reports}"')
        variables = {
            # Python is C, and the runtime must find C++'s exceptions when it starts.
            "OPBUILD_PRELOAD": f"{self.runtime} libstdc++.so.6",
            "OPBUILD_PRELOAD_INTO": str(self.python),
            OPTIONS_VARIABLE: ":".join(filter(None, options)),
        }
        return startup.with_hook(command, variables, self.world)
