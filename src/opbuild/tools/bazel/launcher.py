"""Finding the `bazel` program, checking its version, and giving it a usable HOME and USER."""

import os
import pwd
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from opbuild.engine.api import Command, Run, World
from opbuild.model import Code, Failure, tail
from opbuild.tools import places
from opbuild.tools.bazel import flags
from opbuild.tools.bazel.rcfiles import RcOptions

_NEWEST = 9
_SETTING_NAME = r"USE_BAZEL_VERSION|BAZELISK_\w+"
_SETTING = re.compile(rf"^\s*({_SETTING_NAME})[ \t]*=[ \t]*(\S*)", re.MULTILINE)
_VERSION = re.compile(r"^bazel (\d+\.\d+\.\d+(?:rc\d+)?|no_version)", re.MULTILINE)


def candidates(configured: str | None, world: World) -> list[Path]:
    """Return the configured Bazel. If none is configured, find `bazel` and `bazelisk` on PATH."""
    names = ["bazel", "bazelisk"]
    if configured:
        names = [configured]
    found = [places.find_program(name, world) for name in names]
    return [program for program in found if program]


def settings(workspace: Path, world: World) -> dict[str, str]:
    """Return Bazelisk's settings. The environment wins, then the workspace, then ~/.bazeliskrc."""
    found: dict[str, str] = {}
    for folder in filter(None, [world.variable("HOME"), workspace]):
        found |= dict(_SETTING.findall(world.text(Path(folder, ".bazeliskrc"))))
    found |= world.variables(_SETTING_NAME)
    return {name: value for name, value in found.items() if value}


def wanted_version(workspace: Path, world: World) -> str | None:
    """Return the Bazel version that Bazelisk would select for a workspace, if one is set."""
    written = world.text(workspace / ".bazelversion").partition("\n")[0].strip()
    return settings(workspace, world).get("USE_BAZEL_VERSION") or written or None


def fits(version: str, wanted: str | None) -> bool:
    """Return whether `version` matches `wanted`, which may be a Bazelisk label such as `7.x`."""
    label = (wanted or "").rpartition("/")[2]  # A fork's name comes before the slash.
    if series := re.fullmatch(r"(\d+\.)[x*]", label):
        return version.startswith(series[1])
    if re.match(r"\d+\.\d+\.\d+", label):
        return version == label.partition("-")[0]
    return True  # Resolving `latest` or a commit hash would need Bazel's servers.


def wrapper(workspace: Path, program: Path, world: World) -> Path | None:
    """Return the workspace's tools/bazel script, if Bazelisk would run it instead of Bazel."""
    found = world.which(workspace / "tools/bazel")
    if not found or "BAZELISK_SKIP_WRAPPER" in settings(workspace, world):
        return None
    with suppress(OSError), program.open("rb") as stream:
        if stream.read(2) == b"#!" and b"tools/bazel" in stream.read():
            return None  # The launcher from Bazel's installer always runs tools/bazel itself.
    return found


def read_version(program: Path, workspace: Path, world: World, run: Run) -> str:
    # Bazel rejects --version after other startup options.
    done = run(Command([program, "--version"], workspace, user_variables(world), timeout=600))
    if match := _VERSION.search(done.output):
        return match[1]
    raise Failure.of(
        Code.TOOL_MISSING,
        f"`{program} --version` did not print a Bazel version in {workspace}.",
        "Install the Bazel version named in .bazelversion, or set bazel.path.",
        tail(done.output),
    )


def major(version: str) -> int:
    """Return the major version. A Bazel built without a version number counts as the newest."""
    number = version.partition(".")[0]
    if not number.isdigit():
        return _NEWEST
    return int(number)


def output_root(workspace: Path, startup_flags: Sequence[str], world: World) -> Path:
    """Return Bazel's output base, or a folder that contains it, without starting Bazel."""
    words = [*RcOptions(workspace, world, startup_flags).words("startup"), *startup_flags]
    for name in ("output_base", "output_user_root"):
        if given := list(flags.values(words, name)):
            return places.resolve_path(given[-1], workspace)
    return Path(world.variable("TEST_TMPDIR") or places.home(world) / ".cache/bazel")


def user_variables(world: World) -> dict[str, str | None]:
    """Return values for HOME and USER if they are unusable, as in a container. Bazel needs both."""
    variables: dict[str, str | None] = {}
    if not places.home_is_usable(world):
        variables["HOME"] = str(places.home(world))
        variables["NETRC"] = world.variable("NETRC") or f"{world.variable('HOME') or ''}/.netrc"
    try:
        pwd.getpwuid(os.getuid())
    except KeyError:
        variables["USER"] = world.variable("USER") or str(os.getuid())
    return variables
