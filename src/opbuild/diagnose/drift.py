"""Findings for differences between the current state and opbuild.lock or a build record."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from opbuild.config.lockfile import FILE_NAME, Lock
from opbuild.diagnose import linkage
from opbuild.model import Code, Finding, TensorFlow, listing
from opbuild.model.build_record import BuildRecord

# The errors that a library can cause if it was built for a different TensorFlow.
_SYMPTOMS = {
    Code.ABI_MISMATCH,
    Code.LOAD_CRASH,
    Code.LOAD_FAILED,
    Code.STD_MISMATCH,
    Code.SYMBOL_UNDEFINED,
    Code.TENSORFLOW_MISMATCH,
}


def against_lock(lock: Lock | None, now: Lock, needed: Collection[str]) -> Iterator[Finding]:
    """Yield an error if a --locked build must stop: the lock is missing, differs or is partial.

    `now` describes the current state. `needed` names the sections that the lock must contain.
    """
    if not lock:
        message = f"--locked was given, but there is no {FILE_NAME} that pins this build."
        yield Finding(Code.LOCK_DRIFT, message, "Run `opbuild lock`, and commit the file.")
    elif differences := lock.differences(now):
        if all(difference.section == "packages" for difference in differences):
            fix = "Run `opbuild clean` to reinstall from the lock, or `opbuild lock` to update it."
        else:
            fix = "Go back to the locked versions, or accept the change with `opbuild lock`."
        detail = "\n".join(map(str, differences))
        yield Finding(Code.LOCK_DRIFT, f"This build does not match {FILE_NAME}.", fix, detail)
    elif missing := [f"[{name}]" for name in needed if name not in lock.sections]:
        message = f"{FILE_NAME} does not pin {listing(missing)}."
        yield Finding(Code.LOCK_DRIFT, message, "Run `opbuild lock` after `opbuild all`.")


def lock_ignored(lock: Lock, request: dict[str, str]) -> Finding:
    """Warn that opbuild.lock is ignored, because the config has changed since it was written."""
    message = f"{FILE_NAME} was written for a different config, so its package pins are ignored."
    detail = "\n".join(map(str, lock.differences(Lock(request=request))))
    return Finding(Code.LOCK_DRIFT, message, "Run `opbuild lock`.", detail).as_warning()


def clone_edited(folder: Path, edits: Sequence[str]) -> Finding:
    """Return the error for edits in the cloned TensorFlow tree that are not in any patch file.

    The lock pins only the commit and the patches, so it cannot cover such edits.
    """
    return Finding(
        Code.LOCK_DRIFT,
        f"{folder} has edits that are not in any patch: {listing(edits)}.",
        "Undo the edits. Or run `git add -N . && git diff --binary HEAD` in that folder, save the "
        "output as a patch, add it to tensorflow.patches, and run `opbuild lock`.",
    )


def no_wheel_to_lock() -> Finding:
    message = "TensorFlow's wheel is not built yet, so its dependencies cannot be pinned."
    fix = "Run `opbuild lock` again after `opbuild all`."
    return Finding(Code.TENSORFLOW_STALE, message, fix).as_warning()


def packages_conflict(conflicts: list[str]) -> Finding:
    message = "The venv's packages conflict, so pip could not install a lock that pins them."
    fix = "Use pip to install compatible versions, or run `opbuild clean` to remove the venv."
    return Finding(Code.TENSORFLOW_BROKEN, message, fix, "\n".join(conflicts))


def describe(record: BuildRecord, installed_digest: str) -> str:
    """Return a phrase that says which TensorFlow and which tools a library was built with."""
    built_for = record.tensorflow
    which = "the installed" if built_for.digest == installed_digest else "another build of"
    text = f"built for {which} TensorFlow {built_for.version}"
    if built_for.commit:
        text += f" (commit {built_for.commit[:12]})"
    tools = [record.tools[role] for role in ("compiler", "linker") if role in record.tools]
    return f"{text} with {'; '.join(tools)}"


def with_version_mismatch(
    findings: Sequence[Finding], record: BuildRecord, tensorflow: TensorFlow
) -> list[Finding]:
    """Report a version mismatch if the build record names a different TensorFlow version.

    The record is needed, because close versions can have the same symbols. The mismatch replaces
    any errors that it explains. If it explains none, it is only a warning.
    """
    if record.tensorflow.version == tensorflow.version:
        if record.tensorflow.cuda:
            return with_package_needed(findings, tensorflow)
        return list(findings)
    mismatch = Finding(
        Code.TENSORFLOW_MISMATCH,
        f"The library's build record says it was built for TensorFlow {record.tensorflow.version}, "
        f"but {tensorflow.version} is installed. TensorFlow releases are not binary compatible.",
        f"Rebuild the library, or install TensorFlow {record.tensorflow.version}.",
    )
    if not any(finding.code in _SYMPTOMS for finding in findings):
        return [mismatch.as_warning(), *findings]
    return replace_symptoms(mismatch, findings)


def with_package_needed(findings: Sequence[Finding], tensorflow: TensorFlow) -> list[Finding]:
    """Explain the undefined symbols of a library that loaded under this release's CUDA build."""
    if tensorflow.is_cuda_build:
        return list(findings)
    fix = linkage.install_full_package(tensorflow)
    reason = "The library was built for the package `tensorflow`, and this is a CPU build."
    return [
        replace(finding, message=f"{finding.message} {reason}", fix=fix)
        if finding.code is Code.SYMBOL_UNDEFINED and finding.fix != fix
        else finding
        for finding in findings
    ]


def replace_symptoms(mismatch: Finding, findings: Sequence[Finding]) -> list[Finding]:
    """Replace the errors that a version mismatch can cause with the `mismatch` error itself."""
    symptoms = [finding.full_text for finding in findings if finding.code in _SYMPTOMS]
    others = [finding for finding in findings if finding.code not in _SYMPTOMS]
    if not symptoms:
        return others
    return [replace(mismatch, detail="\n".join(symptoms)), *others]
