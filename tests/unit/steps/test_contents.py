"""Where the wheel of ops puts a module's types."""

import pytest

from opbuild.steps.dist.contents import add_stub
from opbuild.tools.python.unpacked_wheel import UnpackedWheel


@pytest.mark.parametrize(
    ("module", "packages", "added"),
    [
        ("ops", [], ["ops-stubs/__init__.pyi", "ops.pyi"]),
        ("a.b.ops", ["a", "a/b"], ["a/b/ops.pyi", "a/py.typed"]),
        ("shared.b.c.ops", ["shared/b"], ["shared/b/c/ops.pyi", "shared/b/py.typed"]),
        ("shared.b.ops", [], ["shared/b/ops.pyi", "shared/b/py.typed"]),
    ],
)
def test_a_stub_is_marked_for_type_checkers(tmp_path, module, packages, added):
    wheel = UnpackedWheel(tmp_path)
    for package in packages:
        wheel.write(f"{package}/__init__.py", "")
    add_stub(wheel, module, "")
    assert [name for name in wheel.members() if not name.endswith(".py")] == added


def test_the_users_own_marker_is_kept(tmp_path):
    wheel = UnpackedWheel(tmp_path)
    wheel.write("pkg/py.typed", "partial\n")
    add_stub(wheel, "pkg.ops", "")
    assert (tmp_path / "pkg/py.typed").read_text() == "partial\n"
