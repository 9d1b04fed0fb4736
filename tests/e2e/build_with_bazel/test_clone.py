"""A tree from the config alone: `git`, `ref` and `patches`, with the real git.

`doctor` and `lock` clone the tree without building it, so Bazel is a script that gives its version.
"""

import shutil
import sys

import pytest

from support import servers, standin
from support.toolbox import call, script

IDENTITY = ("-c", "user.name=test", "-c", "user.email=test@example.com")


def git(folder, *arguments):
    return call("git", *IDENTITY, *arguments, cwd=folder).strip()


def release(upstream, tag, **texts):
    """Commit some files, and put a tag there."""
    for name, text in texts.items():
        (upstream / name).write_text(text)
    git(upstream, "add", "--all")
    git(upstream, "commit", "--message", tag)
    git(upstream, "tag", "--force", "--annotate", "--message", tag, tag)
    return git(upstream, "rev-parse", "HEAD")


def patch(name, old, new):
    return f"--- a/{name}\n+++ b/{name}\n@@ -1 +1 @@\n-{old}\n+{new}\n"


@pytest.fixture
def upstream(tmp_path):
    folder = standin.lay_out(tmp_path / "upstream", "script", {"BAZEL_VERSION": "7.7.1"})
    git(folder, "init", "--initial-branch=main")
    release(folder, "v1", number="1\n", same="same\n")
    release(folder, "v2", number="2\n")
    return folder


@pytest.fixture
def project(project, upstream):
    script(project.bin / "bazel", '[ "$1" = --version ] && echo bazel 7.7.1')
    project.env["no_proxy"] = "127.0.0.1"
    project.write(
        "opbuild.toml",
        f'[tensorflow]\npython = "{sys.executable}"\nsource = "tree"\n'
        'git = "../upstream"\nref = "v1"\n',
    )
    return project


def read(project, name):
    return (project.root / "tree" / name).read_text().strip()


def add_patch(project, name, text):
    project.write(f"patches/{name}", text)
    if "patches =" not in (project.root / "opbuild.toml").read_text():
        project.edit("opbuild.toml", "ref =", 'patches = ["patches/*.patch"]\nref =')


def test_it_is_cloned_once_shallowly_and_patched_in_order(project, upstream):
    add_patch(project, "1.patch", patch("same", "same", "first"))
    add_patch(project, "2.patch", patch("same", "first", "second"))
    before = project.opbuild("status")
    assert (before.states["source"], before.states["configure"]) == ("stale", "stale")
    assert not (project.root / "tree").exists()

    result = project.opbuild("doctor")

    assert (result.states["source"], read(project, "same")) == ("ran", "second")
    assert result.document["cache_key"] == before.document["cache_key"]
    assert git(project.root / "tree", "rev-list", "--count", "HEAD~2") == "1"
    shutil.rmtree(upstream)
    assert project.opbuild("doctor").states["source"] == "fresh"
    project.opbuild("clean")
    project.opbuild("doctor")
    assert read(project, "same") == "second"


@pytest.mark.parametrize("ref", ["main", "commit", "short commit"])
def test_a_ref_may_be_a_branch_or_a_commit(project, upstream, ref):
    commit = git(upstream, "rev-parse", "HEAD")
    ref = {"commit": commit, "short commit": commit[:9]}.get(ref, ref)
    project.opbuild("doctor", "--set", f'tensorflow.ref="{ref}"')
    assert read(project, "number") == "2"


def test_a_server_that_allows_no_shallow_fetch_and_a_credential(project, upstream):
    git(upstream, "update-server-info")
    with servers.http(upstream) as address:
        url = address.replace("//", "//me:hunter2@") + "/.git"
        result = project.opbuild(
            "lock", "-v", "--set", f"tensorflow.git={url}", "--set", "tensorflow.ref=HEAD"
        )
    assert read(project, "number") == "2"
    written = [path.read_bytes() for path in project.root.rglob("*") if path.is_file()]
    assert b"hunter2" not in b"".join([*written, result.stderr.encode()])


