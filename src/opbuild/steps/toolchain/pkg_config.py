"""`pkg-config:PACKAGE`: a package's flags, so that later runs know them without asking."""

from opbuild.engine.context import Context
from opbuild.engine.job import Job
from opbuild.engine.key import Key
from opbuild.engine.node import Discovered, Outcome
from opbuild.engine.process import Run
from opbuild.engine.runner import query
from opbuild.engine.step import Step
from opbuild.engine.world import World
from opbuild.tools.cxx.pkg_config import VARIABLES, PackageFlags, PkgConfig


class PkgConfigStep(Step[PackageFlags]):
    result_type = PackageFlags
    is_bookkeeping = True

    def __init__(self, package: str) -> None:
        super().__init__(f"pkg-config:{package}")
        self._package = package

    def key(self, context: Context) -> Key:
        world = context.world
        key = Key()
        key.add_variables(world.variables(VARIABLES))
        key.add_files(world.files([PkgConfig.find(world).program]))
        return key

    def run(self, job: Job) -> Outcome[PackageFlags]:
        return self._ask(job.world, job.run)

    def preview(self, context: Context) -> Outcome[PackageFlags]:
        return self._ask(context.world, query)

    def _ask(self, world: World, run: Run) -> Outcome[PackageFlags]:
        """Return the flags. A package may require any other, so every .pc file is an input."""
        tool = PkgConfig.find(world)
        flags = tool.flags(self._package, run)
        read: list[str] = []
        for folder in tool.search_path(run):
            read += [f"{folder}/", *map(str, world.glob("*.pc", folder))]
        return Outcome(flags, Discovered(read))
