"""Where a project and its opbuild.lock part ways."""

from collections.abc import Collection, Iterator

from opbuild.config.lockfile import FILE_NAME, Lock
from opbuild.diagnose.formatting import listing
from opbuild.model.findings import Code, Finding


def against_lock(lock: Lock | None, now: Lock, needed: Collection[str]) -> Iterator[Finding]:
    """For --locked. `needed` names the sections without which something would go unpinned."""
    if not lock:
        message = f"--locked was given, but there is no {FILE_NAME} beside the config."
        yield Finding(Code.LOCK_DRIFT, message, "Run `opbuild lock`, and commit the file.")
    elif differences := lock.differences(now):
        fix = "Restore what is locked, or accept the change with `opbuild lock`."
        if all(each.section == "packages" for each in differences):
            fix = "Run `opbuild clean`, so that the venv is made from the lock; or `opbuild lock`."
        detail = "\n".join(map(str, differences))
        yield Finding(Code.LOCK_DRIFT, f"What is here differs from {FILE_NAME}.", fix, detail)
    elif missing := [f"[{name}]" for name in needed if name not in lock.sections]:
        message = f"{FILE_NAME} does not pin {listing(missing)}."
        yield Finding(Code.LOCK_DRIFT, message, "Run `opbuild lock` after `opbuild all`.")


def unfollowed(lock: Lock, request: dict[str, str]) -> Finding:
    message = f"{FILE_NAME} was written for another config, so the installs do not follow it."
    detail = "\n".join(map(str, lock.differences(Lock(request=request))))
    return Finding(Code.LOCK_DRIFT, message, "Run `opbuild lock`.", detail).as_warning()


def no_wheel_to_lock() -> Finding:
    message = "There is no wheel yet, so its packages cannot be pinned."
    fix = "Run `opbuild lock` again after `opbuild all`."
    return Finding(Code.TENSORFLOW_STALE, message, fix).as_warning()


def packages_conflict(conflicts: list[str]) -> Finding:
    message = "The venv's packages conflict, so a lock of them could not be installed."
    fix = "Install versions that agree, or run `opbuild clean`."
    return Finding(Code.TENSORFLOW_BROKEN, message, fix, "\n".join(conflicts))
