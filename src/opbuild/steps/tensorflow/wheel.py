"""`build_pip_package`: the wheel, from the tree."""

import re
import shutil
import zipfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from opbuild.diagnose.build_output import tool_failure
from opbuild.engine import files
from opbuild.engine.context import Context
from opbuild.engine.digests import Snapshot
from opbuild.engine.job import Job
from opbuild.engine.key import Key
from opbuild.engine.node import Outcome
from opbuild.engine.process import Command
from opbuild.engine.step import Step
from opbuild.model.build_record import BuildRecord, BuiltFor
from opbuild.model.errors import Failure
from opbuild.model.findings import Code
from opbuild.steps import build_record
from opbuild.steps.project import Project
from opbuild.steps.tensorflow.build_numpy import BuildNumpy
from opbuild.steps.tensorflow.configure import ConfigureStep
from opbuild.steps.toolchain.workspace import Workspace
from opbuild.tf.tree import SourceTree
from opbuild.tools import git

_FRAMEWORK = re.compile(r"/libtensorflow_framework\.so")


@dataclass(frozen=True)
class Wheel:
    file_name: str
    digest: str
    commit: str | None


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

    def key(self, context: Context) -> Key:
        project, bazel = self._project, self._workspace.key()
        numpy = {"numpy": BuildNumpy(project.new.layout, project.new.python).keyed(context)}
        return Key(bazel.settings | numpy, self._sources() | bazel.files)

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
            record = self._record(wheel, scratch)
        result = Wheel(wheel.name, self._project.world.digest(wheel), record.tensorflow.commit)
        return Outcome(result, outputs=build_record.write(self._project, wheel, record))

    def _sources(self) -> Snapshot:
        project = self._project
        return project.workspace_files(self._tree.root).without(project.ownership().op_owned)

    def _record(self, wheel: Path, scratch: Path) -> BuildRecord:
        project, framework = self._project, scratch / "framework.so"
        with suppress(zipfile.BadZipFile), zipfile.ZipFile(wheel) as archive:
            if name := next(filter(_FRAMEWORK.search, archive.namelist()), None):
                framework = Path(archive.extract(name, scratch))
        built_for = BuiltFor(
            version=self._tree.version or wheel.name.split("-")[1],
            commit=git.head(self._tree.root, project.query),
            cxx11_abi=project.config.build.cxx11_abi,
            cuda=self._tree.hermetic_cuda_version(project.config.cuda),
        )
        inputs = {"TensorFlow's source": self._sources().digest}
        return self._workspace.record(self._tree.wheel_target, framework, built_for, inputs)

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
