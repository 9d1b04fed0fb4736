"""`bazel`: find or download the Bazel version that a workspace needs."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from opbuild.engine import files
from opbuild.engine.api import Context, Discovered, Job, Key, Outcome, Run, World
from opbuild.model import Code, Failure, Finding
from opbuild.model.errors import FETCH_FIRST
from opbuild.steps.toolchain.bazel_setup import BazelSetup
from opbuild.steps.toolchain.source import SourceStep
from opbuild.steps.toolchain.tool import Tool
from opbuild.tools import places
from opbuild.tools.bazel import download, launcher

_GET_BAZEL = "Install Bazelisk, set bazel.path, or set BAZELISK_BASE_URL to a mirror."


@dataclass(frozen=True)
class ChosenBazel:
    """The Bazel that a workspace is built with."""

    program: Path
    version: str

    def __str__(self) -> str:
        return f"{self.version}, {self.program}"


class BazelStep(Tool[ChosenBazel]):
    result_type = ChosenBazel

    def __init__(self, setup: BazelSetup, source: SourceStep | None) -> None:
        if setup.is_tree:
            super().__init__("bazel", [source])
        else:
            super().__init__(f"bazel:{os.path.relpath(setup.folder, setup.layout.root)}")
        self._workspace = setup.folder
        self._configured = setup.config.bazel.path
        self._layout = setup.layout
        self._is_offline = setup.is_offline

    def key(self, context: Context) -> Key:
        programs = launcher.candidates(self._configured, context.world)
        wanted = launcher.wanted_version(self._workspace, context.world)
        if not programs and self._configured:
            raise _missing(f"There is no Bazel at {self._configured}.")
        if not programs and not wanted:
            raise _missing("There is no Bazel on PATH.")
        key = Key()
        key.add("bazel.path", self._configured)
        key.add("wanted_version", wanted, label="the wanted version")
        key.add_files(context.world.files([*programs, self._workspace / ".bazeliskrc"]))
        return key

    def drift(self, context: Context, result: ChosenBazel) -> str | None:
        if not context.world.which(result.program):
            return f"{result.program} is gone"
        return None

    def identify(self, world: World, run: Run) -> Outcome[ChosenBazel]:
        """Choose a Bazel. If it is not downloaded yet, its path is where it will be."""
        wanted = launcher.wanted_version(self._workspace, world)
        installed = self._installed(world, run)
        if installed and launcher.fits(installed.version, wanted):
            return Outcome(installed)
        assert wanted  # Otherwise `key` would have raised.
        if installed and self._configured:
            return Outcome(installed, findings=[self._mismatch(installed, wanted)])
        return Outcome(ChosenBazel(self._download_location(wanted, world), wanted))

    def run(self, job: Job) -> Outcome[ChosenBazel]:
        outcome = self.identify(job.world, job.run)
        chosen = outcome.result
        if job.world.which(chosen.program):
            return outcome
        if self._is_offline:
            why = " --offline was given, and that version has not been fetched."
            return self._fall_back(job, chosen.version, why, FETCH_FIRST)
        job.progress(f"downloading Bazel {chosen.version}")
        variables = launcher.settings(self._workspace, job.world)
        try:
            download.download(chosen.version, chosen.program, variables)
        except download.DownloadError as error:
            return self._fall_back(job, chosen.version, f" The download failed: {error}.")
        job.announce(f"Downloaded Bazel {chosen.version}.")
        return outcome

    def wrapper(self, context: Context) -> Path | None:
        """Return the workspace's wrapper script for Bazel, if any. `bazel.path` bypasses it."""
        if self._configured:
            return None
        return launcher.wrapper(self._workspace, context.result(self).program, context.world)

    def lock_entries(self, result: ChosenBazel) -> dict[str, str]:
        return {self.name: result.version}

    def _installed(self, world: World, run: Run) -> ChosenBazel | None:
        """Return an installed Bazel of the wanted version, or else the first Bazel that runs."""
        wanted = launcher.wanted_version(self._workspace, world)
        first = None
        for program in launcher.candidates(self._configured, world):
            try:
                found = ChosenBazel(
                    program, launcher.read_version(program, self._workspace, world, run)
                )
            except Failure:
                if self._configured or not wanted:
                    raise
                continue  # A launcher may refuse a version that it does not have.
            if launcher.fits(found.version, wanted):
                return found
            first = first or found
        return first

    def _fall_back(
        self, job: Job, wanted: str, why: str, fix: str = _GET_BAZEL
    ) -> Outcome[ChosenBazel]:
        """Use an installed Bazel of another version. Every later run retries the download."""
        installed = self._installed(job.world, job.run)
        if not installed:
            raise _missing(f"There is no Bazel {wanted} on PATH.{why}", fix)
        mismatch = self._mismatch(installed, wanted)
        last = job.last_outcome(self)
        return Outcome(
            installed,
            Discovered(incomplete=f"Bazel {wanted} has not been downloaded yet"),
            [replace(mismatch, message=mismatch.message + why)],
            changed_nothing=last is not None and last.result == installed,
        )

    def _download_location(self, version: str, world: World) -> Path:
        """Return the path of this version's download: the existing one, or the one to create."""
        cache = self._layout.cache_dir
        shared = download.location(places.downloads_dir(cache) / "bazel", version)
        own = download.location(self._layout.own_bazel_dir, version)
        for program in (shared, own):
            if world.which(program):  # A cache restored from an archive may not be executable.
                return program
        if files.can_write(shared.parent):
            return shared
        return own

    def _mismatch(self, installed: ChosenBazel, wanted: str) -> Finding:
        message = (
            f"{installed.program} is Bazel {installed.version}, "
            f"but {self._workspace} asks for {wanted}."
        )
        fix = f"If the build fails, set bazel.path to Bazel {wanted} or to Bazelisk."
        return Finding(Code.BAZEL_VERSION, message, fix).as_warning()


def _missing(message: str, fix: str = _GET_BAZEL) -> Failure:
    return Failure.of(Code.TOOL_MISSING, message, fix)
