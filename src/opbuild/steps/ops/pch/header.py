"""`pch:KEY`: building a precompiled header."""

import os
import re
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from opbuild.engine import disk, files, store
from opbuild.engine.api import (
    Command,
    Context,
    Discovered,
    Gate,
    Job,
    Key,
    Outcome,
    Step,
    World,
    digest_of,
)
from opbuild.engine.background import Background
from opbuild.tools.cxx import compiler, flags, includes, preamble, sourcefile
from opbuild.tools.cxx.probes import Probes

NO_TIMESTAMP = ("-Xclang", "-fno-pch-timestamp")
"""Without these flags, clang rejects a precompiled header if an input's timestamp changes."""

_TRANSIENT_FAILURE = re.compile("Killed|Terminated|No space left|memory exhausted|out of memory")
_DEBUG_INFORMATION = re.compile(r"-g(?!0$)")
_MAX_BYTES = 2 << 30


class KilledError(Exception):
    """The compiler failed for a reason that says nothing about the code."""

    def __init__(self) -> None:
        super().__init__("the compiler was killed, or ran out of memory or disk space")


def _succeeds(command: Command, job: Job) -> bool:
    done = job.run(command)
    if done.returncode < 0 or (not done.ok and _TRANSIENT_FAILURE.search(done.output)):
        raise KilledError
    return done.ok


class PchCache(Background):
    """The folder with a project's precompiled headers. Each header has its own subfolder."""

    def evict(self, gate: Gate) -> None:
        folders = [path for path in self.folder.iterdir() if path.is_dir()]
        store.evict(folders, _MAX_BYTES, gate, in_use_since=time.time())

    def erase(self, gate: Gate) -> None:
        self.stop()
        gate.remove(self.folder)


@dataclass(frozen=True)
class PchSetup:
    """How the sources that use a precompiled header are compiled."""

    compiler: Command
    """The compiler with its working folder and variables, and no arguments."""
    flags: Sequence[str]
    is_clang: bool
    settings: dict[str, str]
    """The settings in the compile step's key."""
    named_files: Sequence[Path]
    search_path: Sequence[str]
    keyed_prefixes: tuple[str, ...] = ()
    """Path prefixes of the headers that `settings` already covers, so they need no hashing."""

    @property
    def cwd(self) -> Path:
        assert self.compiler.cwd
        return self.compiler.cwd

    @property
    def has_debug_information(self) -> bool:
        return any(map(_DEBUG_INFORMATION.match, self.flags))

    @property
    def is_exact(self) -> bool:
        """Whether an object has the same bytes with and without a precompiled header."""
        # clang may reorder its output, and debug information records how headers were included.
        return not self.is_clang and not self.has_debug_information

    def command(self, *arguments: str | Path) -> Command:
        return self.compiler.with_arguments([*self.flags, *arguments])

    def preprocess(
        self, job: Job, directives: str, *arguments: str | Path, folder: Path | None = None
    ) -> bytes | None:
        """Return the preprocessor's output, or None if it fails. It reads `directives` first.

        A background process must give a `folder`, because each run empties the usual one.
        """
        with disk.scratch(folder or job.state.scratch_parent) as scratch:
            header, output = scratch / "prefix.h", scratch / "output"
            if directives:
                job.gate.write(header, directives)
                arguments = ("-include", header, *arguments)
            command = self.command("-w", "-E", *arguments, "-o", output)
            return output.read_bytes() if _succeeds(command, job) else None


@dataclass(frozen=True)
class Compilation:
    """The details of one source's compile that affect its precompiled header."""

    source: str
    """The source's path, as it is spelled on the compiler's command line."""
    setup: PchSetup
    is_foreign: preamble.HeaderPredicate
    """Tests whether a header comes from outside the op, and so may be precompiled."""
    is_heavy: preamble.HeaderPredicate
    """Tests whether a header is large enough to be worth precompiling."""
    pch_dir: Path

    def obstacle(self, world: World) -> str | None:
        """Return why the source can never use a precompiled header, or None."""
        words = list(flags.flatten(self.setup.flags, world))
        is_cuda = sourcefile.is_cuda(self.source) or "cuda" in flags.values(words, "-x")
        if is_cuda or self.source.endswith(".c"):
            return "it is C or CUDA"
        if any(word.startswith(("-include", "-imacros", "@")) for word in words):
            return "its flags make the compiler read another file first"
        return None

    def prefixes(self) -> list[str]:
        """Return the runs of leading directives that could be precompiled, shortest first."""
        path = self.setup.cwd / self.source
        return preamble.prefixes(path, self.setup.search_path, self.is_foreign, self.is_heavy)

    def request(self, directives: str, *, is_shared: bool = False) -> "PchRequest":
        setup = self.setup
        # A shared header that can change an object's bytes must not double as a file's own header.
        is_private = is_shared and not setup.is_exact
        name = digest_of([directives, setup.flags, setup.settings, str(setup.cwd), is_private])
        return PchRequest(self.pch_dir / name, directives, setup)


