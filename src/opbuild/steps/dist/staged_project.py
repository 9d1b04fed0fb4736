"""Runs a command in a copy of the project, with the wheel of ops in place of the build outputs."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from opbuild.engine import disk, files
from opbuild.engine.api import Command, Job
from opbuild.project.packaging import package_roots
from opbuild.steps.dist.proof_venv import WheelTestVenv
from opbuild.tools.python import uses
from opbuild.tools.python.interpreter import PROBES
from opbuild.tools.python.venv import ENVIRONMENT_MARKERS, Venv

_SCRIPT_SUFFIXES = (".py", ".sh")
_LEVELS_ABOVE = 2
_LARGEST_SCRIPT = 1 << 20


@dataclass(frozen=True)
class Stage:
    """A copy of the project without build outputs, so a test uses the installed wheel of ops.

    Scripts are copied, since Python imports from a script's real folder. Other files are symlinked.
    """

    root: Path
    scratch: Path
    """An empty folder to make the copy in."""
    site: Path
    """Where the wheel of ops is installed."""
    top_names: Collection[str]
    """The wheel's top-level packages and modules. They replace the project's copies."""
    hidden: Collection[Path]
    whole: Collection[Path]
    """Large folders that get a single symlink, without being searched for scripts."""
    named: Collection[Path]
    """The files that appear in the test command's arguments."""

    @property
    def folder(self) -> Path:
        """The copy of the project's folder."""
        return self.scratch.joinpath(*self.root.parts[1:][-_LEVELS_ABOVE:])

    def fill(self, links: Mapping[Path, Path]) -> None:
        """Make the copy. `links` maps some hidden files to installed files that replace them."""
        self.folder.mkdir(parents=True)
        self._copy_folder(self.root)
        self._link_neighbours()
        for path, installed in links.items():
            if path.is_relative_to(self.root) and not os.path.lexists(self.place_of(path)):
                disk.link(self.place_of(path), installed)

    def place_of(self, path: Path) -> Path:
        return self.folder / path.relative_to(self.root)

    def _copy_folder(self, folder: Path) -> None:
        for path in folder.iterdir():
            place = self.place_of(path)
            if self._is_in_the_wheel(path):
                self._add_tests(path)
                disk.link(place, self.site / path.name)
            elif path in self.hidden or path.name == "__pycache__":
                continue
            elif path.is_symlink() and path.resolve().is_relative_to(self.root):
                disk.link(place, self.place_of(path.resolve()))
            elif _is_script(path):
                disk.copy(path, place, path.stat().st_mode & 0o777)
            elif self._must_be_copied(path):
                self._copy_folder(path)
            else:
                disk.link(place, path)

    def _link_neighbours(self) -> None:
        """Symlink the project's neighbours, so that a test can open a path such as ../data."""
        above = zip(self.root.parents[:_LEVELS_ABOVE], self.folder.parents, strict=False)
        for real, copy in above:
            for path in real.glob("*"):
                if not (self.root.is_relative_to(path) or os.path.lexists(copy / path.name)):
                    disk.link(copy / path.name, path)

    def _is_in_the_wheel(self, path: Path) -> bool:
        if path.name not in self.top_names:
            return False
        if path.parent in package_roots(self.root):
            return True
        own, installed = path / "__init__.py", self.site / path.name / "__init__.py"
        is_a_top_package = own.is_file() and not (path.parent / "__init__.py").exists()
        return is_a_top_package and files.read_text(own) == files.read_text(installed)

    def _add_tests(self, package: Path) -> None:
        """Copy a package's tests into the installed package, if the wheel does not contain them."""
        for path in package.rglob("*"):
            name = path.relative_to(package.parent)
            is_wanted = (uses.is_test(name) or path in self.named) and path.suffix != ".pyc"
            if is_wanted and path.is_file() and not (self.site / name).exists():
                disk.copy(path, self.site / name, path.stat().st_mode & 0o777)

    def _must_be_copied(self, path: Path) -> bool:
        """Return whether a folder contains scripts or `hidden` files, so cannot be one symlink."""
        if path.is_symlink() or not path.is_dir() or path.name == ".git" or path in self.whole:
            return False
        if any((path / marker).exists() for marker in ENVIRONMENT_MARKERS):
            return False
        if any(hidden.is_relative_to(path) for hidden in self.hidden):
            return True
        return any(name.endswith(_SCRIPT_SUFFIXES) for *_, names in os.walk(path) for name in names)


