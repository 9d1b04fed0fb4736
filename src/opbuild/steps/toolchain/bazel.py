"""`bazel`: the Bazel for a workspace, found or downloaded."""

import os
from dataclasses import dataclass
from pathlib import Path

from opbuild.engine import files
from opbuild.engine.context import Context
from opbuild.engine.job import Job
from opbuild.engine.key import Key
from opbuild.engine.node import Outcome
from opbuild.engine.process import Run
from opbuild.model.errors import Failure
from opbuild.model.findings import Code, Finding
from opbuild.steps.project import Project
from opbuild.steps.toolchain.tool import Tool
from opbuild.tools.bazel import client as bazel
from opbuild.tools.bazel import download


@dataclass(frozen=True)
class Chosen:
    program: Path
    version: str

    def __str__(self) -> str:
        return f"{self.version}, {self.program}"


class BazelStep(Tool[Chosen]):
    result_type = Chosen

    def __init__(self, project: Project, workspace: Path) -> None:
        is_tree = project.tree and workspace == project.tree.root
        relative = os.path.relpath(workspace, project.root)
        super().__init__("bazel" if is_tree else f"bazel:{relative}")
        self._project = project
        self._workspace = workspace
        self._configured = project.config.bazel.path

    def key(self, context: Context) -> Key:
        programs = bazel.candidates(self._configured, self._project.root)
        wanted = bazel.wanted_version(self._workspace)
        if not programs and (self._configured or not wanted):
            raise _missing(
                f"There is no Bazel {f'at {self._configured}' if self._configured else 'on PATH'}."
            )
        settings = {"bazel.path": self._configured or "", "the wanted version": wanted or ""}
        return Key(
            settings, self._project.world.files([*programs, self._workspace / ".bazeliskrc"])
        )

    def run(self, job: Job) -> Outcome[Chosen]:
        return self.identify(job.run, job)

    def identify(self, run: Run, job: Job | None = None) -> Outcome[Chosen]:
        """Without a job, nothing is downloaded."""
        wanted = bazel.wanted_version(self._workspace)
        present = []
        for program in bazel.candidates(self._configured, self._project.root):
            try:
                present.append(Chosen(program, bazel.read_version(program, self._workspace, run)))
            except Failure:  # A launcher may refuse a version that it does not have.
                if self._configured or not wanted:
                    raise
            if present and wanted in (None, present[-1].version):
                return Outcome(present[-1])
        assert wanted
        excuse = ""
        if not self._configured:
            try:
                return self._download(wanted, job)
            except download.NotAvailable as reason:
                excuse = f" It could not be downloaded: {reason}."
        if not present:
            raise _missing(f"There is no Bazel {wanted} on PATH.{excuse}")
        mismatch = Finding(
            Code.BAZEL_VERSION,
            f"{present[0].program} is Bazel {present[0].version}, but {self._workspace} asks for "
            f"{wanted}.{excuse}",
            f"If the build fails, set bazel.path to Bazel {wanted} or to Bazelisk.",
        )
        return Outcome(present[0], findings=[mismatch.as_warning()])

    def locked(self, result: Chosen) -> dict[str, str]:
        return {self.name: result.version}

    def drift(self, context: Context, result: Chosen) -> str | None:
        return None if os.access(result.program, os.X_OK) else f"{result.program} is gone"

    def _download(self, version: str, job: Job | None) -> Outcome[Chosen]:
        state = self._project.state
        shared, own = (
            download.location(f / "bazel", version) for f in (state.store.folder, state.folder)
        )
        # A cache that came through an archive may have lost its modes.
        if not (program := next((p for p in (shared, own) if os.access(p, os.X_OK)), None)):
            program = shared if files.can_write(shared) else own
            if job:
                job.progress(f"downloading Bazel {version}")
                download.download(version, program)
        return Outcome(Chosen(program, version))


def _missing(message: str) -> Failure:
    fix = "Install Bazelisk, set bazel.path, or name a mirror with BAZELISK_BASE_URL."
    return Failure.of(Code.TOOL_MISSING, message, fix)
