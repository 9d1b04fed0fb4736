"""The C and C++ compiler, gcc or clang: finding it, and asking it what it is."""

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
"""A pattern for the environment variables that change what is compiled or linked."""
HELPERS = ("cc1plus", "cc1", "collect2", "as", "ld")
"""The programs to which the compiler's driver hands its work."""
KEEP_LINKS = "-fno-canonical-system-headers"
"""Without this flag, gcc names a system header in a depfile by where its links lead."""
LAUNCHERS = {"ccache", "sccache", "distcc", "icecc"}
"""Linked under a compiler's name, these run the next program of that name on PATH."""
UNKNOWN_FLAG = re.compile(
    r"error: (?:unrecognized command.line option|unknown argument:?|unsupported option) '([^']+)'"
)
"""What gcc and clang say of a flag that they do not have."""

_ENVIRONMENT = {
    "LC_ALL": "C",
    "PWD": None,  # A compiler writes it, links and all, into debug information.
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
    """How a compiler is called."""

    argv: tuple[str, ...]
    path: str | None = None
    """The PATH that it runs with, where that is not opbuild's own."""

    @classmethod
    def find(cls, text: str, world: World, key: str) -> "Compiler":
        """Find a program, or a launcher and a program, as in "ccache g++". `key` configures it."""
        words = [text]
        if not find_program(text, world):
            with suppress(ValueError):  # It has an open quote.
                words = shlex.split(text) or words
        program = find_program(words[0], world)
        if not program:
            raise Failure.of(
                Code.TOOL_MISSING,
                f"There is no compiler at {text}.",
                f"Install one (Debian and Ubuntu: `apt install g++`), or name another with {key}.",
            )
        return cls((str(program), *words[1:]))

    def command(self, arguments: Sequence[str | Path], cwd: Path | None = None) -> Command:
        env = dict(_ENVIRONMENT)
        if self.path:
            env["PATH"] = self.path
        return Command([*self.argv, *arguments], cwd, env)

    def programs(self, world: World) -> list[Path]:
        """Return the programs that PATH leads to now, through any wrappers."""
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
        """Return the file that the compiler would run for a program's name."""
        found = world.which(name, self.path)
        if not found:
            return None
        return world.resolve(found)

    def _wrapped(self, name: str, path: Path, world: World) -> list[str]:
        """Return the compilers that a launcher or a script may hand its work to."""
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
    """What a compiler says of itself."""

    version: str
    target: str
    is_clang: bool
    maps_paths: bool
    """Whether it has -ffile-prefix-map."""
    programs: dict[str, Path]
    """What really does the work, behind any wrapper, by the name that it is called by."""
    include_dirs: tuple[Path, ...]
    fast_linker: str | None
    linker_version: str
    """Of the fast linker, or else of the default one."""
    has_link_depfile: bool = False
    """Whether both of those linkers have --dependency-file."""

    @property
    def major(self) -> int:
        return int("".join(re.findall(r"\bversion (\d+)", self.version)[:1]) or 0)


@dataclass(frozen=True)
class Driver:
    """What a precompiled header must know of a compiler."""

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
            f"{shlex.join(compiler.argv)} does not work as a gcc or clang that compiles C++.",
            "Install one (Debian and Ubuntu: `apt install g++`), or name another.",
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
    """Return those of the flags that a compiler does not have.

    They are tried together, since one may overrule another or be its value. One such as -MD writes
    a file into `cwd`.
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
    """Return whether a compiler finds lld 17 or later, where --no-undefined-version is an error."""
    done = run(compiler.command([*linker.selection("lld"), "-Wl,--version"]))
    major = re.search(r"\bLLD (\d+)", done.output)
    return bool(done.ok and major and int(major[1]) >= 17)


def _real_programs(compiler: Compiler, verbose: str, world: World, run: Run) -> dict[str, Path]:
    """Return the driver that `-v` named, and its helpers."""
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
