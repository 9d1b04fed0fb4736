"""The fixture that lets tests share a build puts back whatever a test may do to it."""

import os
import shutil

from support.checkpoint import Checkpoint
from support.toolbox import call


def test_every_kind_of_change_is_undone(project, tmp_path, tmp_path_factory):
    root = project.root
    for name in ("edited", "deleted", "made-executable", "now-a-folder", "now-a-link/deep/file"):
        project.write(name, "one")
    (root / "link").symlink_to("edited")
    expected = shutil.copytree(tmp_path, tmp_path_factory.mktemp("expected") / "a", symlinks=True)
    outside = tmp_path_factory.mktemp("outside")
    (outside / "kept").touch()

    with Checkpoint(project) as checkpoint:
        for _ in range(2):
            changed = checkpoint.restore()
            changed.env["LEFT_OVER"] = "1"
            changed.write("edited", "two")
            changed.write("new/deep/file", "")
            changed.write(changed.cxx, "another compiler")
            (root / "deleted").unlink()
            (root / "made-executable").chmod(0o755)
            (root / "now-a-folder").unlink()
            changed.write("now-a-folder/file", "")
            shutil.rmtree(root / "now-a-link")
            (root / "now-a-link").symlink_to(outside)
            (root / "link").unlink()
            (root / "link").symlink_to("nowhere")

            assert "LEFT_OVER" not in checkpoint.restore().env
            assert call("diff", "--recursive", "--no-dereference", expected, tmp_path) == ""
            assert not os.access(root / "made-executable", os.X_OK)
            assert (outside / "kept").exists()
