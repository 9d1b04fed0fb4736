"""Why `import tensorflow` fails."""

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
    """Return the finding for a failed import, from its output alone."""
    cause, fix = f"it {describe_exit(done.returncode)}", ""
    if too_old := libstdcxx.old_libstdcxx(done.output):
        cause, fix = too_old
    return _import_failure(python, done, cause, fix)


def _import_failure(python: Path, done: Completed, cause: str, fix: str) -> Finding:
    errors = filter(_EXCEPTION_LINE.match, done.output.splitlines())
    detail = tail("\n".join(errors) or done.output, 6)
    message = f"`import tensorflow` fails in {python}: {cause}."
    return Finding(Code.TENSORFLOW_BROKEN, message, fix, detail)


def mended(before: Sequence[Distribution], caps: Caps) -> str:
    """Return the notice that opbuild has replaced some packages."""
    if not caps:
        return "Installed the packages that TensorFlow requires and lacked."
    faulty, cure = _versions(before, caps), listing(as_requirements(caps))
    return f"TensorFlow cannot be imported with {faulty}, so opbuild installed {cure}."


@dataclass(frozen=True)
class Diagnosis:
    """Words the result of a search among older releases."""

    python: Path
    done: Completed
    installed: Sequence[Distribution]
    tensorflow: Sequence[str]
    """The requirement that keeps the installed TensorFlow as it is."""

    def cured_by(self, caps: Caps) -> Finding:
        """Return the finding for an import that works within these caps."""
        cause = "a package that it requires is missing, or has a version that it excludes"
        if caps:
            cause = f"it does not work with {_versions(self.installed, caps)}"
        return _import_failure(self.python, self.done, cause, f"Run `{self._command(caps)}`.")

    def held_back(self, caps: Caps, by_requirements: bool, by_lock: bool) -> Finding:
        """Return the finding for caps that the config, the lock or an install by hand forbids."""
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
            cause += ", which was installed from a path, or for another package"
            fix = f"{run}. If a package in tensorflow.requirements brings it back, loosen that one."
        return _import_failure(self.python, self.done, cause, fix)

    def without_cure(self, involved: Sequence[str]) -> Finding:
        """Return the finding for an import that no older release was seen to cure."""
        finding = raw_error(self.python, self.done)
        if not involved:
            return finding
        message = (
            f"{finding.message} The error involves {_versions(self.installed, involved)}. "
            "pip found no older release that cures it."
        )
        return replace(finding, message=message)

    def _command(self, caps: Caps) -> str:
        installer = [str(self.python), "-m", "pip", "install"]
        if not any(package.name == "pip" for package in self.installed):
            installer = ["uv", "pip", "install", "--python", str(self.python)]
        return shlex.join([*installer, *self.tensorflow, *as_requirements(caps)])


def _versions(installed: Sequence[Distribution], names: Iterable[str]) -> str:
    """Return a phrase such as "numpy 2.6.0 and h5py 4.0"."""
    by_name = {package.name: str(package) for package in reversed(installed)}
    return listing(by_name.get(name, name) for name in names)
