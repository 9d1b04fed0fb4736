"""Reloading a generated module in a running Python, after its library was rebuilt."""

import os

import pytest

from support import ops, prebuilt, toolbox
from support.bridge import bridged_project
from support.checkpoint import Checkpoint
from support.live_python import LivePython
from support.project import Project
from support.toolbox import NEW, OLD, OLDEST_PYTHON, call
from support.workspace import offline

pytestmark = pytest.mark.tensorflow

# The tests edit only this file, which compiles in a moment. The ops ask it what to register.
SETTINGS = """
inline const float* Table() {
  static const float table[] = {2};
  return table;
}
float Factor() { return Table()[0]; }
const char* Attribute() { return "unused: int = 1"; }
bool HasGpuKernel() { return true; }
bool HasKernelForAbs() { return false; }
bool HasExtraOp() { return false; }
int Priority() { return 0; }
"""
DECLARATIONS = """
#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/resource_mgr.h"
#include "tensorflow/core/framework/resource_var.h"
float Factor();
const char* Attribute();
bool HasGpuKernel(), HasKernelForAbs(), HasExtraOp();
int Priority();
"""
SCALE = """
namespace {
struct ScaleVariable : OpKernel {
  using OpKernel::OpKernel;
  void Compute(OpKernelContext* c) override {
    core::RefCountPtr<Var> variable;
    OP_REQUIRES_OK(c, LookupResource(c, HandleFromInput(c, 0), &variable));
    c->set_output(0, Tensor(variable->tensor()->flat<float>()(0) * Factor()));
  }
};

bool Register() {
  REGISTER_OP("Scale").Input("x: float").Output("y: float").Attr(Attribute()).SetShapeFn(SameShape);
  REGISTER_KERNEL_BUILDER(Name("Scale").Device(DEVICE_CPU).Priority(Priority()), Scale);
  REGISTER_OP("ScaleVariable").Input("v: resource").Output("y: float")
      .SetShapeFn(shape_inference::ScalarShape);
  REGISTER_KERNEL_BUILDER(Name("ScaleVariable").Device(DEVICE_CPU), ScaleVariable);
  if (HasGpuKernel()) {
    REGISTER_KERNEL_BUILDER(Name("Scale").Device(DEVICE_GPU), Scale);
  }
  if (HasKernelForAbs()) {
    REGISTER_KERNEL_BUILDER(Name("Abs").Device(DEVICE_CPU).Label("mine"), Scale);
  }
  if (HasExtraOp()) {
    REGISTER_OP("Extra").Input("x: float").Output("y: float").SetShapeFn(SameShape);
    REGISTER_KERNEL_BUILDER(Name("Extra").Device(DEVICE_CPU), Scale);
  }
  return true;
}
const bool is_registered = Register();
}
"""
COUNTER = """
namespace {
struct Total : ResourceBase {
  std::string DebugString() const override { return "Total"; }
  float value = 0;
};

struct Count : OpKernel {
  using OpKernel::OpKernel;
  void Compute(OpKernelContext* c) override {
    Total* total;
    OP_REQUIRES_OK(c, c->resource_manager()->LookupOrCreate<Total>(
        "counter", "total", &total, [](Total** made) { *made = new Total; return Status(); }));
    core::ScopedUnref release(total);
    c->set_output(0, Tensor(total->value += Factor()));
  }
};
}
REGISTER_OP("Count").Output("y: float").SetIsStateful().SetShapeFn(shape_inference::ScalarShape);
REGISTER_KERNEL_BUILDER(Name("Count").Device(DEVICE_CPU), Count);
"""
CONFIG = """
[build]
compiler = "{compiler}"

[ops.Scale]
sources = ["scale.cc", "settings.cc"]
copts = ["-O0"]
linkopts = ["-Wl,-z,now"]

[ops.Counter]
sources = ["counter.cc", "settings.cc"]
copts = ["-O0"]
"""
START = """
import importlib, scale, tensorflow as tf
from scale import scale as imported_by_name
variable = tf.Variable(10.0)
traced = tf.function(lambda x: scale.scale(x))
"""
RELOAD = "importlib.reload(scale)"
WORKSPACE = 'load("//:rules.bzl", "tensorflow_flags")\ntensorflow_flags(name = "tf")'
BUILD = """
load("@tf//:flags.bzl", "FLAGS")
load(":rules.bzl", "op")

op(name = "scale", srcs = ["val.cc"], flags = ["{object}", "-Wl,-z,now", "-s"] + FLAGS)
"""


