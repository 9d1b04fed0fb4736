"""Reading Bazel's rc files: which files Bazel looks for, and the options in them."""

import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from opbuild.engine.api import World
from opbuild.tools.bazel import flags

_BUILD_SCOPES = ("always", "common", "build")
_PLATFORM_CONFIG = "enable_platform_specific_config"


class RcOptions:
    """The options in a workspace's rc files, in Bazel's order, read without starting Bazel."""

    def __init__(
        self,
        workspace: Path,
        world: World,
        startup_flags: Sequence[str] = (),
        assumed: Mapping[Path, str] | None = None,
    ) -> None:
        """`assumed` maps files that will be written before Bazel starts to their future text."""
        self.files: list[Path] = []
        """Every rc file that Bazel looks for, including missing files. Symlinks are not resolved.

        Bazel's own list omits missing files and files without options, and resolves symlinks.
        """
        self._workspace = workspace
        self._world = world
        self._assumed = assumed or {}
        self._lines: dict[str, list[str]] = defaultdict(list)
        for path in _top_files(workspace, startup_flags):
            self._read(path, importers=())

    @classmethod
    def of_files(cls, paths: Iterable[Path], workspace: Path, world: World) -> "RcOptions":
        """Return the options in these files and their imports, ignoring the default rc file."""
        return cls(workspace, world, ["--noworkspace_rc", *(f"--bazelrc={path}" for path in paths)])

    def lines(self, scope: str) -> list[str]:
        """Return the rest of each line that begins with `scope`, such as `build` or `build:opt`."""
        return self._lines[scope]

    def words(self, *scopes: str) -> list[str]:
        """Return the arguments on the lines of these scopes, without expanding --config."""
        words = []
        for scope in scopes:
            for line in self._lines[scope]:
                words += _split(line)
        return words

    def of_build(self, command_line: Sequence[str] = ()) -> list[str]:
        """Return all options of a Linux build with this command line, with --config expanded."""
        options = self._expand([*self.words(*_BUILD_SCOPES), *command_line])
        if not flags.is_on(options, _PLATFORM_CONFIG):
            return options
        mentions = [place for place, word in enumerate(options) if _PLATFORM_CONFIG in word]
        after = mentions[-1] + 1
        return [*options[:after], *self.of_config("linux"), *options[after:]]

    def of_config(self, name: str) -> list[str]:
        """Return the options that `--config=NAME` expands to."""
        return self._expand([f"--config={name}"])

    def defines_config(self, name: str) -> bool:
        return any(self._lines[f"{scope}:{name}"] for scope in _BUILD_SCOPES)

    def mentions(self, text: str) -> bool:
        """Return whether any rc line contains this text, under any command or config."""
        return any(text in line for lines in self._lines.values() for line in lines)

    def _read(self, path: Path, importers: Sequence[Path]) -> None:
        """Add a file's lines, replacing each import with the lines of the imported file."""
        self.files.append(path)
        real_path = self._world.resolve(path)
        if real_path in importers:
            return
        for scope, rest in _lines(self._assumed.get(path, self._world.text(path))):
            if imported := _imported(scope, rest, self._workspace):
                self._read(imported, [*importers, real_path])
            else:
                self._lines[scope].append(rest)

    def _expand(self, words: Sequence[str], open_configs: Sequence[str] = ()) -> list[str]:
        """Return the options, with each --config followed by the options that it expands to."""
        expanded = []
        remaining = iter(words)
        for word in remaining:
            flag, _, name = word.partition("=")
            if flag != "--config":
                expanded.append(word)
                continue
            name = name or next(remaining, "")
            expanded.append(f"--config={name}")
            if name not in open_configs:
                definition = self.words(*(f"{scope}:{name}" for scope in _BUILD_SCOPES))
                expanded += self._expand(definition, [*open_configs, name])
        return expanded


def _top_files(workspace: Path, startup_flags: Sequence[str]) -> list[Path]:
    """Return the rc files that Bazel reads directly, not through an import."""
    if flags.is_on(startup_flags, "ignore_all_rc_files"):
        return []
    names = list(flags.values(startup_flags, "bazelrc"))
    if flags.is_on(startup_flags, "workspace_rc") is not False:
        names.insert(0, ".bazelrc")
    return [workspace / name for name in names]


def _imported(scope: str, rest: str, workspace: Path) -> Path | None:
    """Return the file that a line imports, if it is an import."""
    if scope.startswith(("import", "try-import")) and (words := _split(rest)):
        return workspace / words[-1].removeprefix("%workspace%/")
    return None


def _lines(text: str) -> Iterator[tuple[str, str]]:
    """Yield each line as a pair: its first word, such as `build:cuda`, and the rest."""
    for line in text.replace("\\\r\n", "").replace("\\\n", "").splitlines():
        parts = line.split(maxsplit=1)
        if len(parts) == 2 and not parts[0].startswith("#"):
            yield parts[0], parts[1]


def _split(text: str) -> list[str]:
    """Split a line into arguments. Return [] if it is malformed, and let Bazel report it."""
    if "\0" in text:
        return []
    try:
        return shlex.split(text, comments=True)
    except ValueError:  # A quote is not closed.
        return []
