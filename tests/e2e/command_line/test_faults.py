"""Signals, kills and a lack of memory, against real processes and a real Bazel.

The compiler is a wrapper that misbehaves on the op's source for as long as a `fault` file says so.
"""

import os
import signal
import time
from pathlib import Path

import psutil
import pytest

from support import ops, standin, toolbox
from support.checkpoint import Checkpoint
from support.project import Project
from support.toolbox import OLD, call, once, script

COMPILER = """
case "$*" in *"-c "*op.cc*)
  echo $$ > {base}/compiler-pid
  case $(cat {base}/fault) in
    hang) sleep 600;;
    hog) python3 -c 'import time; held = b"x" * (900 << 20); time.sleep(2.5)';;
    starve-once) : > {base}/fault; {starve};;
    starve) {starve};;
  esac
esac
exec g++ "$@"
"""
# The real driver reports that its cc1plus was killed, as the kernel would kill it.
STARVE = """exec g++ -wrapper 'sh,-c,kill -9 $$' "$@" """
KINDS = [
    pytest.param("sources", marks=[pytest.mark.tensorflow, pytest.mark.xdist_group("faults")]),
    pytest.param(
        "target",
        marks=[
            pytest.mark.full,
            pytest.mark.tensorflow,
            pytest.mark.bazel,
            pytest.mark.xdist_group("bazel-faults"),
        ],
    ),
]


def op_object(folder):
    folder.mkdir()
    (folder / "op.cc").write_text(ops.scale_op("Scale"))
    flags = [f"-I{OLD.folder}/include", "-std=c++14", "-D_GLIBCXX_USE_CXX11_ABI=0", "-DNDEBUG"]
    call("g++", "-c", "-w", "-fPIC", *flags, "op.cc", cwd=folder)


class Rig(Project):
    def misbehave(self, how):
        """Set the fault, and edit the op so that it has to be compiled."""
        (self.root.parent / "fault").write_text(how)
        (self.root.parent / "compiler-pid").unlink(missing_ok=True)
        self.write("op.cc", f"long stamp = {time.time_ns()};")

    def behave(self):
        (self.root.parent / "fault").write_text("")

    def hung_compiler(self):
        """The wrapper and its child, once both are running."""
        pid_file = self.root.parent / "compiler-pid"
        wait_until(lambda: pid_file.exists() and pid_file.read_text())
        wrapper = psutil.Process(int(pid_file.read_text()))
        wait_until(lambda: any(child.name() == "sleep" for child in wrapper.children()))
        return [wrapper, *wrapper.children()]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.fixture(scope="module", params=KINDS)
def built(request, tmp_path_factory):
    base = tmp_path_factory.mktemp("rig")
    rig = Rig(base)
    script(rig.cxx, COMPILER.format(base=base, starve=STARVE))
    prebuilt = once("scale-object", op_object) / "op.o"
    if request.param == "sources":
        rig.configure(
            OLD, f'[build]\njobs = 4\n[ops.Scale]\nsources = ["op.cc"]\nlinkopts = ["{prebuilt}"]'
        )
    else:
        standin.make(rig.root, "script", OLD)
        bazel = toolbox.bazel(toolbox.BAZEL, rig.bin / "bazel", tmp_path_factory.mktemp("bazel"))
        request.addfinalizer(lambda: call(bazel, "shutdown", cwd=rig.root))
        rule = f'name = "op.so", srcs = ["op.cc"], linkopts = ["{prebuilt}"], linkshared = 1'
        rig.write("BUILD", f'cc_binary({rule}, deps = ["@official//:framework"])')
        rig.edit(".bazelrc", "build -c opt", "build -c opt --linkopt=-Wl,--no-as-needed")
        table = '[ops.Scale]\ntarget = "//:op.so"\nworkspace = "."'
        rig.configure(OLD, f'[build]\njobs = 4\n[bazel]\ncc = "{rig.cxx}"\n{table}')
    rig.misbehave("")
    rig.opbuild("all")
    with Checkpoint(rig) as checkpoint:
        yield checkpoint


@pytest.fixture
def rig(built):
    return built.restore()


def test_a_signal_that_reaches_another_thread_stops_the_run_too(rig):
    rig.misbehave("hang")
    with rig.start("all") as run:
        compiler = rig.hung_compiler()
        threads = [int(path.name) for path in Path(f"/proc/{run.pid}/task").iterdir()]
        os.kill(max(set(threads) - {run.pid}), signal.SIGTERM)  # Linux then prefers that thread.
        try:
            run.communicate(timeout=60)
        finally:
            run.kill()
    assert run.returncode == 128 + signal.SIGTERM
    assert not any(map(alive, compiler))


