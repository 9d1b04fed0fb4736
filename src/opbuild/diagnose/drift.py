"""Findings about differences from what was recorded, in opbuild.lock or in a build record."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from opbuild.config.lockfile import FILE_NAME, Lock
from opbuild.model import Code, Finding, TensorFlow, listing
from opbuild.model.build_record import BuildRecord

# The findings that a library built for another TensorFlow can give rise to.
_SYMPTOMS = {
    Code.ABI_MISMATCH,
    Code.LOAD_CRASH,
    Code.LOAD_FAILED,
    Code.STD_MISMATCH,
    Code.SYMBOL_UNDEFINED,
    Code.TENSORFLOW_MISMATCH,
}


def against_lock(lock: Lock | None, now: Lock, needed: Collection[str]) -> Iterator[Finding]:
    """Yield the reason, if there is one, why a build with --locked cannot go on.

    `needed` names the sections that the lock must have, or something would go unpinned.
    """
    if not lock:
        message = f"--locked was given, but there is no {FILE_NAME} that pins this build."
        yield Finding(Code.LOCK_DRIFT, message, "Run `opbuild lock`, and commit the file.")
    elif differences := lock.differences(now):
        if all(difference.section == "packages" for difference in differences):
            fix = "Run `opbuild clean`, so that the venv is made from the lock; or `opbuild lock`."
        else:
            fix = "Restore what is locked, or accept the change with `opbuild lock`."
        detail = "\n".join(map(str, differences))
        yield Finding(Code.LOCK_DRIFT, f"What is here differs from {FILE_NAME}.", fix, detail)
    elif missing := [f"[{name}]" for name in needed if name not in lock.sections]:
        message = f"{FILE_NAME} does not pin {listing(missing)}."
        yield Finding(Code.LOCK_DRIFT, message, "Run `opbuild lock` after `opbuild all`.")


def lock_ignored(lock: Lock, request: dict[str, str]) -> Finding:
    """Return the warning for a lock that is ignored, since the config asks for something else."""
    message = f"{FILE_NAME} was written for another config, so the installs do not follow it."
    detail = "\n".join(map(str, lock.differences(Lock(request=request))))
    return Finding(Code.LOCK_DRIFT, message, "Run `opbuild lock`.", detail).as_warning()


def clone_edited(folder: Path, edits: Sequence[str]) -> Finding:
    """Return the finding for changes in a cloned tree that no patch holds, and so no lock."""
    return Finding(
        Code.LOCK_DRIFT,
        f"{folder} has edits that are in no patch: {listing(edits)}.",
        "Undo them. Or make a patch of them there (`git add -N . && git diff --binary HEAD`), "
        "add it to tensorflow.patches, and run `opbuild lock`.",
    )


def no_wheel_to_lock() -> Finding:
    """Return the warning for locking a tree whose wheel has not been built."""
    message = "There is no wheel yet, so its packages cannot be pinned."
    fix = "Run `opbuild lock` again after `opbuild all`."
    return Finding(Code.TENSORFLOW_STALE, message, fix).as_warning()


def packages_conflict(conflicts: list[str]) -> Finding:
    """Return the finding for a venv whose packages do not meet each other's requirements."""
    message = "The venv's packages conflict, so a lock of them could not be installed."
    fix = "Install versions that agree, or run `opbuild clean`."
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
    """Return the findings, with a version mismatch in place of its symptoms if there is one.

    A library's symbols cannot tell neighbouring versions apart, but its record can.
    """
    if record.tensorflow.version == tensorflow.version:
        return list(findings)
    mismatch = Finding(
        Code.TENSORFLOW_MISMATCH,
        f"The library's record says that it was built for TensorFlow {record.tensorflow.version}, "
        f"and {tensorflow.version} is installed. No binary interface holds between releases.",
        f"Rebuild it, or install TensorFlow {record.tensorflow.version}.",
    )
    if not any(finding.code in _SYMPTOMS for finding in findings):
        return [mismatch.as_warning(), *findings]
    return in_place_of_symptoms(mismatch, findings)


def in_place_of_symptoms(mismatch: Finding, findings: Sequence[Finding]) -> list[Finding]:
    """Return the findings, with a known version mismatch for those that it can give rise to."""
    symptoms = [finding.account for finding in findings if finding.code in _SYMPTOMS]
    others = [finding for finding in findings if finding.code not in _SYMPTOMS]
    if not symptoms:
        return others
    return [replace(mismatch, detail="\n".join(symptoms)), *others]
