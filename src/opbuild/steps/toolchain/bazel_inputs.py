"""Finds the inputs of a Bazel build that are not in its step's key, from what Bazel reports."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from opbuild.engine.api import Discovered, Folder, Job, digest_of
from opbuild.steps.toolchain.bazel_setup import BazelSetup
from opbuild.tf.configure import is_ambient_setting
from opbuild.tools.bazel import action_env, flags, launcher, repositories
from opbuild.tools.bazel.client import WORKSPACE_FILES, Bazel
from opbuild.tools.bazel.events import BazelOptions, local_path
from opbuild.tools.bazel.rcfiles import RcOptions
from opbuild.tools.bazel.repositories import RepositoryInputs
from opbuild.tools.cxx import sourcefile

# Checking more files than this takes longer than running Bazel.
_MOST_FILES = 100_000
# Bazel 7's marker files list a rule's `environ`, but Bazel 9's only hash it. 8 is treated like 9.
_FIRST_WITHOUT_ENVIRON = 8


def read_repositories(
    bazel: Bazel, options: BazelOptions, notes_dir: Path, job: Job
) -> RepositoryInputs | None:
    """Return the inputs of a build's external repositories, or None if no output base is known."""
    output_bases = list(flags.values(options.startup, "output_base"))
    if not output_bases:
        return None
    cache = notes_dir / f"links-{digest_of(str(bazel.workspace))}"
    return repositories.inputs(local_path(output_bases[-1]), bazel.workspace, cache, job.gate)


@dataclass(frozen=True)
class BazelInputs:
    """Turns what Bazel reported about one build into the step's discovered inputs."""

    bazel: Bazel
    options: BazelOptions
    job: Job
    setup: BazelSetup
    keyed_folders: Sequence[Path]
    """Folders outside the workspaces whose whole contents are already in the step's key."""

    def discover(self) -> Discovered:
        read = read_repositories(self.bazel, self.options, self.setup.layout.notes_dir, self.job)
        if not read:
            return Discovered(incomplete="Bazel did not report the build's inputs")

        files = [*self._rc_files, *read.files]
        files += [path for path in read.sources if not self.job.world.is_folder(path)]
        names = [name for path in files for name in self._unkeyed_names(path)]
        names += [f"{name}/" for path in read.listings for name in self._unkeyed_names(path)]
        # Replaying a compile without Bazel must know if a repository rule reads that C++ file too.
        names += [self.job.world.name(path) for path in read.files if sourcefile.is_cxx(path.name)]
        folders, too_large = self._folders(read.sources)
        return Discovered(
            files=sorted(set(names)),
            folders=folders,
            variables=self._variables(read),
            incomplete=too_large or self._unreported_inputs(read),
        )

    @cached_property
    def _rc_files(self) -> list[Path]:
        workspace = self.bazel.workspace
        named = [".bazelrc", *flags.values(self.bazel.startup_flags, "bazelrc")]
        given = [workspace / name for name in named]
        rc = RcOptions.of_files([*given, *self.options.rc_files], workspace, self.job.world)
        return list(dict.fromkeys(rc.files))

    def _variables(self, read: RepositoryInputs) -> list[str]:
        """Return the shell's variables that Bazel passes to repository rules and actions."""
        passed = action_env.inherited_variables(self.options.command)
        inherited = {*read.variables, *passed} - self.bazel.env.keys()
        return sorted(name for name in inherited if not is_ambient_setting(name))

    def _folders(self, sources: Mapping[Path, str]) -> tuple[list[Folder], str | None]:
        """Return the folders behind local repositories, or a reason if a folder is too large."""
        world = self.job.world
        folders = []
        for path, repository in sources.items():
            if not world.is_folder(path):
                continue
            label = f"the repository {repository.strip('~+')}"
            for name in self._unkeyed_names(path):
                folder = replace(self.setup.files.folder(path), path=name, label=label)
                if world.has_more_files_than(folder, _MOST_FILES):
                    return [], f"{label} has over {_MOST_FILES:,} files"
                folders.append(folder)
        return folders, None

    def _unreported_inputs(self, read: RepositoryInputs) -> str | None:
        """Return why the build may have inputs that Bazel does not report, or None."""
        command = self.options.command
        if flags.is_on(command, "stamp"):
            return "--stamp is given"
        for name in ("workspace_status_command", "package_path"):
            if any(flags.values(command, name)):
                return f"--{name} is given"
        if read.has_generated and launcher.major(self.bazel.version) >= _FIRST_WITHOUT_ENVIRON:
            return "this Bazel does not say which variables its repository rules declare"
        module = self.job.world.text(self.bazel.workspace / "MODULE.bazel")
        if read.has_modules and re.search(r"\b(use_extension|include)\(", module):
            return "a module extension may read anything"
        return None

    def _unkeyed_names(self, path: Path) -> list[str]:
        """Return the names to record for a path, or [] if the step's key already covers it.

        Bazel reports absolute paths. If the workspace may have written `../ext`, record that
        relative name too, because in a checkout elsewhere it would mean a different `ext`.
        """
        world = self.job.world
        path = Path(os.path.normpath(path))
        if self._is_keyed(path):
            return []
        if path.is_relative_to(world.root) or not self._may_be_relative(path):
            return [world.name(path)]
        return [str(path), os.path.relpath(path, world.root)]

    def _is_keyed(self, path: Path) -> bool:
        if any(map(path.is_relative_to, [*self.keyed_folders, *self._bazel_folders])):
            return True
        if not self.job.world.exists(path):  # If it is created later, the key may cover it.
            return str(path.parent) in self._keyed_paths
        return str(path) in self._keyed_paths

    def _may_be_relative(self, path: Path) -> bool:
        if re.search(rf"""(^|[\s"'=]){re.escape(str(path))}/?($|[\s"'])""", self._declarations):
            return False
        workspace = self.bazel.workspace
        return workspace.parent == Path("/") or path.parts[1:2] == workspace.parts[1:2]

    @cached_property
    def _declarations(self) -> str:
        """The text of every file and flag in which the user may name a path outside the project."""
        paths = [*self._rc_files, *(self.bazel.workspace / name for name in WORKSPACE_FILES)]
        texts = [self.job.world.text(path) for path in paths]
        return "\n".join([*texts, *self.bazel.startup_flags, *self.setup.config.bazel.flags])

    @cached_property
    def _keyed_paths(self) -> set[str]:
        """The source files of this workspace and the TensorFlow tree, and their parent folders."""
        workspaces = [self.setup.folder]
        if self.setup.tree and not self.setup.is_tree:
            workspaces.append(self.setup.tree.root)
        paths = set()
        for workspace in workspaces:
            paths.add(str(workspace))
            for name in self.setup.files.snapshot(workspace).digests:
                path = f"{workspace}/{name}"
                while path not in paths:
                    paths.add(path)
                    path = path.rpartition("/")[0]
        return paths

    @cached_property
    def _bazel_folders(self) -> list[Path]:
        """Bazel's output folders and its install folder. Bazel's version identifies the latter."""
        folders = flags.folders_written(self.options.startup, self.bazel.workspace)
        for output_base in flags.values(self.options.startup, "output_base"):
            install = local_path(output_base) / "install"
            if install.is_symlink():
                folders += [install.readlink(), install.resolve()]
        return folders
