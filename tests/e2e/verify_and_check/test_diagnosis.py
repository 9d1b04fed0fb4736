"""Each finding code, from a real library loaded into a real TensorFlow.

Faults that TensorFlow survives share one library, since a compile and an import take seconds.
"""

import json
import struct

import pytest

from support import ops
from support.checkpoint import Checkpoint
from support.matrix import matrix
from support.project import Project
from support.toolbox import NEW, OLD, call

pytestmark = pytest.mark.tensorflow

TYPED = '.Input("x: T").Output("y: T").Attr("T: {float, int32}")'
FLOAT_ONLY = '.Device(DEVICE_CPU).TypeConstraint<float>("T")'
SURVIVABLE = (
    ops.PRELUDE
    + ops.kernel_class()
    + "".join(
        ops.definition(name, *spec) + "".join(ops.kernel(name, each) for each in kernels)
        for name, spec, kernels in [
            ("Softsign", [], []),
            ("Relu", [TYPED], [FLOAT_ONLY]),
            ("Elu", [TYPED], [FLOAT_ONLY + ".Priority(1)"]),
            ("Bare", [], []),
            ("Typo", [], []),
            ("GpuOnly", [], [".Device(DEVICE_GPU)"]),
            ("LowerCase", [], ['.Device("cpu")']),
            ("Labelled", [], ['.Device(DEVICE_CPU).Label("fast")']),
            ("Narrow", [TYPED], [FLOAT_ONLY]),
            ("WrongAttr", [TYPED], ['.Device(DEVICE_CPU).TypeConstraint<float>("dtype")']),
            ("Overlap", [TYPED], [FLOAT_ONLY, ".Device(DEVICE_CPU)"]),
            ("Hosted", [], ['.Device(DEVICE_CPU).HostMemory("nope")']),
            ("Lambda", [], [".Device(DEVICE_CPU)"]),
            ("RoiThing", [], [".Device(DEVICE_CPU)"]),
            ("ROIThing", [], [".Device(DEVICE_CPU)"]),
            (
                "Lists",
                ['.Input("list: float").Output("y: float").Attr("sizes: list(int)")'],
                [".Device(DEVICE_CPU)"],
            ),
        ]
    )
    + ops.kernel("Typoo")
    + ops.kernel("Undefined")
    + ops.definition("Shapeless", shape=False)
    + ops.kernel("Shapeless")
)
HEALTHY = (
    ops.scale_op("First")
    + ops.definition("Pkg>Name", '.Input("x: float").Output("y: float").Attr("n: int = 1")')
    + ops.kernel("Pkg>Name")
    + ops.kernel("Softplus", '.Device(DEVICE_CPU).TypeConstraint<int>("T")')
)
DEFINITIONS_ONLY = '#include "tensorflow/core/framework/op.h"\n'

RELEASES = matrix("release", {str(each): each for each in (NEW, OLD)}, slower=NEW)


@pytest.fixture(scope="module", params=RELEASES)
def release(request):
    return request.param


@pytest.fixture(scope="module")
def healthy_object(release, tmp_path_factory):
    return compile_by_hand(Project(tmp_path_factory.mktemp("healthy")), release, "healthy", HEALTHY)


@pytest.fixture(scope="module")
def built(release, healthy_object, tmp_path_factory):
    """A project whose library has passed: an empty source, linked with the healthy object."""
    project = Project(tmp_path_factory.mktemp("faults"))
    build_library(project, release, "", linking(healthy_object))
    with Checkpoint(project) as checkpoint:
        yield checkpoint


@pytest.fixture
def project(built):
    return built.restore()


@pytest.fixture
def build(project, release, healthy_object):
    """Edits a fault into the library that has passed. `doctor` covers first loads.

    With `keeps_ops`, the library also registers all that it did when it last passed, so only the
    fault itself can tell the fast loop that something is wrong.
    """

    def run(source, *, status=3, table="", keeps_ops=False, **options):
        if keeps_ops:
            table += linking(healthy_object)
        return build_library(project, release, source, table, status=status, **options)

    return run


@pytest.fixture
def doctor(project, release):
    """Diagnoses a file with no config in sight."""

    def run(library, status=3, python=release.python):
        return project.opbuild(
            "doctor", library, "--python", python, status=status, cwd=project.bin
        )

    return run


def linking(object_file):
    return f'\nlinkopts = ["{object_file}"]'


