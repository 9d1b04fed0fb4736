"""A name under which a CI system can save the cache folder."""

import json
import platform
from collections.abc import Sequence
from contextlib import suppress

from opbuild import __version__
from opbuild.engine.api import Context, digest_of
from opbuild.model import Failure, redact
from opbuild.project.opening import Project
from opbuild.steps.plan import Plan
from opbuild.steps.tensorflow.install import InstallPackageStep
from opbuild.tf import configure
from opbuild.tools.bazel import flags
from opbuild.tools.places import find_program
from opbuild.workflows.variant_run import VariantRun

_NO_BEARING = {
    "build": {"ram", "jobs", "pch"},
    "bazel": {"disk_cache", "remote_cache", "remote_executor", "startup_flags"},
}


def cache_key(variants: Sequence[VariantRun]) -> str:
    """Return a digest that is the same before a build as after it, and in any folder.

    It only tells CI when there is something new to save. What the cache may serve is decided by
    each step's own key.
    """
    return digest_of([_key_of(variant) for variant in variants])


def _key_of(variant: VariantRun) -> str:
    project, plan, context = variant.project, variant.plan, variant.context
    config = project.config.model_dump(exclude=_NO_BEARING, warnings=False)
    config["variants"] = variant.name
    config["profile"] = project.layout.profile.value
    config["bazel"]["flags"] = flags.influential(project.config.bazel.flags)
    settings = redact(json.dumps(config, indent=0))  # A token may be new for each job.
    contents = _contents(project, plan, context)
    tools = _tools(project, plan, context)
    return digest_of([__version__, platform.machine(), settings, contents, tools])


def _contents(project: Project, plan: Plan, context: Context) -> list[dict[str, str]]:
    inputs = [project.layout.lock_file]
    if isinstance(plan.install, InstallPackageStep) and plan.install.local_wheel:
        inputs.append(plan.install.local_wheel)
    inputs += project.inputs()
    workspaces = project.workspaces
    if project.clone:  # It may not be there yet. The config, the lock and the patches stand for it.
        inputs += project.clone.patches()
        workspaces.remove(project.clone.folder)
    contents = [context.world.files(inputs).digests]
    for workspace in workspaces:
        contents.append(plan.files.snapshot(workspace).without(configure.OUTPUTS).digests)
    return contents


def _tools(project: Project, plan: Plan, context: Context) -> list[object]:
    """Describe the tools as far as they are there. The steps will say which is not."""
    found: list[object] = []
    with suppress(Failure):
        found.append(project.python.base.version)
        tools = plan.tools
        if project.clone:
            # Which tools the tree wants is not known before it is cloned, so both compilers count.
            tools = [tool for tool in tools if plan.source not in tool.needs]
            names = [project.config.bazel.cc or "gcc", "clang"]
            programs = filter(None, (find_program(name, context.world) for name in names))
            found.append(sorted(context.world.files(programs).digests.values()))
        for tool in tools:
            key = tool.key(context)
            found.append([key.settings, sorted(key.files.digests.values())])
    return found
