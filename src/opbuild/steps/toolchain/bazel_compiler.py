"""`bazel-cc`: choose and identify the compiler that Bazel uses in one workspace.

Bazel does not notice when a local compiler is replaced. A hermetic compiler, which the tree
downloads, is an ordinary Bazel input, and local compilers then do not affect the build.
"""

import os
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from opbuild.config.load import ConfigOrigin
from opbuild.config.schema import Config
from opbuild.diagnose.compiler import unsupported_cpu
from opbuild.engine.api import Context, Discovered, Key, Outcome, Run, World
from opbuild.model import Failure
from opbuild.project.pins import Pins
from opbuild.steps.toolchain.compiler import CompilerIdentity, CompilerStep
from opbuild.steps.toolchain.source import SourceStep
from opbuild.tf import compilers, versions
from opbuild.tf.configure import ConfigureRc
from opbuild.tf.tree import SourceTree
from opbuild.tools.cxx import cpu, installed
from opbuild.tools.cxx.compiler import Compiler, Toolchain, has_strict_lld, inspect, refused_flags
from opbuild.tools.cxx.cpu import CpuLevel

_SYSTEM_PATH = ("/usr/local/bin", "/usr/bin", "/bin")


@dataclass(frozen=True, kw_only=True)
class BazelCompiler(CompilerIdentity):
    choice: int | None
    """The compiler's index among the candidates, or None if the tree downloads its compiler.

    A path would not be valid in another checkout.
    """
    locked: str | None = None
    """The compiler version in opbuild.lock when this compiler was chosen."""
    configured: str | None = None
    """The compiler that .tf_configure.bazelrc named at the time of this choice."""
    lacking: tuple[str, ...] = ()
    """The flags for XNNPACK's kernels that this compiler rejects."""
    has_strict_lld: bool = False
    """Whether the compiler's lld rejects a version script that names an undefined symbol."""

    @property
    def is_hermetic(self) -> bool:
        return self.choice is None


