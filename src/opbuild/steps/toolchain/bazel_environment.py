"""Bazel's environment, kept the same in every shell and with every venv.

PATH and LD_LIBRARY_PATH reach Bazel's actions, so a change to either compiles everything again.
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

# The link may lie in a workspace, and lead to a folder that holds it. Beside the link, the first
# file keeps a glob from following it, and the second a pattern such as //...
_BOUNDARY_FILES = (
    "BUILD",
    "DONT_FOLLOW_SYMLINKS_WHEN_TRAVERSING_THIS_DIRECTORY_VIA_A_RECURSIVE_TARGET_PATTERN",
)


@dataclass(frozen=True)
class BazelEnvironment:
    """The variables of Bazel in one workspace."""

    setup: BazelSetup
    bazel: BazelStep

    def variables(self, context: Context) -> dict[str, str | None]:
        """Return the changes to the shell's environment."""
        world = context.world
        env = configure.without_ambient_settings(world) | launcher.user_variables(world)
        folders = [
            self._python_link(context) or self.setup.python.executable.parent,
            self.setup.compiler.search_path(context),
            context.result(self.bazel).program.parent,
        ]
        env["PATH"] = os.pathsep.join(map(str, folders))
        if LIBRARY_PATH not in action_env.asked_for(self._options(context)):
            env[LIBRARY_PATH] = self._library_path(context)
        return env

    def prepare(self, context: Context) -> None:
        """Make the link that PATH names, and keep LD_LIBRARY_PATH for later builds."""
        gate = context.state.gate
        if link := self._python_link(context):
            for name in _BOUNDARY_FILES:
                gate.write(self.setup.layout.notes_dir / name, "")
            # Python finds its venv from the path that it is called by, so that is linked whole.
            gate.link(link.parent, self.setup.python.executable.parents[1])
        kept = json.dumps([self._tools_digest(context), self._library_path(context)])
        gate.write(self._library_path_note, kept)

    def forget_library_path(self, context: Context) -> None:
        """Let the next build take LD_LIBRARY_PATH from its own shell."""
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
        """Return a name for Python's folder that stays when the user names another Python."""
        table, python = self.setup.config.bazel, self.setup.python
        compilers_folders = self.setup.compiler.search_path(context).split(os.pathsep)
        # In the tree, configure.py gives the actions Python's own path.
        is_named_anyway = self.setup.is_tree or str(python.executable.parent) in compilers_folders
        # Checkouts that share actions must agree on PATH, and the link lies in the checkout.
        shares_actions = (
            table.remote_cache or table.remote_executor or (table.disk_cache and python.venv)
        )
        if is_named_anyway or shares_actions:
            return None
        prefix = self.setup.layout.notes_dir / f"python-{python.planned().short_version}"
        return prefix / python.executable.parent.name

    def _library_path(self, context: Context) -> str | None:
        """Return the value that the first build with these tools had.

        It cannot be dropped: the compiler, Python or the build's own tools may need it.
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
