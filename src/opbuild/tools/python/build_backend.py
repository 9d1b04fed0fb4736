"""Calling the hooks of a project's PEP 517 build backend, in a separate Python process."""

import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pyproject_hooks import BackendUnavailable, BuildBackendHookCaller, BuildBackendWarning

from opbuild.engine.api import Command, Job
from opbuild.model import Code, Failure, tail
from opbuild.tools.places import path_with
from opbuild.tools.python.own_tools import build_time

_LACKS_TENSORFLOW = re.compile(r"^ModuleNotFoundError: No module named 'tensorflow'", re.MULTILINE)
_LACKS_ITS_HEADER = re.compile(r"fatal error: '?(tensorflow|tsl|xla|third_party/eigen3)/")
_EXTENSION = re.compile(r"^building '(.+)' extension", re.MULTILINE)


@dataclass(frozen=True)
class BuildSystem:
    """The [build-system] table of a pyproject.toml. The defaults are those of PEP 517."""

    backend: str = "setuptools.build_meta:__legacy__"
    requires: Sequence[str] = ("setuptools>=40.8.0",)
    backend_path: Sequence[str] = ()


@dataclass(frozen=True)
class BuildBackend:
    system: BuildSystem
    python: Path
    """A Python in which the packages in `system.requires` are installed."""
    job: Job

    def more_requirements(self) -> list[str]:
        with self._hooks() as hooks:
            return list(hooks.get_requires_for_build_wheel())

    def build_wheel(self, folder: Path) -> Path:
        with self._hooks() as hooks:
            return folder / hooks.build_wheel(str(folder))

    def build_sdist(self, folder: Path) -> Path:
        with self._hooks() as hooks:
            return folder / hooks.build_sdist(str(folder))

    @contextmanager
    def _hooks(self) -> Iterator[BuildBackendHookCaller]:
        job, system = self.job, self.system
        with job.scratch() as scratch, warnings.catch_warnings():
            warnings.simplefilter("ignore", BuildBackendWarning)
            # Otherwise setuptools leaves build files in the project, and packs stale ones later.
            settings, place = scratch / "setup.cfg", job.world.name(scratch)
            job.gate.write(settings, f"[build]\nbuild_base={place}\n[egg_info]\negg_base={place}\n")
            variables = {
                "DIST_EXTRA_CONFIG": str(settings),
                "PATH": path_with(self.python.parent, job.world),
                "PYTHONDONTWRITEBYTECODE": "1",
                "PYTHONPATH": None,
                "SOURCE_DATE_EPOCH": build_time(job.world),
            }

            def run(
                cmd: Sequence[str],
                cwd: str | None = None,
                extra_environ: Mapping[str, str] | None = None,
            ) -> None:
                done = job.run(Command(cmd, job.world.root, {**variables, **(extra_environ or {})}))
                if not done.ok:
                    message = f"The project's build backend, {system.backend}, failed."
                    fix = _fix_for(done.output)
                    raise Failure.of(Code.BUILD_FAILED, message, fix, detail=tail(done.output))

            root, python = str(job.world.root), str(self.python)
            try:
                yield BuildBackendHookCaller(root, system.backend, system.backend_path, run, python)
            except BackendUnavailable as error:
                message = f"The build backend {system.backend} cannot be imported."
                fix = "In pyproject.toml, correct the name or add its package to `requires`."
                raise Failure.of(Code.CONFIG_INVALID, message, fix) from error


def _fix_for(output: str) -> str:
    """Return the fix for a backend that failed for lack of TensorFlow. Otherwise return ""."""
    if _LACKS_TENSORFLOW.search(output):
        return (
            "The backend runs without TensorFlow. In setup.py or your build hook, remove the "
            "import of TensorFlow, or of a package that imports it. Also remove any Extension "
            "with ops: opbuild builds the ops in its config, and adds them to the wheel."
        )
    if _LACKS_ITS_HEADER.search(output) and (extensions := _EXTENSION.findall(output)):
        return (
            f"Remove the Extension {extensions[-1]} from setup.py or pyproject.toml. "
            "opbuild builds the ops in its config, and adds them to the wheel."
        )
    return ""
