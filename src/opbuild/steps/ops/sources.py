"""`op:NAME` for `sources`, and `helper:NAME`: compile each file, then link or archive."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from opbuild.diagnose import build_output
from opbuild.engine.api import (
    Command,
    Context,
    Discovered,
    Job,
    Key,
    Node,
    Outcome,
    Output,
    Step,
    reuse_parts,
    run_parts,
)
from opbuild.engine.digests import is_digest
from opbuild.model import Failure, Finding
from opbuild.model.build_record import BuildRecord
from opbuild.project import build_record
from opbuild.project.library import SourcesLibrary
from opbuild.project.sources import SourceSet
from opbuild.steps.ops.compile import COVERAGE_SUFFIXES, Compile, Compiled
from opbuild.steps.ops.compile_recipe import CompileRecipe
from opbuild.steps.ops.link import DeviceLink, Link
from opbuild.steps.ops.link_recipe import LinkRecipe
from opbuild.steps.ops.shared_headers import SharedHeaders
from opbuild.steps.ops.toolset import Toolset, ToolsetSteps
from opbuild.tools.cxx import archive


class HelperStep(Step[Compiled]):
    """Compiles shared code once, into an archive for the libraries that use it."""

    result_type = Compiled
    is_per_profile = True
    assembles = True

    def __init__(
        self, code: SourceSet, tool_steps: ToolsetSteps, needs: Sequence[Node[Any] | None]
    ) -> None:
        super().__init__(code.label, needs)
        self.outputs = [Output(code.archive)]
        self.code = code
        self._tool_steps = tool_steps

    def recipe(self, context: Context) -> CompileRecipe:
        return CompileRecipe(self._tool_steps.toolset(context), self.code)

    def key(self, context: Context) -> Key:
        self.code.validate()
        recipe, sources = self.recipe(context), self.code.sources()
        recipe.tools.require_matching_toolkit()
        key = recipe.tools.key([recipe.command(source) for source in sources], recipe.all_flags)
        key.add_files(context.world.files(sources))
        _add_pch_setting(key, recipe)
        return key

    def drift(self, context: Context, result: Compiled) -> str | None:
        return result.missing_architectures(self.recipe(context))

    def run(self, job: Job) -> Outcome[Compiled]:
        recipe, sources = self.recipe(job), self.code.sources()
        compiles = _compile_all(recipe, sources, job)
        objects = [recipe.object_of(source) for source in sources]
        archiving = Archive(recipe.tools, self.code, objects)
        run_parts(job, [archiving])
        _remove_strays(self.code, [*objects, self.code.archive], job)
        return _combined_outcome(job, compiles, archiving)


class Archive(Step[None]):
    """Packs objects into a static library. The linker takes only the objects that are used."""

    is_per_profile = True
    shareable = True

    def __init__(self, tools: Toolset, code: SourceSet, objects: Sequence[Path]) -> None:
        super().__init__(f"archive:{code.name}")
        self.outputs = [Output(code.archive)]
        self._tools = tools
        self._code = code
        self._objects = objects

    def key(self, context: Context) -> Key:
        key = self._tools.key([self._tools.command(self._arguments())], [])
        key.add_files(context.world.files(self._objects))
        return key

    def run(self, job: Job) -> Outcome[None]:
        job.gate.prepare_output(self._code.archive)
        archiver = archive.archiver(self._tools.compiler, job.world.root, job.run)
        done = job.run(archiver.with_arguments(self._arguments()))
        if not done.ok:
            raise Failure(build_output.tool_failure(f"Archiving {self._code.name}", done))
        return Outcome(None)

    def _arguments(self) -> list[str]:
        return [archive.CREATE, *map(self._tools.operand, [self._code.archive, *self._objects])]


class SourcesStep(Step[Compiled]):
    result_type = Compiled
    is_per_profile = True
    assembles = True

    def __init__(
        self,
        library: SourcesLibrary,
        tool_steps: ToolsetSteps,
        needs: Sequence[Node[Any] | None],
        helpers: Sequence[HelperStep],
    ) -> None:
        super().__init__(library.code.step_name, [*needs, *helpers], library.name)
        self.outputs = [library.binary, library.record]
        self.helpers = helpers
        self._archives = [helper.code.archive for helper in helpers]
        self._library = library
        self._tool_steps = tool_steps

    def commands(self, context: Context) -> list[Command]:
        """Return every command of a clean build, in order."""
        compiling = self._compiling(context)
        device_link, linking = self._links(compiling)
        commands = [compiling.command(source) for source in self._library.code.sources()]
        if device_link:
            commands.append(device_link.command)
        return [*commands, linking.command()]

    def key(self, context: Context) -> Key:
        self._library.code.validate()
        sources = self._library.code.sources()
        compiling = self._compiling(context)
        _, linking = self._links(compiling)
        compiling.tools.require_matching_toolkit()
        key = linking.key(self.commands(context), compiling.all_flags)
        key.add("output", context.world.name(self._library.path), label="the output")
        key.add_files(context.world.files([*sources, *self._archives]))
        _add_pch_setting(key, compiling)
        return key

    def drift(self, context: Context, result: Compiled) -> str | None:
        return result.missing_architectures(self._compiling(context))

    def run(self, job: Job) -> Outcome[Compiled]:
        sources, compiling = self._library.code.sources(), self._compiling(job)
        compiles = _compile_all(compiling, sources, job)
        narrowed_to = _merged(list(map(job.result, [*compiles, *self.helpers]))).narrowed_to
        compiling = replace(compiling, narrowed_to=narrowed_to)
        device_link, linking = self._links(compiling)
        if device_link:
            run_parts(job, [device_link])
        link = Link(linking)
        run_parts(job, [link])
        job.gate.copy(linking.output, self._library.binary, mode=0o755)
        _remove_strays(self._library.code, [*linking.objects, linking.output], job)

        outcome = _combined_outcome(job, compiles, link)
        inputs = [*sources, *outcome.discovered.files]
        shortcut = outcome.shortcut
        for helper in self.helpers:
            shortcut = shortcut or job.outcomes[helper].shortcut
            inputs += helper.code.sources()
            inputs += map(job.world.path, job.outcomes[helper].discovered.files)
        record = self._record(job, compiling, linking, job.result(link), inputs)
        build_record.write(self._library.path, record, job.gate)
        result = replace(outcome.result, narrowed_to=narrowed_to)
        return replace(outcome, result=result, shortcut=shortcut)

    def _compiling(self, context: Context) -> CompileRecipe:
        return CompileRecipe(self._tool_steps.toolset(context), self._library.code)

    def _links(self, compiling: CompileRecipe) -> tuple[DeviceLink | None, LinkRecipe]:
        """Return the CUDA device link step (or None), and the link recipe."""
        code, tools = compiling.code, compiling.tools
        objects = [compiling.object_of(source) for source in code.sources()]
        device_link = None
        if compiling.needs_device_link:
            device_link = DeviceLink(compiling, objects + self._archives)
            objects.append(device_link.output)
        linking = LinkRecipe(tools, code, objects + self._archives, self._library.configured_path)
        return device_link, linking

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


def _compile_all(recipe: CompileRecipe, sources: Sequence[Path], job: Job) -> list[Compile]:
    """Bring the object of each source up to date, and return the sub-steps that did so."""
    shared = SharedHeaders(recipe, sources)
    compiles = [Compile(recipe, source, shared) for source in sources]
    pending = reuse_parts(job, compiles)
    for_nvcc = [part for part in pending if part.is_cuda]
    for part in for_nvcc:
        part.jobs = job.jobs // len(for_nvcc)
    with shared.preparing([part.source for part in pending], job) as preparations:
        # The slowest files go first, and the files that wait for a header go last.
        pending.sort(key=lambda part: (not part.is_cuda, part.source in shared.offers))
        run_parts(job, [*preparations, *pending])
    return compiles


def _merged(results: Sequence[Compiled]) -> Compiled:
    return Compiled(
        tuple(sorted({header for result in results for header in result.headers})),
        sum(result.hidden_warnings for result in results),
        max((result.narrowed_to for result in results), default=()),
    )


def _combined_outcome(job: Job, compiles: Sequence[Compile], last: Step[Any]) -> Outcome[Compiled]:
    """Merge the inputs and findings of the compiles and of the `last` step (link or archive)."""
    read: dict[str | Path, None] = {}
    findings: list[Finding] = []
    untrusted_reason = incomplete = shortcut = None
    for part in (*compiles, last):
        outcome = job.outcomes[part]
        read.update(dict.fromkeys(outcome.discovered.files))
        findings += outcome.findings
        untrusted_reason = untrusted_reason or outcome.untrusted_reason
        incomplete = incomplete or outcome.discovered.incomplete
        shortcut = shortcut or outcome.shortcut
    remark = ""
    result = _merged(list(map(job.result, compiles)))
    if result.hidden_warnings:
        remark = f"{result.hidden_warnings} warnings from TensorFlow's headers not shown"
    return Outcome(
        result,
        Discovered(list(read), incomplete=incomplete),
        findings,
        remark=remark,
        untrusted_reason=untrusted_reason,
        shortcut=shortcut,
    )


def _remove_strays(code: SourceSet, wanted: Sequence[Path], job: Job) -> None:
    """Remove the depfiles, and the objects of sources that are no longer built."""
    for stray in set(code.objects_dir.iterdir()).difference(wanted):
        if stray.suffix not in COVERAGE_SUFFIXES or stray.with_suffix(".o") not in wanted:
            job.gate.remove(stray)


def _add_pch_setting(key: Key, recipe: CompileRecipe) -> None:
    """With clang, `build.pch` decides whether files share a header, which may change bytes."""
    if recipe.tools.identity.toolchain.is_clang:
        key.add("build.pch", recipe.tools.config.build.pch)
