"""Findings about the packages that define ops: a failed import, and one op in two packages."""

import signal
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from opbuild.diagnose import drift
from opbuild.model import Code, Finding, TensorFlow, describe_exit, excerpt, listing, tail
from opbuild.model.deployment import ImportAttempt, OpModule
from opbuild.tf import versions
from opbuild.tf.loading import TIMEOUT_VARIABLE


def suspect(module: OpModule, attempt: ImportAttempt, tensorflow: TensorFlow) -> Path | None:
    """Return the module's library that may have made the import fail, if any."""
    if attempt.error:
        return next((path for path in module.builds if str(path) in attempt.error.message), None)
    built_for = (tensorflow.version, tensorflow.cxx11_abi)
    exact = [p for p, b in module.builds.items() if (b.tensorflow, b.cxx11_abi) == built_for]
    return exact[0] if exact else None


def failed_import(
    module: OpModule, attempt: ImportAttempt, tensorflow: TensorFlow, cause: Finding | None = None
) -> Finding:
    """Report a failed import. `cause` is what is wrong with the `suspect`, when loaded alone."""
    statement = f"`import {attempt.importing}`"
    error = attempt.error
    if cause:
        path = suspect(module, attempt, tensorflow)
        build = module.builds[path] if path else None
        if build and build.cuda and build.tensorflow == tensorflow.version:
            (cause,) = drift.with_package_needed([cause], tensorflow)
        return replace(cause, message=f"{statement} fails. {cause.message}")
    if attempt.timed_out or attempt.returncode == -signal.SIGALRM:
        fix = f"If the import is just slow, increase {TIMEOUT_VARIABLE} (seconds)."
        return Finding(Code.LOAD_TIMEOUT, f"{statement} hung.", fix)
    if not error:
        message = f"{statement} ended the process: Python {describe_exit(attempt.returncode)}."
        return Finding(Code.LOAD_CRASH, message, detail=tail(attempt.output, 6))
    if _is_refusal(module, attempt, tensorflow):
        message = f"{statement} refuses this TensorFlow: {error.message}"
        return Finding(Code.TENSORFLOW_MISMATCH, message, _fix_for_patch(module, tensorflow))
    code = Code.DEPENDENCY_MISSING if error.type == "ModuleNotFoundError" else Code.LOAD_FAILED
    message = f"{statement} fails: {excerpt(str(error).splitlines()[:1])}"
    return Finding(code, message, detail=tail(attempt.traceback, 6))


def _is_refusal(module: OpModule, attempt: ImportAttempt, tensorflow: TensorFlow) -> bool:
    """Return whether a generated module found no build that fits the running TensorFlow."""
    error = attempt.error
    if (
        not error
        or error.type != "ImportError"
        or not set(module.builds).isdisjoint(attempt.mapped)
    ):
        return False
    built_for = {(build.tensorflow, build.cxx11_abi) for build in module.builds.values()}
    has_exact_build = (tensorflow.version, tensorflow.cxx11_abi) in built_for
    return not has_exact_build and " for TensorFlow " in error.message


def _fix_for_patch(module: OpModule, tensorflow: TensorFlow) -> str:
    """Explain why an older wheel refuses a patch release. A newer wheel gives its own reason."""
    series = versions.release(tensorflow.version)[:2]
    for build in module.builds.values():
        is_close = versions.release(build.tensorflow)[:2] == series
        if is_close and build.cxx11_abi == tensorflow.cxx11_abi and is_exact_only(module):
            return (
                "An older opbuild made this wheel, so it accepts only the exact version. Install "
                f"TensorFlow {build.tensorflow}, or make the wheel again with `opbuild dist`."
            )
    return ""


def is_exact_only(module: OpModule) -> bool:
    """Return whether a wheel is from a release of opbuild that accepted no other patch release."""
    builds = module.builds.values()
    return bool(builds) and not any(build.headers or build.exact_because for build in builds)


def defined_twice(op: str, owners: Sequence[str]) -> Finding:
    """Warn that several packages define one op. `owners` describes each package."""
    message = (
        f"{listing(owners)} each define {op}. A process can have only one op of that name, "
        "so it cannot import more than one of them."
    )
    fix = "Import only one of them, uninstall the others, or rename the op in one."
    return Finding(Code.OP_DUPLICATE, message, fix, op=op).as_warning()


def needed_by_model(finding: Finding, ops: Collection[str], module: OpModule) -> Finding:
    """Add to a failed import's finding that a model needs the module's ops."""
    owner = f" of {module.distribution}" if module.distribution else ""
    message = f"The model needs {listing(sorted(ops))}, from the module {module.name}{owner}."
    return replace(finding, message=f"{message} {finding.message}", op=min(ops))


def needed_by_layers(finding: Finding, module: OpModule) -> Finding:
    owner = f" of {module.distribution}" if module.distribution else ""
    message = f"The model's layers import the op module {module.name}{owner}."
    return replace(finding, message=f"{message} {finding.message}")
