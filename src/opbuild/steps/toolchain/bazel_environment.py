"""Bazel's environment variables, kept the same in every shell and with every venv.

Bazel passes PATH and LD_LIBRARY_PATH to its actions, so a change to either recompiles everything.
"""

import json
import os
from dataclasses import dataclass
from pathlib import Path

from opbuild.engine import typed_json
from opbuild.engine.api import Context, digest_of
from opbuild.steps.toolchain.bazel import BazelStep
from opbuild.steps.toolchain.bazel_setup import BazelSetup
from opbuild.tf import configure
from opbuild.tools.bazel import action_env, launcher
from opbuild.tools.bazel.rcfiles import RcOptions

LIBRARY_PATH = "LD_LIBRARY_PATH"

# The symlink to Python may be inside a workspace, and may point to one of its own parent folders.
# These files, next to it, stop Bazel from following it: in a glob, and in a pattern such as //...
_BOUNDARY_FILES = (
    "BUILD",
    "DONT_FOLLOW_SYMLINKS_WHEN_TRAVERSING_THIS_DIRECTORY_VIA_A_RECURSIVE_TARGET_PATTERN",
)


@dataclass(frozen=True)
class BazelEnvironment:
    setup: BazelSetup
    bazel: BazelStep

    def variables(self, context: Context) -> dict[str, str | None]:
        """Return the variables to set for Bazel. A value of None unsets the variable."""
        world = context.world
        env = configure.without_ambient_settings(world) | launcher.user_variables(world)
        folders = [
            self._python_link(context) or self.setup.python.executable.parent,
            self.setup.compiler.search_path(context),
            context.result(self.bazel).program.parent,
        ]
        env["PATH"] = os.pathsep.join(map(str, folders))
        if LIBRARY_PATH not in action_env.inherited_variables(self._options(context)):
            env[LIBRARY_PATH] = self._library_path(context)
        return env

    def prepare(self, context: Context) -> None:
        """Create the Python symlink used in PATH, and save LD_LIBRARY_PATH for later builds."""
        gate = context.state.gate
        if link := self._python_link(context):
            for name in _BOUNDARY_FILES:
                gate.write(self.setup.layout.notes_dir / name, "")
            # Python finds its venv from the path it is started with, so link the whole venv.
            gate.link(link.parent, self.setup.python.executable.parents[1])
        kept = json.dumps([self._tools_digest(context), self._library_path(context)])
        gate.write(self._library_path_note, kept)

    def forget_library_path(self, context: Context) -> None:
        """Delete the saved LD_LIBRARY_PATH, so that the next build uses its shell's value."""
        context.state.gate.remove(self._library_path_note)

    def _options(self, context: Context) -> list[str]:
        """Return the options that the rc files and the config give to a build."""
        table = self.setup.config.bazel
        configs = []
        if self.setup.is_tree:
            configs = [f"--config={name}" for name in self.setup.tree_options(context).configs()]
        rc = RcOptions(self.setup.folder, context.world, table.startup_flags)
        return rc.of_build([*configs, *table.flags])

    def _python_link(self, context: Context) -> Path | None:
        """Return a symlinked path to Python's folder that stays the same for another venv.

        Return None if the symlink would be useless or harmful.
        """
        table, python = self.setup.config.bazel, self.setup.python
        compiler_folders = self.setup.compiler.search_path(context).split(os.pathsep)
        # In the TensorFlow tree, configure.py passes Python's real path to the actions anyway.
        is_named_anyway = self.setup.is_tree or str(python.executable.parent) in compiler_folders
        # Checkouts that share an action cache need the same PATH, but each has its own symlink.
        shares_actions = (
            table.remote_cache or table.remote_executor or (table.disk_cache and python.venv)
        )
        if is_named_anyway or shares_actions:
            return None
        prefix = self.setup.layout.notes_dir / f"python-{python.planned().short_version}"
        return prefix / python.executable.parent.name

    def _library_path(self, context: Context) -> str | None:
        """Return the LD_LIBRARY_PATH that the first build with these tools had.

        The variable cannot be unset: the compiler, Python or the build's own tools may need it.
        """
        if not context.is_forced:
            match typed_json.load(tuple[str, str | None], self._library_path_note):
                case digest, kept if digest == self._tools_digest(context):
                    return kept
        return context.world.variable(LIBRARY_PATH)

    def _tools_digest(self, context: Context) -> str:
        compiler, bazel = context.result(self.setup.compiler), context.result(self.bazel)
        python = self.setup.python.planned().base_executable  # The same for all its venvs.
        return digest_of([compiler.digest, bazel.version, str(python)])

    @property
    def _library_path_note(self) -> Path:
        return self.setup.layout.notes_dir / f"library-path-{digest_of(str(self.setup.folder))}"
