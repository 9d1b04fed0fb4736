"""The optional extras by which the wheel of ops names the TensorFlows that it runs on."""

from collections.abc import Sequence

from opbuild.engine.api import Context
from opbuild.steps.dist.preflight import VariantBuild


def tensorflow_extras(builds: Sequence[VariantBuild], context: Context) -> dict[str, str]:
    """Return each variant's TensorFlow requirement, to be staged as an optional extra.

    A plain requirement would make pip install `tensorflow` over `tensorflow-cpu`.
    """
    extras = {}
    for build in builds:
        owners = build.python.owners(context.result(build.tensorflow).facts.folder)
        if owners and not build.downloads.tree:
            extras[build.name or "tensorflow"] = f"{owners[0].name}=={owners[0].version}"
    return extras
