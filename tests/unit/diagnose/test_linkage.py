import pytest

from opbuild.diagnose.linkage import explain
from opbuild.model.facts import Symbol
from support.facts import FRAMEWORK, error, linkage, symbol, tensorflow

OURS, OLD, UNKNOWN = "absl12lts_202301256Cord", "absl14lts_2020_09_234Cord", "lts_20991231"
FIRST = "libtensorflow_framework.so.1"
OLD_ABI = symbol("f(std::string)", "f(std::__cxx11::string)")
NEW_ABI = symbol("g[abi:cxx11]()", "g()")
VIEW = symbol("f(std::basic_string_view)", "f(int)", "f(absl::string_view)")
DEBUG = "_ZNSt7__debug6vector"


@pytest.mark.parametrize(
    ("facts", "message", "detail"),
    [
        (linkage(symbol(OLD), offers=[OURS]), "lts_2020_09_23 ... 2.5) ... lts_20230125", OLD),
        (linkage(symbol("f"), exports=[UNKNOWN], offers=[OURS]), f"absl::{UNKNOWN},", ""),
        (linkage(symbol(OLD), exports=[OURS], offers=[OURS]), "lts_2020_09_23", OLD),
        (linkage(imports=[OLD], versions=["tensorflow"], offers=[OURS]), "lts_2020_09_23", ""),
        (linkage(versions=["tensorflow", "newer"]), "`newer`", ""),
        (linkage(needed=["libz.so", FIRST], absent=[FIRST]), f"{FIRST} ... {FRAMEWORK}", ""),
    ],
)
def test_a_library_for_another_tensorflow_is_recognised(facts, message, detail):
    expected = error("tensorflow-mismatch", f"2.15.1 ... {message}", "Rebuild", detail)
    assert explain(facts, tensorflow()) == expected


@pytest.mark.parametrize(
    "facts",
    [
        linkage(imports=["tensorflow_f"], offers=["tensorflow_f"], versions=["tensorflow"]),
        linkage(exports=[OLD], offers=[OURS]),
        linkage(needed=[FIRST]),
        linkage(needed=[], imports=["malloc", "tensorflow_f"], offers=["malloc", "tensorflow_g"]),
    ],
)
def test_symbols_that_all_resolve_show_no_cause(facts):
    assert explain(facts, tensorflow()) is None


@pytest.mark.parametrize(
    "facts",
    [
        linkage(symbol(OURS), exports=[OLD], offers=[OURS]),
        linkage(symbol(OLD)),
        linkage(symbol("f"), offers=[OURS]),
        linkage(symbol("f()", "f(int)")),
        linkage(symbol("f(std::__cxx11::string)", "f(std::__cxx11::string, int)")),
        linkage(OLD_ABI, imports=["cxx11"]),
        linkage(symbol("f(std::basic_string_view)", "f(int)")),
        linkage(symbol("f(int)", "f(absl::string_view)")),
        linkage(symbol("cudafy"), symbol("my_cudaMalloc")),
        linkage(symbol("f"), needed=[], imports=["tensorflow_f"], offers=["tensorflow_f"]),
    ],
)
def test_weak_evidence_leaves_just_an_undefined_symbol(facts):
    assert explain(facts, tensorflow()) == error("symbol-undefined")


def test_an_absent_library_is_named():
    for name in ("libcuda.so.1", "libcudart.so.12", "libcublasLt.so.12", "libcudnn.so.9"):
        expected = error("dependency-missing", f"libz.so and {name}", "CUDA ... LD_LIBRARY_PATH")
        assert explain(linkage(absent=["libz.so", name]), tensorflow()) == expected
    expected = error("dependency-missing", "libcurl.so", "linkopts")
    assert explain(linkage(absent=["libcurl.so"]), tensorflow()) == expected


def test_debug_containers_change_the_abi():
    expected = error("abi-mismatch", "-D_GLIBCXX_DEBUG", "_GLIBCXX_DEBUG")
    assert explain(linkage(exports=["__gnu_debug", "f"]), tensorflow()) == expected
    finding = explain(linkage(symbol(DEBUG), symbol("aaa"), symbol("z")), tensorflow())
    assert (finding, finding.detail) == (expected, "undefined: z\nundefined: aaa")


@pytest.mark.parametrize(
    ("abi", "undefined", "tagged"), [(1, OLD_ABI, "TensorFlow's"), (0, NEW_ABI, "library's")]
)
def test_the_other_abi_is_recognised_in_both_directions(abi, undefined, tagged):
    message = f"_GLIBCXX_USE_CXX11_ABI={1 - abi} ... 2.15.1 with {abi} ... {tagged}"
    detail = f"{undefined.readable} ... {undefined.overloads[0]}"
    expected = error("abi-mismatch", message, f"-D_GLIBCXX_USE_CXX11_ABI={abi}", detail)
    assert explain(linkage(symbol("a"), undefined), tensorflow(cxx11_abi=abi)) == expected


