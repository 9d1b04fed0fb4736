"""The venv for testing the wheel of ops. It is outside the project, and hides earlier installs."""

import json
import os
import shlex
import threading
from collections.abc import Collection
from contextlib import ExitStack
from dataclasses import replace
from importlib import metadata
from pathlib import Path

from opbuild.diagnose import shipping
from opbuild.engine import disk, files
from opbuild.engine.api import Command, Job
from opbuild.model import Failure
from opbuild.steps.dist.assemble import AssembleStep
from opbuild.steps.dist.external import is_system_folder
from opbuild.steps.dist.preflight import VariantBuild
from opbuild.tf import versions
from opbuild.tools.python import pip
from opbuild.tools.python.venv import Venv


class WheelTestVenv:
    """A venv with the wheel of ops, made on first use. It never changes the variant's packages."""

    def __init__(self, assemble: AssembleStep, build: VariantBuild, cleanup: ExitStack) -> None:
        self.assemble = assemble
        self.build = build
        self._cleanup = cleanup
        self._venv: Venv | None = None
        self._lock = threading.Lock()

    def get(self, job: Job) -> Venv:
        with self._lock:
            if not self._venv:
                scratch = self._cleanup.enter_context(disk.scratch())
                self._venv = self._make(scratch, job)
            return self._venv

    def isolate(self, command: Command, cwd: Path, job: Job) -> Command:
        """Return `command` set to run in `cwd`, with no project folders on its search paths."""
        world = job.world
        tensorflow = job.result(self.build.tensorflow).facts.folder

        def is_kept(folder: str) -> bool:
            real = world.resolve(folder)
            is_installed = real.is_relative_to(world.resolve(tensorflow.parent))
            return is_installed or not real.is_relative_to(world.resolve(world.root))

        inherited = (world.variable("LD_LIBRARY_PATH") or "").split(os.pathsep)
        libraries = [*filter(is_kept, inherited), *self._external_folders(job)]
        variables = {
            **dict.fromkeys(("PYTHONPATH", "PYTHONHOME")),
            "LD_LIBRARY_PATH": os.pathsep.join(dict.fromkeys(libraries)) or None,
            "PWD": str(cwd),
        }
        return replace(command, cwd=cwd).with_env(variables)

    def _external_folders(self, job: Job) -> list[str]:
        """Return the folders of the shared libraries that the wheel leaves its users to install."""
        external = job.result(self.assemble).external[self.build.name or ""]
        folders = [path.parent.resolve() for path in external.values() if path]
        return [str(folder) for folder in folders if not is_system_folder(folder)]

    def _make(self, scratch: Path, job: Job) -> Venv:
        """Make the venv. Install the wheel, and those of its requirements that are missing."""
        wheel, build = job.result(self.assemble), self.build
        tensorflow = job.result(build.tensorflow).facts
        venv = Venv(scratch / "venv", job.world)
        venv.create_empty(build.python.current(), job.run)
        sites = list(dict.fromkeys([*self._import_path(job), tensorflow.folder.parent]))
        name = pip.canonical(wheel.path.name.partition("-")[0])
        views = []
        for number, site in enumerate(sites):
            hidden = _earlier_installs(site, name, job.world.root)
            views.append(_view(site, hidden, scratch / str(number) / site.name) if hidden else site)
        venv.append_import_path(views)
        for view in views:  # Another project's editable install may need its import hook.
            for hook in view.glob("__editable__*.pth"):
                if files.read_text(hook).startswith("import "):
                    venv.gate.copy(hook, venv.site / f"sibling{hook.name}")
        self._add_scripts(venv, views)

        installer = build.downloads.pip(job)
        installer = replace(installer, python=venv.python, cwd=venv.folder, skips_bytecode=True)
        try:
            installer.install("--no-deps", "--ignore-installed", wheel.path.as_uri())
        except Failure as failure:
            raise Failure(*map(shipping.with_install_fix, failure.findings)) from failure
        if others := [text for text in wheel.requirements if not is_tensorflow(text)]:
            # A requirement may depend on `tensorflow`. Stop pip from shadowing the variant's one.
            venv.count_as_installed("tensorflow", tensorflow.version)
            installer.install("--", *others, f"tensorflow=={tensorflow.version}")
        return venv

    def _import_path(self, job: Job) -> list[Path]:
        """Return the variant's `sys.path`, without the project's source and output folders."""
        layout = self.build.layout
        own = [job.world.resolve(folder) for folder in (layout.root, *layout.configured_dirs)]
        return [
            folder
            for folder in self.build.python.current().site_dirs
            if pip.is_site_dir(folder)
            or not any(map(job.world.resolve(folder).is_relative_to, own))
        ]

    def _add_scripts(self, venv: Venv, sites: list[Path]) -> None:
        """Make the variant's console scripts, such as pytest, run with the venv's Python."""
        for package in metadata.distributions(path=list(map(str, sites))):
            for script in package.entry_points.select(group="console_scripts"):
                path = venv.python.with_name(script.name)
                if path.exists():
                    continue
                call = f"import sys, {script.module}; sys.exit({script.module}.{script.attr}())"
                source = venv.folder / "scripts" / script.name
                disk.write(source, call)
                run = shlex.join([str(venv.python), str(source)])
                disk.write(path, f'#!/bin/sh\nexec {run} "$@"\n', mode=0o755)


def is_tensorflow(requirement: str) -> bool:
    return versions.is_distribution(pip.required_name(requirement))


def _earlier_installs(site: Path, name: str, root: Path) -> set[Path]:
    """Return the files of the packages in `site` that are named `name` or come from `root`."""
    found: set[Path] = set()
    for package in metadata.distributions(path=[str(site)]):
        origin = json.dumps(root.as_uri()) in (package.read_text("direct_url.json") or "")
        if origin or pip.canonical(package.name or "") == name:
            found.update(site / file for file in package.files or ())
    return found


def _view(site: Path, hidden: Collection[Path], place: Path) -> Path:
    """Fill `place` with symlinks to everything in `site` except the `hidden` files."""
    parents_of_hidden = {folder for path in hidden for folder in path.parents}

    def link_entries(folder: Path) -> None:
        for path in folder.iterdir():
            if path in parents_of_hidden and path.name != "__pycache__":
                link_entries(path)
            elif path not in hidden and path.name != "__pycache__":
                disk.link(place / path.relative_to(site), path)

    link_entries(site)
    return place
