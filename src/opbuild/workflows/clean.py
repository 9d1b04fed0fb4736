"""`clean`: remove what opbuild made, and only that."""

from collections.abc import Iterator
from pathlib import Path

from opbuild.config import places
from opbuild.config.load import find
from opbuild.engine.gate import Gate
from opbuild.engine.state import BuildState
from opbuild.engine.store import Store
from opbuild.engine.world import World
from opbuild.model.profile import Profile
from opbuild.project import outputs
from opbuild.project.layout import Layout
from opbuild.project.opening import open_project
from opbuild.steps.ops.pch import PchCache
from opbuild.tools.python.venv import Venv
from opbuild.workflows.session import Request, locked, shared_folders


def clean(request: Request, *, cache: bool) -> None:
    if cache:
        request.report.notes.append(f"Emptied the cache in {_empty_cache()}")
    if not cache or find(request.options.config):
        _clean_project(request)


def _empty_cache() -> Path:
    world = World(Path.cwd())
    folder = places.cache_dir(world)
    Store(folder, places.cache_limit(world)).erase()
    downloads = places.downloads_dir(folder)
    Gate([downloads]).remove(downloads)
    return folder


def _clean_project(request: Request) -> None:
    project, state = open_project(request.options)
    layout = project.layout
    claims = [claim for claim in shared_folders(project) if claim.folder.is_dir()]
    with locked(project, state, claims, request.sink):
        PchCache(layout.pch_dir).stop()
        request.report.notes += _remove_outputs(layout, state)
        for folder in dict.fromkeys([layout.venv_dir, layout.default_venv_dir]):
            if folder:
                request.report.notes += _leave_venv(Venv(folder, state.world), layout)
        for wheel in layout.wheels_dir.glob("*.whl"):  # Release 0.1.0 kept them out of the ledger.
            state.gate.remove(outputs.artifact(wheel))
            state.gate.remove(outputs.build_record(wheel))
        state.gate.remove_if_empty(layout.wheels_dir)
        state.gate.remove_if_empty(layout.state_dir / layout.objects_dir.name)
        state.erase()


def _remove_outputs(layout: Layout, state: BuildState) -> Iterator[str]:
    """Remove the files in the ledger, and yield a line for each that is the user's concern."""
    made = [path for path in state.gate.made if path.parent != layout.wheels_dir]
    removed = outputs.remove_made(made, state.gate)
    for path in made:
        if path in removed:
            yield f"Removed {state.world.name(path)}"
        elif path.exists():
            yield f"Kept {state.world.name(path)}: it has been changed since opbuild made it"
    if removed:
        for profile in reversed(Profile):
            state.gate.remove_if_empty(layout.in_profile(profile).module_dir)
            state.gate.remove_if_empty(layout.in_profile(profile).output_dir)


def _leave_venv(venv: Venv, layout: Layout) -> Iterator[str]:
    """Remove a venv that opbuild made, unless another project uses it too."""
    if not venv.is_ours:
        return
    name = venv.world.name(venv.folder)
    others = venv.other_users(layout.root)
    if others:
        venv.set_users(others)
        yield f"Kept {name}: {others[0].root or others[0].module_dir} uses it"
    else:
        venv.remove()
        yield f"Removed {name}"
