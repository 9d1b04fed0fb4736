"""What may go into a wheel or an sdist. The backends and git are real, and nothing is compiled."""

import shutil
import subprocess
import sys
import tarfile

import pytest

from opbuild.config.load import Options
from opbuild.project.shipping_rule import Reason
from opbuild.project.variants import open_variants
from support.tiny_project import TinyProject
from support.toolbox import call

CONFIG = '[ops.Lib]\nsources = ["a.cc"]\n'
# It packs every file, as a backend with a broad pattern would.
GREEDY_BACKEND = """
import os, tarfile

def build_sdist(folder, config_settings=None):
    open("_version.py", "w").write("version = 1")
    with tarfile.open(f"{folder}/ops-1.tar.gz", "w:gz") as archive:
        for name in sorted(os.environ.get("PACK", "").split() or set(os.listdir()) - {".git"}):
            archive.add(name, f"ops-1/{name}")
    return "ops-1.tar.gz"
"""


@pytest.fixture
def project(tmp_path):
    project = TinyProject(tmp_path)
    project.env |= {"HOME": str(tmp_path / "home"), "XDG_CONFIG_HOME": ""}
    project.write_all({"opbuild.toml": CONFIG, "a.cc": "", "../backends/greedy.py": GREEDY_BACKEND})
    return project


def left_out(project, *names):
    with project.environment():
        rule = open_variants(Options(project.root)).shipping_rule
        reasons = rule.left_out([project.root / name for name in names])
    return {str(path.relative_to(project.root)): reason for path, reason in reasons.items()}


def git(project, *arguments, folder="."):
    call("git", *arguments, cwd=project.root / folder, env=project.env)


@pytest.mark.parametrize("setting", ["checkout", "no checkout", "no git", "broken worktree"])
def test_gits_own_rules_decide(project, setting):
    kept = ["pkg/a.py", "pkg/keys/public.pem", "sub/top.txt", ":odd name.py", "cache.py"]
    ignored = ["pkg/é.pem", "pkg/keys/deep/a.log", "top.txt", "cache/x/y.py", "pkg/mine.local"]
    project.write_all(dict.fromkeys(kept + ignored, ""))
    project.write(".gitignore", "\ufeff*.pem\r\n/top.txt\r\ncache/\r\n*.log\r\n!cache/x/y.py\r\n")
    project.write("pkg/keys/.gitignore", "!public.pem\n!deep/\n")
    project.write("../home/.config/git/ignore", "*.local\n")
    if setting == "checkout":
        git(project, "init")
    elif setting == "no git":
        project.env["PATH"] = str(project.bin)
    elif setting == "broken worktree":
        project.write(".git", "gitdir: /nonexistent\n")
    assert left_out(project, *kept, *ignored) == dict.fromkeys(ignored, Reason.IGNORED)


def test_the_rules_of_a_larger_checkout_and_of_a_nested_one_hold(project):
    git(project, "init", "..")
    names = ["tracked.bin", "other.bin", "excluded", "inner/own.bin", "inner/x", "gone/file"]
    project.write_all(dict.fromkeys(names, "") | {"../.gitignore": "*.bin\ngone\n"})
    project.write_all({"../.git/info/exclude": "excluded\n", "inner/.gitignore": "x\n"})
    git(project, "add", "--force", "tracked.bin")
    git(project, "init", "inner")
    git(project, "init", "gone")
    assert set(left_out(project, *names)) == {"other.bin", "excluded", "inner/x", "gone/file"}


def test_a_checkout_that_ignores_the_whole_project_is_not_its_own(project):
    git(project, "init", "..")
    project.write_all({"../.gitignore": "*\n", ".gitignore": "b\n", "a": "", "b": ""})
    assert set(left_out(project, "a", "b")) == {"b"}


def test_a_link_counts_as_itself_and_as_what_it_leads_to(project):
    project.write_all({"../far/x": "", "data/x": "", "private/x": "", ".gitignore": "private\nl\n"})
    for name, target in {"out": "../far", "in": "data", "hidden": "private", "l": "data"}.items():
        project.link(name, target)
    assert left_out(project, "out/x", "in/x", "hidden/x", "l/x") == {
        "out/x": Reason.OUTSIDE,
        "hidden/x": Reason.IGNORED,
        "l/x": Reason.IGNORED,
    }


def test_only_an_unpacked_sdist_outside_any_checkout_is_taken_as_it_is(project):
    project.write_all({"PKG-INFO": "", ".gitignore": "a.cc"})
    assert left_out(project, "a.cc") == {}
    git(project, "init", "..")
    assert left_out(project, "a.cc") == {"a.cc": Reason.IGNORED}


def make_sdist(project, pack=""):
    """Return the files of the sdist by their names, or the error's text if there is none."""
    out = project.root.parent / "out"
    shutil.rmtree(out, ignore_errors=True)
    out.mkdir()
    config = (project.root / "opbuild.toml").read_text()
    if "greedy" not in config:
        project.write("opbuild.toml", f'dist.backend = "greedy"\n{config}')
    hook = f"import opbuild.backend as backend; backend.build_sdist({str(out)!r})"
    env = project.env | {"PYTHONPATH": str(project.root.parent / "backends"), "PACK": pack}
    done = subprocess.run(
        [sys.executable, "-c", hook], cwd=project.root, env=env, capture_output=True, text=True
    )
    if done.returncode:
        assert (done.returncode, list(out.iterdir())) == (2, []), done.stderr
        return " ".join(done.stderr.split())
    with tarfile.open(out / "ops-1.tar.gz") as archive:
        return {each.name.partition("/")[2]: archive.extractfile(each).read() for each in archive}


