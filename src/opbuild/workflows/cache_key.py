"""A name under which a CI system can save the cache folder."""

import json
import platform
from contextlib import suppress

from opbuild import __version__
from opbuild.engine.context import Context
from opbuild.engine.digests import digest_of
from opbuild.model.credentials import redact
from opbuild.model.errors import Failure
from opbuild.steps.plan import Plan
from opbuild.steps.project import Project
from opbuild.tf.configure import PYTHON_PATH_SCRIPT
from opbuild.tf.tree import CONFIGURE_RC
from opbuild.tools.bazel import flags

_NO_BEARING = {
    "build": {"ram", "jobs", "pch"},
    "bazel": {"disk_cache", "remote_cache", "remote_executor", "startup_flags"},
}


def cache_key(project: Project, plan: Plan, context: Context) -> str:
    """The same before a build as after it, and in any folder.

    It only tells CI when there is something new to save. What the cache may serve is decided by
    each step's own key.
    """
    wheel = getattr(plan.install, "local_wheel", None)
    inputs = [project.new.layout.lock_file, *filter(None, [wheel])]
    workspaces = {project.tree.root} if project.tree else set()
    for library in project.libraries.values():
        inputs += library.likely_inputs()
        workspaces |= {library.workspace.resolve()} if library.workspace else set()
    contents = [project.world.files(inputs).digests]
    for workspace in sorted(workspaces):
        snapshot = project.workspace_files(workspace)
        contents.append(snapshot.without([CONFIGURE_RC, PYTHON_PATH_SCRIPT]).digests)
    config = project.config.model_dump(exclude=_NO_BEARING, warnings=False)
    config["bazel"]["flags"] = flags.influential(project.config.bazel.flags)
    # A token that is new for each job must not make a new key.
    settings = redact(json.dumps(config, indent=0))
    return digest_of(
        [__version__, platform.machine(), settings, contents, _tools(project, plan, context)]
    )


def _tools(project: Project, plan: Plan, context: Context) -> list[object]:
    """As far as they are there; the steps will say which is not."""
    found: list[object] = []
    with suppress(Failure):
        found.append(project.base_python.version)
        for key in (tool.key(context) for tool in plan.tools):
            found.append([key.settings, sorted(key.files.digests.values())])
    return found
