"""The exceptions that stop work early: `Failure` and `Interrupted`."""

import errno

from opbuild.model.findings import Code, Finding

_BAD_NAME = (errno.ENAMETOOLONG, errno.ELOOP)
FETCH_FIRST = "Run `opbuild fetch` first, with network access."


class Failure(Exception):
    """Raised if work cannot continue. `findings` gives the reasons."""

    def __init__(self, *findings: Finding) -> None:
        super().__init__("; ".join(finding.message for finding in findings))
        self.findings = findings

    @classmethod
    def of(cls, code: Code, message: str, fix: str = "", detail: str = "") -> "Failure":
        return cls(Finding(code, message, fix, detail))

    @classmethod
    def from_error(cls, error: "Failure | OSError") -> "Failure":
        if isinstance(error, Failure):
            return error
        paths = " -> ".join(str(path) for path in (error.filename, error.filename2) if path)
        cause = error.strerror or str(error)
        return cls.of(
            Code.CONFIG_INVALID if error.errno in _BAD_NAME else Code.BUILD_FAILED,
            f"{paths}: {cause}." if paths else f"{cause}.",
            "Check the path, its permissions and the free disk space, then run again.",
        )


class Interrupted(BaseException):
    """A signal asked opbuild to stop."""

    def __init__(self, signal_number: int) -> None:
        super().__init__(signal_number)
        self.signal_number = signal_number


def not_fetched(what: str) -> Finding:
    message = f"--offline was given, and {what} has not been fetched."
    return Finding(Code.DOWNLOAD_FAILED, message, FETCH_FIRST)
