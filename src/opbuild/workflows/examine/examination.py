"""The Python, the TensorFlow and the project with which `doctor PATH` examines a file."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from opbuild.diagnose import op_packages
from opbuild.engine.api import Completed, query
from opbuild.model import Finding, TensorFlow
from opbuild.model.deployment import ImportAttempt, OpModule, SearchPath
from opbuild.model.facts import Load
from opbuild.model.report import Report
from opbuild.project.importable import Importable, stub_functions
from opbuild.project.opening import Project
from opbuild.project.variants import open_project
from opbuild.steps.proof.verify import failed_import, load_and_diagnose
from opbuild.tf.installed import Prober
from opbuild.tf.loading import TIMEOUT_VARIABLE, Loader, seconds_from
from opbuild.workflows.doctor import ExaminedPython
from opbuild.workflows.request import Request

_IMPORT_SECONDS = 120


@dataclass
class Examination:
    """Each part is found on first use, so a damaged file is reported before any process starts."""

    request: Request
    scratch: Path

    @property
    def report(self) -> Report:
        return self.request.report

    @cached_property
    def _opened(self) -> tuple[Project, ExaminedPython]:
        project, state = open_project(self.request.options, required=False)
        return project, ExaminedPython.of(project, state, self.request)

    @property
    def project(self) -> Project:
        """The project in the working folder. Without a config, it has no libraries."""
        return self._opened[0]

    @property
    def python(self) -> ExaminedPython:
        return self._opened[1]

    @cached_property
    def tensorflow(self) -> TensorFlow:
        return self.python.describe_tensorflow(self.report, full_import=False)

    @cached_property
    def search_path(self) -> SearchPath:
        return self.prober().search_path()

    @cached_property
    def installed(self) -> Importable:
        """The op modules and op libraries that the examined Python can import."""
        return Importable.scan(self.search_path, [self.tensorflow.folder.resolve()])

    @cached_property
    def project_folders(self) -> tuple[Path, ...]:
        """The folders from which `opbuild run` imports the project's modules and packages."""
        libraries = self.project.loadable_libraries
        if not libraries:
            return ()
        folders = [self.project.layout.module_dir, *(each.package_dir for each in libraries)]
        own_packages = self.project.python.own_packages
        folders += own_packages.importable_folders(lambda: self.python.interpreter)
        return tuple(dict.fromkeys(filter(None, folders)))

    def project_modules(self) -> list[OpModule]:
        """Return the modules of the project's libraries that have been built and verified."""
        modules = []
        for library in self.project.loadable_libraries:
            if library.module.path.exists() and library.path.exists():
                functions = stub_functions(library.stub.path)
                modules.append(
                    OpModule(library.module_name, self.project_folders, "", {}, functions)
                )
        return modules

    def new_folder(self) -> Path:
        """Return an empty folder, so that no probe's earlier result is read again."""
        return Path(tempfile.mkdtemp(dir=self.scratch)).resolve()

    def prober(self) -> Prober:
        return Prober(self.python.interpreter.executable, query, self.new_folder())

    def loader(self) -> Loader:
        return self.python.loader(self.tensorflow, self.new_folder())

    def load(self, library: Path) -> tuple[Load, list[Finding]]:
        """Load a library by its path. Return what happened, and the findings."""
        allows_gpu_only = self.tensorflow.is_cuda_build or self.project.config.cuda.enabled
        load, findings = load_and_diagnose(library, self.loader(), allows_gpu_only=allows_gpu_only)
        if failed := failed_import(load, findings):
            raise self.python.unimportable(failed)
        return load, findings

    def why_unloadable(self, library: Path) -> Finding | None:
        """Return why a library does not load, or None if it loads."""
        load, findings = self.load(library)
        if load.stage == "exit" and load.returncode == 0 and not load.wrapper_error:
            return None
        return next((finding for finding in findings if finding.is_error), None)

    def attempt_import(self, modules: Sequence[str], folders: Sequence[Path]) -> ImportAttempt:
        timeout = seconds_from(TIMEOUT_VARIABLE, _IMPORT_SECONDS, self.python.world)
        attempt = self.prober().attempt_import(modules, folders, timeout)
        if attempt.importing == "tensorflow":
            done = Completed(attempt.returncode, attempt.output, attempt.timed_out)
            raise self.python.unimportable(done)
        return attempt

    def why_unimportable(self, module: OpModule, attempt: ImportAttempt) -> Finding:
        """Explain a failed import. If a library is to blame, diagnose that library."""
        suspect = op_packages.suspect(module, attempt, self.tensorflow)
        cause = self.why_unloadable(suspect) if suspect else None
        return op_packages.failed_import(module, attempt, self.tensorflow, cause)
