"""`build_pip_package`: the wheel, from the tree."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from opbuild.diagnose.build_output import tool_failure
from opbuild.engine import files
from opbuild.engine.job import Job
from opbuild.engine.key import Key
from opbuild.engine.process import Command
from opbuild.engine.step import Outcome, Step
from opbuild.model.errors import Failure
from opbuild.model.findings import Code
from opbuild.steps.configure import ConfigureStep
from opbuild.steps.project import Project
from opbuild.steps.workspace import Workspace
from opbuild.tf.tree import SourceTree
from opbuild.tools import pip


@dataclass(frozen=True)
class Wheel:
    file_name: str
    digest: str


class WheelStep(Step[Wheel]):
    result_type = Wheel
    shareable = True

    def __init__(self, project: Project, configure: ConfigureStep, workspace: Workspace) -> None:
        super().__init__("build_pip_package", [configure])
        self._project = project
        self._workspace = workspace
        self._tree = SourceTree(workspace.folder)

    @property
    def path(self) -> Path:
        return self._project.wheels_dir / self.result.file_name

    def key(self) -> Key:
        project, bazel = self._project, self._workspace.key()
        op_owned = project.ownership().op_owned
        sources = project.workspace_files(self._tree.root).without(op_owned)
        # The build compiles against numpy's headers.
        numpy = {
            d.name: d.version for d in pip.distributions(project.python()) if d.name == "numpy"
        }
        return Key(bazel.settings | numpy, sources | bazel.files)

    def may_write(self, path: Path) -> bool:
        return path.parent == self._project.wheels_dir

    def run(self, job: Job) -> Outcome[Wheel]:
        target = self._tree.wheel_target
        outputs = self._workspace.build(target, job)
        with job.scratch() as scratch:
            if self._tree.packs_with_script:
                outputs = self._pack(outputs, scratch, job)
            # Some trees declare the wheel's folder as the output.
            found = [w for path in outputs for w in (path, *path.glob("*")) if w.suffix == ".whl"]
            if len(found) != 1:
                message = f"{target} made {len(found)} wheels, where one was expected."
                raise Failure.of(Code.BUILD_FAILED, message, "", "\n".join(map(str, outputs)))
            wheel = self._project.wheels_dir / found[0].name
            files.publish(found[0], wheel, mode=0o644)
        return Outcome(Wheel(wheel.name, self._project.digests.file(wheel)), [wheel])

    def _pack(self, outputs: list[Path], scratch: Path, job: Job) -> list[Path]:
        scripts = [path for path in outputs if path.name == "build_pip_package"]
        if not scripts:
            return []
        job.progress("packing the wheel")
        env = self._workspace.environment() | {
            "PYTHON_BIN_PATH": str(self._project.python().executable)
        }
        if patchelf := shutil.which("patchelf"):
            env["PATH"] = f"{env['PATH']}:{Path(patchelf).parent}"
        done = job.stream(Command([scripts[0], scratch], self._tree.root, env))
        if not done.ok:
            raise Failure(tool_failure("Packing the wheel", done))
        return [scratch]
