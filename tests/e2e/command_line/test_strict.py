"""`--strict`: a warning fails the run."""

import shutil
import signal

import pytest

from support import corpus, no_op, prebuilt
from support.toolbox import OLD

pytestmark = pytest.mark.tensorflow

WARNS = "int val() { int unused; return 2; }\n"
WHY = "(--strict makes this warning an error.)"


def declare(project, source=WARNS, tables=""):
    prebuilt.declare(project, source, keys=f'copts = ["-Wall"]\n{tables}')


def test_a_warning_fails_each_run_and_rebuilds_nothing(project):
    declare(project)
    first = project.opbuild("all", "--strict", status=3, env={"GITHUB_ACTIONS": "true"})
    assert WHY in first.finding("compiler-warning")
    assert first.codes("warning") == []
    assert (first.states["op:Scale"], first.states["verify:Scale"]) == ("failed", "skipped")
    assert (
        f"::error title=compiler-warning,file=val.c,line=1::Compiling val.c gave 1 warning. {WHY}"
        in first.stderr
    )
    for command in ("all", "op", "check", "dist"):
        again = project.opbuild(command, "--strict", status=3)
        assert (again.document["findings"], again.compiles) == (first.document["findings"], [])
    assert not (project.root / "dist").exists()


@pytest.mark.full
def test_neither_a_saved_no_op_nor_the_store_hides_a_warning(project):
    declare(project)
    project.opbuild("all")
    no_op.settle(project, "all")
    for _ in range(2):
        (status, _, stderr), was_quick = no_op.run(project, "all", "--strict")
        assert (status, WHY in stderr, was_quick) == (3, True, False)
    shutil.rmtree(project.root / ".opbuild")
    restored = project.opbuild("all", "--strict", status=3)
    assert (restored.codes(), restored.compiles) == (["compiler-warning"], [])


@pytest.mark.full
def test_only_the_variant_with_the_warning_fails(project):
    declare(project, tables='[variants.loud]\n[variants.quiet]\nops.Scale.copts = ["-w"]\n')
    result = project.opbuild("op", "--all-variants", "--strict", status=3)
    rows = [line.split() for line in result.stderr.splitlines()]
    assert ["loud", "2.5.3", "compiler-warning"] in rows
    assert ["quiet", "2.5.3", "ok"] in rows


@pytest.mark.full
def test_watch_goes_on_after_a_warning(project):
    declare(project)
    with project.start("op", "--watch", "--strict", "--json") as watcher:

        def next_round():
            lines = []
            while not (line := watcher.stderr.readline()).startswith("Watching"):
                assert line, lines
                lines.append(line)
            return "".join(lines)

        try:
            assert WHY in next_round()
            project.write("swap", prebuilt.DEFINES_VAL).rename(project.root / "val.c")
            assert "Done" in next_round()
        finally:
            watcher.send_signal(signal.SIGINT)
            watcher.communicate()


@pytest.mark.full
def test_dist_writes_no_wheel_after_a_warning_from_any_stage(project):
    declare(project, prebuilt.DEFINES_VAL)

    def codes(*arguments, status=3, **options):
        result = project.opbuild("dist", "--strict", *arguments, status=status, **options)
        assert (result.document["wheel"], list(project.root.glob("dist/*"))) == (None, [])
        return result.codes()

    unusable = {"OPBUILD_CACHE_DIR": str(project.write("../file", "") / "cache")}
    assert codes(env=unusable) == ["cache-unusable"]
    project.write("pkg/__init__.py", f"DATA = '{project.root}/data'")
    assert codes() == ["path-in-wheel"]
    project.write("pkg/__init__.py", "")
    metadata = project.write("pyproject.toml", '[project]\nname = "ops"\nversion = "1"\n')
    assert codes("--set", "dist.name=other", status=2) == ["config-invalid"]
    metadata.unlink()
    assert project.opbuild("dist", "--strict").document["wheel"]


@pytest.mark.full
def test_check_ignore_still_silences(project):
    source = (corpus.FOLDER / "faulty.cc").read_text().partition("// op-unchecked")[2]
    project.write("password.cc", f'#include "{corpus.FOLDER}/corpus.h"\n//{source}')
    project.configure(OLD, '[ops.Password]\nsources = ["password.cc"]\n')
    for _ in range(2):
        assert project.opbuild("check", "--strict", status=3).codes() == ["op-unchecked"]
    ignore = 'ops.Password.check_ignore=["Password:op-unchecked"]'
    assert project.opbuild("check", "--strict", "--set", ignore).document["findings"] == []
