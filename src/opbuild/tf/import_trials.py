"""Test imports of TensorFlow with older dependencies, in a temporary venv on top of its Python."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from opbuild.engine import files, typed_json
from opbuild.engine.api import Run, World
from opbuild.model import Interpreter
from opbuild.model.facts import FailedImport
from opbuild.tf import downgrades
from opbuild.tf.downgrades import Caps, Trial
from opbuild.tools.python import interpreter, pip, requirements
from opbuild.tools.python.overlay import Overlay, overlay
from opbuild.tools.python.pip import Distribution

_IMPORT_SECONDS = 300


@dataclass(frozen=True)
class ImportTrials:
    python: Interpreter
    installed: Sequence[Distribution]
    tensorflow: Sequence[Distribution]
    """The pip packages that installed tensorflow/. Empty if pip did not install it."""
    required: Sequence[str]
    """The requirements that every trial must meet."""
    run: Run
    pip_variables: Mapping[str, str]
    progress: Callable[[str], None]
    releases: dict[str, list[str]] = field(default_factory=dict)
    """A cache of the releases that pip has listed for each package."""
    tried: set[str] = field(default_factory=set)
    """The .dist-info folder's name of each package that any trial has installed."""

    def older_releases(self, name: str) -> list[str]:
        package = next((each for each in self.installed if each.name == name), None)
        if not package:
            return []
        if name not in self.releases:
            with overlay(self.python, self.run, self.pip_variables) as venv:
                self.releases[name] = venv.releases(name)
        if package not in self._dependencies and package.version not in self.releases[name]:
            return []  # The package may be private, and unrelated to the one on the index.
        bounds = requirements.parsed(self.required)
        for owner in self.tensorflow:
            bounds += requirements.declared_by(owner)
        older = requirements.releases_before(package.version, self.releases[name])
        return [version for version in older if not requirements.excluding(bounds, name, version)]

    def replaced(self) -> list[str]:
        """Return the installed packages of which any trial has installed another version."""
        return sorted(self._tried_names().intersection(each.name for each in self.installed))

    def required_for(self, names: Iterable[str]) -> list[str]:
        """Return the requirements for these packages, and for those that any trial installed."""
        wanted = self._tried_names().union(names)
        return [text for text in self.required if pip.required_name(text) in wanted]

    def attempt(self, caps: Caps) -> Trial | None:
        wanted = [*self.required, *downgrades.as_requirements(caps)]
        self.progress(f"trying {' '.join(downgrades.as_requirements(caps)) or 'the import'}")
        with overlay(self.python, self.run, self.pip_variables) as venv:
            if wanted and not venv.install(wanted, wheels_only=list(caps)):
                return None
            self.tried.update(path.name for path in venv.site_dir.glob("*.dist-info"))
            return self._trace(venv)

    def _tried_names(self) -> set[str]:
        return {pip.canonical(folder.partition("-")[0]) for folder in self.tried}

    def _trace(self, venv: Overlay) -> Trial:
        answer, log = venv.folder / "failure.json", venv.folder / "modules.txt"
        command = interpreter.probe(venv.venv.python, answer, "importing.trace", log=str(log))
        done = self.run(replace(command, timeout=_IMPORT_SECONDS))
        if done.ok:
            return Trial(is_imported=True)
        modules = files.read_text(log).splitlines()
        last = modules[-1] if modules else ""
        crash = FailedImport(last, 0, (last,))
        failure = typed_json.load(FailedImport, answer) or crash

        inside = pip.distributions(replace(self.python, site_dirs=(venv.site_dir,)), World(log))
        owners = self._owners | _owners_of_files(inside)

        def packages_of(paths: Iterable[str]) -> list[str]:
            names = [owners.get(os.path.realpath(path)) for path in paths]
            return list(dict.fromkeys(filter(None, names)))

        assert self.python.tensorflow_dir
        imported = packages_of(reversed(modules))
        involved = packages_of(failure.involved)
        others = [*imported, *(each.name for each in self._dependencies)]
        return Trial(
            is_imported=False,
            named=_named_in_errors(imported, done.output),
            depth=sum(Path(path).is_relative_to(self.python.tensorflow_dir) for path in modules),
            place=f"{failure.file.rpartition('-packages/')[2]}:{failure.line}",
            involved=involved,
            others=[name for name in dict.fromkeys(others) if name not in involved],
        )

    @cached_property
    def _dependencies(self) -> list[Distribution]:
        return requirements.dependencies(self.tensorflow, self.installed)

    @cached_property
    def _owners(self) -> dict[str, str]:
        return _owners_of_files(each for each in self.installed if each not in self.tensorflow)


def _named_in_errors(packages: Sequence[str], output: str) -> list[str]:
    """Return the packages that any printed exception names.

    A C extension may print the true cause and carry on. The import then fails somewhere else.
    """
    errors = re.findall(r"^[\w.]*Error: (.*)", output, re.MULTILINE)
    words = set(map(pip.canonical, re.findall(r"[\w-]+", " ".join(errors))))
    return [name for name in packages if name in words]


def _owners_of_files(packages: Iterable[Distribution]) -> dict[str, str]:
    """Map the real path of each installed file to the name of its package."""
    owners = {}
    for package in packages:
        site_dir = package.metadata.parent.resolve()
        for file in pip.recorded_files(package.metadata):
            owners[str(site_dir / file)] = package.name
    return owners