def case(release, compiler, *marks):
    name = f"{release}-{compiler}"
    marks = [*marks, pytest.mark.xdist_group(f"reload-{name}")]
    return pytest.param((release, compiler), id=name, marks=marks)


CASES = [
    case(OLD, "g++"),
    case(NEW, "g++", pytest.mark.full),
    case(NEW, "clang++", pytest.mark.full, pytest.mark.clang),
]


@pytest.fixture(scope="module", params=CASES)
def built(request, tmp_path_factory):
    release, compiler = request.param
    project = Project(tmp_path_factory.mktemp("reload"))
    project.release = release
    project.configure(release, CONFIG.format(compiler=toolbox.compiler(compiler)))
    project.write("settings.cc", SETTINGS)
    project.write("scale.cc", ops.PRELUDE + DECLARATIONS + ops.kernel_class("Factor()") + SCALE)
    project.write("counter.cc", ops.PRELUDE + DECLARATIONS + COUNTER)
    project.opbuild("all")
    with Checkpoint(project) as checkpoint:
        yield checkpoint


@pytest.fixture
def project(built):
    return built.restore()


@pytest.fixture
def python(project):
    """A process that has called the first build, eagerly and in a traced function."""
    with LivePython(project, project.release) as python:
        python.run(START)
        assert factors(python) == {2}
        yield python


def rebuild(project, old, new, library="Scale", status=0):
    project.edit("settings.cc", old, new)
    return project.opbuild("op", library, status=status)


def factors(python):
    """Return what each way of calling the op multiplies by."""
    calls = [
        "scale.scale(1.0)",
        "imported_by_name(1.0)",
        "traced(tf.constant(1.0))",
        "scale.scale_variable(variable.handle) / 10",
    ]
    return set(map(python.number, calls))


def reloaded_factor(python):
    python.run(RELOAD)
    return python.number("scale.scale(1.0)")


def assert_refused(python, reason):
    """Check that a reload fails for this reason, and that the old kernels then fail too."""
    raised = python.attempt(RELOAD).raised
    assert raised.startswith("ImportError")
    assert reason in raised
    assert "restart python" in raised.lower()
    for code in ("imported_by_name(1.0)", "traced(tf.constant(1.0))"):
        assert reason in python.attempt(code).raised


def test_each_rebuild_takes_over(project, python):
    assert python.run(RELOAD).stderr == ""
    assert factors(python) == {2}

    rebuild(project, "{2}", "{3}")
    assert factors(python) == {2}
    assert "Shape functions still come from the first build" in python.run(RELOAD).stderr
    assert factors(python) == {3}

    # With the same size and time, Python takes the last build's bytecode for this one's.
    module = project.root / "build/python/scale.py"
    before = module.stat()
    rebuild(project, "{3}", "{4}")
    assert module.stat().st_size == before.st_size
    os.utime(module, ns=(before.st_atime_ns, before.st_mtime_ns))
    python.run(RELOAD)
    assert factors(python) == {4}
    assert python.number("traced.experimental_get_tracing_count()") == 1

    assert rebuild(project, "{4}", "{2}").states["verify:Scale"] == "restored"
    python.run(RELOAD)
    assert factors(python) == {2}
    assert project.opbuild("op", "Scale").ran == []
    assert not list(project.root.glob("build/.*-tmp"))


def test_a_changed_attribute_is_refused_until_it_is_changed_back(project, python):
    rebuild(project, "int = 1", "int = 7")
    assert_refused(python, "the definition of Scale changed")
    assert python.number("variable") == 10

    rebuild(project, "int = 7", "int = 1")
    python.run(RELOAD)
    assert factors(python) == {2}


