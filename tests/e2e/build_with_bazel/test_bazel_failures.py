"""Why a Bazel build failed, with a real Bazel. Each fix is followed, and must cure the build."""

import hashlib
import re
import shutil
import signal
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from support import servers
from support.small_wheels import write_wheel
from support.tiny_project import marked
from support.tiny_workspace import TinyWorkspace
from support.toolbox import NEW, call, conda, script

pytestmark = [pytest.mark.bazel, pytest.mark.xdist_group("bazel-failures")]

DOWNLOADS_ON = "--norepository_disable_download"
SOURCE = marked(1).encode()
SHA256 = hashlib.sha256(SOURCE).hexdigest()
DOWNLOADING_RULE = """
def _fetch(ctx):
    ctx.download(ctx.attr.url, "value.c", sha256 = ctx.attr.sha256)
    ctx.file("BUILD", 'exports_files(["value.c"])')

fetched = repository_rule(_fetch, attrs = {"url": attr.string(), "sha256": attr.string()})
"""


@pytest.fixture(scope="module")
def warm_workspace(tmp_path_factory):
    with TinyWorkspace(tmp_path_factory.mktemp("failures")) as workspace:
        yield workspace


@pytest.fixture
def workspace(warm_workspace):
    warm_workspace.reset()
    warm_workspace.env["no_proxy"] = "127.0.0.1"
    return warm_workspace


@contextmanager
def serving(folder):
    """Yield the address of a server on loopback that has value.c."""
    (folder / "value.c").write_bytes(SOURCE)
    with servers.http(folder) as address:
        yield f"{address}/value.c"


def depend_on_download(workspace, url, sha256=SHA256, flags=(DOWNLOADS_ON,)):
    workspace.write("fetch.bzl", DOWNLOADING_RULE)
    call = f'fetched(name = "dep", url = "{url}", sha256 = "{sha256}")'
    workspace.repositories(f'load("//:fetch.bzl", "fetched")\n{call}')
    workspace.target("@dep//:value.c")
    workspace.settings([*flags, "--repository_cache=", "--experimental_scale_timeouts=0.1"])


def failure(workspace, code):
    (finding,) = workspace.attempt().errors
    assert finding.code.value == code, finding
    return finding


def cure_with_a_distdir(workspace, url):
    workspace.write("../archives/value.c", SOURCE.decode())
    depend_on_download(workspace, url, flags=[f"--distdir={workspace.root.parent}/archives"])
    workspace.build()
    assert workspace.marks() == {"value": "1"}


@pytest.mark.full
def test_a_refused_connection(workspace):
    with servers.closed_port() as port:
        url = f"http://127.0.0.1:{port}/value.c"
        depend_on_download(workspace, url)
        finding = failure(workspace, "download-failed")
        assert finding.message == "Bazel could not download the repository dep."
        assert finding.detail == f"{url}: Connection refused"
        assert "--distdir" in finding.fix
        cure_with_a_distdir(workspace, url)


def test_a_wrong_checksum(workspace, tmp_path):
    with serving(tmp_path) as url:
        (tmp_path / "value.c").write_text("A proxy's login page.")
        depend_on_download(workspace, url)
        finding = failure(workspace, "download-failed")
        assert SHA256 in finding.message
        assert hashlib.sha256(b"A proxy's login page.").hexdigest() in finding.message
        assert "--distdir" in finding.fix
        cure_with_a_distdir(workspace, url)


def test_downloads_that_are_turned_off(workspace, tmp_path):
    with serving(tmp_path) as url:
        depend_on_download(workspace, f"{url}?off", flags=())
        assert (
            "repository dep, but Bazel's downloads" in failure(workspace, "download-failed").message
        )
        depend_on_download(workspace, f"{url}?off")
        workspace.build()


