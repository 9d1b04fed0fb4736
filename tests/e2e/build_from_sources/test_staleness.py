"""Ways in which a build cache gives a wrong answer. Each result is held against a clean build."""

import json
import os
import shutil
import time
from dataclasses import replace

import pytest

from opbuild.engine import records
from support import tiny, toolbox
from support.matrix import COMPILERS
from support.toolbox import call, script

CONFIG = '[ops.Lib]\nsources = ["src/*.cc"]\ninclude_dirs = ["early", "include"]\n'


class Tiny:
    def __init__(self, project):
        self.root, self.write, self.edit = project.root, project.write, project.edit
        self.cxx, self.bin = project.cxx, project.bin
        self.cache = project.bin.parent / "cache"
        self._calls = project.bin.parent / "tool-calls"
        self.write("opbuild.toml", CONFIG)
        self.write("src/a.cc", '#include "value.h"\nint a() { return VALUE; }\n')
        self.write("include/value.h", "#define VALUE 1\n")

    def build(self, *assignments, root=None, **options):
        self._calls.write_text("")
        self.report = tiny.build(root or self.root, *assignments, **options)
        self.calls = self._calls.read_text().splitlines()
        self.step = self.report.steps[-1]
        assert self.report.exit_code == 0, self.report.findings
        return ((root or self.root) / tiny.LIBRARY).read_bytes()

    def configure(self, **keys):
        self.write(
            "opbuild.toml", CONFIG + "".join(f"{k} = {json.dumps(v)}\n" for k, v in keys.items())
        )

    def archive(self, folder, value):
        self.write(f"{folder}/x.cc", f"int x() {{ return {value}; }}")
        call("sh", "-c", "g++ -fPIC -c x.cc && ar rcs libx.a x.o", cwd=self.root / folder)


@pytest.fixture
def lib(project, monkeypatch):
    script(project.cxx, 'echo "$*" >> "$TOOL_CALLS"\ng++ "$@" && eval "${HOOK:-true}"')
    for name in ("CXX", "OPBUILD_CACHE_DIR", "TOOL_CALLS", "PATH"):
        monkeypatch.setenv(name, project.env[name])
    return Tiny(project)


def same_size_and_mtime(lib, env):
    header = lib.root / "include/value.h"
    time.sleep(2.1)  # Long enough for its digest to be remembered by `stat`.
    yield
    before = header.stat()
    lib.edit(header, "1", "2")
    os.utime(header, ns=(before.st_atime_ns, before.st_mtime_ns))


def future_mtime(lib, env):
    os.utime(lib.root / "include/value.h", (4e9, 4e9))
    yield
    lib.edit("include/value.h", "1", "2")


def header_beside_the_source(lib, env):
    yield
    lib.write("src/value.h", "#define VALUE 2\n")


def header_in_a_folder_that_did_not_exist(lib, env):
    yield
    lib.write("early/value.h", "#define VALUE 2\n")


def header_that_shadows_a_system_one(lib, env):
    lib.write("include/value.h", "#include <sysexits.h>\n#define VALUE EX_USAGE\n")
    yield
    lib.write("early/sysexits.h", "#define EX_USAGE 2\n")


def header_that_was_probed_for(lib, env):
    text = "#if __has_include(<new/er.h>)\n#define VALUE 2\n#else\n#define VALUE 1\n#endif\n"
    lib.write("include/value.h", text)
    yield
    lib.write("include/new/er.h", "")


def header_deleted(lib, env):
    early = lib.write("early/value.h", "#define VALUE 2\n")
    yield
    early.unlink()


def header_with_an_awkward_name(lib, env):
    lib.write("include/value.h", '#include "a b#$é.h"\n')
    lib.write("include/a b#$é.h", "#define VALUE 1\n")
    yield
    lib.edit("include/a b#$é.h", "1", "2")


