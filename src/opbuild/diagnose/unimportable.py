"""Explains why `import tensorflow` fails."""

import re
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from opbuild.config import lockfile
from opbuild.diagnose import libstdcxx
from opbuild.engine.api import Completed
from opbuild.model import Code, Finding, describe_exit, listing, tail
from opbuild.tf.downgrades import Caps, as_requirements
from opbuild.tools.python.pip import Distribution

_EXCEPTION_LINE = re.compile(r"[\w.]*(?:Error|Exception): ")


def raw_error(python: Path, done: Completed) -> Finding:
    """Return the error for a failed import, using only the output of the Python process."""
    cause, fix = f"Python {describe_exit(done.returncode)}", ""
    if too_old := libstdcxx.old_libstdcxx(done.output):
        cause, fix = too_old
    return _import_failure(python, done, cause, fix)


def _import_failure(python: Path, done: Completed, cause: str, fix: str) -> Finding:
    errors = filter(_EXCEPTION_LINE.match, done.output.splitlines())
    detail = tail("\n".join(errors) or done.output, 6)
    message = f"`import tensorflow` fails in {python}: {cause}."
    return Finding(Code.TENSORFLOW_BROKEN, message, fix, detail)


def repair_notice(before: Sequence[Distribution], after: Sequence[Distribution], caps: Caps) -> str:
    """Return a notice that says which packages opbuild installed to make the import work."""
    if not caps:
        return "Installed TensorFlow's missing dependencies."
    faulty, older = _versions(before, caps), _versions(after, caps)
    return f"TensorFlow cannot be imported with {faulty}, so opbuild installed {older}."


@dataclass(frozen=True)
class Diagnosis:
    """Builds the error for a failed import, after older releases of dependencies were tried."""

    python: Path
    done: Completed
    installed: Sequence[Distribution]
    required: Sequence[str]
    """The requirements for a suggested command. They stop pip from replacing TensorFlow."""

    def fixed_by_downgrade(self, caps: Caps, replaced: Sequence[str] = ()) -> Finding:
        """Return the error for an import that works once packages are downgraded to `caps`."""
        cause = "one of its dependencies is missing or has an unsupported version"
        if caps:
            cause = f"it does not work with {_versions(self.installed, caps)}"
        elif replaced:
            cause += f". The command below replaces {_versions(self.installed, replaced)}"
        return _import_failure(self.python, self.done, cause, f"Run `{self._command(caps)}`.")

    def downgrade_blocked(self, caps: Caps, by_requirements: bool, by_lock: bool) -> Finding:
        """Return the error if the config, the lock or a manual install prevents the downgrade."""
        cause = f"it does not work with {_versions(self.installed, caps)}"
        run = f"Run `{self._command(caps)}`"
        if by_requirements:
            cause += ", which tensorflow.requirements needs"
            older = listing(f"`{text}`" for text in as_requirements(caps))
            fix = f"Change tensorflow.requirements to allow {older}."
        elif by_lock:
            cause += f", which {lockfile.FILE_NAME} pins"
            fix = f"{run}, and then `opbuild lock`."
        else:
            cause += ", which was installed from a local path, or is required by another package"
            fix = f"{run}. If an entry in tensorflow.requirements undoes the change, loosen it."
        return _import_failure(self.python, self.done, cause, fix)

    def no_downgrade_helps(self, involved: Sequence[str]) -> Finding:
        """Return the error for an import that no downgrade fixed. `involved` lists the suspects."""
        finding = raw_error(self.python, self.done)
        if not involved:
            return finding
        message = (
            f"{finding.message} The error involves {_versions(self.installed, involved)}. "
            "pip found no older release that fixes the import."
        )
        return replace(finding, message=message)

    def _command(self, caps: Caps) -> str:
        installer = [str(self.python), "-m", "pip", "install"]
        if not any(package.name == "pip" for package in self.installed):
            installer = ["uv", "pip", "install", "--python", str(self.python)]
        return shlex.join([*installer, *self.required, *as_requirements(caps)])


def _versions(installed: Sequence[Distribution], names: Iterable[str]) -> str:
    """Return a phrase such as "numpy 2.6.0 and h5py 4.0"."""
    by_name = {package.name: str(package) for package in reversed(installed)}
    return listing(by_name.get(name, name) for name in names)
