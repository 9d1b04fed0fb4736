"""The rule that decides which files may go into a wheel or an sdist."""

import json
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from pathlib import Path

from opbuild.engine import files
from opbuild.engine.api import World
from opbuild.model import Code, Failure, Finding, credentials, listing
from opbuild.project.layout import Layout
from opbuild.project.sources import Scope
from opbuild.tools import gitignore

_CREDENTIAL_FILE = re.compile(
    r"\.env(\.(?!example|sample|template).*)?|\.envrc|\.netrc|\.pypirc|\.git-credentials"
)
_SETTINGS = re.compile(
    r".*\.(toml|cfg|ini|conf|env|properties|rsp|lock|rc)|.*bazelrc|\.\w+rc|requirements.*\.(txt|in)"
    r"|WORKSPACE(\.bazel)?|MODULE\.bazel"
)
_SETTINGS_OR_DATA = (".json", ".yaml", ".yml")
_PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z ]*PRIVATE KEY-----(\r?\n|\\n)\w")
_LARGEST_KEY_FILE = 1 << 16


class Reason(Enum):
    """Why a file is left out."""

    IGNORED = "git ignores it"
    OUTSIDE = "it is outside the project"
    CREDENTIAL = "it contains a credential"


LeftOut = dict[Path, Reason]


