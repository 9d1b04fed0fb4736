"""Making an sdist hold all that the ops are built from, and nothing that was built here."""

import tarfile
from collections.abc import Iterator
from pathlib import Path

from opbuild.config.load import Options
from opbuild.engine.gate import Gate
from opbuild.project.cxx_files import CxxFiles
from opbuild.project.library import TargetLibrary
from opbuild.project.opening import Project
from opbuild.project.sources import SourceSet
from opbuild.project.variants import open_variants
from opbuild.project.workspace_files import WorkspaceFiles
from opbuild.tools.cxx import flags

_KEYS_WITH_FLAGS = ("copts", "nvcc_flags", "linkopts")
_LIBRARY_PATTERNS = ("*.a", "*.so", "*.so.[0-9]*")


def complete(sdist: Path, options: Options) -> None:
    """Rewrite the sdist that the wrapped backend has made."""
    opened = open_variants(options)
    state, root = opened.state, opened.state.world.root
    built = opened.built_files

    def is_source(path: Path) -> bool:
        is_inside = path.is_relative_to(root) and not path.is_relative_to(state.folder)
        return is_inside and path not in built

    files = CxxFiles(root)
    wanted = {opened.config_file}
    for project in opened.all:
        wanted.update(_sources(project, files, WorkspaceFiles(state.world, [state.store.folder])))
    missing = {path for path in wanted if is_source(path) and path.is_file()}

    with (
        Gate([sdist]).replacing(sdist) as temporary,
        tarfile.open(sdist) as old,
        tarfile.open(temporary, "w:gz", format=tarfile.PAX_FORMAT) as new,
    ):
        members = old.getmembers()
        top = Path(members[0].name).parts[0]
        for member in members:
            path = root / Path(member.name).relative_to(top)
            if is_source(path) and (member.isfile() or path not in missing):
                new.addfile(member, old.extractfile(member) if member.isfile() else None)
                missing.discard(path)
        for path in sorted(missing):
            _add(new, path, f"{top}/{path.relative_to(root)}", members[0].mtime)


def _sources(project: Project, files: CxxFiles, workspaces: WorkspaceFiles) -> Iterator[Path]:
    """Yield the files that building a variant's ops may read. Some may not exist."""
    layout, world = project.layout, project.scope.world
    yield from project.inputs()
    yield from flags.named_files(project.config.build.copts, world)
    for generator in project.generators.values():
        yield layout.path(generator.table.command[0])
    for code in project.source_sets:
        for key in _KEYS_WITH_FLAGS:
            yield from flags.named_files(getattr(code.table, key), world)
        for folder in _library_dirs(code):
            for pattern in _LIBRARY_PATTERNS:
                yield from world.glob(pattern, folder)
        for source in code.matches():
            if source.is_relative_to(layout.root):
                yield from map(layout.path, files.headers(world.name(source)))
    for library in project.libraries.values():
        yield from map(layout.path, filter(None, [library.table.gradient, library.table.examples]))
        if isinstance(library, TargetLibrary) and library.has_own_workspace:
            names = workspaces.snapshot(library.workspace).digests
            yield from (library.workspace / name for name in names)


def _library_dirs(code: SourceSet) -> set[Path]:
    """Return where its libraries lie. Their other names, and what they need, lie beside them."""
    world = code.scope.world
    named = flags.values(list(flags.flatten(code.table.linkopts, world)), "-L")
    folders = set(map(code.scope.path, [*code.table.lib_dirs, *named]))
    return folders | {path.parent for path in code.linked_files() if world.is_file(path)}


def _add(archive: tarfile.TarFile, path: Path, name: str, mtime: float) -> None:
    """Add a file's content, with nothing of this machine: no link, no owner and no time."""
    member = tarfile.TarInfo(name)
    status = path.stat()
    member.size, member.mtime = status.st_size, mtime
    member.mode = 0o755 if status.st_mode & 0o100 else 0o644
    with path.open("rb") as content:
        archive.addfile(member, content)
