from types import SimpleNamespace

from opbuild.diagnose import compiler
from opbuild.tools.cxx.compiler import Toolchain
from opbuild.tools.cxx.cpu import CpuLevel
from support.facts import Words, error, warning

CLANG = Toolchain("clang version 17.0.1", "", True, True, {}, (), None, "")


def test_a_compiler_that_is_known_to_fail_on_a_tree_is_a_warning():
    expected = warning("compiler-version", "2.14.0 ... 17.0.1", "bazel.cc ... clang 16")
    assert list(compiler.known_conflict(CLANG, SimpleNamespace(version="2.14.0"))) == [expected]
    assert list(compiler.known_conflict(CLANG, SimpleNamespace(version="2.15.0"))) == []


def test_kernels_that_are_left_out_get_a_notice():
    notice = Words("-mavx512fp16 ... --define=xnn_enable_avx512fp16=false")
    assert compiler.kernels_left_out(["-mavx512fp16"]) == notice
    assert compiler.kernels_left_out([]) is None


def test_what_a_compiler_lacks_is_named():
    expected = error("tool-missing", "lld ... g++ ... ld.lld", "ld.lld ... -fuse-ld")
    assert compiler.lacking_linker("g++", "lld") == expected
    expected = error("build-failed", "-a and -b ... g++", "bazel.cc ... -a and -b")
    assert compiler.lacking_flags("g++", ["-a", "-b"]) == expected


def test_gpus_that_are_too_new_are_a_mistake_in_the_config():
    expected = error("config-invalid", "CUDA 11.8 ... sm_100", "cuda.compute_capabilities")
    assert compiler.capabilities_beyond_cuda("11.8", ["sm_100"]) == expected
    for is_local, fix in [(True, "bazel.cc"), (False, "cuda_clang ... bazel.configs")]:
        finding = compiler.capabilities_beyond_clang(CLANG, ["sm_100"], is_local=is_local)
        assert finding == error("config-invalid", "clang 17 ... sm_100", fix)


def test_a_cpu_must_suit_both_the_compiler_and_the_machine():
    unknown = compiler.unknown_cpu("zen9", "g++", "1\n2\n3\n4\n5")
    assert unknown == error("config-invalid", "zen9 ... g++", "build.cpu")
    assert unknown.detail == "2\n3\n4\n5"
    finding = compiler.unsupported_cpu(CpuLevel("native", "znver4", missing=("avx512f",)))
    assert finding == error("cpu-unsupported", "znver4 ... avx512f", "build.cpu")
