"""A config with its paths resolved, and what the steps need to know about its surroundings."""

import os
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from opbuild.config.load import Source
from opbuild.config.places import cache_dir, cache_limit
from opbuild.config.schema import Config
from opbuild.engine import files
from opbuild.engine.digests import Snapshot
from opbuild.engine.folders import Folder
from opbuild.engine.process import Command
from opbuild.engine.runner import Runner
from opbuild.engine.state import BuildState
from opbuild.engine.store import Store
from opbuild.engine.world import World
from opbuild.model.errors import Failure
from opbuild.model.facts import Interpreter
from opbuild.project.opening import Project as NewProject
from opbuild.project.workspace_files import TreeFiles, WorkspaceFiles
from opbuild.steps.library import Library
from opbuild.steps.ops.pch import PchCache
from opbuild.tf.configure import is_output
from opbuild.tf.ownership import Ownership, TreeOp
from opbuild.tf.tree import SourceTree
from opbuild.tools.bazel import client as bazel
from opbuild.tools.bazel.buildfile import Label
from opbuild.tools.cxx.nvcc import Toolkit
from opbuild.tools.machine import Budget, Machine
from opbuild.tools.programs import resolve_path
from opbuild.tools.python import interpreter as python


class Project:
    def __init__(self, config: Config, origin: Source) -> None:
        self.config = config
        self.origin = origin
        self.root = origin.document.path.parent
        world = World(self.root)
        self.new = NewProject.of(config, origin, world)
        store = Store(cache_dir(world), cache_limit(world))
        self.state = BuildState(
            world,
            store,
            self.root / ".opbuild",
            self.new.layout.step_folders,
        )
        self.world = self.state.world
        self.objects_dir = self.state.folder / "objects"
        self.wheels_dir = self.state.folder / "wheels"
        self.shims_dir = self.state.folder / "shims"
        self.output_dir = self.path(config.build.output_dir)
        self.module_dir = self.output_dir / "python"
        self.database = self.output_dir / "compile_commands.json"
        self.shelf = PchCache(self.new.layout.pch_dir)
        self.machine = Machine.detect()
        self.budget = Budget.of(self.machine, config.build.ram, config.build.jobs)
        self.query = Runner(jobs=4).run
        """For quick questions, which need not queue behind the compilers."""
        table = config.tensorflow
        self.tree = (
            SourceTree(Path(os.path.realpath(self.path(table.source)))) if table.source else None
        )
        self.installs_tensorflow = bool(table.source or table.package)
        self.venv = self.new.python.venv
        self.own_venv = self.venv if self.venv and not self.venv.is_foreign else None
        """One that opbuild has made, or will make."""
        hidden = (self.venv.folder,) if self.venv and self.venv.is_ours else ()
        self.libraries = {
            name: Library(name, op, self.root, self.output_dir, origin, hidden, config.cuda.enabled)
            for name, op in config.ops.items()
        }

    def path(self, text: str) -> Path:
        return resolve_path(text, self.root)

    def invalid(self, key: str, message: str, fix: str = "") -> Failure:
        return Failure(self.origin.problem(key.split("."), message, fix))

    def validate(self) -> None:
        """What only the file system, or several keys together, can show to be wrong."""
        cuda = self.config.cuda
        if cuda.enabled and self.tree and not cuda.compute_capabilities:
            message = "a CUDA build of a tree needs cuda.compute_capabilities."
            raise self.invalid("cuda.enabled", message, 'Write, say, ["8.0", "9.0"].')
        if self.tree and (defect := self.tree.defect()):
            message = f"{self.tree.root} is not a TensorFlow source tree: {defect}."
            raise self.invalid("tensorflow.source", message)
        if self.venv and self.venv.is_foreign and not self.venv.python.exists():
            message = f"{self.venv.folder} holds other files, and is not a working venv."
            raise self.invalid("tensorflow.venv", message, "Name a new or empty folder.")
        owners: dict[Path, Library] = {}
        for library in self.libraries.values():
            self._validate_target(library)
            for path in library.outputs:
                if (other := owners.setdefault(path, library)) is not library:
                    key = "output" if path == library.path else "module"
                    message = f"{other.name} also writes {path}."
                    raise library.invalid(key, message, f"Set `{key}` on one of them.")

    def prepare(self) -> None:
        """Clear away what a killed run has left. Call it with the project locked."""
        self.state.prepare()
        for folder in {self.wheels_dir, *(path.parent for path in self.outputs)}:
            files.sweep(folder)

    def _validate_target(self, library: Library) -> None:
        if workspace := library.workspace:
            if not any((workspace / name).is_file() for name in bazel.WORKSPACE_FILES):
                raise library.invalid("workspace", f"{workspace} is not a Bazel workspace.")
        elif library.table.target and not self.tree:
            fix = "Set tensorflow.source or the op's `workspace`, or give the op `sources`."
            raise library.invalid("target", "there is no workspace to build the target in.", fix)

    @cached_property
    def base_python(self) -> Interpreter:
        """The Python that the config names."""
        found = python.find(self.config.tensorflow.python, self.world)
        return python.inspect(found)

    @property
    def target_executable(self) -> Path:
        return self.venv.python if self.venv else self.base_python.executable

    def python(self) -> Interpreter:
        """The Python that ops are loaded in, as it is now."""
        if not self.installs_tensorflow:
            return self.base_python
        return self.world.remember("python", lambda: python.inspect(self.target_executable))

    def planned_python(self) -> Interpreter:
        """The target Python, as it will be once the venv is made."""
        if not (venv := self.own_venv) or venv.was_made_from(self.base_python):
            return self.python()
        base = self.base_python
        purelib = venv.folder / f"lib/python{base.short_version}/site-packages"
        return replace(base, executable=venv.python, purelib=purelib)

    def toolkit(self) -> Toolkit:
        return Toolkit.find(
            self.path(path) if (path := self.config.cuda.path) else None, self.world
        )

    def in_environment(self, argv: Sequence[str], cwd: Path | None = None) -> Command:
        """A command that finds the target Python, and the ops' modules."""
        executable = self.target_executable
        env: dict[str, str | None] = {
            "PATH": _prepend(executable.parent, "PATH"),
            "PYTHONPATH": _prepend(self.module_dir, "PYTHONPATH"),
        }
        if (executable.parents[1] / "pyvenv.cfg").exists():
            env |= {"VIRTUAL_ENV": str(executable.parents[1]), "PYTHONHOME": None}
        program = executable if argv[0] in ("python", "python3") else argv[0]
        return Command([program, *argv[1:]], cwd, env)

    def workspace_of(self, library: Library) -> Path:
        """Where a `target` is built."""
        if library.workspace:
            return library.workspace.resolve()
        assert self.tree
        return self.tree.root

    @cached_property
    def outputs(self) -> set[Path]:
        """The files that the config asks for."""
        made = {path for library in self.libraries.values() for path in library.outputs}
        return made | {self.database for each in self.libraries.values() if each.table.sources}

    def free_disk(self) -> int:
        return shutil.disk_usage(self.root).free

    @cached_property
    def files(self) -> WorkspaceFiles:
        outputs = [p for p in self.state.gate.made if not is_output(p)]
        outputs += [self.origin.document.path, *self.outputs, self.state.store.folder]
        outputs += [self.venv.folder] if self.venv else []
        outputs += [self.path(cache)] if (cache := self.config.bazel.disk_cache) else []
        return WorkspaceFiles(self.world, outputs)

    @property
    def tree_files(self) -> TreeFiles | None:
        return (
            TreeFiles(self.tree, self.files, list(self.new.libraries.values()))
            if self.tree
            else None
        )

    def workspace_files(self, workspace: Path) -> Snapshot:
        return self.files.snapshot(workspace)

    def installed_digest(self, folder: Path) -> str:
        """An install by its files: a rebuilt TensorFlow keeps its version number."""
        return self.world.folder_digest(Folder(str(folder), skip_names="__pycache__"))

    def tree_op(self, library: Library) -> TreeOp:
        def inside(paths: Iterable[Path]) -> tuple[str, ...]:
            assert self.tree
            real, root = (path.parent.resolve() / path.name for path in paths), self.tree.root
            return tuple(str(path.relative_to(root)) for path in real if path.is_relative_to(root))

        table = library.table
        target = Label.parse(table.target) if table.target and not library.workspace else None
        folders = inside(map(self.path, table.include_dirs))
        return TreeOp(library.name, inside(library.matches()), target, folders)

    def ownership(self) -> Ownership:
        def read() -> Ownership:
            assert self.tree
            ops = [self.tree_op(library) for library in self.libraries.values()]
            return Ownership(self.tree, self.workspace_files(self.tree.root).digests, ops)

        return self.world.remember("ownership", read)


def _prepend(folder: Path, variable: str) -> str:
    return os.pathsep.join(filter(None, [str(folder), os.environ.get(variable)]))
