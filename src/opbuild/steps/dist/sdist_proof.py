"""`sdist:verify`: unpack the sdist away from the project, and build a wheel from it as pip does."""

import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pyproject_hooks import BuildBackendHookCaller

import opbuild
from opbuild.config.location import STATE_FOLDER
from opbuild.diagnose import sdist as diagnose
from opbuild.engine import disk, lock
from opbuild.engine.api import BuildState, Command, Context, Job, Key, Node, Outcome, Step, World
from opbuild.engine.records import Record
from opbuild.engine.state_layout import variants_dir
from opbuild.model import Failure, Finding, tail
from opbuild.project import packaging
from opbuild.steps.dist.preflight import VariantBuild
from opbuild.steps.dist.sdist import PackSdistStep
from opbuild.steps.dist.sdist_contents import SdistContents
from opbuild.steps.proof.runtime import loading_key
from opbuild.tools import places
from opbuild.tools.python import interpreter, pip, wheelfile
from opbuild.tools.python.sdist_file import Sdist
from opbuild.tools.python.venv import Venv

_SEARCH_PATHS = r"PATH|CXX|CPATH|C(PLUS)?_INCLUDE_PATH|(LD_)?LIBRARY_PATH|PKG_CONFIG_PATH"
_FILE_NAME = re.compile(r"[\w.+/-]*\w")
_MISSING_MODULE = re.compile(r"No module named '([\w.]+)'")


