"""A project's inputs, each with the few contents that it can have."""

import os
from dataclasses import dataclass

ABSENT = None
CONFIG = "opbuild.toml"


@dataclass(frozen=True)
class Link:
    """The content of a file that is a symbolic link."""

    target: str


def numbered(template, count=3):
    """Return a text in several versions of one size: `#N#` stands for the version's number."""
    return [template.replace("#N#", str(number)) for number in range(count)]


def links(*targets):
    return [Link(target) for target in targets]


class Subject:
    """A project in one of many states. A state gives each input the index of its content."""

    longest_build_seconds: float
    """How long a kill may wait, and still be likely to hit a build."""
    often_edited = ()
    """The inputs that most edits go to, if there are such."""

    is_observed = True
    """Whether opbuild can see all that the build reads. If not, a generator runs every time."""

    def __init__(self, project, inputs):
        """`inputs` maps paths from the project's folder, and `$VARIABLES`, to their contents."""
        self.project = project
        self.inputs = inputs
        self.state = dict.fromkeys(inputs, 0)

    def content(self, name):
        return self.inputs[name][self.state[name]]

    def write(self):
        """Bring the files and the variables up to the state."""
        for name in self.inputs:
            content = self.content(name)
            if name.startswith("$"):
                self._set_variable(name[1:], content)
            elif content != self._read(name):
                self._write_file(name, content)

    def clone(self):
        """Go on in a fresh checkout, with the same cache."""
        raise NotImplementedError

    def clean_library(self):
        """Return the library that a clean build gives in this state."""
        raise NotImplementedError

    def is_clean(self, library):
        return library == self.clean_library()

    def check_work(self, build):
        """Assert that a build did no work that an earlier one had done."""
        raise NotImplementedError

    def _set_variable(self, name, value):
        if value is ABSENT:
            self.project.env.pop(name, None)
        else:
            self.project.env[name] = value

    def _read(self, name):
        path = self.project.root / name
        if path.is_symlink():
            return Link(str(path.readlink()))
        if not path.exists():
            return ABSENT
        return os.fsdecode(path.read_bytes())

    def _write_file(self, name, content):
        path = self.project.root / name
        if content is ABSENT:
            path.unlink()
        elif isinstance(content, Link):
            self.project.link(name, content.target)
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(os.fsencode(content))
            os.utime(path, (1e9, 1e9))  # An edit keeps the mtime, and mostly the size.
