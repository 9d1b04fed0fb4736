"""Adds the ops' build inputs to an sdist, and removes files that must not be shipped."""

import email
import io
import os
import tarfile
from collections.abc import Iterable
from pathlib import Path

from opbuild.engine import disk
from opbuild.model import Code, Failure
from opbuild.model.report import Notice
from opbuild.project import outputs
from opbuild.project.build_inputs import BuildInputs
from opbuild.project.library import TargetLibrary
from opbuild.project.variants import Variants, open_variants
from opbuild.project.workspace_files import WorkspaceFiles
from opbuild.steps.dist.origins import was_written_since
from opbuild.workflows.request import Request


def complete(request: Request, sdist: Path, started_ns: int, out_dir: Path) -> None:
    """Copy the wrapped backend's sdist to `out_dir`, adding op sources and omitting private files.

    `started_ns` is the time when the wrapped backend started.
    """
    opened = open_variants(request.options)
    root, rule = opened.state.world.root, opened.shipping_rule
    rule.validate()
    with tarfile.open(sdist) as old:
        top = Path(old.getmembers()[0].name).parts[0]
        members = {root / Path(member.name).relative_to(top): member for member in old}
        members = {path: member for path, member in members.items() if not member.isdir()}
        if metadata := members.get(root / "PKG-INFO"):
            headers = email.message_from_binary_file(old.extractfile(metadata) or io.BytesIO())
            rule.require_public(headers.get_all("Requires-Dist", []))
        built, project_name = opened.built_files, top.rpartition("-")[0]

        def sources(paths: Iterable[Path]) -> set[Path]:
            found = {path for path in paths if not path.is_relative_to(opened.state.folder)}
            return {path for path in found - built if not _is_a_release(path, project_name)}

        inputs = _inputs(opened)
        needed = {path: inputs.needed[path] for path in sorted(sources(inputs.needed))}
        rule.require(needed)
        _require_inside(needed, root)
        wanted = sources([*needed, *inputs.optional, *rule.included()])
        wanted = {path for path in wanted if path.is_relative_to(root)}
        packed = sources(members)
        own = {path for path in packed if path.exists() and not was_written_since(started_ns, path)}
        left_out = rule.left_out(own | wanted)
        rule.require(inputs.needed_among(left_out, (packed | wanted) - left_out.keys()))

        path = out_dir / sdist.name
        with (
            disk.replacing(path) as temporary,
            tarfile.open(temporary, "w:gz", format=tarfile.PAX_FORMAT) as new,
        ):
            for file in sorted((packed | wanted) - left_out.keys()):
                member = members.get(file)
                if member and member.isfile():
                    new.addfile(member, old.extractfile(member))
                elif file.is_file():
                    # Store a symlink's content, as it may point outside the archive.
                    _add(new, file, f"{top}/{file.relative_to(root)}", old.getmembers()[0].mtime)
    if left_out:
        request.sink(Notice(rule.notice(left_out)))


def _inputs(opened: Variants) -> BuildInputs:
    state = opened.state
    inputs = BuildInputs(opened.shipping_rule)
    inputs.need([opened.config_file], "This file is needed to build the ops.")
    for project in opened.all:
        inputs.add_flags(project.config.build.copts, "build.copts")
        for generator in project.generators.values():
            last_run = opened.state_of(project).record(f"generate:{generator.name}")
            inputs.add_generator(generator, last_run.discovered if last_run else ())
        for code in project.source_sets:
            inputs.add_code(code, project.config.build.copts)
        for library in project.libraries.values():
            inputs.add_python(library)
            if isinstance(library, TargetLibrary) and library.has_own_workspace:
                files = WorkspaceFiles(state.world, [state.store.folder])
                inputs.add_workspace(library.workspace, files.snapshot(library.workspace).digests)
    return inputs


def _is_a_release(path: Path, project_name: str) -> bool:
    """Return whether a file is an earlier sdist of the project, or a wheel of ops."""
    if path.suffix == ".whl":
        return outputs.has_manifest(path)
    return path.name.startswith(f"{project_name}-") and path.name.endswith(".tar.gz")


def _require_inside(needed: Iterable[Path], root: Path) -> None:
    """Raise if a needed file is outside the project, even if `dist.include` allows the file."""
    for path in needed:
        if not path.is_relative_to(root):
            message = (
                f"An sdist cannot hold {os.path.relpath(path, root)}: it is outside the project."
            )
            fix = "Create a symlink to the file inside the project, and use the symlink's path."
            raise Failure.of(Code.NOT_SHIPPED, message, fix)


def _add(archive: tarfile.TarFile, path: Path, name: str, mtime: float) -> None:
    """Add a file as a regular archive member, without its local owner or modification time."""
    member = tarfile.TarInfo(name)
    status = path.stat()
    member.size, member.mtime = status.st_size, mtime
    member.mode = 0o755 if status.st_mode & 0o100 else 0o644
    with path.open("rb") as content:
        archive.addfile(member, content)
