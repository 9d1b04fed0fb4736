"""What in a library's code stands in the way of reloading it."""

import pytest

from opbuild.engine.world import World
from opbuild.model.facts import Load, TensorFlow
from opbuild.tf import reloadability
from support import toolbox
from support.matrix import COMPILERS
from support.toolbox import call

# As much of TensorFlow's headers as the rules look at.
PRELUDE = """
namespace tensorflow {
struct OpKernel { virtual ~OpKernel(); };
struct ResourceBase { virtual ~ResourceBase() {} };
struct Var : ResourceBase {};
struct Tensor {};
struct Variant {
  struct ValueInterface { virtual ~ValueInterface() {} };
  template <class T> struct Value : ValueInterface {};
};
namespace data { struct DatasetBase { virtual ~DatasetBase(); }; }
namespace gradient { bool RegisterOp(); }
}
using namespace tensorflow;
struct Kernel : OpKernel {};
void* made[] = {new Kernel, new Var, new Variant::Value<Tensor>};
"""
LINKS = {
    "plain": [],
    "hidden": ["-fvisibility=hidden", "-s"],
    "symbolic": ["-Wl,-Bsymbolic"],
}


def obstacle(folder, source, flags=(), compiler="g++"):
    (folder / "op.cc").write_text(PRELUDE + source)
    library = folder / "op.so"
    call(toolbox.compiler(compiler), "-shared", "-fPIC", *flags, folder / "op.cc", "-o", library)
    tensorflow = TensorFlow("2.22.0", folder, folder, (), (), cxx11_abi=1, is_cuda_build=False)
    return reloadability.describe(library, Load(), [], tensorflow, World(folder)).obstacle


@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize("flags", LINKS.values(), ids=LINKS)
def test_only_a_resource_of_its_own_is_an_obstacle(tmp_path, flags, compiler):
    assert obstacle(tmp_path, "", flags, compiler) is None
    source = "struct Table : ResourceBase {}; void* table = new Table;"
    assert obstacle(tmp_path, source, flags, compiler).startswith("it defines Table,")


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("struct Two : Kernel, ResourceBase {}; void* p = new Two;", "it defines Two,"),
        ("namespace { struct D : data::DatasetBase {}; } void* p = new D;", "namespace)::D,"),
        ("struct Mine {}; void* p = new Variant::Value<Mine>;", "Variant::Value<Mine>,"),
        ("bool b = gradient::RegisterOp();", "it uses tensorflow::gradient::RegisterOp,"),
    ],
    ids=["two-bases", "dataset", "variant", "registration"],
)
def test_other_obstacles_are_named(tmp_path, source, reason):
    assert reason in obstacle(tmp_path, source)


def test_a_library_without_type_information_is_not_trusted(tmp_path):
    assert "no C++ type information" in obstacle(tmp_path, "", ["-fno-rtti"])
