"""Running pip, reading requirements, and listing installed packages."""

import csv
import platform
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib.metadata import PackagePath, PathDistribution
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote

from opbuild.engine.api import Command, Gate, Job, World, query
from opbuild.model import Code, Failure, Interpreter, excerpt

if TYPE_CHECKING:
    from packaging.requirements import Requirement

_METADATA_FOLDER = re.compile(
    r"(?P<name>[^-~][^-]*)-(?P<version>[^-]+)(?:-py.*)?\.(?:dist|egg)-info"
)
_EXTRAS = r"\[[\w, .-]*\]"
_ARCHIVE_SUFFIXES = (".whl", ".gz", ".zip")
_PROGRESS = ("Collecting", "Downloading", "Installing", "Uninstalling", "Processing", "Building")
_ERROR_LINES = 12
_ENVIRONMENT = {
    **dict.fromkeys(("PYTHONPATH", "PIP_TARGET", "PIP_PREFIX", "PIP_ROOT")),
    "PIP_PROGRESS_BAR": "off",
    "PIP_REQUIRE_HASHES": "0",  # A newly built wheel has no known hash to check.
}


@dataclass(frozen=True)
class Distribution:
    """An installed package."""

    name: str
    version: str
    metadata: Path
    """The package's .dist-info or .egg-info folder."""

    def __str__(self) -> str:
        return f"{self.name} {self.version}"

    @property
    def requirement(self) -> str:
        return f"{self.name}=={self.version}"

    def is_from_index(self, world: World) -> bool:
        return not world.exists(self.metadata / "direct_url.json")


def canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def is_site_dir(folder: Path) -> bool:
    return folder.name in ("site-packages", "dist-packages")


def distributions(interpreter: Interpreter, world: World) -> list[Distribution]:
    """List the installed packages in import order. This reads folder names, without running pip."""
    found = []
    for site in interpreter.site_dirs:
        for entry in world.listing(site):
            if match := _METADATA_FOLDER.fullmatch(entry):
                found.append(Distribution(canonical(match["name"]), match["version"], site / entry))
    return found


def recorded_files(metadata: Path) -> list[PackagePath]:
    """Return the files in a .dist-info folder's RECORD, relative to site-packages."""
    try:
        return PathDistribution(metadata).files or []
    except (TypeError, ValueError, csv.Error):  # The RECORD is damaged.
        return []


def owners(python: Interpreter, folder: Path, world: World) -> list[Distribution]:
    """Return the installed distributions whose RECORD lists the `__init__.py` in `folder`."""
    # Search the text. `recorded_files` is too slow for every run: TensorFlow has 15,000 files.
    claim = f"\n{folder.name}/__init__.py,"
    installed = distributions(python, world)
    neighbours = [found for found in installed if found.metadata.parent == folder.parent]
    return [found for found in neighbours if claim in "\n" + world.text(found.metadata / "RECORD")]


def remove_partial_installs(interpreter: Interpreter, gate: Gate) -> None:
    """Remove partial installs left by a killed pip, so that the next pip installs them again."""
    for stash in interpreter.purelib.glob("~*"):
        gate.remove(stash)
    for metadata in interpreter.purelib.glob("*.dist-info"):
        if not ((metadata / "INSTALLER").exists() and (metadata / "RECORD").exists()):
            gate.remove(metadata)


def unmet(
    requirements: Iterable[str], installed: Sequence[Distribution], python: Interpreter
) -> str | None:
    """Describe the first unmet requirement, or return None. Paths and URLs are not checked."""
    versions = {found.name: found.version for found in reversed(installed)}
    for text in requirements:
        required = _parse(text)
        if not required or not _applies(required, python):
            continue
        version = versions.get(canonical(required.name))
        if version is None:
            return f"{required.name} is not installed"
        if not _allows(required, version):
            return f"{required.name} {version} is installed, not {text}"
    return None


def excludes(requirement: str, version: str, python: Interpreter) -> bool:
    """Return whether a requirement applies to this Python and does not allow `version`."""
    required = _parse(requirement)
    return bool(required and _applies(required, python) and not _allows(required, version))


