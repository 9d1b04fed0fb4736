"""How `status` and a no-op grow with the number of libraries.

Each library is a real, verified op. They share one object with TensorFlow's headers in it, and
each adds a source that names its op, since 200 such compiles would take half an hour.
"""

import time
from functools import partial

from benchmarks.measure import QUICK_RUNS, in_turn, opbuild, user_project
from support import ops
from support.toolbox import OLD, call

COUNTS = (20, 200)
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
    (base / "shared.cc").write_text(SHARED)
    flags = [f"-I{OLD.folder}/include", "-std=c++14", "-D_GLIBCXX_USE_CXX11_ABI=0", "-DNDEBUG"]
    call("g++", "-c", "-fPIC", *flags, "shared.cc", cwd=base)
    projects = {}
    for count in COUNTS:
        project = projects[count] = user_project(base, f"project-{count}")
        tables = []
        for n in range(count):
            source = (
                f'#include <map>\n#include <string>\nconst char* OpName() {{ return "Op{n}"; }}'
            )
            project.write(f"ops/{n}/op.cc", source)
            tables.append(
                f'[ops.Op{n}]\nsources = ["ops/{n}/*.cc"]\nlinkopts = ["{base}/shared.o"]'
            )
        project.configure(OLD, "\n".join(tables))
        opbuild(project, "all")
        time.sleep(2)
        opbuild(project, "all")
    for command in ("status", "all"):
        actions = {str(n): partial(opbuild, project, command) for n, project in projects.items()}
        few, many = in_turn(QUICK_RUNS, **actions).values()
        print(
            f"{command:<7} {COUNTS[0]} libraries {few:.2f} s, {COUNTS[1]} libraries {many:.2f} s: "
            f"{many / few:.1f}x the time for {COUNTS[1] // COUNTS[0]}x the libraries",
            flush=True,
        )
