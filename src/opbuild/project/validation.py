"""The config checks that need the file system, or that compare several keys."""

import difflib
from collections.abc import Iterable, Mapping
from pathlib import Path

from opbuild.config.toml_file import quote_key
from opbuild.engine.api import World
from opbuild.model import Failure
from opbuild.project.generator import dependencies, find_cycle
from opbuild.project.library import Library, LoadableLibrary, TargetLibrary
from opbuild.project.opening import Project
from opbuild.tools.bazel.client import WORKSPACE_FILES


def validate(project: Project, world: World) -> None:
    """Raise on the first error in the project's config."""
    _validate_profile(project)
    _validate_tensorflow(project)
    _validate_helpers(project)
    makers: dict[Path, Library] = {}
    for library in project.libraries.values():
        _validate_python_files(library, project, world)
        if isinstance(library, TargetLibrary):
            _validate_workspace(library, world, has_tree=bool(project.tree))
        if isinstance(library, LoadableLibrary):
            _validate_outputs(library, makers)
    _validate_generators(project, makers)
    require_no_cycles(project)


def require_no_cycles(project: Project) -> None:
    """Raise if the generators or libraries have a dependency cycle, so no build order exists."""
    if cycle := find_cycle(dependencies(list(project.generators.values()))):
        message = f"the generators read each other's outputs in a cycle: {', '.join(cycle)}."
        fix = "Make the `inputs` of one of these generators more specific."
        raise project.generators[cycle[0]].invalid("inputs", message, fix)
    if cycle := find_cycle(project.links()):
        message = f"the libraries link against each other in a cycle: {', '.join(cycle)}."
        fix = "Move the shared code into one of these libraries."
        raise project.libraries[cycle[0]].invalid("libs", message, fix)


def validate_variant(variant: Project, others: Iterable[Project]) -> None:
    """Raise if a variant would modify a venv or a source tree that one of `others` uses."""
    if not variant.origin.variant:
        return
    table = f"[variants.{quote_key(variant.origin.variant)}]"
    for other in others:
        user = "the base config"
        if other.origin.variant:
            user = f"variant {other.origin.variant}"
        if variant.tree and variant.tree.root in other.workspaces:
            root = variant.tree.root
            message = f"this variant would configure and build the tree {root}, which {user} uses."
            fix = f"In {table}, set tensorflow.source to another tree, or set tensorflow.package."
            raise variant.invalid("tensorflow.source", message, fix)
        if variant.python.is_managed and _share_an_environment(variant, other):
            environment = variant.python.environment
            message = f"this variant would install into {environment}, which {user} uses."
            fix = f"In {table}, set tensorflow.venv to a separate folder."
            raise variant.invalid("tensorflow.venv", message, fix)


def _share_an_environment(first: Project, second: Project) -> bool:
    try:
        return first.python.environment == second.python.environment
    except Failure:  # The Python was not found. A step that needs it will report that.
        return False


def _validate_profile(project: Project) -> None:
    layout = project.layout
    name = layout.profile.value
    if not layout.variant and name in project.config.variants:
        message = f"this variant and `--profile {name}` would both build into {layout.output_dir}."
        raise project.invalid(f"variants.{name}", message, "Rename the variant.")


def _validate_helpers(project: Project) -> None:
    helpers = project.scope.helpers
    for code in project.source_sets:
        for name in code.table.uses:
            if name in helpers:
                continue
            fix = f"Add a [helpers.{name}] table."
            if close := difflib.get_close_matches(name, helpers, n=1):
                fix = f"Did you mean {close[0]}?"
            raise code.invalid("uses", f"there is no helper named {name}.", fix)
    if cycle := find_cycle({name: helper.table.uses for name, helper in helpers.items()}):
        message = f"the helpers use each other in a cycle: {', '.join(reversed(cycle))}."
        raise helpers[cycle[0]].invalid("uses", message, "Merge these helpers into one.")


def _validate_generators(project: Project, libraries: Mapping[Path, Library]) -> None:
    makers = {path: f"[ops.{library.name}]" for path, library in libraries.items()}
    for name, generator in project.generators.items():
        for output in generator.outputs:
            if other := makers.get(output.path):
                raise generator.invalid("outputs", f"{other} also writes {output.path}.")
            makers[output.path] = f"[generate.{name}]"


def _validate_tensorflow(project: Project) -> None:
    cuda, tree, venv = project.config.cuda, project.tree, project.python.venv
    if cuda.enabled and tree and not cuda.compute_capabilities:
        message = "a CUDA build of a tree needs cuda.compute_capabilities."
        raise project.invalid("cuda.enabled", message, 'List your GPUs, as in ["8.0", "9.0"].')
    if tree and not project.clone and (defect := tree.defect()):
        message = f"{tree.root} is not a TensorFlow source tree: {defect}."
        raise project.invalid("tensorflow.source", message)
    if venv and venv.is_foreign and not venv.exists:
        message = f"{venv.folder} is not empty, and is not a working venv."
        raise project.invalid("tensorflow.venv", message, "Choose a new or empty folder.")


def _validate_python_files(library: Library, project: Project, world: World) -> None:
    for key, text in library.table.python_files.items():
        path = project.layout.path(text)
        if not (world.is_file(path) or path in project.scope.generated):
            raise library.invalid(key, f"there is no file {path}.", f"Correct the path in `{key}`.")


def _validate_workspace(library: TargetLibrary, world: World, *, has_tree: bool) -> None:
    if library.has_own_workspace:
        if not any(world.is_file(library.workspace / name) for name in WORKSPACE_FILES):
            raise library.invalid("workspace", f"{library.workspace} is not a Bazel workspace.")
    elif not has_tree:
        fix = "Set tensorflow.source or the op's `workspace`, or give the op `sources`."
        raise library.invalid("target", "there is no workspace to build the target in.", fix)


def _validate_outputs(library: LoadableLibrary, makers: dict[Path, Library]) -> None:
    """Check a library's output paths, and add them to `makers`, which maps paths to libraries."""
    if not library.path.name or library.path == library.layout.compile_commands:
        fix = "Set `output` to the path of a file that ends in .so."
        raise library.invalid("output", f"{library.path} cannot be the library's path.", fix)
    package, dot, _ = library.module_name.partition(".")
    if dot and not library.package_dir:
        message = f"there is no package {package} in {library.layout.root}, or in its src/."
        raise library.invalid("module", message, f"Create {package}/__init__.py, or fix the name.")
    for output in library.outputs:
        other = makers.setdefault(output.path, library)
        if other is not library:
            key = "output" if output.path == library.path else "module"
            message = f"{other.name} also writes {output.path}."
            raise library.invalid(key, message, f"Set `{key}` for one of the two libraries.")