@pytest.fixture
def without_nohup():
    """Let children receive SIGHUP. Under nohup, opbuild would rightly ignore it."""
    previous = signal.signal(signal.SIGHUP, signal.SIG_DFL)
    yield
    signal.signal(signal.SIGHUP, previous)


@pytest.mark.usefixtures("without_nohup")
@pytest.mark.parametrize(
    "number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP], ids=lambda n: n.name
)
def test_a_signal_leaves_no_compiler_running(rig, number):
    good = (rig.root / "build/Scale.so").read_bytes()
    rig.misbehave("hang")
    with rig.start("all", "--json") as run:
        compiler = rig.hung_compiler()
        run.send_signal(number)
        stdout, _ = run.communicate()
    assert run.returncode == 128 + number
    assert f'"exit_code": {128 + number}' in stdout
    assert not any(map(alive, compiler))
    assert (rig.root / "build/Scale.so").read_bytes() == good
    assert rig.opbuild("status").states["op:Scale"] == "stale"


@pytest.mark.parametrize("whom", ["opbuild", "its children too"])
def test_after_a_kill_the_next_run_resumes(rig, whom):
    rig.misbehave("hang")
    with rig.start("all") as run:
        compiler = rig.hung_compiler()
        children = psutil.Process(run.pid).children(recursive=True) if whom != "opbuild" else []
        run.send_signal(signal.SIGSTOP)
        for process in (*children, run):
            process.kill()
    rig.behave()
    assert rig.opbuild("all").states["op:Scale"] == "ran"
    assert not any(map(alive, compiler))


def test_a_second_run_waits_and_says_for_whom(rig):
    rig.misbehave("hang")
    with rig.start("all") as first:
        _, sleeper = rig.hung_compiler()
        with rig.start("op", "Scale") as second:
            assert f"`opbuild all` (pid {first.pid})" in second.stderr.readline()
            sleeper.kill()
            first.communicate()
            assert "Done: nothing to do." in second.communicate()[0]
    assert first.returncode == second.returncode == 0


def test_a_compiler_killed_for_memory_is_retried_with_fewer_jobs(rig):
    rig.misbehave("starve-once")
    result = rig.opbuild("all")
    assert "2 of 4 jobs" in result.finding("out-of-memory")
    jobs = [[w for w in call.split() if w.startswith("--jobs")][-1] for call in result.calls]
    assert jobs in ([], ["--jobs=4", "--jobs=2"])


def test_the_retries_end(rig):
    rig.misbehave("starve")
    result = rig.opbuild("all", status=1)
    assert result.codes("warning").count("out-of-memory") == 2
    assert result.codes() == ["out-of-memory"]


def test_a_steps_peak_memory_counts_the_compiler(rig):
    rig.misbehave("hog")
    steps = {step["name"]: step for step in rig.opbuild("all").document["steps"]}
    assert steps["op:Scale"]["peak_memory"] > 900 << 20


def test_a_compiler_replaced_in_place_is_used(rig):
    rig.write("op.cc", "#ifdef REPLACED\n#error the new compiler ran\n#endif\n")
    rig.opbuild("all")
    rig.edit(rig.cxx, '\nexec g++ "$@"', '\nexec g++ -DREPLACED "$@"')
    assert "the new compiler ran" in rig.opbuild("all", status=1).finding("build-failed")


@pytest.mark.tensorflow
@pytest.mark.full
def test_a_kill_in_the_middle_of_the_install(project):
    project.use_wheelhouse(OLD)
    config = f'[tensorflow]\npackage = "{OLD.requirement}"\npython = "{OLD.base_python}"\n'
    project.write("opbuild.toml", config)
    with project.start("all") as run:
        wait_until(lambda: any(project.root.glob(".opbuild/venv/lib/*/*/tensorflow/include")))
        run.send_signal(signal.SIGSTOP)
        for process in (*psutil.Process(run.pid).children(recursive=True), run):
            process.kill()
    result = project.opbuild("all")
    assert (result.ran, result.reasons["install"]) == (
        ["install"],
        "its last run failed or was stopped",
    )
    (installed,) = project.root.glob(".opbuild/venv/lib/*/*/tensorflow")
    call("diff", "--recursive", "--brief", "--exclude=__pycache__", installed, OLD.folder)
