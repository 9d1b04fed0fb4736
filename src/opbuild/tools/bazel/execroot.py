"""A mirror of Bazel's execution root, in which its commands write nothing into `bazel-out`.

The commands run there word for word, so even a name that reaches an output is Bazel's.
"""

from collections.abc import Collection
from pathlib import Path

from opbuild.engine import disk


def mirror(execroot: Path, folder: Path, inputs: Collection[str], outputs: Collection[str]) -> None:
    """Fill an empty folder with links to the execution root, and leave room for the outputs.

    The folders on the way to an output are real ones. Of the files in them only the inputs are
    linked, since a compiler may write more files beside an output than the action declares.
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