@dataclass(frozen=True)
class PchRequest:
    """The inputs of a precompiled header, as plain data to send to the background process."""

    folder: Path
    directives: str
    setup: PchSetup

    @property
    def header(self) -> Path:
        return self.folder / "prefix.h"

    @property
    def binary(self) -> Path:
        """The compiled header. gcc and clang look for it here when they include `header`."""
        return self.folder / "prefix.h.gch"

    @property
    def depfile(self) -> Path:
        return self.folder / "prefix.d"

    def headers_read(self) -> list[str]:
        """Return the headers that were precompiled, spelled as in the compiler's depfile."""
        names = compiler.parse_depfile(files.read_text(self.depfile))
        return [name for name in names if name != str(self.header)]


class PchStep(Step[str | None]):
    """Precompiles a source's leading directives. Returns None, or why that is impossible."""

    result_type = str | None
    is_bookkeeping = True
    runs_once = True

    def __init__(self, request: PchRequest) -> None:
        super().__init__(f"pch:{request.folder.name}")
        self.request = request

    # Libraries that ask for the same header get the same step, and so the same outcome.
    def __eq__(self, other: object) -> bool:
        return isinstance(other, PchStep) and other.name == self.name

    def __hash__(self) -> int:
        return hash(self.name)

    def key(self, context: Context) -> Key:
        key = Key(dict(self.request.setup.settings))
        key.add("directives", self.request.directives, label="the directives")
        key.add_command(self._precompile_command())
        key.add_files(context.world.files(self.request.setup.named_files))
        return key

    def run(self, job: Job) -> Outcome[str | None]:
        request, setup = self.request, self.request.setup
        job.gate.remove(request.folder)
        PchCache(request.folder.parent).evict(job.gate)
        job.gate.write(request.header, request.directives)
        try:
            with ThreadPoolExecutor(1) as pool:
                repeating = pool.submit(self._is_repeatable, job)
                is_built = _succeeds(self._precompile_command(), job)
            is_repeatable = repeating.result()
        except KilledError as error:
            job.gate.remove(request.folder)
            return Outcome(str(error), untrusted_reason=str(error))
        if not is_built:
            reason = "its leading headers do not compile by themselves"
            return Outcome(reason, Discovered(incomplete=reason))

        used = [includes.absolute(name, setup.cwd) for name in request.headers_read()]
        inputs = {*used, *includes.missed(used, {}, Probes(), setup.search_path, setup.cwd)}
        in_the_key = (*setup.keyed_prefixes, f"{request.folder}/")
        discovered = Discovered(sorted(path for path in inputs if not path.startswith(in_the_key)))
        if not is_repeatable:
            job.gate.remove(request.folder)
            reason = "its leading directives define different macros when read twice"
            return Outcome(reason, discovered)
        outputs = [request.header, request.binary, request.depfile]
        return Outcome(None, discovered, outputs=outputs)

    def _precompile_command(self) -> Command:
        request = self.request
        words: list[str | Path] = []
        if request.setup.is_clang:
            words += ["-fpch-instantiate-templates", *NO_TIMESTAMP]
        else:
            words.append(compiler.KEEP_LINKS)
        words += ["-MD", "-MT", "pch", "-MF", request.depfile]
        words += ["-x", "c++-header", request.header, "-o", request.binary]
        return request.setup.command(*words)

    def _is_repeatable(self, job: Job) -> bool:
        """Return whether the source can repeat the directives without changing any macro."""

        def macros(times: int) -> list[bytes]:
            request, words = self.request, ("-dM", "-x", "c++", os.devnull)
            text = request.directives * times
            output = request.setup.preprocess(job, text, *words, folder=request.folder)
            return sorted((output or b"").splitlines())

        return macros(1) == macros(2)