def build_library(project, release, source, table, **options):
    project.write("op.cc", source)
    project.configure(release, f'[build]\ncopts = ["-O0"]\n[ops.Lib]\nsources = ["op.cc"]\n{table}')
    return project.opbuild("op", "Lib", **options)


def link_by_hand(project, release, name, *arguments, framework=True):
    flags = [f"-L{release.folder}", "-l:libtensorflow_framework.so.2"] if framework else []
    call("g++", "-shared", "-fPIC", *arguments, *flags, "-o", name, cwd=project.root)
    return project.root / name


def compile_by_hand(project, release, name, source, *flags):
    project.write(f"{name}.cc", source)
    standard = [f"-std={release.standard}", f"-D_GLIBCXX_USE_CXX11_ABI={release.abi}", "-DNDEBUG"]
    argv = ["g++", "-c", "-w", "-fPIC", f"-I{release.folder}/include", *standard, *flags]
    call(*argv, f"{name}.cc", "-o", f"{name}.o", cwd=project.root)
    return project.root / f"{name}.o"


@pytest.fixture(scope="module")
def survivable(built, release):
    return build_library(built.restore(), release, SURVIVABLE, 'provides = ["Absent"]', status=3)


@pytest.mark.parametrize(
    ("code", "about", "says"),
    [
        ("op-shadowed", "Softsign", "silently drops"),
        ("op-shadowed", "Relu", "breaks TensorFlow's own op"),
        ("op-shadowed", "Elu", "silently replaces"),
        ("op-missing", "Absent", "Bare"),
        ("kernel-missing", "Bare", "no kernel"),
        ("kernel-missing", "Typo", "no kernel"),
        ("kernel-missing", "GpuOnly", "device='GPU'"),
        ("kernel-missing", "LowerCase", "device='cpu'"),
        ("kernel-missing", "Labelled", "label='fast'"),
        ("kernel-orphan", "Typoo", 'Name("Typo")'),
        ("kernel-orphan", "Undefined", "REGISTER_OP"),
        ("kernel-invalid", "WrongAttr", "'dtype'"),
        ("kernel-invalid", "Overlap", "same call"),
        ("kernel-invalid", "Hosted", "nope"),
        ("python-name", "Lambda", "reserved word"),
        ("python-name", "ROIThing", "roi_thing"),
        ("python-name", "Lists", "`list`"),
        ("dtype-uncovered", "Narrow", "int32"),
        ("shape-unknown", "Shapeless", "SetShapeFn"),
    ],
)
def test_faults_that_tensorflow_does_not_report(survivable, code, about, says):
    assert says in survivable.finding(code, about)


def test_only_those_faults_are_reported(survivable):
    assert sorted(survivable.codes("warning")) == [
        "dtype-uncovered",
        "python-name",
        "shape-unknown",
    ]
    assert len(survivable.codes()) == 16
    assert survivable.states["verify:Lib"] == "failed"


def test_a_healthy_library_has_no_finding(project, release, doctor, healthy_object):
    result = doctor(link_by_hand(project, release, "healthy.so", healthy_object), status=0)
    assert result.document["findings"] == []
    listed = {
        op["name"]: (op["python"], op["devices"]) for op in result.document["libraries"][0]["ops"]
    }
    assert listed == {
        "First": ("first", ["CPU"]),
        "Pkg>Name": ("pkg_name", ["CPU"]),
        "Softplus": (None, ["CPU"]),
    }
    assert "pkg_name(x: float32, n: int) -> (y: float32)" in result.stderr
    assert "Softplus on CPU; T: " in result.stderr or "Softplus on CPU\n" in result.stderr


def test_an_archive_of_registrations_is_linked_whole(project, build, healthy_object):
    call("ar", "rcs", project.root / "libhealthy.a", healthy_object)
    result = build("", status=0, table='libs = ["healthy"]\nlib_dirs = ["."]')
    assert len(result.document["libraries"][0]["ops"]) == 3
    assert build("", table='linkopts = ["libhealthy.a"]').codes() == ["no-ops"]


def test_two_libraries_that_clash(project, release, healthy_object):
    project.write("empty.cc", "")
    table = f'sources = ["empty.cc"]\nlinkopts = {json.dumps([str(healthy_object)])}\n'
    project.configure(release, f"[ops.One]\n{table}[ops.Two]\n{table}")
    result = project.opbuild("all", status=3)
    assert set(result.codes()) == {"op-duplicate"}
    assert "One and Two both define First" in result.finding("op-duplicate", "First")
    assert "the same kernel" in result.finding("op-duplicate", "Softplus")
    assert set(project.opbuild("op", "Two", status=3).codes()) == {"op-duplicate"}


