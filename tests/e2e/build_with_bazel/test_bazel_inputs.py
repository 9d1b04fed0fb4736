"""What Bazel reads beside the workspace's own files: repositories, rc files and variables.

A case is a generator. It prepares a workspace whose library is marked with the value 1, yields for
the first build, and then makes a change after which a clean build is marked with 2.
"""

import pytest

from support import toolbox
from support.tiny_project import marked
from support.tiny_workspace import EXPORTS, TinyWorkspace
from support.toolbox import script

pytestmark = [pytest.mark.bazel, pytest.mark.xdist_group("bazel-inputs")]

LOCAL_REPOSITORY = 'local_repository(name = "ext", path = "{}")'
DEFINED = 'defined(name = "value")'


@pytest.fixture(scope="module")
def warm_workspace(tmp_path_factory):
    with TinyWorkspace(tmp_path_factory.mktemp("workspace")) as workspace:
        yield workspace


@pytest.fixture
def workspace(warm_workspace):
    warm_workspace.reset()
    return warm_workspace


def use_outside_repository(workspace, folder="../ext"):
    workspace.outside_repository(folder, 1)
    workspace.repositories(LOCAL_REPOSITORY.format(folder))
    workspace.target("@ext//:value.c")


def new_local_repository(workspace):
    workspace.write("../ext/value.c", marked(1))
    arguments = f"name = 'ext', path = '../ext', build_file_content = {EXPORTS!r}"
    workspace.repositories(f"new_local_repository({arguments})")
    workspace.target("@ext//:value.c")
    yield
    workspace.write("../ext/value.c", marked(2))


def file_joins_a_new_local_repository(workspace):
    workspace.write("../ext/first.c", marked(1))
    last_file = 'filegroup(name = "last", srcs = glob(["*.c"])[-1:], visibility = PUBLIC)'
    workspace.write("ext.BUILD", f'PUBLIC = ["//visibility:public"]\n{last_file}')
    arguments = 'name = "ext", path = "../ext", build_file = "//:ext.BUILD"'
    workspace.repositories(f"new_local_repository({arguments})")
    workspace.target("@ext//:last")
    yield
    workspace.write("../ext/second.c", marked(2))


def repository_declared_in_a_macro(workspace):
    use_outside_repository(workspace)
    macro = 'def deps():\n    native.local_repository(name = "ext", path = "../" + "ext")'
    workspace.write("deps.bzl", macro)
    workspace.repositories('load("//:deps.bzl", "deps")\ndeps()')
    yield
    workspace.write("../ext/value.c", marked(2))


def repository_behind_a_link(workspace):
    workspace.outside_repository("../one", 1)
    workspace.outside_repository("../two", 2)
    workspace.link("../ext", "one")
    workspace.repositories(LOCAL_REPOSITORY.format("../ext"))
    workspace.target("@ext//:value.c")
    yield
    workspace.link("../ext", "two")


def repository_that_links_to_a_file(workspace):
    source = workspace.write("../linked.c", marked(1)).resolve()
    link = f'ctx.delete("value.c")\n    ctx.symlink("{source}", "value.c")\nfilled = '
    workspace.repository_rule("linking", '"0"')
    workspace.edit("repository.bzl", "filled = ", f"    {link}")
    yield
    workspace.write(source, marked(2))


def local_module(workspace):
    workspace.outside_repository("../ext", 1)
    override = 'local_path_override(module_name = "ext", path = "../" + "ext")'
    workspace.repositories(f'bazel_dep(name = "ext")\n{override}')
    workspace.target("@ext//:value.c")
    yield
    workspace.write("../ext/value.c", marked(2))


def override_flag(workspace):
    """Return a flag that replaces a repository with ../override."""
    workspace.repository_rule("replaced", '"0"')
    workspace.outside_repository("../override", 1)
    return f"--override_repository=replaced={workspace.root.parent}/override"


def override_in_the_flags(workspace):
    workspace.settings(flags=[override_flag(workspace)])
    yield
    workspace.write("../override/value.c", marked(2))


def override_in_an_rc_file(workspace):
    workspace.write(".bazelrc", f"build {override_flag(workspace)}")
    yield
    workspace.write("../override/value.c", marked(2))


def imported_rc_file(workspace):
    workspace.target(":value", rules=DEFINED)
    workspace.write(".bazelrc", "import %workspace%/../common.rc")
    workspace.write("../common.rc", "build --define=value=1")
    yield
    workspace.write("../common.rc", "build --define=value=2")