def link_retargeted(lib, env):
    lib.write("other/value.h", "#define VALUE 2\n")
    (lib.root / "early").symlink_to("include")
    yield
    (lib.root / "early").unlink()
    (lib.root / "early").symlink_to("other")


def file_joins_the_glob(lib, env):
    yield
    lib.write("src/b.cc", "int b() { return 2; }")


def file_leaves_the_glob(lib, env):
    source = lib.write("src/b.cc", "int b() { return 2; }")
    yield
    source.unlink()


def source_with_an_awkward_name(lib, env):
    lib.write("src/n=3,4.cc", "int n = 1;")
    yield
    lib.write("src/n=3,4.cc", "int n = 2;")


def static_library(lib, env):
    lib.write("include/value.h", "int x();\n#define VALUE x()\n")
    lib.archive("lib", 1)
    lib.configure(libs=["x"], lib_dirs=["first", "lib"])
    yield
    lib.archive("lib", 2)


def static_library_shadowed(lib, env):
    next(static_library(lib, env))
    yield
    lib.archive("first", 2)


def response_file(lib, env):
    lib.write("include/value.h", "")
    lib.write("flags.rsp", "-DVALUE=1")
    lib.configure(copts=["@flags.rsp"])
    yield
    lib.write("flags.rsp", "-DVALUE=2")


def version_script(lib, env):
    lib.write("exports.map", "{ global: *; };")
    lib.configure(linkopts=["-Wl,--version-script=exports.map"])
    yield
    lib.write("exports.map", "{ local: *; };")


def embedded_file(lib, env):
    lib.write("src/b.cc", 'asm(".section .rodata\\n.incbin \\"table.bin\\"\\n.text");')
    lib.write("table.bin", "one")
    yield
    lib.write("table.bin", "two")


def order_of_flags(lib, env):
    lib.configure(copts=["-O0", "-O2"])
    yield
    lib.configure(copts=["-O2", "-O0"])


def compiler_replaced_in_place(lib, env):
    yield
    lib.edit(lib.cxx, 'g++ "$@"', 'g++ "$@" -O0')


def compiler_behind_a_wrapper(lib, env):
    yield
    script(lib.bin / "g++", f'exec {shutil.which("g++")} "$@" -O0')


def cpath(lib, env):
    (lib.root / "include").rename(lib.bin / "one")
    lib.write(lib.bin / "two/value.h", "#define VALUE 2\n")
    env.setenv("CPATH", str(lib.bin / "one"))
    yield
    env.setenv("CPATH", str(lib.bin / "two"))


def system_header(lib, env):
    (lib.root / "include").rename(lib.bin / "system")
    env.setenv("CPLUS_INCLUDE_PATH", str(lib.bin / "system"))
    yield
    lib.edit(lib.bin / "system/value.h", "1", "2")


@pytest.mark.parametrize(
    "trap",
    [
        same_size_and_mtime,
        future_mtime,
        header_beside_the_source,
        header_in_a_folder_that_did_not_exist,
        header_that_shadows_a_system_one,
        header_that_was_probed_for,
        header_deleted,
        header_with_an_awkward_name,
        link_retargeted,
        file_joins_the_glob,
        file_leaves_the_glob,
        source_with_an_awkward_name,
        static_library,
        static_library_shadowed,
        response_file,
        version_script,
        embedded_file,
        order_of_flags,
        compiler_replaced_in_place,
        compiler_behind_a_wrapper,
        cpath,
        system_header,
    ],
    ids=lambda trap: trap.__name__,
)
def test_a_change_is_caught(lib, monkeypatch, trap):
    """A trap prepares, yields for the first build, and then changes something."""
    phases = trap(lib, monkeypatch)
    next(phases)
    before = lib.build()
    next(phases, None)
    assert before != lib.build() == tiny.clean_build(lib.root)


