import signal

import pytest

from opbuild.diagnose import library
from opbuild.model.facts import Load, Raised
from support.facts import (
    FRAMEWORK,
    PYTHON,
    error,
    kernel,
    linkage,
    loaded,
    op,
    symbol,
    tensorflow,
    warning,
)

PLAIN = linkage()
UNDEFINED = linkage(symbol("f(int)", "f(long)"))
SECOND = linkage(needed=["libtensorflow_framework.so.1"])
REGISTRY = "_ZN10tensorflow10OpRegistry6GlobalEv"
TOO_OLD = "/libstdc++.so.6: version `GLIBCXX_3.4.30' not found"


def diagnose(load, symbols=None, **expectations):
    """Without `symbols`, the diagnosis must not read them, since that is slow."""

    def read():
        return symbols or pytest.fail("The symbols were read.")

    return library.diagnose(library.LoadEvidence(load, PYTHON, tensorflow(), read, **expectations))


def raised(kind, message):
    return Load("load", error=Raised(kind, message))


def test_a_file_that_is_not_a_library_is_named_with_its_defect():
    expected = error("not-a-library", "a.so is empty", "-shared")
    assert library.not_a_library("a.so", "is empty") == expected


@pytest.mark.parametrize(
    ("load", "expected"),
    [
        (Load("import", -signal.SIGKILL), error("out-of-memory", "killed", "memory")),
        (Load("import", 3, output="E"), error("tensorflow-broken", f"{PYTHON} ... 3", "", "E")),
        (Load("load", -9, True), error("load-timeout", "being loaded", "OPBUILD_LOAD_TIMEOUT")),
        (Load("exit", 0, True), error("load-timeout", "at exit")),
        (
            raised("AlreadyExistsError", "Op with name Scale\n"),
            error("op-duplicate", "defines Scale twice", "REGISTER_OP", "AlreadyExistsError"),
        ),
        (
            Load("load", -6, output="File already exists in database: tf/a.proto"),
            error("load-crash", "for tf/a.proto", "Leave a.pb.cc", "database"),
        ),
    ],
)
def test_some_failures_are_explained_without_the_symbols(load, expected):
    assert diagnose(load) == [expected]


def test_an_invalid_definition_shows_three_lines_of_the_reason():
    (finding,) = diagnose(raised("InvalidArgumentError", "1\n2\n3\n4"))
    assert finding == error("op-invalid", fix="REGISTER_OP")
    assert finding.message.endswith(" 1\n2\n3")


@pytest.mark.parametrize(
    ("said", "symbols", "texts"),
    [
        (f"/env/lib{TOO_OLD}", UNDEFINED, ("dependency-missing", "/env/lib", "conda ... compiler")),
        (f"/usr/lib{TOO_OLD}", PLAIN, ("dependency-missing", "newer system library", "Rebuild")),
        ("undefined symbol: f", PLAIN, ("symbol-undefined", "evidence", "loader")),
        ("bad header", PLAIN, ("load-failed", "evidence", "loader")),
    ],
)
def test_the_loaders_refusal_is_explained_and_quoted(said, symbols, texts):
    assert diagnose(raised("NotFoundError", said), symbols) == [error(*texts, said)]


def test_the_symbols_explain_the_loaders_refusal():
    load = raised("NotFoundError", "no")
    assert diagnose(load, UNDEFINED) == [error("symbol-undefined", detail="f(long) ... no")]
    (finding,) = diagnose(load, linkage(absent=["libz.so"]))
    assert (finding.code, finding.detail) == ("dependency-missing", "NotFoundError: no")


@pytest.mark.parametrize(
    ("load", "symbols", "expected"),
    [
        (Load("load", -11), linkage(imports=["__gnu_debug"]), error("abi-mismatch")),
        (Load("load", -11), UNDEFINED, error("load-crash", "being loaded ... SIGSEGV", "global")),
        (Load("load", -11), SECOND, error("no-ops", "libtensorflow_framework.so.1")),
        (
            Load("load", -6, output="a already registered"),
            PLAIN,
            error("no-ops", "(static)", FRAMEWORK, "already registered"),
        ),
        (raised("RuntimeError", "boom"), PLAIN, error("load-crash", "boom", "initialisers")),
        (Load("load", 0), PLAIN, error("load-crash", "status 0", "initialisers")),
        (Load("load", -signal.SIGILL), PLAIN, error("load-crash", "SIGILL", "-march=native")),
        (Load("exit", 3), PLAIN, error("load-crash", "at exit ... status 3", "destructors")),
    ],
)
def test_a_crash_is_explained_by_the_symbols_or_by_when_it_happened(load, symbols, expected):
    assert diagnose(load, symbols) == [expected]


