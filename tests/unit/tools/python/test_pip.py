"""Reading requirements, and comparing them with what is installed."""

from pathlib import Path
from unittest import mock

import pytest

from opbuild.engine.api import Completed
from opbuild.model import Failure, Interpreter
from opbuild.tools.python import pip

PYTHON = Interpreter(Path(), Path(), (3, 8, 2), (), Path(), None, Path())
INSTALLED = [
    pip.Distribution(name, version, Path())
    for name, version in [("absl-py", "1.0"), ("numpy", "2.0rc1"), ("absl-py", "0.9")]
]


@pytest.mark.parametrize(
    ("requirements", "unmet"),
    [
        (["Absl_Py==1.0", "numpy>=1"], None),
        (["numpy", "absl-py<1", "six"], "absl-py 1.0 is installed, not absl-py<1"),
        (['six; python_version == "3.8"'], "six is not installed"),
        (['six; python_full_version > "3.8.2"', 'six; extra == "test"'], None),
        (["./six", "six.whl", "six @ https://example.invalid/six.whl"], None),
    ],
)
def test_the_first_unmet_requirement_is_described(requirements, unmet):
    assert pip.unmet(requirements, INSTALLED, PYTHON) == unmet


@pytest.mark.parametrize(
    ("requirements", "is_possible"),
    [
        (["a<1"], True),
        (["a>1", "a<1.1"], True),
        (["a==1.*", "a!=1.0"], True),
        (["a>=2", 'a<2; python_version < "3"'], True),
        (["a>=2", "a<2"], False),
        (["a==1", "a==2"], False),
    ],
)
def test_requirements_can_be_met_if_one_version_fits_them_all(requirements, is_possible):
    assert pip.can_be_met(requirements, PYTHON) == is_possible


@pytest.mark.parametrize(
    ("requirement", "project", "required"),
    [
        ("TensorFlow_CPU[a] == 2.15", "tensorflow-cpu", "tensorflow-cpu"),
        ("A.b @ https://example.invalid/a.whl", None, "a-b"),
        ("./a", None, ""),
    ],
)
def test_only_a_requirement_for_an_index_has_a_project_name(requirement, project, required):
    assert (pip.project_name(requirement), pip.required_name(requirement)) == (project, required)


@pytest.mark.parametrize(
    ("requirement", "rest", "extras"),
    [
        ("tensorflow[and-cuda]==2.15", "tensorflow==2.15", "[and-cuda]"),
        ("dist/a.whl[b, c]", "dist/a.whl", "[b, c]"),
        (" tensorflow ", "tensorflow", ""),
    ],
)
def test_extras_are_split_off(requirement, rest, extras):
    assert pip.split_extras(requirement) == (rest, extras)
    assert pip.extras(requirement) == extras


@pytest.mark.parametrize(
    ("requirement", "path", "archive", "is_remote"),
    [
        ("tensorflow==2.15", None, None, False),
        (".", ".", None, False),
        ("libs/a[b]", "libs/a", None, False),
        ("a.tar.gz", "a.tar.gz", "a.tar.gz", False),
        ("a @ file:///my%20wheels/a.whl", "/my wheels/a.whl", "/my wheels/a.whl", False),
        ("a @ https://example.invalid/a.whl", None, None, True),
    ],
)
def test_a_requirement_is_a_name_a_path_or_a_url(requirement, path, archive, is_remote):
    assert (pip.local_path(requirement), pip.local_archive(requirement)) == (path, archive)
    assert pip.is_remote_url(requirement) == is_remote


@pytest.mark.parametrize(
    ("requirement", "cap"),
    [
        ("protobuf >= 3.9.2", "protobuf<4"),
        ("numpy (>=1.14.5, !=1.15.0)", "numpy<2"),
        ('gast>0.2; python_version < "4"', 'gast<1; python_version < "4"'),
        ("protobuf>=3.9.2,<3.20", None),
        ("numpy ~= 1.19.2", None),
        ("six", None),
    ],
)
def test_only_an_open_ended_requirement_has_a_first_major_series(requirement, cap):
    assert pip.first_major_series(requirement) == cap


@pytest.mark.parametrize("record", [b"a.py,,\n\nb.py,,\n", b"a,b.py,,\n", b"\xff,,\n"], ids=ascii)
def test_a_damaged_record_lists_no_file(tmp_path, record):
    (tmp_path / "RECORD").write_bytes(record)
    assert pip.recorded_files(tmp_path) == []


@pytest.mark.parametrize(
    ("machine", "advice"), [("aarch64", "only for x86-64"), ("x86_64", "Check")]
)
def test_a_missing_cpu_package_is_blamed_on_arm_only_there(monkeypatch, machine, advice):
    monkeypatch.setattr("platform.machine", lambda: machine)
    job = mock.Mock()
    output = "ERROR: No matching distribution found for tensorflow-cpu==2.22.0"
    job.stream.return_value = Completed(1, output)
    with pytest.raises(Failure) as raised:
        pip.Pip(Path("/venv/bin/python"), Path(), job).install("tensorflow-cpu==2.22.0")
    assert advice in raised.value.findings[0].fix
