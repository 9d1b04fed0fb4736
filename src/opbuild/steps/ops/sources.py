"""`op:NAME` for `sources`: compile each file against the installed TensorFlow, and link."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from opbuild.diagnose.install import toolkit_mismatch
from opbuild.engine.context import Context
from opbuild.engine.digests import is_digest
from opbuild.engine.execution import run_parts
from opbuild.engine.job import Job
from opbuild.engine.key import Key
from opbuild.engine.node import Discovered, Outcome
from opbuild.engine.step import Step
from opbuild.model.build_record import BuildRecord
from opbuild.model.errors import Failure
from opbuild.model.findings import Finding
from opbuild.project import build_record
from opbuild.project.library import SourcesLibrary
from opbuild.steps.ops import precompiled
from opbuild.steps.ops.compile import Compile
from opbuild.steps.ops.compile_recipe import CompileRecipe
from opbuild.steps.ops.link import Link
from opbuild.steps.ops.link_recipe import LinkRecipe
from opbuild.steps.ops.shims import ShimsStep
from opbuild.steps.ops.toolset import Toolset, ToolsetSteps


class SourcesStep(Step[bool]):
    """Its result is whether the library is a clean build's, byte for byte."""

    result_type = bool
    assembles = True

    def __init__(self, library: SourcesLibrary, tool_steps: ToolsetSteps, shims: ShimsStep) -> None:
        super().__init__(f"op:{library.name}", [*tool_steps.all, shims], library.name)
        self.outputs = [library.binary, library.record]
        self._library = library
        self._tool_steps = tool_steps

    def recipes(self, context: Context) -> tuple[list[Path], CompileRecipe, LinkRecipe]:
        """Return the sources, and how they are compiled and linked."""
        tools = self._tool_steps.toolset(context)
        sources = self._library.code.sources()
        compiling = CompileRecipe(tools, self._library.code)
        objects = [compiling.object_of(source) for source in sources]
        return sources, compiling, LinkRecipe(tools, self._library.code, compiling.copts, objects)

    def key(self, context: Context) -> Key:
        self._library.code.validate()
        sources, compiling, linking = self.recipes(context)
        _require_matching_toolkit(compiling.tools)
        key = linking.key([compiling.command(source) for source in sources], compiling.cxx_flags)
        key.add("output", context.world.name(self._library.path), label="the output")
        key.add_files(context.world.files(sources))
        return key

    def drift(self, context: Context, result: bool) -> str | None:
        return precompiled.objection(self._tool_steps.config.build, is_exact=result)

    def run(self, job: Job) -> Outcome[bool]:
        sources, compiling, linking = self.recipes(job)
        compiles = [Compile(compiling, source) for source in sources]
        run_parts(job, compiles)
        link = Link(linking)
        run_parts(job, [link])
        job.gate.copy(linking.output, self._library.binary, mode=0o755)
        for stray in set(self._library.objects_dir.iterdir()) - {*linking.objects, linking.output}:
            job.gate.remove(stray)

        outcome = _sum_of_parts(job, compiles, link)
        inputs = [*sources, *outcome.discovered.files]
        record = self._record(job, compiling, linking, job.result(link), inputs)
        build_record.write(self._library.path, record, job.gate)
        return outcome

    def _record(
        self,
        job: Job,
        compiling: CompileRecipe,
        linking: LinkRecipe,
        linker: str,
        inputs: Sequence[str | Path],
    ) -> BuildRecord:
        tools = compiling.tools
        versions = {"compiler": str(tools.identity), "linker": linker}
        flags = {"compile": compiling.cxx_flags, "link": linking.flags}
        if tools.cuda:
            versions["nvcc"] = tools.cuda.nvcc.version
            flags["nvcc"] = compiling.nvcc_flags(tools.cuda)
        own = [path for path in inputs if not str(path).startswith(tools.foreign_prefixes)]
        digests = job.world.files(own).digests
        return BuildRecord(
            tensorflow=self._tool_steps.tensorflow.built_for(job),
            cpu=tools.identity.cpu_name,
            tools=versions,
            flags={name: list(map(tools.portable, words)) for name, words in flags.items()},
            inputs={name: digest for name, digest in digests.items() if is_digest(digest)},
        )


def _require_matching_toolkit(tools: Toolset) -> None:
    if not tools.cuda:
        return
    of_wheel = tools.tensorflow.facts.cuda_version
    is_allowed = tools.config.cuda.allow_mismatch
    if mismatch := toolkit_mismatch(tools.cuda.nvcc.version, of_wheel, is_allowed):
        raise Failure(mismatch)


def _sum_of_parts(job: Job, compiles: Sequence[Compile], link: Link) -> Outcome[bool]:
    """Return one outcome with all that the parts have read and found."""
    read: dict[str | Path, None] = {}
    findings: list[Finding] = []
    untrusted_reason = None
    parts: list[Step[Any]] = [*compiles, link]
    for part in parts:
        outcome = job.outcomes[part]
        read.update(dict.fromkeys(outcome.discovered.files))
        findings += outcome.findings
        untrusted_reason = untrusted_reason or outcome.untrusted_reason
    compiled = [job.result(part) for part in compiles]
    remark = ""
    if hidden := sum(result.foreign_warnings for result in compiled):
        remark = f"{hidden} warnings from TensorFlow's headers not shown"
    return Outcome(
        all(result.is_exact for result in compiled),
        Discovered(list(read)),
        findings,
        remark=remark,
        untrusted_reason=untrusted_reason,
    )