def test_an_address_that_the_downloader_config_blocks(workspace, tmp_path):
    with serving(tmp_path) as url:
        workspace.write("../downloader.cfg", "block *\n")
        config = f"--experimental_downloader_config={workspace.root.parent}/downloader.cfg"
        depend_on_download(workspace, f"{url}?blocked", flags=(DOWNLOADS_ON, config))
        finding = failure(workspace, "download-failed")
        assert "repository dep, but the downloader config blocks" in finding.message
        assert f"dep is missing; it is declared at {workspace.root}/WORKSPACE:2" in finding.detail
        cure_with_a_distdir(workspace, url)
        workspace.outside_repository("../dep", 2)
        override = re.search(r"--override_repository=\w+=", finding.fix)[0]
        flags = (DOWNLOADS_ON, config, f"{override}{workspace.root.parent}/dep")
        depend_on_download(workspace, f"{url}?overridden", flags=flags)
        workspace.build()
        assert workspace.marks() == {"value": "2"}


def test_offline_a_repository_rule_cannot_run_git_against_a_server(workspace):
    with servers.closed_port() as port:
        load = 'load("@bazel_tools//tools/build_defs/repo:git.bzl", "git_repository")'
        rule = f'git_repository(name = "dep", remote = "http://127.0.0.1:{port}/a", tag = "v1")'
        workspace.repositories(f"{load}\n{rule}")
        workspace.target("@dep//:value.c")
        (finding,) = workspace.attempt(is_offline=True).errors
    assert finding.code.value == "download-failed"
    assert "opbuild fetch" in finding.fix


@pytest.mark.full
def test_a_flag_that_the_compiler_lacks(workspace):
    workspace.use_native_rules()
    workspace.edit("BUILD", "linkshared", 'copts = ["-mno-such"], linkshared')
    finding = failure(workspace, "build-failed")
    assert finding.message == "Building //:lib.so failed at main.c in //:lib.so."
    assert finding.fix == "Set bazel.cc to a compiler that has -mno-such."
    assert "-mno-such" in (workspace.root / ".opbuild/logs/op-Lib.log").read_text().splitlines()[-1]

    drop_the_flag = 'for a; do shift; [ "$a" = -mno-such ] || set -- "$@" "$a"; done'
    newer = script(workspace.root.parent / "newer/cc", f'{drop_the_flag}\nexec gcc "$@"')
    workspace.build(f"bazel.cc={newer}")


@pytest.mark.parametrize("strategy", ["local", "processwrapper-sandbox"])
def test_a_header_that_no_rule_declares(workspace, strategy):
    workspace.use_native_rules(flags=[f"--spawn_strategy={strategy}"])
    workspace.write("main.c", f'#include "{strategy}.h"')
    assert failure(workspace, "build-failed").fix.startswith("Correct the #include")
    workspace.write(f"{strategy}.h", marked(1))
    fix = failure(workspace, "build-failed").fix
    assert fix.startswith(f"Add {strategy}.h to the srcs of //:lib.so")
    workspace.edit("BUILD", '"main.c"', f'"main.c", "{strategy}.h"')
    workspace.build()


@pytest.mark.full
@pytest.mark.venv
def test_a_generator_that_cannot_import(workspace, tmp_path):
    call(sys.executable, "-m", "venv", tmp_path / "venv")
    workspace.use_native_rules()
    workspace.env["VIRTUAL_ENV"] = str(tmp_path / "venv")
    rule = """genrule(name = "make", outs = ["made.c"], cmd = "python -c 'import absent' > $@")"""
    workspace.edit("BUILD", '["main.c"], linkshared = 1)', f'["made.c"], linkshared = 1)\n{rule}')
    finding = failure(workspace, "build-failed")
    assert finding.message == "Building //:lib.so failed at //:make."
    assert finding.fix.startswith("The build imports absent. Install the package with")

    wheel = write_wheel(tmp_path, "absent", "1", {"absent.py": ""})
    call(*finding.fix.split("`")[1].split(), "--no-index", wheel)
    workspace.build()