@pytest.mark.parametrize("name", ["src/a.cc", "include/value.h"])
def test_an_edit_during_the_compile(lib, monkeypatch, name):
    edit = f"printf '\\nint late() {{ return 2; }}\\n' >> {name}"
    monkeypatch.setenv("HOOK", f'case "$*" in *" -c "*) {edit};; esac')
    before = lib.build()
    monkeypatch.delenv("HOOK")
    assert before != lib.build() == tiny.clean_build(lib.root)


def test_an_edit_that_is_reverted_during_the_compile(lib):
    swap = "rm once; sed -i s/1/2/ include/value.h; trap 'sed -i s/2/1/ include/value.h' EXIT"
    lib.edit(lib.cxx, "g++", f'case "$*" in *" -c "*) [ -f once ] && {{ {swap}; }};; esac\ng++')
    lib.write("once", "yes")
    assert lib.build() != lib.build() == tiny.clean_build(lib.root)
    assert "include/value.h changed while it ran" in lib.step.reason


def test_what_changes_nothing_runs_nothing(lib, monkeypatch):
    lib.build()
    for path in lib.root.rglob("*.[ch]*"):
        path.touch()
    lib.edit("opbuild.toml", "[ops", "# A comment.\n[ops")
    monkeypatch.setenv("PATH", f"/opt/elsewhere:{os.environ['PATH']}")
    lib.build("build.ram=1GB", "build.jobs=7")
    assert (lib.step.state, lib.calls) == ("fresh", [])


def test_going_back_restores(lib):
    first = lib.build()
    lib.edit("include/value.h", "1", "2")
    lib.build()
    lib.edit("include/value.h", "2", "1")
    assert (lib.build(), lib.step.state, lib.calls) == (first, "restored", [])


def test_a_clone_in_another_folder_restores_with_its_warnings(lib, tmp_path):
    lib.write("src/b.cc", "#warning mind this\nconst char* b = __FILE__;")
    lib.configure(copts=["-g"])
    first = lib.build()
    ignore = shutil.ignore_patterns(".opbuild", "build")
    clone = shutil.copytree(lib.root, tmp_path / "clone", ignore=ignore)
    assert (lib.build(root=clone), lib.step.state, lib.calls) == (first, "restored", [])
    assert "mind this" in lib.report.findings[0].detail
    assert first == tiny.clean_build(clone)


def test_a_clone_beside_other_headers_does_not_restore(lib, tmp_path):
    lib.write("src/a.cc", '#include "../../common.h"\nint a() { return VALUE; }')
    lib.write("../common.h", "#define VALUE 1")
    clone = shutil.copytree(lib.root, tmp_path / "other/clone")
    lib.write(clone / "../common.h", "#define VALUE 2")
    assert lib.build() != lib.build(root=clone)


def test_a_flag_that_names_an_output_is_no_input(lib):
    lib.configure(linkopts=["-Wl,-Map=a.map"])
    lib.build()
    lib.build()
    assert lib.step.state == "fresh"


def test_a_file_that_reads_the_clock_is_not_stored(lib):
    lib.write("src/b.cc", "const char* b = __TIME__;")
    lib.build()
    shutil.rmtree(lib.root / ".opbuild")
    lib.build()
    assert [line.split(" -c ")[1].split()[0] for line in lib.calls if " -c " in line] == [
        "src/b.cc"
    ]


def test_a_library_is_replaced_by_rename(lib):
    first = lib.build()
    with (lib.root / tiny.LIBRARY).open("rb") as held:
        lib.edit("include/value.h", "1", "2")
        assert lib.build() != first == held.read()


@pytest.mark.parametrize("part", ["blobs", "entries"])
def test_a_damaged_entry_is_a_miss_and_mends_itself(lib, part):
    first = lib.build()
    for path in lib.cache.glob(f"*/{part}/*/*"):
        path.write_bytes(path.read_bytes().replace(b"a", b"b"))
    for state in ("ran", "restored"):
        shutil.rmtree(lib.root / ".opbuild")
        assert (lib.build(), lib.step.state) == (first, state)


