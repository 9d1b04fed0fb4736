"""The rc files that Bazel reads, or would read if they were there, and the options in them."""

import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from opbuild.engine.api import World
from opbuild.tools.bazel import flags

_BUILD_SCOPES = ("always", "common", "build")
_PLATFORM_CONFIG = "enable_platform_specific_config"


class RcOptions:
    """The options in a workspace's rc files, in Bazel's order, for use before Bazel has started."""

    def __init__(
        self,
        workspace: Path,
        world: World,
        startup_flags: Sequence[str] = (),
        assumed: Mapping[Path, str] | None = None,
    ) -> None:
        """`assumed` has the text of files that will be written before Bazel reads them."""
        self.files: list[Path] = []
        """Each file that was looked for, by the name that Bazel is given, whether or not it exists.

        Bazel's own list is not enough. It leaves out a file that is absent or has no options, and
        it names a link by its target.
        """
        self._workspace = workspace
        self._world = world
        self._assumed = assumed or {}
        self._lines: dict[str, list[str]] = defaultdict(list)
        for path in _top_files(workspace, startup_flags):
            self._read(path, importers=())

    @classmethod
    def of_files(cls, paths: Iterable[Path], workspace: Path, world: World) -> "RcOptions":
        """Return the options in just these files, and in the files that they import."""
        return cls(workspace, world, ["--noworkspace_rc", *(f"--bazelrc={path}" for path in paths)])

    def lines(self, scope: str) -> list[str]:
        """Return the rest of each line that begins with `scope`, such as `build` or `build:opt`."""
        return self._lines[scope]

    def of_build(self, command_line: Sequence[str] = ()) -> list[str]:
        """Return the options of a build on Linux that is given this command line."""
        options = self._expand([*self.words(*_BUILD_SCOPES), *command_line])
        if not flags.is_on(options, _PLATFORM_CONFIG):
            return options
        mentions = [place for place, word in enumerate(options) if _PLATFORM_CONFIG in word]
        after = mentions[-1] + 1
        return [*options[:after], *self.of_config("linux"), *options[after:]]

    def of_config(self, name: str) -> list[str]:
        """Return the options that `--config=NAME` stands for."""
        return self._expand([f"--config={name}"])

    def defines_config(self, name: str) -> bool:
        return any(self._lines[f"{scope}:{name}"] for scope in _BUILD_SCOPES)

    def mentions(self, text: str) -> bool:
        """Return whether any line has this text, for whatever command or config."""
        return any(text in line for lines in self._lines.values() for line in lines)

    def _read(self, path: Path, importers: Sequence[Path]) -> None:
        """Add a file's lines, with those of each import in the place of that import."""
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
        """Return the options, with each --config followed by those that it stands for."""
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

    def words(self, *scopes: str) -> list[str]:
        words = []
        for scope in scopes:
            for line in self._lines[scope]:
                words += _split(line)
        return words


def _top_files(workspace: Path, startup_flags: Sequence[str]) -> list[Path]:
    """Return the rc files that Bazel reads without an import."""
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
    """Yield each line as its first word, such as `build:cuda`, and the rest."""
    for line in text.replace("\\\r\n", "").replace("\\\n", "").splitlines():
        parts = line.split(maxsplit=1)
        if len(parts) == 2 and not parts[0].startswith("#"):
            yield parts[0], parts[1]


def _split(text: str) -> list[str]:
    """Return the words of a line; none where it is malformed, which is for Bazel to judge."""
    if "\0" in text:
        return []
    try:
        return shlex.split(text, comments=True)
    except ValueError:  # It has an open quote.
        return []