@pytest.mark.parametrize(
    ("source", "code", "says"),
    [
        ('REGISTER_OP("Twice");\nREGISTER_OP("Twice");', "op-duplicate", "defines Twice twice"),
        ('REGISTER_OP("Spec").Attr("n: integer");', "op-invalid", "for Op Spec"),
        ('REGISTER_OP("Softsign");', "op-shadowed", "Softsign"),
        ('REGISTER_OP("Named").Input("name: float");', "python-name", "Named's `name`"),
    ],
    ids=["twice", "bad-spec", "no-kernel-to-see", "bad-python"],
)
def test_definitions_that_tensorflow_refuses(build, source, code, says):
    assert says in build(DEFINITIONS_ONLY + source, keeps_ops=True).finding(code)


@pytest.mark.parametrize(
    ("source", "code", "says"),
    [
        ("int x = raise(SIGSEGV);", "load-crash", "SIGSEGV"),
        ("int x = (__builtin_trap(), 0);", "load-crash", "instruction"),
        ("int x = (exit(0), 0);", "load-crash", "exited with status 0"),
        ('int x = (throw std::runtime_error("no licence"), 0);', "load-crash", "no licence"),
        ("struct S { ~S() { raise(SIGSEGV); } } s;", "load-crash", "at exit"),
        ("int x = pause();", "load-timeout", "hung"),
    ],
    ids=["segv", "illegal", "exit", "throw", "destructor", "hang"],
)
def test_libraries_that_take_the_process_down(build, release, source, code, says):
    headers = "".join(f"#include <{h}>\n" for h in ("csignal", "cstdlib", "stdexcept", "unistd.h"))
    env = {"OPBUILD_LOAD_TIMEOUT": "2"} if code == "load-timeout" else {}
    result = build(headers + source, keeps_ops=True, env=env)
    assert result.codes() == [code]
    assert says in result.finding(code)


@pytest.mark.full
def test_a_shape_function_that_is_removed(build):
    healthy = ops.scale_op("Scale")
    build(healthy, status=0)
    result = build(healthy.replace(".SetShapeFn(SameShape)", ""), status=0)
    assert result.codes("warning") == ["shape-unknown"]


def test_the_wrong_abi_at_link_and_at_load(project, release, build, doctor):
    wrong = f"_GLIBCXX_USE_CXX11_ABI={1 - release.abi}"
    at_link = build(ops.scale_op("Scale"), table=f'defines = ["{wrong}"]')
    assert at_link.states["op:Lib"] == "failed"
    objects = (project.root / ".opbuild/objects/Lib").glob("op-*.o")
    at_load = doctor(link_by_hand(project, release, "abi.so", *objects))
    for result in (at_link, at_load):
        assert result.codes() == ["abi-mismatch"]
        assert f"-D_GLIBCXX_USE_CXX11_ABI={release.abi}" in result.finding("abi-mismatch")
    assert "undefined symbol: _Z" in at_load.finding("abi-mismatch")
    assert "tensorflow::" in at_load.finding("abi-mismatch")


@pytest.mark.full
def test_debug_containers(build):
    result = build(ops.scale_op("Scale"), table='defines = ["_GLIBCXX_DEBUG"]')
    assert "_GLIBCXX_DEBUG" in result.finding("abi-mismatch")


@pytest.mark.full
def test_a_newer_standard(build, release):
    source = ops.scale_op("Scale") + 'Status Fail() { return errors::InvalidArgument("no"); }'
    newer = "c++17" if release is OLD else "c++20"
    result = build(source, table=f'copts = ["-std={newer}"]')
    assert f"exactly -std={release.standard}" in result.finding("std-mismatch")


@pytest.mark.full
def test_an_older_standard(build, release):
    if release is NEW:
        result = build(DEFINITIONS_ONLY, table='copts = ["-std=c++14"]')
        assert result.codes() == ["std-mismatch"]
    else:
        result = build(ops.scale_op("Scale"), status=0, table='copts = ["-std=c++11"]')
        assert result.codes() == []


@pytest.mark.full
def test_a_library_for_another_tensorflow(project, release, doctor, healthy_object):
    other = OLD if release is NEW else NEW
    library = link_by_hand(project, release, "healthy.so", healthy_object)
    result = doctor(library, python=other.python)
    assert result.codes() == ["tensorflow-mismatch"]
    assert "absl::lts_2020_09_23" in result.finding("tensorflow-mismatch")


