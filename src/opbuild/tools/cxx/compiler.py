"""The C and C++ compiler (gcc or clang): finding it, and querying its version and features."""

import os
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from opbuild.engine.api import Command, Completed, Run, World
from opbuild.model import Code, Failure, tail
from opbuild.tools.cxx import linker
from opbuild.tools.places import find_program

VARIABLES = (
    r"CPATH|(C|CPLUS)_INCLUDE_PATH|COMPILER_PATH|GCC_EXEC_PREFIX|LIBRARY_PATH|LD_RUN_PATH"
    r"|SOURCE_DATE_EPOCH|CCC_OVERRIDE_OPTIONS|NIX_(CFLAGS|CXXSTDLIB|LDFLAGS)\w*"
)
"""A regular expression for the environment variables that affect a compile or a link."""
HELPERS = ("cc1plus", "cc1", "collect2", "as", "ld")
"""The programs that the compiler driver runs to do the actual work."""
KEEP_LINKS = "-fno-canonical-system-headers"
"""Stops gcc from resolving symlinks in the paths of system headers in a depfile."""
LAUNCHERS = {"ccache", "sccache", "distcc", "icecc"}
"""When symlinked under a compiler's name, these run the next program of that name on PATH."""
UNKNOWN_FLAG = re.compile(
    r"error: (?:unrecognized command.line option|unknown argument:?|unsupported option) '([^']+)'"
)
"""Matches the error that gcc or clang prints for an unknown flag."""

_ENVIRONMENT = {
    "LC_ALL": "C",
    "PWD": None,  # A compiler writes PWD into debug information, without resolving symlinks.
    "DEPENDENCIES_OUTPUT": None,
    "SUNPRO_DEPENDENCIES": None,
}
_COMPILER_NAME = re.compile(r"(?<![\w./+-])(?:[\w./+-]*[/-])?(?:[gc]\+\+|g?cc|clang)[\w.+-]*")
_UNKNOWN_WARNING = re.compile(r"error: '?(-W(?:no-)?error=[^':]+)'?: no option")
_UNKNOWN_CPU = re.compile(
    r"error: (?:unknown target CPU|(?:bad|unknown) value(?=.* for '?-march)) \(?'?([\w.+-]+)"
)
_PREPROCESS_NOTHING = ("-x", "c++", "-E", os.devnull)


@dataclass(frozen=True)
class Compiler:
    """The command that runs a compiler."""

    argv: tuple[str, ...]
    path: str | None = None
    """The PATH to run the compiler with. None means the same PATH as opbuild."""

    @classmethod
    def find(cls, text: str, world: World, key: str) -> "Compiler":
        """Find a compiler such as "g++" or "ccache g++". `key` is the setting named in errors."""
        words = [text]
        if not find_program(text, world):
            with suppress(ValueError):  # A quote is not closed.
                words = shlex.split(text) or words
        program = find_program(words[0], world)
        if not program:
            raise Failure.of(
                Code.TOOL_MISSING,
                f"The compiler {text} was not found.",
                f"Install a compiler (Debian and Ubuntu: `apt install g++`), or set {key}.",
            )
        return cls((str(program), *words[1:]))

    def command(self, arguments: Sequence[str | Path], cwd: Path | None = None) -> Command:
        env = dict(_ENVIRONMENT)
        if self.path:
            env["PATH"] = self.path
        return Command([*self.argv, *arguments], cwd, env)

    def programs(self, world: World) -> list[Path]:
        """Return the current paths of the compiler, any compilers it wraps, `as` and `ld`."""
        found: dict[str, Path] = {}
        pending = [*self.argv, "as", "ld"]
        while pending:
            name = pending.pop(0)
            if name not in found and (path := self.locate(name, world)):
                found[name] = path
                pending += self._wrapped(name, path, world)
        return list(found.values())

    def fast_linkers(self, world: World) -> dict[str, Path]:
        """Return the fast linkers on PATH by name, the fastest first."""
        found = {}
        for name in linker.FAST_LINKERS:
            if path := self.locate(f"ld.{name}", world):
                found[name] = path
        return found

    def locate(self, name: str, world: World) -> Path | None:
        """Look up a program on the compiler's PATH, and resolve symlinks."""
        found = world.which(name, self.path)
        if not found:
            return None
        return world.resolve(found)

    def _wrapped(self, name: str, path: Path, world: World) -> list[str]:
        """Return the compilers that a launcher such as ccache, or a wrapper script, may run."""
        called = Path(name).name
        if path.name in LAUNCHERS and path.name != called:
            search_path = self.path or world.variable("PATH") or os.defpath
            for folder in search_path.split(os.pathsep):
                other = self.locate(f"{folder}/{called}", world)
                if other and other != path:
                    return [str(other)]
            return []
        with suppress(OSError), path.open("rb") as stream:
            if stream.read(2) == b"#!":
                return _COMPILER_NAME.findall(os.fsdecode(stream.read(1 << 16)))
        return []


@dataclass(frozen=True)
class Toolchain:
    """A compiler's version, features and helper programs, as reported by the compiler."""

    version: str
    target: str
    is_clang: bool
    maps_paths: bool
    """Whether the compiler supports -ffile-prefix-map."""
    programs: dict[str, Path]
    """The real driver and its helpers, behind any wrapper, keyed by the name used to run each."""
    include_dirs: tuple[Path, ...]
    fast_linker: str | None
    linker_version: str
    """The version of the fast linker, or of the default linker if there is no fast one."""
    has_link_depfile: bool = False
    """Whether both the fast linker and the default linker support --dependency-file."""

    @property
    def major(self) -> int:
        return int("".join(re.findall(r"\bversion (\d+)", self.version)[:1]) or 0)