class SdistProofStep(Step[None]):
    """Builds one variant from the sdist. No cache is used, so that every file is really read."""

    def __init__(
        self,
        pack: PackSdistStep,
        build: VariantBuild,
        step_names: Sequence[str],
        follows: Sequence[Node[Any]],
    ) -> None:
        """`step_names` are the steps that generate, compile and link the variant's code."""
        super().__init__("sdist:verify", [pack, build.tensorflow], follows=follows)
        self._pack = pack
        self._build = build
        self._step_names = step_names

    def key(self, context: Context) -> Key:
        world = context.world
        key = loading_key(self._build.tensorflow, context)
        key.add("sdist", world.digest(context.result(self._pack).path), "the sdist")
        key.add("wheel", world.digest(context.result(self._pack.assemble).path), "the wheel")
        key.add_variables(world.variables(_SEARCH_PATHS))
        return key

    def run(self, job: Job) -> Outcome[None]:
        contents = SdistContents(self._pack.find_inputs())
        with disk.scratch() as scratch:
            # The copy is as deep as the project, so that no path with `..` leads out of `scratch`.
            parent = scratch.resolve().joinpath(*["_"] * len(job.world.root.parts))
            copy = Sdist.read(job.result(self._pack).path).unpack(parent)
            wheel = self._build_wheel(copy, scratch, contents, job)
            records = self._records_in(copy, job)
            findings = [
                *self._reads_of_the_project(records, contents, job),
                *self._missing_members(wheel, job),
                *self._changed_outputs(records, contents, job),
            ]
        return Outcome(None, findings=findings)

    def _build_wheel(self, copy: Path, scratch: Path, contents: SdistContents, job: Job) -> Path:
        system = packaging.declared_system(World(copy))
        assert system  # The sdist was made with one.
        venv, variables = self._environment(scratch, contents, job)
        settings = {"opbuild.python": str(self._build.python.executable)}
        if self._build.name:
            settings["opbuild.variant"] = self._build.name

        def run(
            cmd: Sequence[str],
            cwd: str | None = None,
            extra_environ: Mapping[str, str] | None = None,
        ) -> None:
            done = job.stream(
                Command(cmd, copy, {**variables, **(extra_environ or {})}, jobs="all")
            )
            if not done.ok:
                raise Failure(*self._causes(done.output.replace(f"{copy}/", ""), contents, job))

        python = str(venv.python)
        hooks = BuildBackendHookCaller(str(copy), system.backend, system.backend_path, run, python)
        return scratch / hooks.build_wheel(str(scratch), settings)

    def _environment(
        self, scratch: Path, contents: SdistContents, job: Job
    ) -> tuple[Venv, dict[str, str | None]]:
        """Return a venv with opbuild and the project's backend, and the variables for the build."""
        world = job.world
        own = interpreter.inspect(Path(sys.executable), world)
        backend = [self._pack.backend.backend(job).python] if self._pack.backend else []
        sites = [Venv(python.parents[1], world).site for python in backend]
        sites += [Path(opbuild.__file__).parents[1], *filter(pip.is_site_dir, own.site_dirs)]
        venv = Venv(scratch / "venv", world)
        venv.create_empty(own, job.run)
        venv.append_import_path(sites)

        cache = scratch / "cache"
        if (downloads := places.downloads_dir(contents.rule.layout.cache_dir)).is_dir():
            disk.link(places.downloads_dir(cache), downloads)
        variables: dict[str, str | None] = {"PYTHONPATH": None, "OPBUILD_CACHE_DIR": str(cache)}
        for name, value in world.variables(_SEARCH_PATHS).items():
            kept = [each for each in value.split(os.pathsep) if not _is_own(each, contents)]
            variables[name] = os.pathsep.join(kept) or None
        search_path = [variables.get("PATH") or os.defpath, *(str(each.parent) for each in backend)]
        variables["PATH"] = os.pathsep.join(search_path)
        return venv, variables | lock.for_child(job.state)

    def _causes(self, output: str, contents: SdistContents, job: Job) -> list[Finding]:
        """Return an error for each file of the project that a failed build names and lacks."""
        world, packed, rule = job.world, job.result(self._pack), contents.rule
        detail = tail(output[max(output.find("error ["), 0) :].partition("\n  fix: ")[0])
        words = set(_FILE_NAME.findall(detail))
        words.update(f"{name.replace('.', '/')}.py" for name in _MISSING_MODULE.findall(detail))
        base_names = {Path(word).name for word in words}
        named = {world.path(name) for name in packed.left_out if Path(name).name in base_names}
        named.update(rule.layout.path(word) for word in words if not word.startswith("/"))
        lacking = [
            path
            for path in sorted(named - {*rule.built})
            if os.path.isfile(path) and world.name(path) not in packed.members  # noqa: PTH113
        ]
        lacking = list(filter(contents.inputs.is_source, lacking))
        reasons = rule.left_out(lacking)
        findings = []
        for path in lacking:
            if reason := reasons.get(path) or packed.left_out.get(world.name(path)):
                use = "The build from the sdist fails without this file."
                findings.append(replace(contents.refusal(path, reason, use), detail=detail))
            else:
                findings.append(diagnose.not_packed(world.name(path), detail))
        return findings or [diagnose.does_not_build(detail)]

    def _records_in(self, copy: Path, job: Job) -> dict[str, Record]:
        """Return what the steps of the build from the sdist read and wrote, by their names."""
        state = BuildState(World(copy), job.state.store, copy / STATE_FOLDER, ())
        records = {}
        for folder in variants_dir(state.folder).glob("*"):
            for name in self._step_names:
                if record := state.of_variant(folder.name).record(name):
                    records[name] = record
        return records

    def _reads_of_the_project(
        self, records: Mapping[str, Record], contents: SdistContents, job: Job
    ) -> Iterator[Finding]:
        read = {name for record in records.values() for name in (*record.files, *record.discovered)}
        own = [name for name in sorted(read) if name.startswith(f"{job.world.root}/")]
        if names := [name for name in own if _is_own(name, contents) and Path(name).is_file()]:
            yield diagnose.reads_the_project(list(map(job.world.name, names)), job.world.root)

    def _missing_members(self, wheel: Path, job: Job) -> Iterator[Finding]:
        """Compare the wheel with the wheel of ops, except for the other variants' gradients."""
        assembled = job.result(self._pack.assemble)
        beside_gradients = [name for name in assembled.members if ".ops/python/" in name]
        expected = {*job.result(self._pack).wheel_members, *beside_gradients}
        missing = expected.difference(wheelfile.contents(wheel))
        missing = {name for name in missing if not re.match(r"[^/]+\.(dist-info|libs)/", name)}
        if len(assembled.libraries) > 1:
            missing = {name for name in missing if not re.search(r"\.ops/python/.*\.py$", name)}
        if missing:
            yield diagnose.wheel_lacks(sorted(missing))

    def _changed_outputs(
        self, records: Mapping[str, Record], contents: SdistContents, job: Job
    ) -> Iterator[Finding]:
        """Report each generator that succeeded in the sdist, but wrote something else."""
        left_out = job.result(self._pack).left_out
        for step, record in records.items():
            own = job.state.record(step)
            if not (own and step.startswith("generate:")):
                continue
            written = record.outputs.values()
            changed = [Path(name).name for name, each in own.outputs.items() if each not in written]
            lacking = sorted(left_out.keys() & {*own.files, *own.discovered}) if changed else []
            for name in lacking:
                use = f"Without this file, {step} writes a different {changed[0]}."
                yield contents.refusal(job.world.path(name), left_out[name], use)
            if changed and not lacking:
                yield diagnose.generated_differs(step, changed)


def _is_own(name: str, contents: SdistContents) -> bool:
    """Return whether a path is in the project, and not in one of its Python environments."""
    path = contents.rule.layout.path(name)
    is_inside = path.is_relative_to(contents.rule.layout.root) and os.path.exists(path)  # noqa: PTH110
    return is_inside and contents.inputs.is_source(path / "_")
