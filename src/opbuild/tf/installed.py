"""Gathering facts about an installed TensorFlow."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from opbuild.engine import typed_json
from opbuild.engine.api import Completed, Run, World
from opbuild.model import TensorFlow
from opbuild.model.deployment import ImportAttempt, LiteAttempt, SavedModel, SearchPath
from opbuild.model.facts import Builtins, Imported
from opbuild.tf import naming
from opbuild.tools.cxx import linker
from opbuild.tools.python.interpreter import probe

T = TypeVar("T")


@dataclass(frozen=True)
class Prober:
    """Queries the installed TensorFlow. Each query runs in a new process of the target Python."""

    python: Path
    run: Run
    scratch: Path

    def tensorflow(self, *, full_import: bool) -> tuple[TensorFlow | None, Completed]:
        """Return a description of TensorFlow (None on failure), and the finished process.

        `full_import` proves that TensorFlow imports, but takes several times as long. A full import
        is also tried if the quick probe fails.
        """
        facts, done = self._ask(TensorFlow, "install.describe", full_import=full_import)
        if full_import or (facts and done.ok):
            return facts, done
        return self.tensorflow(full_import=True)

    def builtins(
        self, ops: Sequence[str], python_api: Sequence[str]
    ) -> tuple[Builtins | None, Completed]:
        """Return which of these ops and Python names TensorFlow has, and the probe process."""
        names = {op: naming.function_name(op) for op in ops}
        return self._ask(Builtins, "install.builtins", names=names, python_api=python_api)

    def saved_model(
        self, path: Path, form: str, framework: Path
    ) -> tuple[SavedModel | None, Completed]:
        """Return the custom ops that a "binary", "text" or "chunked" graph needs."""
        arguments = {"path": str(path), "form": form, "framework": str(framework)}
        return self._ask(SavedModel, "saved_model.custom_ops", **arguments)

    def unknown_ops(self, names: Sequence[str]) -> tuple[tuple[str, ...] | None, Completed]:
        """Return the ops in `names` that TensorFlow does not have, and the probe process."""
        return self._ask(tuple[str, ...], "saved_model.unknown_ops", names=names)

    def lite_model(
        self, path: Path, modules: Sequence[str], folders: Sequence[Path], libraries: Sequence[Path]
    ) -> tuple[LiteAttempt | None, Completed]:
        """Load some ops, and let the Lite interpreter prepare a model. The model does not run."""
        places = {"folders": list(map(str, folders)), "libraries": list(map(str, libraries))}
        return self._ask(LiteAttempt, "lite.prepare", path=str(path), modules=modules, **places)

    def search_path(self) -> SearchPath:
        """Return the places from which this Python imports. TensorFlow is not imported."""
        return self._ask(SearchPath, "modules.search_path")[0] or SearchPath()

    def attempt_import(
        self, modules: Sequence[str], folders: Sequence[Path], timeout: int
    ) -> ImportAttempt:
        """Import modules with `folders` first on `sys.path`. Each may take `timeout` seconds."""
        arguments = {"modules": modules, "folders": list(map(str, folders)), "timeout": timeout}
        attempt, done = self._ask(ImportAttempt, "modules.attempt", **arguments)
        return replace(
            attempt or ImportAttempt(),
            returncode=done.returncode,
            timed_out=done.timed_out,
            output=done.output,
        )

    def imported(self, modules: Sequence[str]) -> tuple[Imported | None, Completed]:
        """Return what importing the modules registers in TensorFlow, and the probe process."""
        return self._ask(Imported, "shipped.import_all", modules=modules)

    def _ask(self, kind: type[T], question: str, **arguments: object) -> tuple[T | None, Completed]:
        result = self.scratch / f"{question}.json"
        done = self.run(probe(self.python, result, question, **arguments))
        return typed_json.load(kind, result), done


@dataclass(frozen=True)
class CondaPrefix:
    """The conda environment that provides Abseil and protobuf to conda-forge's TensorFlow."""

    include_dir: Path
    lib_dir: Path
    libraries: tuple[str, ...]
    """The libraries that TensorFlow's headers need. A pip wheel's framework has them built in."""

    @classmethod
    def of(cls, tensorflow: TensorFlow, world: World) -> "CondaPrefix | None":
        """Return TensorFlow's conda prefix, or None if it bundles Abseil, as pip wheels do."""
        folders = tensorflow.folder.parents  # PREFIX/lib/pythonX.Y/site-packages/tensorflow
        is_in_conda = len(folders) > 3 and world.is_folder(folders[3] / "conda-meta")
        if not is_in_conda or world.is_folder(tensorflow.include_dir / "absl"):
            return None
        prefix = folders[3]
        lib_dir = prefix / "lib"
        paths = world.glob("libabsl_*.so", lib_dir) + world.glob("libprotobuf.so", lib_dir)
        names = tuple(path.stem.removeprefix("lib") for path in paths)
        return cls(prefix / "include", lib_dir, names)

    @property
    def compile_flags(self) -> list[str]:
        """The include flag. -isystem hides the warnings from the conda environment's headers."""
        return [f"-isystem{self.include_dir}"]

    @property
    def link_flags(self) -> list[str]:
        search = [f"-L{self.lib_dir}", *linker.run_path(self.lib_dir)]
        libraries = [f"-l{name}" for name in self.libraries]
        return [*search, "-Wl,--push-state,--as-needed", *libraries, "-Wl,--pop-state"]
