"""Headers and a framework of a few lines, whose registration macros expand as TensorFlow's do."""

from support.toolbox import call

INCLUDE = '#include "tensorflow/op.h"\n'
_HEADER = """\
#pragma once
namespace tensorflow {
constexpr const char* DEVICE_CPU = "CPU";
constexpr const char* DEVICE_GPU = "GPU";
namespace register_op { struct OpDefBuilderWrapper { OpDefBuilderWrapper(const char*) {} }; }
namespace register_kernel {
struct Name {
  Name(const char*) {}
  Name& Device(const char*) { return *this; }
  template <class T> Name& TypeConstraint(const char*) { return *this; }
  int Build() { return 0; }
};
}
}
using namespace tensorflow;
#define JOIN_NOW(a, b) a##b
#define JOIN(a, b) JOIN_NOW(a, b)
#define REGISTER_OP(name) \\
  static auto JOIN(op, __COUNTER__) = ::tensorflow::register_op::OpDefBuilderWrapper(name)
#define REGISTER_KERNEL_BUILDER(builder, kernel) \\
  static int JOIN(kernel_, __COUNTER__) = ::tensorflow::register_kernel::builder.Build()
"""


def make(site):
    """Write the package into a folder, and return the package's own."""
    folder = site / "tensorflow"
    (folder / "tensorflow").mkdir(parents=True)
    (folder / "__init__.py").touch()
    (folder / "tensorflow/op.h").write_text(_HEADER)
    link = ["g++", "-shared", "-Wl,--no-as-needed", "-x", "c++", "/dev/null"]
    call(*link, "-o", folder / "libtensorflow_framework.so.2")
    return folder


def kernel(name, device="CPU", constraint=""):
    return f'REGISTER_KERNEL_BUILDER(Name("{name}").Device(DEVICE_{device}){constraint}, K);\n'


def op(name, more="", device="CPU"):
    """Return a source with an op, its kernel and some more code."""
    return f'{INCLUDE}{more}\nREGISTER_OP("{name}");\n{kernel(name, device)}'


def calling(function):
    """Return code that refers to `int function()`, which it declares itself."""
    return f"int {function}();\nstatic int uses_{function} = {function}();\n"
