"""The key under which a CI service saves and restores opbuild's cache folder."""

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

_KEYS_THAT_DO_NOT_AFFECT_OUTPUTS = {
    "build": {"ram", "jobs", "pch"},
    "bazel": {"disk_cache", "remote_cache", "remote_executor", "startup_flags"},
}


def cache_key(variants: Sequence[VariantRun]) -> str:
    """Return a CI cache key, which is the same before and after a build, and in any folder.

    The key only tells CI when to save the cache again. Each step's own key decides whether a
    cached result is reused.
    """
    return digest_of([_key_of(variant) for variant in variants])


def _key_of(variant: VariantRun) -> str:
    project, plan, context = variant.project, variant.plan, variant.context
    config = project.config.model_dump(exclude=_KEYS_THAT_DO_NOT_AFFECT_OUTPUTS, warnings=False)
    config["variants"] = variant.name
    config["profile"] = project.layout.profile.value
    config["bazel"]["flags"] = flags.affecting_result(project.config.bazel.flags)
    settings = redact(json.dumps(config, indent=0))  # A token may differ in each CI job.
    contents = _contents(project, plan, context)
    tools = _tools(project, plan, context)
    return digest_of([__version__, platform.machine(), settings, contents, tools])


def _contents(project: Project, plan: Plan, context: Context) -> list[dict[str, str]]:
    inputs = [project.layout.lock_file]
    if isinstance(plan.install, InstallPackageStep) and plan.install.local_wheel:
        inputs.append(plan.install.local_wheel)
    inputs += project.inputs()
    workspaces = project.workspaces
    if project.clone:  # The clone may not exist yet. The config, lock and patches define it.
        inputs += project.clone.patches()
        workspaces.remove(project.clone.folder)
    contents = [context.world.files(inputs).digests]
    for workspace in workspaces:
        contents.append(plan.files.snapshot(workspace).without(configure.OUTPUTS).digests)
    return contents


def _tools(project: Project, plan: Plan, context: Context) -> list[object]:
    """Return the identity of each tool that can be found. The steps report missing tools later."""
    found: list[object] = []
    with suppress(Failure):
        found.append(project.python.base.version)
        tools = plan.tools
        if project.clone:
            # The tree's choice of compiler is unknown until it is cloned, so include both.
            tools = [tool for tool in tools if plan.source not in tool.needs]
            names = [project.config.bazel.cc or "gcc", "clang"]
            programs = filter(None, (find_program(name, context.world) for name in names))
            found.append(sorted(context.world.files(programs).digests.values()))
        for tool in tools:
            key = tool.key(context)
            found.append([key.settings, sorted(key.files.digests.values())])
    return found