def test_a_symbol_of_the_right_abi_is_no_evidence_of_the_other():
    facts = linkage(symbol("f()", "f(int)"), imports=["cxx11"])
    assert explain(facts, tensorflow(cxx11_abi=0)) == error("symbol-undefined")


@pytest.mark.parametrize(
    ("used", "offered"),
    [
        ("std::basic_string_view", "string_view"),
        ("string_view", "std::basic_string_view"),
        ("source_location", "SourceLocation"),
        ("SourceLocation", "source_location"),
    ],
)
def test_another_standard_shows_in_the_types_of_a_signature(used, offered):
    facts = linkage(symbol("a"), symbol(f"f(::{used})", "f(int)", f"f(::{offered})"))
    expected = error("std-mismatch", f"2.5.3 ... {used} ... {offered}", "-std=c++14", offered)
    assert explain(facts, tensorflow("2.5.3")) == expected


@pytest.mark.parametrize("name", ["cudaMalloc", "__cudaRegisterFunction"])
def test_the_cuda_runtime_needs_a_cuda_build(name):
    facts = linkage(symbol(name))
    assert explain(facts, tensorflow()) == error("cuda-mismatch", "2.15.1 ... CPU", "CUDA", name)
    assert explain(facts, tensorflow(is_cuda_build=True)) == error("symbol-undefined")


@pytest.mark.parametrize(("needed", "named"), [([], "nothing"), (["libc.so"], "libc.so")])
def test_a_library_that_uses_the_framework_must_link_it(needed, named):
    facts = linkage(needed=needed, imports=["tensorflow_f", "g"], offers=["tensorflow_f", "g"])
    expected = error("framework-not-linked", f"{FRAMEWORK} ... {named}", f"`-L/tf -l:{FRAMEWORK}`")
    assert explain(facts, tensorflow()) == expected


def test_an_undefined_symbol_is_compared_with_tensorflows_of_the_same_name():
    facts = linkage(Symbol("_Z1a", "a(int)"), symbol("b"), symbol("c"))
    expected = error("symbol-undefined", "a(int), b and 1 more ... 2.15.1", 'extern "C"', "")
    assert explain(facts, tensorflow()) == expected
    facts = linkage(symbol("f()", "f(A)", "f(B)", "f(C)"), symbol("a_longer()"))
    finding = explain(facts, tensorflow())
    assert finding == error("symbol-undefined", fix="signature ... Rebuild")
    assert [line.split()[-1] for line in finding.detail.splitlines()] == ["f()", "f(A)", "f(B)"]


def test_a_symbol_of_openmp_needs_its_flag():
    for name in ("omp_get_thread_num", "GOMP_parallel", "__kmpc_fork_call"):
        finding = explain(linkage(symbol("comp_a"), symbol(name)), tensorflow())
        assert finding == error("symbol-undefined", f"uses {name},", "-fopenmp")


def test_the_most_basic_cause_wins():
    causes = [
        ({"versions": ["newer"]}, [], error("tensorflow-mismatch")),
        ({"absent": ["libz.so"]}, [], error("dependency-missing")),
        ({"exports": [DEBUG]}, [], error("abi-mismatch", "-D_GLIBCXX_DEBUG")),
        ({}, [OLD_ABI], error("abi-mismatch", "_GLIBCXX_USE_CXX11_ABI")),
        ({}, [VIEW], error("std-mismatch")),
        ({}, [symbol("cudaMalloc")], error("cuda-mismatch")),
    ]
    facts, unresolved = {}, []
    for more_facts, more_symbols, expected in reversed(causes):
        facts |= more_facts
        unresolved += more_symbols
        assert explain(linkage(*unresolved, **facts), tensorflow()) == expected


@pytest.mark.parametrize(
    "name", ["_ZNK6tflite4shim5Shape3DimEi", "_ZN10tensorflow13BaseGPUDevice4SyncEv"]
)
def test_code_that_only_the_full_package_exports_names_that_package(name):
    facts = linkage(symbol(name))
    expected = error("symbol-undefined", "`tensorflow-cpu` does not", "tensorflow==2.19.1", name)
    assert explain(facts, tensorflow("2.19.1")) == expected
    under_full_package = explain(facts, tensorflow("2.19.1", is_cuda_build=True))
    assert under_full_package == error("symbol-undefined", name, "Add the source")