def test_a_failed_clone_is_not_taken_for_whole(project):
    with servers.closed_port() as port:
        url = f"tensorflow.git=http://127.0.0.1:{port}/tensorflow"
        assert str(port) in project.opbuild("doctor", "--set", url, status=1).finding(
            "download-failed"
        )
    result = project.opbuild("doctor", "--set", "tensorflow.ref=v9", status=1)
    assert "no tag, branch or commit v9" in result.finding("download-failed")
    project.write("tree/number", "Half of a checkout.")
    assert project.opbuild("status").states["source"] == "stale"
    assert "tree: number." in project.opbuild("doctor", status=2).finding("file-in-the-way")
    (project.root / "tree/number").unlink()
    project.opbuild("doctor")
    assert read(project, "number") == "1"
    assert git(project.root / "tree", "rev-list", "--count", "--all") == "1"


@pytest.mark.parametrize(("encoding", "line_end"), [("utf-8-sig", "\n"), ("utf-16", "\r\n")])
def test_a_patch_as_an_editor_saves_it(project, encoding, line_end):
    text = patch("same", "same", "patched")
    add_patch(project, "1.patch", text)
    project.opbuild("lock")
    locked = (project.root / "opbuild.lock").read_text()
    shutil.rmtree(project.root / "tree")
    (project.root / "patches/1.patch").write_text(text, encoding, newline=line_end)
    project.opbuild("lock")
    assert (read(project, "same"), (project.root / "opbuild.lock").read_text()) == (
        "patched",
        locked,
    )


def test_an_ignored_file_is_not_overwritten(project, upstream):
    release(upstream, "v3", new="upstream's\n")
    project.opbuild("doctor")
    project.write("tree/.git/info/exclude", "new\n")
    project.write("tree/new", "mine")
    result = project.opbuild("doctor", "--set", "tensorflow.ref=v3", status=2)
    assert (result.codes(), read(project, "new")) == (["file-in-the-way"], "mine")
    git(project.root / "tree", "stash", "--all", "--", "new")
    project.opbuild("doctor", "--set", "tensorflow.ref=v3")


def test_a_patch_that_does_not_apply_changes_nothing(project):
    add_patch(project, "1.patch", patch("number", "1", "one"))
    project.opbuild("doctor")
    project.edit("opbuild.toml", "v1", "v2")
    assert "patches/1.patch does not apply to v2" in project.opbuild("doctor", status=1).finding(
        "build-failed"
    )
    assert read(project, "number") == "one"
    add_patch(project, "1.patch", patch("number", "2", "two"))
    project.opbuild("doctor")
    assert read(project, "number") == "two"


def test_edits_survive_a_new_ref_and_clean(project):
    project.opbuild("doctor")
    project.write("tree/same", "edited")
    project.write("tree/added", "added")
    project.write("tree/number", "edited")
    git(project.root / "tree", "add", "number")
    project.edit("opbuild.toml", "v1", "v2")
    assert "git stash --all" in project.opbuild("doctor", status=2).finding("file-in-the-way")
    assert read(project, "number") == "edited"

    git(project.root / "tree", "stash", "--all", "--", "number")
    project.opbuild("doctor")
    project.opbuild("clean")

    assert [read(project, name) for name in ("number", "same", "added")] == ["2", "edited", "added"]


def test_a_commit_of_the_users_is_not_left_behind(project):
    add_patch(project, "1.patch", "--- /dev/null\n+++ b/patched\n@@ -0,0 +1 @@\n+yes\n")
    project.opbuild("doctor")
    tree = project.root / "tree"
    release(tree, "mine", same="committed")
    project.edit("opbuild.toml", "v1", "v2")
    fix = project.opbuild("doctor", status=2).finding("file-in-the-way")
    assert read(project, "same") == "committed"
    git(tree, *fix.split("`")[1].split()[1:])
    project.opbuild("doctor")
    assert (read(project, "number"), read(project, "patched")) == ("2", "yes")


def test_the_lock_has_the_refs_commit_whatever_is_checked_out(project, upstream):
    project.opbuild("doctor")
    release(project.root / "tree", "mine", same="committed")
    project.opbuild("lock")
    assert git(upstream, "rev-parse", "v1^{commit}") in (project.root / "opbuild.lock").read_text()


