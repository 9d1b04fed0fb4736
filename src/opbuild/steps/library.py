"""One [ops.NAME] table, with its paths resolved."""

import glob
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from opbuild.config.load import Source
from opbuild.config.schema import OpTable, is_free_module_name
from opbuild.engine import files
from opbuild.model.build_record import record_path
from opbuild.model.errors import Failure
from opbuild.tf import naming, pymodule
from opbuild.tools.cxx.sourcefile import HEADER_SUFFIXES, is_cuda
from opbuild.tools.programs import resolve_path

_SOURCE_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".c++", ".C")


@dataclass(frozen=True, eq=False)
class Library:
    name: str
    table: OpTable
    root: Path
    output_dir: Path
    origin: Source
    hidden: tuple[Path, ...] = ()
    """Folders whose files no pattern matches."""
    with_cuda: bool = False

    @property
    def path(self) -> Path:
        if self.table.output:
            return resolve_path(self.table.output, self.root)
        return self.output_dir / f"{self.name}.so"

    @property
    def module_name(self) -> str:
        name = self.table.module or re.sub(r"\W", "_", naming.function_name(self.name))
        return name if is_free_module_name(name) else f"{name}_op"

    @property
    def module(self) -> Path:
        # Not beside the library: Python would try to import that instead.
        return self.output_dir / "python" / f"{self.module_name}.py"

    @property
    def path_from_module(self) -> str:
        return os.path.relpath(self.path.resolve(), self.module.parent.resolve())

    @property
    def stub(self) -> Path:
        return self.module.with_suffix(".pyi")

    @property
    def outputs(self) -> list[Path]:
        return (
            []
            if self.table.builtin
            else [self.path, record_path(self.path), self.module, self.stub]
        )

    @property
    def workspace(self) -> Path | None:
        return resolve_path(self.table.workspace, self.root) if self.table.workspace else None

    def matches(self) -> list[Path]:
        """Every file that `sources` names now, headers included."""
        left_out = [*self.hidden, *(p for each in self.table.exclude for p in self._expand(each))]
        found = (path for pattern in self.table.sources for path in self._expand(pattern))
        return [
            path
            for path in dict.fromkeys(found)
            if path.is_file() and not any(map(path.is_relative_to, left_out))
        ]

    def compiled(self) -> list[Path]:
        return [
            path
            for path in self.matches()
            if (self.with_cuda if is_cuda(path) else path.suffix in _SOURCE_SUFFIXES)
        ]

    def sources(self) -> list[Path]:
        """The files to compile, of which there must be some."""
        for pattern in self.table.sources:
            if not glob.has_magic(pattern) and not resolve_path(pattern, self.root).is_file():
                raise self.invalid("sources", f"{pattern} is not a file in {self.root}.")
        if not (sources := self.compiled()):
            raise self.invalid("sources", f"{self.table.sources} matches no C or C++ file.")
        return sources

    def own_files(self) -> list[Path]:
        """The sources, and the headers beside them or in `include_dirs`: no compile is needed."""
        sources = self.matches()
        beside = (p for folder in {each.parent for each in sources} for p in folder.glob("*"))
        folders = (resolve_path(name, self.root) for name in self.table.include_dirs)
        below = (path for folder in folders for path in _files_below(folder))
        return [*sources, *(path for path in (*beside, *below) if path.suffix in HEADER_SUFFIXES)]

    def likely_inputs(self) -> list[Path]:
        """A wider and slower guess than `own_files`: headers below the sources, and libraries."""
        folders = {path.parent for path in self.matches()}
        below = (p for each in folders for p in _files_below(each) if p.suffix in HEADER_SUFFIXES)
        places = [resolve_path(name, self.root) for name in (".", *self.table.lib_dirs)]
        names = [n for lib in self.table.libs for n in (lib, f"lib{lib}.a", f"lib{lib}.so")]
        return [*self.own_files(), *below, *(place / name for place in places for name in names)]

    def check_outputs(self) -> None:
        """Refuse to write over anything that is plainly the user's."""
        if self.path.is_dir() or (self.path.exists() and ".so" not in self.path.suffixes):
            with_magic = self.path.is_file() and self.path.read_bytes()[:4] == b"\x7fELF"
            if not with_magic:
                message = f"{self.path} exists and is not a library; it will not be overwritten."
                raise self.invalid("output", message, "Name the library's own file, ending in .so.")

    def check_module(self, made_by_opbuild: Callable[[], bool]) -> None:
        for path in (self.module, self.stub):
            foreign = path.exists() and not files.read_text(path).startswith(pymodule.HEADER)
            if foreign and not made_by_opbuild():
                message = f"{path} exists, and opbuild did not write it."
                raise self.invalid("module", message, "Move it, or set `module` to another name.")

    def invalid(self, key: str, message: str, fix: str = "") -> Failure:
        place = ("ops", self.name, key) if getattr(self.table, key) else ("ops", self.name)
        return Failure(self.origin.problem(place, f"[ops.{self.name}]: {message}", fix))

    def _expand(self, pattern: str) -> list[Path]:
        if (literal := resolve_path(pattern, self.root)).exists():
            return [literal]
        names = glob.glob(os.path.expanduser(pattern), root_dir=self.root, recursive=True)  # noqa: PTH111, PTH207
        return sorted(Path(os.path.normpath(self.root / name)) for name in names)


def _files_below(top: Path) -> Iterator[Path]:
    for folder, subfolders, names in os.walk(top):
        is_venv = "pyvenv.cfg" in names
        subfolders[:] = [name for name in subfolders if not (is_venv or name.startswith("."))]
        yield from (Path(folder, name) for name in names)