def _is_script(path: Path) -> bool:
    if not path.is_file():
        return False
    is_small_program = os.access(path, os.X_OK) and path.stat().st_size <= _LARGEST_SCRIPT
    return path.name.endswith(_SCRIPT_SUFFIXES) or is_small_program


@dataclass(frozen=True)
class StagedProject:
    venv: WheelTestVenv
    built: Collection[Path]
    """The outputs of every variant's libraries."""

    @contextmanager
    def running(self, argv: Sequence[str], job: Job) -> Iterator[Command]:
        """Copy the project, and yield a command that runs `argv` in the copy."""
        venv = self.venv.get(job)
        stages = venv.folder.resolve().with_name("stages")
        self._install_import_guard(venv, stages, job)
        program, *arguments = argv
        is_in_variant_bin = (
            job.world.path(program).parent == self.venv.build.python.executable.parent
        )
        if is_in_variant_bin or program in ("python", "python3"):
            program = str(venv.python.with_name(Path(program).name))
        with disk.scratch(stages) as scratch:
            stage = self._stage(scratch, argv, venv, job)
            command = self.venv.isolate(Command([program, *arguments]), stage.folder, job)
            yield command.with_env(self._paths(command, venv, stage, job))

    def installed_libraries(self, job: Job) -> dict[str, Path]:
        """Return the path of each of the variant's libraries in the venv, by library name."""
        places = job.result(self.venv.assemble).libraries[self.venv.build.name or ""]
        return {name: self.venv.get(job).site.resolve() / place for name, place in places.items()}

    def _stage(self, scratch: Path, argv: Sequence[str], venv: Venv, job: Job) -> Stage:
        build, members = self.venv.build, job.result(self.venv.assemble).members
        layout, tree = build.layout, build.downloads.tree
        stage = Stage(
            layout.root,
            scratch,
            venv.site.resolve(),
            top_names={member.partition("/")[0] for member in members},
            hidden={layout.state_dir, *layout.configured_dirs, *self.built} - {layout.root},
            whole=[tree.root] if tree else [],
            named=[layout.path(word) for word in argv],
        )
        # A test that loads a library by its path gets the installed copy.
        installed = self.installed_libraries(job)
        stage.fill(
            {library.configured_path: installed[library.name] for library in build.libraries}
        )
        return stage

    def _install_import_guard(self, venv: Venv, stages: Path, job: Job) -> None:
        """Install an import hook that stops the wheel's code from importing the project's code."""
        names = [name for name in job.result(self.venv.assemble).members if name.endswith(".py")]
        code = [str(venv.site.resolve() / name) for name in names if not uses.is_test(Path(name))]
        guard = f"runpy.run_path({str(PROBES / 'wheel_guard.py')!a})['Guard']"
        line = f"import runpy, sys; sys.meta_path.insert(0, {guard}({code!a}, {str(stages)!a}))\n"
        venv.gate.write(venv.site / "wheel-guard.pth", line)

    def _paths(self, command: Command, venv: Venv, stage: Stage, job: Job) -> dict[str, str]:
        """Return the path variables of `opbuild run`, adjusted to the venv and the project copy."""
        python, module_dir = self.venv.build.python, self.venv.build.layout.module_dir
        own = [stage.place_of(folder) for folder in python.import_path() if folder != module_dir]
        paths: dict[str, Sequence[object]] = {
            "PATH": [venv.python.parent, python.executable.parent, job.world.variable("PATH")],
            "PYTHONPATH": [stage.site, *own],
            # The loader resolves $ORIGIN from a symlink's folder, not from its target's folder.
            "LD_LIBRARY_PATH": [*stage.site.glob("*.libs"), command.env["LD_LIBRARY_PATH"]],
            "VIRTUAL_ENV": [venv.folder],
        }
        return {name: os.pathsep.join(map(str, filter(None, paths[name]))) for name in paths}