def rc_file_that_held_no_option(workspace):
    workspace.target(":value", rules=DEFINED)
    workspace.write(".bazelrc", "build --define=value=1\nimport %workspace%/../common.rc")
    workspace.write("../common.rc", "import %workspace%/../deeper.rc")
    workspace.write("../deeper.rc", "# Nothing yet.")
    yield
    workspace.write("../deeper.rc", "build --define=value=2")


def rc_file_that_was_absent(workspace):
    workspace.target(":value", rules=DEFINED)
    workspace.write(".bazelrc", "build --define=value=1\ntry-import %workspace%/../user.rc")
    yield
    workspace.write("../user.rc", "build --define=value=2")


def rc_file_imported_by_a_startup_flags_rc_file(workspace):
    workspace.target(":value", rules=DEFINED)
    workspace.settings(startup_flags=["--bazelrc=../ci.rc"])
    workspace.write("../ci.rc", f'import "{workspace.root.parent}/with space.rc"')
    workspace.write("../with space.rc", "build --define=value=1")
    yield
    workspace.write("../with space.rc", "build --define=value=2")


def workspace_rc_turned_off(workspace):
    workspace.target(":value", rules='printed(name = "value", text = "${FROM_RC:-2}")')
    workspace.write(".bazelrc", "build --action_env=FROM_RC=1")
    yield
    workspace.settings(startup_flags=["--noworkspace_rc"])


def action_variable(workspace):
    workspace.target(":value", rules='printed(name = "value", text = "$FOO")')
    workspace.write(".bazelrc", "build --action_env=FOO")
    workspace.env["FOO"] = "1"
    yield
    workspace.env["FOO"] = "2"


def action_variable_of_a_config_that_was_unset(workspace):
    workspace.target(":value", rules='printed(name = "value", text = "${LATE:-1}")')
    workspace.write(".bazelrc", "build:mine --action_env LATE")
    workspace.settings(flags=["--config=mine"])
    yield
    workspace.env["LATE"] = "2"


def host_action_variable(workspace):
    workspace.target(host_sources=[":value"], rules='printed(name = "value", text = "$HOSTED")')
    workspace.settings(flags=["--host_action_env=HOSTED"])
    workspace.env["HOSTED"] = "1"
    yield
    workspace.env["HOSTED"] = "2"


def variable_of_a_repository_rule(workspace):
    body = 'ctx.os.environ.get("DECLARED", "1")'
    workspace.repository_rule("declaring", body, 'environ = ["DECLARED"]')
    yield
    workspace.env["DECLARED"] = "2"


def variable_that_a_repository_rule_asks_for(workspace):
    workspace.repository_rule("asking", 'ctx.getenv("ASKED")')
    workspace.write(".bazelrc", "build --repo_env=ASKED")
    workspace.env["ASKED"] = "1"
    yield
    workspace.env["ASKED"] = "2"


def file_that_a_repository_rule_reads(workspace):
    path = workspace.write("../value.txt", "1").resolve()
    workspace.repository_rule("reading", f'ctx.read("{path}", watch = "yes")')
    yield
    workspace.write(path, "2")


def cuda_turned_on(workspace):
    body = 'int(ctx.os.environ["TF_NEED_CUDA"]) + 1'
    workspace.repository_rule("cuda", body, 'environ = ["TF_NEED_CUDA"]')
    yield
    workspace.settings(tables="[cuda]\nenabled = true")


def ignored_folder_that_is_a_repository(workspace):
    use_outside_repository(workspace, "vendor/ext")
    workspace.write(".bazelignore", "vendor")
    yield
    workspace.write("vendor/ext/value.c", marked(2))


def ignored_folder_with_a_file_that_a_build_file_names(workspace):
    workspace.write(".bazelignore", "data/ignored")
    workspace.write("data/ignored/value.c", marked(1))
    workspace.target("data/ignored/value.c")
    yield
    workspace.write("data/ignored/value.c", marked(2))


def ignored_folder_with_a_file_whose_name_is_computed(workspace):
    workspace.write(".bazelignore", "data/vendor")
    workspace.write("data/vendor/value.c", marked(1))
    rule = 'filegroup(name = "vendored", srcs = ["data/vendor/%s.c" % "value"])'
    workspace.target(":vendored", rules=rule)
    yield
    workspace.write("data/vendor/value.c", marked(2))


def repository_named_like_bazels_own(workspace):
    workspace.outside_repository("../ext", 1)
    workspace.repositories('local_repository(name = "my_bazel_tools", path = "../ext")')
    workspace.target("@my_bazel_tools//:value.c")
    yield
    workspace.write("../ext/value.c", marked(2))


