"""pip, and what it has installed."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from opbuild.engine import files
from opbuild.engine.job import Job
from opbuild.engine.process import Command, Run
from opbuild.model.errors import Failure
from opbuild.model.facts import Interpreter
from opbuild.model.findings import Code

_METADATA_FOLDER = re.compile(r"([^-~][^-]*)-([^-]+)(?:-py.*)?\.(?:dist|egg)-info")
_REQUIREMENT = re.compile(r"\s*(\w[\w.-]*)\s*(?:\[[^]]*\])?\s*\(?([<>=!~][^;@)]*)?\)?")
_PROGRESS = ("Collecting", "Downloading", "Installing", "Uninstalling", "Processing", "Building")


@dataclass(frozen=True)
class Distribution:
    name: str
    version: str
    metadata: Path

    def __str__(self) -> str:
        return f"{self.name} {self.version}"

    @property
    def is_from_index(self) -> bool:
        return not (self.metadata / "direct_url.json").exists()


def canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def distributions(interpreter: Interpreter) -> list[Distribution]:
    """What is installed, in import order, read from folder names without starting pip."""
    return [
        Distribution(canonical(match[1]), match[2], folder / name)
        for folder in interpreter.site_dirs
        for name in sorted(os.listdir(folder))  # noqa: PTH208
        if (match := _METADATA_FOLDER.fullmatch(name))
    ]


def owners(installed: Iterable[Distribution], folder: Path) -> list[Distribution]:
    """The distributions that claim a package's folder."""
    claim = f"\n{folder.name}/__init__.py,"
    return [
        each
        for each in installed
        if each.metadata.parent == folder.parent
        and claim in "\n" + files.read_text(each.metadata / "RECORD")
    ]


def discard_half_done(interpreter: Interpreter) -> None:
    """Clear away what a killed pip leaves, so that the next one installs those packages again."""
    for stash in interpreter.purelib.glob("~*"):
        files.remove(stash)
    for metadata in interpreter.purelib.glob("*.dist-info"):
        if not ((metadata / "INSTALLER").exists() and (metadata / "RECORD").exists()):
            files.remove(metadata)


def unmet(requirements: Iterable[str], installed: Sequence[Distribution]) -> str | None:
    """The first requirement that is plainly not met. Paths, URLs and markers are left to pip."""
    versions = {each.name: each.version for each in reversed(installed)}
    for text in requirements:
        if not (match := _by_name(text)):
            continue
        version = versions.get(canonical(match[1]))
        if version is None:
            return f"{match[1]} is not installed"
        if match[2] and not _allows(match[2], version):
            return f"{match[1]} {version} is installed, not {text}"
    return None


def project_name(requirement: str) -> str | None:
    """None for a path or a URL."""
    return canonical(match[1]) if (match := _by_name(requirement)) else None


def _by_name(text: str) -> re.Match[str] | None:
    return None if text.endswith((".whl", ".gz", ".zip")) else _REQUIREMENT.fullmatch(text)


def _allows(specifier: str, version: str) -> bool:
    from packaging.specifiers import SpecifierSet  # Slow to import, and often not needed.

    try:
        return SpecifierSet(specifier).contains(version, prereleases=True)
    except ValueError:
        return True


def conflicts(python: Path, run: Run) -> list[str]:
    """The installed packages whose requirements are not met, in pip's words."""
    done = run(_command(python, ["check"]))
    return re.findall(r"^\S+ \S+ (?:has requirement|requires) .*", done.output, re.MULTILINE)


def _command(python: Path, arguments: Sequence[str | Path], cwd: Path | None = None) -> Command:
    argv: list[str | Path] = [python, "-m", "pip", "--disable-pip-version-check", *arguments]
    return Command(argv, cwd, {"PYTHONPATH": None, "PIP_PROGRESS_BAR": "off"})


@dataclass(frozen=True)
class Pip:
    python: Path
    cwd: Path
    job: Job

    def install(self, *arguments: str | Path) -> None:
        self._run("install", "--no-warn-script-location", *arguments)

    def uninstall(self, names: Iterable[str]) -> None:
        self._run("uninstall", "--yes", *names)

    def download(self, requirement: str, folder: Path) -> Path:
        self._run("download", "--no-deps", "--only-binary=:all:", "--dest", folder, requirement)
        return next(folder.glob("*.whl"))

    def _run(self, verb: str, *arguments: str | Path) -> None:
        def show(line: str) -> None:
            if line.strip().startswith(_PROGRESS):
                self.job.progress(" ".join(line.split()[:3]))

        done = self.job.stream(_command(self.python, [verb, *arguments], self.cwd), show)
        if not done.ok:
            raise self._failure(verb, done.output)

    def _failure(self, verb: str, output: str) -> Failure:
        if "No module named pip" in output:
            fix = f"Run `{self.python} -m ensurepip`, or let opbuild make its own venv."
            return Failure.of(Code.TOOL_MISSING, f"{self.python} has no pip.", fix)
        lines = output.splitlines()
        first = next((i for i, line in enumerate(lines) if re.match(r"(?i)\s*error", line)), -12)
        fix = ""
        if re.search("No matching distribution|not a supported wheel", output):
            fix = f"Check that the version exists for {self.python}; --python selects another."
        elif "ResolutionImpossible" in output:
            fix = (
                "Loosen tensorflow.requirements, or delete an opbuild.lock that pins one of these."
            )
        detail = "\n".join(line[:300] for line in lines[first:][:12])
        return Failure.of(Code.BUILD_FAILED, f"pip {verb} failed.", fix, detail)
