"""conda-forge's TensorFlow, which leaves Abseil and protobuf to other packages of its prefix."""

from dataclasses import dataclass
from pathlib import Path

from opbuild.engine.world import World
from opbuild.model.facts import TensorFlow
from opbuild.tools.cxx import linker


@dataclass(frozen=True)
class CondaPrefix:
    include_dir: Path
    lib_dir: Path
    libraries: tuple[str, ...]
    """Those whose symbols TensorFlow's headers refer to, and that a wheel's framework exports."""

    @classmethod
    def of(cls, tensorflow: TensorFlow, world: World) -> "CondaPrefix | None":
        """Return the prefix that completes a TensorFlow; None for one that is whole, as a wheel."""
        prefix = find_prefix(tensorflow.folder, world)
        if not prefix or world.is_folder(tensorflow.include_dir / "absl"):
            return None
        lib_dir = prefix / "lib"
        paths = world.glob("libabsl_*.so", lib_dir) + world.glob("libprotobuf.so", lib_dir)
        names = tuple(path.stem.removeprefix("lib") for path in paths)
        return cls(prefix / "include", lib_dir, names)

    @property
    def compile_flags(self) -> list[str]:
        """As system headers, their warnings are not shown as the user's."""
        return [f"-isystem{self.include_dir}"]

    @property
    def link_flags(self) -> list[str]:
        search = [f"-L{self.lib_dir}", *linker.run_path(self.lib_dir)]
        libraries = [f"-l{name}" for name in self.libraries]
        return [*search, "-Wl,--push-state,--as-needed", *libraries, "-Wl,--pop-state"]


def find_prefix(package: Path, world: World) -> Path | None:
    """Return the conda environment that a package's folder lies in, if it lies in one."""
    folders = package.parents  # PREFIX/lib/pythonX.Y/site-packages/PACKAGE
    if len(folders) > 3 and world.is_folder(folders[3] / "conda-meta"):
        return folders[3]
    return None