@pytest.mark.parametrize("pack", ["", "opbuild.toml"], ids=["by the backend", "by opbuild"])
def test_an_sdist_of_a_workspace_leaves_out_what_was_not_meant(project, pack):
    project.write("opbuild.toml", '[ops.Lib]\ntarget = "//:lib.so"\nworkspace = "."\n')
    project.write_all({"WORKSPACE": "", "BUILD": 'srcs = ["a.cc"]', "../elsewhere/data": ""})
    project.write_all(dict.fromkeys([".env", ".pypirc", "a.pem", "user.bazelrc"], "secret"))
    project.write_all({".gitignore": "*.pem\nuser.*\n_version.py\n", "dist/ops-0.9.tar.gz": ""})
    project.link("data", "../elsewhere")
    names = make_sdist(project, pack).keys() - {"_version.py"}
    assert names == {"opbuild.toml", "WORKSPACE", "BUILD", "a.cc", ".gitignore"}
    project.write(".gitignore", "a.cc\n")
    assert "a.cc cannot be shipped: git ignores it. BUILD uses this file." in make_sdist(
        project, pack
    )


def test_what_the_backend_writes_is_built(project):
    project.write(".gitignore", "_version.py\n")
    assert "_version.py" in make_sdist(project)


def test_an_sdist_has_what_a_generator_and_the_compiler_read_and_no_more(project):
    generator = 'command = ["sh", "make.sh"]\ninputs = ["data"]\noutputs = ["{generated}/m.cc"]\n'
    keys = 'include_dirs = ["include"]\ndefines = [\'PICKED="picked.h"\']\n'
    project.write("opbuild.toml", f"{CONFIG}{keys}[generate.made]\n{generator}")
    project.write("a.cc", '#include <used.h>\n#include PICKED\nasm(".incbin \\"table.bin\\"");\n')
    project.write("make.sh", "echo '#include \"for_generated.h\"'")
    needed = ["include/used.h", "include/picked.h", "include/for_generated.h", "table.bin"]
    project.write_all(dict.fromkeys([*needed, "unused.h", "data/a.csv", "data/token.txt"], ""))
    project.write(".gitignore", "token.txt\n")
    names = make_sdist(project, "opbuild.toml").keys()
    assert names == {"opbuild.toml", "a.cc", "make.sh", "data/a.csv", *needed}


def test_an_sdist_has_what_a_generators_scripts_import_and_name(project):
    command = 'command = ["python", "-m", "tools.gen"]\noutputs = ["{generated}/m.h"]\n'
    project.write("opbuild.toml", f"{CONFIG}[generate.made]\n{command}")
    files = {"tools/gen.py": "from . import emit", "tools/emit.py": "import helper  # no docs"}
    files |= {"helper.py": "open('data/n.txt'); listdir('forms')", "data/n.txt": "", "forms/a": ""}
    project.write_all(files | {"docs/a.md": "", "data/other.txt": "", "tools/other.py": ""})
    assert make_sdist(project, "opbuild.toml").keys() == {"opbuild.toml", "a.cc", *files}


def test_a_password_in_a_requirement_stops_an_sdist(project):
    project.write("PKG-INFO", "Requires-Dist: a @ https://me:hunter2hunter2@example.invalid/a.whl")
    assert "metadata would contain a credential, in a @ https://***@" in make_sdist(project)


@pytest.mark.parametrize("name", ["a.cc", "used.h", "grad.py", "libv.a", "arg.txt", "c.rsp"])
def test_a_needed_file_that_git_ignores_stops_an_sdist_and_the_fix_works(project, name):
    keys = 'gradient = "grad.py"\nlibs = ["v"]\nlib_dirs = ["."]\ncopts = ["@c.rsp"]\n'
    keys += '[generate.made]\ncommand = ["cat", "--in=arg.txt"]\noutputs = ["{generated}/m.h"]\n'
    project.write_all(dict.fromkeys(["used.h", "grad.py", "libv.a", "arg.txt", "c.rsp"], ""))
    project.write_all({"opbuild.toml": CONFIG + keys, "a.cc": '#include "used.h"'})
    project.write(".gitignore", name)
    error = make_sdist(project)
    assert f"[not-shipped]: {name} cannot be shipped: git ignores it." in error
    assert f'add "{name}" to `include` in [dist]' in error
    project.edit("opbuild.toml", "[ops.Lib]", f'dist.include = ["{name}"]\n[ops.Lib]')
    assert name in make_sdist(project)


def test_a_header_outside_goes_in_through_a_link_that_is_named(project):
    project.write_all({"../common/c.h": "int c;", "a.cc": '#include "../common/c.h"'})
    assert "../common/c.h cannot be shipped: it is outside the project." in make_sdist(project)
    project.edit("opbuild.toml", "[ops.Lib]", 'dist.include = ["../common/c.h"]\n[ops.Lib]')
    assert "Create a symlink to the file inside the project" in make_sdist(project)
    project.link("c.h", "../common/c.h")
    project.write("a.cc", '#include "c.h"')
    assert make_sdist(project)["c.h"] == b"int c;"


@pytest.mark.parametrize(
    "line",
    [
        'bazel.remote_cache = "https://me:hunter2hunter2@cache.invalid"',
        'bazel.flags = ["--remote_header=x-key=hunter2hunter2"]',
        "# curl --token=hunter2hunter2",
    ],
)
def test_a_config_with_a_credential_stops_an_sdist_whatever_is_included(project, line):
    project.write("opbuild.toml", f'{line}\ndist.include = ["opbuild.toml"]\n{CONFIG}')
    error = make_sdist(project)
    assert "opbuild.toml cannot be shipped: it contains a credential." in error
    assert "hunter2" not in error
