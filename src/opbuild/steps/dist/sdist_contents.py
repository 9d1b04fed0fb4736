"""Choosing the files of an sdist: the backend's and the build's, filtered by the shipping rule."""

import os
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from opbuild.diagnose import sdist as diagnose
from opbuild.engine import disk
from opbuild.model import Failure, Finding, listing
from opbuild.project import outputs, packaging
from opbuild.project.build_inputs import BuildInputs
from opbuild.project.shipping_rule import LeftOut, Reason, ShippingRule
from opbuild.steps.dist.origins import find_origins, refusals, was_written_since
from opbuild.tools.python import pip, sdist_file
from opbuild.tools.python.sdist_file import METADATA, Member, Sdist


@dataclass(frozen=True)
class SdistContents:
    inputs: BuildInputs

    @property
    def rule(self) -> ShippingRule:
        return self.inputs.rule

    def require_needed(self) -> None:
        """Raise if a file that the build needs cannot go into an sdist."""
        needed = {path: self.inputs.needed[path] for path in self._sources(self.inputs.needed)}
        outside = [path for path in sorted(needed) if not path.is_relative_to(self._root)]
        reasons = self.rule.left_out(sorted(needed)) | dict.fromkeys(outside, Reason.OUTSIDE)
        if reasons:
            raise Failure(*(self.refusal(path, why, needed[path]) for path, why in reasons.items()))

    def refusal(self, path: Path, reason: Reason, use: str) -> Finding:
        if path.is_relative_to(self._root):
            return self.rule.refusal(path, reason, use)
        return diagnose.outside(os.path.relpath(path, self._root), use)

    def complete(
        self,
        sdist: Sdist,
        started_ns: int,
        of_wheel: bytes | None = None,
        packages: Collection[str] = (),
    ) -> LeftOut:
        """Add the build's inputs to a backend's sdist, and remove what must not be shipped.

        `started_ns` is when the backend started. `of_wheel` is the metadata of the wheel of ops,
        and `packages` are that wheel's top-level packages.
        """
        self.rule.require_public(sdist_file.requirements(sdist.files))
        self.require_needed()
        egg_info = self._remove_egg_info(sdist, packages)
        project_name = sdist.top.rpartition("-")[0]

        def sources(paths: Iterable[Path]) -> set[Path]:
            return {path for path in self._sources(paths) if not _is_a_release(path, project_name)}

        packed = sources(self._root / name for name in sdist.members)
        own = {path for path in packed if path.exists() and not was_written_since(started_ns, path)}
        wanted = sources([*self.inputs.needed, *self.inputs.optional, *self.rule.included()])
        outside = {path for path in wanted if not path.is_relative_to(self._root)}
        wanted -= outside | (packed - own)
        left_out = self.rule.left_out(own | wanted)
        left_out |= self._refused_copies(sdist, packed - own, started_ns)
        kept = (packed | wanted) - left_out.keys()
        self.rule.require(self.inputs.needed_among(left_out, kept))

        from_backend, sdist.members = sdist.files, {}
        for path in kept:
            name = str(path.relative_to(self._root))
            if name in from_backend or path.is_file():
                sdist.members[name] = from_backend.get(name) or Member.of(path)
        if metadata := sdist.members.get(METADATA):
            content = sdist_file.with_dynamic_requirements(metadata.content, of_wheel)
            sdist.members[METADATA] = Member(content)
            if egg_info:
                _add_egg_info(sdist, egg_info, from_backend.keys() & sdist.members.keys())
        linked = {path.resolve() for path in kept}
        return left_out | {path: Reason.OUTSIDE for path in outside if path.resolve() not in linked}

    def notices(self, left_out: LeftOut) -> list[str]:
        """Return the messages that name what was left out, and what a builder must supply."""
        notices = [self.rule.notice(left_out)] if left_out else []
        declared = packaging.declared_system(self.rule.world)
        requires = declared.requires if declared else ()
        local = [path for path in map(pip.local_path, requires) if path and path.startswith("/")]
        if places := sorted({*local, *map(str, self.inputs.elsewhere)}):
            notices.append(f"The sdist builds only on a machine that has {listing(places)}.")
        if any(pip.project_name(requirement) == "opbuild" for requirement in requires):
            notices.append(
                "pyproject.toml requires opbuild by its name, so pip will look for it in a package "
                "index. No index has it. Write `opbuild @ URL` in `requires`."
            )
        return notices

    def _sources(self, paths: Iterable[Path]) -> set[Path]:
        """Return these paths, except opbuild's own files and git's."""
        sources = {path for path in paths if not path.is_relative_to(self.rule.layout.state_dir)}
        of_git = {path for path in sources if "/.git/" in f"/{os.path.relpath(path, self._root)}/"}
        return sources - of_git - {*self.rule.built}

    def _refused_copies(self, sdist: Sdist, paths: Collection[Path], started_ns: int) -> LeftOut:
        """Apply the rule to the members at `paths`, which the backend made or copied there."""
        members = {}
        for name, member in sdist.files.items():
            if self._root / name in paths and name != METADATA and ".." not in Path(name).parts:
                members[name] = member
        with disk.scratch() as folder:
            for name, member in members.items():
                disk.write(folder / name, member.content)
            origins = find_origins(folder, members, self.rule.layout, started_ns)
            refused = refusals(folder, members, origins, self.rule)
        return {self._root / name: reason for name, (_, reason) in refused.items()}

    def _remove_egg_info(self, sdist: Sdist, packages: Collection[str]) -> str | None:
        """Remove the folder in which setuptools describes the package, and return its usual path.

        Its list of files has the names of files that are left out, and of temporary files.
        """
        lists = [Path(name) for name in sdist.members if name.endswith(".egg-info/SOURCES.txt")]
        if not lists:
            return None
        if top_level := sdist.members.get(str(lists[0].with_name("top_level.txt"))):
            packages = top_level.content.decode(errors="replace").split()
        folders = {path.parent for path in lists}
        sdist.members = {
            name: member
            for name, member in sdist.members.items()
            if Path(name).parent not in folders
        }
        return str(_package_root(packages, sdist.members) / lists[0].parent.name)

    @property
    def _root(self) -> Path:
        return self.rule.layout.root


def _package_root(packages: Collection[str], members: Mapping[str, object]) -> Path:
    """Return the folder of an sdist that has its top-level packages, such as src/."""
    inits = [Path(name) for name in members if name.endswith("/__init__.py")]
    roots = [path.parents[1] for path in inits if path.parent.name in packages]
    return min(roots, key=lambda root: (len(root.parts), root), default=Path())


def _add_egg_info(sdist: Sdist, folder: str, names: Iterable[str]) -> None:
    """List the files that setuptools chose. Without git, it finds package data in this list."""
    sdist.members[f"{folder}/SOURCES.txt"] = Member(os.fsencode("\n".join(sorted(names))))
    sdist.members[f"{folder}/{METADATA}"] = sdist.members[METADATA]


def _is_a_release(path: Path, project_name: str) -> bool:
    """Return whether a file is an earlier sdist of the project, or a wheel of ops."""
    if path.suffix == ".whl":
        return outputs.has_manifest(path)
    if not path.name.endswith(".tar.gz"):
        return False
    return path.name.startswith(f"{project_name}-") or sdist_file.is_ours(path)
