"""A mirror of Bazel's execution root, for running its actions without writing to `bazel-out`.

The commands run there unchanged, so any path that ends up in an output is the same as with Bazel.
"""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from opbuild.engine import disk
from opbuild.engine.api import World
from opbuild.tools.bazel.actions import Action
from opbuild.tools.cxx import includes, probes


def mirror(execroot: Path, folder: Path, inputs: Collection[str], outputs: Collection[str]) -> None:
    """Fill an empty folder with symlinks into the execution root, except for the outputs.

    An output's parent folders are real folders. In them, only the files that are inputs are linked,
    because a compiler may write undeclared files next to its output.
    """
    real_folders = {parent for output in outputs for parent in Path(output).parents}
    for real in sorted(real_folders):
        (folder / real).mkdir(exist_ok=True)
        for original in (execroot / real).iterdir():
            name = real / original.name
            if name in real_folders or str(name) in outputs:
                continue
            if real == Path() or str(name) in inputs or original.is_dir():
                disk.link(folder / name, original)


def hidden_file(action: Action, read: Sequence[str], execroot: Path, world: World) -> str | None:
    """Return a file that the action refers to but does not declare, so a sandbox would hide it.

    Arguments and `__has_include` tests are searched. `read` lists the files in the depfile.
    """
    declared = {*action.inputs, *read}
    named = re.split("[=,]", ",".join(action.arguments[1:]))  # A path may be in -Wl,-Map=lib.map.
    for name in map(os.path.normpath, [*named, *_probed(action, read, execroot, world)]):
        if name in declared or name.startswith(("/", "bazel-out/")):
            continue
        if (execroot / name).is_file():
            return name
    return None


def _probed(action: Action, read: Sequence[str], execroot: Path, world: World) -> Iterator[str]:
    """Yield each path in the execution root that a header's `__has_include` may test."""
    search_path = includes.search_path(action.arguments, (), execroot, world)
    headers = [execroot / name for name in read if not name.startswith("/")]
    texts = {header: world.text(header) for header in headers}
    folders = [str(header.parent) for header, text in texts.items() if probes.has_any(text)]
    for name in probes.Probes.of(texts.values(), action.arguments).probed:
        for folder in [*folders, *search_path]:
            yield f"{folder}/{name}".removeprefix(f"{execroot}/")
