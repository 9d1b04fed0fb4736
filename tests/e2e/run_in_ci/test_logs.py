"""What a tool prints reaches the step's log whole and promptly, but for its credentials."""

import pytest

from support.toolbox import OLD

pytestmark = pytest.mark.tensorflow

_HUNG_AFTER_SECONDS = 180


def run_as_test(project, script, *options, status=0):
    """Run a Python script as an op's test. Return what opbuild printed, and the step's log."""
    project.write("tool.py", script)
    project.configure(OLD, '[ops.Softplus]\nbuiltin = true\ntest = ["python", "tool.py"]\n')
    with project.start("op", "Softplus", "--test", *options) as process:
        try:
            stdout, stderr = process.communicate(timeout=_HUNG_AFTER_SECONDS)
        finally:
            process.kill()
    assert process.returncode == status, stderr
    (log,) = project.root.glob(".opbuild/logs/test*")
    return stdout + stderr, log.read_bytes().decode()


def test_a_credential_that_a_tool_prints_is_neither_shown_nor_kept(project):
    masked_lines = [
        '{"Authorization": "***"}',
        "{'Authorization': '***'}",
        "AUTHORIZATION: ***",
        "Authorization: ***",
    ]
    script = """
print('{"Authorization": "Bearer hunter2"}')
print("{'Authorization': 'Bearer hunter2'}")
print("AUTHORIZATION: basic hunter2")
print("Authorization: ApiKey hunter2")
raise SystemExit(1)
"""
    shown, log = run_as_test(project, script, "-v", "--json", status=1)
    assert "\n".join(masked_lines) in log
    assert "hunter2" not in shown
    for path in (project.root / ".opbuild").rglob("*"):
        assert path.is_dir() or b"hunter2" not in path.read_bytes(), path


def test_a_progress_bar_is_logged_while_it_runs(project):
    script = """
import pathlib, sys, time
print("1%\\r2%\\r3%", end="", flush=True)
(log,) = pathlib.Path(".opbuild/logs").glob("test*")
for _ in range(300):
    if b"2%" in log.read_bytes():
        sys.exit(0)
    time.sleep(0.1)
sys.exit("The bar was held back.")
"""
    _shown, log = run_as_test(project, script)
    assert log.splitlines()[-3:] == ["1%", "2%", "3%"]


@pytest.mark.full
def test_a_huge_line_in_small_pieces_is_logged_whole(project):
    """If each piece cost a pass over those before it, opbuild would be given up as hung."""
    size = 64 << 20
    script = f"""
import fcntl, sys
F_SETPIPE_SZ = 1031
fcntl.fcntl(sys.stdout, F_SETPIPE_SZ, 4096)
print("#" * {size}, end="")
"""
    _shown, log = run_as_test(project, script)
    pieces = [line for line in log.splitlines() if set(line) == {"#"}]  # Memory stays bounded.
    assert sum(map(len, pieces)) == size