def test_a_tree_of_the_users_is_never_changed(project, upstream):
    shutil.copytree(upstream, project.root / "tree")
    assert "did not clone" in project.opbuild("all", status=2).finding("file-in-the-way")
    assert read(project, "number") == "2"
    result = project.opbuild("all", "--set", "tensorflow.source=opbuild.toml", status=2)
    assert result.codes() == ["file-in-the-way"]


def test_the_lock_pins_the_commit_though_the_tag_moves(project, upstream):
    project.opbuild("lock")
    assert "format = 2" in (project.root / "opbuild.lock").read_text()
    release(upstream, "v1", number="moved\n")
    shutil.rmtree(project.root / "tree")
    project.opbuild("doctor")
    assert read(project, "number") == "1"


def test_an_edit_is_drift_until_it_is_a_locked_patch(project):
    def drift():
        return project.opbuild("all", "--locked", "--dry-run", status=2).finding("lock-drift")

    project.env["GIT_TRACE"] = "1"  # What git then says on stderr is no file's name.
    project.opbuild("lock")
    project.write("tree/same", "edited\n")
    project.write("tree/added", "added\n")
    assert "not in any patch: added and same" in drift()

    git(project.root / "tree", "add", "-N", ".")
    add_patch(project, "mine.patch", git(project.root / "tree", "diff", "--binary", "HEAD") + "\n")
    project.opbuild("doctor")
    assert "tensorflow.patches: locked none" in drift()
    project.opbuild("lock")

    assert "does not pin [packages]" in drift()  # All that is left, until a wheel is built.
    assert (read(project, "same"), read(project, "added")) == ("edited", "added")


@pytest.mark.parametrize(
    ("assignment", "says"),
    [
        ("git=--upload-pack=false", "not a git option"),
        ("ref=v1:other", "tag, branch or commit"),
        ('patches=["absent/*"]', "matches no file"),
    ],
)
def test_bad_keys(project, assignment, says):
    result = project.opbuild("doctor", "--set", f"tensorflow.{assignment}", status=2)
    assert says in result.finding("config-invalid")


def test_a_package_for_one_run_sets_the_clone_aside(project):
    result = project.opbuild("status", "--set", "tensorflow.package=tensorflow-cpu")
    assert "source" not in result.states


@pytest.mark.parametrize(("server", "default"), [("sha1", "sha256"), ("sha256", "sha1")])
def test_the_clone_names_objects_as_the_server_does(project, upstream, server, default):
    shutil.rmtree(upstream / ".git")
    git(upstream, "init", f"--object-format={server}")
    release(upstream, "v1", number="1\n")
    release(upstream, "v2", number="2\n")
    add_patch(project, "1.patch", patch("same", "same", "first"))
    project.env["GIT_DEFAULT_HASH"] = default
    project.opbuild("doctor")
    project.edit("opbuild.toml", '"v1"', '"v2"')
    project.opbuild("doctor")
    assert (read(project, "number"), read(project, "same")) == ("2", "first")


@pytest.mark.parametrize(
    ("mine", "theirs"),
    [("notes", "notes/readme.md"), ("notes/mine.txt", "notes"), ("a/b", "a/b/c/d")],
)
def test_a_new_ref_deletes_no_ignored_file_that_is_where_it_needs_room(
    project, upstream, mine, theirs
):
    (upstream / theirs).parent.mkdir(parents=True, exist_ok=True)
    release(upstream, "v3", **{theirs: "theirs"})
    project.opbuild("doctor")
    project.write("tree/.git/info/exclude", "notes\na\n")
    project.write(f"tree/{mine}", "mine")
    project.edit("opbuild.toml", '"v1"', '"v3"')
    assert mine in project.opbuild("doctor", status=2).finding("file-in-the-way")
    assert read(project, mine) == "mine"
    git(project.root / "tree", "stash", "--all", "--", mine)
    project.opbuild("doctor")
    assert read(project, theirs) == "theirs"


def test_a_new_ref_may_turn_a_folder_of_its_own_into_a_file(project, upstream):
    shutil.rmtree(upstream / "stubs")
    release(upstream, "v3", stubs="a file")
    project.opbuild("doctor")
    project.edit("opbuild.toml", '"v1"', '"v3"')
    project.opbuild("doctor")
    assert read(project, "stubs") == "a file"
