"""Finding the CUDA toolkit, and building the command line of its compiler, nvcc."""

import re
import shlex
import string
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from opbuild.engine.api import Command, Run, World
from opbuild.model import Code, Failure, tail
from opbuild.model.facts import GpuCode

VARIABLES = "NVCC_(PREPEND|APPEND)_FLAGS"
"""A regular expression for the environment variables that affect nvcc's output."""

DEVICE_LINK = ("--device-link", "-Xcompiler=-fPIC", "--objdir-as-tempdir")
DEVICE_RUNTIME = "-lcudadevrt"
"""The library that relocatable device code needs in order to launch kernels from the GPU."""

_RELOCATABLE = re.compile(r"(^| )(-(rdc|-relocatable-device-code)[= ]true|-dc|--device-c)( |$)")
_THREADS = re.compile(r"(-t|--threads)=?\d*")
_ARCHITECTURE = re.compile(r"-(gencode|arch|code|-generate-code|-gpu-architecture)")
_TAKES_A_VALUE = re.compile(rf"{_ARCHITECTURE.pattern}|-Xnvlink")
_FOR_DEVICE_LINK = re.compile(rf"{_TAKES_A_VALUE.pattern}|-(dlto|G)$")
_ACCEPTED_BY_NVCC = re.compile(r"-[DUI].+|-O\d|-std=c\+\+\d+|-g|-w")
_RUNTIME = ("-lcudart_static", "-ldl", "-lrt", "-lpthread")
_FIRST_WITH_RANDOM_SEED = (12, 9)


@dataclass(frozen=True)
class Toolkit:
    home: Path
    include_dir: Path
    lib_dir: Path

    @classmethod
    def find(cls, configured: Path | None, world: World) -> "Toolkit":
        """Return the configured toolkit, or search the usual places and prefer a complete one."""
        toolkits = []
        for home in _homes(configured, world):
            if world.is_file(home / "bin/nvcc"):
                include_dir = _folder_containing(home, "include", "cuda_runtime.h", world)
                lib_dir = _folder_containing(home, "lib*", "libcudart_static.a", world)
                toolkits.append(cls(home, include_dir, lib_dir))
        for toolkit in toolkits:  # The nvcc on PATH may be a script outside any toolkit.
            if world.exists(toolkit.include_dir / "cuda.h"):
                return toolkit
        if toolkits:
            return toolkits[0]
        message = "The CUDA compiler, nvcc, was not found."
        if configured:
            message = f"There is no bin/nvcc in {configured}."
        fix = "Install the major CUDA version that TensorFlow uses, and set cuda.path to it."
        raise Failure.of(Code.TOOL_MISSING, message, fix)

    @property
    def nvcc(self) -> Path:
        return self.home / "bin/nvcc"

    @property
    def programs(self) -> list[Path]:
        return [self.home / name for name in ("bin/nvcc", "bin/ptxas", "nvvm/bin/cicc")]

    def include_dirs(self, world: World) -> list[Path]:
        """Return the folders that nvcc searches by itself. CUDA 13 keeps Thrust in a subfolder."""
        return [self.include_dir, *filter(world.exists, [self.include_dir / "cccl"])]

    @property
    def link_flags(self) -> list[str]:
        """Put these flags first, or the CUDA runtime that TensorFlow exports is linked instead."""
        return [f"-L{self.lib_dir}", *_RUNTIME]


def _homes(configured: Path | None, world: World) -> list[Path]:
    if configured:
        return [configured]
    homes = []
    if given := world.variable("CUDA_HOME"):
        homes.append(Path(given))
    if on_path := world.which("nvcc"):
        homes.append(world.resolve(on_path).parents[1])
    return [*homes, Path("/usr/local/cuda")]


def _folder_containing(home: Path, folder: str, name: str, world: World) -> Path:
    """Return the toolkit folder that contains `name`, in NVIDIA's, conda's or Debian's layout."""
    for pattern in (f"{folder}/{name}", f"targets/*/{folder}/{name}", f"{folder}/*/{name}"):
        if found := world.glob(pattern, home):
            return found[0].parent
    return home / folder.rstrip("*")