def can_be_met(requirements: Sequence[str], python: Interpreter) -> bool:
    """Return whether any version can satisfy all these requirements for one package.

    It is enough to try version 0, each version that they mention, and a version just above each.
    """
    parsed = filter(None, map(_parse, requirements))
    named = [spec.version.removesuffix(".*") for each in parsed for spec in each.specifier]
    versions = ["0", *named, *(f"{version}.0.1" for version in named)]
    return any(not any(excludes(text, each, python) for text in requirements) for each in versions)


def project_name(requirement: str) -> str | None:
    """Return a requirement's normalised package name, or None if it has a path or a URL."""
    required = _parse(requirement)
    return canonical(required.name) if required else None


def required_name(requirement: str) -> str:
    """Return a requirement's normalised package name, even for `name @ URL`, or "" for a path."""
    required = parse_pep_508(requirement)
    return canonical(required.name) if required else ""


def first_major_series(requirement: str) -> str | None:
    """Return an upper bound that keeps a requirement in the major version of its lower bound.

    For "protobuf>=3.9.2", return "protobuf<4". Return None unless the requirement is open-ended.
    """
    from packaging.version import Version  # Slow to import.

    required = _parse(requirement)
    if not required or any(spec.operator not in (">", ">=", "!=") for spec in required.specifier):
        return None
    bounds = [spec.version for spec in required.specifier if spec.operator != "!="]
    if not bounds:
        return None
    major = max(Version(bound).major for bound in bounds)
    marker = f"; {required.marker}" if required.marker else ""
    return f"{required.name}<{major + 1}{marker}"


def split_extras(package: str) -> tuple[str, str]:
    """Split "tensorflow[and-cuda]==2.15" into "tensorflow==2.15" and "[and-cuda]"."""
    match = re.fullmatch(rf"([\w.-]+|.*\.whl)({_EXTRAS})(.*)", package.strip())
    if not match:
        return package.strip(), ""
    return match[1] + match[3], match[2]


def extras(requirement: str) -> str:
    """Return a requirement's extras, such as "[and-cuda]", or "" if it has no extras."""
    if match := re.search(_EXTRAS, requirement):
        return match[0]
    return ""


def is_remote_url(requirement: str) -> bool:
    """Return whether a requirement has a remote URL, which pip fetches even with --no-index."""
    return bool(re.search(r"(?<!\bfile)://", requirement))


def local_path(requirement: str) -> str | None:
    """Return the path in a requirement that names a folder or an archive on this machine."""
    path = re.sub(_EXTRAS + "$", "", requirement.strip())
    if url := re.fullmatch(r"[^/]*file://(/.*)", path):
        path = unquote(url[1])
    is_path = "/" in path or path.startswith(".") or path.endswith(_ARCHIVE_SUFFIXES)
    if is_path and "://" not in path:
        return path
    return None


def local_archive(requirement: str) -> str | None:
    """Return the path in a requirement that names a wheel or a source archive on this machine."""
    path = local_path(requirement)
    if path and path.endswith(_ARCHIVE_SUFFIXES):
        return path
    return None


def conflicts(python: Path) -> list[str]:
    """Return the lines in which `pip check` reports unmet requirements."""
    done = query(command(python, ["check"]))
    return re.findall(r"^\S+ \S+ (?:has requirement|requires) .*", done.output, re.MULTILINE)


def command(
    python: Path,
    arguments: Sequence[str | Path],
    cwd: Path | None = None,
    wheel: Path | None = None,
) -> Command:
    argv: list[str | Path] = [python, "-m", "pip", "--disable-pip-version-check", *arguments]
    env = dict(_ENVIRONMENT)
    if wheel:
        env["PYTHONPATH"] = str(wheel)
    if (python.parents[1] / "pyvenv.cfg").exists():  # A venv does not see the user's site.
        env["PIP_USER"] = "0"
    return Command(argv, cwd, env)


