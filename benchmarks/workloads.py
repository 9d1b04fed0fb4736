"""The libraries that are built. Each has one file in which a number can be changed."""

from dataclasses import dataclass

from support import ops
from support.toolbox import REPOSITORY

NUMBER = "NUMBER_TO_EDIT"


@dataclass(frozen=True)
class Workload:
    files: dict[str, str]

    @property
    def sources(self):
        return sorted(name for name in self.files if name.endswith(".cc"))

    def write(self, folder, number, *, edit_only=False):
        folder.mkdir(exist_ok=True)
        for name, text in self.files.items():
            if NUMBER in text or not edit_only:
                (folder / name).write_text(text.replace(NUMBER, str(number)))


_example = {p.name: p.read_text() for p in (REPOSITORY / "examples/resampler/ops").iterdir()}
ONE_FILE = Workload({"op.cc": ops.scale_op("Scale", NUMBER)})
RESAMPLER = Workload(
    {name: text.replace("(20 +", f"({NUMBER} +") for name, text in _example.items()}
)
TEN_FILES = Workload({f"op{n}.cc": ops.scale_op(f"Scale{n}", n or NUMBER) for n in range(10)})