def assert_the_change_is_caught(workspace, case):
    phases = case(workspace)
    next(phases)
    workspace.build()
    assert workspace.marks() == {"value": "1"}
    assert workspace.build().did_nothing

    next(phases, None)

    status = workspace.build(dry_run=True)
    assert (status.state, status.calls) == ("stale", [])
    workspace.build()
    assert workspace.marks() == {"value": "2"}
    assert workspace.build().did_nothing
    workspace.forget()
    workspace.build()
    assert workspace.marks() == {"value": "2"}


@pytest.mark.parametrize(
    "case",
    [
        new_local_repository,
        file_joins_a_new_local_repository,
        repository_declared_in_a_macro,
        repository_behind_a_link,
        repository_that_links_to_a_file,
        override_in_the_flags,
        override_in_an_rc_file,
        imported_rc_file,
        rc_file_that_held_no_option,
        rc_file_that_was_absent,
        rc_file_imported_by_a_startup_flags_rc_file,
        workspace_rc_turned_off,
        action_variable,
        action_variable_of_a_config_that_was_unset,
        host_action_variable,
        variable_of_a_repository_rule,
        variable_that_a_repository_rule_asks_for,
        file_that_a_repository_rule_reads,
        cuda_turned_on,
        ignored_folder_that_is_a_repository,
        ignored_folder_with_a_file_that_a_build_file_names,
        ignored_folder_with_a_file_whose_name_is_computed,
        repository_named_like_bazels_own,
    ],
)
def test_a_change_is_caught(workspace, case):
    assert_the_change_is_caught(workspace, case)


@pytest.mark.full
@pytest.mark.parametrize("version", ["4.2.2", "6.5.0", "9.0.0"])
def test_a_change_is_caught_on_other_bazels(tmp_path, subtests, version):
    cases = [imported_rc_file, rc_file_that_held_no_option, rc_file_that_was_absent]
    cases += [action_variable, host_action_variable, override_in_an_rc_file]
    with_a_rule = [variable_of_a_repository_rule, repository_that_links_to_a_file]
    with TinyWorkspace(tmp_path, version) as workspace:
        if workspace.uses_modules:
            checks = dict.fromkeys(cases, assert_the_change_is_caught)
            with_a_rule += [local_module, file_that_a_repository_rule_reads]
            checks |= dict.fromkeys(with_a_rule, assert_bazel_is_asked)
        else:
            cases += [*with_a_rule, new_local_repository, repository_behind_a_link]
            checks = dict.fromkeys(cases, assert_the_change_is_caught)
        for case, check in checks.items():
            with subtests.test(case.__name__):
                workspace.reset()
                check(workspace, case)


def status_command(workspace):
    program = script(workspace.root.parent / "status", "echo STABLE_VALUE 1")
    workspace.target(":value", rules='stamped(name = "value")')
    workspace.write(".bazelrc", f"build --workspace_status_command={program}")
    yield
    script(program, "echo STABLE_VALUE 2")


def package_path(workspace):
    workspace.write("../more/package/BUILD", EXPORTS)
    workspace.write("../more/package/value.c", marked(1))
    workspace.target("//package:value.c")
    workspace.settings(flags=[f"--package_path=%workspace%:{workspace.root.parent}/more"])
    yield
    workspace.write("../more/package/value.c", marked(2))


def huge_repository(workspace):
    use_outside_repository(workspace)
    workspace.shell("mkdir ../ext/data && cd ../ext/data && seq 100001 | xargs touch")
    yield
    workspace.write("../ext/value.c", marked(2))


def module_extension(workspace):
    workspace.repository_rule("extended", "ctx.attr.value", 'attrs = {"value": attr.string()}')
    extension = (
        'load("//:repository.bzl", "filled")\n'
        'def _extend(ctx):\n    filled(name = "extended", value = ctx.getenv("EXTENDED"))\n'
        "extension = module_extension(_extend)"
    )
    workspace.write("extension.bzl", extension)
    workspace.repositories('use_repo(use_extension("//:extension.bzl", "extension"), "extended")')
    workspace.env["EXTENDED"] = "1"
    yield
    workspace.env["EXTENDED"] = "2"


def assert_bazel_is_asked(workspace, case):
    phases = case(workspace)
    next(phases)
    workspace.build()
    assert workspace.marks() == {"value": "1"}
    again = workspace.build()
    assert (again.state, len(again.calls)) == ("fresh", 1)

    next(phases, None)

    assert workspace.build().state == "ran"
    assert workspace.marks() == {"value": "2"}


@pytest.mark.parametrize(
    "case", [status_command, package_path, pytest.param(huge_repository, marks=pytest.mark.full)]
)
def test_where_opbuild_cannot_know_it_asks_bazel(workspace, case):
    assert_bazel_is_asked(workspace, case)


