"""opbuild's git clone of TensorFlow, and the record of what is checked out in it."""

import json
import os
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from opbuild.config.load import ConfigOrigin
from opbuild.config.schema import TensorFlowTable
from opbuild.engine import disk, files, typed_json
from opbuild.engine.api import World, digest_of
from opbuild.model import Failure, redact
from opbuild.project.layout import Layout
from opbuild.tools import git


@dataclass(frozen=True)
class Checkout:
    """What opbuild checked out in a clone. The user's later edits are not included."""

    url: str
    """The repository's URL, with credentials masked."""
    ref: str
    commit: str
    patches: str | None
    """The digest of the patches, or None if there are no patches."""
    head: str
    """The checked-out commit: `commit` plus one more commit for each patch."""


@dataclass(frozen=True)
class Clone:
    folder: Path
    table: TensorFlowTable
    layout: Layout
    origin: ConfigOrigin
    world: World

    @property
    def url(self) -> str:
        """The URL or folder that git fetches from. A relative path starts at the config."""
        assert self.table.git
        if ":" in self.table.git:
            return self.table.git
        return str(self.layout.path(self.table.git))

    @property
    def request(self) -> dict[str, str]:
        """The config's `git` and `ref`, in the form that opbuild.lock and `Checkout` store."""
        return {"git": redact(self.table.git or ""), "ref": self.table.ref or "HEAD"}

    @property
    def is_ours(self) -> bool:
        return self.world.is_file(self._mark)

    def patches(self) -> list[Path]:
        """Return the patch files in order. The matches of one glob are sorted by name."""
        found = []
        for pattern in self.table.patches:
            paths = [self.layout.path(pattern)]
            if not self.world.exists(paths[0]):
                paths = self.world.glob(os.path.expanduser(pattern), self.layout.root)  # noqa: PTH111
            matches = list(filter(self.world.is_file, paths))
            if not matches:
                message = f"tensorflow.patches: {pattern} matches no file in {self.layout.root}."
                raise Failure(self.origin.problem(["tensorflow", "patches"], message))
            found += matches
        return list(dict.fromkeys(found))

    def patches_digest(self) -> str | None:
        if not self.table.patches:
            return None
        return digest_of([self.patch_text(path) for path in self.patches()])

    def patch_text(self, path: Path) -> str:
        """Return a patch's text, undoing any CRLF line ends that an editor or a checkout added."""
        self.world.digest(path)
        text = ""
        with suppress(UnicodeError):
            text = files.decode(path.read_bytes(), errors="surrogateescape")
        if not text.strip():
            message = f"tensorflow.patches: {self.world.name(path)} is empty, or is not text."
            raise Failure(self.origin.problem(["tensorflow", "patches"], message))
        if text.partition("\n")[0].endswith("\r"):
            return text.replace("\r\n", "\n")
        return text

    def upstream_commit(self) -> str | None:
        """Return the commit that the patches were applied to, or HEAD if the user moved HEAD."""
        head = git.head(self.folder, self.world)
        checkout = self.checkout()
        if checkout and checkout.head == head:
            return checkout.commit
        return head

    def checkout(self) -> Checkout | None:
        """Return the last checkout that completed, or None if none did."""
        self.world.digest(self._mark)
        return typed_json.load(Checkout, self._mark)

    def note(self, checkout: Checkout | None) -> None:
        """Mark the clone as opbuild's and record the checkout, in .git and not the state folder."""
        content = json.dumps(asdict(checkout)) if checkout else ""
        disk.write(self._mark, content)
        self.world.invalidate([self._mark])

    def forget_object_format(self) -> None:
        """In a clone with no checkout yet, let `git init` choose the hash algorithm again."""
        for name in ("HEAD", "config"):
            disk.remove(self.folder / ".git" / name)

    @property
    def _mark(self) -> Path:
        return self.folder / ".git/opbuild.json"
