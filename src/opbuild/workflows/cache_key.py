"""A name under which a CI system can save the cache folder."""

import platform
from pathlib import Path

from opbuild import __version__
from opbuild.engine.digests import digest_of
from opbuild.steps.project import Project
from opbuild.tf.configure import is_configure_output

_NO_BEARING = {
    "build": {"ram", "jobs", "pch"},
    "bazel": {"disk_cache", "remote_cache", "remote_executor", "startup_flags"},
}


def cache_key(project: Project) -> str:
    """The same before a build as after it, and in any folder.

    It only tells CI when there is something new to save. What the cache may serve is decided by
    each step's own key.
    """
    inputs: list[Path] = []
    workspaces = {project.tree.root} if project.tree else set()
    for library in project.libraries.values():
        inputs += library.own_files()
        workspaces |= {library.workspace.resolve()} if library.workspace else set()
    contents = [project.digests.files(inputs).digests]
    for workspace in sorted(workspaces):
        snapshot = project.workspace_files(workspace)
        written = (
            n
            for n in snapshot.digests
            if n.endswith(("rc", ".sh")) and is_configure_output(Path(n))
        )
        contents.append(snapshot.without(written).digests)
    config = project.config.model_dump(exclude=_NO_BEARING, warnings=False)
    return digest_of([__version__, platform.machine(), config, contents])
