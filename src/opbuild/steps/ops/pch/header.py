"""`pch:KEY`: a precompiled header. It is built in the background, and nothing waits for it."""

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from opbuild.diagnose.build_output import tool_failure
from opbuild.engine import files, store
from opbuild.engine.api import Command, Context, Discovered, Gate, Job, Key, Outcome, Step
from opbuild.engine.background import Background
from opbuild.model import Failure
from opbuild.tools.cxx import compiler, includes, preamble
from opbuild.tools.cxx.probes import Probes

NO_TIMESTAMP = ("-Xclang", "-fno-pch-timestamp")
"""Without these flags, clang rejects a precompiled header if an input's timestamp changes."""

_TRANSIENT_FAILURE = re.compile("Killed|Terminated|No space left|memory exhausted|out of memory")
_MAX_BYTES = 2 << 30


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

    def command(self, *arguments: str | Path) -> Command:
        return self.compiler.with_arguments([*self.flags, *arguments])


@dataclass(frozen=True)
class Compilation:
    """The details of one source's compile that affect its precompiled header."""

    library: str
    source: str
    """The source's path, as it is spelled on the compiler's command line."""
    setup: PchSetup
    is_foreign: preamble.HeaderPredicate
    """Tests whether a header comes from outside the op, and so may be precompiled."""
    is_heavy: preamble.HeaderPredicate
    """Tests whether a header is large enough to be worth precompiling."""
    pch_dir: Path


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
    def text_only(self) -> Path:
        """A copy of `header` without a .gch file next to it, for running the preprocessor."""
        return self.folder / "text.h"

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

    def __init__(self, request: PchRequest) -> None:
        super().__init__(f"pch:{request.folder.name}")
        self.request = request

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
        for path in (request.header, request.text_only):
            job.gate.write(path, request.directives)
        # The source repeats these directives after the header, which must not change any macro.
        if self._macros(job) != self._macros(job, "-include", request.text_only):
            return Outcome(
                "its leading directives define different macros when they are read twice"
            )
        done = job.run(self._precompile_command())
        if done.returncode < 0 or _TRANSIENT_FAILURE.search(done.output):
            raise Failure(tool_failure("Precompiling", done))  # The next edit tries again.
        if not done.ok:
            return Outcome("its leading headers do not compile by themselves")

        used = [includes.absolute(name, setup.cwd) for name in request.headers_read()]
        inputs = {*used, *includes.missed(used, {}, Probes(), setup.search_path, setup.cwd)}
        in_the_key = (*setup.keyed_prefixes, f"{request.folder}/")
        discovered = Discovered(sorted(path for path in inputs if not path.startswith(in_the_key)))
        outputs = [request.header, request.text_only, request.binary, request.depfile]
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

    def _macros(self, job: Job, *options: str | Path) -> list[str]:
        """Return the macros that are defined at the end of the directives."""
        request = self.request
        output = request.folder / "macros"
        job.gate.prepare_output(output)
        words = ["-E", "-dM", *options, "-x", "c++", request.text_only, "-o", output]
        job.run(request.setup.command(*words))
        return sorted(files.read_text(output).splitlines())