@pytest.mark.full
def test_with_a_module_extension_it_asks_bazel(tmp_path):
    with TinyWorkspace(tmp_path, "9.0.0") as workspace:
        assert_bazel_is_asked(workspace, module_extension)


def test_a_stamped_build_asks_bazel_and_is_never_restored(workspace):
    workspace.settings(flags=["--stamp"])
    workspace.build()
    again = workspace.build()
    assert (again.state, len(again.calls)) == ("fresh", 1)
    workspace.forget()
    assert workspace.build().state == "ran"


def test_a_call_of_bazel_that_changes_nothing_is_fresh(workspace):
    workspace.build()
    workspace.write("unused.c", "")
    asked = workspace.build()
    assert (asked.state, len(asked.calls)) == ("fresh", 1)
    assert workspace.build().did_nothing


def test_what_bazel_does_not_read_runs_nothing(workspace):
    next(action_variable(workspace))
    workspace.build()
    workspace.env |= {"UNREAD": "1", "PATH": f"{workspace.env['PATH']}:/opt/elsewhere"}
    workspace.write("../beside.rc", "build --action_env=UNREAD")
    assert workspace.build("build.jobs=3", "build.ram=1GB").did_nothing


@pytest.mark.parametrize("line", ["data", "data/", "data/deep"])
def test_an_ignored_folder_is_no_input(workspace, line):
    workspace.write(".bazelignore", f"# Not for Bazel.\n{line}\n")
    workspace.write("data/deep/one.bin", "1")
    workspace.build()
    workspace.write("data/deep/one.bin", "2")
    workspace.write("data/deep/two.bin", "2")
    assert workspace.build().did_nothing


def test_an_outside_edit_during_the_build_is_caught(workspace):
    """On a first build, opbuild learns of the repository only after Bazel has read it."""
    next(new_local_repository(workspace))
    edit = "sed -i s/=1/=2/ ../ext/value.c"
    wrapper = script(workspace.root.parent / "bazel", f'bazel "$@" && {edit}')
    workspace.edit(wrapper, "bazel ", '[ "$1" = --version ] && exec bazel "$@"\nbazel ')
    workspace.edit(wrapper, 'bazel "$@"', f'{workspace.bin}/bazel "$@"')
    workspace.build(f"bazel.path={wrapper}")
    assert workspace.marks() == {"value": "1"}
    workspace.build(f"bazel.path={wrapper}")
    assert workspace.marks() == {"value": "2"}


@pytest.mark.full
def test_a_clone_restores_only_beside_the_same_repository(workspace, tmp_path):
    next(new_local_repository(workspace))
    workspace.build("bazel.disk_cache=../ext-cache")  # Its path begins with the repository's.
    with TinyWorkspace(tmp_path, toolbox.BAZEL) as clone:
        next(new_local_repository(clone))
        for name in ("OPBUILD_CACHE_DIR", "PATH", "CXX"):
            clone.env[name] = workspace.env[name]
        clone.write("../ext/value.c", marked(2))
        clone.build()
        assert clone.marks() == {"value": "2"}


def test_a_workspace_gets_the_abi_of_the_installed_tensorflow(workspace):
    workspace.use_native_rules()
    workspace.edit("BUILD", "main.c", "main.cc")
    source = '#if _GLIBCXX_USE_CXX11_ABI\nchar mark[] = "<abi=1>";\n#endif\n'
    workspace.write("main.cc", source)
    workspace.build()
    assert workspace.marks() == {"abi": "1"}


def test_the_record_lists_the_ops_package_and_not_the_whole_workspace(workspace):
    workspace.write(
        "op/BUILD", 'load("//:rules.bzl", "library")\nlibrary(name = "op", srcs = ["a.c"])'
    )
    workspace.write("op/a.c", marked(1))
    workspace.build("ops.Lib.target=//op")
    assert set(workspace.record("build/Lib.so")["inputs"]) == {
        "op/BUILD",
        "op/a.c",
        "the workspace",
    }


@pytest.mark.parametrize("change", ["tensorflow", pytest.param("flag", marks=pytest.mark.full)])
def test_an_outside_header_that_bazel_would_not_notice(workspace, change):
    site = workspace.root.parent / "site"
    header = workspace.write(site / change / "value.h", "1")
    if change == "flag":
        workspace.settings(["--copt=-include", f"--copt={header}"])
    workspace.target(":value", rules=f'printed(name = "value", text = "$(cat {header})")')
    for value in "12":
        workspace.write(header, value)
        workspace.build(tensorflow=site / "tensorflow")
        assert workspace.marks() == {"value": value}
