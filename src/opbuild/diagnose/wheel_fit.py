"""Findings about a wheel that pip would not install here, or whose requirements are not met."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from opbuild.model import Code, Finding, Interpreter, listing
from opbuild.model.deployment import WheelInfo
from opbuild.tools.python import manylinux

_MANYLINUX_TAG = re.compile(r"manylinux(?:\d+|_\d+_\d+)_(?P<architecture>.+)")


def of_tags(
    wheel: WheelInfo, python: Interpreter, python_tags: Collection[str], platforms: Sequence[str]
) -> Iterator[Finding]:
    """Yield an error for each part of the wheel's tags that makes pip refuse the wheel."""
    pairs = [tag.rsplit("-", 1) for tag in wheel.tags]
    if not any(platform in platforms for _, platform in pairs):
        yield _other_platform([platform for _, platform in pairs], platforms)
    if not any(pair in python_tags for pair, _ in pairs):
        message = (
            f"The wheel is for the Python {listing(pair for pair, _ in pairs)}, but "
            f"{python.executable} is Python {python.short_version}. pip will not install it."
        )
        fix = "Get a wheel for this Python, or choose another Python with --python."
        yield Finding(Code.WHEEL_MISMATCH, message, fix)


def _other_platform(given: Sequence[str], accepted: Sequence[str]) -> Finding:
    here = _glibc_versions(accepted)
    for architecture, needed in _glibc_versions(given).items():
        if architecture in here:
            floor, glibc = map(manylinux.dotted, (min(needed), max(here[architecture])))
            message = (
                f"The wheel needs glibc {floor} or later, but this machine has glibc {glibc}. "
                "pip will not install it."
            )
            fix = f"Use a newer system, or build the wheel on a system with glibc {glibc} or older."
            return Finding(Code.WHEEL_MISMATCH, message, fix)
    machine = next((tag for tag in accepted if tag.startswith("linux_")), accepted[-1])
    message = (
        f"The wheel is for {listing(given)}, but this machine is {machine}. "
        "pip will not install it."
    )
    fix = "Get a wheel for this platform, or build one here from the package's source."
    return Finding(Code.WHEEL_MISMATCH, message, fix)


def _glibc_versions(platforms: Sequence[str]) -> dict[str, list[tuple[int, int]]]:
    """Return the glibc versions in some platform tags, by architecture."""
    found: dict[str, list[tuple[int, int]]] = {}
    for match in filter(None, map(_MANYLINUX_TAG.fullmatch, platforms)):
        if version := manylinux.glibc_floor([match[0]]):
            found.setdefault(match["architecture"], []).append(version)
    return found


def python_excluded(wheel: WheelInfo, python: Interpreter) -> Finding:
    message = (
        f"The wheel requires Python {wheel.requires_python}, but {python.executable} is Python "
        f"{python.full_version}. pip will not install it."
    )
    return Finding(Code.WHEEL_MISMATCH, message, "Choose another Python with --python.")


def misnamed(path: Path, wheel: WheelInfo) -> Finding:
    name = f"{re.sub(r'[-_.]+', '_', wheel.name)}-{wheel.version}-{wheel.tags[-1]}.whl"
    message = f"pip will not install {path.name}, because that is not the name of a wheel."
    return Finding(Code.WHEEL_MISMATCH, message, f"Rename the file to {name}.").as_warning()


def no_op_library(path: Path) -> Finding:
    message = (
        f"{path.name} is a wheel, but has no library that links to TensorFlow, so it has no op."
    )
    return Finding(Code.NO_OPS, message)


def tensorflow_excluded(requirement: str, version: str) -> Finding:
    message = f"The wheel requires {requirement}, so pip would replace TensorFlow {version}."
    return Finding(Code.TENSORFLOW_MISMATCH, message).as_warning()


def with_unmet_requirement(finding: Finding, unmet: str) -> Finding:
    """If an import lacked a module, say that pip would have installed the wheel's requirements."""
    if finding.code is not Code.DEPENDENCY_MISSING or finding.fix:
        return finding
    fix = f"Install the wheel with pip, which also installs its requirements ({unmet})."
    return replace(finding, fix=fix)