def test_a_resource_made_by_the_old_code_is_not_given_to_the_new(project):
    with LivePython(project, project.release) as python:
        python.run("import counter, importlib")
        assert python.number("counter.count()") == 2
        python.run("importlib.reload(counter)")
        assert python.number("counter.count()") == 4

        rebuild(project, "{2}", "{3}", "Counter")
        raised = python.attempt("importlib.reload(counter)").raised
        assert "it defines (anonymous namespace)::Total" in raised
        assert "Restart Python" in python.attempt("counter.count()").raised


@pytest.mark.full
@pytest.mark.download
def test_autoreload_needs_no_asking(project):
    with LivePython(project, project.release, in_ipython=True) as python:
        python.run("%load_ext autoreload\n%autoreload 2")
        python.run(START)
        assert factors(python) == {2}
        for old, new in ((2, 3), (3, 2)):
            rebuild(project, f"{{{old}}}", f"{{{new}}}")
            assert factors(python) == {new}

        # IPython prints the error of a reload once, and runs the cell all the same.
        rebuild(project, "HasGpuKernel() { return true", "HasGpuKernel() { return false")
        assert "no longer has the kernel Scale on GPU" in python.run("pass").stderr
        assert "Restart Python" in python.attempt("scale.scale(1.0)").raised


@pytest.mark.full
def test_a_library_that_failed_verification_is_not_loaded(project, python):
    crash = "static int crash = (__builtin_trap(), 0);\nint Priority"
    rebuild(project, "int Priority", crash, status=3)
    assert_refused(python, "has not passed opbuild's verification")

    rebuild(project, crash, "int Priority")
    python.run(RELOAD)
    assert factors(python) == {2}


@pytest.mark.full
@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("return 0", "return 5", "a kernel of Scale sets its own priority"),
        ("Abs() { return false", "Abs() { return true", "Abs, which it does not define"),
    ],
    ids=["priority", "foreign-op"],
)
def test_a_kernel_whose_rank_would_change_is_refused(project, python, old, new, reason):
    rebuild(project, old, new)
    assert_refused(python, reason)


@pytest.mark.full
def test_an_op_can_be_added_but_not_removed(project, python):
    rebuild(project, "ExtraOp() { return false", "ExtraOp() { return true")
    python.run(RELOAD)
    rebuild(project, "{2}", "{3}")
    python.run(RELOAD)
    assert {*factors(python), python.number("scale.extra(1.0)")} == {3}

    rebuild(project, "ExtraOp() { return true", "ExtraOp() { return false")
    assert_refused(python, "the op Extra was removed")


@pytest.mark.full
def test_a_thread_that_loads_libraries_does_not_block_a_reload(project, python):
    python.run("""
import ctypes, faulthandler, threading
stop = threading.Event()
def load_libraries():
    while not stop.is_set():
        ctypes.CDLL("libm.so.6")
faulthandler.dump_traceback_later(300, exit=True, file=2)
threading.Thread(target=load_libraries).start()
""")
    try:
        for old, new in ((2, 3), (3, 2)) * 2:
            rebuild(project, f"{{{old}}}", f"{{{new}}}")
            assert reloaded_factor(python) == new
    finally:
        python.run("stop.set()")


@pytest.mark.full
def test_nested_functions_and_control_flow_get_the_new_kernel(project, python):
    python.run("""
one, first = tf.constant(1.0), tf.constant(0)
def through_a_dataset(x):
    return tf.data.Dataset.from_tensors(x).map(traced).reduce(0.0, tf.add)
functions = dict(
    folded=lambda x, i: scale.scale(1.0),
    nested=lambda x, i: traced(x),
    cond=lambda x, i: tf.cond(i < 1, lambda: traced(x), lambda: x),
    case=lambda x, i: tf.switch_case(i, [lambda: traced(x), lambda: x, lambda: -x]),
    loop=lambda x, i: tf.while_loop(lambda i, x: i < 1, lambda i, x: (i + 1, traced(x)), [i, x])[1],
    dataset=lambda x, i: through_a_dataset(x),
)
functions = {name: tf.function(function) for name, function in functions.items()}
holder = tf.Module()
holder.call = tf.function(lambda x, i: traced(x)).get_concrete_function(one, first)
tf.saved_model.save(holder, "saved")
loaded = tf.saved_model.load("saved")
functions["saved"] = loaded.call
dataset = tf.data.Dataset.from_tensors(one).map(traced)
functions["iterated"] = lambda x, i: list(dataset)[0]
def names_without(factor):
    return [name for name, function in functions.items() if float(function(one, first)) != factor]
""")
    assert python.run("print(names_without(2))").stdout == "[]"
    for old, new in ((2, 3), (3, 4)):
        rebuild(project, f"{{{old}}}", f"{{{new}}}")
        python.run(RELOAD)
        assert python.run(f"print(names_without({new}))").stdout == "[]"