def read_version(toolkit: Toolkit, run: Run) -> str:
    done = run(Command([toolkit.nvcc, "--version"]))
    if match := re.search(r"release (\d+\.\d+)", done.output):
        return match[1]
    message = f"`{toolkit.nvcc} --version` did not print a CUDA version."
    raise Failure.of(Code.TOOL_MISSING, message, "Correct cuda.path.", tail(done.output))


def read_architectures(toolkit: Toolkit, run: Run) -> tuple[str, ...]:
    """Return the GPU architectures that the toolkit can compile for, such as 80."""
    listing = run(Command([toolkit.nvcc, "--list-gpu-arch"])).output
    return tuple(re.findall(r"^compute_(\w+)", listing, re.MULTILINE))


def architecture(capability: str) -> str:
    """Return a compute capability's number: 8.0, sm_80 and compute_80 all give 80."""
    return capability.rpartition("_")[2].replace(".", "")


def flags(host_flags: Sequence[str], host_compiler: str, capabilities: Sequence[str]) -> list[str]:
    """Return nvcc's flags for a compile."""
    target = target_flags(host_compiler, capabilities)
    return ["-x", "cu", *target, *map(forward, host_flags)]


def gpu_code(capability: str) -> list[GpuCode]:
    """Return the kinds of GPU code that are compiled for a compute capability.

    As in TensorFlow, "sm_80" gives only machine code. "8.0" and "compute_80" give PTX too.
    """
    name = architecture(capability)
    digits = name.rstrip(string.ascii_letters)
    kinds = (False,) if capability.startswith("sm_") else (False, True)
    return [GpuCode(int(digits), is_ptx, name.removeprefix(digits)) for is_ptx in kinds]


def target_flags(host_compiler: str, capabilities: Sequence[str]) -> list[str]:
    """Return the flags that select the host compiler and the GPUs."""
    own = ["-ccbin", host_compiler, "--expt-relaxed-constexpr"]
    for capability in capabilities:
        virtual = f"compute_{architecture(capability)}"
        own += [f"-gencode=arch={virtual},code={code}" for code in gpu_code(capability)]
    return own


def is_relocatable(nvcc_flags: Sequence[str]) -> bool:
    """Return whether the flags ask for relocatable device code, which needs a device link."""
    return bool(_RELOCATABLE.search(" ".join(nvcc_flags)))


def architecture_list_flags(capabilities: Sequence[str]) -> list[str]:
    """Return flags that make code see these architectures, whichever are being compiled.

    Thrust and CUB put that list in their symbols' names, so all of a library's files must agree.
    """
    numbers = sorted({gpu_code(capability)[0].capability * 10 for capability in capabilities})
    macro = "__CUDA_ARCH_LIST__"
    return [f"-Xcompiler=-U{macro}", forward(f"-D{macro}={','.join(map(str, numbers))}")]


def sets_architectures(nvcc_flags: Sequence[str]) -> bool:
    return any(map(_ARCHITECTURE.match, nvcc_flags))


def sets_threads(nvcc_flags: Sequence[str]) -> bool:
    return any(map(_THREADS.fullmatch, nvcc_flags))


def for_device_link(nvcc_flags: Sequence[str]) -> list[str]:
    """Return the user's nvcc flags that the device link needs too, with their values."""
    kept = []
    for previous, flag in pairwise(["", *nvcc_flags]):
        if _FOR_DEVICE_LINK.match(flag) or _TAKES_A_VALUE.fullmatch(previous):
            kept.append(flag)
    return kept


def reproducible_flags(seed: str, version: str) -> list[str]:
    """Return flags that keep nvcc's process ID and the source's path out of symbol names.

    `seed` must be unique for each source in a library, and must not need shell quoting.
    """
    words = [
        "--objdir-as-tempdir",
        f"-Xcudafe=--orig_src_path_name={seed}",
        f"-Xcicc=--orig_src_path_name,{seed}",
    ]
    if tuple(map(int, version.split("."))) >= _FIRST_WITH_RANDOM_SEED:
        words.append(f"--frandom-seed=seed-{seed}")
    return words


def forward(flag: str) -> str:
    """Escape a host compiler flag for nvcc, which splits flags at commas and uses a shell."""
    if _ACCEPTED_BY_NVCC.fullmatch(flag) and shlex.quote(flag) == flag and "," not in flag:
        return flag
    return "-Xcompiler=" + re.sub(r'([\\,"])', r"\\\1", shlex.quote(flag))
