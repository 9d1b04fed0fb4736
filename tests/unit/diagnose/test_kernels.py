import pytest

from opbuild.diagnose import kernels, library
from opbuild.model.facts import Attribute
from support.facts import PYTHON, TYPE, error, kernel, linkage, loaded, op, tensorflow, warning

SCALE = op("Scale", Attribute("n", "int"), TYPE)
GPU = kernel(device="GPU")
DEFINITION = 'REGISTER_OP("My>Op");'
KERNEL = 'REGISTER_KERNEL_BUILDER(Name("My>Op").Device(DEVICE_GPU), K);'


def check(*registered, of=SCALE, allows_gpu_only=False):
    return list(kernels.check_op(of, registered, allows_gpu_only=allows_gpu_only))


@pytest.mark.parametrize(
    ("other", "overlaps"),
    [
        (kernel(), True),
        (kernel(T="int32 int64", U="bool"), True),
        (kernel(T="int32", S="int64"), False),
        (kernel(T="int64"), False),
        (kernel("Shift"), False),
        (kernel(label="fast"), False),
        (GPU, False),
    ],
)
def test_kernels_overlap_if_one_call_could_match_both(other, overlaps):
    assert kernels.overlap(kernel(T="float32 int32", S="bool"), other) is overlaps


@pytest.mark.parametrize(
    "registered",
    [
        [kernel(), GPU],
        [kernel(device="DEFAULT")],
        [kernel(T="float32"), kernel(T="int32")],
        [kernel(), kernel(priority=1)],
        [kernel(host_memory=("x", "y"))],
    ],
)
def test_kernels_that_cover_an_op_pass(registered):
    assert check(*registered) == []


def test_an_op_needs_an_unlabelled_kernel_for_the_cpu_or_an_allowed_gpu():
    assert check(GPU, allows_gpu_only=True) == []
    assert check(GPU) == [error("kernel-missing", "Scale ... 'GPU'.", "cuda.enabled")]
    (finding,) = check(kernel(label="fast", T="float32 int32"), allows_gpu_only=True)
    described = "Scale ... device='CPU' label='fast' T in [float32, int32]"
    assert finding == error("kernel-missing", described, 'Name("Scale").Device(DEVICE_CPU)')
    assert "cuda" not in finding.fix


def test_a_dtype_without_a_usable_kernel_is_a_warning():
    expected = [warning("dtype-uncovered", "Scale ... T = int32,", "T")]
    assert check(kernel(T="float32"), GPU, allows_gpu_only=True) == expected
    assert check(kernel(), of=op("Scale", Attribute("L", "list(type)", ("int32",)))) == []


def test_covered_dtypes_are_in_the_ops_order_or_else_sorted():
    attributes = [Attribute("T", "type", ("int32", "bool", "half")), Attribute("n", "int")]
    scale = op("Scale", *attributes, Attribute("U", "type"), Attribute("V", "type"))
    registered = [kernel(T="bool int64", U="int8 half"), kernel(T="int32", U="bool")]
    expected = {"T": ("int32", "bool"), "U": ("bool", "half", "int8"), "V": ("any",)}
    assert kernels.covered_dtypes(scale, registered) == expected


@pytest.mark.parametrize(
    ("registered", "of", "texts"),
    [
        ([kernel(T="int32"), kernel(), kernel()], SCALE, ("Scale ... [int32] ... CPU", "once")),
        ([kernel(), kernel(device="GPU", U="int32")], SCALE, ("Scale ... 'U'", "n and T")),
        ([kernel(U="int32")], op(), ("'U'", "Remove")),
        ([kernel(host_memory=("z",))], SCALE, ('Scale ... HostMemory("z")', "x and y")),
    ],
)
def test_an_invalid_kernel_is_reported_once(registered, of, texts):
    assert check(*registered, of=of) == [error("kernel-invalid", *texts)]


def test_an_orphan_kernel_is_a_misspelling_or_lacks_its_definition():
    assert kernels.orphan("SCALE", ["Scale"]) == error("kernel-orphan", "SCALE", 'Name("Scale")')
    assert kernels.orphan("Mix", ["Scale"]) == error("kernel-orphan", "Mix", 'REGISTER_OP("Mix")')


def finding_of(load, **expectations):
    evidence = library.LoadEvidence(load, PYTHON, tensorflow(), linkage, **expectations)
    (finding,) = library.diagnose(evidence)
    return finding


@pytest.mark.parametrize(
    ("load", "provides", "needed", "irrelevant"),
    [
        (loaded(), [], DEFINITION, KERNEL),
        (loaded(op("Scale")), ["My>Op"], DEFINITION, 'REGISTER_OP("Scale");'),
        (loaded(kernels=(kernel("My>Op"),)), [], DEFINITION, KERNEL),
        (loaded(op("My>Op"), kernels=()), [], KERNEL, DEFINITION),
        (loaded(op("My>Op"), kernels=(kernel("My>Op", "TPU"),)), [], KERNEL, 'Name("Scale");'),
    ],
)
def test_what_is_missing_may_be_in_code_for_cuda_only(load, provides, needed, irrelevant):
    finding = finding_of(load, provides=provides)
    in_file = error(finding.code, finding.message, "b.cu.cc ... CUDA source ... cuda.enabled")
    assert kernels.with_cuda_fix(finding, {"a.cc": "", "b.cu.cc": needed}) == in_file
    guarded = error(finding.code, finding.message, "a.cc ... GOOGLE_CUDA ... cuda.enabled")
    assert kernels.with_cuda_fix(finding, {"a.cc": f"#if GOOGLE_CUDA\n{needed}\n#endif"}) == guarded
    sources = {"a.cc": needed, "b.cu.cc": f"// {needed}", "c.cu.cc": irrelevant}
    assert kernels.with_cuda_fix(finding, sources) == finding


def test_other_findings_keep_their_fix_beside_cuda_code():
    finding = finding_of(loaded(op("My>Op"), wrappers=()))
    assert kernels.with_cuda_fix(finding, {"a.cu.cc": DEFINITION + KERNEL}) == finding
