"""The C and C++ compiler, gcc or clang: its identity, and the files that it reads."""

import os
import re
import shlex
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from opbuild.engine.process import Command, Run
from opbuild.engine.world import World
from opbuild.model.errors import Failure
from opbuild.model.findings import Code
from opbuild.tools.programs import find_program

# Variables that change what is compiled or linked.
_INFLUENTIAL = re.compile(
    r"CPATH|(C|CPLUS)_INCLUDE_PATH|COMPILER_PATH|GCC_EXEC_PREFIX|LIBRARY_PATH|LD_RUN_PATH"
    r"|SOURCE_DATE_EPOCH|CCC_OVERRIDE_OPTIONS|NIX_(CFLAGS|CXXSTDLIB|LDFLAGS)\w*"
)
# A compiler writes $PWD, links and all, into debug information.
_ENVIRONMENT = {
    "LC_ALL": "C",
    "PWD": None,
    "DEPENDENCIES_OUTPUT": None,
    "SUNPRO_DEPENDENCIES": None,
}
# Linked under a compiler's name, these run the next program of that name on PATH.
_MASQUERADERS = {"ccache", "sccache", "distcc", "icecc"}
_COMPILER_NAME = re.compile(r"(?<![\w./+-])(?:[\w./+-]*[/-])?(?:[gc]\+\+|g?cc|clang)[\w.+-]*")
_FAST_LINKERS = ("mold", "lld", "gold")
_LINKER_VERSION = re.compile(r"^((?:GNU (?:ld|gold)|mold|(?:\w+ )?LLD) .*)\n?", re.MULTILINE)
_HELPERS = ("cc1plus", "cc1", "collect2", "as", "ld")


@dataclass(frozen=True)
class Compiler:
    argv: tuple[str, ...]
    path: str | None = None
    """The PATH that it runs with, where that is not opbuild's own."""

    @classmethod
    def find(cls, text: str, root: Path, key: str) -> "Compiler":
        """`text` is a program, or a launcher and a program: "ccache g++"."""
        try:
            name, *rest = [text] if find_program(text, World(root)) else shlex.split(text)
        except ValueError:
            name, rest = text, []
        if not (program := find_program(name, World(root))):
            raise Failure.of(
                Code.TOOL_MISSING,
                f"There is no compiler at {text}.",
                f"Install one (Debian and Ubuntu: `apt install g++`), or name another with {key}.",
            )
        return cls((str(program), *rest))

    def command(self, arguments: Sequence[str | Path], cwd: Path | None = None) -> Command:
        return Command(
            [*self.argv, *arguments], cwd, _ENVIRONMENT | ({"PATH": self.path} if self.path else {})
        )

    def programs(self) -> dict[str, Path]:
        """The programs that PATH leads to now, through any wrappers, by name."""
        found: dict[str, Path] = {}
        pending = [*self.argv, "as", "ld"]
        while pending:
            name = pending.pop(0)
            if name not in found and (path := self.locate(name)):
                found[name] = path
                pending += self._wrapped(name, path)
        return found

    def fast_linkers(self) -> dict[str, Path]:
        """Those on PATH, the fastest first. GNU ld takes a second over TensorFlow's symbols."""
        return {name: path for name in _FAST_LINKERS if (path := self.locate(f"ld.{name}"))}

    def locate(self, name: str) -> Path | None:
        found = shutil.which(name, path=self.path)
        return Path(found).resolve() if found else None

    def _wrapped(self, name: str, path: Path) -> list[str]:
        """The compilers that a program may hand its work to."""
        own = Path(name).name
        if path.name in _MASQUERADERS - {own}:
            folders = os.get_exec_path({"PATH": self.path} if self.path else None)
            others = (self.locate(f"{folder}/{own}") for folder in folders)
            return [str(other) for other in others if other and other != path][:1]
        with suppress(OSError), path.open("rb") as stream:
            if stream.read(2) == b"#!":
                return _COMPILER_NAME.findall(os.fsdecode(stream.read(1 << 16)))
        return []


