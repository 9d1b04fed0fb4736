"""The optional extras by which the wheel of ops names the TensorFlows that it runs on."""

import re
from collections.abc import Sequence

from opbuild.engine.api import Context
from opbuild.steps.dist.evidence import evidence_for
from opbuild.steps.dist.preflight import VariantBuild

_FINAL_RELEASE = re.compile(r"(\d+\.\d+)\.\d+")


def tensorflow_extras(builds: Sequence[VariantBuild], context: Context) -> dict[str, str]:
    """Return the name and the requirement of each optional extra that installs a TensorFlow.

    A plain requirement would make pip install `tensorflow` over `tensorflow-cpu`.
    """
    extras: dict[str, str] = {}
    for build in builds:
        if package := build.package(context):
            obstacles = [evidence_for(each, build, context).obstacle for each in build.libraries]
            extras |= extras_of(build.name, *package, accepts_patches=not any(obstacles))
    return extras


def extras_of(
    variant: str | None, package: str, version: str, *, accepts_patches: bool
) -> dict[str, str]:
    """Return the extras of one build, which was made against this version of a pip package."""
    final = _FINAL_RELEASE.fullmatch(version)
    versions = f"=={final[1]}.*" if final and accepts_patches else f"=={version}"
    if variant:
        return {variant: package + versions}
    # `tensorflow` has every symbol of `tensorflow-cpu`. The reverse is not true.
    names = [package, "tensorflow"] if package == "tensorflow-cpu" else [package]
    return {name: name + versions for name in names}
