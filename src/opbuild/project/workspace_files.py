"""The source files of Bazel workspaces, excluding the files that opbuild and other tools add."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from opbuild.engine.api import Folder, Snapshot, World
from opbuild.project.library import Library
from opbuild.tf import configure
from opbuild.tf.ownership import Ownership
from opbuild.tf.tree import SourceTree
from opbuild.tools.bazel import buildfile

# Files that git, editors, Python, Bazel and opbuild create among the sources.
_NOT_SOURCE = (
    r"\.(git|hg|svn|opbuild|venv|idea|vscode|cache|ipynb_checkpoints|DS_Store)"
    r"|\.(pytest|mypy|ruff)_cache|__pycache__|opbuild\.(toml|lock)|MODULE\.bazel\.lock"
    r"|(\.tf_configure\.bazelrc|python_bin_path\.sh)\.backup.*"
    r"|.*\.(pyc|sw[op]|opbuild-tmp)|.*~"
)


@dataclass(frozen=True)
class WorkspaceFiles:
    world: World
    not_sources: Sequence[Path]
    """The project's outputs and caches. They are skipped if they are inside a workspace."""

    def folder(self, path: Path) -> Folder:
        """Describe which files of a workspace or an external repository are build inputs."""
        skipped = set(self._ignored_by_bazel(path))
        for made in self.not_sources:
            for spelling in (made, self.world.resolve(made.parent) / made.name):
                if spelling.is_relative_to(path):
                    skipped.add(str(spelling.relative_to(path)))
        return Folder(
            self.world.name(path),
            skip_names=_NOT_SOURCE,
            skip_paths=tuple(sorted(skipped)),
            skip_marker="pyvenv.cfg",
            skip_links_to="/execroot/",  # Such as bazel-bin, whatever its prefix.
        )

    def snapshot(self, workspace: Path) -> Snapshot:
        """Hash a workspace's files. The hashes do not depend on where the project is located."""

        def read() -> Snapshot:
            snapshot = self.world.folder(self.folder(workspace))
            portable = {}
            for name in configure.OUTPUTS:
                if name in snapshot.digests:
                    portable[name] = configure.portable_digest(workspace / name, self.world)
            return Snapshot(snapshot.digests | portable, snapshot.changed_ns)

        return self.world.remember(("workspace", workspace, *self.not_sources), read)

    def _ignored_by_bazel(self, workspace: Path) -> Iterator[str]:
        """Yield the folders in .bazelignore, except those whose files a rule names explicitly.

        Bazel skips an ignored folder for packages and globs, but a label can still point into it.
        """
        for line in self.world.text(workspace / ".bazelignore").splitlines():
            if not line or line.startswith(("#", "/")) or ".." in Path(line).parts:
                continue
            ignored = Path(line)
            if not any(self._mentions(workspace, package, ignored) for package in ignored.parents):
                yield str(ignored)

    def _mentions(self, workspace: Path, package: Path, folder: Path) -> bool:
        """Return whether a package's BUILD or .bzl files name a subfolder, other than in a glob."""
        mention = re.escape(str(folder.relative_to(package))) + r"""(/[^*]|["'])"""
        paths = [workspace / package / name for name in buildfile.NAMES]
        paths += self.world.glob("*.bzl", workspace / package)
        return any(re.search(mention, self.world.text(path)) for path in paths)


@dataclass(frozen=True)
class TreeFiles:
    """The tree's files, divided into inputs of TensorFlow's wheel and inputs of in-tree ops."""

    tree: SourceTree
    workspaces: WorkspaceFiles
    libraries: Sequence[Library]
    _ownership_cache: dict[object, Ownership] = field(default_factory=dict)
    """A cache. Most steps do not change the tree, so its BUILD files need not be parsed again."""

    def ownership(self) -> Ownership:
        def read() -> Ownership:
            ops = [library.in_tree(self.tree.root) for library in self.libraries]
            inputs = (self._all().digest, *ops)
            if inputs not in self._ownership_cache:
                self._ownership_cache[inputs] = Ownership(self.tree, self._all().digests, ops)
            return self._ownership_cache[inputs]

        return self.workspaces.world.remember(("ownership", self.tree.root, *self.libraries), read)

    def of_wheel(self) -> Snapshot:
        return self._all().without(self.ownership().op_owned)

    def of_op(self, library: Library) -> Snapshot:
        """Return the tree's files that only ops use, and that building `library` can read."""
        return self._all().only(self.ownership().inputs_of(library.in_tree(self.tree.root)))

    def _all(self) -> Snapshot:
        return self.workspaces.snapshot(self.tree.root)
