"""Projects with `xla = true`. They share one store, so each bridge is compiled once."""

import shutil

from support.project import Project
from support.toolbox import NEW, REPOSITORY, TOOLS

EXAMPLE = REPOSITORY / "examples/ripple"


def bridged_project(base, name="project"):
    project = Project(base, name)
    project.env["OPBUILD_CACHE_DIR"] = str(TOOLS / "xla-cache")
    return project


def copy_example(project, release=NEW):
    """Give a project the Keras example, built for the shared install of its TensorFlow."""
    made = shutil.ignore_patterns(".opbuild", "build", "dist", "ops.py*", "__pycache__")
    shutil.copytree(EXAMPLE, project.root, dirs_exist_ok=True, ignore=made)
    project.edit("opbuild.toml", f'package = "{NEW.requirement}"', f'python = "{release.python}"')
