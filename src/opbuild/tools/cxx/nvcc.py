"""The CUDA toolkit, and its compiler's way with flags."""

import os
import re
import shlex
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from opbuild.engine.process import Command, Run
from opbuild.model.errors import Failure
from opbuild.model.findings import Code

SUFFIXES = (".cu", ".cu.cc")
ENVIRONMENT = ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS")
_UNDERSTOOD = re.compile(r"-[DUI].+|-O\d|-std=c\+\+\d+|-g|-w")
_RUNTIME = ("-lcudart_static", "-ldl", "-lrt", "-lpthread")


@dataclass(frozen=True)
class Toolkit:
    home: Path

    @classmethod
    def find(cls, configured: Path | None) -> "Toolkit":
        on_path = shutil.which("nvcc")
        defaults = [os.environ.get("CUDA_HOME"), on_path and Path(on_path).resolve().parents[1]]
        homes = [configured] if configured else [*filter(None, defaults), "/usr/local/cuda"]
        found = [toolkit for home in homes if (toolkit := cls(Path(home))).nvcc.is_file()]
        if found:  # The nvcc on PATH may be a script, with no toolkit around it.
            return max(found, key=lambda toolkit: toolkit.include_dir.joinpath("cuda.h").exists())
        raise Failure.of(
            Code.TOOL_MISSING,
            f"There is no bin/nvcc in {configured}." if configured else "There is no nvcc here.",
            "Install a CUDA toolkit of the wheel's major version, and set cuda.path to it.",
        )

    @property
    def nvcc(self) -> Path:
        return self.home / "bin/nvcc"

    @property
    def programs(self) -> list[Path]:
        return [self.home / name for name in ("bin/nvcc", "bin/ptxas", "nvvm/bin/cicc")]

    @property
    def include_dir(self) -> Path:
        return self._holding("include", "cuda_runtime.h")

    @property
    def link_flags(self) -> list[str]:
        """These go before TensorFlow's: a CUDA wheel exports a runtime too, and the first wins."""
        return [f"-L{self._holding('lib*', 'libcudart_static.a')}", *_RUNTIME]

    def _holding(self, folder: str, name: str) -> Path:
        patterns = (f"{folder}/{name}", f"targets/*/{folder}/{name}", f"{folder}/*/{name}")
        found = (path.parent for pattern in patterns for path in sorted(self.home.glob(pattern)))
        return next(found, self.home / folder.rstrip("*"))


def read_version(toolkit: Toolkit, run: Run) -> str:
    done = run(Command([toolkit.nvcc, "--version"]))
    if match := re.search(r"release (\d+\.\d+)", done.output):
        return match[1]
    message = f"{toolkit.nvcc} does not run as nvcc."
    raise Failure.of(Code.TOOL_MISSING, message, "Correct cuda.path.", done.output[-500:])


def read_architectures(toolkit: Toolkit, run: Run) -> tuple[str, ...]:
    listing = run(Command([toolkit.nvcc, "--list-gpu-arch"])).output
    return tuple(re.findall(r"^compute_(\w+)", listing, re.MULTILINE))


def architecture(capability: str) -> str:
    """8.0, sm_80 and compute_80 all give 80."""
    return capability.rpartition("_")[2].replace(".", "")


def flags(host_flags: Sequence[str], host_compiler: str, capabilities: Sequence[str]) -> list[str]:
    """As in TensorFlow's own build, 8.0 and compute_80 embed PTX too, and sm_80 does not."""
    targets = []
    for capability in capabilities:
        number = architecture(capability)
        kinds = ["sm"] if capability.startswith("sm_") else ["sm", "compute"]
        targets += [f"-gencode=arch=compute_{number},code={kind}_{number}" for kind in kinds]
    own = ["-x", "cu", "-ccbin", host_compiler, "--expt-relaxed-constexpr", *targets]
    return [*own, *map(_forward, host_flags)]


def reproducible_flags(seed: str, version: str) -> list[str]:
    """Else its process id and the source's absolute path go into the names of symbols.

    `seed` must differ between the sources of a library, and be safe in nvcc's shell commands.
    """
    has_seed = tuple(map(int, version.split("."))) >= (12, 9)
    return [
        "--objdir-as-tempdir",
        f"-Xcudafe=--orig_src_path_name={seed}",
        f"-Xcicc=--orig_src_path_name,{seed}",
        *([f"--frandom-seed=seed-{seed}"] if has_seed else ()),
    ]


def _forward(flag: str) -> str:
    """nvcc splits a value at commas, and hands the host compiler's flags to a shell."""
    plain = _UNDERSTOOD.fullmatch(flag) and shlex.quote(flag) == flag and "," not in flag
    if plain:
        return flag
    return "-Xcompiler=" + re.sub(r'([\\,"])', r"\\\1", shlex.quote(flag))
