"""The libraries that are built. Each has one file in which a number can be changed."""

from dataclasses import dataclass

from support import ops
from support.toolbox import REPOSITORY

NUMBER = "NUMBER_TO_EDIT"


@dataclass(frozen=True)
class Workload:
    """A library's files by name. NUMBER stands in their text where an edit is made."""

    files: dict[str, str]

    @property
    def sources(self):
        return sorted(name for name in self.files if name.endswith(".cc"))

    def write(self, folder, number, *, edit_only=False):
        """Write the files with a number filled in; with `edit_only`, just those that hold it."""
        folder.mkdir(exist_ok=True)
        for name, text in self.files.items():
            if NUMBER in text or not edit_only:
                (folder / name).write_text(text.replace(NUMBER, str(number)))


def _resampler():
    files = {}
    for path in (REPOSITORY / "examples/resampler/ops").iterdir():
        files[path.name] = path.read_text().replace("(20 +", f"({NUMBER} +")
    return Workload(files)


def _twelve_files():
    files = {"op0.cc": ops.scale_op("Scale0", NUMBER)}
    for n in range(1, 12):
        files[f"op{n}.cc"] = ops.scale_op(f"Scale{n}", n)
    return Workload(files)


def _leaky_relu():
    files = {}
    for path in (REPOSITORY / "examples/leaky_relu/ops").iterdir():
        files[path.name] = path.read_text().replace("slope * x[i];\n}", f"{NUMBER} * x[i];\n}}")
    return Workload(files)


ONE_FILE = Workload({"op.cc": ops.scale_op("Scale", NUMBER)})
RESAMPLER = _resampler()
TWELVE_FILES = _twelve_files()
LEAKY_RELU = _leaky_relu()
