from opbuild.diagnose import summary
from opbuild.model.facts import Attribute, BuiltinOp, Builtins
from opbuild.model.report import OpReport
from support.facts import TYPE, kernel, loaded, op

MY_OP = op("MyOp", TYPE, Attribute("n", "int"))
KERNELS = (kernel("MyOp", "GPU", T="int32"), kernel("MyOp", T="int32"), kernel("Added", "TPU"))
REPORT = OpReport("MyOp", "my_op", ("CPU", "GPU"), "(x: T, n: int) -> (y: T)", {"T": ("int32",)})


def test_a_library_lists_its_own_ops_and_then_those_that_it_adds_kernels_to():
    prior = {"prior_ops": (op("Dropped"), op("Added")), "attempted": ("Dropped",)}
    load = loaded(MY_OP, op("Print"), kernels=KERNELS, wrappers=("my_op", "added"), **prior)
    assert summary.of_load(load) == (
        REPORT,
        OpReport("Print", None, (), "(x: T) -> (y: T)", {}),
        OpReport("Added", None, ("TPU",), "(x: T) -> (y: T)", {}),
    )


def test_built_in_ops_are_listed_if_they_are_defined():
    absent = BuiltinOp("Absent", None, (), (), False, ())
    whole = BuiltinOp("MyOp", MY_OP, (), KERNELS, True, ())
    unwrapped = BuiltinOp("Scale", op(), (), (), False, ())
    first, second = summary.of_builtins(Builtins((absent, whole, unwrapped), ()))
    assert (first, second.name, second.python) == (REPORT, "Scale", None)