class BazelCompilerStep(CompilerStep[BazelCompiler]):
    result_type = BazelCompiler
    lock_name = "bazel-cc"

    def __init__(
        self,
        workspace: Path,
        config: Config,
        origin: ConfigOrigin,
        pins: Pins,
        source: SourceStep | None,
        *,
        is_first: bool,
    ) -> None:
        """`is_first` is True for the first workspace. The lock pins only its compiler."""
        name = self.lock_name
        if not is_first:
            name += f":{os.path.relpath(workspace, pins.layout.root)}"
        super().__init__(name, config.build.cpu, source)
        self._workspace = SourceTree(workspace, pins.world)
        self._config = config
        self._origin = origin
        self._tree = pins.tree if pins.tree == self._workspace else None
        self._pins = pins
        self._is_first = is_first

    def lock_entries(self, result: BazelCompiler) -> dict[str, str]:
        if result.is_hermetic or not self._is_first:
            return {}
        return super().lock_entries(result)

    def program(self, context: Context) -> Path | None:
        """Return the compiler's path for Bazel and configure.py, or None if it is hermetic."""
        choice = context.result(self).choice
        if choice is None:
            return None
        return _real_program(self._candidates(context.world)[choice], context.world)

    def search_path(self, context: Context) -> str:
        """Return the folders of PATH that the compiler needs."""
        return _search_path(*filter(None, [self.program(context)]))

    def key(self, context: Context) -> Key:
        if hermetic := self._hermetic_toolchain():
            key = self._key_of([], context.world)
            key.add("compiler", hermetic.version, label="the compiler")
            return key
        key = self._key_of(self._candidates(context.world), context.world)
        if self._tree and self._tree.version:  # The version decides which compilers are compatible.
            major, minor, _ = versions.release(self._tree.version)
            key.add("tree", f"{major}.{minor}", label="the tree's version")
        key.add("xnnpack", " ".join(self._xnnpack_flags()), label="the flags of XNNPACK")
        return key

    def drift(self, context: Context, result: BazelCompiler) -> str | None:
        if result.choice is None:
            return None
        if self._locked() not in (result.locked, result.toolchain.version):
            return "the lock names another compiler"
        chosen = self._candidates(context.world)[result.choice]
        own_name = _configured_name(chosen, result.toolchain, context.world)
        if self._configured(context.world) not in (result.configured, own_name):
            return "the compiler that the tree is configured for changed"
        return self._moved_helper(chosen, result, context.world)

    def identify(self, world: World, run: Run) -> Outcome[BazelCompiler]:
        if hermetic := self._hermetic_toolchain():
            level = self._hermetic_cpu(world, run)
            return Outcome(BazelCompiler(hermetic, hermetic.version, "", level, choice=None))
        candidates = self._candidates(world)
        choice, toolchain = self._choose(candidates, world, run)
        outcome = self._identify(candidates[choice], toolchain, world, run)
        lacking = tuple(refused_flags(candidates[choice], self._xnnpack_flags(), run))
        result = BazelCompiler(
            **vars(outcome.result),
            choice=choice,
            locked=self._locked(),
            configured=self._configured(world),
            lacking=lacking,
            has_strict_lld=bool(self._tree) and has_strict_lld(candidates[choice], run),
        )
        beside = [path.with_name("ld.lld") for path in toolchain.programs.values()]
        return Outcome(result, Discovered([*outcome.discovered.files, *dict.fromkeys(beside)]))

    def _hermetic_toolchain(self) -> Toolchain | None:
        return compilers.hermetic_clang(self._workspace, self._config, is_source=bool(self._tree))

    def _hermetic_cpu(self, world: World, run: Run) -> CpuLevel | None:
        """Resolve build.cpu. A local compiler only checks that this processor supports it."""
        if not self._march:
            return None
        if self._march != cpu.NATIVE and (program := world.which("cc")):
            with suppress(cpu.UnknownCpuError):  # The tree's compiler may know newer CPUs.
                level = cpu.resolve(self._march, Compiler((str(program),)), run)
                if level.missing:
                    raise Failure(unsupported_cpu(level))
        return cpu.resolve_without_compiler(self._march)

    def _choose(self, candidates: list[Compiler], world: World, run: Run) -> tuple[int, Toolchain]:
        """Prefer the locked compiler, then one compatible with the tree, then any that works.

        Among compatible compilers, prefer the one that the tree is already configured for, because
        any other would recompile TensorFlow.
        """
        locked, configured = self._locked(), self._configured(world)
        working, compatible, in_use, failures = [], [], [], []
        for choice, compiler in enumerate(candidates):
            try:
                toolchain = inspect(compiler, world, run)
            except Failure as failure:
                failures.append(failure)
                continue
            if toolchain.version == locked:
                return choice, toolchain
            working.append((choice, toolchain))
            if self._tree and compilers.recommended_instead(toolchain, self._tree):
                continue
            compatible.append((choice, toolchain))
            if configured == _configured_name(compiler, toolchain, world):
                in_use.append((choice, toolchain))
            if not locked and (in_use or not configured):
                break
        if not working:
            raise failures[0]
        return (in_use or compatible or working)[0]

    def _candidates(self, world: World) -> list[Compiler]:
        """Return the compilers to choose from, the preferred one first."""
        return world.remember(
            self, lambda: [self._find(name, world) for name in self._names(world)]
        )

    def _names(self, world: World) -> list[str]:
        if self._config.bazel.cc:
            return [self._config.bazel.cc]
        if not self._tree:
            return ["gcc"]
        found = []
        if self._tree.prefers_clang:
            found += installed.versions_of("clang", world, compilers.official_clang(self._tree))
        found += installed.versions_of("gcc", world)
        return [str(path) for path in found] or ["gcc"]

    def _find(self, name: str, world: World) -> Compiler:
        found = Compiler.find(name, world, "bazel.cc")
        if len(found.argv) > 1:
            fix = "Give only the compiler. Put flags in bazel.flags, as --copt=FLAG."
            if re.search("cache|distcc|icecc", Path(found.argv[0]).name):
                fix = "Give only the compiler. For a cache, set bazel.disk_cache."
            message = (
                f"Bazel takes one program as its compiler, but was given {len(found.argv)} words."
            )
            raise Failure(self._origin.problem(["bazel", "cc"], message, fix))
        program = Path(found.argv[0])
        return replace(found, path=_search_path(program, installed.behind_launcher(program, world)))

    def _xnnpack_flags(self) -> list[str]:
        return compilers.xnnpack_flags(self._tree) if self._tree else []

    def _locked(self) -> str | None:
        lock = self._pins.lock
        if not (self._is_first and lock and lock.tools):
            return None
        return lock.tools.get(self.lock_name)

    def _configured(self, world: World) -> str | None:
        """Return the compiler that configure.py was last given, or None if there is no choice."""
        if self._config.bazel.cc or not (self._tree and self._tree.prefers_clang):
            return None
        rc = ConfigureRc(self._tree)
        if not rc.is_complete:
            return None
        if rc.clang:
            return str(world.resolve(rc.clang))
        return "gcc"


def _configured_name(compiler: Compiler, toolchain: Toolchain, world: World) -> str:
    """Return this compiler as .tf_configure.bazelrc identifies it: clang's path, or "gcc"."""
    if toolchain.is_clang:  # configure.py resolves symlinks.
        return str(world.resolve(_real_program(compiler, world)))
    return "gcc"


def _real_program(compiler: Compiler, world: World) -> Path:
    real = installed.behind_launcher(Path(compiler.argv[0]), world)
    # If the compiler's folder is a symlink, Bazel reports its headers as undeclared inputs.
    return world.resolve(real.parent) / real.name


def _search_path(*programs: Path) -> str:
    """Return a PATH that is the same in every shell, so that Bazel's cache stays valid."""
    folders = [str(program.parent) for program in programs]
    return os.pathsep.join(dict.fromkeys([*folders, *_SYSTEM_PATH]))
