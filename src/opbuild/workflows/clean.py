"""`clean`: remove only the files that opbuild created."""

from collections.abc import Iterator
from pathlib import Path

from opbuild.config.load import find
from opbuild.engine import disk
from opbuild.engine.api import BuildState, World
from opbuild.engine.lock import locking
from opbuild.engine.state_layout import variants_dir
from opbuild.engine.store import Store
from opbuild.project import outputs
from opbuild.project.layout import Layout
from opbuild.project.variants import Variants, open_variants, outputs_of
from opbuild.steps.ops.pch.header import PchCache
from opbuild.tools import places
from opbuild.tools.python.venv import Venv
from opbuild.workflows.request import Request
from opbuild.workflows.session import remove_leftovers, shared_folders


def clean(request: Request, *, cache: bool) -> None:
    if cache:
        world = World(Path.cwd())
        folder = places.cache_dir(world)
        Store(folder, places.cache_limit(world)).erase()
        disk.remove(places.downloads_dir(folder))
        request.report.notes.append(f"Emptied the cache in {folder}")
    if not cache or find(request.options.config):
        _clean_project(request)


def _clean_project(request: Request) -> None:
    """Clean the selected variants. If none is selected, clean everything, even deleted variants."""
    opened = open_variants(request.options)
    is_whole = opened.chosen[0].layout.variant is None
    projects = opened.all if is_whole else opened.chosen
    claims = [claim for claim in shared_folders(projects) if claim.folder.is_dir()]
    with locking(opened.state, claims, request.sink):  # Nothing is written: the disk may be full.
        remove_leftovers(opened)
        if is_whole:
            request.report.notes += _clean_whole(opened)
        else:
            request.report.notes += _clean_chosen(opened)


def _clean_whole(opened: Variants) -> Iterator[str]:
    state, layout = opened.state, opened.only.layout
    for folder in (layout.pch_dir, *variants_dir(state.folder).glob(f"*/{layout.pch_dir.name}")):
        PchCache(folder).stop()
    # Wheels from `dist` are kept. TensorFlow's wheels are removed below, without a message.
    wheels_dir = layout.wheels_dir
    made = [path for path in state.gate.made if path.suffix != ".whl" and path.parent != wheels_dir]
    yield from _remove_outputs(made, layout, state)
    venvs = [each.venv_dir for each in layout.all_layouts]
    for venv in dict.fromkeys([*venvs, *sorted(state.folder.glob("venv*"))]):
        yield from _release_venv(venv, state.world)
    for wheel in wheels_dir.glob("*.whl"):
        state.gate.remove(outputs.artifact(wheel))
        state.gate.remove(outputs.build_record(wheel))
    disk.remove_if_empty(wheels_dir)
    for each in layout.all_layouts:
        for folder in (each.linking_dir, *each.linking_dir.parents[:2]):
            if state.folder in folder.parents:
                disk.remove_if_empty(folder)
    state.erase()


def _clean_chosen(opened: Variants) -> Iterator[str]:
    """Remove the files of the selected variants, except files that other variants also use."""
    state = opened.state
    own = outputs_of(opened.chosen) - outputs_of(opened.others)
    for project in opened.chosen:
        layout = project.layout
        PchCache(layout.pch_dir).stop()
        made = [path for path in state.gate.made if path in own and path in project.outputs]
        yield from _remove_outputs(made, layout, state)
        if all(other.layout.venv_dir != layout.venv_dir for other in opened.others):
            yield from _release_venv(layout.venv_dir, state.world)
        state.gate.remove(layout.private_dir)


def _remove_outputs(made: list[Path], layout: Layout, state: BuildState) -> Iterator[str]:
    """Remove outputs that opbuild recorded. Yield a message for each file removed or kept."""
    removed = outputs.remove_made(made, state.gate)
    for path in dict.fromkeys([*made, *removed]):
        if path in removed:
            yield f"Removed {state.world.name(path)}"
        elif path.exists():
            yield f"Kept {state.world.name(path)}: it was changed after opbuild wrote it"
    if removed:
        outputs.remove_empty_folders(removed, layout)
        for folder in layout.configured_dirs:
            disk.remove_if_empty(folder)


def _release_venv(folder: Path | None, world: World) -> Iterator[str]:
    """Remove a venv that opbuild made, unless another project uses it too."""
    if not folder or not Venv(folder, world).is_ours:
        return
    venv, name = Venv(folder, world), world.name(folder)
    others = venv.other_users(world.root)
    if others:
        venv.set_users(others)
        yield f"Kept {name}: {others[0].root} uses it"
    else:
        venv.remove()
        yield f"Removed {name}"
