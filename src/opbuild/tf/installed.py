"""Gathering facts about an installed TensorFlow."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from opbuild.engine import typed_json
from opbuild.engine.api import Completed, Run, World
from opbuild.model import TensorFlow
from opbuild.model.facts import Builtins, Imported, SavedModel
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

    def saved_model(self, path: Path) -> tuple[SavedModel | None, Completed]:
        """Return the custom ops that a saved_model.pb needs, and the probe process."""
        return self._ask(SavedModel, "saved_model.custom_ops", path=str(path))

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
