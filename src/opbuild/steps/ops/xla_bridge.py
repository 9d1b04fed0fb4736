"""`xla-bridge`: compile the library that runs ordinary kernels under XLA."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from opbuild.diagnose import build_output
from opbuild.engine import files
from opbuild.engine.api import (
    Command,
    Context,
    Discovered,
    Job,
    Key,
    Node,
    Outcome,
    Step,
    digest_of,
)
from opbuild.model import Failure
from opbuild.model.build_record import BuildRecord
from opbuild.project import build_record, outputs
from opbuild.steps.ops.compile import Compiled, tensorflow_headers
from opbuild.steps.ops.toolset import Toolset, ToolsetSteps
from opbuild.tf import xla
from opbuild.tools.cxx import compiler, includes

_SOURCE_ALIAS = "opbuild/xla_bridge"


class XlaBridgeStep(Step[Compiled]):
    """The key does not depend on the project, so all projects share one cached compile."""

    result_type = Compiled
    shareable = True

    def __init__(self, path: Path, tool_steps: ToolsetSteps, check: Node[Any]) -> None:
        """`check` refuses a TensorFlow that is too old."""
        self._tool_steps = replace(tool_steps, nvcc=None, packages={}, gpus=None)
        super().__init__("xla-bridge", [*self._tool_steps.all, check])
        self.outputs = [outputs.artifact(path), outputs.build_record(path)]
        self._path = path

    def command(self, context: Context) -> Command:
        """Return the command that compiles and links the bridge, without its output flags."""
        tools = self._tool_steps.toolset(context)
        return tools.command([*_compile_flags(tools), xla.MAIN_SOURCE, *_link_flags(tools)])

    def key(self, context: Context) -> Key:
        tools, world = self._tool_steps.toolset(context), context.world
        sources = {path.name: world.digest(path) for path in world.glob("*", xla.SOURCE_DIR)}
        key = Key()
        key.add("sources", digest_of(sources), label="opbuild's source of the bridge")
        key.add("tensorflow", tools.tensorflow.digest, label="the installed TensorFlow")
        key.add("compiler", tools.identity.digest, label="the compiler")
        key.add_variables(world.variables(compiler.VARIABLES))
        key.add_command(self.command(context), lambda word: _portable(word, tools))
        return key

    def run(self, job: Job) -> Outcome[Compiled]:
        tools = self._tool_steps.toolset(job)
        job.progress("compiling once for this TensorFlow")
        with job.scratch() as scratch:
            built, depfile = scratch / self._path.name, scratch / "bridge.d"
            output_flags = ["-MD", "-MT", "object", "-MF", str(depfile), "-o", str(built)]
            done = job.run(self.command(job).with_arguments(output_flags))
            if not done.ok:
                raise Failure(build_output.tool_failure("Compiling the XLA bridge", done))
            job.gate.copy(built, self.outputs[0], mode=0o755)
            names = compiler.parse_depfile(files.read_text(depfile))
        flags = {"compile": _compile_flags(tools), "link": _link_flags(tools)}
        record = BuildRecord(
            tensorflow=self._tool_steps.tensorflow.built_for(job),
            tools={"compiler": str(tools.identity)},
            flags={name: [_portable(word, tools) for word in each] for name, each in flags.items()},
        )
        build_record.write(self._path, record, job.gate)
        read = {includes.absolute(name, job.world.root) for name in names}
        in_the_key = (tools.tensorflow_prefix, f"{xla.SOURCE_DIR}/")
        discovered = Discovered(sorted(path for path in read if not path.startswith(in_the_key)))
        return Outcome(Compiled(tensorflow_headers(read, tools)), discovered)


def _compile_flags(tools: Toolset) -> list[str]:
    flags = [*xla.compile_flags(tools.tensorflow.facts), *tools.path_maps]
    if tools.path_maps:
        flags.append(f"-ffile-prefix-map={xla.SOURCE_DIR}={_SOURCE_ALIAS}")
    return flags + (tools.conda.compile_flags if tools.conda else [])


def _link_flags(tools: Toolset) -> list[str]:
    return xla.link_flags(tools.tensorflow.facts) + (tools.conda.link_flags if tools.conda else [])


def _portable(word: str, tools: Toolset) -> str:
    return tools.portable(word.replace(str(xla.SOURCE_DIR), _SOURCE_ALIAS))
