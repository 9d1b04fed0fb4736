"""`source`: clone the TensorFlow source tree, check out a ref, and apply the patches.

This step is in `toolchain` because the source tree determines which tools are needed.
"""

from pathlib import Path

from opbuild.engine.api import Command, Completed, Context, Job, Key, Outcome, Step
from opbuild.model import Code, Failure, listing, tail
from opbuild.model.errors import not_fetched
from opbuild.project.clone import Checkout, Clone
from opbuild.project.pins import Pins
from opbuild.tf.tree import SourceTree
from opbuild.tools.git import EditsInTheWayError, GitError, Repository


class SourceStep(Step[Checkout]):
    result_type = Checkout
    atomic = False

    def __init__(self, clone: Clone, pins: Pins, *, is_offline: bool) -> None:
        super().__init__("source")
        self._clone = clone
        self._pins = pins
        self._is_offline = is_offline

    def key(self, context: Context) -> Key:
        clone = self._clone
        is_taken = context.world.listing(clone.folder) or context.world.is_file(clone.folder)
        if is_taken and not clone.is_ours:
            raise Failure.of(
                Code.FILE_IN_THE_WAY,
                f"{clone.folder} is not an empty folder, and opbuild did not clone it.",
                "Set tensorflow.source to a new folder, or remove `git` to build this folder.",
            )
        key = Key()
        key.add("tensorflow.git", clone.request["git"])
        key.add("tensorflow.ref", clone.request["ref"])
        key.add("patches", clone.patches_digest(), label="the patches")
        key.add_files(context.world.files(clone.patches()))
        return key

    def drift(self, context: Context, result: Checkout) -> str | None:
        if self._clone.checkout() != result:
            return f"{context.world.name(self._clone.folder)} is gone, or at another commit"
        pinned = self._pins.commit()
        if pinned and pinned != result.commit:
            return f"the lock pins the commit {pinned}"
        return None

    def run(self, job: Job) -> Outcome[Checkout]:
        clone = self._clone
        repository = Repository(clone.folder, lambda command: _run(command, job))
        last = clone.checkout()
        if not last:
            clone.note(None)
        try:
            commit = self._commit(repository, last, job)
            head = self._patched(repository, commit, job)
            if not last or last.head != head:
                self._switch(repository, last, head, job)
        except GitError as error:
            message = f"git failed in {clone.folder}."
            raise Failure.of(Code.BUILD_FAILED, message, "", tail(str(error))) from error
        request = clone.request
        checkout = Checkout(request["git"], request["ref"], commit, clone.patches_digest(), head)
        clone.note(checkout)
        if defect := SourceTree(clone.folder, job.world).defect():
            message = f"{request['ref']} of {request['git']} is not a TensorFlow tree: {defect}."
            raise Failure(clone.origin.problem(["tensorflow", "git"], message))
        return Outcome(checkout, remark=f"at {commit[:10]}")

    def _commit(self, repository: Repository, last: Checkout | None, job: Job) -> str:
        """Return the locked commit, or else the ref's. Only --clean resolves a ref again."""
        clone, request = self._clone, self._clone.request
        known = self._pins.commit()
        is_same_request = last and (last.url, last.ref) == (request["git"], request["ref"])
        looks_again = job.is_forced and not self._is_offline
        if not known and last and is_same_request and not looks_again:
            known = last.commit
        if known and repository.commit_of(known):
            return known
        wanted = known or request["ref"]
        if self._is_offline:
            raise Failure(not_fetched(f"{wanted} of {clone.url}"))
        try:
            if not last:
                clone.forget_object_format()
                repository.create(clone.url)
            commit = repository.fetch(clone.url, wanted)
        except GitError as error:
            raise Failure.of(
                Code.DOWNLOAD_FAILED,
                f"git could not fetch {clone.url}.",
                "Check the config key tensorflow.git, your proxy and your git credentials.",
                tail(str(error), 6),
            ) from error
        if commit:
            return commit
        fix = "Set tensorflow.ref to a tag, branch or commit that exists."
        if known:
            fix = "Delete opbuild.lock, and run `opbuild lock`."
        message = f"{clone.url} has no tag, branch or commit {wanted}."
        raise Failure.of(Code.DOWNLOAD_FAILED, message, fix)

    def _patched(self, repository: Repository, commit: str, job: Job) -> str:
        with job.scratch() as scratch:
            for patch in self._clone.patches():
                text = self._clone.patch_text(patch)
                job.gate.write(scratch / "patch", text.encode(errors="surrogateescape"))
                try:
                    commit = repository.commit_patch(commit, scratch / "patch", scratch / "index")
                except GitError as error:
                    raise self._does_not_apply(patch, error) from error
        return commit

    def _does_not_apply(self, patch: Path, error: GitError) -> Failure:
        name, ref = self._clone.world.name(patch), self._clone.request["ref"]
        fix = (
            "Recreate the patch for this ref with `git diff --binary`, "
            "or drop it from tensorflow.patches."
        )
        message = f"The patch {name} does not apply to {ref}."
        return Failure.of(Code.BUILD_FAILED, message, fix, tail(str(error), 6))

    def _switch(self, repository: Repository, last: Checkout | None, head: str, job: Job) -> None:
        folder = self._clone.folder
        old = last.head if last else None
        if old and repository.commit_of("HEAD") not in (old, head):
            raise Failure.of(
                Code.FILE_IN_THE_WAY,
                f"You have committed or checked out something else in {folder}.",
                f"Save your work on a branch or as a patch, then run `git checkout {old}` there.",
            )
        try:
            with job.scratch() as scratch:
                repository.switch(old, head, scratch / "index")
        except EditsInTheWayError as error:
            fix = "Move those files out of that folder."
            if last:
                fix = "Run `git stash --all -- FILE...` in that folder to set those files aside."
            message = (
                f"Checking out would overwrite your files in {folder}: {listing(error.names)}."
            )
            raise Failure.of(Code.FILE_IN_THE_WAY, message, fix) from error


def _run(command: Command, job: Job) -> Completed:
    """Run git, and show a fetch's progress."""
    if "fetch" not in command.argv:
        return job.run(command)
    return job.stream(command, job.progress)