def test_a_crash_shows_what_the_library_printed_before_it():
    output = "1\n2\n3\nI0000 log\nWARNING: All log\n4\n5\n6\nF0000 x\nFatal Python error: a\nstack"
    (finding,) = diagnose(Load("load", -6, output=output), PLAIN)
    assert finding.detail == "2\n3\n4\n5\n6\nF0000 x"


@pytest.mark.parametrize(
    ("symbols", "message", "fix"),
    [
        (SECOND, "second copy ... libtensorflow_framework.so.1", f"Link only ... {FRAMEWORK}"),
        (linkage(needed=["libtensorflow_framework-0a1b2c3d.so.2"]), None, f"--exclude {FRAMEWORK}"),
        (linkage(exports=[REGISTRY]), "(static)", "Link only"),
        (linkage(imports=[REGISTRY, "f"], needed=[]), "(static)", "Link only"),
        (linkage(imports=[REGISTRY]), "no op", "REGISTER_OP ... --whole-archive"),
        (linkage(imports=["f"], exports=["g"], needed=[]), "no op", "REGISTER_OP"),
        (linkage(exports=["TF_InitPlugin"]), "file-system", "register_filesystem_plugin"),
        (linkage(exports=["SE_InitPlugin", "TF_InitGraph"]), "device", "tensorflow-plugins"),
        (linkage(exports=["TF_InitGraph"]), "graph", "tensorflow-plugins"),
        (linkage(exports=["PyInit_a", "f"]), "Python extension", "`import`"),
    ],
)
def test_the_symbols_show_why_a_library_has_no_ops(symbols, message, fix):
    assert diagnose(loaded(), symbols) == [error("no-ops", message, fix, "")]


@pytest.mark.parametrize(
    ("attempted", "own", "expected"),
    [
        (("Scale",), [], ["drops"]),
        (("Scale",), [kernel(device="GPU", U="int32")], ["drops"]),
        (("Scale",), [kernel(priority=2)], ["drops", "replaces"]),
        (None, [kernel(priority=2)], ["replaces"]),
        (None, [kernel(priority=1)], ["clash"]),
        (None, [kernel()], ["clash"]),
    ],
)
def test_an_op_that_tensorflow_already_has_is_shadowed(attempted, own, expected):
    prior = {"prior_ops": (op(),), "prior_kernels": (kernel(priority=1),)}
    (finding,) = diagnose(loaded(attempted=attempted, kernels=own, **prior), provides=["Scale"])
    assert finding == error("op-shadowed", "Scale", "opbuild all ... Mine>Scale")
    assert [word for word in ("drops", "replaces", "clash") if word in finding.message] == expected


def test_a_kernel_that_is_added_to_tensorflows_op_is_checked():
    prior = {"prior_ops": (op("Shift"), op()), "prior_kernels": (kernel(),)}
    assert diagnose(loaded(kernels=[kernel(device="GPU")], **prior)) == []
    findings = diagnose(loaded(kernels=[kernel(device="GPU", U="int32")], **prior))
    assert findings == [error("kernel-invalid", "Scale ... 'U'")]
    findings = diagnose(loaded(kernels=[kernel()], **prior))
    assert findings == [error("op-shadowed", "Scale")]


def test_a_library_that_loads_gets_every_finding_about_its_ops():
    assert diagnose(loaded(op(), op("Shift")), provides=["Scale"]) == []
    load = loaded(op(), kernels=[kernel("Scal")], wrappers=(), shapeless=("Scale",))
    assert diagnose(load, provides=["Scale", "Shift"]) == [
        error("op-missing", "Shift ... Scale", "provides"),
        error("kernel-orphan", "Scal", 'Name("Scale")'),
        error("kernel-missing", "Scale", 'REGISTER_KERNEL_BUILDER(Name("Scale")'),
        error("python-name", "Scale"),
        warning("shape-unknown", "Scale", "SetShapeFn"),
    ]
    findings = diagnose(loaded(kernels=[kernel()]), provides=["Scale"])
    assert findings == [error("op-missing", "Scale ... none"), error("kernel-orphan")]


def test_a_library_needs_kernels_that_it_is_allowed_to_use():
    assert diagnose(loaded(op(), kernels=())) == [error("kernel-missing", "Scale", "whole-archive")]
    gpu_only = loaded(op(), kernels=[kernel(device="GPU")])
    assert diagnose(gpu_only) == [error("kernel-missing", "GPU")]
    assert diagnose(gpu_only, allows_gpu_only=True) == []
