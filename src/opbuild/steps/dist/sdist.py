"""`sdist:pack` makes the sdist, and `sdist` copies it to the output folder once it is proven."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from opbuild.engine.api import (
    Context,
    Gate,
    Job,
    Key,
    Node,
    Outcome,
    Output,
    Step,
    UncachedStep,
    digest_of,
)
from opbuild.model import Code, Failure
from opbuild.model.report import SdistReport
from opbuild.project import carried_backend, packaging
from opbuild.project.build_inputs import BuildInputs
from opbuild.project.shipping_rule import Reason
from opbuild.steps.dist.assemble import AssembleStep
from opbuild.steps.dist.backend import BackendStep
from opbuild.steps.dist.origins import find_origins
from opbuild.steps.dist.sdist_contents import SdistContents
from opbuild.steps.preflight import Preflight
from opbuild.tools.python import sdist_file
from opbuild.tools.python.build_backend import BuildSystem
from opbuild.tools.python.own_tools import PackagingTools, build_time
from opbuild.tools.python.sdist_file import METADATA, Member, Sdist
from opbuild.tools.python.unpacked_wheel import UnpackedWheel


class SdistCheck(Preflight):
    """Checks, before anything is built, that the files which the config names can be shipped."""

    def __init__(self, find_inputs: Callable[[], BuildInputs]) -> None:
        super().__init__("preflight:sdist")
        self._find_inputs = find_inputs

    def evaluate(self, context: Context) -> Outcome[None]:
        SdistContents(self._find_inputs()).require_needed()
        return Outcome(None)


@dataclass(frozen=True)
class Packed:
    path: Path
    members: tuple[str, ...]
    left_out: dict[str, Reason]
    """The reason for each file that was left out, by its path in the project."""
    wheel_members: tuple[str, ...]
    """The members of the wheel of ops that are copies of the project's files."""


class PackSdistStep(UncachedStep[Packed]):
    """Makes the sdist. It stays in the state folder until a wheel has been built from it."""

    result_type = Packed

    def __init__(
        self,
        assemble: AssembleStep,
        backend: BackendStep | None,
        find_inputs: Callable[[], BuildInputs],
        out_dir: Path,
        proofs: Sequence[Node[Any]],
    ) -> None:
        """`backend` is None if opbuild packs the project's Python code itself."""
        super().__init__("sdist:pack", [assemble, backend, *proofs])
        self.assemble = assemble
        self.backend = backend
        self.find_inputs = find_inputs
        self._out_dir = out_dir

    def run(self, job: Job) -> Outcome[Packed]:
        contents = SdistContents(self.find_inputs())
        rule = contents.rule
        with job.scratch() as unpacked, job.scratch() as scratch:
            tools = PackagingTools(job.world, job.run)
            wheel = UnpackedWheel(tools.unpack(job.result(self.assemble).path, unpacked))
            metadata = (wheel.folder / wheel.info / "METADATA").read_bytes()
            packages = wheel.packages
            started_ns = job.state.filesystem_time_ns()
            copied = _copied_files(wheel, contents, started_ns)
            sdist = Sdist(wheel.info.removesuffix(".dist-info"), {METADATA: Member(metadata)})
            system: BuildSystem | None = None
            if self.backend:
                backend = self.backend.backend(job)
                system = backend.system
                _require_no_unpacked_copy(job.world.path(sdist.top), system)
                sdist = Sdist.read(backend.build_sdist(scratch))

        # A backend may leave a file out of its sdist that it puts into its wheel.
        contents.inputs.optional.update(path for paths in copied.values() for path in paths)
        left_out = contents.complete(sdist, started_ns, metadata, packages)
        declared = packaging.declared_system(job.world)
        if not declared or declared.backend != packaging.OWN_BACKEND:
            sdist.members |= carried_backend.members(packaging.pyproject(job.world).parse(), system)
        Gate().check(_published(self._out_dir / sdist.file_name))

        path = rule.layout.dist_dir / sdist.file_name
        sdist.write(path, int(build_time(job.world)))
        job.note("\n".join(f"packed {name}" for name in sdist.files))
        for notice in contents.notices(left_out):
            job.announce(notice)
        reasons = {job.world.name(file): why for file, why in sorted(left_out.items())}
        return Outcome(Packed(path, tuple(sdist.files), reasons, tuple(copied)), outputs=[path])


def _copied_files(
    wheel: UnpackedWheel, contents: SdistContents, now_ns: int
) -> dict[str, list[Path]]:
    """Map each member of the wheel of ops that is a copy of a user's file to that file."""
    rule = contents.rule
    origins = find_origins(wheel.folder, wheel.members(), rule.layout, now_ns)
    refused = rule.left_out({path for paths in origins.values() for path in paths})
    copied = {}
    for name, paths in origins.items():
        if own := [path for path in paths if path not in refused and path not in rule.built]:
            copied[name] = own
    return copied


def _require_no_unpacked_copy(folder: Path, system: BuildSystem) -> None:
    if system.backend.startswith("setuptools.") and folder.exists():
        message = f"setuptools would make the sdist in {folder}, and then delete that folder."
        raise Failure.of(Code.FILE_IN_THE_WAY, message, "Move the folder out of the project.")


def _published(path: Path) -> Output:
    return Output(path, sdist_file.is_ours, "Move the file, or choose another folder with --out.")


class PublishSdistStep(Step[SdistReport]):
    result_type = SdistReport

    def __init__(self, pack: PackSdistStep, proofs: Sequence[Node[Any]], out_dir: Path) -> None:
        super().__init__("sdist", [pack, *proofs])
        self._pack = pack
        self._out_dir = out_dir

    def key(self, context: Context) -> Key:
        packed = context.result(self._pack)
        key = Key()
        key.add("sdist", context.world.digest(packed.path), "the sdist")
        key.add("left_out", digest_of(list(packed.left_out)), "the list of omitted files")
        key.add("out", self._out_dir, label="the folder")
        return key

    def run(self, job: Job) -> Outcome[SdistReport]:
        packed = job.result(self._pack)
        path = self._out_dir / packed.path.name
        Gate().copy(packed.path, _published(path))  # Not in the ledger, so `clean` leaves it.
        return Outcome(SdistReport(path, packed.members, tuple(packed.left_out)), outputs=[path])