@dataclass(frozen=True)
class Driver:
    """The facts about a compiler that are needed to build a precompiled header."""

    version: str
    is_clang: bool
    include_dirs: tuple[Path, ...]


def ask_driver(program: Command, run: Run) -> Driver | None:
    """Ask a program which compiler it is. Return None if it is neither gcc nor clang."""
    return _driver(run(program.with_arguments(["-v", *_PREPROCESS_NOTHING])))


def _driver(verbose: Completed) -> Driver | None:
    version = re.search(r"^.*\b(gcc|clang) version .*$", verbose.output, re.MULTILINE)
    if not (verbose.ok and version):
        return None
    return Driver(version[0].strip(), version[1] == "clang", _search_path(verbose.output))


def inspect(compiler: Compiler, world: World, run: Run) -> Toolchain:
    """Ask a compiler about itself and its linkers."""
    done = run(compiler.command(["-v", *_PREPROCESS_NOTHING]))
    driver = _driver(done)
    if not driver:
        raise Failure.of(
            Code.TOOL_MISSING,
            f"{shlex.join(compiler.argv)} is not a working gcc or clang C++ compiler.",
            "Install a compiler (Debian and Ubuntu: `apt install g++`), or choose another.",
            tail(done.output),
        )
    fast_linker, linker_version = _best_linker(compiler, world, run)
    return Toolchain(
        version=driver.version,
        target="".join(re.findall(r"^Target: (.+)$", done.output, re.MULTILINE)[:1]),
        is_clang=driver.is_clang,
        maps_paths=run(compiler.command(["-ffile-prefix-map=/a=/b", *_PREPROCESS_NOTHING])).ok,
        programs=_real_programs(compiler, done.output, world, run),
        include_dirs=driver.include_dirs,
        fast_linker=fast_linker,
        linker_version=linker_version,
        has_link_depfile=all(
            _has_link_depfile(compiler, name, run) for name in {fast_linker, None}
        ),
    )


def refused_flags(
    compiler: Compiler, flags: Sequence[str], run: Run, cwd: Path | None = None
) -> list[str]:
    """Return the flags that the compiler does not recognise.

    All flags are tried in one call, since a flag may override another flag or be its value. A flag
    such as -MD writes a file into `cwd`.
    """
    if not flags:
        return []
    output = run(compiler.command([*flags, *_PREPROCESS_NOTHING], cwd)).output
    named = [*UNKNOWN_FLAG.findall(output), *_UNKNOWN_WARNING.findall(output)]
    named += [f"-march={name}" for name in _UNKNOWN_CPU.findall(output)]
    return [flag for flag in dict.fromkeys(flags) if flag in named]


def finds_linker(compiler: Compiler, name: str, run: Run) -> bool:
    """Return whether a compiler can run the linker that -fuse-ld=NAME asks for."""
    return run(compiler.command([*linker.selection(name), "-Wl,--version"])).ok


def has_strict_lld(compiler: Compiler, run: Run) -> bool:
    """Return whether the compiler finds lld 17 or later (--no-undefined-version by default)."""
    done = run(compiler.command([*linker.selection("lld"), "-Wl,--version"]))
    major = re.search(r"\bLLD (\d+)", done.output)
    return bool(done.ok and major and int(major[1]) >= 17)


def _real_programs(compiler: Compiler, verbose: str, world: World, run: Run) -> dict[str, Path]:
    """Return the driver named in the output of `-v`, and the helper programs that it runs."""
    names = re.findall(r"^COLLECT_GCC=(.+)$", verbose, re.MULTILINE)
    names += re.findall(r'^ "(.+?)" -cc1 ', verbose, re.MULTILINE)
    for helper in HELPERS:
        names.append(run(compiler.command([f"-print-prog-name={helper}"])).output.strip())
    programs = {}
    for name in names:
        if path := compiler.locate(name, world):
            programs[name] = path
    return programs


def _best_linker(compiler: Compiler, world: World, run: Run) -> tuple[str | None, str]:
    """Return the fastest linker that the compiler accepts, and its version."""
    for name in (*compiler.fast_linkers(world), None):
        done = run(compiler.command([*linker.selection(name), "-Wl,--version"]))
        if done.ok:
            return name, linker.version(done.output)
    return None, ""


def _has_link_depfile(compiler: Compiler, name: str | None, run: Run) -> bool:
    usage = run(compiler.command([*linker.selection(name), "-Wl,--help"]))
    return "--dependency-file" in usage.output


def _search_path(verbose: str) -> tuple[Path, ...]:
    """Return the header search path that `-v` printed, in order."""
    listing = re.search(r'^#include "\.\.\." search(.*?)^End of', verbose, re.M | re.S)
    if not listing:
        return ()
    lines = listing[1].splitlines()[1:]
    return tuple(Path(os.path.normpath(line[1:])) for line in lines if line.startswith(" "))


def parse_depfile(text: str) -> list[str]:
    """Return the prerequisites in a Makefile rule, as -MD writes it."""
    _, _, prerequisites = text.replace("\\\n", " ").partition(": ")
    words = re.findall(r"(?:\\[ \t]|\S)+", prerequisites)
    return [re.sub(r"\\([ \t#])", r"\1", word).replace("$$", "$") for word in words]
