"""A step's key: the commands that it runs, and the other inputs that are known before it runs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from opbuild.engine.digests import digest_of
from opbuild.engine.process import Command
from opbuild.engine.stat_cache import Snapshot
from opbuild.model.credentials import holds_credential


@dataclass
class Key:
    """Two keys are equal when their inputs are. Labels only serve to word a reason."""

    settings: dict[str, str] = field(default_factory=dict)
    files: Snapshot = field(default_factory=Snapshot)
    commands: list[list[str]] = field(default_factory=list)
    labels: dict[str, str] = field(default_factory=dict, compare=False)
    folders: dict[str, Snapshot] = field(default_factory=dict, compare=False)
    """The snapshots behind the settings that `add_folder` has made."""

    @property
    def digest(self) -> str:
        return digest_of([self.settings, self.files.digests, self.commands])

    def add(self, name: str, value: object, label: str = "") -> None:
        """Add a setting, unless it is None. A reason calls it by `label`, or else by `name`."""
        if label:
            self.labels[name] = label
        if value is None:
            return
        text = str(value)
        if holds_credential(text):  # Keys are kept on disk, and a changed credential is a change.
            text = digest_of(text)
        self.settings[name] = text

    def add_variables(self, variables: Mapping[str, str]) -> None:
        """Add the inherited environment variables that the tool reads."""
        for name, value in variables.items():
            self.add(f"${name}", value)

    def add_command(self, command: Command, portable: Callable[[str], str] = str) -> None:
        """Add a command's arguments and the variables that it sets.

        `portable` spells a word as it would be in any checkout. The program's own path is left
        out: add what identifies the program as a setting.
        """
        assignments = [f"{name}={value}" for name, value in sorted(command.variables.items())]
        self.commands.append([portable(word) for word in (*assignments, *command.words[1:])])

    def add_files(self, snapshot: Snapshot) -> None:
        self.files |= snapshot

    def add_folder(self, name: str, snapshot: Snapshot, label: str = "") -> None:
        """Add many files as one setting, so that the record need not list them."""
        self.add(name, snapshot.digest, label)
        self.folders[name] = snapshot
