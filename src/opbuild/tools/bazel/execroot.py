"""A mirror of Bazel's execution root, for running its actions without writing to `bazel-out`.

The commands run there unchanged, so any path that ends up in an output is the same as with Bazel.
"""

from collections.abc import Collection
from pathlib import Path

from opbuild.engine import disk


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
