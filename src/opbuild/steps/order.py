"""Order-only dependencies. A dependency whose result a step uses is in that step's `needs`."""

from opbuild.engine.graph import Order
from opbuild.steps.lock_check import InstalledLockedCheck, LockCheck
from opbuild.steps.ops.clean import CleanStep
from opbuild.steps.ops.compile_commands import CompileCommandsStep
from opbuild.steps.ops.generate import GeneratedFolderStep, GenerateStep
from opbuild.steps.ops.repositories import FetchRepositoriesStep
from opbuild.steps.ops.sources import HelperStep, SourcesStep
from opbuild.steps.ops.target import TargetStep
from opbuild.steps.ops.xla_bridge import XlaBridgeStep
from opbuild.steps.preflight import InstalledHasXlaCheck, MachineCheck, Preflight, ToolkitCheck
from opbuild.steps.proof.bench import BenchStep
from opbuild.steps.proof.check import CheckerStep
from opbuild.steps.proof.gradient import GradientStep
from opbuild.steps.proof.test import TestStep
from opbuild.steps.proof.verify import ClashCheck, VerifyStep
from opbuild.steps.tensorflow.environment import EnvironmentStep
from opbuild.steps.tensorflow.inspection import TensorFlowStep
from opbuild.steps.tensorflow.install import InstallStep
from opbuild.steps.tensorflow.packages import FetchPackagesStep
from opbuild.steps.tensorflow.prerequisites import CudnnStep, PythonHeadersCheck
from opbuild.steps.tensorflow.wheel import LastWheel, WheelCurrentCheck
from opbuild.steps.toolchain.op_tools import PkgConfigStep, SanitizerStep
from opbuild.steps.toolchain.source import SourceStep
from opbuild.steps.toolchain.tool import Tool
from opbuild.steps.workspace_checks import InstalledCheck, TreeFlagsStep, WorkspaceCheck

# These run first, so that a problem fails the run in seconds and not after hours of compiling.
_QUICK = (
    Preflight,
    LastWheel,
    Tool,
    PkgConfigStep,
    SanitizerStep,
    PythonHeadersCheck,
    TreeFlagsStep,
    WorkspaceCheck,
    ToolkitCheck,
    CudnnStep,
    LockCheck,
)

COMES_AFTER: Order = {
    SourceStep: (MachineCheck, LastWheel),
    Tool: (Preflight, LastWheel),
    PkgConfigStep: (Preflight,),
    PythonHeadersCheck: (Preflight,),
    LockCheck: (Preflight, LastWheel),
    CleanStep: _QUICK,
    EnvironmentStep: (*_QUICK, CleanStep),
    TensorFlowStep: (*_QUICK, CleanStep),
    WheelCurrentCheck: (EnvironmentStep,),
    InstallStep: (WheelCurrentCheck, FetchPackagesStep),
    FetchRepositoriesStep: _QUICK,
    GeneratedFolderStep: (*_QUICK, CleanStep),
    GenerateStep: (InstalledLockedCheck,),
    HelperStep: (InstalledLockedCheck, InstalledHasXlaCheck, GenerateStep),
    SourcesStep: (InstalledLockedCheck, InstalledHasXlaCheck, GenerateStep),
    TargetStep: (InstalledLockedCheck, InstalledHasXlaCheck, InstalledCheck, GenerateStep),
    XlaBridgeStep: (InstalledLockedCheck,),
    CompileCommandsStep: (InstalledLockedCheck, GenerateStep),
    VerifyStep: (InstalledLockedCheck,),
    ClashCheck: (VerifyStep,),
    # These may import any library's module. By waiting for `ClashCheck`, they come after every
    # verify step, and still run if another library has failed.
    GradientStep: (ClashCheck,),
    CheckerStep: (ClashCheck,),
    BenchStep: (ClashCheck,),
    TestStep: (ClashCheck,),
}
"""A node of a key's class waits for every node in the run whose class is listed for that key."""

SERIAL_ACROSS_VARIANTS = (CleanStep, GenerateStep, TargetStep, FetchRepositoriesStep)
"""If two variants share a Bazel workspace or a generated file, these steps of the later variant
wait until the earlier variant has finished."""

RUNS_ALONE = (BenchStep,)
"""These run last and one at a time, even across variants. No node may depend on them."""
