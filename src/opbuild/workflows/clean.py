"""`clean`: remove what opbuild made, and only that."""

from pathlib import Path

from opbuild.config.load import find, load
from opbuild.config.places import cache_dir, cache_limit
from opbuild.engine import files, lock
from opbuild.engine.store import Store
from opbuild.engine.world import World
from opbuild.steps.ops.clean import remove_made
from opbuild.steps.project import Project
from opbuild.tools.python.venv import Venv
from opbuild.workflows.session import Request


def clean(request: Request, *, cache: bool) -> None:
    if cache:
        world = World(Path.cwd())
        Store(cache_dir(world), cache_limit(world)).erase()
        request.report.notes.append(f"Emptied the cache in {cache_dir(world)}")
    if not cache or find(request.options.config):
        _clean_project(request)


def _clean_project(request: Request) -> None:
    project = Project(*load(request.options))
    state, notes = project.state, request.report.notes
    with lock.locking(state, [], request.sink):
        project.prepare()
        made = [project.world.name(path) for path in state.gate.made]
        removed = remove_made(project, made)
        notes += [f"Removed {project.world.name(path)}" for path in removed]
        kept = (name for name in made if project.world.path(name).exists())
        notes += [f"Kept {name}: it has been changed since opbuild made it" for name in kept]
        if removed:
            files.remove_if_empty(project.module_dir)
            files.remove_if_empty(project.output_dir)
        configured = project.new.layout.venv_dir or state.folder / "venv"
        for venv in (
            Venv(project.path(str(configured)), project.world),
            Venv(state.folder / "venv", project.world),
        ):
            if venv.is_ours:
                venv.remove()
                notes.append(f"Removed {project.world.name(venv.folder)}")
        project.shelf.erase(state.gate)
        for folder in (
            project.objects_dir,
            project.wheels_dir,
            project.shims_dir,
            state.folder / "bazel",
        ):
            files.remove(folder)
        state.erase()
