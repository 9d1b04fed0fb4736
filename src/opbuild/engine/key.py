"""A step's key: the commands that it runs, and the files and settings known before it runs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from opbuild.engine.digests import digest_of
from opbuild.engine.process import Command
from opbuild.engine.stat_cache import Snapshot
from opbuild.model.credentials import holds_credential


@dataclass
class Key:
    """A step's inputs. `labels` only explain why a step is stale, and do not affect equality."""

    settings: dict[str, str] = field(default_factory=dict)
    files: Snapshot = field(default_factory=Snapshot)
    commands: list[list[str]] = field(default_factory=list)
    labels: dict[str, str] = field(default_factory=dict, compare=False)
    folders: dict[str, Snapshot] = field(default_factory=dict, compare=False)
    """The snapshot of each folder that was added with `add_folder`, by setting name."""

    @property
    def digest(self) -> str:
        return digest_of([self.settings, self.files.digests, self.commands])

    def add(self, name: str, value: object, label: str = "") -> None:
        """Add a setting, unless `value` is None. Messages use `label`, if given, as its name."""
        if label:
            self.labels[name] = label
        if value is None:
            return
        text = str(value)
        # Keys are saved to disk. Hashing hides a credential, and still detects when it changes.
        if holds_credential(text):
            text = digest_of(text)
        self.settings[name] = text

    def add_variables(self, variables: Mapping[str, str]) -> None:
        """Add the inherited environment variables that affect the tool."""
        for name, value in variables.items():
            self.add(f"${name}", value)

    def add_command(self, command: Command, portable: Callable[[str], str] = str) -> None:
        """Add a command's arguments and the environment variables that it sets.

        `portable` rewrites an argument so that it is the same in every checkout. The program's own
        path is left out, so add a setting that identifies the program.
        """
        assignments = [f"{name}={value}" for name, value in sorted(command.variables.items())]
        self.commands.append([portable(word) for word in (*assignments, *command.words[1:])])

    def add_files(self, snapshot: Snapshot) -> None:
        self.files |= snapshot

    def add_folder(self, name: str, snapshot: Snapshot, label: str = "") -> None:
        """Add a folder's files as a single digest, so that the record need not list each file."""
        self.add(name, snapshot.digest, label)
        self.folders[name] = snapshot
