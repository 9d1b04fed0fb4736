"""The copy of opbuild in the sdist of a project that does not use `opbuild.backend` itself.

Only opbuild can build the ops, and no package index has it. So the sdist carries opbuild as an
in-tree backend (PEP 517), and requires only opbuild's dependencies.
"""

from importlib import metadata
from pathlib import Path
from typing import Any

import tomli_w

import opbuild
from opbuild.model import Code, Failure
from opbuild.project.packaging import CARRIED_FOLDER, OWN_BACKEND, PLAIN_BACKEND, PYPROJECT
from opbuild.tools.python import pip
from opbuild.tools.python.build_backend import BuildSystem
from opbuild.tools.python.sdist_file import Member

_HEADING = f"# `opbuild dist --sdist` has set the backend to the one in {CARRIED_FOLDER}.\n"


def members(pyproject: dict[str, Any], wrapped: BuildSystem | None) -> dict[str, Member]:
    """Return opbuild's files, and a pyproject.toml in which opbuild wraps the project's backend."""
    try:
        installed = metadata.distribution("opbuild")
    except metadata.PackageNotFoundError as error:
        message = "opbuild is not installed, so its dependencies cannot be listed in the sdist."
        raise Failure.of(Code.TOOL_MISSING, message, "Install opbuild with pip.") from error
    wrapped = wrapped or BuildSystem(PLAIN_BACKEND, requires=())
    system = {
        "requires": [*wrapped.requires, *filter(_is_always_needed, installed.requires or ())],
        "build-backend": OWN_BACKEND,
        "backend-path": [CARRIED_FOLDER, *wrapped.backend_path],
    }
    tools = pyproject.get("tool")
    tools = {**(tools if isinstance(tools, dict) else {}), "opbuild": {"wraps": wrapped.backend}}
    text = _HEADING + tomli_w.dumps({**pyproject, "build-system": system, "tool": tools})

    found = {PYPROJECT: Member(text.encode())}
    package = Path(opbuild.__file__).parent
    for path in filter(Path.is_file, package.rglob("*")):
        name = path.relative_to(package.parent)
        if not any(part == "__pycache__" or part.startswith(".") for part in name.parts):
            found[f"{CARRIED_FOLDER}/{name}"] = Member(path.read_bytes())
    if licence := installed.read_text("licenses/LICENSE"):
        found[f"{CARRIED_FOLDER}/LICENSE"] = Member(licence.encode())
    return found


def _is_always_needed(requirement: str) -> bool:
    parsed = pip.parse_pep_508(requirement)
    return bool(parsed and not pip.needs_an_extra(parsed))
