from pathlib import Path

import pytest

from opbuild.diagnose import shipping
from opbuild.engine.api import Completed
from opbuild.model import Code, Finding
from opbuild.model.facts import Imported
from support.facts import Words, error, kernel, loaded, op, tensorflow, warning

OK = Completed(0, "")
NO_FILE = "a.so: cannot open shared object file"


def of_import(imported, done=OK):
    built = {"One": loaded(op("Scale")), "Two": loaded(op("Shift"), op("Mix"))}
    return shipping.of_import(imported, done, built, {"pkg.one": "One"})


def test_variants_must_differ_in_version_abi_or_cuda():
    cuda = tensorflow(is_cuda_build=True)
    variants = {"A": tensorflow(), "B": tensorflow("2.5.3"), "C": tensorflow(cxx11_abi=0)}
    variants |= {"D": cuda, "E": tensorflow(commit="abc"), "F": cuda}
    assert list(shipping.indistinguishable_variants(variants)) == [
        error("config-invalid", "A and E ... 2.15.1 ... CPU ... ABI 1", "--variant"),
        error("config-invalid", "D and F ... CUDA"),
    ]


def test_risks_for_the_wheels_users_are_warnings():
    assert shipping.native_cpu() == warning("cpu-unsupported", "native", "build.cpu")
    expected = warning("path-in-wheel", "/home/me ... a.so", "-ffile-prefix-map")
    assert shipping.path_in_wheel(Path("/home/me"), ["a.so"]) == expected
    expected = warning("tensorflow-mismatch", "tensorflow<2 ... 2.15.1", "Loosen")
    assert shipping.requirement_excludes("tensorflow<2", "2.15.1") == expected


def test_a_module_that_users_could_not_import_is_an_error():
    expected = error("file-in-the-way", "pkg", "[ops.Lib] ... pkg.gen_ops", library="Lib")
    assert shipping.module_is_hidden("pkg", "Lib") == expected
    expected = error("config-invalid", "pkg.a.b ... package pkg,", "Add pkg to", library="Lib")
    assert shipping.package_is_left_out("pkg.a.b", "Lib") == expected


@pytest.mark.parametrize(
    ("detail", "fix"),
    [
        ("Package 'a' requires a different Python", "requires-python"),
        ("a.whl is not a supported wheel on this platform", "extension modules"),
        ("something else", ""),
    ],
)
def test_a_failed_install_gets_a_fix_only_if_python_is_the_cause(detail, fix):
    finding = shipping.with_install_fix(Finding(Code.BUILD_FAILED, "Failed.", "Retry.", detail))
    assert finding == error("build-failed", "pip ... wheel", fix, detail)


@pytest.mark.parametrize(
    ("traceback", "fix"),
    [
        ("No module named 'pkg.util'", "pkg.util ... dependencies"),
        ("No such file or directory: '/v/site-packages/pkg/a.txt'", "contain pkg/a.txt ... [dist]"),
        (f"tf.load_op_library(path)\n{NO_FILE}", "Import its module"),
        ("No module named 'pkg.util'\nValueError: later", ""),
        ("No such file or directory: '/tmp/a.txt'", ""),
        ("tf.load_op_library(path)", ""),
        (NO_FILE, ""),
    ],
)
def test_a_traceback_shows_what_the_wheel_lacks(traceback, fix):
    expected = error("load-failed", "`import pkg.one`", fix, traceback, library="One")
    assert of_import(Imported("pkg.one", traceback)) == [expected]
    failure = Finding(Code.TEST_FAILED, "It failed.", "Look.", traceback)
    expected = error("test-failed", "wheel ... It failed.", fix or "Look. ... opbuild dist -v")
    assert shipping.of_installed_wheel(failure) == expected


def test_an_import_error_is_cut_to_its_last_six_lines():
    (finding,) = of_import(Imported("pkg.one", "\n".join("1234567")))
    assert finding.detail.split() == list("234567")


@pytest.mark.parametrize(
    ("importing", "done", "code", "message", "library"),
    [
        ("pkg.one", Completed(0, "E"), "load-crash", "status 0 in `import pkg.one`", "One"),
        (None, Completed(-11, "E"), "load-crash", "SIGSEGV at exit", None),
        ("tensorflow", Completed(-9, "E", True), "load-timeout", "hung ... tensorflow", None),
    ],
)
def test_an_import_that_does_not_end_well_says_where(importing, done, code, message, library):
    assert of_import(Imported(importing), done) == [error(code, message, "", "E", library=library)]


def test_the_wheel_must_register_every_op_and_kernel_that_was_built():
    ops = ("Scale", "Shift", "Mix")
    assert of_import(Imported(None, "", ops, tuple(map(kernel, ops)))) == []
    findings = of_import(Imported(None, "", ops[:2], (kernel("Scale", "GPU"),)))
    assert findings == [
        error("kernel-missing", "Scale", library="One"),
        error("op-missing", "Mix", library="Two"),
    ]
    assert findings[1].message != Words("Shift")