@dataclass(frozen=True)
class Toolchain:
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


def influential_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if _INFLUENTIAL.fullmatch(name)}


def inspect(compiler: Compiler, run: Run) -> Toolchain:
    empty = ["-x", "c++", "-E", os.devnull]
    done = run(compiler.command(["-v", *empty]))
    version = re.search(r"^.*\b(gcc|clang) version .*$", done.output, re.MULTILINE)
    if not (done.ok and version):
        raise Failure.of(
            Code.TOOL_MISSING,
            f"{shlex.join(compiler.argv)} does not work as a gcc or clang that compiles C++.",
            "Install one (Debian and Ubuntu: `apt install g++`), or name another.",
            done.output.strip()[-500:],
        )
    drivers = re.findall(r'^COLLECT_GCC=(.+)$|^ "(.+?)" -cc1 ', done.output, re.MULTILINE)
    helpers = [run(compiler.command([f"-print-prog-name={n}"])).output.strip() for n in _HELPERS]
    names = [*("".join(pair) for pair in drivers), *helpers]
    target = re.search(r"^Target: (.+)$", done.output, re.MULTILINE)
    fast_linker, linker_version = _best_linker(compiler, run)
    return Toolchain(
        fast_linker=fast_linker,
        linker_version=linker_version,
        version=version[0].strip(),
        target=target[1] if target else "",
        is_clang=version[1] == "clang",
        maps_paths=run(compiler.command(["-ffile-prefix-map=/a=/b", *empty])).ok,
        programs={name: path for name in names if (path := compiler.locate(name))},
        include_dirs=tuple(map(Path, _search_path(done.output))),
    )


def _best_linker(compiler: Compiler, run: Run) -> tuple[str | None, str]:
    for name in (*compiler.fast_linkers(), None):
        done = run(compiler.command([*([f"-fuse-ld={name}"] if name else ()), "-Wl,--version"]))
        if done.ok:
            return name, split_linker_version(done.output)[0]
    return None, ""


def split_linker_version(output: str) -> tuple[str, str]:
    """The linker's answer to -v, and the output without that and without gcc's echo of the call."""
    version = _LINKER_VERSION.search(output)
    rest = _LINKER_VERSION.sub("", re.sub(r"(?m)^collect2 version .*\n.*\n?", "", output))
    return version[1] if version else "", rest


def _search_path(verbose_output: str) -> list[str]:
    """The header search path that `-v` printed, in order."""
    listing = re.search(r'^#include "\.\.\." search(.*?)^End of', verbose_output, re.M | re.S)
    lines = listing[1].splitlines()[1:] if listing else []
    return [os.path.normpath(line[1:]) for line in lines if line.startswith(" ")]


def parse_depfile(text: str) -> list[str]:
    """The prerequisites in a Makefile rule, as -MD writes it."""
    _, _, prerequisites = text.replace("\\\n", " ").partition(": ")
    words = re.findall(r"(?:\\[ \t]|\S)+", prerequisites)
    return [re.sub(r"\\([ \t#])", r"\1", word).replace("$$", "$") for word in words]


def traced_inputs(link_output: str, cwd: Path) -> tuple[list[Path], str]:
    """Split the output of a link run with --trace into the files that it read, and the rest."""
    inputs, rest = [], []
    for line in (each.removeprefix("trace: ") for each in link_output.splitlines()):
        # A member is "lib.a(x.o)" or "(lib.a)x.o", and a searched library "-lm (libm.so)".
        spellings = [line, re.sub(r"\([^()]*\)$", "", line), *re.findall(r"\((.+)\)", line)]
        found = next((s for s in spellings if s and os.path.isfile(cwd / s)), None)  # noqa: PTH113
        if found:
            inputs.append(cwd / found)
        else:
            rest.append(line)
    return list(dict.fromkeys(inputs)), "\n".join(rest)
