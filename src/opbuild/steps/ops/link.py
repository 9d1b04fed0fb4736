"""The library's link and CUDA's device link. Both are sub-steps of `op:NAME`."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from opbuild.diagnose import build_output, linkage
from opbuild.engine import disk, files
from opbuild.engine.api import Completed, Context, Discovered, Job, Key, Outcome, Output, Step
from opbuild.model import Code, Failure, Finding, listing
from opbuild.steps.ops import advice
from opbuild.steps.ops.compile_recipe import CompileRecipe
from opbuild.steps.ops.link_recipe import LinkRecipe
from opbuild.tf import linking
from opbuild.tools.cxx import archive, includes, linker

_UNDEFINED = re.compile(r"undefined (reference|symbol)")


class Link(Step[str]):
    """Links a library. Returns the version of the linker that was used."""

    is_per_profile = True
    result_type = str
    shareable = True

    def __init__(self, recipe: LinkRecipe) -> None:
        super().__init__(f"link:{recipe.code.name}")
        self.outputs = [Output(recipe.output)]
        self._recipe = recipe

    def key(self, context: Context) -> Key:
        key = self._recipe.key([self._recipe.command()])
        key.add_files(context.world.files(self._recipe.objects))
        return key

    def run(self, job: Job) -> Outcome[str]:
        recipe, root = self._recipe, job.world.root
        done = self._link(job)
        read, messages = linker.split_trace(done.output, root)
        if not (done.ok and recipe.output.exists()):
            if _UNDEFINED.search(messages) and (cause := self._cause_of_undefined_symbols(job)):
                raise Failure(cause)
            failed = Completed(done.returncode, messages)
            raise Failure(build_output.tool_failure(f"Linking {recipe.code.name}", failed))

        read += linker.depfile_inputs(files.read_text(recipe.depfile), root)
        for path in read:  # The list grows, since a thin archive may contain another archive.
            if path.is_file():
                read += [member for member in archive.thin_members(path) if member not in read]
        inputs = {includes.absolute(path, root) for path in (*read, *recipe.library_candidates())}
        in_the_key = (recipe.tools.tensorflow_prefix, f"{recipe.tools.layout.objects_dir}/")
        discovered = sorted(path for path in inputs if not path.startswith(in_the_key))
        return Outcome(linker.version(done.output), Discovered(discovered))

    def _link(self, job: Job) -> Completed:
        recipe, gate = self._recipe, job.gate
        for path in (recipe.output, recipe.depfile, recipe.linker_output):
            gate.prepare_output(path)
        try:
            done = job.run(recipe.command())
            if not done.ok and recipe.fallback_command() != recipe.command():
                done = job.run(recipe.fallback_command())
            if done.ok and recipe.linker_output.exists():
                gate.copy(recipe.linker_output, recipe.output, mode=0o755)
            return done
        finally:
            gate.remove(recipe.linker_output)
            disk.remove_if_empty(recipe.linker_output.parent)

    def _cause_of_undefined_symbols(self, job: Job) -> Finding | None:
        """Link again with undefined symbols allowed, and diagnose them as for a failed load."""
        recipe, tensorflow = self._recipe, self._recipe.tools.tensorflow.facts
        search = [f"-Wl,-rpath,{folder}" for folder in recipe.library_dirs()]
        with job.scratch() as scratch:
            unchecked = scratch / "unchecked.so"
            if not job.run(recipe.bare_command(search, unchecked)).ok:
                return None
            facts = linking.linkage(unchecked, tensorflow, job.world, job.run)
        cause = linkage.explain(facts, tensorflow)
        if cause and cause.code is Code.SYMBOL_UNDEFINED:
            compiling = CompileRecipe(recipe.tools, recipe.code)
            if users := advice.users_of(facts.unresolved, compiling):
                cause = replace(cause, message=f"{cause.message} The use is in {listing(users)}.")
            if fix := advice.for_undefined(facts.unresolved, compiling, job):
                return replace(cause, fix=fix)
        if cause and cause.code is Code.CUDA_MISMATCH and not recipe.tools.cuda:
            return replace(cause, fix="Set cuda.enabled, which links the CUDA runtime.")
        return cause


class DeviceLink(Step[None]):
    is_per_profile = True
    shareable = True

    def __init__(self, recipe: CompileRecipe, inputs: Sequence[Path]) -> None:
        super().__init__(f"device-link:{recipe.code.name}")
        self.output = recipe.code.objects_dir / "device.o"
        self.outputs = [Output(self.output)]
        self.command = recipe.device_link(inputs, self.output)
        self._recipe = recipe
        self._inputs = inputs

    def key(self, context: Context) -> Key:
        key = self._recipe.tools.key([self.command], [])
        key.add_files(context.world.files(self._inputs))
        return key

    def run(self, job: Job) -> Outcome[None]:
        job.gate.prepare_output(self.output)
        done = job.run(self.command)
        if not done.ok:
            what = f"Linking the device code of {self._recipe.code.name}"
            raise Failure(build_output.tool_failure(what, done))
        return Outcome(None)
