"""Ops as people lay them out."""

import pytest

from support import ops
from support.toolbox import NEW, OLD

pytestmark = [pytest.mark.full, pytest.mark.tensorflow]

CHECKS = """
#include <omp.h>
#include "third_party/eigen3/Eigen/Core"
#include "public/version.h"
#if TF_MAJOR_VERSION != 2 || TF_MINOR_VERSION < 5
#error the version macros are missing
#endif
float Factor() { return omp_get_max_threads() > 0 ? FACTOR : 0; }
"""
TABLE = """
sources = ["{name}.cc", "shared/*.cc"]
include_dirs = ["{{tf_include}}/tensorflow/core"]
defines = ["FACTOR={factor}"]
copts = ["-fopenmp", "-O0"]
output = "pkg/_{name}_ops.so"
module = "{name}_ops"
"""


def test_shared_sources_openmp_old_includes_and_another_tensorflow(project):
    project.write("shared/factor.cc", CHECKS)
    tables = ""
    for name, factor in (("one", 1), ("two", 2)):
        project.write(f"{name}.cc", ops.scale_op(name.title(), "Factor()", "float Factor();\n"))
        tables += f"[ops.{name}]" + TABLE.format(name=name, factor=factor)
    project.configure(NEW, tables)

    assert project.opbuild("all").document["findings"] == []
    assert (project.root / "pkg/_two_ops.so").exists()
    code = "from one_ops import one; from two_ops import two; print(float(one(1.)), float(two(1.)))"
    assert project.evaluate(code) == "1.0 2.0"

    assert project.opbuild("op", "one", "--python", OLD.python).compiles == ["factor.cc", "one.cc"]
    back = project.opbuild("all")
    assert (back.ran, back.calls) == ([], [])
