"""How `status` and a no-op grow with the number of libraries.

Each library is a real, verified op. They share one object with TensorFlow's headers in it, and
each adds a source that names its op, since 200 such compiles would take half an hour.
"""

from functools import partial

from benchmarks.measure import QUICK_RUNS, in_turn, opbuild, settle, user_project
from support import ops
from support.toolbox import OLD, call

FEW = 20
MANY = 200
SHARED = (
    ops.PRELUDE
    + ops.kernel_class()
    + """
const char* OpName();
static const int registered = [] {
  OpRegistry::Global()->Register([](OpRegistrationData* data) {
    OpDefBuilder op(OpName());
    return op.Input("x: float").Output("y: float").SetShapeFn(SameShape).Finalize(data);
  });
  kernel_factory::OpKernelRegistrar(
      KernelDefBuilder(OpName()).Device(DEVICE_CPU).Build(), "Scale",
      [](OpKernelConstruction* c) -> OpKernel* { return new Scale(c); });
  return 0;
}();
"""
)


def run(base, runs):
    """Print the time of `status` and of a no-op, with few libraries and with many."""
    (base / "shared.cc").write_text(SHARED)
    flags = [f"-I{OLD.folder}/include", "-std=c++14", "-D_GLIBCXX_USE_CXX11_ABI=0", "-DNDEBUG"]
    call("g++", "-c", "-fPIC", *flags, "shared.cc", cwd=base)
    small = _built_project(base, FEW)
    large = _built_project(base, MANY)
    for command in ("status", "all"):
        times = in_turn(
            QUICK_RUNS, few=partial(opbuild, small, command), many=partial(opbuild, large, command)
        )
        few, many = times["few"], times["many"]
        print(
            f"{command:<7} {FEW} libraries {few:.2f} s, {MANY} libraries {many:.2f} s: "
            f"{many / few:.1f}x the time for {MANY // FEW}x the libraries",
            flush=True,
        )


def _built_project(base, count):
    """Return a project with this many libraries, in which there is nothing left to do."""
    project = user_project(base, f"project-{count}")
    tables = []
    for n in range(count):
        source = f'#include <map>\n#include <string>\nconst char* OpName() {{ return "Op{n}"; }}'
        project.write(f"ops/{n}/op.cc", source)
        tables.append(f'[ops.Op{n}]\nsources = ["ops/{n}/*.cc"]\nlinkopts = ["{base}/shared.o"]')
    project.configure(OLD, "\n".join(tables))
    opbuild(project, "all")
    settle(project)
    return project