@dataclass(frozen=True)
class ShippingRule:
    scope: Scope
    include: list[str]
    """The patterns of `dist.include`."""
    built: Collection[Path]
    """The files that opbuild builds. They may be shipped even if git ignores them."""

    @property
    def layout(self) -> Layout:
        return self.scope.layout

    @property
    def world(self) -> World:
        return self.scope.world

    def left_out(self, paths: Iterable[Path]) -> LeftOut:
        """Map each of `paths` that must not be shipped to the reason."""
        reasons: LeftOut = {}
        undecided: dict[Path, set[Path]] = {}
        for path in paths:
            real = path.resolve()
            if path == self.layout.config_file:
                if holds_credential(path):  # `dist.include` cannot override this.
                    reasons[path] = Reason.CREDENTIAL
                continue
            if real in self._named:
                continue
            is_allowed = real in self._built or not self._matched.isdisjoint([real, *real.parents])
            if not is_allowed and not real.is_relative_to(self._root):
                reasons[path] = Reason.OUTSIDE
            elif holds_credential(path):
                reasons[path] = Reason.CREDENTIAL
            elif not is_allowed:
                undecided[path] = {real, self._up_to_first_link(path)}
        ignored = self._ignored(set().union(*undecided.values()))
        for path, places in undecided.items():
            if not ignored.isdisjoint(places):
                reasons[path] = Reason.IGNORED
        return reasons

    def require(self, needed: Mapping[Path, str]) -> None:
        """Raise if a file must not be shipped. `needed` maps each file to why it is needed."""
        if reasons := self.left_out(needed):
            raise Failure(*(self.refusal(path, why, needed[path]) for path, why in reasons.items()))

    def require_public(self, requirements: Iterable[str]) -> None:
        """Raise if a requirement in a package's metadata has a credential in its URL."""
        for requirement in filter(credentials.line_in_settings, requirements):
            message = f"The package's metadata would contain a credential, in {requirement}"
            fix = "Remove the credential from that requirement, and put it in ~/.netrc for pip."
            raise Failure.of(Code.NOT_SHIPPED, message, fix)

    def refusal(self, path: Path, reason: Reason, use: str) -> Finding:
        name = os.path.relpath(path, self.layout.root)
        fix = f"To ship it, add {json.dumps(name, ensure_ascii=False)} to `include` in [dist]."
        if reason is Reason.CREDENTIAL:
            line = credentials.line_in_settings(files.read_text(path))
            removal = f"Remove the credential from {f'line {line}' if line else 'the file'}."
            if path == self.layout.config_file:
                fix = "If your build needs that config key, pass it with --set."
            fix = f"{removal} {fix}"
        return Finding(Code.NOT_SHIPPED, f"{name} cannot be shipped: {reason.value}. {use}", fix)

    def notice(self, left_out: LeftOut) -> str:
        """Return a message that lists the left-out files, with one line for each reason."""
        lines = []
        for reason in dict.fromkeys(left_out.values()):
            paths = sorted(path for path, why in left_out.items() if why is reason)
            lines.append(f"Left out ({reason.value}): {listing(map(self.world.name, paths))}")
        return "\n".join(lines)

    def validate(self) -> None:
        """Raise if a pattern in `dist.include` matches nothing."""
        if self._is_unpacked_sdist:  # An sdist has no files from outside the project.
            return
        for pattern in self.include:
            if not (self.scope.expand([pattern]) or self.scope.path(pattern) in self.built):
                message = f"{pattern} matches nothing in {self.layout.root}."
                raise Failure(self.scope.origin.problem(["dist", "include"], message))

    def included(self) -> list[Path]:
        """Return the files that `dist.include` matches, including those in matched folders."""
        found: list[Path] = []
        for path in self.scope.expand(self.include):
            found += self.files_in(path) if path.is_dir() else [path]
        return list(dict.fromkeys(found))

    def files_in(
        self, folder: Path, is_skipped: Callable[[Path], object] = lambda path: False
    ) -> Iterator[Path]:
        """Yield all files under a folder, recursively.

        A linked folder outside the project is yielded as one path, unless `dist.include` covers it.
        """
        pending = [(folder, frozenset[Path]())]
        while pending:
            folder, above = pending.pop()
            real = folder.resolve()
            if real in above or (self._root.is_relative_to(real) and folder.is_symlink()):
                continue
            if not (real.is_relative_to(self._root) or self._leads_to_a_match(real)):
                yield folder
                continue
            for path in sorted(folder.iterdir()):
                if path.name in (".git", "__pycache__") or is_skipped(path):
                    continue
                if path.is_dir():
                    pending.append((path, above | {real}))
                elif path.is_file():
                    yield path

    def _leads_to_a_match(self, folder: Path) -> bool:
        return any(
            match.is_relative_to(folder) or folder.is_relative_to(match) for match in self._matched
        )

    def _up_to_first_link(self, path: Path) -> Path:
        """Return `path` up to its first symlink. git matches that part against .gitignore."""
        root = self.layout.root
        if not path.is_relative_to(root):
            return path.resolve()
        place = self._root
        for part in path.relative_to(root).parts:
            place /= part
            if place.is_symlink():
                break
        return place

    def _ignored(self, paths: Collection[Path]) -> set[Path]:
        if self._is_unpacked_sdist:  # It was filtered already, and has no git index.
            return set()
        return gitignore.ignored(paths, self._root, self.world)

    @property
    def _is_unpacked_sdist(self) -> bool:
        world = self.world
        checkouts = (world.exists(folder / ".git") for folder in (self._root, *self._root.parents))
        return world.is_file("PKG-INFO") and not any(checkouts)

    @cached_property
    def _root(self) -> Path:
        return self.layout.root.resolve()

    @cached_property
    def _built(self) -> set[Path]:
        return {path.parent.resolve() / path.name for path in self.built}

    @cached_property
    def _matched(self) -> set[Path]:
        return {path.resolve() for path in self.scope.expand(self.include)}

    @cached_property
    def _named(self) -> set[Path]:
        """The files that `dist.include` names exactly. Only these may contain a credential."""
        paths = map(self.scope.path, self.include)
        return {path.resolve() for path in paths if path.is_file()}


def holds_credential(path: Path) -> bool:
    if not path.is_file():
        return False
    if _CREDENTIAL_FILE.fullmatch(path.name):
        return True
    is_settings = bool(_SETTINGS.fullmatch(path.name))
    if not is_settings and path.stat().st_size > _LARGEST_KEY_FILE:
        return False
    text = files.read_text(path)
    if (is_settings or path.suffix in _SETTINGS_OR_DATA) and credentials.line_in_settings(text):
        return True
    return bool(_PRIVATE_KEY.search(text))