@dataclass(frozen=True)
class Pip:
    """Runs pip in one Python, and logs to one job."""

    python: Path
    cwd: Path
    job: Job
    skips_bytecode: bool = False
    wheel: Path | None = None
    """The pip wheel to run, if this Python does not have pip installed."""

    def install(self, *arguments: str | Path) -> None:
        options = ["--no-warn-script-location"]
        if self.skips_bytecode:
            options.append("--no-compile")
        self._run("install", *options, *arguments)

    def uninstall(self, names: Iterable[str]) -> None:
        self._run("uninstall", "--yes", *names)

    def download(self, requirement: str, folder: Path) -> Path:
        self._run("download", "--no-deps", "--only-binary=:all:", "--dest", folder, requirement)
        return next(folder.glob("*.whl"))

    def make_wheels(self, folder: Path, *arguments: str) -> list[Path]:
        """Build or download wheels of requirements and their dependencies into an empty folder."""
        # Without --use-pep517, building a source-only package needs `wheel` in this Python.
        self._run("wheel", "--use-pep517", "--wheel-dir", folder, *arguments)
        return sorted(folder.glob("*.whl"))

    def _command(self, arguments: Sequence[str | Path]) -> Command:
        return command(self.python, arguments, self.cwd, self.wheel)

    def _run(self, verb: str, *arguments: str | Path) -> None:
        done = self.job.stream(self._command([verb, *arguments]), self._show)
        self.job.world.invalidate()
        if not done.ok:
            raise self._failure(verb, done.output)

    def _show(self, line: str) -> None:
        if line.strip().startswith(_PROGRESS):
            self.job.progress(re.split(r" \(|: ", line.strip())[0])

    def _failure(self, verb: str, output: str) -> Failure:
        if "No module named pip" in output:
            fix = (
                f"Install pip (`uv pip install --python {self.python} pip`), "
                "or let opbuild make its own venv."
            )
            message = f"{self.python} has neither pip nor ensurepip."
            return Failure.of(Code.TOOL_MISSING, message, fix)
        fix = ""
        lacks_cpu_package = re.search(r"distribution found for tensorflow[-_]cpu(?![\w-])", output)
        if lacks_cpu_package and platform.machine() != "x86_64":
            fix = "tensorflow-cpu exists only for x86-64. Name `tensorflow` in tensorflow.package."
        elif re.search("No matching distribution|not a supported wheel", output):
            fix = (
                f"Check that the version exists for {self.python}. --python selects another Python."
            )
        elif "ResolutionImpossible" in output:
            fix = "Relax tensorflow.requirements, or delete opbuild.lock if it pins these packages."
        return Failure.of(Code.BUILD_FAILED, f"pip {verb} failed.", fix, _error_lines(output))


def _error_lines(output: str) -> str:
    """Return a few lines of pip's output: from the first error on, or else the last lines."""
    lines = output.splitlines()
    for number, line in enumerate(lines):
        if line.strip().lower().startswith("error"):
            return excerpt(lines[number : number + _ERROR_LINES])
    return excerpt(lines[-_ERROR_LINES:])


def parse_pep_508(text: str) -> "Requirement | None":
    from packaging.requirements import InvalidRequirement, Requirement  # Slow to import.

    try:
        return Requirement(text)
    except InvalidRequirement:
        return None


def needs_an_extra(required: "Requirement") -> bool:
    """Return whether a requirement applies only when an extra is requested."""
    return "extra ==" in str(required.marker)


def _parse(text: str) -> "Requirement | None":
    """Parse a requirement that pip looks up in an index. None for a path, a URL or an option."""
    required = parse_pep_508(text)
    if not required or required.url or required.name.endswith(_ARCHIVE_SUFFIXES):
        return None
    return required


def _applies(required: "Requirement", python: Interpreter) -> bool:
    """Evaluate a requirement's environment marker for `python` on this machine."""
    environment = {
        "python_version": python.short_version,
        "python_full_version": python.full_version,
        "implementation_version": python.full_version,
        "extra": "",
    }
    try:
        return not required.marker or required.marker.evaluate(environment)
    except ValueError:  # Let pip reject the marker and explain why.
        return True


def _allows(required: "Requirement", version: str) -> bool:
    try:
        return required.specifier.contains(version, prereleases=True)
    except ValueError:
        return True
