"""Running a command in a copy of the project, with the installed wheel in place of the build."""

import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from opbuild.engine import disk
from opbuild.engine.api import Command, Job
from opbuild.steps.dist.proof_venv import ProofVenv
from opbuild.steps.dist.staging import Stage
from opbuild.tools.python import uses
from opbuild.tools.python.interpreter import PROBES
from opbuild.tools.python.venv import Venv


@dataclass(frozen=True)
class StagedProject:
    venv: ProofVenv
    built: Collection[Path]
    """The outputs of every variant's libraries."""

    @contextmanager
    def running(self, argv: Sequence[str], job: Job) -> Iterator[Command]:
        """Make the copy, and yield the command that runs in it."""
        venv = self.venv.get(job)
        stages = venv.folder.resolve().with_name("stages")
        self._guard(venv, stages, job)
        program, *arguments = argv
        is_the_variants = job.world.path(program).parent == self.venv.build.python.executable.parent
        if is_the_variants or program in ("python", "python3"):
            program = str(venv.python.with_name(Path(program).name))
        with disk.scratch(stages) as scratch:
            stage = self._stage(scratch, argv, venv, job)
            command = self.venv.away_from_the_project(
                Command([program, *arguments]), stage.folder, job
            )
            yield replace(command, env={**command.env, **self._paths(command, venv, stage, job)})

    def installed_libraries(self, job: Job) -> dict[str, Path]:
        """Return the variant's libraries in the venv, by their names."""
        places = job.result(self.venv.assemble).libraries[self.venv.build.name or ""]
        return {name: self.venv.get(job).site.resolve() / place for name, place in places.items()}

    def _stage(self, scratch: Path, argv: Sequence[str], venv: Venv, job: Job) -> Stage:
        build, members = self.venv.build, job.result(self.venv.assemble).members
        layout, tree = build.downloads.layout, build.downloads.tree
        stage = Stage(
            layout.root,
            scratch,
            venv.site.resolve(),
            top_names={member.partition("/")[0] for member in members},
            hidden={layout.state_dir, *layout.configured_dirs, *self.built} - {layout.root},
            whole=[tree.root] if tree else [],
            named=[layout.path(word) for word in argv],
        )
        # A test that loads a library by its path gets the wheel's.
        installed = self.installed_libraries(job)
        stage.fill({library.plain_path: installed[library.name] for library in build.libraries})
        return stage

    def _guard(self, venv: Venv, stages: Path, job: Job) -> None:
        """Have each Python of the venv keep the wheel's code from importing the project's."""
        names = [name for name in job.result(self.venv.assemble).members if name.endswith(".py")]
        code = [str(venv.site.resolve() / name) for name in names if not uses.is_test(Path(name))]
        guard = f"runpy.run_path({str(PROBES / 'wheel_guard.py')!a})['Guard']"
        line = f"import runpy, sys; sys.meta_path.insert(0, {guard}({code!a}, {str(stages)!a}))\n"
        venv.gate.write(venv.site / "wheel-guard.pth", line)

    def _paths(self, command: Command, venv: Venv, stage: Stage, job: Job) -> dict[str, str]:
        """Return the search paths of `opbuild run`, with the venv and the copy in their places."""
        python, module_dir = self.venv.build.python, self.venv.build.downloads.layout.module_dir
        own = [stage.place_of(folder) for folder in python.import_path() if folder != module_dir]
        paths: dict[str, Sequence[object]] = {
            "PATH": [venv.python.parent, python.executable.parent, job.world.variable("PATH")],
            "PYTHONPATH": [stage.site, *own],
            # The loader looks beside a link, and not beside the library that the link leads to.
            "LD_LIBRARY_PATH": [*stage.site.glob("*.libs"), command.env["LD_LIBRARY_PATH"]],
            "VIRTUAL_ENV": [venv.folder],
        }
        return {name: os.pathsep.join(map(str, filter(None, paths[name]))) for name in paths}