def test_the_framework_left_off_the_link_line(project, release, doctor, healthy_object):
    result = doctor(link_by_hand(project, release, "loose.so", healthy_object, framework=False))
    assert "after the objects" in result.finding("framework-not-linked")


def test_a_second_copy_of_the_framework(project, release, doctor, healthy_object):
    framework = (release.folder / "libtensorflow_framework.so.2").read_bytes()
    copy = project.root / "libtensorflow_framework.so.9"
    copy.write_bytes(
        framework.replace(b"libtensorflow_framework.so.2\0", f"{copy.name}\0".encode())
    )
    arguments = [healthy_object, copy, "-Wl,-rpath,$ORIGIN"]
    result = doctor(link_by_hand(project, release, "second.so", *arguments, framework=False))
    assert "second copy" in result.finding("no-ops")


def test_undefined_symbols_are_demangled(project, release, build, doctor):
    source = """
        namespace tensorflow::functor { template <class T> struct Mine { T operator()(T); }; }
        float helper(float);
        float use(float x) { return helper(tensorflow::functor::Mine<float>()(x)); }
    """
    at_link = build(source)
    at_load = doctor(link_by_hand(project, release, "undefined.so", "-Wl,-z,now", "op.cc"))
    for result in (at_link, at_load):
        assert "helper(float)" in result.finding("symbol-undefined")
        assert "tensorflow::functor::Mine<float>::operator()" in result.finding("symbol-undefined")


def test_a_library_that_expects_a_cuda_build(project, release, doctor):
    project.write(
        "cuda.cc", 'extern "C" int __cudaRegisterFatBinary(); int x = __cudaRegisterFatBinary();'
    )
    assert doctor(link_by_hand(project, release, "cuda.so", "-Wl,-z,now", "cuda.cc")).codes() == [
        "cuda-mismatch"
    ]


def test_where_the_evidence_is_not_enough_it_says_so(project, release, doctor):
    project.write("tls.cc", "__thread char big[1 << 22]; char* get() { return big; }")
    library = link_by_hand(project, release, "tls.so", "-ftls-model=initial-exec", "tls.cc")
    text = doctor(library).finding("load-failed")
    assert "not enough" in text
    assert "static TLS" in text


def test_a_dependency_that_the_loader_cannot_find(project, release, build, healthy_object):
    project.write("lib/helper.cc", "int helper() { return 1; }")
    link_by_hand(project, release, "lib/libhelper.so", "lib/helper.cc", framework=False)
    source, table = "int helper(); int x = helper();", 'libs = ["helper"]\nlib_dirs = ["lib"]\n'
    assert "libhelper.so" in build(source, table=table).finding("dependency-missing")
    linkopts = json.dumps(["-Wl,-rpath,$ORIGIN/../lib", str(healthy_object)])
    build(source, status=0, table=f"{table}linkopts = {linkopts}")
    (project.root / "lib/libhelper.so").unlink()
    assert "verify:Lib" in project.opbuild("status").steps("stale")


def test_files_that_are_not_libraries(project, release, doctor, healthy_object):
    good = link_by_hand(project, release, "healthy.so", healthy_object).read_bytes()
    contents = {
        "is not an ELF file": b"version https://git-lfs.github.com/spec/v1\n" * 2,
        "is truncated": good[: len(good) // 2],
        "is an object file": healthy_object.read_bytes(),
        "architecture": good[:18] + struct.pack("<H", 21) + good[20:],
    }
    for says, content in contents.items():
        (project.root / "bad.so").write_bytes(content)
        assert says in doctor(project.root / "bad.so").finding("not-a-library")
    assert "does not exist" in doctor("nowhere.so").finding("not-a-library")


def test_api_drift_gets_a_hint_on_its_own_error(build, release):
    spelling = "Status::OK()" if release is NEW else "OkStatus()"
    source = f"using namespace tensorflow;\nStatus One() {{ return {spelling}; }}\nint two = ;"
    result = build(DEFINITIONS_ONLY + source, status=1)
    assert "Write Status()" in result.finding("build-failed", "op.cc:3:")
    assert "Write Status()" not in result.finding("build-failed", "op.cc:4:")


def test_a_configured_abi_that_tensorflow_contradicts(project, release):
    project.configure(release, f"[build]\ncxx11_abi = {1 - release.abi}\n")
    assert f"cxx11_abi = {release.abi}" in project.opbuild("all", status=3).finding("abi-mismatch")