def test_an_entry_cannot_write_outside_its_step(lib):
    lib.build()
    for path in lib.cache.glob("*/entries/*/*"):
        record = records.read(path)
        escaping = {f"../escaped/{name}": digest for name, digest in record.outputs.items()}
        path.write_bytes(records.encode(replace(record, outputs=escaping)))
    shutil.rmtree(lib.root / ".opbuild")
    lib.build()
    assert not (lib.root.parent / "escaped").exists()


def test_an_unwritable_cache_warns_and_the_build_goes_on(lib, monkeypatch):
    monkeypatch.setenv("OPBUILD_CACHE_DIR", "/proc/opbuild")  # Not even root can write here.
    assert lib.build() == tiny.clean_build(lib.root)
    assert [finding.code for finding in lib.report.findings] == ["cache-unusable"]


def test_a_full_cache_warns_and_the_build_goes_on(lib, monkeypatch):
    copy = shutil.copyfile

    def onto_a_full_disk(source, destination):
        return copy(source, "/dev/full" if lib.cache in destination.parents else destination)

    monkeypatch.setattr(shutil, "copyfile", onto_a_full_disk)
    lib.build()
    assert "No space left" in lib.report.findings[0].message


def test_the_least_recently_used_is_evicted(lib, monkeypatch):
    def build(value):
        lib.write("include/value.h", f"#define VALUE {value}\n")
        lib.build()
        return lib.step.state

    def size():
        return sum(path.stat().st_size for path in lib.cache.rglob("*") if path.is_file())

    build(0)
    limit = 4 * size()
    monkeypatch.setenv("OPBUILD_CACHE_SIZE", f"{limit >> 10}k")
    mine = lib.write(lib.cache / "mine", "")
    for value in range(1, 9):
        assert (build(value), build(0)) == ("ran", "restored")
        assert size() <= limit + 100
    assert build(1) == "ran"
    assert mine.exists()


def test_clean_reads_no_cache_and_clean_cache_empties_it(lib, project):
    lib.build()
    lib.build(force=True)
    assert lib.step.state == "ran"
    project.opbuild("clean", "--cache")
    assert list(lib.cache.iterdir()) == []


@pytest.mark.parametrize(
    "setting", ["build.output_dir=.", "build.output_dir=src", "ops.Lib.output=include/x.so"]
)
def test_clean_never_deletes_a_users_file(lib, project, setting):
    mine = sorted(lib.root.rglob("*"))
    assert tiny.build(lib.root, setting).exit_code == 0
    project.opbuild("clean", "--set", setting, "--set", "tensorflow.venv=src")
    assert sorted(lib.root.rglob("*")) == mine


def test_a_fast_linker_is_used_and_gives_way_to_the_default(lib):
    refuse = 'case "$*" in *--build-id=0x01*) exit 1;; esac\nexec ld "$@"'
    script(lib.bin / "ld.mold", refuse)
    script(lib.bin / "ld.gold", refuse)
    lib.build()
    assert "-fuse-ld=" in lib.calls[-1]
    lib.build('ops.Lib.linkopts=["-Wl,--build-id=0x01"]')
    assert ["-fuse-ld=" in line for line in lib.calls] == [True, False]


@pytest.mark.full
@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize("flag", ["-g", "-fuse-ld=bfd", "-fuse-ld=gold", "-gsplit-dwarf", "-flto"])
def test_no_folder_or_temporary_name_reaches_the_library(lib, monkeypatch, compiler, flag):
    monkeypatch.setenv("CXX", str(toolbox.compiler(compiler)))
    lib.write("src/b.cc", "static int n;\nconst char* b() { return __FILE__ + n++; }")
    lib.write("versions", "V1 { global: *; };")
    # clang's LTO needs a plug-in that may not be there.
    flags = ["-g"] if (compiler, flag) == ("clang++", "-flto") else ["-g", flag]
    lib.configure(copts=flags, linkopts=["-Wl,--version-script=versions"])
    assert lib.build() == tiny.clean_build(lib.root)
