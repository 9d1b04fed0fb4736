"""Keeps one variant's proofs fresh while another variant is built or cleaned."""

from dataclasses import replace
from pathlib import Path

from opbuild.engine.api import World
from opbuild.project.library import LoadableLibrary
from opbuild.tools.python.observing import Reads


def without_other_builds(reads: Reads, library: LoadableLibrary, world: World) -> Reads:
    """Remove the other variants' files from what an import of the library's module has read.

    A dotted module lists the output folders, and looks at each variant's build to choose one.
    When opbuild runs the import, the choice is always this variant's build.
    """
    if not library.selector:
        return reads
    folders = [world.resolve(folder) for folder in library.layout.configured_dirs]
    names = (library.module.path.name, library.layout.library_path(library.name, None).name)

    def is_of_another_build(file: str) -> bool:
        path = Path(file)
        if file.endswith("/"):
            return world.resolve(path) in folders
        is_built = path.name in names and any(map(world.resolve(path).is_relative_to, folders))
        return is_built and not is_own_build(path, library, world)

    return replace(reads, files=[file for file in reads.files if not is_of_another_build(file)])


def is_own_build(path: Path, library: LoadableLibrary, world: World) -> bool:
    """Return whether a file is the library, or the module that has its digest."""
    builds = map(world.resolve, (library.path, library.configured_path, library.module.path))
    return any(path.name == build.name and world.resolve(path) == build for build in builds)
