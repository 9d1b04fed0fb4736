"""Findings for an sdist: what it cannot contain, and why a build from it failed."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

from opbuild.model import Code, Finding, listing

_INCLUDE = "`include` in [dist]"


def outside(name: str, use: str) -> Finding:
    """Return the error for a needed file outside the project, which an sdist cannot contain.

    `name` is relative to the project. `use` is a sentence that says why the file is needed.
    """
    folder = os.path.dirname(name)  # noqa: PTH120
    linked = name if Path(folder).name == ".." else folder
    return Finding(
        Code.NOT_SHIPPED,
        f"{name} cannot be shipped: it is outside the project. {use}",
        "Create a symlink to the file inside the project, or to its folder, and use the symlink's "
        f"path. Then add {_quoted(linked)} to {_INCLUDE}.",
    )


def needs_a_tree(library: str) -> Finding:
    return Finding(
        Code.NOT_SHIPPED,
        f"{library} is built in TensorFlow's source tree, which an sdist cannot contain.",
        f"In [ops.{library}], use `sources` or a `workspace` of your own. Or leave out --sdist.",
        library=library,
    )


def not_packed(name: str, detail: str) -> Finding:
    message = f"The build from the sdist needs {name}, and opbuild did not know that it is read."
    return Finding(Code.NOT_SHIPPED, message, f"Add {_quoted(name)} to {_INCLUDE}.", detail)


def does_not_build(detail: str) -> Finding:
    message = "The project builds, but its sdist does not build in another folder."
    fix = f"If the build lacks a file, add the file to {_INCLUDE}."
    return Finding(Code.BUILD_FAILED, message, fix, detail)


def reads_the_project(names: Sequence[str], root: Path) -> Finding:
    return Finding(
        Code.NOT_SHIPPED,
        f"The build from the sdist read {listing(names)} in {root}, and not the sdist's own copy.",
        "Replace the project's absolute path in the config, the sources or the scripts with a "
        "relative path.",
    )


def wheel_lacks(members: Sequence[str]) -> Finding:
    return Finding(
        Code.NOT_SHIPPED,
        f"The wheel that is built from the sdist lacks {listing(members)}.",
        f"Move each such file into your package, and add it to {_INCLUDE} in opbuild.toml.",
    )


def generated_differs(step: str, outputs: Sequence[str]) -> Finding:
    return Finding(
        Code.NOT_SHIPPED,
        f"In the build from the sdist, {step} wrote a different {listing(outputs)}.",
        "If the generator reads a file that the sdist lacks, add the file to its `inputs` and to "
        f"{_INCLUDE}. If it writes the time or an absolute path, remove that from its output.",
    ).as_warning()


def _quoted(name: str) -> str:
    return json.dumps(name, ensure_ascii=False)