def test_a_generator_that_loads_a_library_with_an_undefined_symbol(workspace):
    workspace.use_native_rules()
    load = f"{sys.executable} -c 'import ctypes, sys; ctypes.CDLL(sys.argv[1])' $< && touch $@"
    rules = f"""
cc_library(name = "answer", srcs = ["answer.cc"])
cc_binary(name = "core.so", srcs = ["core.cc"], deps = [], linkshared = 1)
genrule(name = "api", srcs = ["core.so"], outs = ["api.c"], cmd = "{load}")
cc_binary(name = "lib.so", srcs = ["main.c", "api.c"], linkshared = 1)
"""
    workspace.write("BUILD", rules)
    workspace.write("core.cc", "int answer(float); int twice = 2 * answer(1);")
    workspace.write("answer.cc", "int answer(float) { return 42; }")
    finding = failure(workspace, "build-failed")
    assert "at //:api. It loads core.so, which uses `answer(float)`" in finding.message
    assert "deps" in finding.fix
    workspace.edit("BUILD", "deps = []", 'deps = [":answer"]')
    workspace.build()


@pytest.mark.tensorflow
def test_ctrl_c_shows_the_failure_that_bazel_went_past(workspace):
    workspace.use_native_rules(flags=["--keep_going", "--jobs=2"])
    workspace.write("main.c", '#include "hidden.h"')
    workspace.write("hidden.h", "")
    rule = 'genrule(name = "slow", outs = ["slow.c"], cmd = "sleep 600")'
    workspace.edit("BUILD", '"], linkshared = 1)', f'", "slow.c"], linkshared = 1)\n{rule}')
    log = workspace.root / ".opbuild/logs/op-Lib.log"
    with workspace.start("all", "--python", NEW.python) as process:
        deadline = time.monotonic() + 200
        while time.monotonic() < deadline and not (log.exists() and "hidden.h" in log.read_text()):
            time.sleep(0.1)
        process.send_signal(signal.SIGINT)
        _, stderr = process.communicate()
    assert "Before Bazel was stopped, 1 of its actions had failed." in stderr
    assert process.returncode == 130
    assert "hidden.h" in stderr.partition("undeclared inclusion(s)")[2]
    assert f"The errors are in {log}" in stderr


def test_a_header_in_a_package_is_named_as_its_rule_would_name_it(workspace):
    workspace.use_native_rules()
    workspace.write("ops/BUILD", 'cc_binary(name = "lib.so", srcs = ["op.c"], linkshared = 1)')
    workspace.write("ops/op.c", '#include "ops/detail/op.h"')
    workspace.write("ops/detail/op.h", marked(1))
    workspace.edit("opbuild.toml", "//:lib.so", "//ops:lib.so")
    header = re.match(r"Add (\S+) to the srcs", failure(workspace, "build-failed").fix)[1]
    workspace.edit("ops/BUILD", '"op.c"', f'"op.c", "{header}"')
    workspace.build()


def test_a_command_that_fails_without_a_known_cause_gets_no_fix(workspace):
    workspace.target(":odd", rules='printed(name = "odd", text = "")')
    workspace.edit(
        "rules.bzl",
        '"cat > %s <<END\\n%s\\nEND" % (output.path, _mark(ctx.attr.name, ctx.attr.text))',
        '"echo no such package; exit 7"',
    )
    finding = failure(workspace, "build-failed")
    assert (finding.detail.splitlines()[0], finding.fix) == ("no such package", "")


@pytest.mark.full
def test_a_long_chain_of_loads_shows_its_cause_once(workspace):
    for number in range(8):
        workspace.write(f"{number}.bzl", f'load(":{number + 1}.bzl", "name")')
    workspace.write("BUILD", 'load(":0.bzl", "name")')
    finding = failure(workspace, "build-failed")
    assert finding.detail.count("\n") == 0
    assert finding.detail.endswith("7.bzl:1:6: cannot load '//:8.bzl': no such file")


