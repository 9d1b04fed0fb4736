"""`dist:verify`, and `test:NAME` in `dist`: the wheel is imported and tested once installed."""

import os
import re
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path, PurePath

from opbuild.diagnose import shipping
from opbuild.engine.context import Context
from opbuild.engine.job import Job
from opbuild.engine.key import Key
from opbuild.engine.node import Outcome
from opbuild.engine.process import Command, Completed
from opbuild.engine.step import Step
from opbuild.model.errors import Failure
from opbuild.model.facts import Imported
from opbuild.model.findings import Finding
from opbuild.project.library import LoadableLibrary
from opbuild.steps.dist.proof_venv import ProofVenv, is_tensorflow
from opbuild.steps.dist.staging import Stage
from opbuild.steps.proof.runtime import loading_key
from opbuild.steps.proof.test import TestStep
from opbuild.tf.installed import Prober
from opbuild.tools.python import pip, uses
from opbuild.tools.python.interpreter import PROBES
from opbuild.tools.python.venv import Venv


class InstalledWheelStep(Step[None]):
    """Imports the wheel's modules in a fresh process, and looks for its ops."""

    def __init__(self, venv: ProofVenv) -> None:
        build = venv.build
        super().__init__(
            "dist:verify", [venv.assemble, build.tensorflow, *build.libraries.values()]
        )
        self.venv = venv

    def key(self, context: Context) -> Key:
        key = loading_key(self.venv.build.tensorflow, context)
        key.add("wheel", context.world.digest(context.result(self.venv.assemble).path), "the wheel")
        return key

    def run(self, job: Job) -> Outcome[None]:
        build, wheel = self.venv.build, job.result(self.venv.assemble)
        modules = {library.module_name: library.name for library in build.libraries}
        built = {each.name: job.result(verify).load for each, verify in build.libraries.items()}
        python = self.venv.get(job).python
        with job.gate.scratch(Path(tempfile.gettempdir())) as scratch:

            def run(command: Command) -> Completed:
                return job.run(self.venv.away_from_the_project(command, scratch, job))

            imported, done = Prober(python, run, scratch).imported([*modules, *wheel.packages])
        findings = shipping.of_import(imported or Imported(), done, built, modules)
        findings = [_blame_left_out(finding, wheel.left_out) for finding in findings]
        version = job.result(build.tensorflow).facts.version
        for requirement in filter(is_tensorflow, wheel.requirements):
            if pip.excludes(requirement, version, build.python.current()):
                findings.append(shipping.requirement_excludes(requirement, version))
        return Outcome(None, findings=findings)


class WheelTestStep(TestStep):
    """Runs a library's `test` in a copy of the project, against the installed wheel."""

    def __init__(
        self, library: LoadableLibrary, installed: InstalledWheelStep, built: Collection[Path]
    ) -> None:
        """`built` are the outputs of every variant's libraries."""
        super().__init__(library, installed.venv.build.libraries[library])
        self.needs.append(installed)
        self._venv = installed.venv
        self._layout = library.layout
        self._built = built

    def run(self, job: Job) -> Outcome[None]:
        try:
            return super().run(job)
        except Failure as failure:
            left_out = job.result(self._venv.assemble).left_out
            findings = map(shipping.of_wheel_test, failure.findings)
            raise Failure(*(_blame_left_out(each, left_out) for each in findings)) from failure

    @contextmanager
    def _command(self, job: Job) -> Iterator[Command]:
        venv = self._venv.get(job)
        stages = venv.folder.resolve().with_name("stages")
        self._guard(venv, stages, job)
        with job.gate.scratch(stages) as scratch:
            stage = self._stage(scratch, venv, job)
            program, *arguments = self._argv
            if job.world.path(program).parent == self._python.executable.parent:
                program = str(venv.python.with_name(PurePath(program).name))
            command = Command([program, *arguments])
            command = self._venv.away_from_the_project(command, stage.folder, job)
            yield replace(
                command, env={**command.env, **self._variables(command, venv, stage, job)}
            )

    def _stage(self, scratch: Path, venv: Venv, job: Job) -> Stage:
        layout, wheel, site = self._layout, job.result(self._venv.assemble), venv.site.resolve()
        tree = self._venv.build.downloads.tree
        stage = Stage(
            layout.root,
            scratch,
            site,
            top_names={member.partition("/")[0] for member in wheel.members},
            hidden={layout.state_dir, *layout.configured_dirs, *self._built} - {layout.root},
            whole=[tree.root] if tree else [],
            named=[layout.path(word) for word in self._argv],
        )
        # A test that loads a library by its path gets the wheel's.
        places = wheel.libraries[self._venv.build.name or ""]
        stage.fill(
            {each.plain_path: site / places[each.name] for each in self._venv.build.libraries}
        )
        return stage

    def _guard(self, venv: Venv, stages: Path, job: Job) -> None:
        """Have each Python of the venv keep the wheel's code from importing the project's."""
        names = [name for name in job.result(self._venv.assemble).members if name.endswith(".py")]
        code = [str(venv.site.resolve() / name) for name in names if not uses.is_test(Path(name))]
        guard = f"runpy.run_path({str(PROBES / 'wheel_guard.py')!a})['Guard']"
        line = f"import runpy, sys; sys.meta_path.insert(0, {guard}({code!a}, {str(stages)!a}))\n"
        venv.gate.write(venv.site / "wheel-guard.pth", line)

    def _variables(self, command: Command, venv: Venv, stage: Stage, job: Job) -> dict[str, str]:
        """Return the search paths of `opbuild run`, with the venv and the copy in their places."""
        own = [folder for folder in self._python.import_path() if folder != self._layout.module_dir]
        own = [stage.place_of(folder) for folder in own]
        programs = [venv.python.parent, self._python.executable.parent, job.world.variable("PATH")]
        # The loader looks beside a link, and not beside the library that the link leads to.
        libraries = [*stage.site.glob("*.libs"), command.env["LD_LIBRARY_PATH"]]
        paths: dict[str, Sequence[object]] = {
            "PATH": programs,
            "PYTHONPATH": [stage.site, *own],
            "LD_LIBRARY_PATH": libraries,
        }
        joined = {name: os.pathsep.join(map(str, filter(None, paths[name]))) for name in paths}
        return {**joined, "VIRTUAL_ENV": str(venv.folder)}

    def _import_advice(self, output: str) -> str | None:
        return None


def _blame_left_out(finding: Finding, left_out: Mapping[str, Finding]) -> Finding:
    """Return the refusal of a left-out file in place of an error that names that file."""
    for name, refusal in left_out.items():
        module = uses.module_name(PurePath(name))
        signs = [rf"/{re.escape(name)}\b"]
        if module:
            signs.append(f"No module named '{re.escape(module)}'")
        if finding.is_error and re.search("|".join(signs), finding.detail):
            return replace(refusal, detail=finding.detail, library=finding.library)
    return finding