@pytest.mark.full
@pytest.mark.parametrize("file_name", ["libhelper.so.1", "libhelper.so.{number}"])
def test_a_changed_dependency_is_refused(tmp_path, file_name):
    project = Project(tmp_path)

    def build_helper(number):
        project.write("helper.c", f"int helper(void) {{ return {number}; }}")
        name = file_name.format(number=number)
        call("gcc", "-shared", "-fPIC", "helper.c", "-o", name, cwd=project.root)
        call("ln", "-sf", name, "libhelper.so", cwd=project.root)

    build_helper(2)
    source = "int helper(void);\nint val(void) { return helper() * 1; }"
    prebuilt.declare(project, source, ["-L.", "-lhelper", "-Wl,-rpath,$ORIGIN/.."])
    project.opbuild("all")
    with LivePython(project, OLD) as python:
        python.run(START)
        project.edit("val.c", "* 1", "* 5")
        project.opbuild("all")
        assert reloaded_factor(python) == 10

        module = project.root / "build/python/scale.py"
        before = module.read_text()
        build_helper(3)
        project.opbuild("all")
        assert module.read_text() != before  # Or else %autoreload would pass it over.
        assert_refused(python, "its dependency libhelper.so has changed")


def build_target(project, request, release, keys=""):
    bazel = toolbox.bazel(toolbox.BAZEL, project.bin / "bazel", project.bin.parent / "bazel-root")
    for name, text in offline(toolbox.BAZEL).items():
        project.write(name, text)
    project.write("WORKSPACE", WORKSPACE)
    project.write("BUILD", BUILD.format(object=prebuilt.scale_object(release)))
    project.configure(release, f'[ops.Scale]\ntarget = "//:scale"\nworkspace = "."\n{keys}')
    request.addfinalizer(lambda: call(bazel, "shutdown", cwd=project.root))
    project.write("val.cc", 'extern "C" int val() { return 2; }')
    project.opbuild("all")


@pytest.mark.full
@pytest.mark.bazel
def test_a_target_is_reloaded_under_xla(tmp_path, request):
    project = bridged_project(tmp_path)
    build_target(project, request, NEW, "xla = true")
    with LivePython(project, NEW) as python:
        python.run(START)
        python.run("import tensorflow as tf; f = tf.function(scale.scale, jit_compile=True)")
        assert python.number("f(tf.ones([]))") == 2
        project.edit("val.cc", "return 2", "return 3")
        project.opbuild("all")
        assert reloaded_factor(python) == python.number("f(tf.ones([]))") == 3


@pytest.mark.full
@pytest.mark.bazel
def test_a_target_is_reloaded(tmp_path, request):
    project = Project(tmp_path)
    build_target(project, request, OLD)
    with LivePython(project, OLD) as python:
        python.run(START)
        for old, new in ((2, 3), (3, 4)):
            project.edit("val.cc", f"return {old}", f"return {new}")
            project.opbuild("all")
            assert reloaded_factor(python) == new


@pytest.mark.full
def test_the_oldest_python_reloads(tmp_path):
    project = Project(tmp_path)
    project.configure(OLDEST_PYTHON, '[ops.Scale]\nsources = ["*.cc"]\ncopts = ["-O0"]')
    project.write("scale.cc", ops.scale_op("Scale", "Factor()", "float Factor();\n"))
    project.write("settings.cc", SETTINGS)
    project.opbuild("all")
    with LivePython(project, OLDEST_PYTHON) as python:
        python.run(START)
        rebuild(project, "{2}", "{3}")
        assert reloaded_factor(python) == 3