def test_a_full_disk_though_no_tool_says_so(workspace, monkeypatch):
    """The free space is faked: no small file system can be mounted here."""
    workspace.write("main.c", "#error")
    usage = shutil.disk_usage("/")._replace(free=4096)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    assert "bazel-root" in failure(workspace, "disk-full").message


def test_a_query_gets_the_flags_that_a_download_needs(workspace):
    workspace.write("../archives/value.c", SOURCE.decode())
    flags = ["--copt", "-O1", "--distdir", f"{workspace.root.parent}/archives", "--define=a=b"]
    depend_on_download(workspace, "http://127.0.0.1:1/value.c", flags=flags)
    workspace.edit("WORKSPACE", '"dep"', '"queried"')
    done = workspace.plain("bazel", "query", "@queried//:value.c")
    assert done.stdout == "@queried//:value.c\n", done.stderr


def test_the_servers_memory_counts_before_the_build_has_started(workspace):
    definition = 'def _slow(ctx):\n    ctx.execute(["sleep", "3"])\n    fail("no")\n'
    workspace.write("slow.bzl", f"{definition}slow = repository_rule(_slow)")
    loads = 'load("//:slow.bzl", "slow")\nslow(name = "dep")\nload("@dep//:a.bzl", "a")'
    workspace.repositories(loads)
    (step,) = (step for step in workspace.attempt().report.steps if step.name == "op:Lib")
    assert step.peak_memory > 100 << 20


def test_progress_is_drawn_as_on_a_terminal_and_logged_as_text(workspace):
    name = "long_" * 20
    path = workspace.root / ".opbuild/logs/op-Lib.log"
    until_shown = f"for i in `seq 60`; do grep -q {name} {path} || sleep 1; done"
    workspace.target(f":{name}", rules=f'printed(name = "{name}", text = "$({until_shown})")')
    (step,) = (step for step in workspace.build().report.steps if step.name == "op:Lib")
    log = Path(step.log).read_bytes()
    assert b"--curses=yes" in log
    assert re.search(rb"^\[\d+ / \d+\] .*" + name.encode(), log, re.MULTILINE)
    assert not re.search(rb"[\x1b\r]", log)


def test_a_remote_downloader_is_dropped_with_the_remote_cache(workspace):
    with servers.closed_port() as port:
        address = f"grpc://127.0.0.1:{port}"
        remote = [f"--remote_cache={address}", f"--experimental_remote_downloader={address}"]
        workspace.settings([*remote, "--remote_retries=0"])
        assert workspace.build(is_offline=True).report.findings == []
        workspace.write("main.c", marked(2))
        assert [found.code for found in workspace.build().report.findings] == ["cache-unusable"]
    assert workspace.marks()["value"] == "2"


@pytest.mark.full
def test_an_old_bazel_on_a_new_java(tmp_path):
    """conda-forge's Bazel 4.0.0 takes any Java, and crashes on a new one."""
    bazel = conda("bazel-4.0.0", "bazel=4.0.0")
    with TinyWorkspace(tmp_path, "4.2.2") as workspace:
        program = f"exec env JAVA_HOME={bazel}/lib/jvm {bazel}/bin/bazel"
        version = f'[ "$1" = --version ] && {program} --version'
        script(workspace.bin / "bazel", f'{version}\n{program} --output_base={tmp_path}/old "$@"')
        workspace.use_native_rules()
        workspace.write("downloader.cfg", "block *\n")
        offline = "--experimental_downloader_config=downloader.cfg"
        workspace.edit("opbuild.toml", "--experimental_repository_disable_download", offline)
        finding = failure(workspace, "build-failed")
        assert "\tat " not in finding.detail

        java = conda("jdk-11", "openjdk=11") / "lib/jvm"
        flag = re.search(r"JDK 11, and add (\S+=)JDK_FOLDER", finding.fix)[1]
        workspace.edit("opbuild.toml", "startup_flags = []", f'startup_flags = ["{flag}{java}"]')
        workspace.build()
